//! Takes up the work of an earlier process from the marks on the nodes, and starts afresh when the mode changes.

use super::{
    ScaleDown, Timer,
    drain::Drain,
    marks::{Marks, read_stamp},
    replace::Replacement,
    rules::{budgets_over, is_unreadable},
};
use crate::{
    cloud::retry::keep_earliest,
    model::{Node, Role},
    node_group::{Group, MemberState},
    plan::{Inputs, Removal, RemovalCause},
    settings::Mode,
};

impl ScaleDown {
    /// Drops all that was begun in the other mode. `DryRun` must carry no drain on, and its timers ran with no soft
    /// taint to show for them, so `Active` must not drain on their strength.
    pub(super) fn follow_mode(&mut self, inputs: &Inputs) {
        let dry_run = inputs.config.mode == Mode::DryRun;
        if dry_run == std::mem::replace(&mut self.dry_run, dry_run) {
            return;
        }
        self.timers.clear();
        self.drains.clear();
        self.replacements.clear();
        self.proposed.clear();
        keep_earliest(&mut self.plan_at, inputs.now);
        keep_earliest(&mut self.sweep_at, inputs.now);
    }

    /// Takes up the timers, drains and replacements of each group that has just joined the fleet.
    pub(super) fn adopt(&mut self, inputs: &Inputs) {
        self.adopted.retain(|id| inputs.node_groups.group(id).is_some());
        for group in inputs.node_groups.groups.iter().filter(|group| !is_unreadable(group)) {
            if self.adopted.contains(&group.id) {
                continue;
            }
            self.adopted.insert(group.id.clone());
            if self.dry_run {
                continue;
            }
            let staying = group.members.iter().filter(|member| member.state != MemberState::Leaving);
            for node in staying.filter_map(|member| inputs.cluster.node(member.node.as_ref()?)) {
                self.adopt_node(node, group, inputs);
            }
        }
    }

    fn adopt_node(&mut self, node: &Node, group: &Group, inputs: &Inputs) {
        let (marks, name, now) = (Marks::on(node), &node.name, inputs.now);
        if self.drains.contains_key(name) || self.timers.contains_key(name) {
            return;
        }
        if let Some(replacement) =
            marks.replacement.as_ref().and_then(|mark| Replacement::from_mark(mark, node, inputs))
        {
            self.replacements.insert(name.clone(), replacement);
        }
        let state = marks.state.as_deref();
        let cause = RemovalCause::ALL.into_iter().find(|cause| Some(cause.as_str()) == state);
        // A hard taint that we did not sign is a predecessor's. The sweep removes it, which undoes that drain.
        if let (Some(value), Some(cause)) = (&marks.draining, cause) {
            let removal = Removal { node: name.clone(), group: group.id.clone(), cause, pods: Vec::new() };
            let since = read_stamp(value, now).unwrap_or(now);
            self.drains.insert(name.clone(), Drain::resume(removal, node, since, &marks, inputs));
            let pods = inputs.cluster.node_pods(name).pods.iter();
            for pod in pods.clone().filter(|pod| pod.class.role == Role::Workload) {
                if let Some(deadline) = pod.deleting.filter(|_| pod.class.priority >= inputs.config.expendable_below) {
                    self.traffic.successors.expect(pod, name, deadline, inputs.cluster);
                }
            }
            for budget in pods.flat_map(|pod| budgets_over(inputs.cluster, &pod.class)) {
                self.traffic.spend(&budget.key, now);
            }
        } else if let Some(since) = marks.unneeded.and_then(|value| read_stamp(&value, now)) {
            self.timers.insert(name.clone(), Timer { uid: node.uid.clone(), since, rank: 0 });
        }
    }
}
