//! Which pods a counter counts.

use std::{hash::Hash, sync::Arc};

use crate::{
    cluster::{Cluster, pod_index::PodIndex},
    model::{Class, Name, PodClass, PodTerm, Selector},
};

/// The label that the API server gives every namespace.
const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A set of pods.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum PodQuery {
    /// The pods that match all of these affinity or anti-affinity terms.
    MatchingTerms(Vec<PodTerm>),
    /// The pods that have this term in their own anti-affinity.
    WithAntiAffinity(Arc<PodTerm>),
    /// The pods that a spread constraint selects. Terminating ones do not count.
    Spread { namespace: Name, selector: Selector },
}

impl PodQuery {
    /// A selector that every pod of the set matches, by which the pods can be looked up.
    pub(super) fn selector(&self) -> Option<&Selector> {
        match self {
            Self::MatchingTerms(terms) => terms.first()?.selector.as_ref(),
            Self::WithAntiAffinity(_) => None,
            // To the scheduler an empty spread selector counts no pod, though it matches all.
            Self::Spread { selector, .. } if selector.0.is_empty() => None,
            Self::Spread { selector, .. } => Some(selector),
        }
    }

    pub(super) fn matches(&self, pod: &PodClass, cluster: &Cluster) -> bool {
        match self {
            Self::MatchingTerms(terms) => terms.iter().all(|term| term_matches(term, pod, cluster)),
            Self::WithAntiAffinity(term) => pod.constraints.anti_affinity.contains(term),
            Self::Spread { namespace, selector } => pod.namespace == *namespace && selector.matches(&pod.labels),
        }
    }

    /// The classes in an index that belong to the set.
    pub(super) fn classes_in<'i, N: Clone + Eq + Hash>(
        &self,
        index: &'i PodIndex<N>,
        cluster: &Cluster,
    ) -> Vec<&'i Class> {
        let mut classes = match (self, self.selector()) {
            (Self::WithAntiAffinity(term), _) => index.carriers(term),
            (_, Some(selector)) => index.candidates(selector),
            (_, None) => Vec::new(),
        };
        classes.retain(|class| self.matches(class, cluster));
        classes
    }
}

/// Whether an affinity or anti-affinity term matches a pod.
pub fn term_matches(term: &PodTerm, pod: &PodClass, cluster: &Cluster) -> bool {
    let Some(selector) = &term.selector else { return false };
    if !selector.matches(&pod.labels) {
        return false;
    }
    term.namespaces.contains(&pod.namespace)
        || term.namespace_selector.as_ref().is_some_and(|selector| selects_namespace(selector, &pod.namespace, cluster))
}

fn selects_namespace(selector: &Selector, namespace: &Name, cluster: &Cluster) -> bool {
    if let Some(labels) = cluster.namespaces.get(namespace) {
        return selector.matches(labels);
    }
    // Of a namespace that we have not seen, we know only the label that all have.
    selector.0.iter().all(|requirement| {
        let value = (requirement.key == NAMESPACE_NAME_LABEL).then_some(namespace);
        requirement.test.passes(value)
    })
}
