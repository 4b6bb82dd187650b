//! What real nodes have taught about a group, in the form that outlives a restart.

use std::fmt;

use jiff::Timestamp;

use crate::{
    model::{Name, NodeTemplate},
    settings::TemplateOverrides,
};

/// What real nodes have taught us about their group.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Learned {
    /// The next node, cleaned of what is temporary or one node's own.
    pub node: NodeTemplate,
    /// Stable digests of the declared template at the time. When that changes, this is dropped.
    pub declared: String,
    /// When the newest node that has taught registered. Early releases did not store it.
    pub newest: Option<Timestamp>,
    /// What that node and another both had otherwise than promised. In this the nodes overrule the declaration.
    pub confirmed: Vec<Difference>,
    /// What that node alone had otherwise than promised.
    pub suspected: Vec<Difference>,
    /// When the declaration gets another chance, if no node is left to bear the lesson out.
    pub retest_at: Option<Timestamp>,
    /// How many such chances it has had. Each doubles the pause before the next.
    pub retests: u32,
}

impl Learned {
    /// Whether its nodes are not the machine that their group declares, and so say nothing of a like group's.
    pub(super) fn is_resized(&self) -> bool {
        self.confirmed.iter().chain(&self.suspected).any(|difference| matches!(difference, Difference::Resource(_)))
    }

    /// The parts that a template is made of. The rest changes with every new node.
    pub(super) fn for_plans(&self) -> (&NodeTemplate, &[Difference]) {
        (&self.node, &self.confirmed)
    }
}

/// Something in which a node is not what was promised.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    /// It lacks the label with this key, or has another value.
    Label(Name),
    /// It has a lasting taint with this key that nothing declares, or lacks a declared one.
    Taint(Name),
    /// It has far less of this resource, or is a machine of another size.
    Resource(Name),
}

impl Difference {
    /// Whether a policy's template is what promises this.
    pub(super) fn is_promised_by(&self, overrides: &TemplateOverrides) -> bool {
        match self {
            Self::Label(key) => overrides.labels.get(key).is_some(),
            Self::Taint(_) => false,
            Self::Resource(name) => overrides.allocatable.iter().any(|(other, _)| other == name),
        }
    }

    /// Reads one as it is displayed.
    pub fn parse(text: &str) -> Option<Self> {
        match text.split_once(' ')? {
            ("label", key) => Some(Self::Label(key.into())),
            ("taint", key) => Some(Self::Taint(key.into())),
            ("resource", name) => Some(Self::Resource(name.into())),
            _ => None,
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) => write!(f, "label {key}"),
            Self::Taint(key) => write!(f, "taint {key}"),
            Self::Resource(name) => write!(f, "resource {name}"),
        }
    }
}
