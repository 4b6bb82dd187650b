//! Kubernetes quantities, held exactly so that a pod's containers can be summed before rounding.

use std::{ops::Add, str::FromStr};

const NANOS: i128 = 1_000_000_000;

/// An amount that is not negative, in billionths of its unit: the precision that the API server keeps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

/// The text is no quantity, or is negative.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity such as 500m, 2 or 8Gi")]
pub struct QuantityError(String);

impl Quantity {
    /// Kubernetes caps every quantity here.
    const MAX: Self = Self(i64::MAX as i128 * NANOS);

    /// The amount as the scheduler counts this resource: millicores for `cpu`, else whole units, rounded up.
    pub fn amount_of(self, resource: &str) -> i64 {
        let step = if resource == "cpu" { NANOS / 1000 } else { NANOS };
        i64::try_from((self.0 + step - 1) / step).unwrap_or(i64::MAX)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0).min(Self::MAX)
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        parse(text).ok_or_else(|| QuantityError(text.to_owned()))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (digits, decimals) = decimal(number)?;
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i64);
    let (twos, tens) = if let Some(at) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * (at + 1), 0)
    } else if let Some(at) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * (at - 3))
    } else {
        (0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into())
    };
    let shift = tens + 9 - i64::from(decimals);
    let power = 10_i128.saturating_pow(shift.unsigned_abs().min(39) as u32);
    let value = digits.saturating_mul(1 << twos);
    let nanos = if shift >= 0 { value.saturating_mul(power) } else { value / power + i128::from(value % power != 0) };
    Some(Quantity(nanos).min(Quantity::MAX))
}

/// Reads `12.5` as its digits and the number of decimals: `(125, 1)`.
pub(super) fn decimal(number: &str) -> Option<(i128, u32)> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut digits = whole.chars().chain(fraction.chars());
    let value = digits.try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))?;
    Some((value, fraction.len().try_into().ok()?))
}

/// Writes what [`Quantity::amount_of`] gave, exactly and the way people write it: `1500m`, `2`, `8Gi`.
pub fn format_amount(resource: &str, amount: i64) -> String {
    if resource == "cpu" {
        return if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") };
    }
    let in_bytes = matches!(resource, "memory" | "ephemeral-storage" | "storage") || resource.starts_with("hugepages-");
    [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")]
        .into_iter()
        .find(|(bits, _)| in_bytes && amount != 0 && amount % (1 << bits) == 0)
        .map_or_else(|| amount.to_string(), |(bits, suffix)| format!("{}{suffix}", amount >> bits))
}
