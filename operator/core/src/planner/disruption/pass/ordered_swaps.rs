//! Lets the old nodes of a swap go, once the new nodes are there and worth their price.

use super::Pass;
use crate::{
    model::Pod,
    plan::{UnremovableReason, pending_removals::Replacement},
    planner::{
        disruption::{
            candidate::Candidate,
            replacement,
            simulator::{Placements, RemovalSimulator},
        },
        price::node_price_or_guess,
    },
};

impl<'a> Pass<'a> {
    /// Moves the pods of a node for which new ones have been ordered, once those are there.
    pub(super) fn move_to_replacement(
        &self,
        candidate: &Candidate,
        ordered: &Replacement,
        pods: &[&'a Pod],
        simulator: &mut RemovalSimulator<'a, '_, '_>,
    ) -> Result<Placements<'a>, UnremovableReason> {
        if replacement::has_arrived(ordered, candidate.node, &self.inputs) {
            self.check_swap_pays(candidate, ordered)?;
            let moved = simulator.vacate(&candidate.node.name, pods);
            // The group may have been grown for pending pods as well, and those may have filled the first nodes.
            if moved.is_ok() || replacement::have_all_come(ordered, &self.inputs) {
                return moved;
            }
        }
        if let Some(group) = self.inputs.node_groups.position(&ordered.group) {
            simulator.keep_room_for_swap(&candidate.node.name, pods, group);
        }
        Err(UnremovableReason::AwaitsReplacement(ordered.group.clone()))
    }

    /// Checks, before the first drain of a swap that is to save money, that it still does. The new nodes may be dearer
    /// than expected, and some of the old ones may no longer be free to go.
    fn check_swap_pays(&self, candidate: &Candidate, ordered: &Replacement) -> Result<(), UnremovableReason> {
        let (Some(bought), Some(group)) = (ordered.unused_nodes, self.inputs.node_groups.group(&ordered.group)) else {
            return Ok(());
        };
        if group.policy.priority > candidate.group.policy.priority {
            return Ok(());
        }
        // Other nodes may have joined the group since, so the cheapest are taken to be the swap's.
        let new_nodes = replacement::new_nodes(ordered, &self.inputs);
        let mut new_prices: Vec<f64> = new_nodes.iter().filter_map(|node| group.hourly_price_of(node)).collect();
        new_prices.sort_by(f64::total_cmp);
        let new_price: f64 = new_prices.iter().take(bought as usize).sum();
        let mut old_price = 0.0;
        for old in &self.free_to_swap {
            if old.replacement.is_some_and(|other| other.is_same_swap(ordered)) {
                old_price += node_price_or_guess(old.group, old.node);
            }
        }
        if new_price <= old_price { Ok(()) } else { Err(UnremovableReason::SwapDoesNotPay(group.id.clone())) }
    }
}
