//! A pod's hard rules on where it may run. Preferences never keep a pod off a node, and are not decoded.

use nodetide_core::model::{self, Constraints, Effect, HostPort, Name, PodTerm, Requirement, Selector, Spread, Test};

use super::{
    features::needed_features,
    fields::{count, given, slim},
    metadata::Metadata,
    pod::PodSpec,
    requests::check_amounts,
    selectors::{LabelSelector, NodeSelector, Unknown, equal_to},
};

slim! {
    pub(super) struct Affinity {
        node_affinity: Required<Option<NodeSelector>>,
        pod_affinity: Required<Vec<AffinityTerm>>,
        pod_anti_affinity: Required<Vec<AffinityTerm>>,
    }

    struct AffinityTerm {
        label_selector: Option<LabelSelector>,
        match_label_keys: Vec<String>,
        mismatch_label_keys: Vec<String>,
        namespaces: Vec<String>,
        namespace_selector: Option<LabelSelector>,
        topology_key: String,
    }

    pub(super) struct SpreadConstraint {
        when_unsatisfiable: String,
        topology_key: String,
        max_skew: i32,
        min_domains: Option<i32>,
        label_selector: Option<LabelSelector>,
        match_label_keys: Vec<String>,
        node_affinity_policy: String,
        node_taints_policy: String,
    }

    pub(super) struct Toleration {
        key: String,
        operator: String,
        value: String,
        effect: String,
    }

    pub(super) struct Port {
        container_port: u16,
        host_port: u16,
        protocol: String,
        #[serde(rename = "hostIP")]
        host_ip: String,
    }
}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize, serde::Serialize)]
#[serde(default, bound(deserialize = "T: serde::Deserialize<'de> + Default"))]
struct Required<T> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution", deserialize_with = "super::fields::or_default")]
    required: T,
}

/// What cannot be understood is left out and named in `unsimulated`. The rest still binds the pod's neighbours.
pub(super) fn constraints(metadata: &Metadata, spec: &PodSpec) -> Constraints {
    let mut first = FirstUnknown((!spec.resource_claims.is_empty()).then(|| "resource claims".into()));
    first.note(check_amounts(spec));
    let Affinity { node_affinity, pod_affinity, pod_anti_affinity } = &spec.affinity;
    let hard = spec.topology_spread_constraints.iter().filter(|spread| spread.when_unsatisfiable != "ScheduleAnyway");
    Constraints {
        node_selector: equal_to(&spec.node_selector),
        node_affinity: node_affinity.required.as_ref().and_then(|required| first.note(required.model())),
        tolerations: spec.tolerations.iter().filter_map(|toleration| first.note(toleration.model())).collect(),
        host_ports: host_ports(spec),
        affinity: pod_affinity.required.iter().filter_map(|term| first.note(term.model(metadata))).collect(),
        anti_affinity: pod_anti_affinity.required.iter().filter_map(|term| first.note(term.model(metadata))).collect(),
        spread: hard.filter_map(|spread| first.note(spread.model(metadata))).collect(),
        features: needed_features(spec),
        unsimulated: first.0,
    }
}

struct FirstUnknown(Option<Name>);

impl FirstUnknown {
    fn note<T>(&mut self, result: Result<T, Unknown>) -> Option<T> {
        result.map_err(|Unknown(what)| self.0.get_or_insert_with(|| what.into())).ok()
    }
}

fn host_ports(spec: &PodSpec) -> Vec<HostPort> {
    let running = spec.init_containers.iter().filter(|container| container.is_sidecar()).chain(&spec.containers);
    let taken = running.flat_map(|container| &container.ports).filter_map(|port| {
        let number = if spec.host_network && port.host_port == 0 { port.container_port } else { port.host_port };
        (number != 0).then(|| HostPort {
            port: number,
            protocol: given(&port.protocol).unwrap_or("TCP").into(),
            ip: given(&port.host_ip).filter(|ip| *ip != "0.0.0.0").map(Name::from),
        })
    });
    taken.collect()
}

impl Toleration {
    fn model(&self) -> Result<model::Toleration, Unknown> {
        let value = match self.operator.as_str() {
            "Exists" => None,
            "Equal" | "" => Some(self.value.as_str().into()),
            other => return Err(Unknown(format!("the toleration operator {other:?}"))),
        };
        let effect =
            |text: &str| text.parse::<Effect>().map_err(|_| Unknown(format!("a toleration of the effect {text:?}")));
        let effect = given(&self.effect).map(effect).transpose()?;
        Ok(model::Toleration { key: given(&self.key).map(Name::from), value, effect })
    }
}

impl AffinityTerm {
    fn model(&self, pod: &Metadata) -> Result<PodTerm, Unknown> {
        let mut selector = self.label_selector.as_ref().map(LabelSelector::model).transpose()?;
        // The API server has done this for a stored pod, with the labels that the pod had then.
        if !pod.is_stored() {
            fold(&mut selector, &self.match_label_keys, pod, Test::In);
            fold(&mut selector, &self.mismatch_label_keys, pod, Test::NotIn);
        }
        let mut namespaces: Vec<Name> = self.namespaces.iter().map(|name| name.as_str().into()).collect();
        if namespaces.is_empty() && self.namespace_selector.is_none() {
            namespaces.push(pod.namespace().into());
        }
        let namespace_selector = self.namespace_selector.as_ref().map(LabelSelector::model).transpose()?;
        Ok(PodTerm { selector, namespaces, namespace_selector, topology_key: self.topology_key.as_str().into() })
    }
}

impl SpreadConstraint {
    fn model(&self, pod: &Metadata) -> Result<Spread, Unknown> {
        let mut selector = self.label_selector.as_ref().map(LabelSelector::model).transpose()?;
        fold(&mut selector, &self.match_label_keys, pod, Test::In);
        Ok(Spread {
            selector,
            topology_key: self.topology_key.as_str().into(),
            max_skew: count(self.max_skew),
            min_domains: self.min_domains.map_or(1, count),
            honor_affinity: self.node_affinity_policy != "Ignore",
            honor_taints: self.node_taints_policy == "Honor",
        })
    }
}

/// Adds a test of the pod's own value for each key that the pod has.
fn fold(selector: &mut Option<Selector>, keys: &[String], pod: &Metadata, test: fn(Vec<Name>) -> Test) {
    let (Some(selector), Some(labels)) = (selector, &pod.labels) else { return };
    for (key, value) in keys.iter().filter_map(|key| labels.get_key_value(key)) {
        let requirement = Requirement { key: key.as_str().into(), test: test(vec![value.as_str().into()]) };
        if !selector.0.contains(&requirement) {
            selector.0.push(requirement);
        }
    }
}
