//! What leads to an AKS cluster, and what it says of its node pools.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{or_default, tags};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceGroup {
    /// For the node resource group of an AKS cluster, the id of that cluster.
    pub managed_by: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct AgentPool {
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub properties: PoolProperties,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolProperties {
    pub max_pods: Option<u32>,
    pub mode: Option<String>,
    #[serde(rename = "osSKU")]
    pub os_sku: Option<String>,
    #[serde(deserialize_with = "tags")]
    pub node_labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default")]
    pub node_taints: Vec<String>,
    pub provisioning_state: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub power_state: PowerState,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct PowerState {
    pub code: Option<String>,
}
