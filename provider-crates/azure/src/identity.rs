//! Gets access tokens and keeps one until it is due for renewal.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use azure_core::{
    cloud::CustomConfiguration,
    credentials::{AccessToken, Secret, TokenCredential},
    error::ErrorKind,
    http::{AsyncRawResponse, Body, ClientOptions, HttpClient, Request, RetryOptions, Transport, headers::Headers},
    time::OffsetDateTime,
};
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use nodetide_provider::{CloudError, CloudErrorKind};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use tokio::{sync::Mutex, time::Instant};
use url::Url;

use crate::{
    Result,
    config::{App, Config, Credential},
    errors,
    http::{exchange, http_client},
    reply::Reply,
};

const TIMEOUT: Duration = Duration::from_secs(15);
/// Renewal starts this long before expiry, so that a short outage of the issuer goes unnoticed.
const RENEW_EARLY: Duration = Duration::from_mins(5);
/// How long a token that is still good is used after a failed renewal, before the next try.
const RENEW_RETRY: Duration = Duration::from_secs(30);
/// No issuer grants more; a greater figure is a mistake.
const MAX_TOKEN_LIFETIME: Duration = Duration::from_hours(24);

/// The source of tokens for Resource Manager.
pub struct Identity {
    credential: Credential,
    audience: String,
    issuer: Arc<Issuer>,
    cached: Mutex<Option<CachedToken>>,
}

struct CachedToken {
    token: Secret,
    renew_at: Instant,
    expires_at: Instant,
}

impl Identity {
    pub fn new(config: &Config) -> Result<Self> {
        let authority = match &config.credential {
            Credential::Workload { app, .. } | Credential::ClientSecret { app, .. } => Some(app.authority.clone()),
            Credential::Endpoint { .. } | Credential::Node { .. } => None,
        };
        let secure = match &config.credential {
            Credential::Endpoint { url, .. } => url.scheme() == "https",
            _ => authority.as_ref().is_some_and(|url| url.scheme() == "https"),
        };
        let issuer = Arc::new(Issuer { http: http_client(secure)?, authority });
        Ok(Self {
            credential: config.credential.clone(),
            audience: config.audience.clone(),
            issuer,
            cached: None.into(),
        })
    }

    /// A token that is good now. Callers that arrive during a renewal share it.
    pub async fn token(&self) -> Result<Secret> {
        let mut cached = self.cached.lock().await;
        let now = Instant::now();
        if let Some(cached) = cached.as_ref().filter(|cached| now < cached.renew_at) {
            return Ok(cached.token.clone());
        }
        let late = |_| CloudError::new(CloudErrorKind::Unavailable, "the issuer did not answer in time");
        match tokio::time::timeout(TIMEOUT, self.fetch()).await.map_err(late).flatten() {
            Ok(AccessToken { token, expires_on }) => {
                let life = Duration::try_from(expires_on - OffsetDateTime::now_utc()).unwrap_or_default();
                let life = life.min(MAX_TOKEN_LIFETIME);
                let renew_at = now + life - RENEW_EARLY.min(life / 2);
                *cached = Some(CachedToken { token: token.clone(), renew_at, expires_at: now + life });
                Ok(token)
            }
            Err(error) => {
                let error = self.explain(error);
                let Some(cached) = cached.as_mut().filter(|cached| Instant::now() < cached.expires_at) else {
                    return Err(error);
                };
                tracing::warn!(%error, "keeping the current Azure token until it expires");
                cached.renew_at = cached.expires_at.min(Instant::now() + RENEW_RETRY);
                Ok(cached.token.clone())
            }
        }
    }

    /// Drops a token that Resource Manager has refused, unless another has replaced it already.
    pub async fn discard(&self, token: &Secret) {
        self.cached.lock().await.take_if(|cached| cached.token == *token);
    }

    /// The SDK's credential is built anew each time. That empties its cache, which could otherwise hand back a token
    /// that was refused, and makes it read the federated token file again.
    async fn fetch(&self) -> Result<AccessToken> {
        let credential: Arc<dyn TokenCredential> = match &self.credential {
            Credential::Endpoint { url, header, client } => {
                return self.fetch_from_endpoint(url, header, client.as_deref()).await;
            }
            Credential::Workload { app, token_file } => {
                let options = WorkloadIdentityCredentialOptions {
                    credential_options: ClientAssertionCredentialOptions { client_options: self.options(Some(app)) },
                    client_id: Some(app.client.clone()),
                    tenant_id: Some(app.tenant.clone()),
                    token_file_path: Some(token_file.clone()),
                };
                WorkloadIdentityCredential::new(Some(options)).map_err(from_sdk)?
            }
            Credential::ClientSecret { app, secret } => {
                let options = Some(ClientSecretCredentialOptions { client_options: self.options(Some(app)) });
                ClientSecretCredential::new(&app.tenant, app.client.clone(), secret.clone(), options)
                    .map_err(from_sdk)?
            }
            Credential::Node { client } => {
                let user_assigned_id = client.clone().map(UserAssignedId::ClientId);
                let options = ManagedIdentityCredentialOptions { user_assigned_id, client_options: self.options(None) };
                ManagedIdentityCredential::new(Some(options)).map_err(from_sdk)?
            }
        };
        credential.get_token(&[&format!("{}/.default", self.audience)], None).await.map_err(from_sdk)
    }

    /// The SDK can make this request too, but takes the address from the process's environment alone.
    async fn fetch_from_endpoint(&self, endpoint: &Url, header: &Secret, client: Option<&str>) -> Result<AccessToken> {
        #[derive(Deserialize)]
        struct TokenReply {
            access_token: Secret,
            expires_on: String,
        }
        let mut url = endpoint.clone();
        url.query_pairs_mut()
            .extend_pairs([("api-version", "2019-08-01"), ("resource", self.audience.as_str())])
            .extend_pairs(client.map(|client| ("client_id", client)));
        let request = self.issuer.http.get(url).header("x-identity-header", header.secret());
        let reply = Issuer::send(request, header).await?;
        let token = serde_json::from_slice(&reply.body).ok().and_then(|reply: TokenReply| {
            let expires_on = OffsetDateTime::from_unix_timestamp(reply.expires_on.parse().ok()?).ok()?;
            Some(AccessToken::new(reply.access_token, expires_on))
        });
        token.ok_or_else(|| CloudError::new(CloudErrorKind::Denied, "the reply lacks access_token or expires_on"))
    }

    fn options(&self, app: Option<&App>) -> ClientOptions {
        let cloud = app.map(|app| {
            let mut cloud = CustomConfiguration::default();
            // The SDK insists on https even on loopback. The issuer sends to the configured address regardless.
            cloud.authority_host = app.authority.as_str().replacen("http:", "https:", 1);
            Arc::new(cloud.into())
        });
        let transport = Some(Transport::new(self.issuer.clone()));
        ClientOptions { cloud, transport, retry: RetryOptions::none(), ..ClientOptions::default() }
    }

    fn explain(&self, error: CloudError) -> CloudError {
        let kind = match &self.credential {
            Credential::Workload { .. } => "workload identity",
            Credential::ClientSecret { .. } => "client secret",
            Credential::Endpoint { .. } | Credential::Node { .. } => "managed identity",
        };
        CloudError::new(error.kind, errors::one_line(&format!("no Azure token by {kind}: {error}")))
    }
}

fn from_sdk(error: azure_core::Error) -> CloudError {
    errors::find_cloud_error(&error).unwrap_or_else(|| CloudError::new(CloudErrorKind::Denied, errors::chain(&error)))
}

/// Carries the SDK's token requests, with our time-outs and error kinds.
#[derive(Debug)]
struct Issuer {
    http: reqwest::Client,
    authority: Option<Url>,
}

impl Issuer {
    /// The SDK logs any error that passes through it, so the request's `credential` is blanked here and no later.
    async fn send(request: RequestBuilder, credential: &Secret) -> Result<Reply> {
        let reply = exchange(request).await?;
        if reply.status.is_success() { Ok(reply) } else { Err(errors::redact(errors::from_issuer(&reply), credential)) }
    }
}

#[async_trait]
impl HttpClient for Issuer {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let url = match &self.authority {
            Some(authority) => authority.join(request.url().path())?,
            None => request.url().clone(),
        };
        let method = if request.method() == azure_core::http::Method::Post { Method::POST } else { Method::GET };
        let mut outgoing = self.http.request(method, url);
        for (name, value) in request.headers().iter() {
            outgoing = outgoing.header(name.as_str(), value.as_str());
        }
        let mut credential = String::new();
        if let Body::Bytes(body) = request.body() {
            let credentials = url::form_urlencoded::parse(body)
                .filter(|(name, _)| name == "client_secret" || name == "client_assertion");
            credential.extend(credentials.map(|(_, value)| value));
            outgoing = outgoing.body(body.clone());
        }
        let reply = Self::send(outgoing, &credential.into())
            .await
            .map_err(|error| azure_core::Error::new(ErrorKind::Credential, error))?;
        Ok(AsyncRawResponse::from_bytes(reply.status.as_u16().into(), Headers::new(), reply.body))
    }
}
