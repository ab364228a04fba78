//! The parts of a schema that have no rows and are known by a name of their own kind, as domains
//! are. In differences, conflicts and selections each stands as a table with no columns, which is
//! called by its kind and its name: `domain material`.

use std::sync::Arc;

use geostrata_model::{Domain, KeyKind, Result, RuleDefinition, Table, TableId, folded, same_name};
use twox_hash::XxHash64;

use crate::{Schema, SchemaChange, Snapshot, TableDiff, TableView};

/// A table with no columns. Its id is 53 bits of a hash of its name.
pub(crate) fn placeholder(name: &str) -> Arc<Table> {
    let id = TableId(XxHash64::oneshot(0, folded(name).as_bytes()) >> 11);
    Arc::new(Table::new(id, name.to_owned(), KeyKind::Natural))
}

/// The difference that says what became of something that has no rows.
pub(crate) fn rowless_diff(name: &str, change: SchemaChange) -> Result<TableDiff> {
    let no_rows = TableView::of_segments(&placeholder(name), &[]);
    TableDiff::new(no_rows.clone(), no_rows, vec![change])
}

pub(crate) trait Named: Clone + PartialEq + serde::Serialize {
    /// What one is called.
    const KIND: &str;

    fn name(&self) -> &str;

    /// All of a schema's, in the order of their names.
    fn all(schema: &Schema) -> &[Self];

    fn all_mut(schema: &mut Schema) -> &mut Vec<Self>;

    /// What it is, in words.
    fn describe(&self) -> String;

    /// How it differs from an earlier form, in words.
    fn describe_change(&self, old: &Self) -> String {
        format!("from {} to {}", old.describe(), self.describe())
    }

    /// One form that has the changes of both sides, if they do not clash.
    fn combine(_ancestor: Option<&Self>, _edit: &Self, _target: &Self) -> Option<Self> {
        None
    }

    /// The same for the schema `to`, where it has been a part of `from`.
    fn carried(&self, _from: &Schema, _to: &Schema) -> Self {
        self.clone()
    }

    fn label(&self) -> String {
        format!("{} {}", Self::KIND, self.name())
    }
}

impl Schema {
    pub(crate) fn named<T: Named>(&self, name: &str) -> Option<&T> {
        T::all(self).iter().find(|item| same_name(item.name(), name))
    }

    /// Adds it, or replaces the one of its name.
    pub(crate) fn put_named<T: Named>(&mut self, item: T) {
        self.remove_named::<T>(item.name());
        let all = T::all_mut(self);
        all.insert(all.partition_point(|other| folded(other.name()) < folded(item.name())), item);
    }

    pub(crate) fn remove_named<T: Named>(&mut self, name: &str) {
        T::all_mut(self).retain(|item| !same_name(item.name(), name));
    }

    /// Whether it has the table, view or other part that a state's totals list under this id.
    pub fn has(&self, id: TableId) -> bool {
        let views = self.views.iter().map(|view| view.name.clone());
        let labels = views.chain(self.domains.iter().map(Named::label));
        let mut labels = labels.chain(self.rules.iter().map(Named::label));
        self.by_id(id).is_some() || labels.any(|label| placeholder(&label).id == id)
    }

    /// Makes what `label` names as `source` has it. Returns whether it names anything in either.
    pub(crate) fn take_labelled(&mut self, source: &Self, label: &str) -> bool {
        self.find(label).is_none()
            && source.find(label).is_none()
            && (self.take_named::<Domain>(source, label)
                || self.take_named::<RuleDefinition>(source, label))
    }

    fn take_named<T: Named>(&mut self, source: &Self, label: &str) -> bool {
        let mut either = T::all(source).iter().chain(T::all(self));
        let Some(name) = either.find(|it| same_name(&it.label(), label)).map(Named::name) else {
            return false;
        };
        match (source.named::<T>(name), name.to_owned()) {
            (Some(item), _) => self.put_named(item.carried(source, self)),
            (None, name) => self.remove_named::<T>(&name),
        }
        true
    }
}

impl Snapshot {
    /// The views, domains and rules that differ from this state to `to`.
    pub fn diff_rowless(&self, to: &Self) -> Result<Vec<TableDiff>> {
        let mut all = self.diff_views(to)?;
        all.extend(differences::<Domain>(&self.schema, &to.schema)?);
        all.extend(differences::<RuleDefinition>(&self.schema, &to.schema)?);
        Ok(all)
    }
}

fn differences<T: Named>(from: &Schema, to: &Schema) -> Result<Vec<TableDiff>> {
    if T::all(from) == T::all(to) {
        return Ok(Vec::new());
    }
    let dropped = T::all(from).iter().filter(|item| to.named::<T>(item.name()).is_none());
    let dropped = dropped.map(|item| (item, SchemaChange::Undefine));
    let others = T::all(to).iter().filter_map(|item| match from.named::<T>(item.name()) {
        None => Some((item, SchemaChange::Define { definition: item.describe() })),
        Some(old) if old == item => None,
        Some(old) => Some((item, SchemaChange::Redefine { how: item.describe_change(old) })),
    });
    dropped.chain(others).map(|(item, change)| rowless_diff(&item.label(), change)).collect()
}
