//! What each VM size has, fetched once for a subscription and location and then kept.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use nodetide_provider::{CloudError, CloudErrorKind};
use tokio::time::Instant;

use crate::{
    Result,
    compute::Compute,
    lock,
    wire::{Item, Sku, equals},
};

/// Sizes never change, but new ones appear and restrictions come and go.
const TTL: Duration = Duration::from_hours(12);
const RETRY_AFTER: Duration = Duration::from_mins(1);

/// A VM size.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Size {
    /// As Azure spells it, which a scale set need not.
    pub name: String,
    pub vcpus: u32,
    pub memory_mib: u32,
    pub nvidia_gpus: u32,
    pub arm: bool,
    pub data_disks: Option<u32>,
    /// Whether this subscription may not have it in this location.
    pub restricted: bool,
    pub restricted_zones: Vec<String>,
}

/// The sizes of one location.
#[derive(Debug, Default)]
pub struct Sizes(HashMap<String, Size>);

impl Sizes {
    pub fn new(skus: Vec<Item<Sku>>) -> Self {
        let entry = |item| match item {
            Item::Decoded(sku) => Size::of(&sku).map(|size| (sku.name.to_lowercase(), size)),
            Item::Malformed { .. } => None,
        };
        Self(skus.into_iter().filter_map(entry).collect())
    }

    pub fn get(&self, name: &str) -> Option<&Size> {
        self.0.get(&name.to_lowercase())
    }
}

impl Size {
    fn of(sku: &Sku) -> Option<Self> {
        let text = |name| sku.capabilities.iter().find(|capability| equals(&capability.name, name))?.value.as_deref();
        let count = |name| text(name)?.parse::<u32>().ok();
        let restrictions = |kind| sku.restrictions.iter().filter(move |restriction| equals(&restriction.kind, kind));
        // `GPUs` also counts the FPGAs of the NP sizes and AMD's cards.
        let name = sku.name.to_lowercase();
        let other_make = name.starts_with("standard_np")
            || name.starts_with("standard_nv") && name.ends_with("as_v4")
            || ["_v620_", "_v710_", "_mi300x_"].iter().any(|card| name.contains(card));
        equals(&sku.resource_type, "virtualMachines").then_some(Self {
            name: sku.name.clone(),
            vcpus: count("vCPUsAvailable").or_else(|| count("vCPUs"))?,
            memory_mib: (text("MemoryGB")?.parse::<f64>().ok()? * 1024.0) as u32,
            nvidia_gpus: count("GPUs").filter(|_| !other_make).unwrap_or(0),
            arm: text("CpuArchitectureType").is_some_and(|arch| arch.eq_ignore_ascii_case("Arm64")),
            data_disks: count("MaxDataDiskCount"),
            restricted: restrictions("Location").next().is_some(),
            restricted_zones: restrictions("Zone")
                .flat_map(|restriction| restriction.restriction_info.zones.clone())
                .collect(),
        })
    }
}

/// The sizes of every location in use.
#[derive(Default)]
pub struct SizeCache(Mutex<HashMap<(String, String), Arc<Entry>>>);

#[derive(Default)]
struct Entry {
    known: Mutex<Option<Result<Arc<Sizes>>>>,
    /// When to fetch again. It is held during a fetch, so that sets in one location share it.
    due: tokio::sync::Mutex<Option<Instant>>,
}

/// Whether a caller can wait for a fetch when something is known already.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    /// It comes just before a write.
    Urgent,
    Routine,
}

impl SizeCache {
    /// A location's sizes. If they cannot be fetched again, the old ones stay.
    pub async fn sizes(
        &self,
        compute: &Compute,
        subscription: &str,
        location: &str,
        urgency: Urgency,
    ) -> Result<Arc<Sizes>> {
        let entry = lock(&self.0).entry((subscription.to_lowercase(), location.to_lowercase())).or_default().clone();
        if urgency == Urgency::Routine || lock(&entry.known).is_none() {
            let mut due = entry.due.lock().await;
            if due.is_none_or(|due| due <= Instant::now()) {
                // Set first, so that a fetch that outlasts its caller is not begun again by each set in turn.
                *due = Some(Instant::now() + RETRY_AFTER);
                let fetched = compute.list_skus(subscription, location).await.map(|skus| Arc::new(Sizes::new(skus)));
                *due = Some(Instant::now() + if fetched.is_ok() { TTL } else { RETRY_AFTER });
                let mut known = lock(&entry.known);
                if fetched.is_ok() || !matches!(*known, Some(Ok(_))) {
                    *known = Some(fetched);
                }
            }
        }
        let known = lock(&entry.known).clone();
        known.unwrap_or_else(|| Err(CloudError::new(CloudErrorKind::Unavailable, "the look-up was cut short")))
    }
}
