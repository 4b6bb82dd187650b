//! What each group's next node will be, and which groups are alike.
//!
//! A group's template is learned from its own nodes, else borrowed from a like group's, else as the cloud declares it.
//! This runs before every plan, so it works only on the groups whose description, policy or nodes have changed.

mod awaited;
mod declared;
mod digest;
mod evidence;
mod learn;
mod mixed;
mod next_node;
mod promise;
mod remembered;
mod retest;
mod sample;
mod similar;
mod taints;
mod usable;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use awaited::is_awaited;
use jiff::Timestamp;
pub use taints::is_temporary;
pub use usable::lacking;

use self::{learn::Study, promise::Promise, remembered::Remembered, similar::Profile};
use crate::{
    cloud::{Description, GroupId},
    cluster::Cluster,
    model::{NodeTemplate, Resources},
    node_group::{Difference, Group, Learned, NodeGroups, Similarity, Template, TemplateSource},
    settings::{Config, Policy},
};

/// Works out templates and similarity, and remembers what it has learned.
#[derive(Debug, Default)]
pub struct Templates {
    learned: BTreeMap<GroupId, Learned>,
    remembered: BTreeMap<GroupId, Remembered>,
    /// The groups of the last fleet, in its order.
    known: Vec<Known>,
    config: Option<Config>,
}

/// What was last worked out for a group, and from what.
#[derive(Debug)]
struct Known {
    id: GroupId,
    description: Arc<Description>,
    policy: Arc<Policy>,
    study: Study,
    /// Whether the last plan was offered the declared node, to test the lesson.
    is_retested: bool,
    template: Option<Template>,
    similarity: Similarity,
}

impl Templates {
    /// Takes back what was learned before a restart.
    pub fn restore(&mut self, group: GroupId, learned: Learned) {
        self.learned.insert(group, learned);
        self.config = None;
    }

    /// Takes back what the cloud declared before a restart, in case a look-up fails after it.
    pub fn restore_declared(&mut self, group: GroupId, node: NodeTemplate) {
        self.remembered.insert(group, Remembered::new(node));
    }

    /// A group's next node as it was last worked out.
    pub(crate) fn last(&self, group: &GroupId) -> Option<&NodeTemplate> {
        let at = self.known.binary_search_by(|known| known.id.cmp(group)).ok()?;
        Some(&self.known[at].template.as_ref()?.node)
    }

    /// The capacity of the next node of a group that is missing from the fleet, as far as it is known.
    pub(crate) fn capacity(&self, id: &GroupId, declared: Option<&NodeTemplate>, policy: Option<&Policy>) -> Resources {
        let learned = self.learned.get(id).map(|lesson| &lesson.node);
        let remembered = self.remembered.get(id).map(Remembered::node);
        let node = learned.or(declared).or(remembered).cloned().unwrap_or_default();
        match policy {
            Some(policy) => declared::overridden(node, &policy.template, &[]).capacity,
            None => node.capacity,
        }
    }

    /// What is worth keeping for a restart.
    pub fn learned(&self, group: &GroupId) -> Option<&Learned> {
        self.learned.get(group)
    }

    /// Forgets every group but these. A group that is merely missing from a fleet is remembered.
    pub fn retain(&mut self, mut keep: impl FnMut(&GroupId) -> bool) {
        self.learned.retain(|group, _| keep(group));
        self.remembered.retain(|group, _| keep(group));
    }

    /// Learns from the fleet's nodes, then fills in each group's `template` and `similarity`.
    pub fn resolve(&mut self, node_groups: &mut NodeGroups, cluster: &Cluster, config: &Config, now: Timestamp) {
        let reconfigured = self.config.as_ref() != Some(config);
        if reconfigured {
            self.config = Some(config.clone());
        }
        let mut changed = self.follow(node_groups) || reconfigured;
        for (known, group) in self.known.iter_mut().zip(&node_groups.groups) {
            if let Some(lesson) = self.learned.get_mut(&group.id) {
                reconsider(lesson, known, group);
            }
            let redeclared = reconfigured | adopt(&mut known.description, &group.description);
            let redeclared = redeclared | adopt(&mut known.policy, &group.policy);
            changed |= redeclared;
            if redeclared || known.study.is_outdated(group, cluster) {
                let before = self.learned.remove(&group.id);
                let after = known.study.conclude(group, cluster, config, before.clone(), now);
                changed |= after.as_ref().map(Learned::for_plans) != before.as_ref().map(Learned::for_plans);
                self.learned.extend(after.map(|learned| (group.id.clone(), learned)));
            }
            if self.remembered.get_mut(&group.id).is_some_and(|old| !old.is_needed(&group.description, now)) {
                self.remembered.remove(&group.id);
                changed = true;
            }
        }
        if changed {
            self.derive(&node_groups.groups, config);
        }
        for (known, group) in self.known.iter().zip(&mut node_groups.groups) {
            group.template.clone_from(&known.template);
            group.similarity.clone_from(&known.similarity);
        }
        self.offer_retests(node_groups, cluster, config, now);
    }

    /// Puts the declared node in the place of each lesson that is due to be tested and keeps a waiting pod off.
    fn offer_retests(&mut self, node_groups: &mut NodeGroups, cluster: &Cluster, config: &Config, now: Timestamp) {
        let mut waiting = None;
        for (known, group) in self.known.iter_mut().zip(&mut node_groups.groups) {
            let was_offered = std::mem::take(&mut known.is_retested);
            let Some(lesson) = self.learned.get_mut(&group.id) else { continue };
            // A node that was bought in vain may be an odd one, or be left from before the cause was mended.
            let is_vain = known.study.newest().is_some_and(|node| node_groups.restrictions.vain_nodes.contains(node));
            if known.study.is_borne_out && !is_vain {
                lesson.retest_at = None;
            } else if retest::is_due(lesson, group, was_offered, now)
                && let Some(learned) = &group.template
            {
                let hoped = retest::hoped_for(Promise::new(group, Some(lesson), config).declared, &lesson.node);
                let node = finished(hoped, &group.policy, &[], config);
                let pods = waiting.get_or_insert_with(|| retest::waiting(cluster));
                if retest::keeps_off(pods, &learned.node, &node, group, cluster) {
                    group.template = Some(Template { node, source: TemplateSource::Retest });
                    known.is_retested = true;
                }
            }
        }
    }

    /// Lines `known` up with the fleet, and says whether any group came or went.
    fn follow(&mut self, node_groups: &NodeGroups) -> bool {
        if self.known.iter().map(|known| &known.id).eq(node_groups.groups.iter().map(|group| &group.id)) {
            return false;
        }
        let mut before: BTreeMap<_, _> = self.known.drain(..).map(|known| (known.id.clone(), known)).collect();
        self.known.extend(node_groups.groups.iter().map(|group| {
            before.remove(&group.id).unwrap_or_else(|| Known {
                id: group.id.clone(),
                description: group.description.clone(),
                policy: group.policy.clone(),
                study: Study::default(),
                is_retested: false,
                template: None,
                similarity: Similarity::default(),
            })
        }));
        true
    }

    fn derive(&mut self, groups: &[Group], config: &Config) {
        let learned: Vec<_> = groups.iter().map(|group| Some(&self.learned.get(&group.id)?.node)).collect();
        let profiles: Vec<_> =
            groups.iter().zip(&learned).map(|(group, learned)| Profile::new(group, *learned, config)).collect();
        let similarities = similar::similarities(&profiles, config);
        for (at, (known, similarity)) in self.known.iter_mut().zip(similarities).enumerate() {
            let borrowed = || {
                let mut lenders = profiles.iter().zip(&learned).filter_map(|(other, node)| Some((other, (*node)?)));
                let (lender, node) = lenders.find(|(lender, _)| {
                    profiles[at].is_alike(lender) && !self.learned[&lender.group.id].is_resized()
                })?;
                Some((profiles[at].borrow(lender, node), TemplateSource::Borrowed(lender.group.id.clone())))
            };
            let own = learned[at].map(|node| (node.clone(), TemplateSource::Learned));
            let declared =
                |description| (declared::estimated(description, &known.policy.template), TemplateSource::Declared);
            // A group that is known only in part may look like another that it is not, so this comes before borrowing.
            let completed = self.remembered.get(&known.id).and_then(|old| old.complete(&known.description));
            let (node, source) = own
                .or_else(|| completed.as_ref().map(declared))
                .or_else(borrowed)
                .unwrap_or_else(|| declared(&known.description));
            let disproved = self.learned.get(&known.id).map_or(&[][..], |lesson| &lesson.confirmed);
            let node = finished(node, &known.policy, disproved, config);
            known.template = declared::has_size(&node).then_some(Template { node, source });
            known.similarity = similarity;
        }
    }
}

/// The node that plans use: with the policy's word on top, and without temporary taints, whoever declared them.
fn finished(node: NodeTemplate, policy: &Policy, disproved: &[Difference], config: &Config) -> NodeTemplate {
    let mut node = declared::overridden(node, &policy.template, disproved);
    node.taints.retain(|taint| !is_temporary(&taint.key, config));
    node
}

/// Lets a policy whose template was edited have its word again, since no node has yet disproved the new one.
fn reconsider(lesson: &mut Learned, known: &Known, group: &Group) {
    if !Arc::ptr_eq(&known.policy, &group.policy) && known.policy.template != group.policy.template {
        lesson.confirmed.retain(|difference| !difference.is_promised_by(&group.policy.template));
        lesson.suspected.retain(|difference| !difference.is_promised_by(&group.policy.template));
    }
}

/// Takes on the newer value, so that the next comparison is by address, and says whether it differs.
fn adopt<T: PartialEq>(held: &mut Arc<T>, newer: &Arc<T>) -> bool {
    if Arc::ptr_eq(held, newer) {
        return false;
    }
    std::mem::replace(held, newer.clone()) != *newer
}
