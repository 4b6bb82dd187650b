//! Resource versions: the API server's latest, and their order.

use kube::api::ListParams;

use super::kind::{Head, Kind};
use crate::api_server::{ApiError, ApiServer};

/// The version that a kind's storage has reached. It moves with every write to that storage, of whatever kind.
///
/// This is a consistent list of one object. Asking for a list that is `NotOlderThan` our version would not do: the watch
/// cache of a quiet kind is behind etcd, and refuses a sound version as too large.
pub(super) async fn latest(api: &ApiServer, kind: &Kind) -> Result<String, ApiError> {
    let list: Head = api.call(kind.objects.list(&ListParams::default().limit(1))).await?;
    Ok(list.metadata.resource_version)
}

/// Whether `one` is known to be older than `other`. Versions that are not numbers have no order.
pub(super) fn is_before(one: &str, other: &str) -> bool {
    match (one.parse::<u128>(), other.parse::<u128>()) {
        (Ok(one), Ok(other)) => one < other,
        _ => false,
    }
}

/// Whether `one` is known to be at least as new as `other`.
pub(super) fn has_reached(one: &str, other: &str) -> bool {
    one == other || is_before(other, one)
}
