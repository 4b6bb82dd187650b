//! Words for kube's errors that name the cause and quote no credential.
//!
//! kube's own quote the lines of a kubeconfig around a mistake, a plug-in's whole output, a proxy's URL with its
//! password, and the "path" of a file when a key or a token was put in its place.

use std::{error::Error, path::Path};

use kube::{
    client::{AuthError, RustlsTlsError},
    config::{KubeconfigError, LoadDataError},
    core::Status,
};
use serde_saphyr::Error as YamlError;

/// What is wrong with a token that cannot be sent.
pub(super) const NO_HEADER: &str = "holds a line break or another control character";
const WITHHELD: &str = "its output may hold a credential, so run it yourself to see that";
/// A longer `KUBECONFIG` is likelier to be a kubeconfig in base64 than the path of one.
const LONGEST_PATH: usize = 200;
/// The reason that kube gives a refusal whose body is not a Kubernetes `Status`.
const FOREIGN_BODY: &str = "Failed to parse error data";

/// The root cause of an error, unless one on the way to it is of a kind that may quote a credential.
pub(super) fn cause(mut error: &(dyn Error + 'static)) -> String {
    // The bound is for a chain that leads back to itself.
    for _ in 0..16 {
        if let Some(words) = reworded(error) {
            return words;
        }
        let Some(source) = error.source() else { break };
        error = source;
    }
    error.to_string()
}

/// A proxy's error page may repeat the request's headers, and whatever refuses a token may repeat the token.
pub(super) fn refusal(mut status: Box<Status>) -> Box<Status> {
    if status.reason == FOREIGN_BODY || matches!(status.code, 0 | 401 | 407) {
        let name = http::StatusCode::from_u16(status.code).ok().and_then(|code| code.canonical_reason());
        status.message = name.unwrap_or("the request was refused").into();
    }
    status
}

fn reworded(error: &(dyn Error + 'static)) -> Option<String> {
    if let Some(error) = error.downcast_ref() {
        return Some(kubeconfig(error));
    }
    if let Some(error) = error.downcast_ref() {
        return Some(login(error));
    }
    if let Some(error) = error.downcast_ref::<RustlsTlsError>() {
        return Some(match error {
            RustlsTlsError::InvalidIdentityPem(_) => "the client certificate or key is not valid PEM".into(),
            other => other.to_string(),
        });
    }
    match error.downcast_ref()? {
        kube::Error::ProxyProtocolDisabled { .. } | kube::Error::ProxyProtocolUnsupported { .. } => {
            Some("the proxy in the kubeconfig's proxy-url or in HTTPS_PROXY is not supported".into())
        }
        _ => None,
    }
}

fn kubeconfig(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => format!("cannot parse the kubeconfig: {}", yaml(error)),
        KubeconfigError::ReadConfig(error, path) => format!("cannot read the kubeconfig{}: {error}", named(path)),
        KubeconfigError::LoadCertificateAuthority(error) => data("certificate-authority", error),
        KubeconfigError::LoadClientCertificate(error) => data("client-certificate", error),
        KubeconfigError::LoadClientKey(error) => data("client-key", error),
        KubeconfigError::ParseCertificates(_) => "the kubeconfig's certificate authority is not valid PEM".into(),
        KubeconfigError::CurrentContextNotSet
        | KubeconfigError::KindMismatch
        | KubeconfigError::ApiVersionMismatch
        | KubeconfigError::LoadContext(_)
        | KubeconfigError::LoadClusterOfContext(_)
        | KubeconfigError::FindPath
        | KubeconfigError::MissingClusterUrl
        | KubeconfigError::ParseClusterUrl(_)
        | KubeconfigError::ParseProxyUrl(_) => error.to_string(),
    }
}

fn named(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path.len() <= LONGEST_PATH && !path.contains('\n') { format!(" {path}") } else { String::new() }
}

fn data(field: &str, error: &LoadDataError) -> String {
    match error {
        LoadDataError::DecodeBase64(_) => format!("the kubeconfig's {field}-data is not base64"),
        LoadDataError::ReadFile(error, _) => format!("cannot read the kubeconfig's {field} file: {error}"),
        LoadDataError::NoBase64DataOrFile => format!("the kubeconfig has no {field}"),
    }
}

fn yaml(error: &YamlError) -> String {
    let what = match error.without_snippet() {
        YamlError::ExternalMessage { .. } | YamlError::Eof { .. } => "invalid YAML".into(),
        YamlError::DuplicateMappingKey { .. } => "a key is repeated".into(),
        YamlError::SerdeMissingField { field, .. } => format!("the field {field} is missing"),
        _ => "a value is not of the kind that belongs there".to_owned(),
    };
    match error.location() {
        Some(at) => format!("{what} at line {} column {}", at.line(), at.column()),
        None => what,
    }
}

fn login(error: &AuthError) -> String {
    match error {
        // kube names only the program, without its arguments and environment.
        AuthError::AuthExecRun { cmd, out } => format!("the login plug-in {cmd} failed ({}); {WITHHELD}", out.status),
        AuthError::AuthExecStart(error) => format!("cannot start the kubeconfig's login plug-in: {error}"),
        AuthError::AuthExecParse(_) | AuthError::ParseTokenKey(_) | AuthError::ExecPluginFailed => {
            format!("the login plug-in printed no valid credential; {WITHHELD}")
        }
        AuthError::MalformedTokenExpirationDate(_) => "the login plug-in's expiry is not an RFC 3339 time".into(),
        AuthError::InvalidBearerToken(_) => format!("the login plug-in's token {NO_HEADER}"),
        AuthError::InvalidBasicAuth(_) => format!("the kubeconfig's username or password {NO_HEADER}"),
        AuthError::ReadTokenFile(error, _) => format!("cannot read the token file: {error}"),
        AuthError::UnrefreshableTokenResponse
        | AuthError::AuthExecSerialize(_)
        | AuthError::AuthExec(_)
        | AuthError::MissingCommand
        | AuthError::ExecMissingClusterInfo
        | AuthError::NoValidNativeRootCA(_) => error.to_string(),
    }
}
