//! Plain HTTP, for Resource Manager and for the issuer of tokens alike.

use std::time::Duration;

use bytes::BytesMut;
use nodetide_provider::{CloudError, CloudErrorKind};
use reqwest::RequestBuilder;
use url::Url;

use crate::{Result, errors, reply::Reply};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The largest reply is a location's list of SKUs, at some megabytes.
const MAX_REPLY_BYTES: usize = 64 << 20;

/// A client for https if `secure`, else for a local address, which needs neither a proxy nor trusted roots.
/// It follows no redirect, because that would resend a write or a credential to wherever a reply says.
pub fn http_client(secure: bool) -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("nodetide/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    let builder = if secure { builder } else { builder.no_proxy().tls_certs_only([]) };
    builder.build().map_err(|error| {
        CloudError::new(CloudErrorKind::Denied, format!("cannot set up TLS for Azure: {}", errors::chain(&error)))
    })
}

/// Sends a request and collects the reply, whatever its status.
pub async fn exchange(request: RequestBuilder) -> Result<Reply> {
    let broken = |error: reqwest::Error| {
        let host = error.url().and_then(Url::host_str).unwrap_or("Azure").to_owned();
        CloudError::new(CloudErrorKind::Unavailable, format!("{host}: {}", errors::chain(&error.without_url())))
    };
    let mut response = request.send().await.map_err(broken)?;
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.len() + chunk.len() > MAX_REPLY_BYTES {
            let message = format!("a reply is larger than {} MiB", MAX_REPLY_BYTES >> 20);
            return Err(CloudError::new(CloudErrorKind::Unavailable, message));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Reply { status: response.status(), headers: std::mem::take(response.headers_mut()), body: body.freeze() })
}
