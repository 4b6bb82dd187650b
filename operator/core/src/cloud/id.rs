//! How groups and calls are named, and how groups are selected.

use std::{cmp::Ordering, collections::BTreeMap, fmt, str::FromStr};

use regex::Regex;

use crate::model::Name;

/// The part of a cloud that one listing covers, such as a region: the cloud's name, a slash and the place.
/// It keeps its spelling, but compares without regard to case.
#[derive(Clone)]
pub struct Scope {
    spelled: Name,
    folded: Name,
}

impl Scope {
    /// The scope `cloud/place`. The place may hold slashes of its own.
    pub fn new(cloud: &str, place: &str) -> Self {
        let spelled = format!("{cloud}/{place}");
        Self { folded: spelled.to_lowercase().into(), spelled: spelled.into() }
    }

    /// The cloud's name.
    pub fn cloud(&self) -> &str {
        self.spelled.split_once('/').map_or("", |(cloud, _)| cloud)
    }

    /// The place in that cloud.
    pub fn place(&self) -> &str {
        self.spelled.split_once('/').map_or("", |(_, place)| place)
    }
}

impl PartialEq for Scope {
    fn eq(&self, other: &Self) -> bool {
        self.folded == other.folded
    }
}

impl Eq for Scope {}

impl std::hash::Hash for Scope {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.folded.hash(state);
    }
}

impl Ord for Scope {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded.cmp(&other.folded)
    }
}

impl PartialOrd for Scope {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.spelled, f)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled)
    }
}

/// Names a group, and is written `SCOPE/NAME`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId {
    /// Where it is.
    pub scope: Scope,
    /// Its name, as the cloud spells it. It may hold slashes.
    pub name: Name,
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.scope, self.name)
    }
}

impl FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (cloud, place) = text.split_once('/').ok_or_else(|| format!("{text:?} is not CLOUD/PLACE"))?;
        Ok(Self::new(cloud, place))
    }
}

/// Selects groups in a scope: those that are named, and those that have the tags and fit the pattern.
#[derive(Debug, Clone, Default)]
pub struct GroupSelector {
    /// Groups by name.
    pub names: Vec<Name>,
    /// Tags that must all be there. An empty value matches any.
    pub tags: BTreeMap<String, String>,
    /// Narrows the tag matches.
    pub pattern: Option<Regex>,
    /// Whether this cloud compares names and tag keys without regard to case.
    pub ignore_case: bool,
}

/// How a selector matched a group. When policies compete, the greater wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MatchedBy {
    /// By tags alone.
    Tags,
    /// By tags and a pattern.
    Pattern,
    /// By name.
    Name,
}

impl GroupSelector {
    /// Whether two names or tag keys are the same in this cloud.
    pub fn same(&self, one: &str, other: &str) -> bool {
        if self.ignore_case { one.eq_ignore_ascii_case(other) } else { one == other }
    }

    /// How a group with this name and these tags is selected, if it is.
    pub fn matches(&self, name: &str, tags: &BTreeMap<String, String>) -> Option<MatchedBy> {
        if self.names.iter().any(|wanted| self.same(wanted, name)) {
            return Some(MatchedBy::Name);
        }
        let has = |(key, value): (&String, &String)| {
            tags.iter().any(|(k, v)| self.same(k, key) && (value.is_empty() || v == value))
        };
        if self.tags.is_empty() || !self.tags.iter().all(has) {
            return None;
        }
        match &self.pattern {
            Some(pattern) => pattern.is_match(name).then_some(MatchedBy::Pattern),
            None => Some(MatchedBy::Tags),
        }
    }
}

impl PartialEq for GroupSelector {
    fn eq(&self, other: &Self) -> bool {
        (&self.names, &self.tags, self.ignore_case) == (&other.names, &other.tags, other.ignore_case)
            && self.pattern.as_ref().map(Regex::as_str) == other.pattern.as_ref().map(Regex::as_str)
    }
}

/// Pairs a cloud's reply with its call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);
