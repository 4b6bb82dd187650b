//! Chooses the nodes to buy, by trying one fleet after another.
//!
//! To be sure of every pod, a large fleet would need a tenth more nodes than it comes to if the scheduler's leavings
//! get a second round. So a large first round is *thrifty*: it has the lowest expected cost of both rounds together.
//! Every other round is *sure*: it is the cheapest that leaves no pod over in any trial.

use rustc_hash::FxHashSet;

use super::{
    forecast::{ALL, Forecast, LIKELY},
    market::{Market, Order},
    round::Round,
};

/// The fewest nodes that make a round large.
const LARGE: u32 = 12;
/// The share of a large round's pods, by worth, that may be expected to need the next one.
const LEAVINGS: f64 = 0.12;
/// What each further share counts for, in shares of the whole cost. It is steep, so that the search does not end at a
/// fleet that is not tolerated.
const EXCESS_LEAVINGS: f64 = 10.0;
/// The share beyond which more is bought while that round is still on its way.
const TOLERATED_LEAVINGS: f64 = 0.15;
/// What a second round costs for each unit that a tight packing of its pods would. This and the next were tuned on the
/// bursts of `tests/scale_up/packing.rs`.
const SECOND_ROUND: f64 = 1.1;
/// How much that rises with the round's share of the whole, since more pods are of more sizes.
const SECOND_ROUND_GROWTH: f64 = 0.5;
/// A fleet is given up once its trials so far cost this share of the whole more than the best fleet's.
const HOPELESS: f64 = 0.03;
/// How many fleets of a single machine are started from, besides a tight packing.
const PLAIN_STARTS: usize = 3;

/// What to buy, which may be nothing. `None` leaves the pods to the packer.
pub(super) fn choose(forecast: &mut Forecast, round: Round) -> Option<Order> {
    let nothing = forecast.market.nothing();
    if is_enough(forecast, &nothing, round) {
        return Some(nothing);
    }
    let homeless = forecast.left_over(&nothing, LIKELY.start);
    let tight = forecast.next_round(&nothing, &homeless)?;
    let large = forecast.nodes_with(&tight) >= LARGE;
    let starts = starts(forecast, &homeless, tight);
    let order = match round {
        Round::First { .. } if large => {
            let thrifty = thrifty(forecast, &starts).filter(|order| is_enough(forecast, order, round));
            thrifty.or_else(|| sure(forecast, &starts))
        }
        // The packer may have ordered them, and it would not ask for more.
        Round::First { ordered: true } => None,
        _ => sure(forecast, &starts),
    };
    Some(Order(order?.0.into_iter().map(|nodes| nodes * forecast.scale).collect()))
}

/// Whether the stock and this order will do for now.
fn is_enough(forecast: &mut Forecast, order: &Order, round: Round) -> bool {
    let (joined, held) = match round {
        Round::First { .. } => (0, 0.0),
        Round::Joining { nodes, worth } => (nodes, worth / f64::from(forecast.scale)),
        Round::Later => return leavings(forecast, order).is_none(),
    };
    if forecast.nodes_with(order) + joined < LARGE {
        return leavings(forecast, order).is_none();
    }
    let tolerated = TOLERATED_LEAVINGS * (held + forecast.market.worth(&forecast.pods));
    let mut left = 0.0;
    LIKELY.into_iter().all(|trial| {
        let pods = forecast.left_over(order, trial);
        left += forecast.market.worth(&pods) / LIKELY.len() as f64;
        left <= tolerated && forecast.next_round(order, &pods).is_some()
    })
}

/// The pods that are left over in the first trial that leaves any.
fn leavings(forecast: &mut Forecast, order: &Order) -> Option<Vec<usize>> {
    ALL.map(|trial| forecast.left_over(order, trial)).find(|pods| !pods.is_empty())
}

/// Where to search from: a tight packing of these pods, and the single machines that hold their sum most cheaply.
fn starts(forecast: &Forecast, pods: &[usize], tight: Order) -> Vec<Order> {
    let market = forecast.market;
    let requests = || pods.iter().map(|&kind| market.kinds[kind].requests);
    let (cpu, memory) = (requests().map(|it| it.cpu).sum::<f32>(), requests().map(|it| it.memory).sum::<f32>());
    let plain = market.machines.iter().enumerate().map(|(at, machine)| {
        let mut order = market.nothing();
        let nodes = (cpu / machine.free.cpu.max(1.0)).max(memory / machine.free.memory.max(1.0));
        order.0[at] = nodes.ceil().min(pods.len() as f32) as u32;
        order
    });
    let mut plain: Vec<_> = plain.filter(|order| *order != tight && forecast.for_sale_after(order).is_some()).collect();
    plain.sort_by(|one, other| market.cost(one).total_cmp(&market.cost(other)));
    plain.truncate(PLAIN_STARTS);
    // A mixed fleet takes longest to improve on, and the effort may run out.
    plain.insert(plain.len().min(1), tight);
    plain
}

/// The order that is expected to cost least once its leavings have their nodes too.
fn thrifty(forecast: &mut Forecast, starts: &[Order]) -> Option<Order> {
    let market = forecast.market;
    let stock = market.cost(&market.with_stock(&market.nothing())) / f64::from(forecast.scale);
    let whole = stock + market.cost(starts.first()?);
    let worth = market.worth(&forecast.pods);
    let outcome = |forecast: &mut Forecast, order: &Order, trial| {
        let pods = forecast.left_over(order, trial);
        let second = market.cost(&forecast.next_round(order, &pods)?);
        let excess = (market.worth(&pods) / worth - LEAVINGS).max(0.0) * EXCESS_LEAVINGS * whole;
        Some(market.cost(order) + second * (SECOND_ROUND + SECOND_ROUND_GROWTH * second / whole) + excess)
    };
    let ends = starts.iter().filter_map(|start| {
        let mut best: Vec<_> = LIKELY.map(|trial| outcome(forecast, start, trial)).collect::<Option<_>>()?;
        let order = improve(forecast, start.clone(), |forecast, order| {
            let (mut costs, mut loss) = (Vec::new(), 0.0);
            for trial in LIKELY {
                let Some(cost) = outcome(forecast, order, trial).filter(|_| loss < HOPELESS * whole) else {
                    return false;
                };
                loss += cost - best[trial];
                costs.push(cost);
            }
            if loss < 0.0 {
                best = costs;
            }
            loss < 0.0
        });
        Some((best.iter().sum::<f64>(), order))
    });
    ends.min_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, order)| order)
}

/// The cheapest order that leaves no pod over.
fn sure(forecast: &mut Forecast, starts: &[Order]) -> Option<Order> {
    let market = forecast.market;
    let ends = starts.iter().filter_map(|start| {
        let mut order = start.clone();
        while let Some(pods) = leavings(forecast, &order) {
            order = order.plus(&forecast.next_round(&order, &pods).filter(|_| forecast.has_effort_left())?);
            forecast.for_sale_after(&order)?;
        }
        let mut best = market.cost(&order);
        Some(improve(forecast, order, |forecast, order| {
            let better = market.cost(order) < best && leavings(forecast, order).is_none();
            best = if better { market.cost(order) } else { best };
            better
        }))
    });
    ends.min_by(|one, other| market.cost(one).total_cmp(&market.cost(other)))
}

/// Changes an order in ever smaller steps, for as long as `is_best_yet` finds that one of them helps.
fn improve(
    forecast: &mut Forecast,
    mut order: Order,
    mut is_best_yet: impl FnMut(&mut Forecast, &Order) -> bool,
) -> Order {
    let market = forecast.market;
    let capacity: f64 = market.machines.iter().zip(&order.0).map(|(it, &nodes)| it.worth * f64::from(nodes)).sum();
    let mut tried = FxHashSet::from_iter([order.clone()]);
    for step in [0.1, 0.05, 0.0].map(|share| share * capacity) {
        while let Some(better) =
            neighbours(market, &order, step).into_iter().filter(|other| tried.insert(other.clone())).find(|other| {
                forecast.has_effort_left() && forecast.for_sale_after(other).is_some() && is_best_yet(forecast, other)
            })
        {
            order = better;
        }
    }
    order
}

/// The orders that have about this much capacity less, more or of another machine, and at least one node.
fn neighbours(market: &Market, order: &Order, step: f64) -> Vec<Order> {
    let machines = || market.machines.iter().enumerate().filter(|(_, machine)| machine.for_sale > 0);
    let nodes_for = |capacity: f64, machine: usize| (capacity / market.machines[machine].worth).round().max(1.0) as u32;
    let changed = |order: &Order, machine: usize, by: i64| {
        let mut order = order.clone();
        order.0[machine] = (i64::from(order.0[machine]) + by).clamp(0, u16::MAX.into()) as u32;
        order
    };
    let used = || machines().filter(|(at, _)| order.0[*at] > 0);
    let mut orders: Vec<_> = used().map(|(at, _)| changed(order, at, -i64::from(nodes_for(step, at)))).collect();
    orders.extend(machines().map(|(at, _)| changed(order, at, nodes_for(step, at).into())));
    for (from, given) in used() {
        for (to, taken) in machines().filter(|(to, _)| *to != from) {
            let fewer = nodes_for(step.max(taken.worth), from).min(order.0[from]);
            let (rest, more) = (changed(order, from, -i64::from(fewer)), nodes_for(f64::from(fewer) * given.worth, to));
            orders.push(changed(&rest, to, more.into()));
            orders.extend((step == 0.0).then(|| changed(&rest, to, i64::from(more) - 1)));
        }
    }
    orders
}
