//! Completes the lifecycle hooks of drained nodes, so that their instances do not run until the hooks time out.
//!
//! A completion changes no size, and a repeat does no harm. So it is not saved first as the other writes are: the Node
//! names its hooks, and a restart completes them again.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    context::WriteContext,
    gate::{Clearance, Gate, LifecycleHook, NotCleared},
    live_reads::LiveRead,
};
use crate::{
    cloud::{
        CloudError, InstanceState,
        retry::{RetryState, keep_earliest},
    },
    model::Node,
    node_group::ledger::Ledger,
    plan::marks::Marks,
};

/// The hooks of one group that we have tried to complete.
#[derive(Debug, Default)]
pub(crate) struct HookCompleter {
    attempts: BTreeMap<LifecycleHook, Attempt>,
}

#[derive(Debug, Default)]
struct Attempt {
    /// Whether the call is in flight, or has succeeded.
    is_sent: bool,
    retry: Option<RetryState>,
}

/// What a group's hooks need in one step.
#[derive(Debug, Default)]
pub(crate) struct HookStep {
    pub to_complete: Vec<Clearance<LifecycleHook>>,
    pub live_reads: Vec<LiveRead>,
    pub needs_inspection: bool,
    pub retry_at: Option<Timestamp>,
}

impl HookCompleter {
    /// Takes the hooks of the group's drained nodes through the gate.
    pub fn advance(&mut self, gate: &mut Gate, ledger: &Ledger, context: &WriteContext) -> HookStep {
        let mut step = HookStep::default();
        // Only the instances that are still terminating are carried over, since one may come back from a warm pool.
        let mut earlier = std::mem::take(&mut self.attempts);
        for instance in context.reading().instances.iter().filter(|instance| instance.state == InstanceState::Leaving) {
            let Some(node) = context.node_index.of(instance) else { continue };
            for name in &node.lifecycle_hooks {
                let hook = LifecycleHook { instance: instance.id.clone(), name: name.clone() };
                let mut attempt = earlier.remove(&hook).unwrap_or_default();
                if let Some(retry) = attempt.retry.as_ref().filter(|retry| context.now < retry.retry_at) {
                    keep_earliest(&mut step.retry_at, retry.retry_at);
                } else if !attempt.is_sent && is_drained(node, context) {
                    match gate.clear_hook(instance, name, ledger, context) {
                        Ok(clearance) => {
                            attempt.is_sent = true;
                            step.to_complete.push(clearance);
                        }
                        Err(NotCleared::NeedsLiveReads(reads)) => step.live_reads.extend(reads),
                        Err(NotCleared::NeedsInspection) => step.needs_inspection = true,
                        Err(NotCleared::NeedsProtection | NotCleared::Waiting | NotCleared::Refused) => {}
                    }
                }
                self.attempts.insert(hook, attempt);
            }
        }
        step
    }

    /// Has a completion tried again after a pause.
    pub fn failed(&mut self, hook: &LifecycleHook, error: CloudError, now: Timestamp, rng: &mut fastrand::Rng) {
        if let Some(attempt) = self.attempts.get_mut(hook) {
            attempt.is_sent = false;
            RetryState::record(&mut attempt.retry, error, now, rng);
        }
    }
}

/// Whether the watch shows that a drain of ours has come to its end, and that no pod is at work.
fn is_drained(node: &Node, context: &WriteContext) -> bool {
    let pods = &context.cluster.node_pods(&node.name).pods;
    Marks::on(node).drained && !pods.iter().any(|pod| pod.may_be_at_work(context.now))
}
