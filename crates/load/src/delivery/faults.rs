//! Collecting faults in bounded memory, and writing them to a file.

use std::collections::{BTreeMap, HashSet};

use arrow::array::RecordBatch;
use geostrata_core::Database;
use geostrata_formats::Format;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Field, Hint, Result, Rows, Type, Value};
use twox_hash::XxHash64;

use super::Fault;
use crate::export::keyless_output;
use crate::{Destination, Formulas};

/// How many check errors a load lists. It counts all of them.
pub const LISTED_FAULTS: usize = 100_000;
/// How many characters of a value a fault quotes.
const LONGEST_VALUE: usize = 200;

/// The part, line and column of a fault, which is the order that they are listed in.
pub(super) type Spot = (usize, u64, usize);

/// The first faults in file order, whatever order they are found in.
#[derive(Default)]
pub(super) struct Faults {
    first: BTreeMap<(Spot, u64), Fault>,
    count: u64,
    /// The faults that [`add_once`](Self::add_once) has been given, by spot and digest of message.
    added: HashSet<(Spot, u64)>,
    /// The options that would settle some of the faults, each once.
    advice: Vec<Hint>,
}

impl Faults {
    /// Counts a fault, and describes it only if it is among the first.
    pub fn add(&mut self, spot: Spot, describe: impl FnOnce() -> Fault) {
        self.count += 1;
        if self.first.len() == LISTED_FAULTS {
            if self.first.last_key_value().is_some_and(|((last, _), _)| *last <= spot) {
                return;
            }
            self.first.pop_last();
        }
        let mut fault = describe();
        if let Some((end, _)) = fault.value.char_indices().nth(LONGEST_VALUE) {
            fault.value = format!("{}…", &fault.value[..end]);
        }
        self.first.insert((spot, self.count), fault);
    }

    /// Like [`add`](Self::add), unless the same has been said of that spot before.
    pub fn add_once(&mut self, spot: Spot, fault: Fault) {
        if self.added.insert((spot, XxHash64::oneshot(0, fault.message.as_bytes()))) {
            self.add(spot, || fault);
        }
    }

    /// Adds the faults of another list.
    pub fn absorb(&mut self, other: Self) {
        self.count += other.count - other.first.len() as u64;
        other.first.into_iter().for_each(|((spot, _), fault)| self.add(spot, || fault));
    }

    /// Whether further faults may be counted without being listed.
    pub fn is_full(&self) -> bool {
        self.first.len() == LISTED_FAULTS
    }

    /// Whether one of the listed faults is at a spot.
    pub fn has(&self, spot: Spot) -> bool {
        self.first.range((spot, 0)..=(spot, u64::MAX)).next().is_some()
    }

    /// Notes a way other than correcting the package to settle a fault.
    pub fn advise(&mut self, hint: Hint) {
        if !self.advice.contains(&hint) {
            self.advice.push(hint);
        }
    }

    /// What to do about the faults.
    pub fn hint(&self) -> Hint {
        let first = Hint::from("correct it, and load it again");
        self.advice.iter().fold(first, |all, hint| all.then("; or ").then(hint.clone()))
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn into_list(self) -> Vec<Fault> {
        self.first.into_values().collect()
    }
}

/// What one column of the file shows of a fault.
type Cell<'a> = &'a dyn Fn(&Fault) -> Value;

/// Writes faults as a table, for the submitter to open in a spreadsheet.
pub fn write_faults(db: &Database, faults: &[Fault], to: &Destination) -> Result<()> {
    let to = Destination { formulas: Formulas::Text, ..to.clone() };
    let text = |text: &str| {
        let shown = text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
        match text {
            "" => Value::Null,
            _ => Value::Text(shown),
        }
    };
    let line = |fault: &Fault| fault.line.map_or(Value::Null, |line| Value::Integer(line as i64));
    let columns: [(_, _, Cell<'_>); 7] = [
        ("section", Type::Text, &|fault| text(&fault.section)),
        ("file", Type::Text, &|fault| text(&fault.file)),
        ("line", Type::Int64, &line),
        ("column", Type::Text, &|fault| text(&fault.column)),
        ("value", Type::Text, &|fault| text(&fault.value)),
        ("check", Type::Text, &|fault| fault.check.to_string().into()),
        ("message", Type::Text, &|fault| text(&fault.message)),
    ];
    let fields: Vec<Field> = columns.iter().map(|(name, ty, _)| Field::new(*name, *ty)).collect();
    let arrays = columns
        .iter()
        .map(|(_, ty, cell)| Value::array(&faults.iter().map(cell).collect::<Vec<_>>(), *ty));
    let batch = RecordBatch::try_new(Field::arrow_schema(&fields), arrays.collect::<Result<_>>()?)?;
    to.write(db, &[keyless_output("errors", &MemoryRows { fields, batches: vec![batch] })])
        .map(drop)
}

/// Writes each part's rejected rows. Where a file holds one table and there are several, each
/// goes to a file of its own, such as `rejected.Sample.csv` for `rejected.csv`.
pub(super) fn write_rejected(
    db: &Database,
    parts: &[(String, MemoryRows)],
    to: &Destination,
) -> Result<()> {
    let any = parts.iter().any(|(_, rows)| rows.estimated_rows() > 0);
    // With none, a bare header takes the place of what an earlier load wrote.
    let kept = parts
        .iter()
        .enumerate()
        .filter(|(index, (_, rows))| rows.estimated_rows() > 0 || !any && *index == 0);
    let outputs: Vec<_> = kept.map(|(_, (name, rows))| keyless_output(name, rows)).collect();
    if outputs.len() == 1 || Format::of(&to.path)?.has_layers() {
        return to.write(db, &outputs).map(drop);
    }
    outputs.chunks(1).try_for_each(|output| {
        let name = output[0].record.table.replace(['/', '\\'], "_");
        let extension = to.path.extension().unwrap_or_default().display();
        let path = to.path.with_extension(format!("{name}.{extension}"));
        Destination { path, ..to.clone() }.write(db, output).map(drop)
    })
}
