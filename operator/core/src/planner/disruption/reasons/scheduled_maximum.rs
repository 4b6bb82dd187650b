//! A node that its group must lose, because a schedule has lowered its maximum. Its pods need no room elsewhere.

use jiff::Timestamp;

use super::{DisruptionRules, KeepsSize, LifecycleRules, ManagedNode, Sources};
use crate::model::DisruptionReason;

pub(super) static RULES: DisruptionRules = DisruptionRules::lifecycle(
    DisruptionReason::ScheduledMaximum,
    LifecycleRules { due_at, evidence, keeps_size: KeepsSize::Never, sources: Sources::None },
);

fn due_at(managed: &ManagedNode) -> Option<Timestamp> {
    managed.is_above_scheduled_maximum.then_some(Timestamp::MIN)
}

fn evidence(managed: &ManagedNode) -> String {
    let maximum = managed.group.scheduled_maximum.map(|maximum| maximum.to_string());
    format!("a schedule has lowered its group's maximum to {}", maximum.unwrap_or_default())
}
