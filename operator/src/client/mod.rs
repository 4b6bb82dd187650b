//! Requests to the Kubernetes API server, each with a time-out and without retries.
//!
//! kube's own retries are off. They would repeat an eviction that a PodDisruptionBudget refused, since that is a 429,
//! and could send a write long after its leader's term has ended.

mod backoff;
mod connect;
pub(crate) mod election;
mod rate_limit;
mod redact;
mod token_file;

use std::{error::Error, time::Duration};

use futures::{AsyncBufRead, AsyncReadExt};
use http::header;
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Resource,
    api::{Patch, PatchParams, PostParams},
    core::{PartialObjectMeta, Request, Status},
};
use serde::{Serialize, de::DeserializeOwned};

pub(crate) use self::{
    backoff::{Backoff, retry_delays},
    rate_limit::{RateLimit, RateLimiter},
};

/// The name under which our writes appear in `managedFields`.
const FIELD_MANAGER: &str = "nodetide";
/// How long a request for one object may take. It covers an admission webhook's default time-out of ten seconds.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// A request that kube has built, or refused to build.
type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// A connection to the API server. Clones share it.
#[derive(Clone)]
pub struct ApiServer {
    client: kube::Client,
}

/// A request that failed.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum ApiError {
    /// The API server said no.
    #[error("{} (HTTP {})", .0.message, .0.code)]
    Refused(Box<Status>),
    /// There was no usable answer. A write may or may not have taken effect.
    #[error("{0}")]
    Unanswered(String),
}

impl ApiError {
    /// The HTTP status, if there was an answer.
    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Unanswered(_) => None,
        }
    }

    /// The error for a request that ran out of time.
    pub(crate) fn timed_out() -> Self {
        Self::Unanswered("the API server did not answer in time".into())
    }

    /// The error for a broken connection, a failed login or an unreadable answer, in the words of its root cause.
    pub(crate) fn broken(error: &(dyn Error + 'static)) -> Self {
        Self::Unanswered(format!("no usable answer from the API server: {}", redact::cause(error)))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(redact::refusal(status)),
            other => Self::broken(&other),
        }
    }
}

/// Awaits a call to a [`kube::Api`] for at most [`REQUEST_TIMEOUT`].
///
/// Every such call goes through here or through [`with_timeout`]: kube sets no deadline of its own, and its errors may
/// quote a credential until they have become an [`ApiError`].
pub(crate) async fn request<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    with_timeout(REQUEST_TIMEOUT, call).await
}

/// Awaits one or more requests for at most `limit` in all.
pub(crate) async fn with_timeout<T, E: Into<ApiError>>(
    limit: Duration,
    requests: impl Future<Output = Result<T, E>>,
) -> Result<T, ApiError> {
    match tokio::time::timeout(limit, requests).await {
        Ok(outcome) => outcome.map_err(Into::into),
        Err(_) => Err(ApiError::timed_out()),
    }
}

impl ApiServer {
    /// Finds the cluster as kubectl does, or else from inside a pod. It makes no request.
    pub async fn infer() -> anyhow::Result<Self> {
        Ok(Self { client: connect::client(connect::find().await?)? })
    }

    /// The namespace of the kubeconfig's context, or the pod's own.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Sends a request and returns its body as it arrives. The caller sets the time-out.
    pub(crate) async fn open(&self, request: Built) -> Result<impl AsyncBufRead + use<>, ApiError> {
        let request = request.map_err(|error| ApiError::Unanswered(error.to_string()))?;
        Ok(self.client.request_stream(request).await?)
    }

    /// Sends a request and reads its whole body in place of what `body` held.
    pub(crate) async fn read(&self, request: Built, limit: Duration, body: &mut Vec<u8>) -> Result<(), ApiError> {
        body.clear();
        let read = async {
            let mut stream = std::pin::pin!(self.open(request).await?);
            stream.read_to_end(body).await.map(drop).map_err(|error| ApiError::broken(&error))
        };
        tokio::time::timeout(limit, read).await.unwrap_or_else(|_| Err(ApiError::timed_out()))
    }

    /// Sends a request for one object and parses the answer.
    pub(crate) async fn call<T: DeserializeOwned>(&self, request: Built) -> Result<T, ApiError> {
        let mut body = Vec::new();
        self.read(request, REQUEST_TIMEOUT, &mut body).await?;
        serde_json::from_slice(&body).map_err(|error| ApiError::broken(&error))
    }

    /// The objects of a kind in the whole cluster.
    pub(crate) fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    /// The objects of a kind in one namespace.
    pub(crate) fn namespaced<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// The time by the API server's clock, to the second. If its answer bears no date, our own has to do.
    pub(crate) async fn time(&self) -> Result<Timestamp, ApiError> {
        let mut request = http::Request::new(kube::client::Body::empty());
        *request.uri_mut() = http::Uri::from_static("/version");
        let answer = self.client.send(request).await.map_err(|error| ApiError::broken(&error))?;
        let date = answer.headers().get(header::DATE);
        Ok(date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()).unwrap_or_else(Timestamp::now))
    }

    /// Replaces the whole status of a cluster-scoped object that is still at `version`, and returns its new version.
    pub(crate) async fn replace_status<K: Resource<DynamicType = ()>>(
        &self,
        name: &str,
        version: &str,
        status: &impl Serialize,
    ) -> Result<String, ApiError> {
        // This is a JSON patch, because a merge patch would leave behind the fields that the new status lacks.
        let operations = serde_json::json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
        let objects = self.all::<PartialObjectMeta<K>>();
        let written = request(objects.patch_status(name, &patch_params(), &patch)).await?;
        Ok(written.metadata.resource_version.unwrap_or_default())
    }
}

/// The objects of a kind, in one namespace or in the whole cluster.
pub(crate) fn collection<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Request {
    Request::new(K::url_path(&(), namespace))
}

/// The parameters of a create or a replace in our name.
pub(crate) fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

/// The parameters of a patch in our name.
pub(crate) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

#[cfg(test)]
impl ApiServer {
    /// An API server that is a function, with no socket, so that tests can run in virtual time.
    pub(crate) fn scripted(
        answer: impl Fn(http::Request<Vec<u8>>) -> (u16, axum::body::Body) + Clone + Send + Sync + 'static,
    ) -> Self {
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let answer = answer.clone();
            async move {
                let (head, body) = request.into_parts();
                let (code, body) = answer(http::Request::from_parts(head, body.collect_bytes().await?.to_vec()));
                anyhow::Ok(http::Response::builder().status(code).body(body)?)
            }
        });
        Self { client: kube::Client::new(service, "default") }
    }
}
