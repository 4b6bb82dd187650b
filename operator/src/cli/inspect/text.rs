//! A plan for people. Long lists are cut short; the JSON has them whole.

use std::collections::BTreeMap;

use super::{
    Summary,
    page::{ADDED, ASIDE, PLAIN, Page, REMOVED, TROUBLE},
    summary::{Cost, GroupLine, ScaleDown, ScaleUp},
};
use crate::text::{count, first, money};

/// The most nodes, or kinds of pod, that a section lists.
const SHOWN: usize = 20;
/// The most names on one line.
pub(super) const SHOWN_NAMES: usize = 3;

impl Summary {
    /// The plan as text.
    pub(crate) fn text(&self, colour: bool) -> String {
        let mut page = Page::new(colour);
        let [nodes, pods, groups] = [(self.nodes, "node"), (self.pods, "pod"), (self.groups.len(), "group")]
            .map(|(number, noun)| count(number, noun));
        page.heading(format_args!("Plan for {:.0}: {nodes}, {pods}, {groups}", self.at));
        if !self.groups.is_empty() {
            let titles = ["GROUP", "NODES", "BOUNDS", "PRICE/H", "NEXT NODE"].map(String::from);
            page.table([(ASIDE, titles)].into_iter().chain(self.groups.iter().map(|group| (PLAIN, group_row(group)))));
        }
        self.write_changes(&mut page);
        self.write_unplaced(&mut page);
        self.write_waiting(&mut page);
        self.write_kept(&mut page);
        page.heading(cost(&self.hourly_cost));
        page.text
    }

    fn write_changes(&self, page: &mut Page) {
        if self.scale_up.is_empty() && self.scale_down.is_empty() {
            page.heading("No node would be added or removed");
        }
        if !self.scale_up.is_empty() {
            let nodes: u64 = self.scale_up.iter().map(|up| u64::from(up.to.saturating_sub(up.from))).sum();
            page.heading(format_args!("Add {}", count(nodes, "node")));
            page.table(self.scale_up.iter().map(|up| (ADDED, addition(up))));
        }
        let (now, later): (Vec<_>, Vec<_>) = self.scale_down.iter().partition(|down| down.waits_for.is_none());
        for (nodes, when) in [(now, "now"), (later, "after a wait")] {
            if !nodes.is_empty() {
                page.heading(format_args!("Remove {} {when}", count(nodes.len(), "node")));
                page.table(nodes.iter().take(SHOWN).map(|down| (REMOVED, removal(down))));
                write_rest(page, nodes.len());
            }
        }
    }

    fn write_unplaced(&self, page: &mut Page) {
        if !self.unplaced.is_empty() {
            page.heading(format_args!("{} would stay pending", count(self.unplaced.len(), "pod")));
        }
        let alike: Vec<_> = self.unplaced.chunk_by(|one, other| one.reasons == other.reasons).collect();
        for pods in alike.iter().take(SHOWN) {
            page.line(TROUBLE, format_args!("  {}", first(SHOWN_NAMES, pods.iter().map(|it| &it.pod)).join(", ")));
            for reason in pods.iter().take(1).flat_map(|pod| pod.reasons.iter()) {
                let groups = first(SHOWN_NAMES, &reason.groups).join(", ");
                page.line(
                    PLAIN,
                    format_args!("    {groups}{}{}", if groups.is_empty() { "" } else { ": " }, reason.message),
                );
            }
        }
        write_rest(page, alike.len());
        for (policy, replicas) in &self.headroom_short {
            page.heading(format_args!(
                "Policy {policy} would be short of headroom for {}",
                count(*replicas, "replica")
            ));
        }
    }

    fn write_waiting(&self, page: &mut Page) {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        self.waiting.iter().for_each(|waiting| by_reason.entry(waiting.reason).or_default().push(&waiting.pod));
        if !by_reason.is_empty() {
            page.heading(format_args!("No node is needed yet for {}", count(self.waiting.len(), "pending pod")));
        }
        page.table(by_reason.into_iter().map(|(reason, pods)| {
            let why = match reason {
                "ExistingNode" => "room on a node that is there",
                "StartingNode" => "room on a node that is starting",
                "Delay" => "too young to buy a node for",
                "SchedulingGate" => "held by a scheduling gate",
                _ => "not tried by the scheduler yet",
            };
            (PLAIN, [pods.len().to_string(), why.to_owned(), first(SHOWN_NAMES, pods).join(", ")])
        }));
    }

    fn write_kept(&self, page: &mut Page) {
        let mut by_reason = BTreeMap::new();
        self.kept.iter().for_each(|kept| by_reason.entry(kept.hold.reason).or_insert((0_usize, kept)).0 += 1);
        if !by_reason.is_empty() {
            page.heading(format_args!("Keep {}", count(self.kept.len(), "node")));
        }
        page.table(by_reason.into_iter().map(|(reason, (nodes, one))| {
            let example = format!("{}{}: {}", if nodes > 1 { "such as " } else { "" }, one.node, one.hold.message);
            (PLAIN, [nodes.to_string(), reason.to_owned(), example])
        }));
    }
}

fn write_rest(page: &mut Page, all: usize) {
    if all > SHOWN {
        page.line(ASIDE, format_args!("  and {} more, which -o json lists", all - SHOWN));
    }
}

fn group_row(group: &GroupLine) -> [String; 5] {
    let GroupLine { before, after, min_size, max_size, .. } = group;
    let size = if before == after { before.to_string() } else { format!("{before} -> {after}") };
    let telling = group
        .allocatable
        .iter()
        .filter(|(name, _)| matches!(&name[..], "cpu" | "memory" | "pods") || name.contains('/'));
    let amounts = telling.map(|(name, amount)| format!("{amount} {name}"));
    let next: Vec<_> = group.machine_type.iter().map(ToString::to_string).chain(amounts).collect();
    let next = if next.is_empty() { "unknown".into() } else { next.join(", ") };
    let price = group.hourly_price.map_or_else(|| "unknown".into(), money);
    [group.group.clone(), size, format!("{min_size} to {max_size}"), price, next]
}

fn addition(up: &ScaleUp) -> [String; 3] {
    let why = match up.cause {
        "Minimum" => "to reach its minimum".to_owned(),
        "Headroom" => "for headroom".to_owned(),
        "Replacement" => "to replace a dearer node, which goes once the new one is ready".to_owned(),
        _ => format!("for {}: {}", count(up.pods.len(), "pod"), first(SHOWN_NAMES, &up.pods).join(", ")),
    };
    [up.group.clone(), format!("{} -> {}", up.from, up.to), why]
}

fn removal(down: &ScaleDown) -> [String; 4] {
    let moves =
        if down.pods.is_empty() { String::new() } else { format!(", {} to move", count(down.pods.len(), "pod")) };
    let wait = down.waits_for.as_ref().map(|hold| hold.message.clone()).unwrap_or_default();
    [down.node.to_string(), down.group.clone(), format!("{}{moves}", down.cause), wait]
}

fn cost(cost: &Cost) -> String {
    let Some((before, after)) = cost.before.zip(cost.after) else { return "Cost per hour: unknown".into() };
    let change = format!("{}{}", if after >= before { "+" } else { "" }, money(after - before));
    let rest = match cost.groups_without_price {
        0 => String::new(),
        groups => format!(", not counting {} with no price", count(groups, "group")),
    };
    format!("Cost per hour: {} before, {} after ({change}){rest}", money(before), money(after))
}
