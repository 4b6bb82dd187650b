//! A stand-in for the API server, on loopback. It makes each page of a list when that is asked for, and never changes.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use axum::{Router, body::Body, extract::Query, http::Uri};
use futures::stream;
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;

use crate::objects;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    limit: Option<usize>,
    /// Here it is the number of the page's first object.
    r#continue: Option<usize>,
    /// Only a watch has it.
    timeout_seconds: Option<u64>,
}

/// Starts to serve, and returns the URL.
pub async fn start() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    Ok(url)
}

async fn answer(uri: Uri, Query(parameters): Query<Parameters>) -> Body {
    if let Some(seconds) = parameters.timeout_seconds {
        return quiet_watch(Duration::from_secs(seconds));
    }
    let plural = uri.path().rsplit('/').next().unwrap_or_default();
    page(plural, parameters.r#continue.unwrap_or(0), parameters.limit.unwrap_or(0)).into()
}

fn page(plural: &str, first: usize, limit: usize) -> String {
    let (count, object): (usize, fn(usize) -> String) = match plural {
        "nodes" => (objects::NODES, objects::node),
        "csinodes" => (objects::NODES, objects::csi_node),
        "pods" => (objects::PODS, objects::pod),
        "replicasets" => (objects::APPS, objects::replica_set),
        "deployments" => (objects::APPS, objects::deployment),
        _ => (0, |_| String::new()),
    };
    let end = count.min(first + limit);
    let next = if end < count { end.to_string() } else { String::new() };
    let items: Vec<String> = (first..end).map(object).collect();
    format!(r#"{{"metadata":{{"resourceVersion":"1","continue":"{next}"}},"items":[{}]}}"#, items.join(","))
}

/// A watch that brings only its closing bookmark.
fn quiet_watch(duration: Duration) -> Body {
    Body::from_stream(stream::once(async move {
        tokio::time::sleep(duration).await;
        let bookmark = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "1"}}});
        Ok::<_, Infallible>(format!("{bookmark}\n"))
    }))
}
