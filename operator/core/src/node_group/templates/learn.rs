//! Learns a group's next node from its newest real ones.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::{
    Difference, Learned,
    declared::has_size,
    digest,
    evidence::{self, SAMPLES, is_taint},
    mixed,
    next_node::next_node,
    promise::Promise,
    sample::Sample,
};
use crate::{
    cluster::Cluster,
    model::{DRAINING_TAINT, INSTANCE_TYPE_LABEL, Name, Node, Taint, ZONE_LABEL},
    node_group::{Group, MemberState},
    settings::Config,
};

/// The most nodes that are compared with the cluster before every plan, in a group of many machine types.
const MOST_SAMPLES: usize = 12;

/// The nodes that a group is learned from, kept to tell when they change.
#[derive(Debug, Default)]
pub(super) struct Study {
    /// The usable nodes that the samples were picked from; `None` before the first look.
    ready: Option<Vec<Name>>,
    /// Newest first.
    samples: Vec<Sample>,
    /// The digests of the declared node.
    declared: Option<String>,
    /// Nodes up to this age were launched from an earlier declaration, and teach nothing.
    outdated_until: Option<Timestamp>,
    /// The same may be true of nodes up to this age, which were there before the first look.
    found_until: Option<Timestamp>,
    /// Whether nodes that are still there show all that the lesson says.
    pub is_borne_out: bool,
}

fn ready_nodes(group: &Group) -> impl Iterator<Item = &Name> {
    group.members.iter().filter(|member| member.state == MemberState::Ready).filter_map(|member| member.node.as_ref())
}

impl Study {
    /// Whether the group's nodes have changed since the last conclusion.
    pub(super) fn is_outdated(&self, group: &Group, cluster: &Cluster) -> bool {
        !self.ready.as_ref().is_some_and(|ready| ready.iter().eq(ready_nodes(group)))
            || !self.samples.iter().all(|sample| sample.is_current(group, cluster))
    }

    /// The newest node that teaches.
    pub(super) fn newest(&self) -> Option<&Name> {
        self.samples.first().map(|sample| &sample.node.name)
    }

    /// What is known of the group now, given what was known before.
    pub(super) fn conclude(
        &mut self,
        group: &Group,
        cluster: &Cluster,
        config: &Config,
        before: Option<Learned>,
        now: Timestamp,
    ) -> Option<Learned> {
        let before = self.still_valid(group, cluster, config, before);
        self.pick_samples(group, cluster, config);
        self.is_borne_out = false;
        let declared = self.declared.clone().unwrap_or_default();
        let Some(newest) = self.samples.first().map(|sample| sample.node.created) else {
            return before.map(|before| Learned { declared, ..without_nodes(before, group, config) });
        };
        // The nodes cannot be compared with a declaration that was whole and is not now, so only a new one is news.
        let is_in_part = !group.description.failed_lookups.is_empty() && digest::was_whole(&declared);
        if let Some(before) = before.as_ref().filter(|before| is_in_part && before.newest >= Some(newest)) {
            self.is_borne_out = true;
            return Some(Learned { declared, ..before.clone() });
        }

        let promise = Promise::new(group, before.as_ref(), config);
        let evidence = evidence::weigh(&self.samples, before.as_ref(), &promise, now);
        self.is_borne_out = evidence.confirmed.iter().all(|difference| self.bears_out(difference, &promise));
        let same = before.as_ref().filter(|before| before.confirmed == evidence.confirmed);
        Some(Learned {
            node: next_node(&self.samples, &promise, &evidence),
            declared,
            newest: Some(evidence.newest),
            retest_at: same.and_then(|before| before.retest_at),
            retests: same.map_or(0, |before| before.retests),
            confirmed: evidence.confirmed,
            suspected: evidence.suspected,
        })
    }

    /// Takes the newest nodes and, in a group of several types, the newest of each other type.
    fn pick_samples(&mut self, group: &Group, cluster: &Cluster, config: &Config) {
        let nodes = ready_nodes(group).filter_map(|name| cluster.node(name));
        let mut nodes: Vec<_> = nodes.filter(|node| self.teaches(node, group)).collect();
        nodes.sort_by_key(|node| (Reverse(node.created), &node.name));
        self.samples.clear();
        for node in nodes {
            if self.samples.len() == if group.description.mixes_types { MOST_SAMPLES } else { SAMPLES } {
                break;
            }
            let machine_type = node.labels.value(INSTANCE_TYPE_LABEL);
            if self.samples.len() < SAMPLES || self.samples.iter().all(|it| it.machine_type() != machine_type) {
                self.samples.push(Sample::new(node, group, cluster, config));
            }
        }
        if self.ready.replace(ready_nodes(group).cloned().collect()).is_none() {
            self.found_until = self.samples.first().map(|sample| sample.node.created);
        }
    }

    fn teaches(&self, node: &Node, group: &Group) -> bool {
        // A node of another type than the declared one may be left from an earlier launch template. If we bought it
        // ourselves, it shows what the group really launches.
        let declared_type = group.description.template.labels.value(INSTANCE_TYPE_LABEL);
        let types = node.labels.value(INSTANCE_TYPE_LABEL).zip(declared_type);
        let typical = group.description.mixes_types
            || types.is_none_or(|(real, declared)| real.eq_ignore_ascii_case(declared))
            || group.last_increase.is_some_and(|increase| node.created.as_second() >= increase.as_second());
        typical
            && self.outdated_until.is_none_or(|until| node.created > until)
            && node.allocatable.cpu > 0
            && node.taint(DRAINING_TAINT).is_none()
    }

    /// Whether a node that is still there differs in this way. One that we did not see come up may lack a label or a
    /// resource only because that was declared later.
    fn bears_out(&self, difference: &Difference, promise: &Promise) -> bool {
        let mut witnesses =
            self.samples.iter().filter(|it| is_taint(difference) || Some(it.node.created) > self.found_until);
        witnesses.any(|sample| promise.differences(&sample.shown).contains(difference))
    }

    /// What was learned before, unless the declared node has changed since.
    fn still_valid(
        &mut self,
        group: &Group,
        cluster: &Cluster,
        config: &Config,
        before: Option<Learned>,
    ) -> Option<Learned> {
        let stored = self.declared.take().or_else(|| before.as_ref().map(|before| before.declared.clone()));
        let (declared, changed) = digest::follow(&stored.unwrap_or_default(), &group.description);
        self.declared = Some(declared);
        // An early release stored this lesson. It described the same group in other words, so its digest proves little.
        if let Some(mut lesson) = before.clone().filter(|before| before.newest.is_none()) {
            if !changed {
                self.declared = Some(digest::follow("", &group.description).0);
                return Some(lesson);
            }
            let promise = Promise::new(group, None, config);
            let zone = promise.declared.labels.value(ZONE_LABEL);
            if promise.other_resources(&lesson.node).is_empty() && lesson.node.labels.value(ZONE_LABEL) == zone {
                let labels = promise.declared.labels.iter().map(|(key, value)| (key.clone(), value.clone()));
                lesson.node.labels = lesson.node.labels.with(labels);
                lesson.node.taints.extend(promise.declared.taints);
                lesson.node.taints.sort();
                lesson.node.taints.dedup();
                return Some(lesson);
            }
        }
        if !changed {
            return before;
        }
        let nodes = group.members.iter().filter_map(|member| cluster.node(member.node.as_ref()?));
        self.outdated_until = nodes.map(|node| node.created).max();
        None
    }
}

/// The lesson of a group that has no node to teach.
fn without_nodes(mut lesson: Learned, group: &Group, config: &Config) -> Learned {
    if !has_size(&group.description.template) {
        return lesson;
    }
    let promise = Promise::new(group, None, config);
    // One that an early release stored counts as the word of one node.
    if lesson.newest.is_none() {
        lesson.newest = Some(Timestamp::UNIX_EPOCH);
        lesson.suspected = promise.differences(&lesson.node);
        lesson.suspected.retain(|difference| !difference.is_promised_by(&group.policy.template));
        if group.description.mixes_types {
            mixed::keep_what_all_types_have(&mut lesson.node, &[], &promise);
        }
    }
    // A look-up may have answered only after the last node went, and declare what that node alone could not teach.
    if !digest::was_whole(&lesson.declared) {
        let unseen = promise.declared.taints.into_iter().filter(|taint| !lesson.node.taints.contains(taint));
        let is_disproved = |taint: &Taint| lesson.confirmed.contains(&Difference::Taint(taint.key.clone()));
        let unseen: Vec<_> = unseen.filter(|taint| !is_disproved(taint)).collect();
        lesson.node.taints.extend(unseen);
        lesson.node.taints.sort();
    }
    lesson
}
