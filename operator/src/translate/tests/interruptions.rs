//! What other agents' conditions and taints make of a node.

use model::{Interruption, InterruptionKind::*};

use super::*;

const DATE: &str = "Mon, 04 Jan 2027 10:00:30 GMT";
const REMEDIATOR: &str = "remediator.kubernetes.azure.com/unschedulable";

fn node(priority: &str, taint: &str, conditions: &[Value]) -> Node {
    read(json!({
        "metadata": {"name": "a", "labels": {"kubernetes.azure.com/scalesetpriority": priority}},
        "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]},
        "status": {"conditions": conditions},
    }))
}

fn condition(name: &str, message: &str) -> Value {
    json!({"type": name, "status": "True", "message": message})
}

#[test]
fn only_a_scheduled_event_that_stops_the_machine_interrupts_it() {
    let deadline = "2027-01-04T10:00:30Z".parse().ok();
    for (message, expected) in [
        (format!("Preempt Scheduled: {DATE}. DurationInSeconds: -1."), Some((SpotInterruption, deadline))),
        (format!("Terminate Scheduled: {DATE}"), Some((Termination, deadline))),
        (format!("Redeploy Scheduled: {DATE}. It has failed."), Some((ScheduledMaintenance, deadline))),
        ("Preempt Started".to_owned(), Some((SpotInterruption, None))),
        ("Preempt Scheduled: soon".to_owned(), Some((SpotInterruption, None))),
        ("Reboot Started: .".to_owned(), None),
        (format!("Freeze Scheduled: {DATE}."), None),
        (format!("SpotRebalanceRecommendation Advisory: {DATE}."), None),
        (String::new(), None),
    ] {
        for name in ["VMEventScheduled", "PreemptionScheduled"] {
            let found = node("spot", "team", &[condition(name, &message)]).model().interruption;
            assert_eq!(found, expected.map(|(kind, deadline)| Interruption { kind, deadline }), "{message}");
        }
        let over = json!({"type": "VMEventScheduled", "status": "False", "message": message});
        assert_eq!(node("spot", "team", &[over]).model().interruption, None);
    }
}

#[test]
fn a_taint_interrupts_a_node_only_if_it_can_mean_nothing_else() {
    let (ready, freeze) = (condition("Ready", ""), condition("VMEventScheduled", "Freeze Scheduled: soon"));
    for (priority, taint, conditions, expected) in [
        ("", "aws-node-termination-handler/spot-itn", vec![], Some(SpotInterruption)),
        ("", "aws-node-termination-handler/asg-lifecycle-termination", vec![], Some(Termination)),
        ("", "aws-node-termination-handler/scheduled-maintenance", vec![], Some(ScheduledMaintenance)),
        ("", "aws-node-termination-handler/rebalance-recommendation", vec![], None),
        ("", "aks-node-termination-handler/freeze", vec![], None),
        ("spot", REMEDIATOR, vec![ready.clone()], Some(SpotInterruption)),
        ("spot", REMEDIATOR, vec![ready.clone(), freeze], None),
        ("spot", REMEDIATOR, vec![json!({"type": "Ready", "status": "Unknown"})], None),
        ("regular", REMEDIATOR, vec![ready], None),
    ] {
        let found = node(priority, taint, &conditions).model().interruption;
        assert_eq!(found.map(|interruption| interruption.kind), expected, "{taint} {conditions:?}");
    }
}

#[test]
fn a_snapshot_keeps_the_scheduled_event_and_no_other_message() {
    let event = condition("VMEventScheduled", &format!("Preempt Scheduled: {DATE}."));
    let node = node("spot", "team", &[condition("KernelDeadlock", "a line from a log"), event]);
    let written = serde_json::to_value(&node).unwrap();
    assert!(!written.to_string().contains("a line from a log"));
    assert!(node.model().interruption.is_some());
    assert_eq!(read::<Node>(written).model(), node.model());
}
