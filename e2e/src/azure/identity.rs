//! The token issuers: Microsoft Entra ID, and a managed identity endpoint.

use std::collections::HashMap;

use axum::{
    Form, Json,
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Face, Tenant};

/// The only tenant.
pub const TENANT: &str = "emulated-tenant";
/// The only application.
pub const CLIENT: &str = "emulated-client";
/// What the managed identity endpoint expects in `X-Identity-Header`.
pub const IDENTITY_HEADER: &str = "emulated-identity-header";

type Fields = HashMap<String, String>;

/// A token that was issued.
#[derive(Debug, Clone)]
pub struct Grant {
    /// The token.
    pub token: String,
    /// The field or header that proved who was asking.
    pub proved_by: &'static str,
    /// The client id that was named, if any.
    pub client: Option<String>,
    /// What it is for.
    pub audience: String,
    /// Whether Resource Manager has stopped taking it.
    pub revoked: bool,
}

impl Tenant {
    fn grant(&mut self, proved_by: &'static str, fields: &Fields, audience: &str) -> String {
        let token = format!("emulated-token-{:016x}", fastrand::u64(..));
        let (client, audience) = (fields.get("client_id").cloned(), audience.to_owned());
        self.grants.push(Grant { token: token.clone(), proved_by, client, audience, revoked: false });
        token
    }

    pub(super) fn accepts(&self, token: &str) -> bool {
        self.grants.iter().any(|grant| grant.token == token && !grant.revoked)
    }
}

pub(super) async fn managed(
    State(face): State<Face>,
    Query(query): Query<Fields>,
    headers: HeaderMap,
) -> (StatusCode, Json<Value>) {
    let proved = headers.get("x-identity-header").is_some_and(|header| header == IDENTITY_HEADER);
    let Some(resource) = query.get("resource").filter(|_| proved && query.contains_key("api-version")) else {
        return (StatusCode::BAD_REQUEST, Json(json!({"message": "The request is not valid."})));
    };
    let mut tenant = face.tenant();
    let expires_on = (Timestamp::now() + tenant.token_life).as_second().to_string();
    let token = tenant.grant("x-identity-header", &query, resource);
    let grant = json!({"access_token": token, "token_type": "Bearer", "resource": resource, "expires_on": expires_on});
    (StatusCode::OK, Json(grant))
}

pub(super) async fn entra(
    State(face): State<Face>,
    Path(directory): Path<String>,
    Form(form): Form<Fields>,
) -> (StatusCode, Json<Value>) {
    let field = |name: &str| form.get(name).map_or("", String::as_str);
    let proved_by = if form.contains_key("client_assertion") { "client_assertion" } else { "client_secret" };
    let mut tenant = face.tenant();
    let valid = (directory.as_str(), field("client_id"), field("grant_type")) == (TENANT, CLIENT, "client_credentials")
        && field(proved_by) == tenant.proof;
    let Some(audience) = field("scope").strip_suffix("/.default").filter(|_| valid) else {
        // Quoting the proof is worse than anything the real issuer does, and shows whether a client passes it on.
        let words = format!("AADSTS7000215: {} is not valid.\r\nTrace ID: 0", field(proved_by));
        return (StatusCode::UNAUTHORIZED, Json(json!({"error": "invalid_client", "error_description": words})));
    };
    let (token, expires_in) = (tenant.grant(proved_by, &form, audience), tenant.token_life.as_secs());
    (StatusCode::OK, Json(json!({"access_token": token, "token_type": "Bearer", "expires_in": expires_in})))
}
