//! Plans which nodes to remove, and drains them.

use jiff::Timestamp;

use crate::{
    calls::{ClusterCall, ClusterError, ClusterReply, Effects},
    fit::Simulation,
    model::Name,
    plan::{Inputs, Removal, ScaleDownPlan},
};

/// The timers and the drains in progress. All of it can be rebuilt from what it has written on the nodes.
#[derive(Debug, Default)]
pub struct ScaleDown {}

#[allow(unused_variables)]
impl ScaleDown {
    /// Plans on the simulation that scale-up left. With `halt`, which says why nothing may be removed, every node is
    /// kept. Gives up, with no timer changed, as soon as `interrupted` says that more urgent work is waiting.
    pub fn plan(
        &mut self,
        inputs: &Inputs,
        simulation: &mut Simulation,
        halt: Option<&str>,
        interrupted: &dyn Fn() -> bool,
    ) -> Option<ScaleDownPlan> {
        todo!()
    }

    /// Called on every step in `Active` mode. Starts what `fresh` holds, if a plan was made in this step, and moves
    /// every drain on. Returns the nodes that are drained and confirmed empty, for as long as they are not leaving.
    pub fn act(
        &mut self,
        inputs: &Inputs,
        fresh: Option<&ScaleDownPlan>,
        halt: Option<&str>,
        effects: &mut Effects,
    ) -> Vec<Removal> {
        todo!()
    }

    /// When to plan again even if nothing changes: a timer or window ends, or a drain waits for a second look.
    /// A time that has passed means at once. Ask after every `plan`, `act`, `replied` and `termination_failed`.
    pub fn next_plan(&self) -> Option<Timestamp> {
        todo!()
    }

    /// Whether a drain is in progress, so that changes in the cluster should be followed closely.
    pub fn is_draining(&self) -> bool {
        todo!()
    }

    /// Takes the reply to one of its calls.
    pub fn replied(&mut self, call: &ClusterCall, reply: Result<ClusterReply, ClusterError>, now: Timestamp) {
        todo!()
    }

    /// Takes the news that a drained node cannot be terminated, so that its drain is undone.
    pub fn termination_failed(&mut self, node: &Name, why: &str, now: Timestamp) {
        todo!()
    }
}
