//! What people read about one group.

use std::{cmp::Reverse, collections::BTreeMap};

use nodetide_core::{
    cloud::GroupId,
    node_group::{Blocked, Group, MemberState, Template, TemplateSource},
    plan::UnremovableReason,
};
use nodetide_crds::{BackoffStatus, GroupStatus, Instant, KeptNodes, TemplateStatus};

use super::{View, config::starting, memory::write_backoff, purchases, shape};
use crate::text::{clip, first, money, whole_seconds};

/// Room for a cloud's error, whose useful part comes first.
const MAX_MESSAGE_BYTES: usize = 400;

pub(super) fn render(group: &Group, previous: Option<&GroupStatus>, view: &View) -> GroupStatus {
    let (report, about) = (view.report, &group.description);
    let draining = report.plan.down.draining.iter().filter_map(|node| report.node_groups.member(node));
    let draining: Vec<_> = draining.filter(|(of, _)| of.id == group.id).map(|(_, member)| member.state).collect();
    let staying =
        |state| group.count(state).saturating_sub(draining.iter().filter(|&&one| one == state).count() as u32);
    let doubted = || group.members.iter().filter(|member| member.is_in_doubt());
    let ours = report.policies.get(&group.policy.name).into_iter().flat_map(|policy| &policy.warnings);
    let ours = ours.filter(|(of, _)| *of == group.id).map(|(_, warning)| warning);
    let name = |other: &GroupId| if other.scope == group.id.scope { other.name.to_string() } else { other.to_string() };
    let mut status = GroupStatus {
        id: group.id.to_string(),
        min_size: group.bounds.min,
        max_size: group.bounds.max,
        target: group.target,
        ready: staying(MemberState::Ready),
        starting: starting(group),
        unready: staying(MemberState::Unready),
        stuck: staying(MemberState::Stuck)
            .saturating_sub(doubted().filter(|one| one.state == MemberState::Stuck).count() as u32),
        in_doubt: doubted().count() as u32,
        leaving: staying(MemberState::Leaving) + draining.len() as u32,
        zone: about.zones.iter().map(|zone| &**zone).collect::<Vec<_>>().join(","),
        machine_type: about.machine_type.as_deref().unwrap_or_default().to_owned(),
        hourly_price: group.hourly_price().map(money),
        template: group.template.as_ref().map(template),
        backed_off_demands: purchases::backoffs(group, &report.node_groups),
        similar: first(8, group.similarity.similar.iter().map(name)),
        near_misses: first(
            3,
            group.similarity.near_misses.iter().map(|(other, why)| format!("{}: {why}", name(other))),
        ),
        kept: match report.planned_down {
            Some(_) => kept(group, &report.plan.down.kept),
            None => previous.map(|previous| previous.kept.clone()).unwrap_or_default(),
        },
        warnings: first(
            5,
            ours.chain(&about.warnings).chain(about.price_denied.iter().filter(|_| group.hourly_price().is_none())),
        ),
        ..GroupStatus::default()
    };
    match &group.blocked {
        Some(Blocked::BackedOff(backoff)) => {
            status.backoff = Some(BackoffStatus {
                message: clip(&backoff.message, MAX_MESSAGE_BYTES),
                since: Instant(whole_seconds(backoff.since)),
                until: Instant(whole_seconds(backoff.until)),
                ..write_backoff(backoff)
            });
        }
        Some(Blocked::CannotLaunch(why)) => status.cannot_launch = Some(clip(why, MAX_MESSAGE_BYTES)),
        Some(Blocked::Unreadable(why)) => status.unreadable = Some(clip(why, MAX_MESSAGE_BYTES)),
        None => {}
    }
    status
}

fn template(template: &Template) -> TemplateStatus {
    let (source, borrowed_from) = match &template.source {
        TemplateSource::Declared | TemplateSource::Retest => ("Declared", None),
        TemplateSource::Learned => ("Learned", None),
        TemplateSource::Borrowed(lender) => ("Borrowed", Some(lender.to_string())),
    };
    let node = shape::write(&template.node);
    let (allocatable, labels, taints) = (node.allocatable, node.labels, node.taints);
    TemplateStatus { source: source.to_owned(), borrowed_from, allocatable, labels, taints }
}

/// Sums up by reason. `all` is sorted by node, and each reason's example is its first node.
fn kept(group: &Group, all: &[(nodetide_core::model::Name, UnremovableReason)]) -> Vec<KeptNodes> {
    let mut by_reason = BTreeMap::new();
    for node in group.members.iter().filter_map(|member| member.node.as_ref()) {
        let Ok(at) = all.binary_search_by(|(name, _)| name.cmp(node)) else { continue };
        let (nodes, example) = by_reason.entry(all[at].1.reason()).or_insert((0, at));
        (*nodes, *example) = (*nodes + 1, at.min(*example));
    }
    let sum = |(reason, (nodes, example)): (&str, (u32, usize))| {
        let example = match &all[example] {
            // The share moves with every pod, and a busy cluster would rewrite its statuses without end.
            (node, UnremovableReason::Utilized { threshold, .. }) => {
                format!("{node}: its requests are above the threshold of {threshold}")
            }
            (node, why) => format!("{node}: {why}"),
        };
        KeptNodes { reason: reason.to_owned(), nodes, example: clip(&example, MAX_MESSAGE_BYTES) }
    };
    let mut sums: Vec<_> = by_reason.into_iter().map(sum).collect();
    sums.sort_by_key(|sum| Reverse(sum.nodes));
    sums
}
