//! `NodeDeclaredFeatures`: the node must declare every feature that the pod uses.

use crate::{
    model::Constraints,
    scheduler::{
        failure::{FilterError, FilterFailure, reject},
        node_view::NodeView,
    },
};

#[inline]
pub(super) fn check<E: FilterError>(constraints: &Constraints, node: NodeView) -> Result<(), E> {
    match node.features.lacks(&constraints.features) {
        Some(feature) => reject(|| FilterFailure::Feature(feature.clone())),
        None => Ok(()),
    }
}
