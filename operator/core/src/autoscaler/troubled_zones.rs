//! Follows each zone's trouble from its first evidence until the zone has been well for a while, and announces both.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Autoscaler, StepInput, zone_evidence::ZoneSurvey};
use crate::{
    model::{TroubledZone, ZoneEvidence},
    node_group::NodeGroups,
    plan::notice::Notice,
};

/// How long a zone stays in trouble once the evidence has gone, so that one which comes and goes is not used between.
const RECOVERY_TIME: SignedDuration = SignedDuration::from_mins(1);
/// The same while some of its nodes are still down. They may be about to come back, and their timers have run out.
const PARTIAL_RECOVERY_TIME: SignedDuration = SignedDuration::from_mins(5);

/// A zone whose trouble has been announced.
#[derive(Debug)]
pub(super) struct KnownTrouble {
    zone: Arc<TroubledZone>,
    /// When the evidence was first found to have gone.
    recovering_since: Option<Timestamp>,
}

impl Autoscaler {
    /// Works out which zones are in trouble, and marks the groups accordingly.
    pub(super) fn update_troubled_zones(&mut self, input: &StepInput, node_groups: &mut NodeGroups) {
        let StepInput { cluster, now, .. } = *input;
        let survey = ZoneSurvey::new(cluster, node_groups, &self.purchases, now);
        let mut found = survey.evidence();
        for known in std::mem::take(&mut self.troubled_zones) {
            let evidence = found.remove(&known.zone.zone);
            match known.follow(evidence, &survey, now) {
                Some(still_troubled) => self.troubled_zones.push(still_troubled),
                None => self.notices.push(Notice::ZoneTroubleEnded {
                    zone: known.zone.zone.name.clone(),
                    has_failed_nodes: survey.has_failed_node(&known.zone.zone) || known.has_run_out(now),
                }),
            }
        }

        let mut zones: Vec<_> = self.troubled_zones.iter().map(|known| Arc::clone(&known.zone)).collect();
        // Until the clouds have listed their groups, an instance that someone stopped looks like one that failed.
        let is_certain = self.report.planned_up.is_some() || self.report.policies.values().all(|it| it.resolved);
        for (zone, evidence) in found {
            let zone = Arc::new(TroubledZone { zone, evidence, noticed: now });
            if is_certain {
                self.notices.push(Notice::ZoneInTrouble(Arc::clone(&zone)));
                self.troubled_zones.push(KnownTrouble { zone: Arc::clone(&zone), recovering_since: None });
            }
            zones.push(zone);
        }
        for until in zones.iter().filter_map(|zone| zone.until()) {
            self.timer.reconcile_by(until);
        }
        zones.sort_by(|left, right| left.zone.cmp(&right.zone));
        node_groups.set_troubled_zones(zones, cluster);
    }
}

impl KnownTrouble {
    /// The same trouble with the latest evidence, or `None` if it is over.
    fn follow(&self, evidence: Option<ZoneEvidence>, survey: &ZoneSurvey, now: Timestamp) -> Option<Self> {
        let with = |evidence| Arc::new(TroubledZone { evidence, ..TroubledZone::clone(&self.zone) });
        if let Some(evidence) = evidence {
            return Some(Self { zone: with(evidence), recovering_since: None });
        }
        let since = self.recovering_since.unwrap_or(now);
        let until = since + if survey.has_failed_node(&self.zone.zone) { PARTIAL_RECOVERY_TIME } else { RECOVERY_TIME };
        if now >= until || self.has_run_out(now) {
            return None;
        }
        Some(Self { zone: with(ZoneEvidence::Recovering { until }), recovering_since: Some(since) })
    }

    /// Whether its nodes have had all the time that they get to come back.
    fn has_run_out(&self, now: Timestamp) -> bool {
        matches!(self.zone.evidence, ZoneEvidence::NodesFailed { until, .. } if now >= until)
    }
}
