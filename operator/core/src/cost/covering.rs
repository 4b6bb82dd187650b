//! The least that it costs to cover a demand, if fractions of what is on offer can be bought.
//!
//! This is a linear program, and the simplex method solves its dual: put a value on each resource, so that the demand
//! is worth the most while no offer is worth more than its price. Any such values prove a lower bound, so an early stop
//! or a rounding error can make the answer too low, but never too high.

/// Smaller entries of the tableau are rounding errors.
const TOLERANCE: f64 = 1e-9;
/// Far more than any real set of offers needs. It ends a cycle, which the simplex method can get into on ties.
const MAX_PIVOTS: usize = 5_000;

/// A kind of node.
#[derive(Debug, Clone)]
pub(super) struct Offer {
    pub price: f64,
    /// What one gives of each resource, as a share of the demand for that.
    pub covers: Vec<f64>,
    /// How many can be had, if not any number.
    pub limit: Option<f64>,
}

impl Offer {
    fn worth(&self, values: &[f64]) -> f64 {
        self.covers.iter().zip(values).map(|(share, value)| share * value).sum()
    }
}

/// The least cost of offers that cover all of the demand for each of so many resources.
pub(super) fn least_cost(offers: &[Offer], resources: usize) -> f64 {
    let mut tableau = Tableau::new(offers, resources);
    for _ in 0..MAX_PIVOTS {
        let Some((row, column)) = tableau.next_pivot() else { break };
        tableau.pivot(row, column);
    }
    let mut values = vec![0.0; resources];
    for (variable, row) in tableau.basic.iter().zip(&tableau.rows) {
        if let Some(value) = values.get_mut(*variable) {
            *value = row[tableau.non_basic.len()].max(0.0);
        }
    }
    bound_from(&values, offers)
}

/// The lower bound that these values of the resources prove.
fn bound_from(values: &[f64], offers: &[Offer]) -> f64 {
    let mut scale = 1.0_f64;
    for offer in offers.iter().filter(|offer| offer.limit.is_none()) {
        if offer.worth(values) > offer.price + TOLERANCE {
            scale = scale.min(offer.price / offer.worth(values));
        }
    }
    // A limited offer may be worth more than its price. Buying all of it then saves the difference.
    let saved = |offer: &Offer| offer.limit.unwrap_or(0.0) * (scale * offer.worth(values) - offer.price).max(0.0);
    (scale * values.iter().sum::<f64>() - offers.iter().map(saved).sum::<f64>()).max(0.0)
}

/// The variables are numbered: the value of each resource, what each limited offer saves, and each offer's slack.
struct Tableau {
    /// A row for each offer, and then the objective. Each has a column for each non-basic variable, and a constant.
    rows: Vec<Vec<f64>>,
    basic: Vec<usize>,
    non_basic: Vec<usize>,
}

impl Tableau {
    /// Starts with every value at zero, which is feasible because no price is negative.
    fn new(offers: &[Offer], resources: usize) -> Self {
        let mut objective = vec![-1.0; resources];
        objective.extend(offers.iter().filter_map(|offer| offer.limit));
        let columns = objective.len();
        objective.push(0.0);

        let mut rows = Vec::new();
        let mut saving_column = resources;
        for offer in offers {
            let mut row = offer.covers.clone();
            row.resize(columns, 0.0);
            if offer.limit.is_some() {
                row[saving_column] = -1.0;
                saving_column += 1;
            }
            row.push(offer.price);
            rows.push(row);
        }
        rows.push(objective);
        Self { rows, basic: (columns..columns + offers.len()).collect(), non_basic: (0..columns).collect() }
    }

    /// The column that raises the objective fastest, and the row that limits it first.
    fn next_pivot(&self) -> Option<(usize, usize)> {
        let (objective, rows) = self.rows.split_last()?;
        let constant = self.non_basic.len();
        let improving = (0..constant).filter(|&column| objective[column] < -TOLERANCE);
        let column = improving.min_by(|&left, &right| objective[left].total_cmp(&objective[right]))?;
        let ratio = |row: usize| rows[row][constant] / rows[row][column];
        let limiting = (0..rows.len()).filter(|&row| rows[row][column] > TOLERANCE);
        let row = limiting.min_by(|&left, &right| ratio(left).total_cmp(&ratio(right)))?;
        Some((row, column))
    }

    /// Swaps a row's variable with a column's.
    fn pivot(&mut self, row: usize, column: usize) {
        let mut pivot_row = std::mem::take(&mut self.rows[row]);
        let pivot = std::mem::replace(&mut pivot_row[column], 1.0);
        for entry in &mut pivot_row {
            *entry /= pivot;
        }
        for other in self.rows.iter_mut().filter(|other| !other.is_empty() && other[column] != 0.0) {
            let factor = std::mem::take(&mut other[column]);
            for (entry, pivot_entry) in other.iter_mut().zip(&pivot_row) {
                *entry -= factor * pivot_entry;
            }
        }
        self.rows[row] = pivot_row;
        std::mem::swap(&mut self.basic[row], &mut self.non_basic[column]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// With two resources, some cheapest mix has at most two offers, so all can be tried.
    fn by_trying_every_pair(offers: &[Offer]) -> f64 {
        let mut least = f64::INFINITY;
        for first in offers {
            least = least.min(first.price / first.covers[0].min(first.covers[1]));
            for second in offers {
                let determinant = first.covers[0] * second.covers[1] - first.covers[1] * second.covers[0];
                let firsts = (second.covers[1] - second.covers[0]) / determinant;
                let seconds = (first.covers[0] - first.covers[1]) / determinant;
                if determinant.abs() > 1e-15 && firsts >= 0.0 && seconds >= 0.0 {
                    least = least.min(firsts * first.price + seconds * second.price);
                }
            }
        }
        least
    }

    proptest! {
        #[test]
        fn it_finds_the_cheapest_mix(sizes in prop::collection::vec((0..40_u8, 1..64_u8, 1..64_u8), 1..12)) {
            let offer = |&(price, cpu, memory): &(u8, u8, u8)| Offer {
                price: f64::from(price) / 10.0,
                covers: vec![f64::from(cpu) / 5000.0, f64::from(memory) / 3000.0],
                limit: None,
            };
            let offers: Vec<Offer> = sizes.iter().map(offer).collect();
            let (found, least) = (least_cost(&offers, 2), by_trying_every_pair(&offers));
            prop_assert!((found - least).abs() < 1e-6, "{found} is not {least}");
        }
    }

    #[test]
    fn a_limited_offer_is_used_up_first() {
        let offer = |price, limit| Offer { price, covers: vec![0.1], limit };
        let cost = least_cost(&[offer(1.0, None), offer(0.0, Some(3.0)), offer(0.5, Some(2.0))], 1);
        assert!((cost - 6.0).abs() < 1e-9, "{cost}");
    }
}
