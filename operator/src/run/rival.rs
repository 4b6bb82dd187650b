//! Looks for a Cluster Autoscaler that is active in the same cluster, by the two objects that it keeps touching.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use kube::api::ObjectMeta;
use serde::{Deserialize, de::DeserializeOwned};

use crate::api_server::{ApiError, ApiServer, collection};

/// The time between looks.
pub(super) const LOOK_EVERY: Duration = Duration::from_secs(60);

const NAMESPACE: &str = "kube-system";
const LEASE: &str = "cluster-autoscaler";
const STATUS: &str = "cluster-autoscaler-status";
const UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";
/// It renews its Lease every few seconds. The rest is for clocks that differ.
const LEASE_FRESH: SignedDuration = SignedDuration::from_mins(1);
/// It rewrites its status with every loop, and a loop can take minutes in a large cluster.
const STATUS_FRESH: SignedDuration = SignedDuration::from_mins(5);

#[derive(Deserialize)]
struct Annotated {
    metadata: ObjectMeta,
}

/// A sentence about the Cluster Autoscaler, if one is active. What we may not read counts as absent.
pub(super) async fn look(api: &ApiServer) -> Result<Option<String>, ApiError> {
    let lease: Option<Lease> = get::<Lease, _>(api, LEASE).await?;
    if lease.is_some_and(|lease| is_held(&lease, Timestamp::now())) {
        return Ok(Some(format!("A Cluster Autoscaler is active: it holds the Lease {NAMESPACE}/{LEASE}.")));
    }
    let status: Option<Annotated> = get::<ConfigMap, _>(api, STATUS).await?;
    let active = status.is_some_and(|status| is_updated(&status.metadata, Timestamp::now()));
    Ok(active.then(|| format!("A Cluster Autoscaler is active: it updates the ConfigMap {NAMESPACE}/{STATUS}.")))
}

async fn get<K, T>(api: &ApiServer, name: &str) -> Result<Option<T>, ApiError>
where
    K: kube::Resource<DynamicType = ()>,
    T: DeserializeOwned,
{
    match api.get(&collection::<K>(Some(NAMESPACE)), name).await {
        Err(error) if error.code() == Some(403) => Ok(None),
        other => other,
    }
}

fn is_held(lease: &Lease, now: Timestamp) -> bool {
    lease.spec.as_ref().is_some_and(|spec| {
        spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
            && spec.renew_time.as_ref().is_some_and(|renewed| now.duration_since(renewed.0) < LEASE_FRESH)
    })
}

fn is_updated(status: &ObjectMeta, now: Timestamp) -> bool {
    let text = status.annotations.as_ref().and_then(|annotations| annotations.get(UPDATED));
    text.and_then(|text| go_time(text)).is_some_and(|updated| now.duration_since(updated) < STATUS_FRESH)
}

/// Parses Go's `2026-08-01 12:00:00.123 +0000 UTC`.
fn go_time(text: &str) -> Option<Timestamp> {
    let mut words = text.split(' ');
    format!("{}T{}{}", words.next()?, words.next()?, words.next()?).parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn noon() -> Timestamp {
        "2026-08-01T12:00:00Z".parse().unwrap()
    }

    #[test]
    fn a_lease_counts_while_it_is_held_and_renewed() {
        for (holder, renewed, held) in [("ca", "11:59:58", true), ("ca", "11:50:00", false), ("", "11:59:58", false)] {
            let spec = json!({"holderIdentity": holder, "renewTime": format!("2026-08-01T{renewed}.000000Z")});
            assert_eq!(is_held(&from_value(json!({"metadata": {}, "spec": spec})).unwrap(), noon()), held, "{spec}");
        }
    }

    #[test]
    fn a_status_counts_while_it_is_updated() {
        for (time, updated) in [
            ("2026-08-01 11:58:00.123456789 +0000 UTC", true),
            ("2026-08-01 13:58:00 +0200 CEST m=+12.5", true),
            ("2026-08-01 11:58:00 +0200 CEST", false),
            ("yesterday", false),
        ] {
            let status = from_value(json!({"annotations": {UPDATED: time}})).unwrap();
            assert_eq!(is_updated(&status, noon()), updated, "{time}");
        }
    }
}
