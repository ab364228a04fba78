//! The part of the model that goes out with a table.

use geostrata_core::Schema;
use geostrata_formats::TableModel;
use geostrata_model::definition::{ReferenceDefinition, TableDefinition};
use geostrata_model::{Constraint, Table};

/// The model of a table in a file. `is_carried` says which references the file has, given the
/// tables that refer and that are referred to.
pub fn model_of(
    schema: &Schema,
    table: &Table,
    is_carried: impl Fn(&Table, &ReferenceDefinition, &Table) -> bool,
) -> TableModel {
    let definition_of = |child: &Table| {
        let mut definition = schema.definition_of(child);
        definition.references.retain_mut(|reference| {
            let Some(parent) = schema.find(&reference.table) else { return false };
            if reference.to.is_empty() {
                reference.to = parent.key_names();
            }
            is_carried(child, reference, parent)
        });
        definition
    };
    let refers_to_it = |rule: &Constraint| matches!(rule, Constraint::References { table: id, .. } if table.answers_to(*id));
    let children = schema.tables.iter().filter(|child| child.constraints.iter().any(refers_to_it));
    let references = children.flat_map(|child| definition_of(child).references);
    let used = Vec::from_iter(table.constraints.iter().flat_map(Constraint::domains));
    let domains = schema.domains.iter().filter(|domain| used.contains(&domain.name.as_str()));
    let mut definition = TableDefinition { ignore: Vec::new(), ..definition_of(table) };
    definition.columns.iter_mut().for_each(|column| column.crs = None);
    TableModel {
        table: definition,
        domains: domains.cloned().collect(),
        referred: references.filter(|it| table.is_named(&it.table)).map(|it| it.to).collect(),
        ..TableModel::default()
    }
}
