//! Taints, and the tolerations that match them.

use std::{fmt, str::FromStr};

use super::Name;

/// A taint.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    /// Its key.
    pub key: Name,
    /// Its value, which may be empty.
    pub value: Name,
    /// What it does to pods that do not tolerate it.
    pub effect: Effect,
}

impl Taint {
    /// The taint `key=value:effect`.
    pub fn new(key: impl Into<Name>, value: impl Into<Name>, effect: Effect) -> Self {
        Self { key: key.into(), value: value.into(), effect }
    }

    /// Reads a taint whose key is given apart from its `VALUE:EFFECT`, as in a tag. The value may be left out.
    pub fn with_key(key: &str, value_and_effect: &str) -> Result<Self, TaintError> {
        let (value, effect) = value_and_effect.rsplit_once(':').unwrap_or(("", value_and_effect));
        Ok(Self::new(key, value, effect.parse()?))
    }
}

/// The text is no taint, or names no effect that we know.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a taint is not KEY=VALUE:EFFECT")]
pub struct TaintError;

/// Reads `KEY=VALUE:EFFECT` or `KEY:EFFECT`, as `kubectl taint` does.
impl FromStr for Taint {
    type Err = TaintError;

    fn from_str(text: &str) -> Result<Self, TaintError> {
        let (pair, effect) = text.rsplit_once(':').ok_or(TaintError)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok(Self::new(key, value, effect.parse()?))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect.as_str())
    }
}

/// The effect of a taint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    /// Keeps new pods off.
    NoSchedule,
    /// Only lowers the node's score.
    PreferNoSchedule,
    /// Keeps new pods off and evicts the others.
    NoExecute,
}

impl FromStr for Effect {
    type Err = TaintError;

    fn from_str(text: &str) -> Result<Self, TaintError> {
        let effects = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];
        effects.into_iter().find(|effect| effect.as_str() == text).ok_or(TaintError)
    }
}

impl Effect {
    /// How Kubernetes spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

/// A toleration. A part that is `None` matches anything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// The taint's key.
    pub key: Option<Name>,
    /// The taint's value; `None` is the operator `Exists`.
    pub value: Option<Name>,
    /// The taint's effect.
    pub effect: Option<Effect>,
}

impl Toleration {
    /// Whether it tolerates this taint.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}

#[test]
fn a_taint_reads_back_as_it_is_displayed() {
    for text in ["team=a:NoSchedule", "example.com/spot:NoExecute", "url=a:b=c:PreferNoSchedule"] {
        assert_eq!(text.parse::<Taint>().unwrap().to_string(), text);
    }
    for text in ["team=a", "team=a:Never", "NoSchedule"] {
        assert_eq!(text.parse::<Taint>(), Err(TaintError), "{text}");
    }
    assert_eq!(Taint::with_key("team", "NoSchedule"), "team:NoSchedule".parse());
}
