//! Joins a group's instances with the cluster's nodes, and judges how each stands.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Ledger, NodeIndex, Observation, ScaleUpFailure, SizeEstimate, is_counted};
use crate::{
    cloud::{Description, Instance, InstanceState},
    cluster::Cluster,
    model::{Name, Node, NodeTemplate, units::format_duration},
    node_group::{BackoffCause, Hold, Member, MemberState},
    settings::{Config, Policy},
};

/// How long plans wait for a read to tell what has become of the instance of a deleted Node.
const READ_TAKES: SignedDuration = SignedDuration::from_secs(10);
/// A Node whose readiness has not changed since this soon after it registered has never been ready.
const REGISTRATION: SignedDuration = SignedDuration::from_secs(5);

/// What a census is taken from, besides the ledger.
pub(crate) struct LedgerInputs<'a> {
    pub cluster: &'a Cluster,
    pub nodes: &'a NodeIndex<'a>,
    pub policy: &'a Policy,
    pub config: &'a Config,
    /// The group's next node as it was last worked out.
    pub template: Option<&'a NodeTemplate>,
    /// Whether the view of the cluster is current. If not, a missing Node proves nothing.
    pub current: bool,
    /// Nodes that a plan has decided on and the cloud has not been asked for yet.
    pub unsent: u32,
    pub now: Timestamp,
}

/// How a group stands.
#[derive(Debug, Default)]
pub(crate) struct InstanceStates {
    pub target: u32,
    pub upcoming: u32,
    pub uncertain: u32,
    pub members: Vec<Member>,
    /// The stuck instances that have no Node to drain, each with whether we asked for it.
    pub unregistered: Vec<(Instance, bool)>,
    /// A failure that this census is the first to see.
    pub failure: Option<ScaleUpFailure>,
}

/// An instance that counts towards the size and that we are not removing.
struct Present<'a> {
    instance: &'a Instance,
    node: Option<&'a Node>,
    usable: bool,
}

impl Ledger {
    /// Brings the requests up to date, and says how every instance stands.
    pub fn instance_states(&mut self, observed: &Observation, around: &LedgerInputs) -> InstanceStates {
        let reading = &observed.reading;
        self.recall_worked(reading);
        self.take_back_returned(observed, around.nodes);
        let target = self.writes.size(reading, SizeEstimate::Likely).saturating_add(around.unsent);
        let mut census = InstanceStates { target, ..InstanceStates::default() };
        let present = self.sort_out_leavers(observed, around, &mut census.members);
        self.had_node |= present.iter().any(|one| one.node.is_some());
        self.track(&present, target, around);
        let greatest_size = self.writes.greatest_size(reading);
        if present.len() >= greatest_size as usize {
            self.launch_failures.full_at = Some(observed.began);
        }
        census.failure = self.failure.take().or_else(|| self.launch_failures.judge(&mut self.requests, observed));
        self.judge(&present, observed, around, &mut census);
        if reading.description.cannot_launch.is_none() {
            census.upcoming += self.requests.unfilled(|request| !request.failed);
        }
        let may_stay = |instance: &&Instance| is_counted(instance) && self.writes.may_keep(&instance.uid);
        let machines = (present.len() + reading.instances.iter().filter(may_stay).count()) as u32;
        let most = machines.max(target).max(greatest_size.saturating_add(around.unsent));
        let nodes = present.iter().filter(|one| one.node.is_some()).count() as u32;
        census.uncertain = most.saturating_sub(nodes).saturating_sub(census.upcoming);
        census
    }

    /// Lists those that are leaving as members, and returns the rest.
    fn sort_out_leavers<'a>(
        &mut self,
        observed: &'a Observation,
        around: &LedgerInputs<'a>,
        members: &mut Vec<Member>,
    ) -> Vec<Present<'a>> {
        let reading = &observed.reading;
        // A Node outlives its instance for a while, and no pod can count on it meanwhile.
        self.departed.retain(|instance, (name, uid)| {
            around.cluster.node(name).is_some_and(|node| node.uid == *uid)
                && reading.instances.iter().all(|listed| listed.uid != *instance)
        });
        let leaving = |instance: &Name, node| Member {
            instance: instance.clone(),
            node,
            state: MemberState::Leaving,
            hold: None,
        };
        members.extend(self.departed.iter().map(|(instance, (name, _))| leaving(instance, Some(name.clone()))));
        let gone: FxHashSet<&Name> = members.iter().filter_map(|member| member.node.as_ref()).collect();
        let node_of = |instance| around.nodes.of(instance).filter(|node| !gone.contains(&node.name));
        let listed: Vec<_> = reading.instances.iter().map(|instance| (instance, node_of(instance))).collect();

        let mut present = Vec::with_capacity(listed.len());
        for (instance, node) in listed {
            if instance.state == InstanceState::Leaving || self.writes.removes(&instance.uid) {
                members.push(leaving(&instance.uid, node.map(|node| node.name.clone())));
                self.departed.extend(node.map(|node| (instance.uid.clone(), (node.name.clone(), node.uid.clone()))));
            } else if instance.state != InstanceState::Parked {
                let usable = node.is_some_and(|node| {
                    !self.returns.is_still_tainted(instance, node)
                        && self.is_usable(instance, node, &reading.description, around)
                });
                present.push(Present { instance, node, usable });
            }
        }
        present
    }

    /// Why an instance must be left alone, if it must.
    pub fn hold(&self, instance: &Instance, description: &Description) -> Option<Hold> {
        match instance.state {
            InstanceState::Stopped => Some(Hold::Stopped),
            InstanceState::Held => Some(Hold::Cloud),
            _ => self.protection.is_by_hand(instance, description).then_some(Hold::Cloud),
        }
    }

    /// Moves instances into and out of the requests.
    fn track(&mut self, present: &[Present], target: u32, around: &LedgerInputs) {
        let (now, doubted) = (around.now, self.backoff(around.now).is_some());
        let limit = around.policy.scale_up.max_node_provision_time;
        // Nobody waits for an instance that a person has stopped, so its clock ends as a usable one's does.
        let is_stopped = |instance: &Instance| instance.state == InstanceState::Stopped;
        let usable: FxHashMap<&Name, bool> =
            present.iter().map(|one| (&one.instance.uid, one.usable || is_stopped(one.instance))).collect();
        self.proven.retain(|uid| usable.contains_key(uid));
        self.working.retain(|uid| usable.contains_key(uid));
        self.settling.retain(|uid, _| usable.contains_key(uid));
        // One whose removal can still fail keeps its place, and with that its clock.
        let stays = |uid: &Name| usable.contains_key(uid) || self.writes.may_keep(uid);
        self.condemned.retain(stays);
        let mut tracked = FxHashSet::default();
        for request in &mut self.requests.0 {
            // The replacement of an instance that has worked is not late, and gets a clock of its own.
            let vacates = |uid: &&Name| !stays(uid) && !self.node_deleted.contains_key(*uid);
            let vacated = request.instances.iter().filter(vacates).count() as u32;
            request.instances.retain(stays);
            request.unfilled += vacated;
            self.vacated += vacated;
            tracked.extend(request.instances.iter().cloned());
            request.instances.retain(|uid| usable.get(uid) != Some(&true));
        }
        self.node_deleted.retain(|uid, _| stays(uid));
        self.node_names.retain(|uid, _| stays(uid));
        for Present { instance, node, usable } in present {
            let (uid, is_arriving) = (&instance.uid, self.returns.is_arriving(instance));
            self.returns.placed(instance, *node);
            if let Some(node) = node.filter(|node| self.node_names.get(uid) != Some(&node.name)) {
                self.node_names.insert(uid.clone(), node.name.clone());
            }
            if node.is_some() || is_stopped(instance) {
                self.node_deleted.remove(uid);
            }
            // Where nothing was stored, its Node must tell. A young one that is Ready may still be getting its devices.
            let has_worked = |node: &Node| {
                !is_arriving && !was_never_ready(node) && (!node.ready || now.duration_since(node.created) >= limit)
            };

            match node {
                // It boots afresh when it is started.
                None if is_stopped(instance) => drop(self.proven.remove(uid)),
                Some(_) if is_stopped(instance) => drop(self.proven.insert(uid.clone())),
                // A kubelet registers only when it starts, so nothing says that a deleted Node will be back.
                None if self.proven.remove(uid) || self.settling.remove(uid).is_some() => {
                    self.node_deleted.insert(uid.clone(), now);
                    self.requests.abandon(uid.clone(), now);
                }
                _ if tracked.contains(uid) && !usable => {}
                Some(node) if *usable || self.proven.contains(uid) || has_worked(node) => {
                    if !self.proven.contains(uid) {
                        self.proven.insert(uid.clone());
                    }
                }
                _ => {
                    let late = now.checked_sub(limit / 2).ok().filter(|_| self.vacated == 0);
                    self.vacated = self.vacated.saturating_sub(1);
                    let since = node.filter(|_| !is_arriving).map_or(now, |node| node.created.min(now));
                    self.requests.fill(uid.clone(), since, doubted, late);
                }
            }
        }
        self.requests.match_gap(target.saturating_sub(present.len() as u32), doubted, now);
        self.vacated = self.vacated.min(self.requests.unfilled(|_| true));
    }

    /// Lists the present instances as members, and finds those whose time is up.
    fn judge(
        &mut self,
        present: &[Present],
        observed: &Observation,
        around: &LedgerInputs,
        census: &mut InstanceStates,
    ) {
        let limit = around.policy.scale_up.max_node_provision_time;
        let timeout = |asked| ScaleUpFailure {
            asked,
            cause: BackoffCause::Timeout,
            message: format!("a node was not usable within {}", format_duration(limit)),
        };
        // Only a read that began after the deadline can show that it was missed.
        let overdue = |since: Timestamp| around.current && observed.began.duration_since(since) >= limit;
        for request in self.requests.0.iter_mut().filter(|request| !request.failed && overdue(request.since)) {
            request.failed = true;
            census.failure.get_or_insert_with(|| timeout(request.since));
        }
        let requests = self.requests.0.iter();
        let request_of: FxHashMap<_, _> =
            requests.flat_map(|request| request.instances.iter().map(move |uid| (uid, request))).collect();
        for Present { instance, node, usable } in present {
            let request = request_of.get(&instance.uid);
            let (state, failure) = match (&instance.state, request) {
                (InstanceState::Evicted, _) => (MemberState::Stuck, None),
                (InstanceState::Stopped, _) => (MemberState::Unready, None),
                (_, None) if *usable => (MemberState::Ready, None),
                (_, None) => (MemberState::Unready, None),
                (_, Some(request)) if let Some(deleted_at) = self.node_deleted.get(&instance.uid) => {
                    // Most Nodes are deleted because their instance has gone, and then the cloud may be replacing it.
                    census.upcoming += u32::from(observed.began < *deleted_at && around.now < *deleted_at + READ_TAKES);
                    let settings = around.policy.scale_down_with(&observed.reading.description.options);
                    let is_due =
                        overdue(request.since) && around.now.duration_since(*deleted_at) >= settings.unready_time;
                    let may_go = is_due && !self.may_run_pods(&instance.uid, around);
                    (if may_go { MemberState::Stuck } else { MemberState::Unready }, None)
                }
                (InstanceState::Failed(fault, message), Some(request)) if node.is_none() => {
                    let cause = BackoffCause::Launch(*fault);
                    (MemberState::Stuck, Some(ScaleUpFailure { asked: request.since, cause, message: message.clone() }))
                }
                (_, Some(request)) if overdue(request.since) => (MemberState::Stuck, Some(timeout(request.since))),
                (_, Some(request)) => {
                    census.upcoming += u32::from(node.is_none() && !request.failed);
                    (MemberState::Starting, None)
                }
            };
            if failure.is_some() && self.condemned.insert(instance.uid.clone()) {
                census.failure = census.failure.take().or(failure);
            }
            let twins = || around.nodes.ambiguity(instance, around.cluster).map(Hold::Doubt);
            let hold = self.hold(instance, &observed.reading.description).or_else(twins);
            if state == MemberState::Stuck
                && node.is_none()
                && hold.is_none()
                && !self.may_run_pods(&instance.uid, around)
            {
                census.unregistered.push(((*instance).clone(), request.is_some_and(|request| request.ours)));
            }
            let node = node.map(|node| node.name.clone());
            census.members.push(Member { instance: instance.uid.clone(), node, state, hold });
        }
    }
}

/// Whether a Node has been unready ever since it registered.
pub(crate) fn was_never_ready(node: &Node) -> bool {
    !node.ready && node.ready_changed <= node.created + REGISTRATION
}
