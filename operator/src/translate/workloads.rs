//! The pods that a controller would create, for plans made from manifests.

use nodetide_core::{
    cluster::Cluster,
    model::{self, Claim, Class, Controller, Key, Owner, OwnerKind, PodClass},
};

use super::{
    Deployment, Job, ReplicaSet, StatefulSet, Watched,
    controllers::PodTemplate,
    fields::count,
    metadata::Metadata,
    pod::{PodStatus, class, pod},
    storage::ClaimTemplate,
    volumes::PodVolume,
};

/// A controller that can be turned into its pods.
pub trait Workload: Watched<Model = Controller> {
    /// The pods that it wants at once, with the API's defaults, each waiting for a node.
    ///
    /// A manifest can ask for two billion, so look at the length first. Admission plugins are not simulated: no
    /// LimitRange, RuntimeClass, webhook or PriorityClass of the cluster's own is applied.
    fn pods(&self) -> impl ExactSizeIterator<Item = NewPod>;

    /// Whether a pod that exists already is one of its own.
    fn owns(&self, pod: &model::Pod) -> bool;
}

/// A pod that does not exist yet, with the claims that would be made for it.
#[derive(Debug, Clone)]
pub struct NewPod {
    /// The pod.
    pub pod: model::Pod,
    claims: Vec<(Key, Claim)>,
}

impl NewPod {
    /// Puts the pod into the index, with those of its claims that are not there.
    pub fn apply(self, cluster: &mut Cluster) {
        for (key, claim) in self.claims {
            if claim.owner.is_some() || !cluster.storage.claims.contains_key(&key) {
                cluster.storage.claims.insert(key, claim);
            }
        }
        cluster.put_pod(self.pod);
    }
}

/// What a controller makes its pods from.
struct Mould<'w> {
    kind: OwnerKind,
    controller: &'w Metadata,
    template: &'w PodTemplate,
    claims: &'w [ClaimTemplate],
}

impl<'w> Mould<'w> {
    fn new(kind: OwnerKind, controller: &'w Metadata, template: &'w PodTemplate) -> Self {
        Self { kind, controller, template, claims: &[] }
    }

    /// A name that no stored pod has, even one of another kind of controller with the same name.
    fn planned_name(&self, number: u32) -> String {
        format!("{}-new-{}-{number}", self.controller.name(), format!("{:?}", self.kind).to_lowercase())
    }

    fn cast(&self, name: &str, labels: &[(&str, &str)]) -> NewPod {
        let mut metadata = self.template.metadata_under(self.controller);
        metadata.name = Some(name.into());
        let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        metadata.labels.get_or_insert_default().extend(labels);

        let mut spec = std::borrow::Cow::Borrowed(&self.template.spec);
        let mut claims = Vec::new();
        let mut claim = |name, template: &ClaimTemplate, owner| {
            let claim = Claim { owner, ..template.model() };
            claims.push((Key::new(metadata.namespace(), name), claim));
        };
        for template in self.claims {
            let (volume, volumes) = (template.metadata.name(), &mut spec.to_mut().volumes.0);
            volumes.retain(|other| other.name != volume);
            volumes.push(PodVolume::of_claim(volume, format!("{volume}-{name}")));
            claim(format!("{volume}-{name}").into(), template, None);
        }
        for (name, template) in spec.volumes.0.iter().filter_map(|volume| volume.ephemeral(&metadata)) {
            claim(name, template, Some(metadata.uid()));
        }

        let status = PodStatus::default();
        let owner = Some(Owner { kind: self.kind.clone(), name: self.controller.name().into() });
        let class = Class::new(PodClass { owner, ..class(&metadata, &spec, &status) });
        NewPod { pod: pod(&metadata, &spec, &status, class), claims }
    }
}

/// The name of the pod's controller, if that is of this kind and in the same namespace.
fn owner_of<'p>(pod: &'p model::Pod, kind: &OwnerKind, controller: &Metadata) -> Option<&'p str> {
    let owner = pod.class.owner.as_ref().filter(|owner| owner.kind == *kind)?;
    (pod.key.namespace == controller.namespace()).then_some(&owner.name)
}

impl Workload for Deployment {
    fn pods(&self) -> impl ExactSizeIterator<Item = NewPod> {
        let mould = Mould::new(OwnerKind::Deployment, &self.metadata, &self.spec.template);
        // Spread constraints often name this label in `matchLabelKeys`.
        let labels = [("pod-template-hash", "new")];
        (0..self.model().replicas).map(move |number| mould.cast(&mould.planned_name(number), &labels))
    }

    fn owns(&self, pod: &model::Pod) -> bool {
        // Its ReplicaSets are named after it, with one more part.
        let replica_set = owner_of(pod, &OwnerKind::ReplicaSet, &self.metadata);
        let through_replica_set = replica_set.and_then(|name| name.rsplit_once('-')).map(|(stem, _)| stem);
        through_replica_set.or_else(|| owner_of(pod, &OwnerKind::Deployment, &self.metadata))
            == Some(self.metadata.name())
            && self.spec.selector.model().is_ok_and(|selector| selector.matches(&pod.class.labels))
    }
}

impl Workload for ReplicaSet {
    fn pods(&self) -> impl ExactSizeIterator<Item = NewPod> {
        let mould = Mould::new(OwnerKind::ReplicaSet, &self.metadata, &self.spec.template);
        (0..self.model().replicas).map(move |number| mould.cast(&mould.planned_name(number), &[]))
    }

    fn owns(&self, pod: &model::Pod) -> bool {
        owner_of(pod, &OwnerKind::ReplicaSet, &self.metadata) == Some(self.metadata.name())
    }
}

impl Workload for StatefulSet {
    fn pods(&self) -> impl ExactSizeIterator<Item = NewPod> {
        let claims = &self.spec.volume_claim_templates;
        let mould = Mould { claims, ..Mould::new(OwnerKind::StatefulSet, &self.metadata, &self.spec.template) };
        let first = count(self.spec.ordinals.start);
        (first..first + self.model().replicas).map(move |ordinal| {
            let (name, index) = (format!("{}-{ordinal}", self.metadata.name()), ordinal.to_string());
            mould
                .cast(&name, &[("statefulset.kubernetes.io/pod-name", &name), ("apps.kubernetes.io/pod-index", &index)])
        })
    }

    fn owns(&self, pod: &model::Pod) -> bool {
        owner_of(pod, &OwnerKind::StatefulSet, &self.metadata) == Some(self.metadata.name())
    }
}

impl Workload for Job {
    fn pods(&self) -> impl ExactSizeIterator<Item = NewPod> {
        let mould = Mould::new(OwnerKind::Job, &self.metadata, &self.spec.template);
        let labels = ["job-name", "batch.kubernetes.io/job-name"].map(|key| (key, self.metadata.name()));
        let pods = if self.spec.suspend { 0 } else { self.model().replicas };
        (0..pods).map(move |number| mould.cast(&mould.planned_name(number), &labels))
    }

    fn owns(&self, pod: &model::Pod) -> bool {
        owner_of(pod, &OwnerKind::Job, &self.metadata) == Some(self.metadata.name())
    }
}
