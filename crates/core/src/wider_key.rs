//! Following a table through a widening of its key, which stores it anew under another id.

use std::sync::Arc;

use geostrata_model::{Column, Field, KeyKind, Result, Table, Type};

use crate::{Alteration, Snapshot, TableView, Workspace};

/// Whether keys of the two types are stored in the same order.
pub(crate) fn sorts_alike(a: Type, b: Type) -> bool {
    a == b || a.is_integer() && b.is_integer()
}

/// Whether every key of `table` is also a key of `wide`, as it is or in a wider type.
pub(crate) fn key_fits(table: &Table, wide: &Table) -> bool {
    let fits = |(ours, theirs): (&Column, &Column)| {
        let widens = table.key_kind == KeyKind::Natural && ours.ty.widens_to(theirs.ty);
        sorts_alike(ours.ty, theirs.ty) || widens
    };
    table.key.len() == wide.key.len()
        && table.key_columns().into_iter().zip(wide.key_columns()).all(fits)
}

impl Snapshot {
    /// The rows of `table` in the key order of `wide`, which its key must fit. Nothing is committed.
    pub(crate) fn keyed_like(&self, table: &Table, wide: &Table) -> Result<TableView> {
        let mut scratch = Workspace::new(self.clone());
        for (ours, theirs) in table.key_columns().into_iter().zip(wide.key_columns()) {
            if !sorts_alike(ours.ty, theirs.ty) {
                let wider = Field { name: ours.name.clone(), ..theirs.field.clone() };
                scratch.alter_table(&table.name, Alteration::Widen(wider))?;
            }
        }
        scratch.work.table(&table.name)
    }

    /// This state as if it had made the widening that led to `wide`, if it has that table at all.
    pub(crate) fn widen_key_like(&mut self, wide: &Table) -> Result<()> {
        let unwidened = |table: &&Arc<Table>| !table.is(wide) && key_fits(table, wide);
        let Some(table) = self.schema.across_widening(wide).filter(unwidened).cloned() else {
            return Ok(());
        };
        let mut view = self.keyed_like(&table, wide)?;
        let (id, aliases) = (wide.id, wide.aliases.clone());
        view.table = Arc::new(Table { id, aliases, ..(*view.table).clone() });
        self.schema_mut().supersede(&table, &view.table);
        self.stage_table(&view)
    }
}

/// Gives the ancestor, edit and target of a merge the widest key that any has for each table, so
/// that their rows meet. Of two equal widenings, the target's is kept.
pub(crate) fn align(sides: &mut [Snapshot; 3]) -> Result<()> {
    let [ancestor, edit, target] = &*sides;
    // Where the target has not moved, the edit stands as it is, even if it took a widening back.
    let unmoved =
        ancestor.id() == target.id() && ancestor.staged.is_empty() && target.staged.is_empty();
    if ancestor.schema == target.schema && (unmoved || ancestor.schema == edit.schema) {
        return Ok(());
    }
    for side in (0..sides.len()).rev() {
        for wide in &sides[side].schema.clone().tables {
            sides.iter_mut().try_for_each(|other| other.widen_key_like(wide))?;
        }
    }
    Ok(())
}
