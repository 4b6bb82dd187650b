//! Requests to the Kubernetes API server, each with a time-out and without retries.
//!
//! kube's own retries are off. They would repeat an eviction that a PodDisruptionBudget refused, since that is a 429,
//! and could send a write long after its leader's term has ended.

mod connect;
pub(crate) mod pace;
mod redact;
mod token_file;

use std::{error::Error, time::Duration};

use futures::{AsyncBufRead, AsyncReadExt};
use http::{HeaderValue, header};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use kube::{
    Resource,
    api::{GetParams, PostParams},
    core::{Request, Status},
};
use serde::{Serialize, de::DeserializeOwned};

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
        self.client.request_stream(request).await.map_err(|error| match error {
            kube::Error::Api(status) => ApiError::Refused(redact::refusal(status)),
            other => ApiError::broken(&other),
        })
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

    /// Reads the latest version of an object, if there is one.
    pub(crate) async fn get<T: DeserializeOwned>(&self, from: &Request, name: &str) -> Result<Option<T>, ApiError> {
        match self.call(from.get(name, &GetParams::default())).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The time by the API server's clock, to the second. If its answer bears no date, our own has to do.
    pub(crate) async fn time(&self) -> Result<Timestamp, ApiError> {
        let mut request = http::Request::new(kube::client::Body::empty());
        *request.uri_mut() = http::Uri::from_static("/version");
        let answer = self.client.send(request).await.map_err(|error| ApiError::broken(&error))?;
        let date = answer.headers().get(header::DATE);
        Ok(date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()).unwrap_or_else(Timestamp::now))
    }

    /// Creates an object.
    pub(crate) async fn create<T: DeserializeOwned>(&self, to: &Request, new: &impl Serialize) -> Result<T, ApiError> {
        self.call(to.create(&as_nodetide(), encode(new)?)).await
    }

    /// Replaces an object, if it is still at the resource version that `new` names.
    pub(crate) async fn replace<T>(&self, within: &Request, name: &str, new: &T) -> Result<T, ApiError>
    where
        T: Serialize + DeserializeOwned,
    {
        self.call(within.replace(name, &as_nodetide(), encode(new)?)).await
    }

    /// Replaces an object's whole status, if the object is still at this resource version.
    pub(crate) async fn replace_status<T: DeserializeOwned>(
        &self,
        within: &Request,
        name: &str,
        version: &str,
        status: &impl Serialize,
    ) -> Result<T, ApiError> {
        // A JSON patch, because a merge would leave behind the fields that the new status lacks.
        let patch = serde_json::json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let request = within.replace_subresource("status", name, &as_nodetide(), encode(&patch)?);
        self.call(request.map(|request| as_patch(request, "application/json-patch+json"))).await
    }

    /// Applies a JSON merge patch.
    pub(crate) async fn merge(&self, within: &Request, name: &str, patch: &impl Serialize) -> Result<(), ApiError> {
        let request = within.replace(name, &as_nodetide(), encode(patch)?);
        let request = request.map(|request| as_patch(request, "application/merge-patch+json"));
        self.read(request, REQUEST_TIMEOUT, &mut Vec::new()).await
    }
}

/// The objects of a kind, in one namespace or in the whole cluster.
pub(crate) fn collection<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Request {
    Request::new(K::url_path(&(), namespace))
}

/// A request's body.
pub(crate) fn encode(body: &impl Serialize) -> Result<Vec<u8>, ApiError> {
    serde_json::to_vec(body).map_err(|error| ApiError::Unanswered(format!("cannot encode a request: {error}")))
}

fn as_nodetide() -> PostParams {
    PostParams { dry_run: false, field_manager: Some(FIELD_MANAGER.into()) }
}

fn as_patch(mut request: http::Request<Vec<u8>>, content_type: &'static str) -> http::Request<Vec<u8>> {
    *request.method_mut() = http::Method::PATCH;
    request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    request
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
