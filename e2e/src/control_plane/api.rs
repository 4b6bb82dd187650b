//! An API client that speaks plain JSON, so that tests see objects as users and their tools do.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

/// Long enough to list a benchmark's pods on a busy machine.
const REQUEST_LIMIT: Duration = Duration::from_secs(120);

const JSON: &str = "application/json";

/// A connection to an API server. URLs are paths such as `/api/v1/nodes`.
#[derive(Clone)]
pub struct Api(kube::Client);

impl Api {
    /// Connects as a kubeconfig says.
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        // The environment's proxy cannot reach our loopback.
        config.proxy_url = None;
        Ok(Self(config.try_into()?))
    }

    /// The client underneath, for typed calls and watches.
    pub fn client(&self) -> kube::Client {
        self.0.clone()
    }

    /// Reads what is not JSON.
    pub async fn text(&self, url: &str) -> Result<String> {
        self.send(Method::GET, url, JSON, Vec::new()).await
    }

    /// Reads an object.
    pub async fn get(&self, url: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(url).await?)?)
    }

    /// Reads a collection's items.
    pub async fn list(&self, url: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(url).await?["items"].take())?)
    }

    /// Creates an object. One that is namespaced must name its namespace.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        self.post(&collection_url(object)?, object).await
    }

    /// Creates or updates an object by server-side apply, refusing unknown fields.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let name = object["metadata"]["name"].as_str().context("the object has no name")?;
        let url = format!("{}/{name}?fieldManager=e2e&force=true&fieldValidation=Strict", collection_url(object)?);
        self.write(Method::PATCH, &url, "application/apply-patch+yaml", object).await
    }

    /// Posts to any URL.
    pub async fn post(&self, url: &str, body: &Value) -> Result<Value> {
        self.write(Method::POST, url, JSON, body).await
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, url: &str, patch: &Value) -> Result<Value> {
        self.write(Method::PATCH, url, "application/merge-patch+json", patch).await
    }

    /// Applies a strategic merge patch, which merges lists such as conditions by their keys.
    pub async fn patch_strategically(&self, url: &str, patch: &Value) -> Result<Value> {
        self.write(Method::PATCH, url, "application/strategic-merge-patch+json", patch).await
    }

    /// Deletes an object or a collection. It is no error if there is none.
    pub async fn delete(&self, url: &str) -> Result<()> {
        match self.send(Method::DELETE, url, JSON, Vec::new()).await {
            Err(error) if Self::status_of(&error) != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    /// The HTTP status with which the API server refused a call, if it did.
    pub fn status_of(error: &anyhow::Error) -> Option<u16> {
        match error.downcast_ref() {
            Some(kube::Error::Api(status)) => Some(status.code),
            _ => None,
        }
    }

    async fn write(&self, method: Method, url: &str, content_type: &str, body: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.send(method, url, content_type, serde_json::to_vec(body)?).await?)?)
    }

    async fn send(&self, method: Method, url: &str, content_type: &str, body: Vec<u8>) -> Result<String> {
        let request = Request::builder().method(&method).uri(url).header(CONTENT_TYPE, content_type).body(body)?;
        let reply = tokio::time::timeout(REQUEST_LIMIT, self.0.request_text(request)).await;
        reply.with_context(|| format!("{method} {url}"))?.with_context(|| format!("{method} {url}"))
    }
}

fn collection_url(object: &Value) -> Result<String> {
    let version = object["apiVersion"].as_str().context("the object has no apiVersion")?;
    let kind = object["kind"].as_str().context("the object has no kind")?.to_lowercase();
    let root = if version.contains('/') { "apis" } else { "api" };
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    Ok(match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    })
}
