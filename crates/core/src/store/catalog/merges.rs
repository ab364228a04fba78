//! What merging remembers: surrogate counters, renumbered rows, and resolutions.

use std::collections::HashMap;

use geostrata_model::{Result, StateId, Table, TableId};

use super::{State, StateKind, Tx, VersionId, json, to_json};
use crate::Side;
use crate::merge::Choice;

/// A row that got a new surrogate key because another row had taken its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Renumbering {
    /// The row's table.
    pub table: TableId,
    /// The key that it had.
    pub old: i64,
    /// The key that it has.
    pub new: i64,
}

/// A renumbering that a state made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PastRenumbering {
    pub state: StateId,
    pub version: VersionId,
    /// Whether the version itself had the row under its old key, rather than only a file.
    pub own: bool,
    pub old: i64,
    pub new: i64,
}

impl Tx<'_> {
    /// The highest surrogate key that any version has used or reserved.
    pub fn last_surrogate(&self, table: &Table) -> Result<i64> {
        let sql = "SELECT coalesce(max(last), 0) FROM counters WHERE table_id = ?";
        table.ids().try_fold(0, |last, id| Ok(self.value::<i64>(sql, [id.0])?.max(last)))
    }

    pub fn raise_surrogate(&self, table: &Table, last: i64) -> Result<()> {
        let sql = "INSERT INTO counters VALUES (?1, ?2) \
             ON CONFLICT (table_id) DO UPDATE SET last = ?2 WHERE counters.last < ?2";
        table.ids().try_for_each(|id| self.run(sql, (id.0, last)).map(drop))
    }

    /// Sets the counter back to `last`, if it is still above `above`.
    pub fn lower_surrogate(&self, table: &Table, above: i64, last: i64) -> Result<()> {
        let sql = "UPDATE counters SET last = ? WHERE table_id = ? AND last > ?";
        table.ids().try_for_each(|id| self.run(sql, (last, id.0, above)).map(drop))
    }

    /// A table's renumberings, oldest first.
    pub fn renumberings(&self, table: &Table) -> Result<Vec<PastRenumbering>> {
        let sql = "SELECT state, version, own, old, new FROM renumberings JOIN states ON id = state WHERE table_id = ?";
        let mut found = Vec::new();
        for id in table.ids() {
            found.extend(self.all(sql, [id.0], |row| {
                let (state, version) = (StateId(row.get(0)?), VersionId(row.get(1)?));
                Ok(PastRenumbering {
                    state,
                    version,
                    own: row.get(2)?,
                    old: row.get(3)?,
                    new: row.get(4)?,
                })
            })?);
        }
        found.sort_by_key(|past| (past.state, past.old));
        Ok(found)
    }

    pub fn insert_renumbering(&self, state: &State, moved: Renumbering) -> Result<()> {
        let values =
            (moved.table.0, state.id.0, moved.old, moved.new, state.kind != StateKind::Edit);
        let sql = "INSERT INTO renumberings VALUES (?1, ?2, ?3, ?4, ?5) \
             ON CONFLICT (table_id, state, old) DO UPDATE SET new = ?4, own = ?5";
        self.run(sql, values).map(drop)
    }

    pub fn resolutions(&self, version: VersionId) -> Result<HashMap<Choice, Side>> {
        let sql = "SELECT choice, side FROM resolutions WHERE version = ?";
        Ok(self
            .all(sql, [version.0], |row| Ok((Choice(row.get(0)?), json(row, 1)?)))?
            .into_iter()
            .collect())
    }

    pub fn put_resolution(&self, version: VersionId, choice: Choice, side: Side) -> Result<()> {
        let sql = "INSERT INTO resolutions VALUES (?1, ?2, ?3) \
             ON CONFLICT (version, choice) DO UPDATE SET side = ?3";
        self.run(sql, (version.0, choice.0, to_json(&side)?)).map(drop)
    }

    /// Forgets a version's resolutions, and how its conflicts were found.
    pub fn clear_resolutions(&self, version: VersionId) -> Result<()> {
        self.run("DELETE FROM resolutions WHERE version = ?", [version.0])?;
        self.run("UPDATE versions SET by_object = 0 WHERE id = ? AND by_object = 1", [version.0])
            .map(drop)
    }
}
