//! Keeps a policy's status small enough to store.
//!
//! Every write to a cloud is stored there first, so a status that etcd refuses would stop all of the policy's groups.
//! What is cheapest to do without gives way first, and in each step the group that frees the most. A group's writes,
//! protections and holds always stay: they grow with neither labels nor messages, and take a few dozen bytes a node.

use std::{cmp::Reverse, collections::BTreeSet};

use nodetide_crds::{GroupState, GroupStatus, NodeGroupPolicy, NodeGroupPolicyStatus};
use serde::Serialize;

use super::memory::id_of;
use crate::text::{clip, count};

pub(super) const MAX_STATUS_BYTES: usize = 1 << 20;
/// etcd takes 1.5 MiB by default. The rest is for the managed fields, which we do not keep.
const MAX_OBJECT_BYTES: usize = 1400 << 10;
/// A template or a reading above this goes first, so that one odd group does not cost all others theirs.
const MAX_PART_BYTES: usize = 64 << 10;
/// Room for the condition that says what was left out.
const NOTE_BYTES: usize = 1024;
/// Room for the cloud's words on a backoff or an upgrade.
const MESSAGE_BYTES: usize = 100;

/// Enough purchases for a restart to keep one demand backed off.
const FEW_PURCHASES: usize = 3;

/// Leaves out what it must, and says what that was.
pub(super) fn shed(status: &mut NodeGroupPolicyStatus, policy: &NodeGroupPolicy) -> Option<String> {
    let room = MAX_OBJECT_BYTES.saturating_sub(size(&policy.metadata) + size(&policy.spec)).min(MAX_STATUS_BYTES);
    let with_nodes = status.groups.iter().filter(|group| group.ready > 0);
    let with_nodes: BTreeSet<_> = with_nodes.map(|group| group.id.clone()).collect();
    let has_nodes = |state: &GroupState| id_of(state).is_some_and(|id| with_nodes.contains(&id.to_string()));
    let (groups, states) = (&mut measure(&mut status.groups), &mut measure(&mut status.working_state.groups));
    let entries: usize = groups.iter().map(|entry| entry.bytes).chain(states.iter().map(|entry| entry.bytes)).sum();
    let mut cuts = Cuts { excess: (size(status) + entries + NOTE_BYTES).saturating_sub(room), left_out: Vec::new() };

    cuts.cut(states, "templates and readings of more than 64 KiB", |mut state| {
        state.learned.take_if(|learned| learned.node.labels.len() + learned.node.taints.len() > MAX_PART_BYTES);
        if state.reading.len() > MAX_PART_BYTES {
            state.reading.clear();
        }
        Some(state)
    });
    cuts.cut(groups, "template labels", |mut group| {
        group.template.iter_mut().for_each(|template| template.labels.clear());
        Some(group)
    });
    cuts.cut(states, "learned templates that nodes can teach again", |state| {
        Some(if has_nodes(&state) { GroupState { learned: None, ..state } } else { state })
    });
    cuts.cut(groups, "examples, similar groups and warnings", |group| Some(without_detail(group)));
    cuts.cut(states, "older purchases", |mut state| {
        state.purchases.drain(..state.purchases.len().saturating_sub(FEW_PURCHASES));
        state.vain_purchases.drain(..state.vain_purchases.len().saturating_sub(FEW_PURCHASES));
        Some(state)
    });
    cuts.cut(states, "the readings that explain, plan and snapshot need", |state| {
        Some(GroupState { reading: String::new(), ..state })
    });
    cuts.cut(states, "learned templates that only a new node can teach again", |state| {
        Some(GroupState { learned: None, ..state })
    });
    cuts.cut(groups, "entries in groups", |_| None);
    cuts.cut(states, "open requests and other notes", |state| Some(essentials(state)));
    cuts.cut(states, "backoffs and times of growth", |state| holds_anything_back(&state).then_some(state));

    status.groups = groups.drain(..).map(|entry| entry.item).collect();
    status.working_state.groups = states.drain(..).map(|entry| entry.item).collect();
    (!cuts.left_out.is_empty()).then(|| format!("the status is too large, and leaves out {}", cuts.left_out.join("; ")))
}

/// An item of a list with its size, so that megabytes of labels are encoded only once.
struct Entry<T> {
    item: T,
    bytes: usize,
}

impl<T: Serialize> Entry<T> {
    fn new(item: T) -> Self {
        Self { bytes: size(&item) + ",".len(), item }
    }
}

/// Takes the items out of a list.
fn measure<T: Serialize>(items: &mut Vec<T>) -> Vec<Entry<T>> {
    items.drain(..).map(Entry::new).collect()
}

/// How many bytes have yet to go, and words for what has.
struct Cuts {
    excess: usize,
    left_out: Vec<String>,
}

impl Cuts {
    /// Replaces items with what `shrink` leaves of them, if anything, until enough has gone.
    fn cut<T: Clone + PartialEq + Serialize>(
        &mut self,
        entries: &mut Vec<Entry<T>>,
        what: &str,
        shrink: impl Fn(T) -> Option<T>,
    ) {
        if self.excess == 0 {
            return;
        }
        let mut offers = Vec::new();
        for (at, Entry { item, bytes }) in entries.iter().enumerate() {
            let rest = shrink(item.clone());
            if rest.as_ref() != Some(item) {
                let rest = rest.map(Entry::new);
                offers.push((bytes.saturating_sub(rest.as_ref().map_or(0, |rest| rest.bytes)), at, rest));
            }
        }
        offers.sort_by_key(|(saving, ..)| Reverse(*saving));
        let mut slots: Vec<_> = entries.drain(..).map(Some).collect();
        let mut groups = 0_usize;
        for (saving, at, rest) in offers {
            if saving == 0 || self.excess == 0 {
                break;
            }
            slots[at] = rest;
            self.excess = self.excess.saturating_sub(saving);
            groups += 1;
        }
        entries.extend(slots.into_iter().flatten());
        if groups > 0 {
            self.left_out.push(format!("{what} ({})", count(groups, "group")));
        }
    }
}

/// The bytes that the API server will store. It writes each of a few characters as an escape of six.
fn size(value: &impl Serialize) -> usize {
    let json = serde_json::to_string(value).unwrap_or_default();
    let escaped = ['<', '>', '&', '\u{2028}', '\u{2029}'].map(|character| json.matches(character).count());
    json.len() + 5 * escaped.iter().sum::<usize>()
}

fn without_detail(mut group: GroupStatus) -> GroupStatus {
    group.kept.iter_mut().for_each(|kept| kept.example.clear());
    GroupStatus { near_misses: Vec::new(), similar: Vec::new(), warnings: Vec::new(), ..group }
}

/// Names what stays, so that a new field gives way unless it is added here.
fn essentials(mut state: GroupState) -> GroupState {
    state.backoff.iter_mut().for_each(|backoff| backoff.message = clip(&backoff.message, MESSAGE_BYTES));
    GroupState {
        scope: state.scope,
        name: state.name,
        had_node: state.had_node,
        last_increase: state.last_increase,
        backoff: state.backoff,
        writes: state.writes,
        protected: state.protected,
        unprotected: state.unprotected,
        unprotected_at: state.unprotected_at,
        watched_until: state.watched_until,
        in_doubt_until: state.in_doubt_until,
        upgrade: state.upgrade.map(|why| clip(&why, MESSAGE_BYTES)),
        ..GroupState::default()
    }
}

/// Whether a restart that did not know of the group could repeat a write, or end an instance that it should not.
fn holds_anything_back(state: &GroupState) -> bool {
    !(state.writes.is_empty() && state.protected.is_empty() && state.unprotected.is_empty())
        || state.watched_until.or(state.in_doubt_until).is_some()
        || state.upgrade.is_some()
}
