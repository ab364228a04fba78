//! Merging table definitions.

mod columns;
mod defaults;
mod named;
mod names;
mod needs;
mod views;

use std::sync::Arc;

use geostrata_model::{Column, Constraint, Field, Result, Table, Type, folded};

use self::columns::{columns_unite, merged_field, written};
use self::needs::Need;
use super::conflict::{Fingerprint, Judge};
use super::triple::Triple;
use super::{Conflict, ConflictKind, Side};
use crate::link::Link;
use crate::named::placeholder;
use crate::schema::carry;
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

/// The merged schema, a plan for each table whose rows need a look, and the conflicts.
type MergedSchema = (Schema, Vec<TablePlan>, Vec<Conflict>);

pub(super) fn merge(sides: &[Snapshot; 3], judge: &Judge) -> Result<MergedSchema> {
    needs::settle(sides, judge, merge_restoring(sides, judge, &[])?)
}

/// Merges all but what rules need, of which it keeps the `restored` parts whatever a side has done.
fn merge_restoring(
    sides: &[Snapshot; 3],
    judge: &Judge,
    restored: &[Need],
) -> Result<MergedSchema> {
    let mut merger = Merger { sides, judge, restored, conflicts: Vec::new() };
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
    let (views, claims): (Vec<_>, Vec<_>) = merger.views().into_iter().unzip();
    tables.extend(claims);
    for (triple, name) in merger.name_all(tables, |table| &table.name, None) {
        if let Some(view) =
            views.iter().find(|view| triple.all().any(|it| it.id == placeholder(&view.name).id))
        {
            schema.put_view(view.clone());
            continue;
        }
        let untouched = |table: &&Arc<Table>| {
            let same = |side| triple.original(side).map(Arc::as_ptr);
            let unchanged = same(Side::Edit) == same(Side::Ancestor)
                && triple.source(Side::Target) == Side::Target;
            // After a restore, the target may know the table by fewer ids than the edit writes under.
            let mut ids = triple.all().flat_map(|form| form.ids());
            let regains = |need: &Need| matches!(need, Need::Column(its, _) if its.is(table));
            unchanged
                && !restored.iter().any(regains)
                && table.name == name
                && !ids.any(|id| touched.contains(&id))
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
        let plan = plans.iter().find(|plan| plan.table.id == table.id);
        let constraints = match plan {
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
        }
    }
    restored.iter().for_each(|it| it.restore_name_or_view(&mut schema));
    schema.rules = merger.named(&schema);
    schema.domains = merger.named(&schema);
    merger.settle_dropped_domains(&mut schema);
    merger.settle_defaults(&mut schema)?;
    for plan in &mut plans {
        schema.by_id(plan.table.id).into_iter().for_each(|table| plan.table = table.clone());
    }
    Ok((schema, plans, merger.conflicts))
}

fn tables_unite(a: &Table, b: &Table) -> bool {
    let alike = |(a, b): (&Column, &Column)| {
        a.is_named(&b.name) && (a.ty == b.ty || a.ty.is_integer() && b.ty.is_integer())
    };
    let same_key =
        a.key.len() == b.key.len() && a.key_columns().into_iter().zip(b.key_columns()).all(alike);
    a.is_named(&b.name) && a.key_kind == b.key_kind && same_key && owned_alike(a, b)
}

/// Whether two tables, if both hold attachments, name their owners in the same columns. Otherwise
/// each row would lack a reference that it needs, or two rows would pass for one.
fn owned_alike(a: &Table, b: &Table) -> bool {
    let [a, b] = [a, b].map(|table| {
        let to_owners = table.constraints.iter().filter(|rule| {
            matches!(rule, Constraint::References { relationship: Some(it), .. } if it.media)
        });
        let columns = to_owners.flat_map(|rule| table.columns_by_id(rule.columns()));
        Vec::from_iter(columns.map(|column| folded(&column.name)))
    });
    a.is_empty() || b.is_empty() || a == b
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
    restored: &'a [Need],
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
            cascaded: Vec::new(),
            ancestor: None,
            edit: None,
            target: None,
            decisions: vec![decision],
        });
        kept
    }

    /// Leaves the newest conflict open after all, since its decision has settled nothing.
    fn reopen_last_conflict(&mut self) {
        if let Some(conflict) = self.conflicts.last_mut() {
            conflict.decisions[0].kept = None;
        }
    }

    /// The references to a table that a side has added.
    fn new_links_to<'a>(&'a self, table: &'a Table, side: Side) -> impl Iterator<Item = Link<'a>> {
        let links = self.sides[side as usize].schema.links_to(table).map(|(_, link)| link);
        links.filter(|link| {
            let mut earlier = self.sides[0].schema.links_to(table);
            !earlier.any(|(child, old)| child.is(link.child) && old.columns == link.columns)
        })
    }

    /// A table that one side dropped and the other changed, or began to refer to, is a conflict.
    fn settle_dropped_table(&mut self, triple: &mut Triple<Arc<Table>>) -> Result<()> {
        let Some((side, table)) =
            triple.survivor().and_then(|side| Some((side, triple[side].clone()?)))
        else {
            return Ok(());
        };
        if self.restored.iter().any(|it| matches!(it, Need::Table(its) if its.is(&table))) {
            triple.keep(side);
            return Ok(());
        }
        let (then, now) = (&self.sides[0], &self.sides[side as usize]);
        let referred = self.new_links_to(&table, side).next().is_some();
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
            let about = self.about(&any, Some(&name), &triple, |column| &column.about);
            merged.push(Column { id, aliases, field: Field { name, ..field }, about });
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
            about: self.about(&any, None, triple, |table| &table.about),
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
