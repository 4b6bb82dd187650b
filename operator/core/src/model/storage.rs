//! Volumes, as far as they decide where a pod can run.

use super::Name;

/// A pod's volume that bears on scheduling.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Volume {
    /// A PersistentVolumeClaim in the pod's namespace.
    Claim(Name),
}

/// Claims, volumes, classes and drivers.
#[derive(Debug, Clone, Default)]
pub struct Storage {}

impl Storage {
    /// The most volumes that each CSI driver can attach to this node.
    pub fn attach_limits(&self, _node: &Name) -> &[(Name, u32)] {
        &[]
    }
}
