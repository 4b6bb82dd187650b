//! Words for people, bounded in length.

use std::fmt::Display;

use jiff::Timestamp;

/// One line of at most `bytes` bytes. Clouds and users supply some of our words, and a line break in those must not
/// pass for a new log line.
pub(crate) fn clip(text: &str, bytes: usize) -> String {
    const MORE: &str = "…";
    let end = if text.len() <= bytes { text.len() } else { text.floor_char_boundary(bytes.saturating_sub(MORE.len())) };
    text[..end].replace(char::is_control, " ") + if end < text.len() { MORE } else { "" }
}

/// The first `most` items, and then one that counts the rest.
pub(crate) fn first<T: Display>(most: usize, items: impl IntoIterator<Item = T>) -> Vec<String> {
    let mut items = items.into_iter().fuse();
    let mut shown: Vec<_> = items.by_ref().take(most).map(|item| clip(&item.to_string(), 400)).collect();
    let rest = items.count();
    shown.extend((rest > 0).then(|| format!("and {rest} more")));
    shown
}

/// A few findings as one message, or `None` if there are none.
pub(crate) fn findings<T: Display>(items: impl IntoIterator<Item = T>) -> Option<String> {
    Some(first(3, items).join("; ")).filter(|message| !message.is_empty())
}

/// `1 node`, `2 nodes`.
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A price, without the noise that sums of floats have.
pub(crate) fn money(amount: f64) -> String {
    // Adding zero turns the -0 of an empty sum into 0.
    ((amount * 1e6).round() / 1e6 + 0.0).to_string()
}

/// The time as Kubernetes keeps it.
pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
