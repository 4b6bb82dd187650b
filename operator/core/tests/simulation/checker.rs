//! Judges what the operator does by the true state of the world. It uses none of the planner's logic.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Arguments,
};

use nodetide_core::{
    autoscaler::Report,
    calls::ClusterCall,
    fleet::MemberState,
    model::{DRAINING_TAINT, Effect, Node},
    settings::{NodeCount, Policy, Settings},
};

use crate::{
    cloud::{Group, Kind, LONGEST_LAG, Life, Machine, NODE_CPU, TRIM_AFTER},
    kube::Kube,
    world::{MINUTE, Millis, SECOND, SLOWEST_HOP, World, timestamp},
};

/// The time from a read to the write that rests on it. Without conditional writes, a change by someone else
/// can fall into it unseen.
const WRITE_WINDOW: Millis = 5 * SECOND + 4 * SLOWEST_HOP;
/// The minutes of each hour in which the world's schedules and budget windows are open, and how cron spells that.
pub const WINDOW_MINUTES: std::ops::Range<Millis> = 3..7;
pub const WINDOW_CRON: &str = "3 * * * *";

/// How often each sort of thing has happened.
pub type Tally = BTreeMap<&'static str, u64>;

pub struct Checker {
    pub tally: Tally,
    /// When the operator last wrote to a cloud or the cluster.
    pub written_at: Millis,
    /// When it last was down or had faults to deal with.
    pub impaired_at: Millis,
    /// When each group last lost a node through no doing of the operator.
    pub losses: Vec<(String, Millis)>,
    seed: u64,
    tracing: bool,
    shrunk_for: BTreeSet<String>,
    /// For each group, when a write of ours last fell in the window of someone else's.
    raced: BTreeMap<String, Millis>,
    /// The machines that no read had listed when we lowered their group's size.
    latecomers: BTreeSet<String>,
}

impl Checker {
    pub fn new(seed: u64) -> Self {
        Self {
            tally: Tally::new(),
            written_at: 0,
            impaired_at: Millis::MIN / 2,
            losses: Vec::new(),
            seed,
            tracing: std::env::var_os("SIMULATION_TRACE").is_some(),
            shrunk_for: BTreeSet::new(),
            raced: BTreeMap::new(),
            latecomers: BTreeSet::new(),
        }
    }

    pub fn trace(&self, now: Millis, what: Arguments) {
        if self.tracing {
            println!("{:8.2} {what}", now as f64 / 1000.0);
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    #[track_caller]
    pub fn require(&self, holds: bool, now: Millis, violation: Arguments) {
        assert!(holds, "seed {} at {} s: {violation}", self.seed, now / SECOND);
    }

    /// Notes a write, and says whether it raced with someone else's change.
    fn wrote(&mut self, what: &'static str, group: &Group, now: Millis) -> bool {
        self.count(what);
        self.written_at = now;
        let raced = group.kind == Kind::Goal && now < group.meddled_at + WRITE_WINDOW;
        if raced {
            self.raced.insert(group.name.clone(), now);
        }
        raced
    }

    pub fn resize(&mut self, group: &Group, size: u32, policy: &Policy, now: Millis) {
        let raced = self.wrote(if size < group.size { "withdrawals" } else { "increases" }, group, now);
        let (name, from) = (&group.name, group.size);
        // Adopting a latecomer restores a size that the group had.
        let within = size <= from.max(group.counted()) || Some(size) <= policy.max_size;
        self.require(within || raced, now, format_args!("{name} was raised above its maximum, to {size}"));
        if size < from && !raced {
            self.require(group.kind == Kind::Goal, now, format_args!("{name} was lowered from {from} to {size}"));
            let exposed = group.machines.iter().find(|it| it.counts() && it.shown && !it.protected);
            let safe = size >= group.counted() || exposed.is_none_or(|it| it.joins_at.is_some());
            self.require(safe, now, format_args!("{name} was lowered from {from} to {size} with {exposed:?} exposed"));
            self.latecomers.extend(group.machines.iter().filter(|it| !it.shown).map(|it| it.uid.clone()));
        }
    }

    pub fn removal(&mut self, group: &Group, uid: &str, shrink: bool, policy: &Policy, kube: &Kube, now: Millis) {
        self.wrote("removals", group, now);
        let first = !shrink || self.shrunk_for.insert(uid.to_owned());
        self.require(first, now, format_args!("the size was lowered twice for {uid}"));
        let machine = group.machines.iter().find(|machine| machine.uid == uid).unwrap();
        if machine.life != Life::Running {
            return;
        }
        // One that has recovered within the last moments can still be taken for broken.
        let recovered = timestamp(now - WRITE_WINDOW);
        let ready = kube.nodes.get(&uid.into()).is_some_and(|node| node.ready && node.ready_changed < recovered);
        // A node that is not ready cannot end its pods, so there an eviction that is past its grace period must do.
        let mut pods = kube.pods_on(uid).filter(|(_, pod)| ready || pod.ends_at.is_none_or(|end| end > now));
        self.require(pods.next().is_none(), now, format_args!("{uid} was terminated with a pod on it"));
        let unseen =
            self.losses.iter().filter(|(name, at)| *name == group.name && now < at + LONGEST_LAG + WRITE_WINDOW);
        let left = healthy(group, kube).count() + unseen.count();
        let min = minimum(policy, now).min(minimum(policy, now - WRITE_WINDOW)) as usize;
        self.require(
            !ready || left > min,
            now,
            format_args!("removing {uid} took its group below {min} healthy nodes"),
        );
    }

    pub fn protection(&mut self, machine: &Machine, protected: bool, now: Millis) {
        self.written_at = now;
        let kept = protected || !machine.protected_by_hand;
        self.require(kept, now, format_args!("a person's protection of {} was cleared", machine.uid));
    }

    /// The cloud has picked a victim. The limits of the guarantee are spelled out here, and counted.
    pub fn trimmed(&mut self, group: &Group, victim: &Machine, kube: &Kube, now: Millis) {
        self.trace(now, format_args!("the cloud trims {}", victim.uid));
        self.losses.push((group.name.clone(), now));
        if kube.pods_on(&victim.uid).next().is_none() || victim.life != Life::Running {
            return;
        }
        // Protection can put a trim off until a withdrawal is over.
        let lately = |at: Millis| {
            now <= at + TRIM_AFTER + 2 * SECOND || group.kind == Kind::Goal && self.was_shielded(group, at)
        };
        if group.lowered_by_hand_at.is_some_and(lately) {
            self.count("busy nodes trimmed after a person lowered the size");
        } else if self.raced.get(&group.name).copied().is_some_and(lately) {
            self.count("busy nodes trimmed after a race with another writer");
        } else if self.latecomers.contains(&victim.uid) && now <= self.impaired_at + TRIM_AFTER {
            self.count("busy latecomers trimmed while the operator was impaired");
        } else {
            self.require(false, now, format_args!("the cloud picked the busy {} as a victim", victim.uid));
        }
    }

    fn was_shielded(&self, group: &Group, since: Millis) -> bool {
        group.surplus_since.is_some_and(|start| (start - since).abs() <= TRIM_AFTER + 2 * SECOND)
    }

    pub fn cluster_call(&mut self, call: &ClusterCall, kube: &Kube, settings: &Settings, now: Millis) {
        match call {
            ClusterCall::Evict { pod: key, .. } => {
                let Some(pod) = kube.pods.get(&key.name).filter(|pod| pod.ends_at.is_none()) else { return };
                self.count("evictions");
                self.written_at = now;
                self.require(!kube.apps[pod.app].pinned, now, format_args!("{key} must not be evicted"));
                let node = &kube.nodes[pod.node.as_ref().unwrap()];
                let (is_tainted, name) = (node.taint(DRAINING_TAINT).is_some(), &node.name);
                let late = now < self.impaired_at + SLOWEST_HOP;
                self.require(is_tainted || late, now, format_args!("{key} was evicted from the untainted {name}"));
            }
            ClusterCall::EditNode(edit) => {
                self.written_at = now;
                let foreign =
                    edit.remove_taints.iter().find(|key| key.contains('/') && !key.starts_with("nodetide.io/"));
                self.require(foreign.is_none(), now, format_args!("someone else's taint {foreign:?} was removed"));
                if edit.add_taints.iter().any(|taint| taint.key == DRAINING_TAINT) {
                    self.drain_begins(&edit.node, kube, settings, now);
                }
            }
            ClusterCall::ListPods { .. } | ClusterCall::ReadNode { .. } | ClusterCall::ListNodes => {}
        }
    }

    fn drain_begins(&mut self, name: &str, kube: &Kube, settings: &Settings, now: Millis) {
        // A pod that came within the last moments may have landed on a node that was taken for empty.
        let settled = now - WRITE_WINDOW;
        let busy = |node: &Node| {
            node.ready && kube.pods_on(&node.name).any(|(_, pod)| pod.ends_at.is_none() && pod.bound_at < settled)
        };
        let starts =
            kube.nodes.get(&name.into()).is_some_and(|node| busy(node) && node.taint(DRAINING_TAINT).is_none());
        if !starts || now < self.impaired_at + MINUTE {
            return;
        }
        let others = kube.nodes.values().filter(|node| node.taint(DRAINING_TAINT).is_some() && busy(node)).count();
        for budget in &settings.config.budgets {
            let applies = budget.window.is_none() || window_is_open(now) && window_is_open(settled);
            if let (true, NodeCount::Exactly(most)) = (applies, budget.nodes) {
                self.require(others < most as usize, now, format_args!("draining {name} exceeds the budget of {most}"));
            }
        }
    }

    /// No instance, node or requested place is counted twice.
    pub fn report(&mut self, report: &Report, now: Millis) {
        let (mut instances, mut nodes) = (BTreeSet::new(), BTreeSet::new());
        for group in &report.fleet.groups {
            for member in &group.members {
                let once = instances.insert(&member.instance) && member.node.as_ref().is_none_or(|it| nodes.insert(it));
                self.require(once, now, format_args!("{} is counted twice", member.instance));
            }
            let staying = group.members.iter().filter(|member| member.state != MemberState::Leaving);
            let (listed, joined) =
                (staying.clone().count() as u32, staying.filter(|it| it.node.is_some()).count() as u32);
            let fits = joined + group.coming <= group.target.max(listed);
            self.require(fits, now, format_args!("{} counts more nodes than its size of {}", group.id, group.target));
        }
    }
}

fn window_is_open(now: Millis) -> bool {
    WINDOW_MINUTES.contains(&(now / MINUTE % 60))
}

fn minimum(policy: &Policy, now: Millis) -> u32 {
    let scheduled = policy.schedules.iter().filter(|_| window_is_open(now)).map(|schedule| schedule.min_size);
    scheduled.fold(policy.min_size.unwrap_or(0), u32::max)
}

fn healthy<'a>(group: &'a Group, kube: &'a Kube) -> impl Iterator<Item = &'a Node> {
    let running = group.machines.iter().filter(|machine| machine.life == Life::Running);
    running.filter_map(|machine| kube.nodes.get(&machine.uid.as_str().into())).filter(|node| node.ready)
}

/// What is still amiss in a world that has no faults, if anything.
pub fn unsettled(world: &World) -> Option<String> {
    let kube = &world.kube;
    if kube.pending() > 0 {
        return Some(format!("{} pods are pending", kube.pending()));
    }
    if let Some(node) = kube.nodes.values().find(|node| node.taint(DRAINING_TAINT).is_some()) {
        return Some(format!("{} is still being drained", node.name));
    }
    world.groups.iter().zip(&world.settings.policies).find_map(|(group, policy)| {
        let nodes: Vec<_> = healthy(group, kube).collect();
        let min = minimum(policy, world.now).max(group.hard_min) as usize;
        let open =
            || nodes.iter().filter(|it| !it.unschedulable && it.taints.iter().all(|t| t.effect != Effect::NoSchedule));
        let room = |cpu: i64| open().map(|node| kube.free(&node.name) / cpu).sum::<i64>();
        let short = policy.headroom.iter().any(|wanted| room(wanted.requests.cpu) < wanted.replicas.into());
        let spare = |node: &&&Node| kube.free(&node.name) == NODE_CPU;
        let idle = nodes.iter().filter(spare).count();
        let problem = if nodes.len() as u32 != group.counted() {
            "has a machine that is no healthy node"
        } else if group.size != group.counted() {
            "has a size that differs from its machines"
        } else if nodes.len() < min {
            "is below its minimum"
        } else if group.machines.iter().any(|it| it.counts() && it.protected != it.protected_by_hand) {
            "is still protected"
        } else if short && Some(group.size) < policy.max_size {
            "is short of headroom"
        } else if nodes.len() > min && idle > policy.headroom.len() {
            "has an empty node"
        } else {
            return None;
        };
        Some(format!("{} {problem}", group.name))
    })
}
