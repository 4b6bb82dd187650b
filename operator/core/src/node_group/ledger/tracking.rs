//! Moves instances into the requests as they are launched, and out again as they become usable or go away.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Ledger, inputs::LedgerInputs, usable::was_never_ready};
use crate::{
    cloud::{Instance, InstanceState},
    model::{Name, Node},
};

/// An instance that counts towards the size and that we are not removing.
pub(super) struct StayingInstance<'a> {
    pub instance: &'a Instance,
    pub node: Option<&'a Node>,
    pub is_usable: bool,
}

impl StayingInstance<'_> {
    fn is_stopped(&self) -> bool {
        self.instance.state == InstanceState::Stopped
    }
}

impl Ledger {
    /// Brings the requests and the history up to date with the instances of a group whose size is `target`.
    pub(super) fn track_instances(&mut self, instances: &[StayingInstance], target: u32, inputs: &LedgerInputs) {
        let in_requests = self.release_finished(instances);
        for staying in instances {
            self.track_instance(staying, in_requests.contains(&staying.instance.uid), inputs);
        }
        let missing = target.saturating_sub(instances.len() as u32);
        self.requests.set_unfilled(missing, self.backoff(inputs.now).is_some(), inputs.now);
    }

    /// Forgets the instances that have gone, and takes them and the usable ones out of the requests.
    /// Returns the uids of the instances that are still there and were in a request.
    fn release_finished(&mut self, instances: &[StayingInstance]) -> FxHashSet<Name> {
        // Nobody waits for an instance that a person has stopped, so its request ends as a usable one's does.
        let is_finished: FxHashMap<&Name, bool> = instances
            .iter()
            .map(|staying| (&staying.instance.uid, staying.is_usable || staying.is_stopped()))
            .collect();
        let is_staying = |uid: &Name| is_finished.contains_key(uid);
        // An instance whose removal can still fail keeps its place in its request, and so its deadline.
        let may_stay = |uid: &Name| is_staying(uid) || self.writes.may_keep(uid);

        // The replacement of an instance that has worked is not late, so it does not inherit the deadline.
        self.requests.vacate(|uid| !may_stay(uid), |uid| !self.history.node_deleted_at.contains_key(uid));
        let mut in_requests = FxHashSet::default();
        for request in self.requests.iter_mut() {
            in_requests.extend(request.instances.iter().cloned());
            request.instances.retain(|uid| is_finished.get(uid) != Some(&true));
        }

        self.history.was_usable.retain(is_staying);
        self.history.usable_by_workload.retain(is_staying);
        self.history.settling_since.retain(|uid, _| is_staying(uid));
        self.history.node_deleted_at.retain(|uid, _| may_stay(uid));
        self.history.node_names.retain(|uid, _| may_stay(uid));
        self.reported_stuck.retain(may_stay);
        in_requests
    }

    fn track_instance(&mut self, staying: &StayingInstance, is_in_request: bool, inputs: &LedgerInputs) {
        let StayingInstance { instance, node, is_usable } = *staying;
        let (uid, now, history) = (&instance.uid, inputs.now, &mut self.history);
        let is_arriving = self.returns.is_arriving(instance);
        self.returns.finish_arrival(instance, node);

        if let Some(node) = node {
            history.node_deleted_at.remove(uid);
            if history.node_names.get(uid) != Some(&node.name) {
                history.node_names.insert(uid.clone(), node.name.clone());
            }
        }
        if staying.is_stopped() {
            history.node_deleted_at.remove(uid);
            if node.is_some() {
                history.was_usable.insert(uid.clone());
            } else {
                // It will boot afresh when it is started.
                history.was_usable.remove(uid);
            }
            return;
        }
        // A kubelet registers only when it starts, so a Node that was deleted cannot be expected back.
        if node.is_none() && (history.was_usable.remove(uid) || history.settling_since.remove(uid).is_some()) {
            history.node_deleted_at.insert(uid.clone(), now);
            self.requests.abandon(uid.clone(), now);
            return;
        }
        let is_still_starting = is_in_request && !is_usable;
        if is_still_starting || history.was_usable.contains(uid) {
            return;
        }
        if is_usable || node.is_some_and(|node| !is_arriving && seems_to_have_worked(node, inputs)) {
            history.was_usable.insert(uid.clone());
            return;
        }
        let launched_at = match node {
            Some(node) if !is_arriving => node.created.min(now),
            _ => now,
        };
        // A request that has used up half of the provision time may not have enough left for a boot.
        let late_before = now.checked_sub(inputs.provision_time() / 2).ok();
        self.requests.fill(uid.clone(), launched_at, self.backoff(now).is_some(), late_before);
    }
}

/// Guesses from a Node alone whether it was usable once, for an instance of which nothing was stored.
/// A young one that is Ready may still be getting its devices.
fn seems_to_have_worked(node: &Node, inputs: &LedgerInputs) -> bool {
    if node.ready { inputs.now.duration_since(node.created) >= inputs.provision_time() } else { !was_never_ready(node) }
}
