//! Lines of text for a terminal. Everything passes through [`harmless`], so the only escapes are our own.

use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};

pub(super) const PLAIN: Style = Style::new();
pub(super) const HEADING: Style = Style::new().bold();
pub(super) const ADDED: Style = AnsiColor::Green.on_default();
pub(super) const REMOVED: Style = AnsiColor::Yellow.on_default();
pub(super) const TROUBLE: Style = AnsiColor::Red.on_default();
pub(super) const ASIDE: Style = Style::new().dimmed();

/// Spells out the characters with which a name from a file or a cloud could move the cursor, forge a line or turn the
/// text around.
pub(crate) fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Text that is being put together.
pub(super) struct Page {
    pub text: String,
    colour: bool,
}

impl Page {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    pub fn line(&mut self, style: Style, line: impl Display) {
        let style = if self.colour { style } else { PLAIN };
        // Writing to a string cannot fail.
        let _ = writeln!(self.text, "{style}{}{style:#}", harmless(&line.to_string()));
    }

    /// Starts a section.
    pub fn heading(&mut self, line: impl Display) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.line(HEADING, line);
    }

    /// Indented rows, with their columns lined up.
    pub fn table<const N: usize>(&mut self, rows: impl IntoIterator<Item = (Style, [String; N])>) {
        /// One absurd name must not pad every row.
        const WIDEST: usize = 120;
        let rows: Vec<_> = rows.into_iter().map(|(style, cells)| (style, cells.map(|cell| harmless(&cell)))).collect();
        let width = |column: usize| rows.iter().map(|(_, cells)| cells[column].chars().count()).max().unwrap_or(0);
        let widths: [usize; N] = std::array::from_fn(|column| width(column).min(WIDEST));
        for (style, cells) in &rows {
            let padded: String = cells.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
            self.line(*style, padded.trim_end());
        }
    }
}
