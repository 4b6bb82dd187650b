//! Labels, and the selectors that match them.

use std::{collections::BTreeMap, fmt};

use super::{Interned, Name};

/// The label that names a node's zone.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// The label that names a node's region.
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
/// The label that is different on every node.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// The label that names a node's machine type.
pub const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";

/// A set of labels, sorted by key. When it is collected, the last value of a key wins.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels(Interned<Vec<(Name, Name)>>);

impl Labels {
    /// The value of a label. This is faster than [`Self::value`], since interned keys compare by address.
    #[inline]
    pub fn get(&self, key: &Name) -> Option<&Name> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The value of a label whose key is not interned.
    pub fn value(&self, key: &str) -> Option<&Name> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// Keys and values, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    /// These labels with `more` on top.
    pub fn with<K: Into<Name>, V: Into<Name>>(&self, more: impl IntoIterator<Item = (K, V)>) -> Self {
        self.0.iter().cloned().chain(more.into_iter().map(|(key, value)| (key.into(), value.into()))).collect()
    }
}

impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let sorted: BTreeMap<Name, Name> = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self(Interned::new(sorted.into_iter().collect()))
    }
}

/// A test of one label.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Requirement {
    /// The label's key.
    pub key: Name,
    /// What its value must be.
    pub test: Test,
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let list = |values: &[Name]| values.iter().map(|value| &**value).collect::<Vec<_>>().join(", ");
        match &self.test {
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
            Test::In(values) => write!(f, "{key} in ({})", list(values)),
            Test::NotIn(values) => write!(f, "{key} notin ({})", list(values)),
            Test::Exists => write!(f, "the label {key}"),
            Test::DoesNotExist => write!(f, "no label {key}"),
            Test::Gt(bound) => write!(f, "{key}>{bound}"),
            Test::Lt(bound) => write!(f, "{key}<{bound}"),
        }
    }
}

/// The operators of label and node selectors.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Test {
    /// Present, and one of these.
    In(Vec<Name>),
    /// Absent, or none of these.
    NotIn(Vec<Name>),
    /// Present.
    Exists,
    /// Absent.
    DoesNotExist,
    /// An integer above this.
    Gt(i64),
    /// An integer below this.
    Lt(i64),
}

impl Test {
    /// Whether a label with this value, or without one, passes.
    pub fn passes(&self, value: Option<&Name>) -> bool {
        let number = || value.and_then(|text| text.parse::<i64>().ok());
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt(bound) => number().is_some_and(|number| number > *bound),
            Self::Lt(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

/// Requirements that must all hold. The empty selector matches everything; a null one is `None` where it is used.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    /// The selector that `matchLabels` or `nodeSelector` spells.
    pub fn of<K: Into<Name>, V: Into<Name>>(labels: impl IntoIterator<Item = (K, V)>) -> Self {
        let equals = |(key, value): (K, V)| Requirement { key: key.into(), test: Test::In(vec![value.into()]) };
        Self(labels.into_iter().map(equals).collect())
    }

    /// Whether these labels meet every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.test.passes(labels.get(&requirement.key)))
    }
}

/// One term of a required node affinity. Terms that match no node are left out of the model.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    /// `matchExpressions`.
    pub labels: Selector,
    /// `matchFields`, which can only test the node's name.
    pub name: Vec<Test>,
}

impl NodeTerm {
    /// Whether a node with this name and these labels meets the term.
    pub fn matches(&self, name: &Name, labels: &Labels) -> bool {
        self.labels.matches(labels) && self.name.iter().all(|test| test.passes(Some(name)))
    }
}
