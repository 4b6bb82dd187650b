//! The last step before a termination: the API server itself must show what the watch did.

use jiff::{SignedDuration, Timestamp};

use super::{Decision, Gate, VERDICT_KEEPS, Verdict, evidence::Finding, identity::named_instance};
use crate::{
    actuator::{calls::ClusterCall, context::Context, intent::Target},
    cloud::{GroupReading, Instance},
    model::{DRAINING_TAINT, Name, Node, Pod},
    node_group::{
        Group,
        ledger::{Ledger, NodeIndex, was_never_ready},
    },
};

/// How long a Node that no kubelet runs can pass for ready. Kubernetes takes under a minute by default.
const PASSES_FOR_READY: SignedDuration = SignedDuration::from_mins(5);

/// Why a target is not cleared.
enum Objection {
    /// This call has yet to be made.
    Lacks(Box<ClusterCall>),
    /// It has yet to be answered.
    Awaited,
    Refused(String),
}

impl Gate {
    /// The ids of up to `batch` targets that may be terminated now.
    pub(super) fn confirm(
        &mut self,
        targets: &[Target],
        batch: usize,
        ledger: &Ledger,
        reading: &GroupReading,
        context: &Context,
    ) -> Result<Vec<Name>, Decision> {
        let targets = self.screen(targets.to_vec(), ledger, reading, context);
        let Some(group) = context.group else { return Err(Decision::Refused) };
        // Identities cost a call. With a ready Node, one only matters if some other Node does not say where it runs.
        let has_anonymous_node = has_anonymous_node(group, context);
        let mut are_identified = true;
        for Target { instance, .. } in &targets {
            if has_anonymous_node || context.nodes.of(instance).is_none_or(|node| !node.ready) {
                are_identified &= self.inspector.identify(&instance.id);
            }
        }
        if !are_identified {
            return Err(Decision::Inspect);
        }
        let (mut cleared, mut calls) = (Vec::new(), Vec::new());
        for Target { instance, removal } in targets {
            match self.examine(&instance, group, ledger, context) {
                Ok(()) => cleared.push(instance.id),
                Err(Objection::Lacks(call)) => calls.push(*call),
                Err(Objection::Awaited) => return Err(Decision::Wait),
                Err(Objection::Refused(why)) => {
                    let why = Name::from(why);
                    self.kept.extend(removal.map(|removal| (removal, why.clone())));
                    self.verdicts
                        .insert(instance.uid, Verdict { until: context.now + VERDICT_KEEPS, doubt: Some(why) });
                    return Err(Decision::Refused);
                }
            }
            if cleared.len() == batch {
                break;
            }
        }
        match (cleared.is_empty(), calls.is_empty()) {
            (false, _) => Ok(cleared),
            (true, false) => Err(Decision::Look(calls)),
            (true, true) => Err(Decision::Refused),
        }
    }

    fn examine(&self, instance: &Instance, group: &Group, ledger: &Ledger, context: &Context) -> Result<(), Objection> {
        let own = context.nodes.of(instance);
        if let Some(watched) = own {
            let (fresh, pods) = read_node(&watched.name, context)?;
            is_still_drained(watched, fresh, pods, context.now).map_err(Objection::Refused)?;
        }
        let subject = self.subject(instance, own, group, ledger);
        let is_young = own.is_some_and(|node| context.now < node.created + PASSES_FOR_READY);
        let may_be_a_copy = is_young && has_anonymous_node(group, context);
        // A ready Node has a kubelet to vouch for it, and the watch was alive when it showed our taint. That spares
        // large clusters a list of all their nodes for every one that goes.
        let nodes: Vec<&Node> = if own.is_some_and(|node| node.ready) && !may_be_a_copy {
            context.cluster.nodes().collect()
        } else {
            let nodes = list_nodes(context)?;
            if let Some(doubt) = subject.doubt(nodes.iter(), context.node_groups, context.cluster, context.now) {
                return Err(Objection::Refused(doubt.to_string()));
            }
            nodes.iter().collect()
        };
        let is_other = |node: &&Node| own.is_none_or(|own| own.uid != node.uid);
        for other in nodes.into_iter().filter(is_other) {
            let names_it = NodeIndex::names(other, instance);
            if names_it && own.is_none() {
                return Err(Objection::Refused(format!("it has joined as the node {}", other.name)));
            }
            if names_it || subject.has_name_of(other) {
                let (fresh, pods) = read_node(&other.name, context)?;
                // Until it is clear which of two has the kubelet, the one that is not ready may recover.
                let may_recover = is_young && !was_never_ready(fresh);
                if fresh.ready || may_recover || pods.iter().any(|pod| pod.may_be_at_work(context.now)) {
                    return Err(Objection::Refused(format!("the node {} may be running on it too", other.name)));
                }
            }
        }
        Ok(())
    }
}

fn has_anonymous_node(group: &Group, context: &Context) -> bool {
    context.cluster.nodes().any(|node| named_instance(node, &group.description).is_none())
}

fn read_node<'a>(name: &Name, context: &Context<'a>) -> Result<(&'a Node, &'a [Pod]), Objection> {
    match context.evidence.node(name) {
        Finding::Found(found) => Ok(found),
        Finding::Gone => Err(Objection::Refused(format!("the node {name} has just been deleted"))),
        Finding::Awaited => Err(Objection::Awaited),
        Finding::Missing => Err(Objection::Lacks(Box::new(ClusterCall::ReadNode { node: name.clone() }))),
    }
}

fn list_nodes<'a>(context: &Context<'a>) -> Result<&'a [Node], Objection> {
    match context.evidence.nodes() {
        Finding::Found(nodes) => Ok(nodes),
        Finding::Awaited => Err(Objection::Awaited),
        Finding::Missing | Finding::Gone => Err(Objection::Lacks(Box::new(ClusterCall::ListNodes))),
    }
}

fn is_still_drained(watched: &Node, fresh: &Node, pods: &[Pod], now: Timestamp) -> Result<(), String> {
    let name = &fresh.name;
    if let Some(pod) = pods.iter().find(|pod| pod.may_be_at_work(now)) {
        return Err(format!("the pod {} is on the node {name}", pod.key));
    }
    if let Some(annotation) = fresh.protection() {
        return Err(format!("the node {name} has the annotation {annotation}"));
    }
    if fresh.taint(DRAINING_TAINT).is_none() {
        return Err(format!("the node {name} has lost its taint"));
    }
    let standing = |node: &Node| (node.uid.clone(), node.provider_id.clone(), node.ready, node.unschedulable);
    if standing(fresh) != standing(watched) {
        return Err(format!("the node {name} has changed since it was judged"));
    }
    Ok(())
}
