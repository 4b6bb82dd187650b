//! The one gate. Every write that can end an instance needs a [`Clearance`], and only this module can make one.
//!
//! A clearance rests on fresh, positive evidence, and doubt keeps the instance.
//!
//! | Write | Cleared when |
//! |---|---|
//! | A termination, first or repeated | `screen` passes it, and the API server itself has just shown the same (`second_look`) |
//! | A withdrawal | a read shows every instance protected, and a fresh list has no Node that could be a latecomer |
//! | Any other size, or a decrement | the other instances are protected, unless the write is conditional |
//! | The end of our protection | no write of ours can have left a surplus, or still can |
//!
//! Terminations and withdrawals also wait out a halt, and an upgrade of their group (`inspector`).

mod evidence;
mod identity;
mod inspector;
mod latecomers;
mod screen;
mod second_look;

use std::{collections::BTreeMap, ops::Deref};

pub(crate) use evidence::Evidence;
use evidence::Finding;
use identity::Subject;
use inspector::Inspector;
pub(crate) use inspector::Interest;
use jiff::{SignedDuration, Timestamp};

use super::{
    context::Context,
    intent::{Intent, Purpose},
    writes::sending::Stored,
};
use crate::{
    actuator::calls::{CloudCall, ClusterCall, NewSize, Termination},
    cloud::{GroupReading, Instance},
    cluster::Cluster,
    model::{Name, Node},
    node_group::{
        Group, MemberState, NodeGroups, Upgrade,
        ledger::{Ledger, SURPLUS_WATCH},
    },
    plan::Removal,
};

/// How long a verdict on an instance stands. Each costs a pass over the nodes, and a refusal may cost a list of them.
const VERDICT_KEEPS: SignedDuration = SignedDuration::from_secs(30);

/// A write that the gate has allowed. Nothing else can make one.
#[derive(Debug, Clone, PartialEq)]
pub struct Clearance<T>(T);

impl<T> Deref for Clearance<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The gate's answer.
#[derive(Debug)]
pub(crate) enum Decision {
    /// Make this call.
    Send(CloudCall),
    /// These instances must be protected first.
    Protect(Vec<Name>),
    /// The cloud must first be asked whether it is upgrading the group.
    Inspect,
    /// These calls to the API server must be answered first.
    Look(Vec<ClusterCall>),
    /// Not now. A reply or a read that is due may change that.
    Wait,
    /// The evidence is against it, so the next write must be worked out anew.
    Refused,
}

/// What was last found of an instance that has no ready Node.
#[derive(Debug)]
struct Verdict {
    until: Timestamp,
    doubt: Option<Name>,
}

/// One group's gate.
#[derive(Debug, Default)]
pub(crate) struct Gate {
    pub inspector: Inspector,
    /// By instance uid.
    verdicts: BTreeMap<Name, Verdict>,
    /// Until when a withdrawal is not tried again, after a fresh list has spoken against it.
    no_withdrawal_until: Timestamp,
    /// The drained nodes that must stay after all, and why.
    pub(crate) kept: Vec<(Removal, Name)>,
}

impl Gate {
    /// Decides on a write whose group has just been read. `exposed` are the instances to protect before it.
    pub(crate) fn decide(
        &mut self,
        stored: &Stored,
        exposed: &[Name],
        ledger: &Ledger,
        reading: &GroupReading,
        context: &Context,
    ) -> Decision {
        let (group, intent) = (reading.id.clone(), &stored.intent);
        let removes = matches!(intent, Intent::Remove { .. } | Intent::Resize { purpose: Purpose::Withdraw, .. });
        if removes && !may_remove(context) {
            return Decision::Refused;
        }
        // An upgrade may have begun while the node was being drained.
        let is_unknown = context.group.is_some_and(|group| group.upgrade == Upgrade::Unknown);
        if removes && (!self.inspector.inspect_since(stored.at) || is_unknown) {
            return Decision::Inspect;
        }
        if !exposed.is_empty() {
            return Decision::Protect(exposed.to_vec());
        }
        let resize = |size: u32| {
            let clearance = Clearance(NewSize { size, version: reading.version.clone() });
            Decision::Send(CloudCall::Resize { group: reading.id.clone(), clearance })
        };
        match intent {
            Intent::Resize { launch: Some(launch), .. } => {
                Decision::Send(CloudCall::Launch { group, launch: launch.clone() })
            }
            Intent::Resize { to, purpose: Purpose::Withdraw, .. } => {
                self.withdrawal_objection(ledger, reading, context).unwrap_or_else(|| resize(*to))
            }
            Intent::Resize { to, .. } => resize(*to),
            Intent::Remove { targets, shrink, repeat, batch } => {
                // The first attempt may have lowered the size already, and a second decrement would cost another node.
                let shrink = *shrink && !(*repeat && reading.description.conventions.size_is_goal);
                match self.confirm(targets, *batch, ledger, reading, context) {
                    Ok(instances) => Decision::Send(CloudCall::Remove {
                        group,
                        clearance: Clearance(Termination { instances, shrink }),
                    }),
                    Err(decision) => decision,
                }
            }
            Intent::Protect(instances) => Decision::Send(CloudCall::Protect { group, instances: instances.clone() }),
            Intent::Unprotect(_) if !may_unprotect(ledger, context.now) => Decision::Refused,
            Intent::Unprotect(instances) => {
                Decision::Send(CloudCall::Unprotect { group, clearance: Clearance(instances.clone()) })
            }
        }
    }

    /// Whether a withdrawal is worth beginning.
    pub(crate) fn may_withdraw(&mut self, ledger: &Ledger, reading: &GroupReading, context: &Context) -> bool {
        may_remove(context)
            && context.now >= self.no_withdrawal_until
            && ledger.missed.is_empty()
            && ledger.writes.staying(reading).all(|instance| instance.protected || !instance.refuses_protection)
            && self.latecomers(context.cluster.nodes(), context.now, reading, context) == 0
    }

    fn withdrawal_objection(&mut self, ledger: &Ledger, reading: &GroupReading, context: &Context) -> Option<Decision> {
        // A read that shows the protection is newer than our call for it, and so misses no older instance.
        if ledger.writes.staying(reading).any(|instance| !instance.protected) {
            return Some(Decision::Wait);
        }
        match context.evidence.nodes() {
            Finding::Found(nodes) if self.latecomers(nodes.iter(), context.now, reading, context) > 0 => {
                if self.inspector.is_identifying() {
                    return Some(Decision::Inspect);
                }
                self.no_withdrawal_until = context.now + VERDICT_KEEPS;
                Some(Decision::Refused)
            }
            Finding::Found(_) => None,
            Finding::Awaited => Some(Decision::Wait),
            Finding::Missing | Finding::Gone => Some(Decision::Look(vec![ClusterCall::ListNodes])),
        }
    }

    /// Goes by the watch to find the members that some other Node could be running on, each by its place in the group.
    /// They are then neither drained nor terminated, and status can say why.
    pub fn doubts(
        &mut self,
        group: &Group,
        ledger: &Ledger,
        reading: &GroupReading,
        node_groups: &NodeGroups,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Vec<(usize, Name)> {
        self.verdicts.retain(|_, verdict| now < verdict.until);
        let mut doubts = Vec::new();
        for (place, member) in group.members.iter().enumerate() {
            if !matches!(member.state, MemberState::Stuck | MemberState::Unready) || member.hold.is_some() {
                continue;
            }
            let node = member.node.as_ref().and_then(|name| cluster.node(name));
            let instance = reading.instances.iter().find(|listed| listed.uid == member.instance);
            let Some(instance) = instance.filter(|_| node.is_none_or(|node| !node.ready)) else { continue };
            if let Some(verdict) = self.verdicts.get(&instance.uid) {
                doubts.extend(verdict.doubt.clone().map(|why| (place, why)));
                continue;
            }
            let doubt = self.subject(instance, node, group, ledger).doubt(cluster.nodes(), node_groups, cluster, now);
            // What the cloud knows of the instance may settle a doubt, so the verdict stands only once it has told.
            if doubt.is_none() || self.inspector.identify(&instance.id) {
                self.verdicts
                    .insert(instance.uid.clone(), Verdict { until: now + VERDICT_KEEPS, doubt: doubt.clone() });
            }
            doubts.extend(doubt.map(|why| (place, why)));
        }
        doubts
    }

    fn subject<'a>(
        &'a self,
        instance: &'a Instance,
        node: Option<&'a Node>,
        group: &'a Group,
        ledger: &Ledger,
    ) -> Subject<'a> {
        let identity = self.inspector.identity(&instance.id);
        let launched_after = identity
            .and_then(|identity| identity.launched)
            .or_else(|| ledger.launched_after(instance, &group.description));
        Subject { instance, node, identity, launched_after, group }
    }
}

/// Whether anything may be taken from the group.
fn may_remove(context: &Context) -> bool {
    !context.halted && context.group.is_some_and(|group| !matches!(group.upgrade, Upgrade::UnderWay(_)))
}

/// Whether our protection has done its work.
pub(crate) fn may_unprotect(ledger: &Ledger, now: Timestamp) -> bool {
    let is_settled = ledger.protection.set_at().is_none_or(|at| now >= at + SURPLUS_WATCH);
    is_settled && !ledger.risks.is_open() && !ledger.writes.is_resizing()
}
