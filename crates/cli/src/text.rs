//! Lines for people: styled, aligned, and safe to send to a terminal.

use std::fmt::{self, Display};

use clap::builder::styling::{AnsiColor, Style};
use geostrata_model::quoting::one_line;
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// One line of output. Text is escaped as it is added, so no name or value can drive a terminal.
#[derive(Clone, Debug, Default)]
pub struct Line(Vec<(Style, String)>);

impl Line {
    pub fn styled(style: Style, text: impl Display) -> Self {
        Self::default().add(style, text)
    }

    /// A line of a file that is printed to be saved, and so keeps its tabs.
    pub fn of_file(text: &str) -> Self {
        Self(vec![(PLAIN, Vec::from_iter(text.split('\t').map(one_line)).join("\t"))])
    }

    pub fn add(mut self, style: Style, text: impl Display) -> Self {
        self.0.push((style, one_line(&text.to_string())));
        self
    }

    pub fn then(mut self, rest: impl Into<Self>) -> Self {
        self.0.extend(rest.into().0);
        self
    }

    pub fn indented(self, spaces: usize) -> Self {
        Self::from(" ".repeat(spaces)).then(self)
    }

    pub fn unstyled(&self) -> String {
        self.0.iter().map(|(_, text)| text.as_str()).collect()
    }

    fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }
}

impl From<String> for Line {
    fn from(text: String) -> Self {
        Self::styled(PLAIN, text)
    }
}

impl From<&str> for Line {
    fn from(text: &str) -> Self {
        Self::styled(PLAIN, text)
    }
}

/// With escape codes, which the output stream strips where colour is not wanted.
impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(style, text)| write!(f, "{style}{text}{style:#}"))
    }
}

/// Aligns cells in columns, under the headings if there are any.
pub fn columns(headings: &[&str], rows: impl IntoIterator<Item = Vec<Line>>) -> Vec<Line> {
    columns_at_least(&mut Vec::new(), headings, rows)
}

/// Like [`columns`], for a table that is printed a page at a time. `widths` grow as needed.
pub fn columns_at_least(
    widths: &mut Vec<usize>,
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<Line>>,
) -> Vec<Line> {
    let head = headings.iter().map(|heading| Line::styled(STRONG, heading)).collect();
    let rows: Vec<Vec<Line>> =
        (!headings.is_empty()).then_some(head).into_iter().chain(rows).collect();
    widths.resize(rows.iter().map(Vec::len).fold(widths.len(), usize::max), 0);
    for row in &rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.width().max(*width));
    }
    let align = |row: Vec<Line>| {
        let (mut line, mut gap) = (Line::default(), 0);
        for (cell, width) in row.into_iter().zip(&*widths) {
            let used = cell.width();
            if used > 0 {
                line = line.then(cell.indented(std::mem::take(&mut gap)));
            }
            gap += width - used + 2;
        }
        line
    };
    rows.into_iter().map(align).collect()
}

/// A number with its thousands set apart.
pub fn number(value: u64) -> String {
    indicatif::HumanCount(value).to_string()
}

/// `1 row`, `2,000 rows`.
pub fn count(value: impl TryInto<u64>, noun: &str) -> String {
    let value = value.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", number(value), if value == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// In full, so that it can be pasted into a reference.
pub fn moment(moment: jiff::Timestamp) -> String {
    format!("{moment:.6}")
}

/// The time from `then` to `now` in its largest unit, such as `3d`.
pub fn age(then: jiff::Timestamp, now: jiff::Timestamp) -> String {
    let seconds = now.duration_since(then).as_secs().max(0);
    let units = [(365 * 86_400, "y"), (86_400, "d"), (3600, "h"), (60, "m")];
    let (length, unit) =
        units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / length)
}
