//! Which Azure to call and as whom, read from environment variables.

use std::{collections::BTreeMap, path::PathBuf};

use azure_core::credentials::Secret;
use url::{Host, Url};

const ENDPOINT: &str = "AZURE_RESOURCE_MANAGER_ENDPOINT";
const AUTHORITY: &str = "AZURE_AUTHORITY_HOST";
const CLOUD: &str = "AZURE_CLOUD";
const TOKEN_FILE: &str = "AZURE_FEDERATED_TOKEN_FILE";
const CLIENT_SECRET: &str = "AZURE_CLIENT_SECRET";
const CLIENT: &str = "AZURE_CLIENT_ID";
const IDENTITY_ENDPOINT: &str = "IDENTITY_ENDPOINT";
const PRICES_ENDPOINT: &str = "AZURE_RETAIL_PRICES_ENDPOINT";
const PUBLIC_PRICES: &str = "https://prices.azure.com/";

struct Cloud {
    /// What the Azure CLI calls it, and what the Go SDK does.
    names: [&'static str; 2],
    endpoint: &'static str,
    authority: &'static str,
}

static CLOUDS: [Cloud; 3] = [
    Cloud {
        names: ["AzureCloud", "AzurePublicCloud"],
        endpoint: "https://management.azure.com/",
        authority: "https://login.microsoftonline.com/",
    },
    Cloud {
        names: ["AzureUSGovernment", "AzureUSGovernmentCloud"],
        endpoint: "https://management.usgovcloudapi.net/",
        authority: "https://login.microsoftonline.us/",
    },
    Cloud {
        names: ["AzureChinaCloud", "AzureChina"],
        endpoint: "https://management.chinacloudapi.cn/",
        authority: "https://login.chinacloudapi.cn/",
    },
];

/// Where Resource Manager is, and how to get a token for it.
#[derive(Debug)]
pub struct Config {
    /// The only origin that a token is ever sent to.
    pub endpoint: Url,
    /// What tokens are issued for.
    pub audience: String,
    pub credential: Credential,
    /// Where list prices come from, if they are looked up. A wrong address costs only the prices.
    pub prices_endpoint: Option<Result<Url, String>>,
}

/// How to get a token.
#[derive(Debug, Clone)]
pub enum Credential {
    /// Trades the pod's service account token, which the kubelet rotates.
    Workload { app: App, token_file: PathBuf },
    /// Presents an application's password.
    ClientSecret { app: App, secret: Secret },
    /// Asks a managed identity endpoint that the environment names.
    Endpoint { url: Url, header: Secret, client: Option<String> },
    /// Asks the instance metadata service for the node's managed identity.
    Node { client: Option<String> },
}

/// An application in Microsoft Entra ID.
#[derive(Debug, Clone)]
pub struct App {
    pub authority: Url,
    pub tenant: String,
    pub client: String,
}

impl Config {
    /// Reads the variables. One that is empty counts as unset, which is how charts tend to leave them.
    pub fn from_vars(vars: &BTreeMap<String, String>) -> Result<Self, String> {
        let var = |name: &str| vars.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let endpoint = var(ENDPOINT).map(|text| origin(ENDPOINT, text)).transpose()?;
        let authority = var(AUTHORITY).map(|text| origin(AUTHORITY, text)).transpose()?;
        let named = var(CLOUD).map(cloud_named).transpose()?;
        // The workload identity webhook sets the authority, so a sovereign cloud needs no setting of its own.
        let equals = |url: &Option<Url>, known: &str| url.as_ref().is_some_and(|url| url.as_str() == known);
        let implied =
            || CLOUDS.iter().find(|cloud| equals(&endpoint, cloud.endpoint) || equals(&authority, cloud.authority));
        let cloud = named.or_else(implied).unwrap_or(&CLOUDS[0]);
        let endpoint = endpoint.map_or_else(|| origin(ENDPOINT, cloud.endpoint), Ok)?;
        let authority = authority.map_or_else(|| origin(AUTHORITY, cloud.authority), Ok)?;

        let required = |name: &str, by: &str| {
            var(name).map(str::to_owned).ok_or_else(|| format!("{by} is set, so {name} must be set too"))
        };
        let app = |by| -> Result<App, String> {
            Ok(App { authority, tenant: required("AZURE_TENANT_ID", by)?, client: required(CLIENT, by)? })
        };
        let client = var(CLIENT).map(str::to_owned);
        let credential = if let Some(path) = var(TOKEN_FILE) {
            Credential::Workload { app: app(TOKEN_FILE)?, token_file: path.into() }
        } else if let Some(secret) = var(CLIENT_SECRET) {
            Credential::ClientSecret { app: app(CLIENT_SECRET)?, secret: secret.to_owned().into() }
        } else if let Some(url) = var(IDENTITY_ENDPOINT) {
            let url = Url::parse(url).map_err(|error| format!("{IDENTITY_ENDPOINT} is not a URL: {error}"))?;
            Credential::Endpoint { url, header: required("IDENTITY_HEADER", IDENTITY_ENDPOINT)?.into(), client }
        } else if endpoint.scheme() == "http" {
            // An emulator must not be handed the real identity of whatever machine it happens to run on.
            return Err(format!(
                "{ENDPOINT} is plain http, so {TOKEN_FILE}, {CLIENT_SECRET} or {IDENTITY_ENDPOINT} must be set"
            ));
        } else {
            Credential::Node { client }
        };
        let audience = named.map_or(endpoint.as_str(), |cloud| cloud.endpoint).trim_end_matches('/').to_owned();
        let prices_endpoint = prices_endpoint(var(PRICES_ENDPOINT), cloud, &endpoint);
        Ok(Self { endpoint, audience, credential, prices_endpoint })
    }
}

/// The list has only the public cloud's prices, and another Resource Manager is not known to be that cloud's.
fn prices_endpoint(setting: Option<&str>, cloud: &Cloud, resource_manager: &Url) -> Option<Result<Url, String>> {
    let public = CLOUDS[0].endpoint;
    if cloud.endpoint != public || setting == Some("none") {
        return None;
    }
    let default = (resource_manager.as_str() == public).then_some(PUBLIC_PRICES);
    setting.or(default).map(|text| origin(PRICES_ENDPOINT, text))
}

fn cloud_named(name: &str) -> Result<&'static Cloud, String> {
    CLOUDS.iter().find(|cloud| cloud.names.iter().any(|known| known.eq_ignore_ascii_case(name))).ok_or_else(|| {
        let known: Vec<_> = CLOUDS.iter().map(|cloud| cloud.names[0]).collect();
        format!("{CLOUD} is {name:?}, which is none of {}", known.join(", "))
    })
}

/// Parses an address that credentials will go to. The errors leave the value out, since it could hold a password.
fn origin(name: &str, text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("{name} is not a URL: {error}"))?;
    let loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(domain)) => domain == "localhost",
        None => false,
    };
    if !(url.scheme() == "https" || url.scheme() == "http" && loopback) {
        return Err(format!("{name} must use https, or http on loopback"));
    }
    if url.as_str() != format!("{}/", url.origin().ascii_serialization()) {
        return Err(format!("{name} must have only a scheme, a host and a port"));
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    const APP: [(&str, &str); 3] = [("AZURE_TENANT_ID", "t"), (CLIENT, "c"), (CLIENT_SECRET, "hunter2")];

    fn config(vars: &[(&str, &str)]) -> Result<Config, String> {
        Config::from_vars(&vars.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect())
    }

    #[test]
    fn any_one_setting_selects_a_sovereign_cloud() {
        for cloud in &CLOUDS {
            for setting in [(CLOUD, cloud.names[1]), (AUTHORITY, cloud.authority), (ENDPOINT, cloud.endpoint)] {
                let config = config(&[&APP[..], &[setting]].concat()).unwrap();
                let Credential::ClientSecret { app, .. } = config.credential else { panic!("{config:?}") };
                assert_eq!((config.endpoint.as_str(), app.authority.as_str()), (cloud.endpoint, cloud.authority));
                assert_eq!(format!("{}/", config.audience), cloud.endpoint);
            }
        }
    }

    #[test]
    fn prices_come_from_the_public_list_only_for_the_public_cloud() {
        let (emulator, mirror) = ((ENDPOINT, "http://127.0.0.1:1"), (PRICES_ENDPOINT, "http://127.0.0.1:2/"));
        for (vars, expected) in [
            (&[][..], Some(PUBLIC_PRICES)),
            (&[(ENDPOINT, "https://management.azure.com")], Some(PUBLIC_PRICES)),
            (&[(PRICES_ENDPOINT, "none")], None),
            (&[emulator], None),
            (&[emulator, (CLOUD, "AzureCloud")], None),
            (&[emulator, mirror], Some(mirror.1)),
            (&[(CLOUD, "AzureChinaCloud")], None),
            (&[(CLOUD, "AzureUSGovernment"), mirror], None),
        ] {
            let found = config(&[&APP[..], vars].concat()).unwrap().prices_endpoint;
            assert_eq!(found.map(|url| url.unwrap().to_string()).as_deref(), expected, "{vars:?}");
        }
    }

    #[test]
    fn credentials_have_an_order_and_empty_variables_do_not_count() {
        let credential = |vars: &[(&str, &str)]| config(&[&APP[..], vars].concat()).unwrap().credential;
        let endpoint = [(IDENTITY_ENDPOINT, "http://localhost/token"), ("IDENTITY_HEADER", "h"), (CLIENT_SECRET, "")];
        assert!(matches!(credential(&[(TOKEN_FILE, "token")]), Credential::Workload { .. }));
        assert!(matches!(credential(&endpoint[..2]), Credential::ClientSecret { .. }));
        assert!(matches!(credential(&endpoint), Credential::Endpoint { .. }));
        assert!(matches!(credential(&endpoint[2..]), Credential::Node { client: Some(_) }));
    }

    #[test]
    fn a_wrong_setting_is_named_and_no_secret_is_shown() {
        for (setting, expected) in [
            ((ENDPOINT, "http://arm.example"), "must use https"),
            ((ENDPOINT, "http://127.0.0.1.example"), "must use https"),
            ((AUTHORITY, "http://login.example"), "must use https"),
            ((ENDPOINT, "https://user:hunter2@arm.example"), "only a scheme"),
            ((ENDPOINT, "https://arm.example/prefix"), "only a scheme"),
            ((ENDPOINT, "arm.example"), "not a URL"),
            ((ENDPOINT, "http://127.0.0.1:1"), "is plain http"),
            ((CLOUD, "Mars"), "none of AzureCloud"),
            ((CLIENT_SECRET, "hunter2"), "AZURE_TENANT_ID must be set"),
            ((IDENTITY_ENDPOINT, "http://localhost"), "IDENTITY_HEADER must be set"),
        ] {
            let problem = config(&[setting]).unwrap_err();
            assert!(problem.contains(setting.0) && problem.contains(expected), "{problem}");
            assert!(!problem.contains("hunter2"), "{problem}");
        }
    }
}
