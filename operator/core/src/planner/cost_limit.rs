//! The config's limit on what the cluster costs an hour.

use super::price::guess_price;
use crate::{model::Resources, plan::NoScaleUpReason};

/// Money is counted in millionths, so that three nodes at 0.1 fit a limit of 0.3.
const MILLIONTHS: f64 = 1e6;

/// How much of the limit is spent.
#[derive(Debug, Clone)]
pub(super) struct CostLimit {
    limit: f64,
    spent_millionths: u64,
    has_guesses: bool,
}

impl CostLimit {
    pub(super) fn new(limit: f64) -> Self {
        Self { limit, spent_millionths: 0, has_guesses: false }
    }

    /// Counts so many nodes with this price and capacity.
    pub(super) fn count(&mut self, price: Option<f64>, capacity: &Resources, nodes: u32) {
        let cost = counted_millionths(price, capacity).saturating_mul(nodes.into());
        self.spent_millionths = self.spent_millionths.saturating_add(cost);
        self.has_guesses |= price.is_none() && cost > 0;
    }

    /// How many more such nodes fit, which is at least one, or the reason that none does. A free node always fits.
    pub(super) fn nodes_that_fit(&self, price: Option<f64>, capacity: &Resources) -> Result<u32, NoScaleUpReason> {
        let per_node = counted_millionths(price, capacity);
        let left = millionths(self.limit).saturating_sub(self.spent_millionths);
        match left.checked_div(per_node).unwrap_or(u64::MAX) {
            0 => Err(NoScaleUpReason::CostLimit {
                limit: self.limit,
                price: per_node as f64 / MILLIONTHS,
                has_guesses: self.has_guesses || price.is_none(),
            }),
            nodes => Ok(nodes.try_into().unwrap_or(u32::MAX)),
        }
    }
}

/// An unknown price is guessed. As zero it would void the limit, and refusing to buy would make an outage of a price
/// list into one of the cluster.
fn counted_millionths(price: Option<f64>, capacity: &Resources) -> u64 {
    millionths(price.unwrap_or_else(|| guess_price(capacity)))
}

fn millionths(amount: f64) -> u64 {
    (amount * MILLIONTHS).round() as u64
}
