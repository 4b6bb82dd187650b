//! The pod that takes the place of an evicted one.
//!
//! A controller makes it from its template, and knows nothing of a resize in place. So a pod that was made smaller
//! needs more room elsewhere than it takes now.

use crate::{
    cluster::Cluster,
    model::{Class, ControllerKey, OwnerKind, Pod, PodClass, TEMPLATE_HASH_LABEL, TemplateRequests},
};

/// On the pods of a StatefulSet: the revision that each was made from.
const REVISION_LABEL: &str = "controller-revision-hash";

impl Cluster {
    /// What needs room if this pod is evicted.
    ///
    /// Of each resource it requests what the pod does or what the template does, whichever is more. Whatever made the
    /// pod larger, such as a vertical autoscaler, is likely to do the same to its successor.
    pub fn successor(&self, pod: &Pod) -> Class {
        let Some(template) = self.differing_template(pod) else { return pod.class.clone() };
        let mut requests = template.requests.clone();
        // A container that the template lacks was added at admission, and will be added again.
        for (name, own) in pod.resized.iter().flat_map(|containers| containers.iter()) {
            if !template.containers.contains(name) {
                requests += own;
            }
        }
        if requests.fits_in(&pod.class.requests) {
            return pod.class.clone();
        }
        for (resource, amount) in pod.class.requests.iter() {
            requests.set(resource, requests.get(resource).max(amount));
        }
        Class::new(PodClass { requests, ..PodClass::clone(&pod.class) })
    }

    /// The template of the pod's controller, unless the pod is still what admission made of that very template. Such a
    /// pod is the better guide, since admission may lower requests too.
    fn differing_template(&self, pod: &Pod) -> Option<&TemplateRequests> {
        let (owner, labels) = (pod.class.owner.as_ref()?, &pod.class.labels);
        // The template of a Deployment's ReplicaSet is never edited.
        let is_immutable = owner.kind == OwnerKind::Job
            || (owner.kind == OwnerKind::ReplicaSet && labels.value(TEMPLATE_HASH_LABEL).is_some());
        if is_immutable && pod.resized.is_none() {
            return None;
        }
        let key = ControllerKey { namespace: pod.key.namespace.clone(), owner: owner.clone() };
        let template = self.controllers.get(&key)?.template.as_deref()?;
        let is_current = template.revision.is_some() && template.revision.as_ref() == labels.value(REVISION_LABEL);
        (pod.resized.is_some() || !is_current).then_some(template)
    }
}
