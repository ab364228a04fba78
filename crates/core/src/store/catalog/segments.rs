//! The list of segments. Each belongs to one table of one version.

use geostrata_model::{Result, StateId, TableId};

use super::{Link, Row, Tx, VersionId};
use crate::store::segment::{Interval, Segment, Span};

/// What the catalog knows of a segment.
#[derive(Clone, Debug)]
pub(crate) struct Listing {
    pub id: i64,
    pub version: VersionId,
    pub table: TableId,
    pub span: Span,
    /// For history: the state from which on none of its rows is visible.
    pub until: Option<StateId>,
    pub rows: u64,
    pub bytes: u64,
    pub checksum: u32,
    pub file: Option<String>,
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, version, table_id, first_state, last_state, until, rows, bytes, checksum, file FROM segments ",
            $rest
        )
    };
}

fn read(row: &Row<'_>) -> rusqlite::Result<Listing> {
    Ok(Listing {
        id: row.get(0)?,
        version: VersionId(row.get(1)?),
        table: TableId(row.get(2)?),
        span: Span { first: StateId(row.get(3)?), last: StateId(row.get(4)?) },
        until: row.get::<Option<u64>>(5)?.map(StateId),
        rows: row.get(6)?,
        bytes: row.get(7)?,
        checksum: row.get(8)?,
        file: row.get(9)?,
    })
}

impl Tx<'_> {
    /// The segments with rows written in `interval`, less history that had ended by `seen_at`.
    pub fn segments(
        &self,
        version: VersionId,
        table: TableId,
        interval: Interval,
        seen_at: StateId,
    ) -> Result<Vec<Listing>> {
        let sql = select!(
            "WHERE version = ? AND table_id = ? AND last_state > ? AND first_state <= ? AND (until IS NULL OR until > ?)"
        );
        self.all(sql, (version.0, table.0, interval.after.0, interval.upto.0, seen_at.0), read)
    }

    /// The tables that a version may have written rows of in `interval`.
    pub fn tables_written(&self, version: VersionId, interval: Interval) -> Result<Vec<TableId>> {
        let sql = "SELECT DISTINCT table_id FROM segments WHERE version = ? AND last_state > ? AND first_state <= ?";
        self.all(sql, (version.0, interval.after.0, interval.upto.0), |row| row.get(0).map(TableId))
    }

    /// Every segment, grouped by version and table.
    pub fn all_segments(&self) -> Result<Vec<Listing>> {
        self.all(select!("ORDER BY version, table_id, last_state"), (), read)
    }

    /// The size of all segments and large values.
    pub fn stored_bytes(&self) -> Result<u64> {
        let segments: u64 = self.all_segments()?.iter().map(|listing| listing.bytes).sum();
        Ok(segments + self.large_value_bytes()?)
    }

    pub fn catalog_bytes(&self) -> Result<u64> {
        let sql = match self.link {
            Link::Local(_) => {
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            }
            Link::Remote(_) => {
                "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class \
                 WHERE relkind = 'r' AND relnamespace = quote_ident(current_schema)::regnamespace"
            }
        };
        self.value(sql, ())
    }

    pub fn inline_bytes(&self, id: i64) -> Result<Vec<u8>> {
        self.value("SELECT inline FROM segments WHERE id = ?", [id])
    }

    pub fn insert_segment(
        &self,
        (version, table): (VersionId, TableId),
        segment: &Segment,
        span: Span,
        until: Option<StateId>,
    ) -> Result<()> {
        self.upgrade_format()?;
        let values = (
            segment.id,
            version.0,
            table.0,
            span.first.0,
            span.last.0,
            until.map(|until| until.0),
            segment.rows(),
            segment.bytes().len(),
            segment.checksum,
            &segment.file,
            segment.file.is_none().then(|| segment.bytes()),
        );
        self.run("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    /// Returns whether the segment was still listed.
    pub fn delete_segment(&self, id: i64) -> Result<bool> {
        Ok(self.run("DELETE FROM segments WHERE id = ?", [id])? == 1)
    }
}
