//! Giving a version the tables and constraints that a format declares.

use geostrata_core::{Alteration, NewTable, Rule, Schema, Workspace};
use geostrata_model::quoting::sql_name;
use geostrata_model::{Error, ErrorKind, Field, OnDelete, Result, Table, Type, same_name};

use super::{PackageFormat, Section, Target};

impl PackageFormat {
    /// Creates the tables, or adds to them. `earlier` is the format as it was last added, whose
    /// constraints give way. No column is ever dropped.
    pub(crate) fn install(&self, workspace: &mut Workspace, earlier: Option<&Self>) -> Result<()> {
        for (section, target) in self.tables() {
            self.install_columns(workspace, section, target)
                .map_err(|error| error.in_table(&target.name))?;
        }
        let mut changes = Vec::new();
        for (section, target) in self.tables() {
            let rules = self.rules(workspace.schema(), section, target)?;
            let then = earlier.into_iter().flat_map(|format| {
                let tables = format.tables().filter(|(_, old)| same_name(&old.name, &target.name));
                tables.flat_map(|(section, old)| format.rules(workspace.schema(), section, old))
            });
            let dropped = then.flatten().filter(|rule| !rules.contains(rule));
            changes.extend(dropped.map(|rule| (&target.name, Alteration::Unconstrain(rule))));
            changes
                .extend(rules.into_iter().map(|rule| (&target.name, Alteration::Constrain(rule))));
        }
        for (table, change) in changes {
            let drops = matches!(change, Alteration::Unconstrain(_));
            let check = match &change {
                Alteration::Constrain(Rule::Check(name, _)) => Some(name.clone()),
                _ => None,
            };
            match (workspace.alter_table(table, change), check) {
                (Ok(_), _) => {}
                (Err(error), _) if drops && error.kind() == ErrorKind::NotFound => {}
                (Err(error), Some(name)) => {
                    return Err(error.and_hint(format!("correct the check {name:?}")));
                }
                (Err(error), None) => return Err(error),
            }
        }
        self.install_rules(workspace, earlier)
    }

    /// Fails unless a version has every table and column that the format writes.
    pub(crate) fn require_tables(&self, schema: &Schema) -> Result<()> {
        self.tables().try_for_each(|(section, target)| {
            let table = schema.table(&target.name)?;
            self.require_key(table, section, target)?;
            self.fields(section, target)?.iter().try_for_each(|f| table.column(&f.name).map(drop))
        })
    }

    fn fields(&self, section: &Section, target: &Target) -> Result<Vec<Field>> {
        let facility = self.facility_column(target).map(|name| Field::new(name, Type::Text));
        let mut fields = Vec::from_iter(facility);
        for column in section.named(&target.columns) {
            fields.extend(column.fields()?);
        }
        Ok(fields)
    }

    fn key<'a>(&'a self, section: &'a Section, target: &'a Target) -> Vec<&'a str> {
        let own = section.named(&target.key).map(|column| column.stored_name());
        self.facility_column(target).into_iter().chain(own).collect()
    }

    fn require_key(&self, table: &Table, section: &Section, target: &Target) -> Result<()> {
        let (ours, theirs) = (self.key(section, target), table.key_columns());
        if ours.len() == theirs.len() && theirs.iter().zip(&ours).all(|(c, name)| c.is_named(name))
        {
            return Ok(());
        }
        let theirs: Vec<&str> = theirs.iter().map(|column| column.name.as_str()).collect();
        let message =
            format!("its key is {}, and the format's is {}", theirs.join(","), ours.join(","));
        Err(Error::refused(message)
            .in_table(&table.name)
            .with_hint("rename the table, or give it another name in the format"))
    }

    fn install_columns(
        &self,
        workspace: &mut Workspace,
        section: &Section,
        target: &Target,
    ) -> Result<()> {
        let fields = self.fields(section, target)?;
        let Some(table) = workspace.schema().find(&target.name).cloned() else {
            let new = NewTable::natural(&target.name, fields, &self.key(section, target));
            return workspace.create_table(new).map(drop);
        };
        self.require_key(&table, section, target)?;
        for field in fields {
            let change = match table.column(&field.name) {
                Err(_) => Alteration::AddColumn(field),
                Ok(column) if column.ty != field.ty || column.provisional => {
                    Alteration::Widen(field)
                }
                Ok(_) => continue,
            };
            workspace.alter_table(&table.name, change)?;
        }
        Ok(())
    }

    /// Whether a reference to this table starts with the facility.
    pub(crate) fn is_per_facility(&self, parent: &Table, columns: usize) -> bool {
        let key = parent.key_columns();
        key.len() == columns + 1
            && self.facility.as_ref().is_some_and(|f| key[0].is_named(&f.column))
    }

    fn rules(&self, schema: &Schema, section: &Section, target: &Target) -> Result<Vec<Rule>> {
        let mut rules = Vec::new();
        for (index, column) in section.named(&target.columns).enumerate() {
            let name = || column.stored_name().to_owned();
            if column.required && column.is_compound() {
                let given = column.stored_names().map(|it| format!("{} IS NOT NULL", sql_name(it)));
                let condition = Vec::from_iter(given).join(" OR ");
                rules.push(Rule::Check(format!("{} is required", column.name), condition));
            } else if column.required && index >= target.key.len() {
                rules.push(Rule::NotNull(name()));
            }
            rules.extend(column.computed.clone().map(|sql| Rule::Computed(name(), sql)));
            rules.extend(column.values.clone().map(|values| Rule::ValidValues(name(), values)));
            if column.min.is_some() || column.max.is_some() {
                rules.push(Rule::Range(name(), column.min.clone(), column.max.clone()));
            }
        }
        rules.extend(target.checks.iter().cloned().map(|it| Rule::Check(it.name, it.condition)));
        for (table, columns) in section.references(target) {
            let parent = schema.find(table).ok_or_else(|| {
                Error::not_found(format!("it refers to table {table}, which does not exist"))
                    .in_table(&target.name)
                    .with_hint("import that table, or add its format, first")
            })?;
            let facility = self
                .facility_column(target)
                .filter(|_| self.is_per_facility(parent, columns.len()));
            let own = section.named(&columns).map(|column| column.stored_name());
            let columns = facility.into_iter().chain(own).map(str::to_owned).collect();
            rules.push(Rule::References(columns, parent.name.clone(), OnDelete::Refuse));
        }
        Ok(rules)
    }
}
