//! A node whose launch template, image or model is not its group's, under `outOfDate: Replace`.

use jiff::Timestamp;

use super::{DisruptionRules, KeepsSize, LifecycleRules, ManagedNode, Sources};
use crate::{model::DisruptionReason, node_group::Upgrade};

pub(super) static RULES: DisruptionRules = DisruptionRules::lifecycle(
    DisruptionReason::OutOfDate,
    LifecycleRules { due_at, evidence, keeps_size: KeepsSize::WithoutScaleDown, sources: Sources::OwnGroup },
);

fn due_at(managed: &ManagedNode) -> Option<Timestamp> {
    let ManagedNode { group, member, .. } = managed;
    // An instance refresh changes what the group launches only as it ends, so until then its new nodes would be due.
    let is_due = !matches!(group.upgrade, Upgrade::UnderWay(_))
        && group.policy.lifecycle.replace_out_of_date
        && member.out_of_date.is_some()
        && group.description.cannot_roll.is_none();
    is_due.then_some(Timestamp::MIN)
}

fn evidence(managed: &ManagedNode) -> String {
    managed.member.out_of_date.as_deref().unwrap_or_default().to_owned()
}
