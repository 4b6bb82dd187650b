//! Parses single values. Each function takes the path of its field, for the error.

use std::fmt::Display;

use jiff::SignedDuration;
use nodetide_core::{
    model::{
        Name,
        units::{Quantity, parse_duration},
    },
    settings::{NodeCount, schedule::Window},
};
use nodetide_crds::{Amount, Budget, Duration};

/// A field that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {problem}")]
pub(super) struct FieldError {
    path: String,
    problem: String,
}

pub(super) type FieldResult<T> = Result<T, FieldError>;

impl FieldError {
    pub(super) fn new(path: &str, problem: impl Display) -> Self {
        Self { path: path.to_owned(), problem: problem.to_string() }
    }
}

pub(super) fn require(holds: bool, path: &str, problem: impl Display) -> FieldResult<()> {
    if holds { Ok(()) } else { Err(FieldError::new(path, problem)) }
}

/// An amount of money, which is never negative.
pub(super) fn money(path: &str, text: &str) -> FieldResult<f64> {
    let amount = text.parse().ok().filter(|amount: &f64| amount.is_finite() && amount.is_sign_positive());
    amount.ok_or_else(|| FieldError::new(path, format!("{text:?} is not a plain number such as 0.192")))
}

pub(super) fn duration(path: &str, value: &Duration) -> FieldResult<SignedDuration> {
    parse_duration(&value.0).map_err(|error| FieldError::new(path, error))
}

/// A duration of at least a second.
pub(super) fn interval(path: &str, value: &Duration) -> FieldResult<SignedDuration> {
    let parsed = duration(path, value)?;
    require(parsed.as_secs() >= 1, path, "must be at least 1s")?;
    Ok(parsed)
}

pub(super) fn share(path: &str, value: f64) -> FieldResult<f64> {
    require((0.0..=1.0).contains(&value), path, "must be from 0 to 1")?;
    Ok(value)
}

pub(super) fn names(texts: &[String]) -> Vec<Name> {
    texts.iter().map(|text| text.as_str().into()).collect()
}

pub(super) fn amount(path: &str, resource: &str, amount: &Amount) -> FieldResult<i64> {
    let quantity = amount.to_string().parse::<Quantity>();
    Ok(quantity.map_err(|error| FieldError::new(&format!("{path}.{resource}"), error))?.amount_of(resource))
}

pub(super) fn window(path: &str, schedule: &str, length: &Duration, time_zone: Option<&str>) -> FieldResult<Window> {
    let length = interval(&format!("{path}.duration"), length)?;
    Window::new(schedule, length, time_zone).map_err(|error| FieldError::new(path, error))
}

pub(super) fn budget_nodes(path: &str, budget: &Budget) -> FieldResult<NodeCount> {
    let nodes = match budget.nodes.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(NodeCount::Percent),
        None => budget.nodes.parse().ok().map(NodeCount::Exactly),
    };
    let problem = "must be a count such as 5, or a share from 0% to 100%";
    nodes.ok_or_else(|| FieldError::new(&format!("{path}.nodes"), problem))
}

pub(super) fn budget_window(path: &str, budget: &Budget) -> FieldResult<Option<Window>> {
    optional_window(path, budget.schedule.as_deref(), budget.duration.as_ref(), budget.time_zone.as_deref())
}

/// The window of something that applies at all times unless it has a schedule.
pub(super) fn optional_window(
    path: &str,
    schedule: Option<&str>,
    length: Option<&Duration>,
    time_zone: Option<&str>,
) -> FieldResult<Option<Window>> {
    match (schedule, length, time_zone) {
        (Some(schedule), Some(length), time_zone) => window(path, schedule, length, time_zone).map(Some),
        (None, None, None) => Ok(None),
        (None, None, Some(_)) => Err(FieldError::new(path, "timeZone needs a schedule")),
        _ => Err(FieldError::new(path, "schedule and duration go together")),
    }
}
