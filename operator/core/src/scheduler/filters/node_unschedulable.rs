//! `NodeUnschedulable`: a cordoned node takes only the pods that tolerate the cordon.

use crate::{
    model::{Constraints, Effect, Toleration},
    scheduler::{
        failure::{FilterError, FilterFailure, reject},
        node_view::NodeView,
    },
};

const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";

#[inline]
pub(super) fn check<E: FilterError>(constraints: &Constraints, node: NodeView) -> Result<(), E> {
    if node.unschedulable && !constraints.tolerations.iter().any(tolerates_cordon) {
        return reject(|| FilterFailure::Cordoned);
    }
    Ok(())
}

fn tolerates_cordon(toleration: &Toleration) -> bool {
    toleration.key.as_ref().is_none_or(|key| *key == UNSCHEDULABLE_TAINT)
        && toleration.value.as_ref().is_none_or(|value| value.is_empty())
        && toleration.effect.is_none_or(|effect| effect == Effect::NoSchedule)
}
