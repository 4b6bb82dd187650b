//! Lines of text for a terminal. All pass through [`escape_controls`], so the only escapes are our own.

use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};

use crate::{cli::output::escape_controls, text::abridge};

pub(super) const PLAIN: Style = Style::new();
pub(super) const HEADING: Style = Style::new().bold();
pub(super) const ADDED: Style = AnsiColor::Green.on_default();
pub(super) const REMOVED: Style = AnsiColor::Yellow.on_default();
pub(super) const PROBLEM: Style = AnsiColor::Red.on_default();
pub(super) const DIM: Style = Style::new().dimmed();

/// The most rows that a section lists.
pub(super) const MAX_ROWS: usize = 20;
/// The most names on one line.
const MAX_NAMES: usize = 3;

/// The first few names, separated by commas.
pub(super) fn list(names: impl IntoIterator<Item: Display>) -> String {
    abridge(MAX_NAMES, names).join(", ")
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
        let _ = writeln!(self.text, "{style}{}{style:#}", escape_controls(&line.to_string()));
    }

    /// Starts a section.
    pub fn heading(&mut self, line: impl Display) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.line(HEADING, line);
    }

    /// Ends a section that has so many rows, and lists no more than [`MAX_ROWS`] of them.
    pub fn rows_left_out(&mut self, rows: usize) {
        if rows > MAX_ROWS {
            self.line(DIM, format_args!("  and {} more, which -o json lists", rows - MAX_ROWS));
        }
    }

    /// Indented rows, with their columns lined up.
    pub fn table<const N: usize>(&mut self, rows: impl IntoIterator<Item = (Style, [String; N])>) {
        /// One absurd name must not pad every row.
        const MAX_WIDTH: usize = 120;
        let rows: Vec<_> =
            rows.into_iter().map(|(style, cells)| (style, cells.map(|cell| escape_controls(&cell)))).collect();
        let width = |column: usize| rows.iter().map(|(_, cells)| cells[column].chars().count()).max().unwrap_or(0);
        let widths: [usize; N] = std::array::from_fn(|column| width(column).min(MAX_WIDTH));
        for (style, cells) in &rows {
            let padded: String = cells.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
            self.line(*style, padded.trim_end());
        }
    }
}
