//! What a scale set's VMs cost an hour, at Azure's list prices.

mod cache;
mod list;

use std::{collections::HashMap, sync::Arc};

use nodetide_core::cloud::{Description, Instance};
use url::Url;

use self::{
    cache::{Entry, PriceCache},
    list::Offer,
};
use crate::{
    instance::VmList,
    sizes::Sizes,
    wire::{ScaleSet, VmProfile},
};

/// Where prices come from.
pub enum Prices {
    /// They are not looked up.
    Off,
    /// The endpoint's setting is wrong in this way.
    Misconfigured(String),
    Listed(Arc<PriceCache>),
}

impl Prices {
    pub fn new(endpoint: Option<Result<Url, String>>) -> Self {
        match endpoint {
            None => Self::Off,
            Some(Err(problem)) => Self::Misconfigured(problem),
            Some(Ok(url)) => Self::Listed(Arc::new(PriceCache::new(url))),
        }
    }

    /// Adds the price of the set's next VM, as far as it is known now. Of several sizes, it is their mean.
    pub fn describe(&self, set: &ScaleSet, sizes: Option<&Sizes>, description: &mut Description) {
        let cache = match self {
            Self::Off => return,
            Self::Misconfigured(problem) => {
                description.price_denied = Some(format!("Azure's prices are not looked up: {problem}"));
                return;
            }
            Self::Listed(cache) => cache,
        };
        let Some(sizes) = sizes else {
            description.is_price_awaited = true;
            return;
        };
        let entries: Vec<Entry> =
            set.machine_types().into_iter().filter_map(|size| look_up(cache, set, sizes, size)).collect();
        if entries.iter().any(|entry| !entry.is_answered) {
            description.is_price_awaited = true;
            let failure = entries.iter().find_map(|entry| entry.failure.as_ref());
            description.price_denied = failure.map(|failure| format!("Azure's price list cannot be read: {failure}"));
            return;
        }
        let prices: Vec<f64> = entries.iter().filter_map(|entry| expected_price(entry, set)).collect();
        description.hourly_price = (!prices.is_empty()).then(|| prices.iter().sum::<f64>() / prices.len() as f64);
    }

    /// The set's instances, each with the price of its own size and priority if that is known now.
    pub fn priced_instances(&self, set: &ScaleSet, sizes: Option<&Sizes>, vms: &VmList) -> Vec<Instance> {
        let mut instances = vms.instances.clone();
        let (Self::Listed(cache), Some(sizes)) = (self, sizes) else { return instances };
        let mut entries = HashMap::new();
        for (instance, purchase) in instances.iter_mut().zip(&vms.purchases) {
            let Some(size) = &purchase.size else { continue };
            let entry = entries.entry(size).or_insert_with(|| look_up(cache, set, sizes, size));
            instance.hourly_price = entry.as_ref().and_then(|entry| price(entry, set, purchase.spot));
        }
        instances
    }
}

/// The list tells upper from lower case, so the size's spelling is taken from Azure's own list of sizes.
fn look_up(cache: &Arc<PriceCache>, set: &ScaleSet, sizes: &Sizes, size: &str) -> Option<Entry> {
    Some(cache.get((set.location.to_lowercase(), sizes.get(size)?.name.clone())))
}

/// A set with a priority mix buys both regular and spot VMs.
fn expected_price(entry: &Entry, set: &ScaleSet) -> Option<f64> {
    let part = |spot, share: f64| if share > 0.0 { Some(price(entry, set, spot)? * share) } else { Some(0.0) };
    Some(part(true, set.spot_share())? + part(false, 1.0 - set.spot_share())?)
}

fn price(entry: &Entry, set: &ScaleSet, spot: bool) -> Option<f64> {
    let windows = set.properties.virtual_machine_profile.as_ref().is_some_and(VmProfile::pays_for_windows);
    entry.prices.get(&Offer { spot, windows }).copied()
}
