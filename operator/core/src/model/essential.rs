//! The services that a cluster needs in order to wake up, and how their pods are recognised.

use std::fmt;

use super::PodClass;

/// A pod with one of these labels belongs to the service. The first is the chart's.
const LABELS: [(&str, &str, EssentialService); 5] = [
    ("app.kubernetes.io/name", "nodetide", EssentialService::Nodetide),
    ("k8s-app", "kube-dns", EssentialService::Dns),
    ("k8s-app", "coredns", EssentialService::Dns),
    ("app.kubernetes.io/name", "coredns", EssentialService::Dns),
    ("dns.operator.openshift.io/daemonset-dns", "default", EssentialService::Dns),
];

/// A service without which no node could be bought again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EssentialService {
    /// This autoscaler.
    Nodetide,
    /// The cluster's DNS, through which the autoscaler finds its cloud.
    Dns,
}

impl EssentialService {
    /// The service that these pods belong to, if any.
    pub(crate) fn of(class: &PodClass) -> Option<Self> {
        let found = LABELS.iter().find(|(key, value, _)| class.labels.value(key).is_some_and(|own| own == *value));
        found.map(|(_, _, service)| *service)
    }
}

impl fmt::Display for EssentialService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nodetide => "nodetide",
            Self::Dns => "the cluster's DNS",
        })
    }
}
