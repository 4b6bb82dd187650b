//! Availability zones, and what can be wrong with a whole one.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::{Labels, Name, REGION_LABEL, ZONE_LABEL};

/// EKS puts this taint on the nodes of a zone for as long as a zonal shift moves traffic away from it.
pub const ZONAL_SHIFT_TAINT: &str = "eks-arc-zonal-shift/impaired-zone";

/// A zone, as nodes label it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Zone {
    /// Its name.
    pub name: Name,
    /// Its region, if the labels tell.
    pub region: Option<Name>,
}

impl Zone {
    /// How far apart the nodes of a zone that fails may go unready.
    pub(crate) const FAILS_WITHIN: SignedDuration = SignedDuration::from_mins(3);

    /// The zone that a node's labels name. A bare number is none: Azure puts the fault domain there on machines that
    /// are in no zone.
    pub fn of(labels: &Labels) -> Option<Self> {
        let name = labels.value(ZONE_LABEL).filter(|name| !name.bytes().all(|byte| byte.is_ascii_digit()))?;
        Some(Self { name: name.clone(), region: labels.value(REGION_LABEL).cloned() })
    }

    /// Whether it is the zone of this name in this region. A region that is not known matches any.
    pub fn is(&self, name: &Name, region: Option<&Name>) -> bool {
        self.name == *name && self.region.as_ref().zip(region).is_none_or(|(own, other)| own == other)
    }
}

/// A zone in which nothing is bought, repaired or removed for now.
#[derive(Debug, Clone, PartialEq)]
pub struct TroubledZone {
    /// Which zone.
    pub zone: Zone,
    /// What shows that it is in trouble.
    pub evidence: ZoneEvidence,
    /// When this process first saw that.
    pub noticed: Timestamp,
}

/// What shows that a zone is in trouble.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ZoneEvidence {
    /// Its nodes have the [`ZONAL_SHIFT_TAINT`].
    ZonalShift,
    /// Many of its nodes went unready together.
    NodesFailed {
        /// How many.
        failed: u32,
        /// How many are ready.
        ready: u32,
        /// When they are taken for dead, if they are still unready then.
        until: Timestamp,
    },
    /// The other evidence has gone, and may yet come back.
    Recovering {
        /// When the trouble ends if it does not.
        until: Timestamp,
    },
}

impl TroubledZone {
    /// When the evidence runs out by itself, if it does.
    pub fn until(&self) -> Option<Timestamp> {
        match self.evidence {
            ZoneEvidence::ZonalShift => None,
            ZoneEvidence::NodesFailed { until, .. } | ZoneEvidence::Recovering { until } => Some(until),
        }
    }

    /// What would end the trouble, in a few words.
    pub fn remedy(&self) -> &'static str {
        match self.evidence {
            ZoneEvidence::ZonalShift => "wait for the zonal shift to end, or cancel it",
            ZoneEvidence::NodesFailed { .. } => "wait for the zone, or terminate its dead instances in the cloud",
            ZoneEvidence::Recovering { .. } => "wait for the zone to stay well",
        }
    }
}

impl fmt::Display for TroubledZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let zone = &self.zone.name;
        match self.evidence {
            ZoneEvidence::ZonalShift => write!(f, "zone {zone} is under a zonal shift"),
            ZoneEvidence::NodesFailed { failed, ready, until } => write!(
                f,
                "{failed} of {} nodes in zone {zone} went unready together, and get until {until:.0} to come back",
                failed + ready
            ),
            ZoneEvidence::Recovering { until } => write!(f, "zone {zone} is recovering until {until:.0}"),
        }
    }
}
