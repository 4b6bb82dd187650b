//! `TaintToleration`: the pod must tolerate every `NoSchedule` and `NoExecute` taint of the node.

use crate::{
    model::Constraints,
    scheduler::{
        failure::{FilterError, FilterFailure, reject},
        node_view::NodeView,
    },
};

#[inline]
pub(super) fn check<E: FilterError>(constraints: &Constraints, node: NodeView) -> Result<(), E> {
    match node.untolerated_taint(&constraints.tolerations) {
        Some(taint) => reject(|| FilterFailure::Taint(taint.clone())),
        None => Ok(()),
    }
}
