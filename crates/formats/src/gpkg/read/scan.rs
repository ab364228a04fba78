//! Cutting a table into parts, and walking the rows of one.

use std::ops::ControlFlow;

use geostrata_model::Result;
use rusqlite::{Connection, Row};

use super::source::{query, unreadable};
use crate::gpkg::quoted;

const PART_ROWS: i64 = 1 << 17;
const PART_BYTES: i64 = 64 << 20;
/// How many rows are looked at to judge their size and the spacing of their ids.
const SAMPLE_ROWS: i64 = 256;
/// Without ids, each part steps over all the rows before it, so there must not be many.
const MOST_COUNTED_PARTS: i64 = 32;

/// Some consecutive rows, as an inclusive range of rowids or, failing those, of indices.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) first: i64,
    pub(super) last: i64,
}

/// A way through a table that gives its rows in one order, whichever columns are read.
pub(super) struct Scan {
    /// The SQL after `FROM`.
    from: String,
    /// A quoted name for the rowid.
    rowid: Option<String>,
    pub(super) parts: Vec<Part>,
    pub(super) estimated_rows: u64,
}

impl Scan {
    /// Plans ranges of rowids. `bulky` names the column that may make rows large.
    pub(super) fn by_rowid(
        connection: &Connection,
        table: &str,
        rowid: &str,
        bulky: Option<&str>,
    ) -> Result<Self> {
        let (from, id) = (quoted(table), quoted(rowid));
        let size = bulky.map_or("0".into(), |column| format!("octet_length({})", quoted(column)));
        let measure = format!(
            "SELECT count(*), min(id), max(id), CAST(total(size) AS INTEGER) FROM
            (SELECT {id} AS id, {size} AS size FROM {from} WHERE {id} >= ? ORDER BY {id} LIMIT ?) HAVING count(*) > 0"
        );
        let measure = |start, rows| {
            Ok(query::<(i64, i64, i64, i64)>(connection, &measure, [start, rows])?.pop())
        };
        let last_up_to = format!("SELECT max({id}) FROM {from} WHERE {id} <= ?");
        let (mut parts, mut estimated_rows, mut next) = (Vec::new(), 0, Some(i64::MIN));
        while let Some(start) = next {
            let sample: Result<_> = measure(start, SAMPLE_ROWS);
            let Some((sampled, first, reached, bytes)) = sample? else { break };
            let limit = (PART_BYTES * sampled / bytes.max(1)).clamp(1, PART_ROWS);
            let (rows, last) = if reached.abs_diff(first) < 2 * sampled as u64 {
                // Ids are dense here, so a seek finds the end without reading the rows between.
                let last =
                    query::<(i64,)>(connection, &last_up_to, [first.saturating_add(limit - 1)])?
                        .pop();
                let last = last.map_or(first, |(last,)| last);
                (
                    last.abs_diff(first).min(limit as u64) as i64 * sampled
                        / (reached.abs_diff(first) as i64 + 1)
                        + 1,
                    last,
                )
            } else {
                measure(first, limit)?.map_or((1, first), |(rows, _, last, _)| (rows, last))
            };
            // Moving on regardless keeps ids that are out of order, in a damaged file, from looping.
            let last = last.max(start);
            parts.push(Part { first: start, last });
            estimated_rows += rows as u64;
            next = last.checked_add(1);
        }
        Ok(Self { from, rowid: Some(id), parts, estimated_rows })
    }

    /// Plans ranges of indices, in a view or along the index that orders a table without rowids.
    pub(super) fn by_count(
        connection: &Connection,
        table: &str,
        index: Option<&str>,
    ) -> Result<Self> {
        let count =
            query::<(i64,)>(connection, &format!("SELECT count(*) FROM {}", quoted(table)), [])?
                .pop();
        let rows = count.map_or(0, |(rows,)| rows);
        let step = PART_ROWS.max(rows / MOST_COUNTED_PARTS + 1);
        let parts = (0..rows)
            .step_by(step as usize)
            .map(|first| Part { first, last: first + step - 1 })
            .collect();
        let from = quoted(table)
            + &index.map_or(String::new(), |index| format!(" INDEXED BY {}", quoted(index)));
        Ok(Self { from, rowid: None, parts, estimated_rows: rows as u64 })
    }

    /// Whether a walk can start in the middle of a part at no cost.
    pub(super) fn can_resume(&self) -> bool {
        self.rowid.is_some()
    }

    /// The query that [`walk`](Self::walk) needs for these columns.
    pub(super) fn select<'a>(&self, columns: impl Iterator<Item = &'a str>) -> String {
        let (columns, from): (String, _) =
            (columns.map(|name| quoted(name) + ", ").collect(), &self.from);
        match &self.rowid {
            Some(id) => format!(
                "SELECT {columns}{id} FROM {from} WHERE {id} BETWEEN ?1 AND ?2 ORDER BY {id}"
            ),
            None => format!("SELECT {columns}0 FROM {from} LIMIT ?2 - ?1 + 1 OFFSET ?1"),
        }
    }

    /// Calls `visit` with the rowid or index, and the values, of each row. If it breaks off,
    /// returns what is left of the part.
    pub(super) fn walk(
        &self,
        connection: &Connection,
        select: &str,
        part: Part,
        mut visit: impl FnMut(i64, &Row<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<Option<Part>> {
        let mut statement = connection.prepare_cached(select).map_err(unreadable)?;
        let id_column = statement.column_count() - 1;
        let mut rows = statement.query([part.first, part.last]).map_err(unreadable)?;
        let mut next = part.first;
        while let Some(row) = rows.next().map_err(unreadable)? {
            let id =
                if self.rowid.is_some() { row.get(id_column).map_err(unreadable)? } else { next };
            if id < next {
                let corrupt = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
                return Err(unreadable(rusqlite::Error::SqliteFailure(
                    corrupt,
                    Some("rowids are out of order".into()),
                )));
            }
            next = id.saturating_add(1);
            if visit(id, row)?.is_break() {
                return Ok((id < part.last).then_some(Part { first: next, ..part }));
            }
        }
        Ok(None)
    }

    /// The number, from 1, of the row that a walk gave this rowid or index.
    pub(super) fn row_number(&self, connection: &Connection, id: i64) -> Option<u64> {
        let Some(rowid) = &self.rowid else { return Some(id as u64 + 1) };
        let sql = format!("SELECT count(*) FROM {} WHERE {rowid} <= ?", self.from);
        query::<(i64,)>(connection, &sql, [id]).ok()?.pop().map(|(rows,)| rows as u64)
    }
}
