//! Giving new tables the model that their file declares.

use geostrata_core::{Alteration, Database, Rule, Workspace};
use geostrata_formats::{LayerInfo, Loss};
use geostrata_model::definition::{ReferenceDefinition, TableDefinition};
use geostrata_model::{About, Domain, Error, Result, Table, hint, same_name};

/// Each table, the layer that went to it, and whether it is new.
type Taken<'a> = (&'a Table, &'a LayerInfo, bool);

/// Declares what the layers of new tables declare. What cannot be carried over is an error that
/// lists it all, or with `Loss::Accept` a notice each.
pub(crate) fn constrain(
    (db, workspace): (&Database, &mut Workspace),
    taken: &[Taken<'_>],
    loss: Loss,
    notices: &mut Vec<String>,
) -> Result<()> {
    let created = || taken.iter().filter(|(.., created)| *created);
    // Trying each constraint reads the rows once more. A file that has only keys and `NOT NULL` is
    // left to the commit, which names the first row that breaks one.
    let tries_rows = loss == Loss::Accept || created().any(|(_, info, _)| info.model.is_designed());
    let mut job =
        Declaring { db, workspace, tries_rows, losses: Vec::new(), lost_domains: Vec::new() };
    for (_, info, _) in created() {
        job.losses.extend(info.model.losses.iter().cloned());
        info.model.domains.iter().for_each(|domain| job.save_domain(domain));
    }
    let mut references = Vec::new();
    for (table, info, _) in created() {
        let mut definition = job.of_kept_columns(table, info);
        for reference in std::mem::take(&mut definition.references) {
            match resolve(&reference, taken, job.workspace) {
                Some(resolved) => references.push((&table.name, resolved)),
                None if reference.relationship.is_some()
                    && taken.iter().any(|(_, info, _)| same_name(&info.name, &reference.table)) =>
                {
                    let to = format!("{}.{}", reference.table, reference.to.join(","));
                    let what = label(&table.name, &Rule::Relates(reference));
                    job.losses.push(format!("{what} ({to} is not imported)"));
                }
                None => notices.push(format!(
                    "{}: the reference from {} to {} is not enforced, since what it refers to was not imported",
                    table.name,
                    reference.columns.join(","),
                    reference.table
                )),
            }
        }
        job.declare(&definition)?;
    }
    for (table, reference) in references {
        let is_new = created().any(|(parent, ..)| parent.is_named(&reference.table));
        job.relate(table, reference, is_new, notices)?;
    }
    for view in created().flat_map(|(_, info, _)| &info.model.views) {
        let saved = match job.workspace.schema().views.iter().find(|it| it.is_named(&view.name)) {
            Some(stored) => stored == view,
            None => job.workspace.save_view(view.clone()).is_ok(),
        };
        job.losses.extend((!saved).then(|| format!("the view {}, whose name is taken", view.name)));
    }
    for rule in created().flat_map(|(_, info, _)| &info.model.rules) {
        let saved = match job.workspace.schema().find_rule(&rule.name) {
            Some(stored) if stored == rule => Ok(()),
            Some(_) => Err(Error::refused("the database has another rule of that name")),
            None => job.workspace.save_rule(rule.clone()),
        };
        job.losses.extend(
            saved.err().map(|error| format!("the rule {} ({})", rule.name, error.message())),
        );
    }
    job.losses.dedup();
    if loss == Loss::Refuse && !job.losses.is_empty() {
        return Err(Error::refused(format!("some of the file's model cannot be carried over: {}", job.losses.join("; ")))
            .with_hint(hint!(
                "add " {accept_loss = true} " to leave that out, or " {no_constraints = true} " to take only the rows"
            )));
    }
    notices.extend(job.losses.iter().map(|loss| format!("left out {loss}")));
    Ok(())
}

/// A reference with the name that the other layer's table has; none if that lacks the columns.
fn resolve(
    reference: &ReferenceDefinition,
    taken: &[Taken<'_>],
    workspace: &Workspace,
) -> Option<ReferenceDefinition> {
    let from_file = taken.iter().find(|(_, info, _)| same_name(&info.name, &reference.table));
    let stored = workspace.schema().find(&reference.table).map(AsRef::as_ref);
    let parent = from_file.map(|(table, ..)| *table).or(stored)?;
    let is_there = reference.to.iter().all(|name| parent.column(name).is_ok());
    is_there.then(|| ReferenceDefinition { table: parent.name.clone(), ..reference.clone() })
}

fn is_key(table: &Table, names: &[String]) -> bool {
    let key = table.key_columns();
    names.len() == key.len()
        && key.iter().all(|column| names.iter().any(|name| column.is_named(name)))
}

/// A constraint of a table, in words.
fn label(table: &str, rule: &Rule) -> String {
    let (what, column) = match rule {
        Rule::Check(name, _) => return format!("the check {name} of {table}"),
        Rule::Relates(ReferenceDefinition { relationship: Some(it), .. }) => {
            return format!("the relationship {}", it.name);
        }
        Rule::Relates(ReferenceDefinition { columns, .. }) | Rule::References(columns, ..) => {
            ("the reference", &columns.join(","))
        }
        Rule::Domain(column, name) => return format!("the domain {name} of {table}.{column}"),
        Rule::Unique(columns) => ("the uniqueness", &columns.join(",")),
        Rule::Indexed(columns) => ("the index", &columns.join(",")),
        Rule::NotNull(column) => ("the NOT NULL", column),
        Rule::ValidValues(column, _) | Rule::Range(column, ..) => ("the valid values", column),
        Rule::Length(column, _) => ("the length", column),
        Rule::Depends(column, ..) | Rule::Subtype(column) => ("the subtypes", column),
        Rule::Shape(column, _) | Rule::ValidShape(column) => ("the geometry type", column),
        Rule::Default(column, _) => ("the default", column),
        Rule::Computed(column, _) => ("the formula", column),
        Rule::Tracks(column, _) => ("the editor tracking", column),
    };
    format!("{what} of {table}.{column}")
}

struct Declaring<'a> {
    db: &'a Database,
    workspace: &'a mut Workspace,
    /// Whether each constraint is tried on the rows before it is declared.
    tries_rows: bool,
    losses: Vec<String>,
    /// The names of the file's domains that were not saved, and that no column may use.
    lost_domains: Vec<String>,
}

impl Declaring<'_> {
    fn save_domain(&mut self, domain: &Domain) {
        if self.lost_domains.contains(&domain.name) {
            return;
        }
        let saved = self.workspace.atomically(|workspace| {
            let stored = workspace.schema().find_domain(&domain.name).cloned();
            workspace.save_domain(domain.clone())?;
            let Some(stored) = stored else { return Ok(()) };
            // Formats differ in the order of codes, and in what else they say of a domain.
            let values = |domain: &Domain| {
                let mut codes = Vec::from_iter(domain.codes.iter().map(|it| {
                    (it.code.clone(), it.label.clone().unwrap_or_else(|| it.code.clone()))
                }));
                codes.sort();
                (
                    codes,
                    [&domain.min, &domain.max]
                        .map(|it| it.as_ref().map(|it| it.trim_end_matches(".0").to_owned())),
                )
            };
            if values(&stored) != values(workspace.schema().domain(&domain.name)?) {
                return Err(Error::refused("the database has another domain of that name"));
            }
            workspace.save_domain(stored)
        });
        if let Err(error) = saved {
            self.losses.push(format!("the domain {} ({})", domain.name, error.message()));
            self.lost_domains.push(domain.name.clone());
        }
    }

    /// What a layer declares about the columns that its table has, less what the key implies.
    fn of_kept_columns(&self, table: &Table, info: &LayerInfo) -> TableDefinition {
        let mut definition = TableDefinition {
            name: table.name.clone(),
            key: table.key_names(),
            ..info.model.table.clone()
        };
        let is_kept = |name: &String| table.column(name).is_ok();
        let is_lost =
            |name: &mut String| self.lost_domains.iter().any(|lost| same_name(lost, name));
        definition.columns.retain(|column| is_kept(&column.name));
        for column in &mut definition.columns {
            column.not_null &= !table.key_columns().iter().any(|key| key.is_named(&column.name));
            column.domain.take_if(is_lost);
            column.cases.iter_mut().for_each(|case| drop(case.domain.take_if(is_lost)));
        }
        definition.unique.retain(|names| names.iter().all(is_kept) && !is_key(table, names));
        definition.indexes.retain(|names| names.iter().all(is_kept));
        definition.references.retain(|reference| reference.columns.iter().all(is_kept));
        definition
    }

    fn declare(&mut self, definition: &TableDefinition) -> Result<()> {
        let table = &definition.name;
        let mut rules = Rule::all_of(definition)?;
        // A column's own domain holds only for the rows that its cases leave.
        rules.sort_by_key(|rule| !matches!(rule, Rule::Depends(..)));
        for rule in rules {
            // A file's geometry type is often looser than it says, as with arcs in a polygon class.
            if let Some(loss) = self.add(table, &rule)?.filter(|_| !matches!(rule, Rule::Shape(..)))
            {
                self.losses.push(loss);
            }
        }
        let columns =
            definition.columns.iter().map(|it| (Some(it.name.clone()), &it.alias, &it.description));
        for (column, alias, description) in
            columns.chain([(None, &definition.alias, &definition.description)])
        {
            let about = About { alias: alias.clone(), description: description.clone() };
            let what = Vec::from_iter([table].into_iter().chain(&column).cloned()).join(".");
            if !about.is_empty()
                && let Err(error) =
                    self.workspace.alter_table(table, Alteration::Describe(column, about))
            {
                self.losses
                    .push(format!("the alias and description of {what} ({})", error.message()));
            }
        }
        Ok(())
    }

    /// `is_parent_new` says whether the table that is referred to comes from the same file.
    fn relate(
        &mut self,
        table: &str,
        reference: ReferenceDefinition,
        is_parent_new: bool,
        notices: &mut Vec<String>,
    ) -> Result<()> {
        let schema = self.workspace.schema();
        let parent = schema.table(&reference.table)?.clone();
        let is_unique = is_key(&parent, &reference.to)
            || schema.definition_of(&parent).unique.contains(&reference.to);
        // Two relationships can share their columns in a geodatabase, and one would replace the other.
        let present = schema.definition_of(schema.table(table)?).references;
        let is_second = present.iter().any(|other| other.columns == reference.columns);
        let is_named = reference.relationship.is_some();
        // Files have relationships to columns that they do not declare unique.
        if is_named && is_parent_new && !is_unique {
            self.add(&parent.name, &Rule::Unique(reference.to.clone()))?;
        }
        let is_to_key = is_key(&parent, &reference.to);
        let rule = Rule::Relates(reference);
        let loss = match is_second {
            true => Some(format!("{}, whose columns have another reference", label(table, &rule))),
            false => self.add(table, &rule)?,
        };
        match loss {
            Some(loss) if is_named || is_to_key && !is_second => self.losses.push(loss),
            Some(loss) => notices.push(format!("left out {loss}")),
            None => {}
        }
        Ok(())
    }

    /// Declares a constraint, or says why that cannot be done.
    fn add(&mut self, table: &str, rule: &Rule) -> Result<Option<String>> {
        let constrain = |workspace: &mut Workspace| {
            workspace.alter_table(table, Alteration::Constrain(rule.clone()))
        };
        let mut trial = Workspace::new(self.workspace.snapshot().clone());
        let fault = match constrain(&mut trial).and_then(|_| trial.require_defaults_fit()) {
            Err(error) => Some(error),
            Ok(()) if !self.tries_rows && !matches!(rule, Rule::Shape(..)) => None,
            Ok(()) => match self.db.violations(trial, 1) {
                Ok(found) => found.into_iter().next(),
                Err(error) if error.kind() == geostrata_model::ErrorKind::Invalid => Some(error),
                Err(error) => return Err(error),
            },
        };
        let Some(fault) = fault else { return constrain(self.workspace).map(|_| None) };
        let row = fault.place().key.as_ref().map(|key| format!("row {key}: ")).unwrap_or_default();
        Ok(Some(format!("{} ({row}{})", label(table, rule), fault.message())))
    }
}
