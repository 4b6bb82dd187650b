//! A node that its cloud has advised leaving, or will take at a later time. There is time to make room first.

use jiff::Timestamp;

use super::{DisruptionRules, KeepsSize, LifecycleRules, ManagedNode, Sources, interrupted::evidence};
use crate::model::DisruptionReason;

pub(super) static RULES: DisruptionRules = DisruptionRules::lifecycle(
    DisruptionReason::AtRisk,
    LifecycleRules { due_at, evidence, keeps_size: KeepsSize::WithoutScaleDown, sources: Sources::AnyGroup },
);

fn due_at(managed: &ManagedNode) -> Option<Timestamp> {
    let notice = managed.node.interruption.as_ref()?;
    notice.deadline.is_none_or(|deadline| managed.now < deadline).then_some(Timestamp::MIN)
}
