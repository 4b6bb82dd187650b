//! What the user is told about an import.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

/// The kinds of note, in the order in which they are shown. What matters most comes last, where a terminal stops.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Skipped,
    Converted,
    NotNeeded,
    Assumed,
    Differs,
    NotSupported,
    Missing,
}

impl Kind {
    fn label(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Converted => "converted",
            Self::NotNeeded => "not needed",
            Self::Assumed => "assumed",
            Self::Differs => "differs",
            Self::NotSupported => "not supported",
            Self::Missing => "missing",
        }
    }
}

/// The notes on an import. They display as one line for each kind and remark, with all that it applies to.
#[derive(Debug, Default)]
pub(crate) struct Notes(BTreeMap<(Kind, String), BTreeSet<String>>);

impl Notes {
    /// Whether nothing is missing.
    pub(crate) fn is_complete(&self) -> bool {
        self.0.keys().all(|(kind, _)| *kind != Kind::Missing)
    }

    pub(super) fn add(&mut self, kind: Kind, subject: &str, remark: &str) {
        // Names come from files, and must not steer the terminal.
        self.0.entry((kind, remark.to_owned())).or_default().insert(subject.replace(char::is_control, "?"));
    }

    pub(super) fn flag(&mut self, kind: Kind, name: &str, remark: &str) {
        self.add(kind, &format!("--{name}"), remark);
    }

    /// The kinds of the notes on a subject.
    #[cfg(test)]
    pub(super) fn on(&self, subject: &str) -> Vec<Kind> {
        self.0.iter().filter(|(_, subjects)| subjects.contains(subject)).map(|((kind, _), _)| *kind).collect()
    }
}

impl fmt::Display for Notes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ((kind, remark), subjects) in &self.0 {
            let subjects = subjects.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            let colon = if remark.is_empty() { "" } else { ": " };
            writeln!(f, "{}: {subjects}{colon}{remark}", kind.label())?;
        }
        Ok(())
    }
}
