//! The tables of one state, and how they differ between two.

use std::fmt;
use std::sync::Arc;

use geostrata_model::{
    About, Case, ColumnId, Constraint, Domain, Error, Fill, OnDelete, Result, Table, TableId, Type,
    hint,
};
use serde::Serialize;

use crate::SavedView;

/// The tables, views, domains and rules that exist at one state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    /// The tables, in the order they were created.
    pub tables: Vec<Arc<Table>>,
    /// The saved views, in the order of their names.
    pub views: Vec<SavedView>,
    /// The domains, in the order of their names.
    pub domains: Vec<Domain>,
    /// The rules, in the order of their names.
    pub rules: Vec<geostrata_model::RuleDefinition>,
}

impl Schema {
    /// The table with this name, whatever the case.
    pub fn find(&self, name: &str) -> Option<&Arc<Table>> {
        self.tables.iter().find(|table| table.is_named(name))
    }

    /// Like [`find`](Self::find), but a missing table is an error that lists the others.
    pub fn table(&self, name: &str) -> Result<&Arc<Table>> {
        self.find(name).ok_or_else(|| {
            if let Some(view) = self.find_view(name) {
                return Error::invalid(format!("{} is a view, and this needs a table", view.name))
                    .with_hint("a view can be queried and exported, and DROP VIEW drops it");
            }
            let names: Vec<&str> =
                self.tables.iter().take(20).map(|table| table.name.as_str()).collect();
            let hint = match self.tables.len() {
                0 => {
                    hint!(
                        "there are no tables at this point; " {strata import("FILE")}
                        " creates one"
                    )
                }
                1..=20 => format!("the tables are {}", names.join(", ")).into(),
                _ => hint!({strata table list} " shows the tables"),
            };
            Error::not_found(format!("there is no table {name:?}")).with_hint(hint)
        })
    }

    /// The table with this id.
    pub fn by_id(&self, id: TableId) -> Option<&Arc<Table>> {
        self.tables.iter().find(|table| table.answers_to(id))
    }

    /// This state's form of a table from another state.
    pub fn counterpart(&self, other: &Table) -> Option<&Arc<Table>> {
        other.ids().find_map(|id| self.by_id(id))
    }

    /// Like [`counterpart`](Self::counterpart), and also across a widening of the key, which gives
    /// the table another id and leaves those of its columns.
    pub fn across_widening(&self, other: &Table) -> Option<&Arc<Table>> {
        self.counterpart(other).or_else(|| self.tables.iter().find(|table| table.key == other.key))
    }

    /// Puts `new` in the place of `old`, in references too.
    pub(crate) fn supersede(&mut self, old: &Table, new: &Table) {
        for slot in &mut self.tables {
            let mut changed = if slot.is(old) { new.clone() } else { (**slot).clone() };
            for constraint in &mut changed.constraints {
                match constraint {
                    Constraint::References { table, .. } if old.answers_to(*table) => {
                        *table = new.id
                    }
                    _ => {}
                }
            }
            if changed != **slot {
                *slot = Arc::new(changed);
            }
        }
    }

    /// Adds a table, or replaces its earlier form.
    pub(crate) fn put(&mut self, table: Arc<Table>) {
        match self.tables.iter_mut().find(|other| other.is(&table)) {
            Some(slot) => *slot = table,
            None => self.tables.push(table),
        }
    }

    /// A constraint of `table` in words, such as `unique (tag)`.
    pub fn describe(&self, table: &Table, constraint: &Constraint) -> String {
        let names = column_names(table, constraint.columns());
        let (first, columns) = (names.first().map_or("", String::as_str), names.join(", "));
        match constraint {
            Constraint::NotNull { .. } => format!("{columns} is not null"),
            Constraint::Unique { .. } => format!("unique ({columns})"),
            Constraint::Indexed { .. } => format!("index ({columns})"),
            Constraint::References { table, on_delete, to, relationship, .. } => {
                let parent = self.by_id(*table);
                let name = parent.map_or("a dropped table", |parent| &parent.name);
                let mut text = format!("({columns}) references {name}");
                if let Some(parent) = parent.filter(|_| !to.is_empty()) {
                    text += &format!(" ({})", column_names(parent, to).join(", "));
                }
                if *on_delete == OnDelete::Cascade {
                    text += ", deletes cascade";
                }
                text.extend(relationship.iter().map(|it| format!(", as relationship {}", it.name)));
                text
            }
            Constraint::Length { most, .. } => format!("{columns} has at most {most} characters"),
            Constraint::Domain { domain, .. } => format!("{columns} is in domain {domain}"),
            Constraint::Depends { cases, .. } => {
                let case = |Case { when, domain, default }: &Case| {
                    let domain = domain.iter().map(|name| format!("domain {name}"));
                    let parts =
                        domain.chain(default.iter().map(|value| format!("default {value}")));
                    format!("{} for {when}", Vec::from_iter(parts).join(" and "))
                };
                let on = names.last().map_or("", String::as_str);
                format!(
                    "{first} depends on {on}: {}",
                    Vec::from_iter(cases.iter().map(case)).join(", ")
                )
            }
            Constraint::Subtype { .. } => format!("{columns} gives the subtype"),
            Constraint::Shape { ty, .. } => format!("{columns} is a {ty}"),
            Constraint::ValidShape { .. } => format!("{columns} is valid"),
            Constraint::Check { name, columns, condition } => {
                format!("check {name}: {}", condition.sql(table, columns))
            }
            Constraint::Filled { columns, fill } => match fill {
                Fill::Default(formula) => format!("{first} defaults to {}", formula.text),
                Fill::GlobalId => format!("{first} is a GlobalID"),
                Fill::Computed(formula) => {
                    format!("{first} is computed as {}", formula.sql(table, columns))
                }
                Fill::Tracks(what) => format!("{first} records {what}"),
            },
            Constraint::ValidValues { values, .. } => {
                format!("{columns} is one of {}", values.join(", "))
            }
            Constraint::Range { min, max, .. } => match (min, max) {
                (Some(min), Some(max)) => format!("{columns} is from {min} to {max}"),
                (Some(min), None) => format!("{columns} is at least {min}"),
                (None, max) => {
                    format!("{columns} is at most {}", max.as_deref().unwrap_or("anything"))
                }
            },
        }
    }
}

pub(crate) fn column_names(table: &Table, ids: &[ColumnId]) -> Vec<String> {
    table.columns_by_id(ids).iter().map(|column| column.name.clone()).collect()
}

/// A constraint from another state, with the ids that `schema` and `table` use; none if a column
/// or table that it needs is not there.
pub(crate) fn carry(constraint: &Constraint, schema: &Schema, table: &Table) -> Option<Constraint> {
    let mut carried = constraint.clone();
    for id in carried.columns_mut() {
        *id = table.column_by_id(*id)?.id;
    }
    if let Constraint::References { table, to, .. } = &mut carried {
        let parent = schema.by_id(*table)?;
        *table = parent.id;
        for id in to {
            *id = parent.column_by_id(*id)?.id;
        }
    }
    Some(carried)
}

/// One difference between two definitions of a table, a view or a domain.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(tag = "change", rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum SchemaChange {
    CreateTable,
    DropTable,
    RenameTable { from: String },
    AddColumn { column: String, to: Type },
    DropColumn { column: String },
    RenameColumn { column: String, from: String },
    ChangeType { column: String, from: Type, to: Type },
    SetCrs { column: String, crs: String },
    AddConstraint { constraint: String },
    DropConstraint { constraint: String },
    Ignore { columns: Vec<String> },
    CreateView { query: String },
    ReplaceView { from: String, query: String },
    DropView,
    SetAlias { column: Option<String>, alias: Option<String> },
    SetDescription { column: Option<String>, description: Option<String> },
    Define { definition: String },
    Redefine { how: String },
    Undefine,
}

impl SchemaChange {
    /// What turns `old` into `new`, each given with the schema that it belongs to.
    pub(crate) fn between(old: (&Schema, &Table), new: (&Schema, &Table)) -> Vec<Self> {
        let ((old_schema, old), (new_schema, new)) = (old, new);
        let mut changes = Vec::new();
        if old.name != new.name {
            changes.push(Self::RenameTable { from: old.name.clone() });
        }
        changes.extend(Self::about(None, &old.about, &new.about));
        let dropped = old.columns.iter().filter(|column| new.counterpart(column).is_none());
        changes.extend(dropped.map(|column| Self::DropColumn { column: column.name.clone() }));
        for now in &new.columns {
            let column = || now.name.clone();
            let Some(then) = old.counterpart(now) else {
                changes.push(Self::AddColumn { column: column(), to: now.ty });
                changes.extend(Self::about(Some(&now.name), &About::default(), &now.about));
                continue;
            };
            if then.name != now.name {
                changes.push(Self::RenameColumn { column: column(), from: then.name.clone() });
            }
            changes.extend(Self::about(Some(&now.name), &then.about, &now.about));
            if then.ty != now.ty {
                changes.push(Self::ChangeType { column: column(), from: then.ty, to: now.ty });
            } else if then.crs() != now.crs() {
                let crs = now.crs().map_or_else(|| "unknown".to_owned(), ToString::to_string);
                changes.push(Self::SetCrs { column: column(), crs });
            }
        }
        let mut kept = Vec::new();
        for rule in &old.constraints {
            // A reference to a table that is out of sight cannot be carried, and is still the same.
            let mut forms = carry(rule, new_schema, new).into_iter().chain([rule.clone()]);
            match forms.find(|form| new.constraints.contains(form)) {
                Some(carried) => kept.push(carried),
                None => changes
                    .push(Self::DropConstraint { constraint: old_schema.describe(old, rule) }),
            }
        }
        let added = new.constraints.iter().filter(|rule| !kept.contains(rule));
        changes.extend(
            added.map(|rule| Self::AddConstraint { constraint: new_schema.describe(new, rule) }),
        );
        if old.ignored != new.ignored {
            changes.push(Self::Ignore { columns: new.ignored.clone() });
        }
        changes
    }

    /// What turns the alias and description of a table, or of one of its columns, into others.
    fn about(column: Option<&str>, old: &About, new: &About) -> impl Iterator<Item = Self> {
        let column = || column.map(str::to_owned);
        let alias = (old.alias != new.alias)
            .then(|| Self::SetAlias { column: column(), alias: new.alias.clone() });
        let description = (old.description != new.description).then(|| Self::SetDescription {
            column: column(),
            description: new.description.clone(),
        });
        alias.into_iter().chain(description)
    }
}

/// A query in quotes, with its lines joined.
pub(crate) fn one_line(query: &str) -> String {
    format!("\"{}\"", Vec::from_iter(query.lines().map(str::trim)).join(" "))
}

impl fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut set = |what, column: &Option<String>, text: &Option<String>| {
            let owner = column.as_deref().unwrap_or("the table");
            match text {
                Some(text) => write!(f, "{what} of {owner} set to {}", one_line(text)),
                None => write!(f, "{what} of {owner} dropped"),
            }
        };
        match self {
            Self::SetAlias { column, alias } => set("alias", column, alias),
            Self::SetDescription { column, description } => set("description", column, description),
            Self::Define { definition } => write!(f, "created: {definition}"),
            Self::Redefine { how } => write!(f, "changed: {how}"),
            Self::Undefine => f.write_str("dropped"),
            Self::CreateTable => f.write_str("table created"),
            Self::DropTable => f.write_str("table dropped"),
            Self::CreateView { query } => write!(f, "view created as {}", one_line(query)),
            Self::ReplaceView { from, query } => {
                write!(f, "view changed from {} to {}", one_line(from), one_line(query))
            }
            Self::DropView => f.write_str("view dropped"),
            Self::RenameTable { from } => write!(f, "table renamed from {from}"),
            Self::AddColumn { column, to } => write!(f, "column {column} added ({to})"),
            Self::DropColumn { column } => write!(f, "column {column} dropped"),
            Self::RenameColumn { column, from } => write!(f, "column {from} renamed to {column}"),
            Self::ChangeType { column, from, to } => {
                write!(f, "column {column} changed from {from} to {to}")
            }
            Self::SetCrs { column, crs } => write!(f, "CRS of {column} set to {crs}"),
            Self::AddConstraint { constraint } => write!(f, "constraint added: {constraint}"),
            Self::DropConstraint { constraint } => write!(f, "constraint dropped: {constraint}"),
            Self::Ignore { columns } if columns.is_empty() => {
                f.write_str("imports ignore no column")
            }
            Self::Ignore { columns } => write!(f, "imports ignore {}", columns.join(", ")),
        }
    }
}
