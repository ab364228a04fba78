//! Merging table definitions.

use std::collections::HashSet;
use std::sync::Arc;

use geostrata_model::{Column, Constraint, Field, Result, Table, Type};

use super::conflict::{Fingerprint, Judge};
use super::triple::Triple;
use super::{Conflict, ConflictKind, Side};
use crate::schema::carry;
use crate::view::{Pair, cells};
use crate::{Schema, Snapshot, TableView};

/// How to merge the rows of one table.
pub(super) struct TablePlan {
    pub table: Arc<Table>,
    /// Each side's rows; the ancestor's for a side whose change to the table was undone.
    pub views: [TableView; 3],
    /// For each of the table's columns, what the sides call it.
    pub columns: Vec<Triple<Column>>,
    /// Whether each view is its own side's.
    pub nothing_undone: bool,
}

/// Returns the merged schema, a plan for each table whose rows need a look, and the conflicts.
pub(super) fn merge(
    sides: &[Snapshot; 3],
    judge: &Judge,
) -> Result<(Schema, Vec<TablePlan>, Vec<Conflict>)> {
    let mut merger = Merger { sides, judge, conflicts: Vec::new() };
    let touched = sides[0].tables_touched(&sides[1])?;
    let mut tables = Triple::align(
        sides.each_ref().map(|side| &side.schema.tables[..]),
        |a, b| a.is(b),
        |a, b| tables_unite(a, b),
    );
    for triple in &mut tables {
        merger.settle_dropped_table(triple)?;
    }
    tables.retain(Triple::lives);
    let (mut schema, mut plans) = (Schema::default(), Vec::new());
    for (triple, name) in merger.name_all(tables, |table| &table.name, None) {
        let untouched = |table: &&Arc<Table>| {
            let same = |side| triple.original(side).map(Arc::as_ptr);
            let unchanged = same(Side::Edit) == same(Side::Ancestor)
                && triple.source(Side::Target) == Side::Target;
            // After a restore, the target may know the table by fewer ids than the edit writes under.
            let mut ids = triple.all().flat_map(|form| form.ids());
            unchanged && table.name == name && !ids.any(|id| touched.contains(&id))
        };
        match triple[Side::Target].as_ref().filter(untouched) {
            Some(table) => schema.tables.push(table.clone()),
            None => {
                let plan = merger.plan(&triple, name)?;
                schema.tables.push(plan.table.clone());
                plans.push(plan);
            }
        }
    }
    // Constraints come last, since they need to know which tables and columns are left.
    for index in 0..schema.tables.len() {
        let table = schema.tables[index].clone();
        let plan = plans.iter_mut().find(|plan| plan.table.id == table.id);
        let constraints = match &plan {
            Some(plan) => merger.constraints(plan, &schema),
            None => table
                .constraints
                .iter()
                .filter(|rule| carry(rule, &schema, &table).is_some())
                .cloned()
                .collect(),
        };
        if constraints != table.constraints {
            schema.tables[index] = Arc::new(Table { constraints, ..(*table).clone() });
            plan.into_iter().for_each(|plan| plan.table = schema.tables[index].clone());
        }
    }
    Ok((schema, plans, merger.conflicts))
}

fn tables_unite(a: &Table, b: &Table) -> bool {
    let alike = |(a, b): (&Column, &Column)| {
        a.is_named(&b.name) && (a.ty == b.ty || a.ty.is_integer() && b.ty.is_integer())
    };
    let same_key =
        a.key.len() == b.key.len() && a.key_columns().into_iter().zip(b.key_columns()).all(alike);
    a.is_named(&b.name) && a.key_kind == b.key_kind && same_key
}

fn columns_unite(a: &Column, b: &Column) -> bool {
    let loose = a.provisional && b.provisional || a.ty.is_integer() && b.ty.is_integer();
    let same_crs = a.crs().zip(b.crs()).is_none_or(|(a, b)| a.is_equivalent(b));
    let fits = a.ty == b.ty
        || a.ty == Type::Empty
        || b.ty == Type::Empty
        || loose && a.ty.common(b.ty).is_some();
    a.is_named(&b.name) && same_crs && fits
}

/// The first id, and the others as its aliases.
fn identity<I: PartialEq + Copy + Default>(ids: impl Iterator<Item = I>) -> (I, Vec<I>) {
    let mut distinct = Vec::new();
    ids.for_each(|id| {
        if !distinct.contains(&id) {
            distinct.push(id)
        }
    });
    (distinct.first().copied().unwrap_or_default(), distinct.into_iter().skip(1).collect())
}

fn other(side: Side) -> Side {
    if side == Side::Edit { Side::Target } else { Side::Edit }
}

struct Merger<'a> {
    sides: &'a [Snapshot; 3],
    judge: &'a Judge,
    conflicts: Vec<Conflict>,
}

impl Merger<'_> {
    /// Records a conflict, and returns the side that was kept, if that has been said.
    fn conflict(
        &mut self,
        table: &Arc<Table>,
        column: Option<&str>,
        detail: String,
        about: Fingerprint,
    ) -> Option<Side> {
        let decision =
            self.judge.decide(about.with(table.id.0.to_le_bytes()).with(&detail).choice(), None);
        let kept = decision.kept;
        self.conflicts.push(Conflict {
            kind: ConflictKind::Schema,
            table: table.clone(),
            key: None,
            columns: column.into_iter().map(str::to_owned).collect(),
            detail,
            ancestor: None,
            edit: None,
            target: None,
            decisions: vec![decision],
        });
        kept
    }

    /// A table that one side dropped and the other changed, or began to refer to, is a conflict.
    fn settle_dropped_table(&mut self, triple: &mut Triple<Arc<Table>>) -> Result<()> {
        let Some((side, table)) =
            triple.survivor().and_then(|side| Some((side, triple[side].clone()?)))
        else {
            return Ok(());
        };
        let (then, now) = (&self.sides[0], &self.sides[side as usize]);
        let is_new = |child: &Table, ids: &[_]| {
            !then
                .schema
                .references_to(&table)
                .any(|(old, old_ids, _)| old.is(child) && old_ids == ids)
        };
        let referred = now.schema.references_to(&table).any(|(child, ids, _)| is_new(child, ids));
        let diff = then.diff_where(now, |other| other.is(&table))?;
        if referred || !diff.is_empty() {
            let mut about = Fingerprint::default().with_json(&table);
            for diff in &diff.tables {
                about = about.with(
                    written(diff.pair(), &table.value_columns().collect::<Vec<_>>())?
                        .unwrap_or_default()
                        .to_le_bytes(),
                );
            }
            let detail = format!(
                "the {} dropped the table, and the {side} changed or refers to it",
                other(side)
            );
            triple.keep(self.conflict(&table, None, detail, about).unwrap_or(side));
        }
        Ok(())
    }

    /// Names each table, or each column of `owner`, and leaves out those that lose their name.
    fn name_all<T: Clone + Owner>(
        &mut self,
        triples: Vec<Triple<T>>,
        name: fn(&T) -> &String,
        owner: Option<&Arc<Table>>,
    ) -> Vec<(Triple<T>, String)> {
        let ask = |merger: &mut Self, triple: &Triple<T>, subject: &str, detail: String| {
            let table = owner.or_else(|| triple.all().find_map(T::as_table))?;
            merger.conflict(table, owner.map(|_| subject), detail, Fingerprint::default())
        };
        let mut named = Vec::new();
        for triple in triples {
            let called = |side| triple[side].as_ref().map(name).cloned();
            let agreed = triple.agreed(name).map(Option::<&String>::cloned).unwrap_or_else(|| {
                let [edit, target] =
                    [Side::Edit, Side::Target].map(|side| called(side).unwrap_or_default());
                let kept = ask(
                    self,
                    &triple,
                    &edit,
                    format!("the edit named it {edit}, and the target {target}"),
                );
                called(kept.unwrap_or(Side::Target))
            });
            named.extend(agreed.map(|name| (triple, name)));
        }
        let mut asked = HashSet::new();
        loop {
            let mut seen = std::collections::HashMap::new();
            let clash = named.iter().enumerate().find_map(|(index, (_, name))| {
                Some((seen.insert(name.to_lowercase(), index)?, index))
            });
            let Some((first, second)) = clash else { return named };
            let taken = named[first].1.clone();
            let what = if owner.is_some() { "columns" } else { "tables" };
            let mut kept = ask(
                self,
                &named[first].0,
                &taken,
                format!("the edit and the target have different {what} called {taken}"),
            );
            if !asked.insert(taken.to_lowercase()) {
                // Resolutions that undo each other settle nothing.
                self.conflicts
                    .last_mut()
                    .into_iter()
                    .for_each(|conflict| conflict.decisions[0].kept = None);
                kept = None;
            }
            for index in [second, first] {
                match named[index].0.original(kept.unwrap_or(Side::Target)).map(name).cloned() {
                    Some(name) => named[index].1 = name,
                    None => drop(named.remove(index)),
                }
            }
        }
    }

    fn plan(&mut self, triple: &Triple<Arc<Table>>, name: String) -> Result<TablePlan> {
        let any = triple[Side::Target]
            .clone()
            .or_else(|| triple[Side::Edit].clone())
            .ok_or_else(|| geostrata_model::Error::invalid("no side has the table"))?;
        let view = |side| match &triple[side] {
            Some(table) => self.sides[triple.source(side) as usize].view(table),
            None => Ok(TableView::of_segments(
                &Arc::new(Table { columns: Vec::new(), constraints: Vec::new(), ..(*any).clone() }),
                &[],
            )),
        };
        let views = [view(Side::Ancestor)?, view(Side::Edit)?, view(Side::Target)?];
        let mut columns = Triple::align(
            views.each_ref().map(|view| &view.table.columns[..]),
            Column::is,
            columns_unite,
        );
        for column in &mut columns {
            self.settle_column(&any, &views, column)?;
        }
        columns.retain(Triple::lives);
        let (mut merged, mut triples) = (Vec::<Column>::new(), Vec::new());
        for (triple, name) in self.name_all(columns, |column| &column.field.name, Some(&any)) {
            let ids = triple
                .all()
                .flat_map(Column::ids)
                .filter(|&id| !merged.iter().any(|column| column.answers_to(id)));
            let (id, aliases) = identity(ids);
            let field =
                merged_field(&triple, &views)?.unwrap_or_else(|| Field::new("", Type::Text));
            merged.push(Column { id, aliases, field: Field { name, ..field } });
            triples.push(triple);
        }
        let (id, aliases) = identity(triple.all().flat_map(|table| table.ids()));
        let ignored = triple
            .agreed(|table| &table.ignored)
            .flatten()
            .or(triple[Side::Edit].as_ref().map(|table| &table.ignored));
        let mut table = Table {
            id,
            aliases,
            name,
            columns: merged,
            ignored: ignored.cloned().unwrap_or_default(),
            ..(*any).clone()
        };
        // The sides may know the key's columns by different ids, and only some sides are kept.
        let key = any.key_columns().into_iter().filter_map(|column| table.counterpart(column));
        table.key = key.map(|column| column.id).collect();
        let table =
            triple.all().find(|side| ***side == table).cloned().unwrap_or_else(|| Arc::new(table));
        Ok(TablePlan { table, views, columns: triples, nothing_undone: !triple.is_undone() })
    }

    /// Settles a column that one side dropped and the other used, or that the sides typed differently.
    fn settle_column(
        &mut self,
        table: &Arc<Table>,
        views: &[TableView; 3],
        triple: &mut Triple<Column>,
    ) -> Result<()> {
        if let Some((side, column)) =
            triple.survivor().and_then(|side| Some((side, triple[side].clone()?)))
        {
            let pair = Pair { old: &views[0], new: &views[side as usize] };
            let is_new = |rule: &Constraint| {
                rule.columns().contains(&column.id) && !pair.old.table.constraints.contains(rule)
            };
            let redefined =
                triple[Side::Ancestor].as_ref().is_some_and(|then| then.field != column.field);
            let values = written(pair, &[&column])?;
            if redefined || values.is_some() || pair.new.table.constraints.iter().any(is_new) {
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

    fn constraints(&mut self, plan: &TablePlan, schema: &Schema) -> Vec<Constraint> {
        let table = &plan.table;
        let carried = |view: &TableView| {
            view.table.constraints.iter().filter_map(|rule| carry(rule, schema, table)).collect()
        };
        let sides: [Vec<Constraint>; 3] = plan.views.each_ref().map(carried);
        let mut merged = Vec::new();
        for mut triple in
            Triple::align(sides.each_ref().map(Vec::as_slice), Constraint::same_slot, |_, _| false)
        {
            let Some(any) = triple.all().next().cloned() else { continue };
            // A column that comes back brings its constraints along.
            let involved = table
                .columns
                .iter()
                .zip(&plan.columns)
                .filter(|(column, _)| any.columns().contains(&column.id));
            for (_, column) in involved.filter(|(_, column)| column.is_undone()) {
                triple.keep(
                    [Side::Edit, Side::Target]
                        .into_iter()
                        .find(|&side| column.source(side) == side)
                        .unwrap_or(Side::Ancestor),
                );
            }
            let agreed = triple.agreed(Clone::clone).unwrap_or_else(|| {
                let says = |side| {
                    triple[side]
                        .as_ref()
                        .map_or("no rule".to_owned(), |rule| schema.describe(table, rule))
                };
                let detail = format!(
                    "the edit has \"{}\", and the target \"{}\"",
                    says(Side::Edit),
                    says(Side::Target)
                );
                let column =
                    table.column_by_id(any.columns()[0]).map(|column| column.name.as_str());
                triple[self
                    .conflict(table, column, detail, Fingerprint::default())
                    .unwrap_or(Side::Target)]
                .clone()
            });
            merged.extend(agreed);
        }
        merged
    }
}

/// Lets a conflict about a name say which table it is in.
trait Owner {
    fn as_table(&self) -> Option<&Arc<Table>>;
}

impl Owner for Arc<Table> {
    fn as_table(&self) -> Option<&Arc<Table>> {
        Some(self)
    }
}

impl Owner for Column {
    fn as_table(&self) -> Option<&Arc<Table>> {
        None
    }
}

/// A definition that holds both sides' values, if there is one.
fn merged_field(triple: &Triple<Column>, views: &[TableView; 3]) -> Result<Option<Field>> {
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
fn written(pair: Pair<'_>, columns: &[&Column]) -> Result<Option<u128>> {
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
