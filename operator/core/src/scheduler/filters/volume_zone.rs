//! `VolumeZone`: the node must be in the zone and region that the labels of a bound volume name.

use std::sync::LazyLock;

use super::claims::BoundClaim;
use crate::{
    model::{Name, Requirement, Test, ZONE_LABEL},
    scheduler::{
        failure::{ClaimFault, FilterError, FilterFailure, reject},
        node_view::NodeView,
    },
};

const REGION_LABEL: &str = "topology.kubernetes.io/region";
/// A volume that is replicated over several zones lists them all in one label.
const SEPARATOR: &str = "__";

/// A label by which a volume may name its zone or region.
struct TopologyLabel {
    key: Name,
    /// The key that replaced a deprecated one. A node may have that instead.
    current_key: Name,
}

static TOPOLOGY_LABELS: LazyLock<[TopologyLabel; 4]> = LazyLock::new(|| {
    [
        (ZONE_LABEL, ZONE_LABEL),
        (REGION_LABEL, REGION_LABEL),
        ("failure-domain.beta.kubernetes.io/zone", ZONE_LABEL),
        ("failure-domain.beta.kubernetes.io/region", REGION_LABEL),
    ]
    .map(|(key, current_key)| TopologyLabel { key: key.into(), current_key: current_key.into() })
});

pub(super) fn check<E: FilterError>(claim: &BoundClaim, node: NodeView) -> Result<(), E> {
    for TopologyLabel { key, current_key } in &*TOPOLOGY_LABELS {
        let Some(allowed) = claim.volume.labels.get(key) else { continue };
        // The scheduler ignores a label that it cannot parse.
        if allowed.split(SEPARATOR).any(str::is_empty) {
            continue;
        }
        let on_node = node.label(key).or_else(|| node.label(current_key));
        let matches = on_node.is_some_and(|on_node| allowed.split(SEPARATOR).any(|value| *on_node == value));
        // A node with none of the labels passes, since a cluster in one zone need not have them.
        if !matches && has_topology_label(node) {
            return reject(|| {
                let test = Test::In(allowed.split(SEPARATOR).map(Name::from).collect());
                let wanted = Requirement { key: key.clone(), test };
                FilterFailure::Claim(claim.name.clone(), ClaimFault::OutOfReach(Some(wanted)))
            });
        }
    }
    Ok(())
}

fn has_topology_label(node: NodeView) -> bool {
    TOPOLOGY_LABELS.iter().any(|label| node.label(&label.key).is_some())
}
