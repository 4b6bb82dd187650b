//! Plans for the nodes that the cloud is about to take. Nothing holds their drains back, and what is planned is only
//! where their pods go and when.

use super::{DrainingNode, Pass, Reservations, make_room::Room};
use crate::{
    cloud::retry::keep_earliest,
    eviction::{last_moment, pods::stays_on_interrupted_node},
    model::{DisruptionReason, Name, Node, Pod},
    plan::drains::{Review, Turn},
    planner::disruption::{candidate::Candidate, lifecycle::Due, simulator::RemovalSimulator},
};

impl<'a> Pass<'a> {
    pub(super) fn is_interrupted(&self, node: &Name) -> bool {
        self.due.get(node).is_some_and(|due| due.reason() == DisruptionReason::Interrupted)
    }

    pub(super) fn begin_interrupted(&mut self, candidate: &Candidate<'a>, reserved: &mut Reservations<'a, '_, '_>) {
        let pods: Vec<&Pod> = self.pods_on(candidate.node).collect();
        self.make_what_room_there_is(candidate, &pods, &mut reserved.simulator);
        self.count_as_going(candidate);
        self.begin_due_drain(candidate, &pods, reserved);
    }

    pub(super) fn follow_interrupted(&mut self, draining: &DrainingNode<'a>, reserved: &mut Reservations<'a, '_, '_>) {
        let DrainingNode { candidate, drain } = draining;
        let pods = self.count_drain(draining, reserved);
        if let Review::Due(_) = drain.review {
            self.approve(draining);
        }
        // A pod that has no room yet serves its users for as long as it can.
        for pod in self.make_what_room_there_is(candidate, &pods, &mut reserved.simulator) {
            let last_moment = last_moment(pod, candidate.node, self.inputs.config);
            // A pod that sits out a maintenance has no last moment. Its eviction would let us remove the only node that
            // it can run on, and perhaps its data.
            if !self.may_sit_out(candidate.node) {
                if self.inputs.now >= last_moment {
                    continue;
                }
                keep_earliest(&mut self.result.next_plan, last_moment);
            }
            self.result.decisions.eviction_order.insert(pod.uid.clone(), Turn::Later);
        }
    }

    /// Whether pods may stay on the node through its maintenance, from which it is likely to come back.
    fn may_sit_out(&self, node: &Node) -> bool {
        node.awaits_maintenance() && !self.due.get(&node.name).is_some_and(Due::is_forced)
    }

    /// Finds or buys room for as many pods as possible, and returns those that have none on a ready node.
    fn make_what_room_there_is(
        &mut self,
        candidate: &Candidate<'a>,
        pods: &[&'a Pod],
        simulator: &mut RemovalSimulator<'a, '_, '_>,
    ) -> Vec<&'a Pod> {
        // A pod without a controller will have no successor, and nor will one that sits out the maintenance.
        let node = candidate.node;
        let pods_may_stay = self.may_sit_out(node);
        let has_successor = |pod: &Pod| {
            pod.class.owner.is_some() && !(pods_may_stay && stays_on_interrupted_node(pod, node, &self.inputs))
        };
        let (owned, mut waiting): (Vec<&Pod>, Vec<&Pod>) = pods.iter().partition(|pod| has_successor(pod));
        let mut moving = simulator.begin_move(&candidate.node.name, &owned, false);
        waiting.extend(moving.unplaced_pods());
        let bought_before = self.purchases.bought().len();
        let mut room = Room::Ready;
        // The pods for which no node can be bought are evicted all the same, and scale-up then says why they wait.
        self.add_nodes_for_pods(candidate, &mut moving, simulator, &mut room).ok();
        simulator.commit(moving);
        if let Room::Coming(group) = room {
            self.note_surge(candidate, group, bought_before);
        }
        waiting
    }
}
