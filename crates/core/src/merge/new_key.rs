//! Merging a table whose key one side has changed. That side has stored it anew under another id,
//! so the other sides are given the same key before their rows are compared.

use std::sync::Arc;

use geostrata_model::{Column, ErrorKind, Fill, GLOBAL_ID, Result, Table};

use crate::wider_key::sorts_alike;
use crate::{Alteration, Rule, Schema, Snapshot, Workspace};

impl Schema {
    /// What has become of a table from another state, if it has been given other columns as its key.
    pub fn with_other_key(&self, then: &Table) -> Option<&Arc<Table>> {
        let shares_column =
            |table: &&Arc<Table>| table.columns.iter().any(|it| then.counterpart(it).is_some());
        self.across_widening(then).is_none().then(|| self.tables.iter().find(shares_column))?
    }
}

impl Snapshot {
    /// This state as if it had given the table `then` the key of `wanted`; none if it could not have.
    fn with_key_of(&self, then: &Table, wanted: &Table) -> Result<Option<Self>> {
        let Some(table) = self.schema.counterpart(then) else { return Ok(Some(self.clone())) };
        let mut scratch = Workspace::new(self.clone());
        let mut change = || {
            let mut names = Vec::new();
            for column in wanted.key_columns() {
                let name = |column: &Column| column.name.clone();
                match table.counterpart(column) {
                    Some(own) if sorts_alike(own.ty, column.ty) => names.push(name(own)),
                    // The rows that both sides have get the same GlobalIDs here as they got there.
                    None if wanted.fill_of(column) == Some(&Fill::GlobalId) => {
                        scratch.adopt_column(&table.name, column)?;
                        let rule = Rule::Default(name(column), GLOBAL_ID.to_owned());
                        scratch.alter_table(&table.name, Alteration::Constrain(rule))?;
                        names.push(name(column));
                    }
                    _ => return Ok(None),
                }
            }
            scratch.alter_table(&table.name, Alteration::SetKey(names, wanted.key_kind)).map(Some)
        };
        use ErrorKind::{Constraint, DuplicateKey, Invalid};
        let rekeyed = match change() {
            Ok(Some(rekeyed)) => rekeyed,
            Err(error) if !matches!(error.kind(), Constraint | DuplicateKey | Invalid) => {
                return Err(error);
            }
            _ => return Ok(None),
        };
        let mut view = scratch.work.view(&rekeyed)?;
        view.table = Arc::new(Table {
            id: wanted.id,
            aliases: wanted.aliases.clone(),
            ..(*rekeyed).clone()
        });
        let mut side = self.clone();
        side.schema = scratch.work.schema;
        side.schema_mut().supersede(&rekeyed, &view.table);
        side.stage_table(&view).map(|()| Some(side))
    }
}

/// Gives the ancestor, edit and target the new key of each table that one side has given one and the
/// other has changed. Where a side's rows do not fit that key, the table stays a dropped and a
/// created one, which is a conflict.
pub(super) fn align(sides: &mut [Snapshot; 3]) -> Result<()> {
    for then in &sides[0].schema.clone().tables {
        let [ancestor, edit, target] = &*sides;
        let (wanted, other) = match [edit, target].map(|side| side.schema.with_other_key(then)) {
            [Some(ours), Some(theirs)] if ours.key == theirs.key => (theirs, edit),
            [None, Some(theirs)] => (theirs, edit),
            [Some(ours), None] => (ours, target),
            _ => continue,
        };
        let is_unchanged = ancestor.diff_where(other, |table| table.is(then))?.is_empty();
        if is_unchanged
            && other.schema.links_to(then).count() == ancestor.schema.links_to(then).count()
        {
            continue;
        }
        let rekeyed = sides.iter().map(|side| side.with_key_of(then, wanted));
        if let Some(rekeyed) = rekeyed.collect::<Result<Option<Vec<_>>>>()? {
            sides.clone_from_slice(&rekeyed);
        }
    }
    Ok(())
}
