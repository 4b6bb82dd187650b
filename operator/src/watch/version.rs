//! Resource versions: the API server's, and their order.

use kube::api::ListParams;

use super::kind::{Head, Kind};
use crate::client::{ApiError, ApiServer};

/// The version that a kind's storage has reached. It moves with every write to that storage, of whatever kind.
///
/// This is a consistent list of one object. Asking for a list that is `NotOlderThan` our version would not do: the watch
/// cache of a quiet kind is behind etcd, and refuses a sound version as too large.
pub(super) async fn stored(api: &ApiServer, kind: &Kind) -> Result<String, ApiError> {
    let list: Head = api.call(kind.objects.list(&ListParams::default().limit(1))).await?;
    Ok(list.metadata.resource_version)
}

/// The version that a kind's watch cache has reached, and so the most that a watch can have delivered.
///
/// A list from the cache ignores a limit, so this one selects nothing instead.
pub(super) async fn cached(api: &ApiServer, kind: &Kind) -> Result<String, ApiError> {
    let params = ListParams::default().match_any().fields("metadata.name=nodetide-no-such-object");
    let list: Head = api.call(kind.objects.list(&params)).await?;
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
