//! The next write that a group needs. It is worked out afresh at every step, and once more just before it is sent.

use jiff::{SignedDuration, Timestamp};

use super::{Context, Executor};
use crate::{
    cloud::{GroupReading, Instance, InstanceState},
    fleet::{Group, MemberState},
    ledger::{Entry, Estimate, Ledger, counts},
    memory::Change,
    model::{DRAINING_TAINT, Name, Role},
    plan::Removal,
};

/// How long a write whose reply was lost gets to show in reads before it is sent again.
const RESEND_AFTER: SignedDuration = SignedDuration::from_secs(10);
/// The pause between removals of instances that we did not ask for, in which a person can notice a mistake.
const ONE_AT_A_TIME: SignedDuration = SignedDuration::from_secs(10);
/// How many removals are stored ahead at once where each is a call. A crash turns the unsent ones into replacements.
const REMOVALS_AHEAD: usize = 10;

/// A write to make.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Intent {
    Resize { from: u32, to: u32, purpose: Purpose },
    Remove { targets: Vec<Target>, shrink: bool, repeat: bool },
    Protect { instances: Vec<Name>, protected: bool },
}

/// Why a size is written.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// For this many of the increases that plans have decided on.
    Planned(usize),
    /// To make sure of an increase whose reply was lost.
    Repeat,
    /// To withdraw an unfilled request.
    Withdraw,
    /// To keep an instance that was launched while its request was being withdrawn.
    Adopt,
}

/// An instance to remove.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Target {
    pub id: Name,
    pub uid: Name,
    /// The plan's entry for its Node, if it has one.
    pub removal: Option<Removal>,
}

impl Target {
    fn new(instance: &Instance, removal: Option<&Removal>) -> Self {
        Self { id: instance.id.clone(), uid: instance.uid.clone(), removal: removal.cloned() }
    }
}

impl Intent {
    /// What it enters in the ledger.
    pub fn changes(&self) -> Vec<Change> {
        match self {
            Self::Resize { from, to, .. } => vec![Change::Resize { from: *from, to: *to }],
            Self::Remove { targets, shrink, .. } => {
                targets.iter().map(|target| Change::Remove { instance: target.uid.clone(), shrink: *shrink }).collect()
            }
            Self::Protect { .. } => Vec::new(),
        }
    }

    /// Whether an earlier attempt at it is in the ledger already.
    pub fn is_repeat(&self) -> bool {
        matches!(self, Self::Resize { purpose: Purpose::Repeat, .. } | Self::Remove { repeat: true, .. })
    }

    /// The part of this stored intent that is still `wanted`.
    pub fn narrowed_to(self, wanted: &Self) -> Option<Self> {
        match (self, wanted) {
            (Self::Remove { mut targets, shrink, repeat }, Self::Remove { targets: still, shrink: s, repeat: r }) => {
                targets.retain(|target| still.iter().any(|other| other.uid == target.uid));
                (!targets.is_empty() && (shrink, repeat) == (*s, *r)).then_some(Self::Remove {
                    targets,
                    shrink,
                    repeat,
                })
            }
            (stored, _) => (stored == *wanted).then_some(stored),
        }
    }
}

impl Executor {
    /// The most urgent write. A group that is no longer managed only has its withdrawal brought to a safe end.
    pub(super) fn next_intent(&self, ledger: &Ledger, reading: &GroupReading, context: &Context) -> Option<Intent> {
        let unpaused = |intent: Option<Intent>| intent.filter(|it| self.pauses.of(it.sort(), context.now).is_none());
        let managed = |group| {
            unpaused(self.increase(ledger, reading, group).or_else(|| repeated_increase(ledger, group, context.now)))
                .or_else(|| unpaused(repeated_removal(ledger, reading, group, context)))
                .or_else(|| unpaused(removal(ledger, reading, group, context)))
                .or_else(|| unpaused(self.withdrawal.next(ledger, reading, context)))
        };
        // While a latecomer waits to be adopted, the protection is all that saves the others.
        if let Some(adoption) = self.withdrawal.adoption(ledger, reading, context) {
            return unpaused(Some(adoption));
        }
        context.group.and_then(managed).or_else(|| unpaused(self.withdrawal.release(ledger, reading, context)))
    }

    fn increase(&self, ledger: &Ledger, reading: &GroupReading, group: &Group) -> Option<Intent> {
        // Increases that come after a write was stored wait for the next, or a stream of them would starve it.
        let parts = match self.stored_intent() {
            Some(Intent::Resize { purpose: Purpose::Planned(parts), .. }) => self.planned.len().min(*parts),
            _ => self.planned.len(),
        };
        let count: u32 = self.planned[..parts].iter().map(|increase| increase.to - increase.from).sum();
        let (from, to) = raise(ledger, reading, group, count)?;
        Some(Intent::Resize { from, to, purpose: Purpose::Planned(parts) })
    }
}

/// The sizes before and after adding `count` nodes, if that can be written without lowering the true size.
pub(super) fn raise(ledger: &Ledger, reading: &GroupReading, group: &Group, count: u32) -> Option<(u32, u32)> {
    let from = ledger.writes.size(reading, Estimate::High);
    let ceiling = if reading.version.is_some() { from } else { ledger.writes.size(reading, Estimate::Ceiling) };
    let to = from.saturating_add(count).max(ceiling).min(group.bounds.max);
    (count > 0 && to > from && to >= ceiling).then_some((from, to))
}

fn repeated_increase(ledger: &Ledger, group: &Group, now: Timestamp) -> Option<Intent> {
    // Anything written after it was computed with it, so only the last write can be repeated.
    let last = ledger.writes.iter().next_back()?;
    match last.write.change {
        Change::Resize { from, to } if to > from && last.is_in_doubt() && !last.write.shown => (now
            >= last.write.at + RESEND_AFTER
            && to <= group.bounds.max)
            .then_some(Intent::Resize { from, to, purpose: Purpose::Repeat }),
        _ => None,
    }
}

fn repeated_removal(ledger: &Ledger, reading: &GroupReading, group: &Group, context: &Context) -> Option<Intent> {
    let due = ledger.writes.iter().filter(|entry| entry.is_in_doubt() && context.now >= entry.write.at + RESEND_AFTER);
    due.filter(|_| !context.halted).find_map(|entry| {
        let Change::Remove { instance, shrink } = &entry.write.change else { return None };
        let instance = reading.instances.iter().find(|listed| listed.uid == *instance)?;
        // The minimum may have risen since the first attempt. A working node then waits until the group has grown.
        let is_spare = || {
            context.nodes.of(instance).is_none_or(|node| !node.ready)
                || group.count(MemberState::Ready) >= group.bounds.min
        };
        (counts(reading, &instance.uid) && is_spare() && is_vacant(instance, context)).then(|| Intent::Remove {
            targets: vec![Target::new(instance, None)],
            shrink: *shrink,
            repeat: true,
        })
    })
}

/// The last look before a termination: the instance has no Node, or one that is tainted and has no pod left to lose.
fn is_vacant(instance: &Instance, context: &Context) -> bool {
    context.nodes.of(instance).is_none_or(|node| {
        let mut pods = context.cluster.residents(&node.name).pods.iter();
        node.taint(DRAINING_TAINT).is_some()
            && pods.all(|pod| pod.class.role != Role::Workload || pod.deleting.is_some())
    })
}

fn removal(ledger: &Ledger, reading: &GroupReading, group: &Group, context: &Context) -> Option<Intent> {
    // Until a resize has shown, the size that a removal would lower is not known.
    if context.halted || ledger.writes.is_resizing() {
        return None;
    }
    let conventions = &reading.description.conventions;
    let mut targets = stuck_targets(ledger, context);
    targets.extend(sort_drained(ledger, reading, group, context).0);
    let mut shrink = true;
    if conventions.size_is_goal {
        let size = ledger.writes.size(reading, Estimate::Likely);
        let surplus = (ledger.writes.staying(reading).count() as u32).saturating_sub(size);
        let above_floor = size.saturating_sub(reading.description.hard_bounds.min);
        // If someone has lowered the size, the cloud is about to pick victims. Ours can go in their stead.
        let (lowers, most) = if surplus > 0 { (false, surplus) } else { (above_floor > 0, above_floor) };
        shrink = lowers;
        // Until reads show that, the cloud may have picked its victim after all, and a decrement for it would cost another.
        let unshown =
            |entry: &Entry| !entry.write.shown && matches!(entry.write.change, Change::Remove { shrink: false, .. });
        if shrink && ledger.writes.iter().any(unshown) {
            return None;
        }
        targets.truncate(if most > 0 { most as usize } else { usize::MAX });
    }
    targets.truncate(conventions.removal_batch.max(REMOVALS_AHEAD));
    (!targets.is_empty()).then_some(Intent::Remove { targets, shrink, repeat: false })
}

/// The stuck instances without a Node that may go now.
fn stuck_targets(ledger: &Ledger, context: &Context) -> Vec<Target> {
    let mut turn = ledger.writes.iter().all(|entry| entry.write.shown && context.now >= entry.write.at + ONE_AT_A_TIME);
    let may_go = |(instance, ours): &&(Instance, bool)| {
        // A group that never had a Node here may be another cluster's, whose instances all look unregistered.
        let group_is_ours = context.named || ledger.had_node;
        (*ours || group_is_ours && (instance.state != InstanceState::Live || std::mem::take(&mut turn)))
            && is_vacant(instance, context)
    };
    context.unregistered.iter().filter(may_go).map(|(instance, _)| Target::new(instance, None)).collect()
}

/// Splits the drained nodes into those that may be terminated and those that the minimum keeps after all.
pub(super) fn sort_drained<'a>(
    ledger: &Ledger,
    reading: &GroupReading,
    group: &Group,
    context: &Context<'a>,
) -> (Vec<Target>, Vec<&'a Removal>) {
    let (mut targets, mut kept) = (Vec::new(), Vec::new());
    let mut spare = None;
    for removal in context.drained.iter().filter(|removal| removal.group == group.id) {
        let member = group.members.iter().find(|member| member.node.as_ref() == Some(&removal.node));
        let Some(member) = member.filter(|member| member.state != MemberState::Leaving && member.hold.is_none()) else {
            continue;
        };
        let instance = reading.instances.iter().find(|instance| instance.uid == member.instance);
        let Some(instance) = instance.filter(|instance| !ledger.writes.removes(&instance.uid)) else { continue };
        if member.state == MemberState::Ready {
            let spare = spare.get_or_insert_with(|| group.count(MemberState::Ready).saturating_sub(group.bounds.min));
            let Some(rest) = spare.checked_sub(1) else {
                kept.push(removal);
                continue;
            };
            *spare = rest;
        }
        if is_vacant(instance, context) {
            targets.push(Target::new(instance, Some(removal)));
        }
    }
    (targets, kept)
}
