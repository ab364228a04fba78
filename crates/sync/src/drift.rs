//! Comparing a replica with its source, row by row.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use geostrata_core::{Counts, Database, Likeness, Snapshot, TableView, key_text};
use geostrata_load::{ExpressionReader, Progress};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Error, Result, Rows, StateId, Value, hint};
use serde::Serialize;

use crate::record::Record;
use crate::{Access, Layout, Presence, Target};

/// How many keys a report names.
const EXAMPLES: usize = 5;

/// How one table of a replica differs from its source.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize, schemars::JsonSchema,
)]
pub struct Drift {
    /// The table's name in the replica.
    pub table: String,
    /// How many rows the replica has.
    pub rows: u64,
    /// Whether the table is gone, or its columns or key have been changed.
    pub redefined: bool,
    /// Rows that the replica lacks.
    pub missing: u64,
    /// Rows with other values.
    pub different: u64,
    /// Rows that the replica should not have.
    pub extra: u64,
    /// The keys of a few of those rows.
    pub keys: Vec<String>,
}

impl Drift {
    /// What a repair would do to the rows.
    pub fn repair(&self) -> Counts {
        Counts { inserted: self.missing, updated: self.different, deleted: self.extra }
    }

    /// Whether the table is as it should be.
    pub fn is_none(&self) -> bool {
        !self.redefined && self.missing + self.different + self.extra == 0
    }
}

/// The outcome of comparing a replica with the state that it is at.
#[derive(Clone, Debug)]
pub struct Verified {
    /// That state.
    pub state: StateId,
    /// The reference that the replica follows.
    pub version: String,
    /// The state that the reference names now, if it still names one.
    pub head: Option<StateId>,
    /// Every table, with or without drift.
    pub tables: Vec<Drift>,
}

/// Compares a replica with the state that it is at, and writes nothing. `expressions` reads its
/// condition, if it has one.
pub fn verify(
    db: &Database,
    target: &mut dyn Target,
    expressions: Option<ExpressionReader>,
    progress: &dyn Progress,
) -> Result<Verified> {
    let verified = target.begin(Access::Read).and_then(|json| {
        let json = json.ok_or_else(|| {
            Error::not_found(format!("there is no replica at {}", target.name()))
                .with_hint(hint!("sync it first, without " {verify}))
        })?;
        let record = Record::of(db, &json)?;
        let position = record.position(db)?;
        let position =
            record.settings.clone().sight(position.schema(), expressions)?.on(&position)?;
        let tables = record.tables.iter().map(|table| {
            let name = table.name.to_string();
            if target.inspect(table)? != Presence::Fits {
                return Ok(Drift { table: name, redefined: true, ..Drift::default() });
            }
            Ok(Comparison::of(target, table, &source(&position, table)?, progress)?.drift(name))
        });
        let version = record.settings.version().to_owned();
        let head = db.snapshot(&version).ok().map(|head| head.id());
        Ok(Verified { state: record.state, version, head, tables: tables.collect::<Result<_>>()? })
    });
    target.rollback();
    verified
}

/// The table that a layout copies.
pub(crate) fn source(snapshot: &Snapshot, table: &Layout) -> Result<TableView> {
    let missing = || Error::not_found("its source is gone").in_table(&table.name.to_string());
    snapshot.table(&snapshot.schema().by_id(table.id).ok_or_else(missing)?.name)
}

/// The keys of the rows that are not as they should be.
pub(crate) struct Comparison {
    rows: u64,
    missing: Vec<Vec<Value>>,
    different: Vec<Vec<Value>>,
    pub extra: MemoryRows,
}

impl Comparison {
    pub fn of(
        target: &mut dyn Target,
        table: &Layout,
        source: &TableView,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let (fields, expected) = (table.key_fields(), table.keys_in(source)?);
        let comparison = source.comparison(&table.columns, table.window());
        let mut rows = 0;
        let mut different = Vec::new();
        let mut extra = Vec::new();
        let name = table.name.to_string();
        progress.start(&name, expected.estimated_rows());
        let mut compare = |batch: RecordBatch| {
            let (likeness, _) = comparison.compare(&batch)?;
            let keys = batch.project(&table.key_indices())?;
            let differs =
                |&row: &usize| matches!(likeness[row], Likeness::Different | Likeness::Repeated);
            different.extend(
                (0..likeness.len()).filter(differs).map(|row| Value::row(&keys, &fields, row)),
            );
            if likeness.contains(&Likeness::Absent) {
                let absent: BooleanArray =
                    likeness.iter().map(|&it| it == Likeness::Absent).collect();
                extra.push(filter_record_batch(&keys, &absent)?);
            }
            rows += batch.num_rows() as u64;
            progress.advance(batch.num_rows() as u64);
            Ok(())
        };
        target.read(table, &mut compare).map_err(|error| error.in_table(&name))?;
        let (_, missing) = comparison.missing()?;
        Ok(Self { rows, missing, different, extra: MemoryRows { fields, batches: extra } })
    }

    /// What it takes to make the table right.
    pub fn counts(&self) -> Counts {
        Counts {
            inserted: self.missing.len() as u64,
            updated: self.different.len() as u64,
            deleted: self.extra.estimated_rows(),
        }
    }

    /// The keys of the rows to write.
    pub fn wrong(&self) -> impl Iterator<Item = Vec<Value>> {
        self.missing.iter().chain(&self.different).cloned()
    }

    fn drift(&self, table: String) -> Drift {
        let MemoryRows { fields, batches } = &self.extra;
        let extra = batches
            .iter()
            .flat_map(|keys| (0..keys.num_rows()).map(move |row| Value::row(keys, fields, row)));
        let keys = self.wrong().chain(extra).take(EXAMPLES).map(|key| key_text(&key)).collect();
        let Counts { inserted: missing, updated: different, deleted: extra } = self.counts();
        Drift { table, rows: self.rows, redefined: false, missing, different, extra, keys }
    }
}
