//! Tells the taints that come and go from those that last.

use crate::{
    model::{DRAINING_TAINT, Name, UNNEEDED_TAINT},
    settings::Config,
};

/// Keys, and prefixes that end in `/`.
const STARTUP_TAINTS: [&str; 5] = [
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
];

/// How network and storage agents end the key of the taint that they lift once they run.
const AGENT_NOT_READY: &str = "/agent-not-ready";

/// Keys, and prefixes that end in `/`.
const STATUS_TAINTS: [&str; 10] = [
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "NodeWithImpairedVolumes",
    DRAINING_TAINT,
    UNNEEDED_TAINT,
    // These mark a node that is about to be reclaimed, repaired or upgraded, often several at once.
    "aws-node-termination-handler/",
    "eks.amazonaws.com/nodegroup",
    "remediator.kubernetes.azure.com/",
    "weave.works/kured-node-reboot",
];

/// Whether a key is among these keys and prefixes.
pub(super) fn is_listed(key: &str, built_in: &[&str], configured: &[Name]) -> bool {
    let mut entries = built_in.iter().copied().chain(configured.iter().map(|entry| &**entry));
    entries.any(|entry| if entry.ends_with('/') { key.starts_with(entry) } else { key == entry })
}

/// Whether a node has the taint with this key only until it has started.
pub(super) fn is_startup(key: &str, config: &Config) -> bool {
    key.ends_with(AGENT_NOT_READY) || is_listed(key, &STARTUP_TAINTS, &config.startup_taints)
}

/// Whether the taint with this key comes and goes, and so is no part of a template.
pub fn is_temporary(key: &str, config: &Config) -> bool {
    is_startup(key, config) || is_listed(key, &STATUS_TAINTS, &config.status_taints)
}
