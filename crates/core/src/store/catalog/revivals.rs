//! The rows that states have brought back, stored as entries.

use geostrata_model::{Result, StateId, Table, TableId};

use super::{Tx, VersionId, to_json};
use crate::revival::{Revival, VersionState};

fn kind(table: TableId) -> String {
    format!("revived-{}", table.0)
}

/// Reads an entry's name: the state that made the revival, its number there, and its source.
fn parse(name: &str) -> Option<(VersionState, u64, VersionState)> {
    let numbers: Vec<u64> = name.split(' ').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let [version, state, step, source_version, source] = numbers[..] else { return None };
    let at = |version, state| VersionState { state: StateId(state), version: VersionId(version) };
    Some((at(version, state), step, at(source_version, source)))
}

impl Tx<'_> {
    pub fn insert_revivals(
        &self,
        version: VersionId,
        state: StateId,
        revivals: &[Revival],
    ) -> Result<()> {
        for (step, Revival { table, source, keys }) in revivals.iter().enumerate() {
            let name =
                format!("{} {state} {step} {} {}", version.0, source.version.0, source.state);
            let ranges = Vec::from_iter(keys.iter().map(|range| [range.start(), range.end()]));
            self.set_entry(&kind(*table), &name, Some(&to_json(&ranges)?))?;
        }
        Ok(())
    }

    /// A table's revivals, oldest first. `wanted` is given the state that made each, and its source.
    pub fn revivals(
        &self,
        table: &Table,
        wanted: impl Fn(VersionState, VersionState) -> bool,
    ) -> Result<Vec<Revival>> {
        let damaged = || self.damaged("the record of rows that were brought back cannot be read");
        let mut found = Vec::new();
        for kind in table.ids().map(kind) {
            // The lists of keys can be long, so only those that are wanted are fetched.
            let sql = "SELECT name FROM entries WHERE kind = ?";
            for name in self.all(sql, [kind.as_str()], |row| row.get::<String>(0))? {
                let (made, step, source) = parse(&name).ok_or_else(damaged)?;
                if !wanted(made, source) {
                    continue;
                }
                let json = self.entry(&kind, &name)?.unwrap_or_default();
                let ranges: Vec<[i64; 2]> = serde_json::from_str(&json).map_err(|_| damaged())?;
                let keys = ranges.into_iter().map(|[first, last]| first..=last).collect();
                found.push(((made, step), Revival { table: table.id, source, keys }));
            }
        }
        found.sort_by_key(|(order, _)| *order);
        Ok(found.into_iter().map(|(_, revival)| revival).collect())
    }
}
