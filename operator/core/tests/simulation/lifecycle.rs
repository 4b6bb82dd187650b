//! What makes nodes due: launch versions, conditions, people's requests, and the clouds' notices.

use nodetide_core::{
    SignedDuration,
    model::{ConditionStatus, Interruption, InterruptionKind, Name, Node, NodeCondition},
    settings::{LifecycleSettings, RepairRule},
};

use crate::{
    cloud::{Boot, Kind, Life, Machine},
    troubles::reclaim,
    world::{Millis, World, timestamp},
};

/// The condition of a sick node.
pub const DEADLOCK: &str = "KernelDeadlock";

/// Has a node repaired once it has had this condition for a minute.
pub fn repair_rule(condition: &str, status: ConditionStatus) -> RepairRule {
    RepairRule { condition: condition.into(), status, after: SignedDuration::from_mins(1) }
}

pub fn put_condition(node: &mut Node, name: &str, holds: bool, now: Millis) {
    let status = if holds { ConditionStatus::True } else { ConditionStatus::False };
    if !node.conditions.iter().any(|condition| condition.name == name && condition.status == status) {
        node.conditions.retain(|condition| condition.name != name);
        node.conditions.push(NodeCondition { name: name.into(), status, since: Some(timestamp(now)) });
    }
}

impl World {
    /// Changes the lifecycle settings of every policy.
    pub fn set_lifecycle(&mut self, change: impl Fn(&mut LifecycleSettings)) {
        self.settings.policies.iter_mut().for_each(|policy| change(&mut policy.lifecycle));
        self.reconfigure();
    }

    /// Gives a group a new launch version, whose machines boot in this way.
    pub fn publish(&mut self, at: usize, boot: Boot) {
        let group = &mut self.groups[at];
        let newest = group.machines.iter().map(|machine| machine.image).fold(group.image, u32::max);
        (group.image, group.boot, group.is_never_up_to_date) = (newest + 1, boot, false);
    }

    /// Sets an annotation to `true`, or withdraws it.
    pub fn annotate(&mut self, node: &str, key: &str, is_set: bool) {
        self.kube.edit_node(&node.into(), |node| {
            let others = node.annotations.iter().filter(|(other, _)| **other != key);
            let others = others.map(|(key, value)| (key.clone(), value.clone()));
            node.annotations = others.chain(is_set.then(|| (key.into(), "true".into()))).collect();
        });
    }

    pub fn set_sick(&mut self, node: &str, is_sick: bool) {
        self.kube.edit_node(&node.into(), |node| put_condition(node, DEADLOCK, is_sick, self.now));
    }

    /// The cloud gives notice of a node. If that has a deadline, which is `within` this time, it keeps its word.
    pub fn give_notice(&mut self, node: &str, kind: InterruptionKind, within: Option<Millis>) {
        let deadline = within.map(|time| self.now + time);
        self.machine_of(node).taken_at = deadline;
        let notice = Interruption { kind, deadline: deadline.map(timestamp) };
        self.kube.edit_node(&node.into(), |node| node.interruption = Some(notice));
    }

    pub fn withdraw_notice(&mut self, node: &str) {
        self.machine_of(node).taken_at = None;
        self.kube.edit_node(&node.into(), |node| node.interruption = None);
    }

    /// The cloud begins to terminate a node's machine, says so, and leaves it running for this time.
    pub fn terminate_slowly(&mut self, node: &str, time: Millis) {
        self.give_notice(node, InterruptionKind::Termination, Some(time));
        let (now, at) = (self.now, self.kubelets[&node.into()].group);
        let listed_until = now + time + self.groups[at].listed_for;
        let machine = self.machine_of(node);
        (machine.life, machine.lingers_until) = (Life::LeavingUntil(listed_until), now + time);
        let group = &mut self.groups[at];
        group.set_size(group.size - u32::from(group.kind == Kind::Counted));
        group.meddled_at = now;
        self.checker.losses.push((group.name.clone(), now));
    }

    /// Takes the machines of a group whose deadlines have come.
    pub fn take_machines(&mut self, at: usize) {
        let is_over = |it: &&Machine| it.life == Life::Running && it.taken_at.is_some_and(|time| time <= self.now);
        let hosts: Vec<Name> = self.groups[at].machines.iter().filter(is_over).map(|it| it.host.clone()).collect();
        for host in hosts {
            self.checker.trace(self.now, format_args!("the cloud takes {host}"));
            self.checker.count("machines taken at their deadline");
            reclaim(self, at, &host);
        }
    }

    fn machine_of(&mut self, node: &str) -> &mut Machine {
        let kubelet = &self.kubelets[&node.into()];
        self.groups[kubelet.group].machine(&kubelet.machine).unwrap()
    }
}
