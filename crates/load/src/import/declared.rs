//! Giving new tables the constraints that their file declares.

use geostrata_core::{Alteration, Rule, Workspace};
use geostrata_formats::{ForeignKey, LayerInfo};
use geostrata_model::{Result, Table};

/// `taken` has each table, the layer that went to it, and whether it is new.
pub(crate) fn constrain(
    workspace: &mut Workspace,
    taken: &[(&Table, &LayerInfo, bool)],
    notices: &mut Vec<String>,
) -> Result<()> {
    for (table, info, _) in taken.iter().filter(|(.., created)| *created) {
        let kept = |names: &[String]| names.iter().all(|name| table.column(name).is_ok());
        let in_key = |name: &String| table.key_columns().iter().any(|column| column.is_named(name));
        let is_key = |names: &[String]| names.len() == table.key.len() && names.iter().all(in_key);
        let not_null =
            info.not_null.iter().filter(|name| table.column(name).is_ok() && !in_key(name));
        let mut rules: Vec<Rule> = not_null.cloned().map(Rule::NotNull).collect();
        rules.extend(
            info.unique
                .iter()
                .filter(|names| kept(names) && !is_key(names))
                .cloned()
                .map(Rule::Unique),
        );
        for reference in info.foreign_keys.iter().filter(|reference| kept(&reference.columns)) {
            let from_file = taken
                .iter()
                .find(|(_, other, _)| other.name.eq_ignore_ascii_case(&reference.layer));
            let stored = workspace.schema().find(&reference.layer).map(AsRef::as_ref);
            let parent = from_file.map(|(table, ..)| *table).or(stored);
            match parent.and_then(|parent| in_key_order(reference, parent).map(|columns| (columns, parent))) {
                Some((columns, parent)) => rules.push(Rule::References(columns, parent.name.clone(), reference.on_delete)),
                None => notices.push(format!(
                    "{}: the reference from {} to {} is not enforced, since it is not to the key of an imported table",
                    table.name,
                    reference.columns.join(","),
                    reference.layer
                )),
            }
        }
        for rule in rules {
            workspace.alter_table(&table.name, Alteration::Constrain(rule))?;
        }
    }
    Ok(())
}

/// The referring columns in the order of the parent's key; none if they refer to something else.
fn in_key_order(reference: &ForeignKey, parent: &Table) -> Option<Vec<String>> {
    let referring = |column: &&geostrata_model::Column| {
        reference
            .columns
            .get(reference.target_columns.iter().position(|name| column.is_named(name))?)
            .cloned()
    };
    parent
        .key_columns()
        .iter()
        .map(referring)
        .collect::<Option<Vec<_>>>()
        .filter(|columns| columns.len() == reference.columns.len())
}
