//! Finds the members without a ready Node that some other Node could be running on.
//!
//! Such a member is neither drained nor terminated, and status says why. This check uses the watch, so that it can run
//! at every step. It is repeated on a fresh list before any termination.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Gate, RECHECK_AFTER, identity::InstanceMatcher};
use crate::{
    cloud::GroupReading,
    cluster::Cluster,
    model::Name,
    node_group::{Group, MemberState, NodeGroups, ledger::Ledger},
};

/// A member that must be left alone.
pub(crate) struct MemberInDoubt {
    /// Its index in [`Group::members`].
    pub index: usize,
    pub why: Name,
}

/// The results of recent checks, by instance uid.
#[derive(Debug, Default)]
pub(super) struct DoubtCache(BTreeMap<Name, CachedCheck>);

#[derive(Debug)]
struct CachedCheck {
    doubt: Option<Name>,
    expires_at: Timestamp,
}

impl DoubtCache {
    pub fn insert(&mut self, uid: Name, doubt: Option<Name>, now: Timestamp) {
        self.0.insert(uid, CachedCheck { doubt, expires_at: now + RECHECK_AFTER });
    }

    pub fn is_in_doubt(&self, uid: &Name) -> bool {
        self.0.get(uid).is_some_and(|check| check.doubt.is_some())
    }
}

impl Gate {
    pub fn members_in_doubt(
        &mut self,
        group: &Group,
        ledger: &Ledger,
        reading: &GroupReading,
        node_groups: &NodeGroups,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Vec<MemberInDoubt> {
        self.doubts.0.retain(|_, check| now < check.expires_at);
        let mut in_doubt = Vec::new();
        for (index, member) in group.members.iter().enumerate() {
            if !matches!(member.state, MemberState::Stuck | MemberState::Unready) || member.hold.is_some() {
                continue;
            }
            let node = member.node.as_ref().and_then(|name| cluster.node(name));
            if node.is_some_and(|node| node.ready) {
                continue;
            }
            let Some(instance) = reading.instances.iter().find(|listed| listed.uid == member.instance) else {
                continue;
            };
            let doubt = if let Some(check) = self.doubts.0.get(&instance.uid) {
                check.doubt.clone()
            } else {
                let matcher = InstanceMatcher::new(instance, node, group, &self.inspector, ledger);
                let doubt = matcher.find_doubt(cluster.nodes(), node_groups, cluster, now);
                // What the cloud knows of the instance may settle a doubt, so none is cached until it has been asked.
                if doubt.is_none() || self.inspector.ensure_identified(&instance.id) {
                    self.doubts.insert(instance.uid.clone(), doubt.clone(), now);
                }
                doubt
            };
            if let Some(why) = doubt {
                in_doubt.push(MemberInDoubt { index, why });
            }
        }
        in_doubt
    }
}
