//! Plans which groups to grow.

mod headroom;
mod limits;
mod nodes;

pub(crate) use headroom::place_headroom;
use jiff::Timestamp;
pub(crate) use limits::Limits;
pub(crate) use nodes::{add_node, group_of};

use crate::{
    fit::Simulation,
    plan::{Inputs, ScaleUpPlan},
};

/// Plans for every pending pod, every minimum and all headroom.
///
/// It takes a fresh simulation and leaves it as scale-down must see it: leaving nodes are gone, starting and newly
/// planned nodes are there, and pending pods hold the room that they were given. Headroom holds none.
/// The workload pods of draining nodes have been evicted and placed elsewhere, wherever there was room for them.
pub fn plan(_inputs: &Inputs, _simulation: &mut Simulation) -> ScaleUpPlan {
    todo!()
}

/// Holds back buying while a burst of pods is still arriving.
#[derive(Debug, Default)]
pub struct Batch {}

impl Batch {
    /// Called before each plan. If more pods are about to come, says until when to put off planning.
    pub fn hold_until(&mut self, _inputs: &Inputs) -> Option<Timestamp> {
        todo!()
    }
}
