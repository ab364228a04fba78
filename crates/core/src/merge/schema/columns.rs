//! Merging the definitions of one column.

use std::sync::Arc;

use geostrata_model::{Column, Constraint, Field, Result, Table, Type};

use super::needs::Need;
use super::{Merger, other};
use crate::TableView;
use crate::merge::Side;
use crate::merge::conflict::Fingerprint;
use crate::merge::triple::Triple;
use crate::view::{Pair, cells};

pub(super) fn columns_unite(a: &Column, b: &Column) -> bool {
    let loose = a.provisional && b.provisional || a.ty.is_integer() && b.ty.is_integer();
    let same_crs = a.crs().zip(b.crs()).is_none_or(|(a, b)| a.is_equivalent(b));
    let fits = a.ty == b.ty
        || a.ty == Type::Empty
        || b.ty == Type::Empty
        || loose && a.ty.common(b.ty).is_some();
    a.is_named(&b.name) && same_crs && fits
}

impl Merger<'_> {
    /// Settles a column that one side dropped and the other used, or that the sides typed differently.
    pub(super) fn settle_column(
        &mut self,
        table: &Arc<Table>,
        views: &[TableView; 3],
        triple: &mut Triple<Column>,
    ) -> Result<()> {
        if let Some((side, column)) =
            triple.survivor().and_then(|side| Some((side, triple[side].clone()?)))
        {
            let is_it = |need: &Need| matches!(need, Need::Column(_, its) if its.is(&column));
            if self.restored.iter().any(is_it) {
                triple.keep(side);
                return Ok(());
            }
            let pair = Pair { old: &views[0], new: &views[side as usize] };
            let is_new = |rule: &Constraint| {
                rule.columns().contains(&column.id) && !pair.old.table.constraints.contains(rule)
            };
            let redefined =
                triple[Side::Ancestor].as_ref().is_some_and(|then| then.field != column.field);
            let values = written(pair, &[&column])?;
            let referred = self.new_links_to(table, side).any(|link| link.to.contains(&column.id));
            if redefined
                || referred
                || values.is_some()
                || pair.new.table.constraints.iter().any(is_new)
            {
                let about = Fingerprint::default()
                    .with_json(&column)
                    .with(values.unwrap_or_default().to_le_bytes());
                let detail = format!(
                    "the {} dropped column {}, and the {side} changed it",
                    other(side),
                    column.name
                );
                triple
                    .keep(self.conflict(table, Some(&column.name), detail, about).unwrap_or(side));
            }
        } else if let (Some(edit), Some(target), None) =
            (&triple[Side::Edit], &triple[Side::Target], merged_field(triple, views)?)
        {
            let kind = |column: &Column| {
                column.crs().map_or_else(|| column.ty.to_string(), ToString::to_string)
            };
            let detail = format!(
                "column {} is {} in the edit, and {} in the target",
                edit.name,
                kind(edit),
                kind(target)
            );
            let kept = self.conflict(
                table,
                Some(&edit.name),
                detail,
                Fingerprint::default().with(edit.id.0.to_le_bytes()),
            );
            triple.keep(kept.unwrap_or(Side::Target));
        }
        Ok(())
    }
}

/// A definition that holds both sides' values, if there is one.
pub(super) fn merged_field(
    triple: &Triple<Column>,
    views: &[TableView; 3],
) -> Result<Option<Field>> {
    let (Some(edit), Some(target)) = (&triple[Side::Edit], &triple[Side::Target]) else {
        return Ok(triple[Side::Edit]
            .as_ref()
            .or(triple[Side::Target].as_ref())
            .map(|column| column.field.clone()));
    };
    let provisional = triple.agreed(|column| column.provisional).flatten().unwrap_or(false);
    let Some(ty) =
        edit.ty.common(target.ty).filter(|&ty| ty == edit.ty || ty == target.ty || provisional)
    else {
        return Ok(None);
    };
    let ty = narrowed(triple, views)?.unwrap_or_else(|| {
        // The ancestor's cells are compared and may be kept, so they have to fit too.
        triple[Side::Ancestor]
            .iter()
            .map(|then| then.ty)
            .find(|&then| ty.widens_to(then))
            .unwrap_or(ty)
    });
    for (side, column) in [(Side::Edit, edit), (Side::Target, target)] {
        let undone = triple.source(side) != side;
        if (column.ty, ty) == (Type::Int64, Type::Float64)
            && !undone
            && views[side as usize].require_convertible(column, ty).is_err()
        {
            return Ok(None);
        }
    }
    let geometry = match triple.agreed(|column| &column.geometry).flatten() {
        Some(agreed) => agreed.clone(),
        None if edit.crs().zip(target.crs()).is_some_and(|(a, b)| !a.is_equivalent(b)) => {
            return Ok(None);
        }
        None if target.crs().is_some() => target.geometry.clone(),
        None => edit.geometry.clone().or(target.geometry.clone()),
    };
    let geometry = (ty == Type::Geometry).then(|| geometry.unwrap_or_default());
    Ok(Some(Field { name: String::new(), ty, provisional, geometry }))
}

/// The type that one side took a column back to, if the other changed neither it nor any row.
/// Then no wider value can end up in the result.
fn narrowed(triple: &Triple<Column>, views: &[TableView; 3]) -> Result<Option<Type>> {
    for side in [Side::Edit, Side::Target].into_iter().filter(|_| !triple.is_undone()) {
        if let (Some(then), Some(ours), Some(theirs)) =
            (&triple[Side::Ancestor], &triple[side], &triple[other(side)])
            && (ours.ty != then.ty && ours.ty.widens_to(then.ty) && theirs.ty == then.ty)
        {
            let pair = Pair { old: &views[0], new: &views[other(side) as usize] };
            let changed: usize = pair.map(|changed| Ok(changed.len()))?.iter().sum();
            return Ok((changed == 0).then_some(ours.ty));
        }
    }
    Ok(None)
}

/// A hash of what the new view wrote in some columns; none if it wrote nothing there.
pub(super) fn written(pair: Pair<'_>, columns: &[&Column]) -> Result<Option<u128>> {
    let parts = pair.map(|changed| {
        let (old, new) = (pair.old.reader(&changed.old)?, pair.new.reader(&changed.new)?);
        let mut sum = None;
        for column in columns {
            let digests =
                cells::digests(&[(new.cells(column, column.ty)?, column.ty)], changed.len())?;
            for row in pair
                .cells_differ(column, &old, &new)?
                .set_indices()
                .filter(|&row| changed.new[row].is_some())
            {
                let cell = Fingerprint::default()
                    .with(changed.keys.get(row).0)
                    .with(digests[row].to_le_bytes());
                sum = Some(u128::from_le_bytes(cell.choice().0).wrapping_add(sum.unwrap_or(0)));
            }
        }
        Ok(sum)
    })?;
    // A sum does not depend on how the rows fell into ranges.
    Ok(parts.into_iter().flatten().reduce(u128::wrapping_add))
}
