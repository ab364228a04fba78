//! What a file declares about a table beyond its columns and its key.

use geostrata_model::definition::{
    ColumnDefinition, ReferenceDefinition, SavedView, TableDefinition,
};
use geostrata_model::{Domain, Field, RuleDefinition, Type, constant_of, same_name};
use serde::{Deserialize, Serialize};

/// The model of one table, as a file declares it or is to carry it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableModel {
    /// The table. A reader lists only the columns about which it has something to say, and its
    /// references may name the columns of the other table's key.
    pub table: TableDefinition,
    /// The domains that it uses. The first table of a file also has those that no table uses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<Domain>,
    /// The saved views, with the first table of a file that has the whole database.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub views: Vec<SavedView>,
    /// The rules, likewise.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RuleDefinition>,
    /// The sets of its columns that references in the same file refer to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub referred: Vec<Vec<String>>,
    /// The other sets of columns that the file is to keep unique.
    #[serde(skip)]
    pub indexed: Vec<Vec<String>>,
    /// What the file declares and a table cannot, each by name.
    #[serde(skip)]
    pub losses: Vec<String>,
}

/// A column's default, if that is one literal.
pub(crate) fn constant_default(column: &ColumnDefinition) -> Option<&str> {
    column.default.as_deref().filter(|sql| constant_of(sql).is_some())
}

impl TableModel {
    /// The declarations about a column, which start empty.
    pub fn column(&mut self, field: &Field) -> &mut ColumnDefinition {
        let columns = &mut self.table.columns;
        let place = columns.iter().position(|it| field.is_named(&it.name)).unwrap_or_else(|| {
            columns.push(ColumnDefinition::new(&field.name, field.ty));
            columns.len() - 1
        });
        &mut columns[place]
    }

    /// The domain with this name, whatever the case.
    pub fn domain(&self, name: &str) -> Option<&Domain> {
        self.domains.iter().find(|domain| same_name(&domain.name, name))
    }

    /// Adds a domain, unless there is one of its name.
    pub(crate) fn add_domain(&mut self, domain: &Domain) {
        if self.domain(&domain.name).is_none() {
            self.domains.push(domain.clone());
        }
    }

    /// The two references that make it the link table of a many-to-many relationship.
    pub(crate) fn link(&self) -> Option<[&ReferenceDefinition; 2]> {
        let named = self.table.references.iter().filter(|it| it.columns.len() == 1);
        let named =
            Vec::from_iter(named.filter_map(|it| Some((it, &it.relationship.as_ref()?.name))));
        named.iter().enumerate().find_map(|(place, (first, name))| {
            let (second, _) =
                named[place + 1..].iter().find(|(_, other)| same_name(name, other))?;
            Some([*first, *second])
        })
    }

    /// Whether somebody has designed the table. Converters write lengths, geometry types, keys and
    /// `NOT NULL` by themselves, but none of these.
    pub fn is_designed(&self) -> bool {
        let TableDefinition { columns, checks, references, .. } = &self.table;
        let is_designed = |it: &ColumnDefinition| {
            [&it.alias, &it.default, &it.computed, &it.domain].iter().any(|it| it.is_some())
                || it.tracks.is_some()
        };
        columns.iter().any(is_designed)
            || !checks.is_empty()
            || references.iter().any(|it| it.relationship.is_some())
    }

    /// Forgets lengths and geometry types, unless one of a file's tables has been designed. In any
    /// other file they are what a converter happened to write, and would refuse the next edit.
    pub(crate) fn keep_only_chosen(models: Vec<&mut Self>) {
        if !models.iter().any(|model| model.is_designed()) {
            for column in models.into_iter().flat_map(|model| &mut model.table.columns) {
                (column.length, column.shape) = (None, None);
            }
        }
    }

    /// The first code of a column, if that has the subtypes. A File Geodatabase must have a default
    /// subtype, and gets this one where the column has no default.
    fn first_subtype(&self, column: &str) -> Option<&str> {
        let name = self.table.subtype.as_ref().filter(|name| same_name(name, column))?;
        let domain = self.domain(self.table.column(name)?.domain.as_ref()?)?;
        Some(&domain.codes.first()?.code)
    }

    /// Completes what the file declares with the model that Geostrata recorded when it wrote the
    /// file. Where another program has declared something else since, that counts.
    pub(crate) fn complete_from(&mut self, recorded: &Self) {
        let mut own = std::mem::replace(self, recorded.clone());
        self.losses = std::mem::take(&mut own.losses);
        let take =
            |ours: &mut Option<String>, theirs: Option<String>| *ours = theirs.or(ours.take());
        take(&mut self.table.alias, own.table.alias.take());
        take(&mut self.table.description, own.table.description.take());
        for theirs in std::mem::take(&mut own.table.columns) {
            let is_implied = theirs.default.is_some()
                && theirs.default.as_deref() == recorded.first_subtype(&theirs.name)
                && own.table.subtype.is_some();
            let ours = self.column(&Field::new(&theirs.name, theirs.ty));
            let is_filled =
                ours.default.is_some() || ours.computed.is_some() || ours.tracks.is_some();
            if !is_filled && !is_implied {
                ours.default = constant_default(&theirs).map(str::to_owned);
            }
            take(&mut ours.alias, theirs.alias);
            take(&mut ours.description, theirs.description);
            // For these, the file has a domain only so that forms have a list.
            let stands_in = ours.values.is_some()
                || ours.min.as_ref().or(ours.max.as_ref()).is_some()
                || ours.cases.iter().any(|case| case.domain.is_some());
            let Some(domain) =
                theirs.domain.and_then(|name| own.domain(&name)).filter(|_| !stands_in)
            else {
                continue;
            };
            ours.domain = Some(domain.name.clone());
            match self.domains.iter_mut().find(|it| same_name(&it.name, &domain.name)) {
                // Formats have their own spellings of other types.
                Some(ours)
                    if ours.is_range() || !(ours.ty.is_integer() || ours.ty == Type::Text) => {}
                Some(ours) => ours.codes.clone_from(&domain.codes),
                None => self.domains.push(domain.clone()),
            }
        }
        let TableDefinition { references, unique, checks, .. } = &mut self.table;
        own.table.references.retain(|it| references.iter().all(|ours| ours.columns != it.columns));
        references.append(&mut own.table.references);
        own.table.unique.retain(|it| !unique.contains(it));
        unique.append(&mut own.table.unique);
        checks.append(&mut own.table.checks);
    }
}
