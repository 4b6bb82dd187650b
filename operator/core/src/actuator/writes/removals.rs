//! Works out which instances to terminate next. Whether one may go is for the gate to say.

use jiff::SignedDuration;

use super::{Executor, RESEND_AFTER};
use crate::{
    actuator::{
        context::Context,
        intent::{Intent, Target},
    },
    cloud::{GroupReading, InstanceState},
    node_group::{
        Group, MemberState,
        ledger::{Ledger, SizeEstimate, TrackedWrite, counts_towards_size},
        memory::Change,
    },
};

/// The pause between removals of instances that we did not ask for, in which a person can notice a mistake.
const ONE_AT_A_TIME: SignedDuration = SignedDuration::from_secs(10);
/// How many removals are stored ahead at once where each is a call. A crash turns the unsent ones into replacements.
const REMOVALS_AHEAD: usize = 10;

impl Executor {
    /// A termination that neither a reply nor a read has confirmed.
    pub(super) fn repeated_removal(
        &mut self,
        ledger: &Ledger,
        reading: &GroupReading,
        context: &Context,
    ) -> Option<Intent> {
        for entry in ledger.writes.iter() {
            let Change::Remove { instance: uid, shrink } = &entry.write.change else { continue };
            if !entry.is_in_doubt() || context.now < entry.write.at + RESEND_AFTER || !counts_towards_size(reading, uid)
            {
                continue;
            }
            let listed = reading.instances.iter().filter(|instance| instance.uid == *uid);
            let target = listed.map(|instance| Target { instance: instance.clone(), removal: None }).collect();
            let targets = self.gate.screen(target, ledger, reading, context);
            if !targets.is_empty() {
                return Some(Intent::Remove { targets, shrink: *shrink, repeat: true, batch: 1 });
            }
        }
        None
    }

    pub(super) fn removal(
        &mut self,
        ledger: &Ledger,
        reading: &GroupReading,
        group: &Group,
        context: &Context,
    ) -> Option<Intent> {
        let mut targets = self.stuck_targets(ledger, reading, context);
        targets.extend(self.gate.screen(drained_targets(ledger, reading, group, context), ledger, reading, context));
        // Until a resize has shown, the size that a removal would lower is not known.
        if targets.is_empty() || ledger.writes.is_resizing() {
            return None;
        }
        let conventions = &reading.description.conventions;
        let mut shrink = true;
        if conventions.size_is_goal {
            let size = ledger.writes.size(reading, SizeEstimate::Likely);
            let surplus = (ledger.writes.staying(reading).count() as u32).saturating_sub(size);
            let above_floor = size.saturating_sub(reading.description.hard_bounds.min);
            // If someone has lowered the size, the cloud is about to pick victims. Ours can go in their stead.
            let (lowers, most) = if surplus > 0 { (false, surplus) } else { (above_floor > 0, above_floor) };
            shrink = lowers;
            // Until reads show that, the cloud may have picked its victim after all, and a decrement for it would cost another.
            let unshown = |entry: &TrackedWrite| {
                !entry.write.shown && matches!(entry.write.change, Change::Remove { shrink: false, .. })
            };
            if shrink && ledger.writes.iter().any(unshown) {
                return None;
            }
            targets.truncate(if most > 0 { most as usize } else { usize::MAX });
        }
        targets.truncate(conventions.removal_batch.max(REMOVALS_AHEAD));
        let batch = if self.singly { 1 } else { conventions.removal_batch.max(1) };
        Some(Intent::Remove { targets, shrink, repeat: false, batch })
    }

    /// The stuck instances without a Node that may go now.
    fn stuck_targets(&mut self, ledger: &Ledger, reading: &GroupReading, context: &Context) -> Vec<Target> {
        // A group that never had a Node here may be another cluster's, whose instances all look unregistered.
        let group_is_ours = context.named || ledger.had_node;
        let stuck = context.unregistered.iter().filter(|(_, ours)| *ours || group_is_ours);
        let targets = stuck.map(|(instance, _)| Target { instance: instance.clone(), removal: None }).collect();
        let mut targets = self.gate.screen(targets, ledger, reading, context);
        let mut turn =
            ledger.writes.iter().all(|entry| entry.write.shown && context.now >= entry.write.at + ONE_AT_A_TIME);
        targets.retain(|Target { instance, .. }| {
            let is_ours = context.unregistered.iter().any(|(other, ours)| *ours && other.uid == instance.uid);
            is_ours || instance.state != InstanceState::Live || std::mem::take(&mut turn)
        });
        targets
    }
}

/// The instances of the group's drained nodes.
fn drained_targets(ledger: &Ledger, reading: &GroupReading, group: &Group, context: &Context) -> Vec<Target> {
    let mut targets = Vec::new();
    for removal in context.drained.iter().filter(|removal| removal.group == group.id) {
        let Some((_, member)) = context.node_groups.member(&removal.node) else { continue };
        if member.state == MemberState::Leaving || ledger.writes.removes(&member.instance) {
            continue;
        }
        let instance = reading.instances.iter().find(|instance| instance.uid == member.instance);
        targets.extend(instance.map(|instance| Target { instance: instance.clone(), removal: Some(removal.clone()) }));
    }
    targets
}
