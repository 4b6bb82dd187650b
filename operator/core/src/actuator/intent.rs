//! A write that a group needs. It is worked out afresh at every step, and once more just before it is sent.

use jiff::Timestamp;

use crate::{
    cloud::{GroupReading, Instance, Launch},
    model::Name,
    node_group::memory::{Change, Write},
    plan::Removal,
};

/// A write to make.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Intent {
    /// With a `launch`, the difference is asked for and no size is written.
    Resize {
        from: u32,
        to: u32,
        purpose: Purpose,
        launch: Option<Launch>,
    },
    /// One call takes up to `batch` of the targets.
    Remove {
        targets: Vec<Target>,
        shrink: bool,
        repeat: bool,
        batch: usize,
    },
    Protect(Vec<Name>),
    Unprotect(Vec<Name>),
}

/// Why a size is written.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// For this many of the increases that plans have decided on.
    Planned(usize),
    /// To make sure of an increase whose reply was lost.
    Repeat,
    /// To withdraw an unfilled request.
    Withdraw,
    /// To keep an instance that was launched while its request was being withdrawn.
    Adopt,
    /// To keep the instances that a write of ours, which came late or crossed another, has left above the size.
    KeepSurplus,
}

/// An instance to remove.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Target {
    pub instance: Instance,
    /// The plan's entry for its Node, if it has one.
    pub removal: Option<Removal>,
}

impl Intent {
    /// A write of this size.
    pub fn set_size(from: u32, to: u32, purpose: Purpose) -> Self {
        Self::Resize { from, to, purpose, launch: None }
    }

    /// What it changes in the group.
    pub fn changes(&self) -> Vec<Change> {
        match self {
            Self::Resize { from, to, .. } => vec![Change::Resize { from: *from, to: *to }],
            Self::Remove { targets, shrink, .. } => {
                let change =
                    |target: &Target| Change::Remove { instance: target.instance.uid.clone(), shrink: *shrink };
                targets.iter().map(change).collect()
            }
            Self::Protect(_) | Self::Unprotect(_) => Vec::new(),
        }
    }

    /// What it enters in the ledger.
    pub fn writes(&self, at: Timestamp) -> Vec<Write> {
        let write = |change| Write { at, change, launch: self.launch().cloned(), done: false, shown: false };
        self.changes().into_iter().map(write).collect()
    }

    pub fn launch(&self) -> Option<&Launch> {
        if let Self::Resize { launch, .. } = self { launch.as_ref() } else { None }
    }

    /// Whether an earlier attempt at it is in the ledger already.
    pub fn is_repeat(&self) -> bool {
        matches!(self, Self::Resize { purpose: Purpose::Repeat, .. } | Self::Remove { repeat: true, .. })
    }

    /// Whether it saves instances from being trimmed, and so cannot wait for anything.
    pub fn is_rescue(&self) -> bool {
        matches!(self, Self::Resize { purpose: Purpose::Adopt | Purpose::KeepSurplus, .. })
    }

    /// Whether it would make the cloud pick victims if it came late, or crossed a change that we have not seen.
    pub fn risks_surplus(&self, reading: &GroupReading) -> bool {
        reading.description.conventions.size_is_goal
            && matches!(self, Self::Resize { launch: None, .. } | Self::Remove { shrink: true, repeat: false, .. })
    }

    /// The part of this stored intent that is still `wanted`.
    pub fn narrowed_to(self, wanted: &Self) -> Option<Self> {
        match (self, wanted) {
            (
                Self::Remove { targets, shrink, repeat, .. },
                Self::Remove { targets: still, shrink: s, repeat: r, batch },
            ) => {
                let is_stored = |target: &&Target| targets.iter().any(|it| it.instance.uid == target.instance.uid);
                let targets: Vec<Target> = still.iter().filter(is_stored).cloned().collect();
                let holds = !targets.is_empty() && (shrink, repeat) == (*s, *r);
                holds.then_some(Self::Remove { targets, shrink, repeat, batch: *batch })
            }
            (stored, _) => (stored == *wanted).then_some(stored),
        }
    }
}
