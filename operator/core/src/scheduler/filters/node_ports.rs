//! `NodePorts`: no other pod on the node may have a host port that the pod wants.

use crate::{
    model::{Class, Constraints, HostPort},
    scheduler::{
        failure::{FilterError, FilterFailure, reject},
        node_info::NodeInfo,
    },
};

#[inline]
pub(super) fn check<E: FilterError>(constraints: &Constraints, node: &NodeInfo) -> Result<(), E> {
    if constraints.host_ports.is_empty() {
        return Ok(());
    }
    match conflict(&constraints.host_ports, node.pods()) {
        Some(port) => reject(|| FilterFailure::HostPort(port.clone())),
        None => Ok(()),
    }
}

/// A wanted port that one of these pods has taken.
pub fn conflict<'w, 'p>(wanted: &'w [HostPort], pods: impl IntoIterator<Item = &'p Class>) -> Option<&'w HostPort> {
    let mut taken_ports = pods.into_iter().flat_map(|pod| &pod.constraints.host_ports);
    taken_ports.find_map(|taken| wanted.iter().find(|port| port.collides_with(taken)))
}
