use jiff::{SignedDuration, Timestamp};
use nodetide_core::model::{
    Interruption,
    InterruptionKind::{self, *},
    InterruptionNotice,
};

use super::{Recorded::*, *};

/// So many seconds after the Node registered.
fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + SignedDuration::from_secs(seconds)
}

fn notice(kind: InterruptionKind, sent: i64, deadline: Option<i64>) -> InterruptionNotice {
    InterruptionNotice { deadline: deadline.map(at), ..InterruptionNotice::new(kind, at(sent)) }
}

fn hook(sent: i64) -> InterruptionNotice {
    InterruptionNotice { hook: Some("drain".into()), ..notice(Termination, sent, Some(sent + 3600)) }
}

fn maintenance(event: &str, sent: i64, closed: bool) -> InterruptionNotice {
    InterruptionNotice { event: Some(event.into()), closed, ..notice(ScheduledMaintenance, sent, Some(86_400)) }
}

/// Records the notices on a Node, each by way of the annotation, and gives what each did and what then stands.
fn record(notices: &[InterruptionNotice]) -> (Vec<Recorded>, Option<InterruptionKind>) {
    let mut on_node = NodeNotices::read(None, at(0));
    let mut outcomes = Vec::new();
    for notice in notices {
        outcomes.push(on_node.record(notice, at(100)));
        on_node = NodeNotices::read(Some(&on_node.to_annotation()), at(0));
    }
    (outcomes, Interruption::most_pressing(on_node.interruptions()).map(|interruption| interruption.kind))
}

#[test]
fn a_warning_stands_whatever_comes_before_or_after_it() {
    let warning = notice(SpotInterruption, 50, Some(170));
    for other in [notice(RebalanceRecommendation, 60, None), hook(60), maintenance("a", 60, false)] {
        assert_eq!(record(&[warning.clone(), other.clone()]), (vec![Added, Added], Some(SpotInterruption)));
        assert_eq!(record(&[other, warning.clone()]), (vec![Added, Added], Some(SpotInterruption)));
    }
    assert_eq!(record(&[warning, notice(SpotInterruption, 90, Some(210))]).0, [Added, Repeated]);
}

#[test]
fn closed_maintenance_stays_closed_and_closes_no_other() {
    let (open, closed) = (maintenance("a", 10, false), maintenance("a", 20, true));
    assert_eq!(record(&[open.clone(), closed.clone(), open.clone()]), (vec![Added, Added, Repeated], None));
    assert_eq!(record(&[closed.clone(), open]), (vec![Added, Repeated], None));
    assert_eq!(record(&[maintenance("b", 10, false), closed]).1, Some(ScheduledMaintenance));
}

#[test]
fn a_notice_for_an_earlier_life_of_the_instance_is_stale() {
    let stopped = notice(Termination, -10, Some(-10));
    for old in
        [stopped, hook(-10), notice(SpotInterruption, -200, Some(-80)), notice(RebalanceRecommendation, -10, None)]
    {
        assert_eq!(record(&[old]), (vec![Stale], None));
    }
    // These came while the machine booted, and are still to happen.
    for early in [notice(SpotInterruption, -10, Some(110)), maintenance("a", -10, false)] {
        assert_eq!(record(&[early]).0, [Added]);
    }
}

#[test]
fn a_node_that_comes_back_from_a_warm_pool_has_no_notice() {
    let mut notices = NodeNotices::read(None, at(0));
    notices.record(&hook(50), at(50));
    notices.record(&notice(Termination, 70, Some(70)), at(70));
    assert_eq!(notices.lifecycle_hooks(), ["drain"]);
    let mut back = NodeNotices::read(Some(&notices.to_annotation()), at(200));
    assert_eq!(back.interruptions().count(), 0);
    assert_eq!(back.lifecycle_hooks(), ["drain"], "it may only have been unready for a moment");
    assert_eq!(back.record(&hook(300), at(300)), Added);
    assert_eq!(back.lifecycle_hooks(), ["drain"]);
}

#[test]
fn expired_notices_are_dropped_and_a_flood_displaces_no_warning() {
    let mut notices = NodeNotices::read(Some("spoiled"), at(0));
    assert_eq!(notices.record(&notice(SpotInterruption, 10, Some(130)), at(5000)), Stale);
    notices.record(&notice(ScheduledMaintenance, 10, Some(100)), at(10));
    for event in 0..100 {
        notices.record(&maintenance(&event.to_string(), 5000, false), at(5000));
    }
    notices.record(&notice(SpotInterruption, 5000, Some(5120)), at(5000));
    assert_eq!(notices.interruptions().count(), 16);
    assert_eq!(Interruption::most_pressing(notices.interruptions()).unwrap().deadline, Some(at(5120)));
}
