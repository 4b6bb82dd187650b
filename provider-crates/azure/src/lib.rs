//! Azure scale sets for nodetide.
//!
//! ```text
//! Provider ─► reader (what to read, and when) ─► compute (routes) ─► transport (the one way out) ─► Resource Manager
//!                 └► describe, instance, state, sizes, pools └► wire     └► identity
//!                 └► prices ─► the public price list
//! ```

mod aks;
mod compute;
mod config;
mod describe;
mod errors;
mod http;
mod identity;
mod image;
mod instance;
mod operation;
mod out_of_date;
mod pools;
mod prices;
mod reader;
mod reply;
mod sizes;
mod state;
mod template;
mod transport;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use nodetide_provider::{
    CloudError, CloudErrorKind, GroupId, GroupReading, GroupSelector, Inspection, Listing, Name, Operation, Provider,
    Scope,
};
use tokio::sync::OnceCell;

use crate::{compute::Compute, config::Config, prices::Prices, reader::Reader};

type Result<T, E = CloudError> = std::result::Result<T, E>;

/// The scale sets that one identity can reach, in any number of subscriptions and resource groups.
///
/// A scope's place is `SUBSCRIPTION/RESOURCE-GROUP`.
pub struct Azure {
    config: Result<Config>,
    compute: OnceCell<Compute>,
    reader: Reader,
}

impl Azure {
    /// Takes its settings from the process's environment. It makes no call and cannot fail: a setting that is wrong
    /// makes every use fail as [`CloudErrorKind::Denied`], so a cluster that has no Azure policy never hears of it.
    pub fn from_env() -> Self {
        let vars = std::env::vars_os();
        Self::from_vars(vars.filter_map(|(key, value)| key.into_string().ok().zip(value.into_string().ok())))
    }

    /// Like [`Self::from_env`], with these variables in place of the process's.
    pub fn from_vars<K: Into<String>, V: Into<String>>(vars: impl IntoIterator<Item = (K, V)>) -> Self {
        let vars = vars.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let config = Config::from_vars(&vars).map_err(|problem| CloudError::new(CloudErrorKind::Denied, problem));
        let prices = Prices::new(config.as_ref().ok().and_then(|config| config.prices_endpoint.clone()));
        Self { config, compute: OnceCell::new(), reader: Reader::new(prices) }
    }

    async fn compute(&self) -> Result<&Compute> {
        let config = self.config.as_ref().map_err(Clone::clone)?;
        self.compute.get_or_try_init(|| async { Compute::new(config) }).await
    }
}

#[async_trait]
impl Provider for Azure {
    async fn list(&self, scope: &Scope, selectors: &[GroupSelector]) -> Result<Listing> {
        self.reader.list(self.compute().await?, scope, selectors).await
    }

    async fn read(&self, group: &GroupId) -> Result<GroupReading> {
        self.reader.read(self.compute().await?, group).await
    }

    /// A set is `Updating` for an upgrade as for our own writes, so only AKS can tell of one.
    async fn inspect(&self, group: &GroupId, instances: &[Name]) -> Result<Inspection> {
        let compute = self.compute().await?;
        let mut inspection = Inspection::default();
        if self.reader.is_upgraded_by_aks(compute, group).await {
            inspection.upgrade = Some("AKS is upgrading the node pool".to_owned());
        }
        if !instances.is_empty() {
            inspection.identities = self.reader.identify(compute, group, instances).await?;
        }
        Ok(inspection)
    }

    async fn resize(&self, group: &GroupId, size: u32, version: Option<&str>) -> Result<Option<Operation>> {
        let compute = self.compute().await?;
        if let Some(capacity) = self.reader.capacity_at(group, version).filter(|capacity| size < *capacity) {
            let message = format!("the capacity stays {capacity}: at {size}, Azure would pick VMs to delete");
            return Err(CloudError::new(CloudErrorKind::Rejected, message));
        }
        self.reader.note_write(group);
        compute.set_capacity(group, size, version).await
    }

    /// A scale set always shrinks by the VMs that it loses, so there is no choice to pass on.
    async fn remove(&self, group: &GroupId, instances: &[Name], _shrink: bool) -> Result<Option<Operation>> {
        if instances.is_empty() {
            return Ok(None);
        }
        let compute = self.compute().await?;
        self.reader.note_removal(group, instances);
        compute.delete_vms(group, instances).await
    }

    async fn protect(&self, _: &GroupId, _: &[Name], _: bool) -> Result<()> {
        let message = "scale sets need no scale-in protection, because their capacity is never lowered";
        Err(CloudError::new(CloudErrorKind::Rejected, message))
    }

    async fn follow(&self, group: &GroupId, operation: &Operation) -> Result<()> {
        let outcome = operation::follow(self.compute().await?.transport(), operation).await;
        self.reader.note_write(group);
        outcome
    }
}

/// Every mutex here guards a cache whose entries are replaced whole, so a panic elsewhere cannot leave one torn.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
