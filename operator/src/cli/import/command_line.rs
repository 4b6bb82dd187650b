//! Reads a container's command and arguments into flags, through a shell script if there is one.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::Value;

use super::{
    environment::Environment,
    flags::{self, Type, Verdict},
    notes::{Kind, Notes},
    text::{boolean, close_up_gaps, has_gap, items, pattern, scalar},
};

static COMMAND_OUTPUT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\([^)]*[^)\w][^)]*\)|`[^`]*`"));
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\w+)=(.*)$"));
static REDIRECTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[0-9&]?>"));
static LONE_VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\$(\w+|\{[^}]*\})$"));
static FLAG_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-z][a-z0-9.-]{0,79}$"));

/// One use of a flag.
#[derive(Debug, Clone)]
pub(super) struct Flag {
    /// Its name, without dashes in front.
    pub name: String,
    /// `None` for a bare flag.
    pub value: Option<String>,
}

/// The container's flags, in order. A script's assignments are added to the environment.
pub(super) fn read(container: &Value, environment: &mut Environment, notes: &mut Notes) -> Result<Vec<Flag>> {
    let words = items(&container["command"]).iter().chain(items(&container["args"])).filter_map(scalar);
    let mut words: Vec<_> = words.map(|word| environment.expand(&word)).collect();
    if let Some([script, parameters @ ..]) = script(&words) {
        words = autoscaler_in(script, parameters.get(1..).unwrap_or_default(), environment)?;
    }
    Ok(parse(after_program(&words), notes))
}

/// What follows `sh -c`.
fn script(words: &[String]) -> Option<&[String]> {
    let shell = words.iter().position(|word| matches!(file_name(word), "sh" | "bash" | "ash" | "dash" | "zsh"))?;
    let is_dash_c = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let rest = &words[shell..];
    let rest = &rest[rest.iter().position(is_dash_c)?..];
    Some(&rest[rest.iter().position(|word| !word.starts_with('-'))?..])
}

/// The words of that command in a script which has the most of the Cluster Autoscaler's flags.
fn autoscaler_in(script: &str, parameters: &[String], environment: &mut Environment) -> Result<Vec<String>> {
    let script = close_up_gaps(&script.replace("\r\n", "\n").replace("\\\n", ""));
    let script = COMMAND_OUTPUT.replace_all(&script, "<output>");
    let mut commands = Vec::new();
    for (at, line) in script.lines().enumerate() {
        let words = shlex::split(line).with_context(|| format!("line {} of its script has an open quote", at + 1))?;
        let ends_command = |word: &String| word.ends_with(';') || matches!(word.as_str(), "&&" | "||" | "|" | "&");
        for command in words.split_inclusive(ends_command) {
            commands.push(evaluate(command, parameters, environment));
        }
    }
    let is_known = |word: &&String| split(word).is_some_and(|flag| flags::verdict(&flag.name).is_some());
    Ok(commands.into_iter().max_by_key(|words| words.iter().filter(is_known).count()).unwrap_or_default())
}

/// Expands one command's words, and carries out the assignments that it starts with.
fn evaluate(command: &[String], parameters: &[String], environment: &mut Environment) -> Vec<String> {
    let mut words = Vec::new();
    let command = command.iter().map(|word| word.trim_end_matches([';', '&', '|'])).filter(|word| !word.is_empty());
    for word in command.take_while(|word| !REDIRECTION.is_match(word)) {
        let expanded = environment.expand_as_shell(word);
        match ASSIGNMENT.captures(&expanded).filter(|_| words.is_empty()) {
            Some(assignment) => environment.set(&assignment[1], Some(assignment[2].to_owned())),
            None if words.is_empty() && matches!(word, "export" | "env" | "exec") => {}
            None if matches!(word, "$@" | "${@}" | "$*") => words.extend_from_slice(parameters),
            None if LONE_VARIABLE.is_match(word) => words.extend(expanded.split_whitespace().map(str::to_owned)),
            None => words.push(expanded.clone()),
        }
    }
    words
}

/// Leaves out the program, and any wrapper with flags of its own in front of it.
fn after_program(words: &[String]) -> &[String] {
    let is_program = |at: &usize| {
        let before = at.checked_sub(1).and_then(|before| split(&words[before]));
        let is_value = before.is_some_and(|flag| flag.value.is_none());
        !is_value && !words[*at].starts_with('-') && file_name(&words[*at]) == "cluster-autoscaler"
    };
    let program = (0..words.len()).find(is_program).map(|at| at + 1);
    &words[program.unwrap_or(usize::from(words.first().is_some_and(|word| !word.starts_with('-'))))..]
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn parse(words: &[String], notes: &mut Notes) -> Vec<Flag> {
    let mut flags = Vec::new();
    let mut words = words.iter().zip(1..).peekable();
    while let Some((word, position)) = words.next() {
        let Some(mut flag) = split(word) else {
            if has_gap(word) {
                notes.add(Kind::Missing, &format!("argument {position}"), "it is a placeholder; fill it in the file");
            } else if !matches!(word.as_str(), "" | "--") {
                notes.add(Kind::NotSupported, &format!("argument {position}"), "neither a flag nor a flag's value");
            }
            continue;
        };
        if flag.value.is_none() {
            if matches!(flags::verdict(&flag.name), Some(Verdict::Field(Type::Switch, _))) {
                if words.next_if(|(next, _)| boolean(next).is_some()).and_then(|(next, _)| boolean(next)) == Some(false)
                {
                    let remark = "true, since the Cluster Autoscaler ignores a switch's value unless = joins the two";
                    notes.flag(Kind::Assumed, &flag.name, remark);
                }
            } else {
                flag.value = words.next_if(|(next, _)| is_value(next)).map(|(next, _)| next.clone());
            }
        }
        flags.push(flag);
    }
    flags
}

/// A value can start with a dash. Taken for an unknown flag, a secret one would be shown.
fn is_value(word: &str) -> bool {
    !word.starts_with("--") && split(word).is_none_or(|flag| flags::verdict(&flag.name).is_none())
}

fn split(word: &str) -> Option<Flag> {
    let word = word.strip_prefix("--").or(word.strip_prefix('-'))?;
    let (name, value) = match word.split_once(['=', ' ']) {
        Some((name, value)) => (name, Some(value.trim().trim_matches(['"', '\'']).to_owned())),
        None => (word, None),
    };
    // The Cluster Autoscaler takes an underscore for a dash.
    let name = name.replace('_', "-");
    FLAG_NAME.is_match(&name).then_some(Flag { name, value })
}
