//! From a schema to its [definitions by name](Definitions), and back.

use geostrata_model::definition::{
    CheckDefinition, ColumnDefinition, Definitions, ReferenceDefinition, TableDefinition,
};
use geostrata_model::{
    About, Column, Constraint, Crs, Error, Field, Fill, GLOBAL_ID, KeyKind, Result, Table,
    require_distinct, same_name,
};

use crate::schema::column_names;
use crate::{Alteration, NewTable, Rule, Schema, Workspace};

/// A coordinate system as [`Crs::parse`] reads it.
fn spelled(crs: &Crs) -> String {
    let code = crs.code().map(|(authority, code)| format!("{authority}:{code}"));
    code.or_else(|| crs.wkt()).unwrap_or_else(|| crs.to_string())
}

impl Schema {
    /// The whole model.
    pub fn definitions(&self) -> Definitions {
        Definitions {
            domains: self.domains.clone(),
            tables: self.tables.iter().map(|table| self.definition_of(table)).collect(),
            views: self.views.clone(),
            rules: self.rules.clone(),
        }
    }

    /// All that is declared about one table. A reference to a table that is not here is left out.
    pub fn definition_of(&self, table: &Table) -> TableDefinition {
        let column = |column: &Column| ColumnDefinition {
            alias: column.about.alias.clone(),
            description: column.about.description.clone(),
            crs: column.crs().map(spelled),
            ..ColumnDefinition::new(&column.name, column.ty)
        };
        let mut definition = TableDefinition {
            name: table.name.clone(),
            alias: table.about.alias.clone(),
            description: table.about.description.clone(),
            key: table.key_names(),
            surrogate: table.key_kind == KeyKind::Surrogate,
            ignore: table.ignored.clone(),
            columns: table.columns.iter().map(column).collect(),
            ..TableDefinition::default()
        };
        for constraint in &table.constraints {
            let (ids, mut names) =
                (constraint.columns(), column_names(table, constraint.columns()));
            let Some(first) = definition.columns.get_mut(table.index_of(ids[0])) else { continue };
            match constraint.clone() {
                Constraint::NotNull { .. } => first.not_null = true,
                Constraint::Unique { .. } => definition.unique.push(names),
                Constraint::Indexed { .. } => definition.indexes.push(names),
                Constraint::References { table, on_delete, to, relationship, .. } => {
                    definition.references.extend(self.by_id(table).map(|parent| {
                        ReferenceDefinition {
                            columns: names,
                            table: parent.name.clone(),
                            to: column_names(parent, &to),
                            on_delete,
                            relationship,
                        }
                    }));
                }
                Constraint::ValidValues { values, .. } => first.values = Some(values),
                Constraint::Range { min, max, .. } => (first.min, first.max) = (min, max),
                Constraint::Length { most, .. } => first.length = Some(most),
                Constraint::Domain { domain, .. } => first.domain = Some(domain),
                Constraint::Depends { cases, .. } => {
                    (first.depends_on, first.cases) = (names.pop(), cases)
                }
                Constraint::Subtype { .. } => definition.subtype = names.pop(),
                Constraint::Shape { ty, .. } => first.shape = Some(ty),
                Constraint::ValidShape { .. } => first.valid = true,
                Constraint::Check { name, condition, .. } => {
                    definition
                        .checks
                        .push(CheckDefinition { name, condition: condition.sql(table, ids) });
                }
                Constraint::Filled { fill, .. } => match fill {
                    Fill::Default(formula) => first.default = Some(formula.text),
                    Fill::GlobalId => first.default = Some(GLOBAL_ID.to_owned()),
                    Fill::Computed(formula) => first.computed = Some(formula.sql(table, ids)),
                    Fill::Tracks(what) => first.tracks = Some(what),
                },
            }
        }
        definition
    }
}

impl Rule {
    /// The constraints that a definition declares. References come last.
    pub fn all_of(table: &TableDefinition) -> Result<Vec<Self>> {
        require_distinct("check", table.checks.iter().map(|it| &it.name))
            .map_err(|error| error.in_table(&table.name))?;
        let mut rules = Vec::new();
        for column in &table.columns {
            let it = column.clone();
            let name = || column.name.clone();
            let fills = [it.default.is_some(), it.computed.is_some(), it.tracks.is_some()];
            let fault = if fills.iter().filter(|is_given| **is_given).count() > 1 {
                Some("it can have only one of default, computed and tracks")
            } else {
                (it.depends_on.is_some() == it.cases.is_empty())
                    .then_some("depends_on and cases go together")
            };
            if let Some(fault) = fault {
                return Err(Error::invalid(fault).in_table(&table.name).in_column(&column.name));
            }
            rules.extend(it.not_null.then(|| Self::NotNull(name())));
            rules.extend(it.length.map(|most| Self::Length(name(), most)));
            rules.extend(it.domain.map(|domain| Self::Domain(name(), domain)));
            rules.extend(it.values.map(|values| Self::ValidValues(name(), values)));
            rules.extend(
                (it.min.is_some() || it.max.is_some()).then(|| Self::Range(name(), it.min, it.max)),
            );
            rules.extend(it.shape.map(|ty| Self::Shape(name(), ty)));
            rules.extend(it.valid.then(|| Self::ValidShape(name())));
            rules.extend(it.depends_on.map(|on| Self::Depends(name(), on, it.cases)));
            rules.extend(it.default.map(|sql| Self::Default(name(), sql)));
            rules.extend(it.computed.map(|sql| Self::Computed(name(), sql)));
            rules.extend(it.tracks.map(|what| Self::Tracks(name(), what)));
        }
        let global_ids = table.columns.iter().filter(|it| it.is_global_id());
        let implied = global_ids.map(|it| vec![it.name.clone()]);
        let implied = implied.filter(|names| *names != table.key && !table.unique.contains(names));
        rules.extend(table.unique.iter().cloned().chain(implied).map(Self::Unique));
        rules.extend(table.indexes.iter().cloned().map(Self::Indexed));
        rules.extend(table.subtype.clone().map(Self::Subtype));
        rules.extend(table.checks.iter().cloned().map(|it| Self::Check(it.name, it.condition)));
        rules.extend(table.references.iter().cloned().map(Self::Relates));
        Ok(rules)
    }

    fn is_reference(&self) -> bool {
        matches!(self, Self::Relates(_))
    }
}

fn field_of(column: &ColumnDefinition) -> Result<Field> {
    let mut field = Field::new(&column.name, column.ty);
    match (&mut field.geometry, &column.crs) {
        (Some(geometry), Some(crs)) => geometry.crs = Some(Crs::parse(crs)?),
        (None, Some(_)) => {
            return Err(
                Error::invalid("it holds no geometry, so it has no CRS").in_column(&column.name)
            );
        }
        _ => {}
    }
    Ok(field)
}

impl Workspace {
    /// Makes the model what `wanted` says, dropping the tables, columns, domains, views and rules
    /// that it lacks. Whether a view's query runs is not checked.
    pub fn define(&mut self, wanted: &Definitions) -> Result<()> {
        require_distinct("domain", wanted.domains.iter().map(|it| &it.name))?;
        require_distinct("rule", wanted.rules.iter().map(|it| &it.name))?;
        let views = wanted.views.iter().map(|it| &it.name);
        require_distinct("table or view", wanted.tables.iter().map(|it| &it.name).chain(views))?;
        self.atomically(|workspace| {
            workspace.work.schema_mut().views.clear();
            workspace.work.schema_mut().rules.clear();
            wanted.tables.iter().try_for_each(|table| workspace.rename_as(table))?;
            // What is in the way goes first, and references go before what they refer to.
            for of_references in [true, false] {
                for table in workspace.schema().definitions().tables {
                    let kept = wanted
                        .table(&table.name)
                        .map(Rule::all_of)
                        .transpose()?
                        .unwrap_or_default();
                    let rules = Rule::all_of(&table)?.into_iter();
                    for rule in
                        rules.filter(|it| it.is_reference() == of_references && !kept.contains(it))
                    {
                        workspace.alter_table(&table.name, Alteration::Unconstrain(rule))?;
                    }
                }
            }
            for table in workspace.schema().tables.clone() {
                if wanted.table(&table.name).is_none() {
                    workspace.drop_table(&table.name)?;
                }
            }
            wanted.domains.iter().try_for_each(|domain| workspace.save_domain(domain.clone()))?;
            for table in &wanted.tables {
                workspace.shape_as(table).map_err(|error| error.in_table(&table.name))?;
            }
            workspace.declare(&wanted.tables)?;
            for domain in workspace.schema().domains.clone() {
                if wanted.domain(&domain.name).is_none() {
                    workspace.drop_domain(&domain.name)?;
                }
            }
            wanted.views.iter().try_for_each(|view| workspace.save_view(view.clone()))?;
            wanted.rules.iter().try_for_each(|rule| workspace.save_rule(rule.clone()))
        })
    }

    /// Gives tables that exist the aliases, descriptions and constraints of their definitions, in
    /// addition to those that they have. No column is added or changed.
    pub fn declare(&mut self, tables: &[TableDefinition]) -> Result<()> {
        for of_references in [false, true] {
            for wanted in tables {
                let present = self.schema().definition_of(self.schema().table(&wanted.name)?);
                let present = Rule::all_of(&present)?;
                let rules = Rule::all_of(wanted)?.into_iter();
                for rule in
                    rules.filter(|it| it.is_reference() == of_references && !present.contains(it))
                {
                    self.alter_table(&wanted.name, Alteration::Constrain(rule))?;
                }
            }
        }
        for table in tables {
            let about = |alias: &Option<String>, description: &Option<String>| About {
                alias: alias.clone(),
                description: description.clone(),
            };
            let columns = table
                .columns
                .iter()
                .map(|it| (Some(it.name.clone()), about(&it.alias, &it.description)));
            for (column, about) in columns.chain([(None, about(&table.alias, &table.description))])
            {
                self.alter_table(&table.name, Alteration::Describe(column, about))?;
            }
        }
        Ok(())
    }

    /// Gives a table and its columns the names that they are to have.
    fn rename_as(&mut self, wanted: &TableDefinition) -> Result<()> {
        require_distinct("column", wanted.columns.iter().map(|it| &it.name))
            .map_err(|error| error.in_table(&wanted.name))?;
        let find = |name: &str| self.schema().find(name).cloned();
        let Some(table) = find(&wanted.name).or_else(|| find(wanted.was.as_ref()?)) else {
            return Ok(());
        };
        let mut table = self.alter_table(&table.name, Alteration::Rename(wanted.name.clone()))?;
        for column in &wanted.columns {
            let mut names = std::iter::once(&column.name).chain(&column.was);
            if let Some(old) = names.find(|name| table.column(name).is_ok()) {
                table = self.alter_table(
                    &wanted.name,
                    Alteration::RenameColumn(old.clone(), column.name.clone()),
                )?;
            }
        }
        Ok(())
    }

    /// Creates a table, or gives it the columns and the key that it is to have.
    fn shape_as(&mut self, wanted: &TableDefinition) -> Result<()> {
        let name = &wanted.name;
        let kind = if wanted.surrogate { KeyKind::Surrogate } else { KeyKind::Natural };
        let table = match self.schema().find(name) {
            Some(table) => table.clone(),
            None => {
                let fields = wanted.columns.iter().map(field_of).collect::<Result<_>>()?;
                self.create_table(match &wanted.key[..] {
                    [] => NewTable::surrogate(name, fields, None),
                    [key] if wanted.surrogate => NewTable::surrogate(name, fields, Some(key)),
                    key => NewTable { key_kind: kind, ..NewTable::natural(name, fields, key) },
                })?
            }
        };
        let mut alterations = vec![Alteration::Ignore(wanted.ignore.clone())];
        for column in &wanted.columns {
            let Ok(present) = table.column(&column.name) else {
                alterations.push(Alteration::AddColumn(field_of(column)?));
                continue;
            };
            if present.ty != column.ty {
                alterations.push(Alteration::Widen(field_of(column)?));
            }
            if let Some(crs) =
                column.crs.as_ref().filter(|it| present.crs().map(spelled).as_ref() != Some(it))
            {
                alterations.push(Alteration::SetCrs(column.name.clone(), Crs::parse(crs)?));
            }
        }
        let mut key = table.key_names();
        let is_same_key = key.len() == wanted.key.len()
            && key.iter().zip(&wanted.key).all(|(a, b)| same_name(a, b));
        if !wanted.key.is_empty() && !is_same_key {
            key.clone_from(&wanted.key);
            let global_ids = key
                .iter()
                .filter(|name| wanted.column(name).is_some_and(ColumnDefinition::is_global_id));
            alterations.extend(global_ids.map(|name| {
                Alteration::Constrain(Rule::Default(name.clone(), GLOBAL_ID.to_owned()))
            }));
            alterations.push(Alteration::SetKey(key.clone(), kind));
        }
        let is_dropped = |column: &&Column| {
            wanted.column(&column.name).is_none() && !key.iter().any(|name| column.is_named(name))
        };
        alterations.extend(
            table
                .columns
                .iter()
                .filter(is_dropped)
                .map(|it| Alteration::DropColumn(it.name.clone())),
        );
        alterations.into_iter().try_for_each(|it| self.alter_table(name, it).map(drop))
    }
}
