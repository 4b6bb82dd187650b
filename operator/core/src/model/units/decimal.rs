//! The number that a quantity or a part of a duration begins with.

/// An exact decimal number. `12.5` has the digits 125 and one place.
pub(super) struct Decimal {
    pub digits: i128,
    /// How many of the digits follow the point.
    pub places: u32,
}

impl Decimal {
    /// Reads the number that a text begins with, and returns it with the rest of the text.
    pub fn parse_prefix(text: &str) -> Option<(Self, &str)> {
        let (number, rest) = text.split_at(text.find(|c| !is_numeric(c)).unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let mut digits = 0_i128;
        for digit in whole.chars().chain(fraction.chars()) {
            digits = digits.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())?;
        }
        Some((Self { digits, places: fraction.len().try_into().ok()? }, rest))
    }
}

/// Whether a character can be part of a number.
pub(super) fn is_numeric(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}
