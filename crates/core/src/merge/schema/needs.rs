//! A rule that one side has made is a conflict if the other side has taken away what it needs.

use std::sync::Arc;

use geostrata_model::{Column, ErrorKind, Result, RuleDefinition, Table};

use super::{MergedSchema, Merger, merge_restoring, other};
use crate::merge::Side;
use crate::merge::conflict::{Fingerprint, Judge};
use crate::named::{Named, placeholder};
use crate::rules::without_exceptions;
use crate::{SavedView, Schema, Snapshot};

/// Something that a rule may need, as the side that has the rule knows it.
#[derive(Clone)]
pub(super) enum Need {
    Table(Arc<Table>),
    Column(Arc<Table>, Column),
    View(SavedView),
}

impl Need {
    /// What a rule of `side` may read, and `merged` lacks or has under another name.
    fn all_of(rule: &RuleDefinition, side: &Snapshot, merged: &Schema) -> Result<Vec<Self>> {
        let views = side.schema.views.iter().filter(|view| !merged.views.contains(view));
        let mut needs = Vec::from_iter(views.cloned().map(Self::View));
        for name in side.tables_of(rule)? {
            let table = side.schema.table(&name)?;
            let now = merged.counterpart(table);
            if now.is_none_or(|now| now.name != table.name) {
                needs.push(Self::Table(table.clone()));
            }
            let Some(now) = now else { continue };
            let is_lost = |it: &&Column| now.counterpart(it).is_none_or(|now| now.name != it.name);
            let lost = table.columns.iter().filter(is_lost);
            needs.extend(lost.map(|column| Self::Column(table.clone(), column.clone())));
        }
        Ok(needs)
    }

    /// Undoes a renaming, or the change of a view, unless something else has that name now. What has
    /// been dropped comes back in the merge itself, since it has rows.
    pub fn restore_name_or_view(&self, schema: &mut Schema) {
        let (table, column) = match self {
            Self::View(view) if schema.find(&view.name).is_some() => return,
            Self::View(view) => return schema.put_view(view.clone()),
            Self::Table(table) => (table, None),
            Self::Column(table, column) => (table, Some(column)),
        };
        let Some(mut now) = schema.counterpart(table).map(|now| Table::clone(now)) else { return };
        match column {
            Some(column) if now.column(&column.name).is_err() => {
                for now in now.columns.iter_mut().filter(|now| now.is(column)) {
                    now.field.name.clone_from(&column.name);
                }
            }
            None if schema.find(&table.name).is_none()
                && schema.find_view(&table.name).is_none() =>
            {
                now.name.clone_from(&table.name);
            }
            _ => return,
        }
        schema.put(Arc::new(now));
    }
}

/// Why a rule that `side` has made cannot be checked under a merged schema, if so.
fn misfit(rule: &RuleDefinition, merged: &Schema, side: &Snapshot) -> Result<Option<String>> {
    let mut state = side.clone();
    state.schema = Arc::new(merged.clone());
    let is_misfit =
        |kind| matches!(kind, ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Refused);
    match state.require_rule_fits(rule, side) {
        Err(error) if is_misfit(error.kind()) => Ok(Some(error.in_full())),
        result => result.map(|()| None),
    }
}

/// A side's form of a rule, with the names that its tables have in the merged schema.
fn form_of(name: &str, side: &Snapshot, merged: &Schema) -> Option<RuleDefinition> {
    side.schema.find_rule(name).map(|rule| rule.carried(&side.schema, merged))
}

/// Adds the conflicts of the rules that do not fit a merged schema, and carries out their decisions.
pub(super) fn settle(
    sides: &[Snapshot; 3],
    judge: &Judge,
    mut merged: MergedSchema,
) -> Result<MergedSchema> {
    let schema = merged.0.clone();
    if sides[1..].iter().any(|side| *side.schema == schema) {
        return Ok(merged);
    }
    let mut merger = Merger { sides, judge, restored: &[], conflicts: Vec::new() };
    let mut restored = Vec::new();
    // The rules that stand as a side has them, which may be not at all.
    let mut undone = Vec::new();
    for rule in &schema.rules {
        let bare = Some(without_exceptions(rule));
        let has_it = |side: Side| {
            form_of(&rule.name, &sides[side as usize], &schema).as_ref().map(without_exceptions)
                == bare
        };
        let maker = if has_it(Side::Target) { Side::Target } else { Side::Edit };
        let Some(problem) = misfit(rule, &schema, &sides[maker as usize])? else { continue };
        let detail = format!(
            "the {maker} has it ({rule}), and the {} has changed what it needs: {problem}",
            other(maker)
        );
        let about = Fingerprint::default().with_json(&bare);
        let mut kept = merger.conflict(&placeholder(&rule.label()), None, detail, about);
        // Keeping the ancestor undoes both the rule and what was done to its needs.
        let needy = kept.map(|kept| if kept == Side::Ancestor { maker } else { kept });
        if let Some(needy) = needy.filter(|&needy| has_it(needy)) {
            match least_to_restore(sides, judge, (&rule.name, needy), &schema, &restored)? {
                Some(all) => restored = all,
                None => {
                    kept = None;
                    merger.reopen_last_conflict();
                }
            }
        }
        if !kept.is_some_and(has_it) {
            undone.push((&rule.name, kept));
        }
    }
    if !restored.is_empty() {
        merged = merge_restoring(sides, judge, &restored)?;
    }
    for (name, kept) in undone {
        match kept.and_then(|kept| form_of(name, &sides[kept as usize], &merged.0)) {
            Some(rule) => merged.0.put_named(rule),
            None => merged.0.remove_named::<RuleDefinition>(name),
        }
    }
    merged.2.append(&mut merger.conflicts);
    Ok(merged)
}

/// What has been `restored` already, with as little more as makes a side's rule fit. None if nothing
/// does, as when a column's type has changed.
fn least_to_restore(
    sides: &[Snapshot; 3],
    judge: &Judge,
    (name, side): (&str, Side),
    merged: &Schema,
    restored: &[Need],
) -> Result<Option<Vec<Need>>> {
    let side = &sides[side as usize];
    let fits = |needs: &[Need]| {
        let (schema, ..) = merge_restoring(sides, judge, needs)?;
        Result::<_>::Ok(misfit(schema.rule(name)?, &schema, side)?.is_none())
    };
    let mut needs = [restored, &Need::all_of(side.schema.rule(name)?, side, merged)?].concat();
    if !fits(&needs)? {
        return Ok(None);
    }
    for place in (restored.len()..needs.len()).rev() {
        let need = needs.remove(place);
        if !fits(&needs)? {
            needs.push(need);
        }
    }
    Ok(Some(needs))
}
