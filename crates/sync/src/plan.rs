//! The changes of definition that turn a replica's tables into the ones that it should have.

use geostrata_model::{Column, Field, Result, Type};

use crate::{Alter, Layout, Rule, TableName, Target};

/// A table that the replica should have, and the one that can be altered into it.
pub(crate) struct Step {
    pub old: Option<Layout>,
    pub new: Layout,
}

/// What happens to each table.
pub(crate) struct Plan {
    pub dropped: Vec<Layout>,
    /// Parents first.
    pub steps: Vec<Step>,
}

/// Whether a table can be altered from one into the other, which a key never is.
pub(crate) fn same_key(old: &Layout, new: &Layout) -> bool {
    let (then, now) = (old.key_indices(), new.key_indices());
    old.key_kind == new.key_kind
        && then.len() == now.len()
        && then.iter().zip(now).all(|(&then, now)| old.columns[then].is(&new.columns[now]))
}

fn same_type(then: &Field, now: &Field) -> bool {
    then.ty == now.ty && then.crs() == now.crs()
}

/// Whether every target converts the values exactly as Geostrata does.
fn keeps_values(then: &Field, now: &Field) -> bool {
    let numeric = matches!(now.ty, Type::Float64 | Type::Decimal(..)) || now.ty.is_integer();
    then.ty == Type::Empty || (numeric && then.ty.widens_to(now.ty))
}

/// A name that a table or column has while others take and leave theirs.
fn interim(id: u64) -> String {
    format!("strata_renaming_{id}")
}

impl Step {
    /// The columns that stay, as they were and as they will be.
    fn pairs(&self) -> Vec<(&Column, &Column)> {
        let mut pairs: Vec<(&Column, &Column)> = Vec::new();
        for then in self.old.iter().flat_map(|old| &old.columns) {
            let free = |now: &&Column| now.is(then) && !pairs.iter().any(|(_, it)| it.id == now.id);
            pairs.extend(self.new.columns.iter().find(free).map(|now| (then, now)));
        }
        pairs
    }

    /// Whether the table is emptied and filled again.
    pub fn reloads(&self) -> bool {
        self.pairs().iter().any(|(then, now)| !same_type(then, now) && !keeps_values(then, now))
    }

    /// Whether the same rows and columns of the source belong in it as before, so that the
    /// differences between two states are all that it lacks. `is_new` tells a column that the
    /// source did not have.
    pub fn same_selection(&self, is_new: impl Fn(&Column) -> bool) -> bool {
        let pairs = self.pairs();
        let stays = |now: &Column| pairs.iter().any(|(_, it)| it.id == now.id);
        self.old.as_ref().is_some_and(|old| {
            (old.extent, &old.condition) == (self.new.extent, &self.new.condition)
        }) && self.new.columns.iter().all(|column| stays(column) || is_new(column))
    }

    /// Whether its columns keep their names and types, so that rules on them can stay.
    fn is_steady(&self) -> bool {
        let same = |(then, now): &(&Column, &Column)| then.name == now.name && same_type(then, now);
        let pairs = self.pairs();
        let replaced = |then: &Column| {
            self.new.columns.iter().any(|now| now.name == then.name && !now.is(then))
        };
        self.old.as_ref().is_some_and(|old| {
            old.name == self.new.name && pairs.iter().all(same) && !old.columns.iter().any(replaced)
        })
    }

    fn column_changes(&self) -> Vec<Alter> {
        let pairs = self.pairs();
        let old = self.old.iter().flat_map(|old| &old.columns);
        let gone = old.filter(|then| !pairs.iter().any(|(it, _)| it.id == then.id));
        let renamed = || pairs.iter().filter(|(then, now)| then.name != now.name);
        let retyped = pairs.iter().filter(|(then, now)| !same_type(then, now));
        let added =
            self.new.columns.iter().filter(|now| !pairs.iter().any(|(_, it)| it.id == now.id));
        let rename = |from, to| Alter::RenameColumn { from, to };
        let mut changes = Vec::from_iter(self.reloads().then_some(Alter::Clear));
        changes.extend(gone.map(|then| Alter::DropColumn(then.name.clone())));
        changes.extend(renamed().map(|(then, now)| rename(then.name.clone(), interim(now.id.0))));
        changes.extend(renamed().map(|(_, now)| rename(interim(now.id.0), now.name.clone())));
        changes.extend(retyped.map(|(_, now)| Alter::Retype(now.field.clone())));
        changes.extend(added.cloned().map(Alter::AddColumn));
        changes
    }

    /// Whether the definition changes.
    pub fn redefines(&self) -> bool {
        let same = |old: &Layout| old.name == self.new.name && old.rules == self.new.rules;
        !(self.old.as_ref().is_some_and(same) && self.column_changes().is_empty())
    }
}

fn alter(target: &mut dyn Target, table: &mut Layout, change: Alter) -> Result<()> {
    target.alter(table, &change).map_err(|error| error.in_table(&table.name.to_string()))?;
    *table = table.altered(&change);
    Ok(())
}

impl Plan {
    /// The rules of a table that stay in force throughout.
    fn lasting_rules(&self, step: &Step) -> Vec<Rule> {
        let steady = |name: &TableName| {
            self.steps.iter().any(|other| other.new.name == *name && other.is_steady())
        };
        let lasts = |rule: &&Rule| {
            step.new.rules.contains(rule)
                && !matches!(rule, Rule::References { parent, .. } if !steady(parent))
        };
        let old = step.old.iter().filter(|_| step.is_steady()).flat_map(|old| &old.rules);
        old.filter(lasts).cloned().collect()
    }

    /// Drops and alters tables. Returns the rules that each step's table is left with.
    pub fn prepare(&self, target: &mut dyn Target) -> Result<Vec<Vec<Rule>>> {
        let lasting: Vec<_> = self.steps.iter().map(|step| self.lasting_rules(step)).collect();
        let mut tables = Vec::new();
        for (step, lasting) in self.steps.iter().zip(&lasting) {
            let Some(old) = &step.old else { continue };
            let mut table = old.clone();
            for rule in old.rules.iter().filter(|rule| !lasting.contains(rule)) {
                alter(target, &mut table, Alter::DropRule(rule.clone()))?;
            }
            tables.push((table, step));
        }
        for old in &self.dropped {
            let mut table = old.clone();
            for rule in old
                .rules
                .iter()
                .filter(|rule| matches!(rule, Rule::References { .. } | Rule::Form(_)))
            {
                alter(target, &mut table, Alter::DropRule(rule.clone()))?;
            }
        }
        for Layout { name, .. } in self.dropped.iter().rev() {
            target.drop_table(name).map_err(|error| error.in_table(&name.to_string()))?;
        }
        for (table, step) in tables.iter_mut().filter(|(old, step)| old.name != step.new.name) {
            let name = TableName { name: interim(step.new.id.0), ..table.name.clone() };
            alter(target, table, Alter::Rename(name))?;
        }
        for (table, step) in &mut tables {
            if table.name != step.new.name {
                alter(target, table, Alter::Rename(step.new.name.clone()))?;
            }
            step.column_changes().into_iter().try_for_each(|it| alter(target, table, it))?;
        }
        Ok(lasting)
    }

    /// Adds the rules that are missing, once the rows are in place.
    pub fn finish(&self, target: &mut dyn Target, lasting: Vec<Vec<Rule>>) -> Result<()> {
        let tables = self
            .steps
            .iter()
            .zip(lasting)
            .map(|(step, rules)| Layout { rules, ..step.new.clone() });
        let mut tables = Vec::from_iter(tables);
        // A foreign key needs the rule that makes its parent's columns unique.
        for of_references in [false, true] {
            for (step, table) in self.steps.iter().zip(&mut tables) {
                for rule in &step.new.rules {
                    if matches!(rule, Rule::References { .. }) == of_references
                        && !table.rules.contains(rule)
                    {
                        alter(target, table, Alter::AddRule(rule.clone()))?;
                    }
                }
            }
        }
        Ok(())
    }
}
