//! The rows that states have given new keys.

use geostrata_model::{Result, StateId, Table};

use super::{Row, Tx, VersionId};
use crate::identity::Move;
use crate::store::segment::Interval;

impl Tx<'_> {
    /// The states of a version, oldest first, that moved rows of a table.
    pub fn states_with_moves(
        &self,
        table: &Table,
        version: VersionId,
        interval: Interval,
    ) -> Result<Vec<StateId>> {
        let sql = "SELECT state FROM moves WHERE table_id = ? AND version = ? AND step = 0 \
                   AND state > ? AND state <= ?";
        let mut states = Vec::new();
        for id in table.ids() {
            let values = (id.0, version.0, interval.after.0, interval.upto.0);
            states.extend(self.all(sql, values, |row| row.get(0).map(StateId))?);
        }
        states.sort_unstable();
        states.dedup();
        Ok(states)
    }

    /// The moves of one state, in the order they were made.
    pub fn moves(&self, table: &Table, state: StateId) -> Result<Vec<Move>> {
        let sql = "SELECT key, origin FROM moves WHERE table_id = ? AND state = ? ORDER BY step";
        let read =
            |row: &Row<'_>| Ok(Move { table: table.id, key: row.get(0)?, origin: row.get(1)? });
        let moves = table.ids().map(|id| self.all(sql, (id.0, state.0), read));
        Ok(moves.collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn insert_moves(&self, version: VersionId, state: StateId, moves: &[Move]) -> Result<()> {
        let mut steps = std::collections::HashMap::new();
        for Move { table, key, origin } in moves {
            let step: &mut i64 = steps.entry(table).or_default();
            let values = (table.0, state.0, *step, version.0, key, origin);
            self.run("INSERT INTO moves VALUES (?, ?, ?, ?, ?, ?)", values)?;
            *step += 1;
        }
        Ok(())
    }
}
