//! The last check before a termination: the API server itself must show what the watch did.

use jiff::{SignedDuration, Timestamp};

use super::{
    Gate, NotCleared,
    identity::{InstanceMatcher, provider_instance_id},
};
use crate::{
    actuator::{
        context::WriteContext,
        intent::{NotTerminated, RemovalTarget},
        live_reads::NoAnswer,
    },
    model::{DRAINING_TAINT, Name, Node, Pod},
    node_group::ledger::{Ledger, NodeIndex, was_never_ready},
};

/// How long a Node without a kubelet can go on showing as Ready. By default Kubernetes notices in under a minute.
const NODE_MONITOR_GRACE: SignedDuration = SignedDuration::from_mins(5);

/// Why a target has not passed.
enum Objection {
    NoAnswer(NoAnswer),
    Refused(String),
}

impl Gate {
    /// The ids of up to `batch_size` of the targets that may be terminated now.
    pub(super) fn validate_termination(
        &mut self,
        targets: Vec<RemovalTarget>,
        batch_size: usize,
        ledger: &Ledger,
        context: &WriteContext,
    ) -> Result<Vec<Name>, NotCleared> {
        let Some(group) = context.group else { return Err(NotCleared::Refused) };
        // A Node whose providerID names no instance could be running on any of them.
        let has_anonymous_node =
            context.cluster.nodes().any(|node| provider_instance_id(node, &group.description).is_none());
        if !self.ensure_identities(&targets, has_anonymous_node, context) {
            return Err(NotCleared::NeedsInspection);
        }
        let mut cleared = Vec::new();
        let mut reads = Vec::new();
        for RemovalTarget { instance, removal } in targets {
            let own_node = context.node_index.of(&instance);
            let matcher = InstanceMatcher::new(&instance, own_node, group, &self.inspector, ledger);
            match validate_instance(&matcher, has_anonymous_node, context) {
                Ok(()) => cleared.push(instance.id),
                Err(Objection::NoAnswer(NoAnswer::NotRequested(read))) => reads.push(read),
                Err(Objection::NoAnswer(NoAnswer::Waiting)) => return Err(NotCleared::Waiting),
                Err(Objection::Refused(why)) => {
                    self.doubts.insert(instance.uid, Some(why.as_str().into()), context.now);
                    if let Some(removal) = removal {
                        self.not_terminated.push(NotTerminated { node: removal.node, why });
                    }
                    return Err(NotCleared::Refused);
                }
            }
            if cleared.len() == batch_size {
                break;
            }
        }
        if !cleared.is_empty() {
            Ok(cleared)
        } else if !reads.is_empty() {
            Err(NotCleared::NeedsLiveReads(reads))
        } else {
            Err(NotCleared::Refused)
        }
    }

    /// Whether the cloud has been asked about every target whose identity matters. If not, it will be.
    ///
    /// Asking costs a call, so it is skipped for an instance with a ready Node while every Node says where it runs.
    fn ensure_identities(
        &mut self,
        targets: &[RemovalTarget],
        has_anonymous_node: bool,
        context: &WriteContext,
    ) -> bool {
        let mut all_identified = true;
        for RemovalTarget { instance, .. } in targets {
            let has_ready_node = context.node_index.of(instance).is_some_and(|node| node.ready);
            if has_anonymous_node || !has_ready_node {
                all_identified &= self.inspector.ensure_identified(&instance.id);
            }
        }
        all_identified
    }
}

/// Checks that the instance's own Node is still drained, and that no other Node is at work on the instance.
fn validate_instance(
    matcher: &InstanceMatcher,
    has_anonymous_node: bool,
    context: &WriteContext,
) -> Result<(), Objection> {
    if let Some(watched) = matcher.own_node {
        let (live, pods) = read_node(&watched.name, context)?;
        check_still_drained(watched, live, pods, context.now).map_err(Objection::Refused)?;
    }
    // A new Node can show as Ready although the instance's kubelet runs under another name.
    let is_new = matcher.own_node.is_some_and(|node| context.now < node.created + NODE_MONITOR_GRACE);
    let may_lack_kubelet = is_new && has_anonymous_node;
    // Otherwise Ready proves that the kubelet runs as this Node, and the watch was alive when it showed our taint.
    // Trusting it then spares a large cluster a list of all its nodes for every one that goes.
    let nodes: Vec<&Node> = if matcher.own_node.is_some_and(|node| node.ready) && !may_lack_kubelet {
        context.cluster.nodes().collect()
    } else {
        let nodes = context.live_reads.all_nodes().map_err(Objection::NoAnswer)?;
        if let Some(doubt) = matcher.find_doubt(nodes.iter(), context.node_groups, context.cluster, context.now) {
            return Err(Objection::Refused(doubt.to_string()));
        }
        nodes.iter().collect()
    };
    for other in nodes {
        if matcher.own_node.is_some_and(|own| own.uid == other.uid) {
            continue;
        }
        let has_its_provider_id = NodeIndex::names(other, matcher.instance);
        if has_its_provider_id && matcher.own_node.is_none() {
            return Err(Objection::Refused(format!("it has joined as the node {}", other.name)));
        }
        if has_its_provider_id || matcher.shares_name_with(other) {
            let (live, pods) = read_node(&other.name, context)?;
            // Until it is clear which of the two Nodes has the kubelet, the one that is not Ready may recover.
            let may_recover = is_new && !was_never_ready(live);
            if live.ready || may_recover || pods.iter().any(|pod| pod.may_be_at_work(context.now)) {
                return Err(Objection::Refused(format!("the node {} may be running on it too", other.name)));
            }
        }
    }
    Ok(())
}

fn read_node<'a>(name: &Name, context: &WriteContext<'a>) -> Result<(&'a Node, &'a [Pod]), Objection> {
    let found = context.live_reads.node(name).map_err(Objection::NoAnswer)?;
    found.ok_or_else(|| Objection::Refused(format!("the node {name} has just been deleted")))
}

fn check_still_drained(watched: &Node, live: &Node, pods: &[Pod], now: Timestamp) -> Result<(), String> {
    let name = &live.name;
    if let Some(pod) = pods.iter().find(|pod| pod.may_be_at_work(now)) {
        return Err(format!("the pod {} is on the node {name}", pod.key));
    }
    if let Some(annotation) = live.protection() {
        return Err(format!("the node {name} has the annotation {annotation}"));
    }
    if live.taint(DRAINING_TAINT).is_none() {
        return Err(format!("the node {name} has lost its taint"));
    }
    let is_unchanged = live.uid == watched.uid
        && live.provider_id == watched.provider_id
        && live.ready == watched.ready
        && live.unschedulable == watched.unschedulable;
    if !is_unchanged {
        return Err(format!("the node {name} has changed since it was judged"));
    }
    Ok(())
}
