//! The values that both kinds use.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::schema::{DURATION, at_least_a_second, rule};

/// The pattern of a quantity in the schemas.
pub const QUANTITY_PATTERN: &str = "^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$";

/// A Go-style duration such as `90s` or `1h30m`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = rule(format!("self.matches('{DURATION}')"), "must be a duration such as 90s or 1h30m"))]
#[schemars(extend("maxLength" = 32))]
pub struct Duration(pub String);

impl From<&str> for Duration {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

/// A Kubernetes quantity. `IntOrString` will not do, since its integers end at 2 GiB.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or a string such as \"500m\" or \"8Gi\"")]
pub enum Amount {
    /// Such as `16`.
    Integer(i64),
    /// Such as `8Gi`.
    Text(String),
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 0,
            "maxLength": 32,
            "pattern": QUANTITY_PATTERN,
        })
    }
}

/// Which nodes may go.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Consolidation {
    /// Those with no pod to move.
    Empty,
    /// Also those at or below the threshold.
    Underutilized,
    /// Also those that a cheaper node can replace.
    Replace,
}

/// A limit on the drains at once.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.schedule) == has(self.duration)", "schedule and duration go together"))]
#[schemars(transform = rule("!has(self.timeZone) || has(self.schedule)", "timeZone needs a schedule"))]
pub struct Budget {
    /// How many nodes may be drained at once: a count such as `"5"`, or a share of the managed nodes such as `"10%"`,
    /// rounded up. `"0"` stops drains.
    #[schemars(length(max = 8))]
    #[schemars(transform = rule(
        "self.matches('^([0-9]{1,6}|(100|[0-9]{1,2})%)$')", "must be a count such as 5, or a share from 0% to 100%"
    ))]
    pub nodes: String,
    /// The drains that it limits. Without it, all but those of empty nodes. No budget limits an interruption.
    #[schemars(length(max = 20))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<BudgetReason>,
    /// When the budget starts to apply, as a five-field cron expression. Without it, the budget always applies.
    #[schemars(length(min = 1, max = 128))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// How long the budget applies from each start.
    #[schemars(transform = at_least_a_second)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Duration>,
    /// The schedule's IANA time zone, such as `Europe/Berlin`. Without it, UTC.
    #[schemars(length(min = 1, max = 64))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
}

/// A reason for a drain that a budget can limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BudgetReason {
    /// No pod on the node needs another place.
    Empty,
    /// Its pods fit elsewhere.
    Underutilized,
    /// It has not been ready for `unreadyTime`.
    Unready,
    /// It never became usable.
    NeverUsable,
    /// A cheaper node takes its pods.
    Replaced,
    /// It has a condition that is listed for repair.
    Unhealthy,
    /// It has the annotation `nodetide.io/replace`.
    ReplaceRequested,
    /// It has the annotation `nodetide.io/remove`.
    RemoveRequested,
    /// A schedule has lowered its group's maximum.
    ScheduledMaximum,
    /// Its launch template, image or model is not its group's.
    OutOfDate,
    /// It has reached `maxAge`.
    Expired,
}
