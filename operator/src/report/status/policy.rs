//! The status of a policy: which groups it lists, and what it remembers of them.

use std::collections::BTreeMap;

use kube::ResourceExt;
use nodetide_core::{
    cloud::GroupId,
    model::Name,
    node_group::{Group, memory::GroupMemory},
};
use nodetide_crds::{GroupState, GroupStatus, NodeGroupPolicy, NodeGroupPolicyStatus, Totals, WorkingState};

use super::{View, conditions, group, memory, policy_conditions, reading, size};
use crate::{spec::ConfigState, text::money};

/// A policy's next status. Its present one supplies what the autoscaler does not know just now.
pub fn policy_status(policy: &NodeGroupPolicy, view: &View) -> NodeGroupPolicyStatus {
    let none = NodeGroupPolicyStatus::default();
    let previous = policy.status.as_ref().unwrap_or(&none);
    let name = Name::from(policy.name_any());
    let (groups, working_state) = groups(&name, previous, view);
    let generation = policy.metadata.generation.unwrap_or_default();
    let conditions = policy_conditions::render(&name, generation, previous, &groups, view);
    let groups: Vec<_> = groups.into_values().collect();
    let mut status = NodeGroupPolicyStatus {
        observed_generation: generation,
        summary: policy_conditions::summary(&conditions),
        conditions,
        totals: totals(&groups),
        groups,
        working_state,
    };
    if let Some(left_out) = size::shed(&mut status, policy) {
        let note = conditions::new(
            &previous.conditions,
            generation,
            view.now,
            ("Truncated", "True", "StatusTooLarge", &left_out),
        );
        // After a restart the conditions may be the earlier ones still.
        status.conditions.retain(|condition| condition.type_ != note.type_);
        status.conditions.push(note);
    }
    status
}

/// What is known of the groups, for people and for the operator.
fn groups(
    name: &Name,
    previous: &NodeGroupPolicyStatus,
    view: &View,
) -> (BTreeMap<GroupId, GroupStatus>, WorkingState) {
    let report = view.report.policies.get(name);
    // Until the core has matched the policy's groups, its silence about one means nothing.
    let matched = report.is_some_and(|report| report.resolved) && !view.reconciled.rejected.contains_key(name);
    let may_forget = matched && view.reconciled.config != ConfigState::Missing;
    // With nothing wrong, a group that is remembered but not managed is no longer selected, or no longer there.
    let troubled = report.is_some_and(|report| !report.problems.is_empty());
    let shown_before: BTreeMap<_, _> = previous.groups.iter().map(|group| (group.id.as_str(), group)).collect();
    let shown_before = |id: &GroupId| shown_before.get(id.to_string().as_str()).copied();

    let remembered = report.into_iter().flat_map(|report| &report.memory);
    let mut states: BTreeMap<_, _> = remembered.map(|(id, memory)| (id.clone(), memory::write(id, memory))).collect();
    let mut shown = BTreeMap::new();
    for before in &previous.working_state.groups {
        let Some(id) = memory::id_of(before) else { continue };
        if view.report.node_groups.group(&id).is_some_and(|group| group.policy.name != *name) {
            // Its memory has moved to the status of the policy that has it now.
        } else if !matched || (troubled && states.contains_key(&id)) {
            shown.extend(shown_before(&id).map(|group| (id.clone(), last_known(group, matched, view))));
            states.entry(id).or_insert_with(|| before.clone()).reading.clone_from(&before.reading);
        } else if !may_forget {
            states.entry(id).or_insert_with(|| GroupState { reading: String::new(), ..before.clone() });
        }
    }

    let managed: Vec<&Group> =
        view.report.node_groups.groups.iter().filter(|group| group.policy.name == *name).collect();
    let mut conventions = previous.working_state.conventions.clone();
    if let Some(shared) = managed.first().map(|group| &group.description.conventions) {
        conventions = reading::write_conventions(shared);
        for group in &managed {
            let id = &group.id;
            shown.insert(id.clone(), group::render(group, shown_before(id), view));
            let state = states.entry(id.clone()).or_insert_with(|| memory::write(id, &GroupMemory::default()));
            state.reading = reading::write(group, shared, &view.reconciled.settings.policies);
        }
    }
    (shown, WorkingState { conventions, groups: states.into_values().collect() })
}

/// The entry of a group that is not in the fleet just now.
fn last_known(group: &GroupStatus, matched: bool, view: &View) -> GroupStatus {
    let mut group = group.clone();
    group.backoff.take_if(|backoff| backoff.until.0 < view.now);
    group.backed_off_demands.retain(|backoff| backoff.until.0 >= view.now);
    if matched {
        group.unreadable = Some("it is not managed just now, for the reason in the Ready condition".to_owned());
    }
    group
}

fn totals(groups: &[GroupStatus]) -> Totals {
    let sum = |of: fn(&GroupStatus) -> u32| groups.iter().map(of).fold(0, u32::saturating_add);
    let cost = |group: &GroupStatus| Some(group.hourly_price.as_ref()?.parse::<f64>().ok()? * f64::from(group.target));
    let cost: Option<f64> = groups.iter().filter(|group| group.target > 0).map(cost).sum();
    Totals {
        groups: groups.len() as u32,
        min_size: sum(|group| group.min_size),
        max_size: sum(|group| group.max_size),
        target: sum(|group| group.target),
        ready: sum(|group| group.ready),
        starting: sum(|group| group.starting),
        hourly_cost: cost.map_or_else(|| "unknown".to_owned(), money),
    }
}
