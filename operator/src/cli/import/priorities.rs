//! The priority expander's table: for each priority, patterns for the names of groups.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::text::{entries, scalar};

const CONFIG_MAP: &str = "cluster-autoscaler-priority-expander";
/// The Cluster Autoscaler never chooses a group for a priority below this.
const LOWEST: i32 = -1;
/// What a policy's pattern may compile to.
const MAX_PATTERN_BYTES: usize = 1 << 20;
const CATCH_ALL: [&str; 9] = ["", ".", ".*", ".+", "^.*", "^.+", ".*$", "^.*$", "^.+$"];

pub(super) fn is_config_map(object: &Value) -> bool {
    object["metadata"]["name"].as_str().is_some_and(|name| name.ends_with(CONFIG_MAP))
}

/// The table.
#[derive(Debug)]
pub(super) struct Priorities {
    /// The priorities that some groups have and others not, highest first, each with one pattern for them all.
    pub levels: Vec<(i32, Regex)>,
    /// The priority of every other group.
    pub rest: i32,
}

impl Priorities {
    /// Reads the table from a map, or from the YAML of one.
    pub(super) fn parse(table: &Value) -> Result<Self> {
        let expected = "the priorities must map whole numbers to lists of regular expressions";
        let table: Value = match table.as_str() {
            Some(text) => serde_saphyr::from_str(text).ok().context(expected)?,
            None => table.clone(),
        };
        table.as_object().context(expected)?;
        let mut by_priority = BTreeMap::<i32, Vec<String>>::new();
        for (priority, patterns) in entries(&table).filter(|(_, patterns)| !patterns.is_null()) {
            let patterns = patterns.as_array().and_then(|all| all.iter().map(scalar).collect::<Option<Vec<_>>>());
            let (priority, patterns) = priority.trim().parse::<i32>().ok().zip(patterns).context(expected)?;
            by_priority.entry(priority).or_default().extend(patterns);
        }
        let mut levels = Vec::new();
        for (&priority, patterns) in by_priority.range(LOWEST..).rev().filter(|(_, patterns)| !patterns.is_empty()) {
            if patterns.iter().any(|pattern| CATCH_ALL.contains(&pattern.as_str())) {
                return Ok(Self { levels, rest: priority });
            }
            let pattern = any_of(patterns);
            levels.push((
                priority,
                pattern.with_context(|| format!("priority {priority} has a bad regular expression"))?,
            ));
        }
        // A group that nothing matches loses to every group that something does.
        let rest = levels.last().map_or(0, |(lowest, _)| (lowest - 1).min(0));
        Ok(Self { levels, rest })
    }

    /// A group's priority is that of its highest match.
    pub(super) fn of(&self, name: &str) -> i32 {
        self.levels.iter().find(|(_, pattern)| pattern.is_match(name)).map_or(self.rest, |(priority, _)| *priority)
    }
}

fn any_of(patterns: &[String]) -> Option<Regex> {
    let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build().ok();
    // A flag such as `(?i)` would otherwise reach the alternatives after it.
    let enclose = |pattern: &String| {
        compile(pattern)?;
        Some(if patterns.len() > 1 && pattern.contains("(?") { format!("(?:{pattern})") } else { pattern.clone() })
    };
    compile(&patterns.iter().map(enclose).collect::<Option<Vec<_>>>()?.join("|"))
}
