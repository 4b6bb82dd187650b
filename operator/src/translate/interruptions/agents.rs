//! The conditions and taints with which agents on a node report that its machine is about to be taken or stopped.
//!
//! Nobody has to turn these on, so advice and a pause of a few seconds are not among them.

use jiff::fmt::rfc2822::DateTimeParser;
use nodetide_core::model::{
    Interruption,
    InterruptionKind::{ScheduledMaintenance, SpotInterruption, Termination},
};

/// The conditions in whose message AKS's node problem detector names one of Azure's scheduled events.
pub(crate) const SCHEDULED_EVENT_CONDITIONS: [&str; 2] = ["PreemptionScheduled", "VMEventScheduled"];
/// AKS sets it while it drains a node for a scheduled event, and also while it repairs one that is not ready.
pub(crate) const AKS_REMEDIATOR_TAINT: &str = "remediator.kubernetes.azure.com/unschedulable";
/// Is `spot` on AKS's spot nodes.
pub(crate) const AKS_PRIORITY_LABEL: &str = "kubernetes.azure.com/scalesetpriority";

/// Reads a message such as `Preempt Scheduled: Mon, 04 Jan 2027 10:00:30 GMT. For more information, …`.
pub(crate) fn from_scheduled_event(message: &str) -> Option<Interruption> {
    let (event, rest) = message.trim_start().split_once(' ')?;
    let kind = match event {
        "Preempt" => SpotInterruption,
        "Terminate" => Termination,
        // Once one of these has started, it is too late to move pods, and the machine will be back.
        "Reboot" | "Redeploy" if rest.starts_with("Scheduled") => ScheduledMaintenance,
        _ => return None,
    };
    let date = rest.strip_prefix("Scheduled:").and_then(|text| text.split('.').next());
    let deadline = date.and_then(|date| DateTimeParser::new().relaxed_weekday(true).parse_timestamp(date.trim()).ok());
    Some(Interruption { kind, deadline })
}

/// What the taint of a termination handler stands for. None of them tells the deadline.
pub(crate) fn from_taint(key: &str) -> Option<Interruption> {
    let kind = match key {
        "aws-node-termination-handler/spot-itn" | "aks-node-termination-handler/preempt" => SpotInterruption,
        "aws-node-termination-handler/asg-lifecycle-termination"
        | "aks-node-termination-handler/terminate"
        | "cloud.google.com/impending-node-termination" => Termination,
        "aws-node-termination-handler/scheduled-maintenance"
        | "aks-node-termination-handler/reboot"
        | "aks-node-termination-handler/redeploy" => ScheduledMaintenance,
        _ => return None,
    };
    Some(Interruption { kind, deadline: None })
}
