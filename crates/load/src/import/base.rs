//! Finding the state that a file was made from, so that importing it undoes no later work.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use geostrata_core::{Draft, Snapshot};
use geostrata_formats::Layer;
use geostrata_model::{Error, KeyKind, Result, Table, Value, hint};

use super::layer::Job;
use crate::input::Input;

/// The state that a file was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Base {
    /// The one that the file records. A file that records none is the whole truth.
    #[default]
    Recorded,
    /// This reference.
    At(String),
    /// None: the file is the whole truth, whatever it records. Front ends offer this as `--whole`.
    Whole,
}

impl Job<'_> {
    /// The state to merge against, for a layer that is no export of `table`; none if it is the whole
    /// truth about it.
    pub(super) fn base(
        &self,
        layer: &dyn Layer,
        draft: &Draft,
        table: Option<&Arc<Table>>,
        notices: &mut Vec<String>,
    ) -> Result<Option<Snapshot>> {
        let table = match (&self.options.base, table) {
            (Base::At(reference), _) => return self.db.snapshot(reference).map(Some),
            (Base::Recorded, Some(table)) => table,
            _ => return Ok(None),
        };
        let base = self.before_renumbering(layer, draft, table).map_err(|error| {
            error.with_hint(hint!(
                "name the state that the file was made from with " {base}
                ", or take the file as the whole truth with " {whole = true}
            ))
        })?;
        if let Some(base) = base.as_ref().filter(|base| base.id() != draft.base().id()) {
            notices.push(format!(
                "{}: the file was made from state {}, so only its own changes since were taken; importing it as the whole truth would make the table equal to it",
                table.name,
                base.id()
            ));
        }
        Ok(base)
    }

    /// A file from before a row was renumbered has that row under a key that is now another's.
    /// It shows by which of the two rows the file's is more like.
    fn before_renumbering(
        &self,
        layer: &dyn Layer,
        draft: &Draft,
        table: &Arc<Table>,
    ) -> Result<Option<Snapshot>> {
        let past = if table.key_kind == KeyKind::Surrogate {
            draft.base().renumberings(table)?
        } else {
            Vec::new()
        };
        let column = |(index, field): (usize, &geostrata_model::Field)| {
            let shape = table.geometry().filter(|_| field.geometry.is_some());
            let ours = table.column(&field.name).ok().or(shape)?;
            (field.ty.widens_to(ours.ty) || ours.ty.is_integer() && field.ty.is_integer())
                .then(|| (index, ours.field.clone()))
        };
        let input = Input {
            layer,
            columns: layer.info().fields.iter().enumerate().filter_map(column).collect(),
        };
        let key =
            input.columns.iter().position(|(_, field)| field.name == table.key_columns()[0].name);
        let Some(key) = key.filter(|_| !past.is_empty()) else { return Ok(None) };
        let mut rows: HashMap<i64, Option<Vec<Value>>> =
            past.iter().flat_map(|(moved, _)| [(moved.old, None), (moved.new, None)]).collect();
        input.visit(|_, batch| {
            for row in 0..batch.num_rows() {
                if let Value::Integer(id) =
                    Value::at(batch.column(key), input.columns[key].1.ty, row)
                {
                    rows.entry(id).and_modify(|values| *values = Some(input.values(batch, row)));
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let view = draft.base().table(&table.name)?;
        for (moved, before) in past {
            let stored = |id| view.get(&[Value::Integer(id)]);
            let (Some(given), Some(other), Some(renumbered)) =
                (&rows[&moved.old], stored(moved.old)?, stored(moved.new)?)
            else {
                continue;
            };
            let differences = |stored: &[Value]| {
                let cells =
                    input.columns.iter().zip(given).enumerate().filter(|(index, _)| *index != key);
                cells
                    .filter(|(_, ((_, field), value))| {
                        table
                            .column(&field.name)
                            .is_ok_and(|c| stored[table.index_of(c.id)] != **value)
                    })
                    .count()
            };
            let (from_other, from_renumbered) = (differences(&other), differences(&renumbered));
            if from_other == 0
                || from_other < from_renumbered
                || from_other == from_renumbered && rows[&moved.new].is_some()
            {
                continue;
            }
            return match before.filter(|_| from_renumbered < from_other) {
                Some(before) => self.db.snapshot_of(before).map(Some),
                None => Err(Error::refused(format!(
                    "the file's row {} may be the one that has since become row {}, and would overwrite another",
                    moved.old, moved.new
                ))),
            };
        }
        Ok(None)
    }
}
