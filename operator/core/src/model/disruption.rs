//! The reasons for which a node is drained. Their terms are in the planner's `disruption/reasons`.

/// Why a node goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DisruptionReason {
    /// No pod on it needs another place.
    Empty,
    /// Its pods fit elsewhere.
    Underutilized,
    /// It has not been ready for long.
    Unready,
    /// It never became usable.
    NeverUsable,
    /// A cheaper node takes its pods.
    Replaced,
    /// The cloud is about to take it, whatever we do.
    Interrupted,
    /// The cloud has advised leaving it, or will take it at a later time.
    AtRisk,
    /// It has a condition that the user has listed for repair.
    Unhealthy,
    /// A person has asked for it to be replaced.
    ReplaceRequested,
    /// A person has asked for it to be removed.
    RemoveRequested,
    /// A schedule has lowered its group's maximum below the group's size.
    ScheduledMaximum,
    /// Its launch template, image or model is not its group's.
    OutOfDate,
    /// It has reached `maxAge`.
    Expired,
}

impl DisruptionReason {
    /// Every reason.
    pub const ALL: [Self; 13] = [
        Self::Empty,
        Self::Underutilized,
        Self::Unready,
        Self::NeverUsable,
        Self::Replaced,
        Self::Interrupted,
        Self::AtRisk,
        Self::Unhealthy,
        Self::ReplaceRequested,
        Self::RemoveRequested,
        Self::ScheduledMaximum,
        Self::OutOfDate,
        Self::Expired,
    ];

    /// The reason that [`Self::as_str`] gives this word for.
    pub fn parse(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.as_str() == word)
    }

    /// Whether the node goes for being broken, and not to save its cost.
    pub const fn is_for_broken_node(self) -> bool {
        matches!(self, Self::Unready | Self::NeverUsable)
    }

    /// Whether the node must go even if it is needed, and whatever `scaleDown.enabled` says. Such a node is *due*.
    pub fn is_lifecycle(self) -> bool {
        !matches!(self, Self::Empty | Self::Underutilized | Self::Unready | Self::NeverUsable | Self::Replaced)
    }

    /// Whether the cloud has given notice. No drain budget holds such a node.
    pub fn is_interruption(self) -> bool {
        matches!(self, Self::Interrupted | Self::AtRisk)
    }

    /// Whether every node of a group is likely to be due in turn, so that the replacements make a roll.
    pub fn is_roll(self) -> bool {
        matches!(self, Self::OutOfDate | Self::Expired)
    }

    /// Whether the drain goes on when a pod has no room elsewhere, because the node cannot or must not take it back.
    pub(crate) const fn drains_without_room(self) -> bool {
        self.is_for_broken_node() || matches!(self, Self::Interrupted | Self::ScheduledMaximum)
    }

    /// Its name in events, budgets and the annotations on the node. Users rely on these.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Underutilized => "Underutilized",
            Self::Unready => "Unready",
            Self::NeverUsable => "NeverUsable",
            Self::Replaced => "Replaced",
            Self::Interrupted => "Interrupted",
            Self::AtRisk => "AtRisk",
            Self::Unhealthy => "Unhealthy",
            Self::ReplaceRequested => "ReplaceRequested",
            Self::RemoveRequested => "RemoveRequested",
            Self::ScheduledMaximum => "ScheduledMaximum",
            Self::OutOfDate => "OutOfDate",
            Self::Expired => "Expired",
        }
    }
}
