//! Tells how much of the autoscaler's report a step has changed, so that statuses are not rendered for nothing.
//!
//! For a minute after each write, a group is read every few seconds. Each read makes two new revisions of the report,
//! which nearly always say what the last one did.

use std::collections::BTreeMap;

use nodetide_core::{
    Timestamp,
    autoscaler::{PolicyReport, Report},
    model::Name,
};

/// What is new in a report.
#[derive(Debug, PartialEq)]
pub(super) enum ReportChange {
    /// It is the same revision.
    None,
    /// It has the same cluster and plans, and so much the same groups. Only these policies' own reports differ.
    Minor(Vec<Name>),
    /// It has a new plan, or the cluster or the halt has changed.
    Major,
}

/// The parts of the last report that the next is compared with.
#[derive(Default)]
pub(super) struct ReportTracker {
    revision: u64,
    /// Whether the cluster has changed since that revision.
    has_cluster_changed: bool,
    planned_up: Option<Timestamp>,
    planned_down: Option<Timestamp>,
    halt: Option<String>,
    policies: BTreeMap<Name, PolicyReport>,
}

impl ReportTracker {
    /// Takes the report after a step, and says how it differs from the one before.
    pub(super) fn update(&mut self, report: &Report, has_cluster_changed: bool) -> ReportChange {
        self.has_cluster_changed |= has_cluster_changed;
        if report.revision == self.revision {
            return ReportChange::None;
        }
        let is_major = std::mem::take(&mut self.has_cluster_changed)
            || report.planned_up != self.planned_up
            || report.planned_down != self.planned_down
            || report.halt != self.halt;
        self.revision = report.revision;
        self.planned_up = report.planned_up;
        self.planned_down = report.planned_down;
        self.halt.clone_from(&report.halt);

        let mut changed = Vec::new();
        self.policies.retain(|name, _| report.policies.contains_key(name));
        for (name, policy) in &report.policies {
            if self.policies.get(name) != Some(policy) {
                self.policies.insert(name.clone(), policy.clone());
                changed.push(name.clone());
            }
        }
        if is_major { ReportChange::Major } else { ReportChange::Minor(changed) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_or_a_halt_concerns_every_policy() {
        let (mut tracker, mut report) = (ReportTracker::default(), Report::default());
        assert_eq!(tracker.update(&report, false), ReportChange::None);
        let mut after = |edit: fn(&mut Report)| {
            edit(&mut report);
            report.revision += 1;
            tracker.update(&report, false)
        };
        let added =
            after(|report| report.policies = ["a", "b"].map(|name| (name.into(), PolicyReport::default())).into());
        assert_eq!(added, ReportChange::Minor(vec!["a".into(), "b".into()]));
        let resolved = after(|report| report.policies.get_mut(&"b".into()).unwrap().resolved = true);
        assert_eq!(resolved, ReportChange::Minor(vec!["b".into()]));
        assert_eq!(after(|report| report.planned_up = Some(Timestamp::MAX)), ReportChange::Major);
        assert_eq!(after(|report| report.planned_down = Some(Timestamp::MAX)), ReportChange::Major);
        assert_eq!(after(|report| report.halt = Some("why".into())), ReportChange::Major);
        assert_eq!(after(|_| ()), ReportChange::Minor(Vec::new()));
    }

    #[test]
    fn a_change_to_the_cluster_counts_for_the_next_revision() {
        let mut tracker = ReportTracker::default();
        let revision = |revision| Report { revision, ..Report::default() };
        assert_eq!(tracker.update(&revision(0), true), ReportChange::None);
        assert_eq!(tracker.update(&revision(1), false), ReportChange::Major);
        assert_eq!(tracker.update(&revision(2), false), ReportChange::Minor(Vec::new()));
    }
}
