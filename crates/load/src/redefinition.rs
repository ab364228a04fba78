//! Carrying changes of a table's definition along with its differences.

use geostrata_core::{Alteration, SchemaChange, TableDiff, Workspace};
use geostrata_formats::{Record, Redefinition};
use geostrata_model::{Column, Field, Result, Table};

/// What a file must say besides the rows. Added columns show by themselves.
pub(crate) fn of(diff: &TableDiff) -> Option<Redefinition> {
    use SchemaChange::{ChangeType, DropColumn, RenameColumn, RenameTable};
    if diff.is_dropped() {
        return Some(Redefinition::Dropped);
    }
    let (old, new, changes) = (diff.table_before(), diff.table(), diff.schema_changes());
    let alters = |change: &SchemaChange| {
        matches!(
            change,
            RenameTable { .. } | DropColumn { .. } | RenameColumn { .. } | ChangeType { .. }
        )
    };
    let fate = |then: &Column| {
        let dropped = changes.contains(&DropColumn { column: then.name.clone() });
        let now = new.counterpart(then).or_else(|| new.column(&then.name).ok());
        (then.name.clone(), now.filter(|_| !dropped).map(|now| now.field.clone()))
    };
    changes.iter().any(alters).then(|| Redefinition::Altered {
        table: old.name.clone(),
        columns: old.columns.iter().map(fate).collect(),
    })
}

/// Alters the table `name` as the record says, unless that has been done.
pub(crate) fn alter(
    workspace: &mut Workspace,
    record: &Record,
    name: &str,
    notices: &mut Vec<String>,
) -> Result<()> {
    let Some(Redefinition::Altered { table: earlier, columns }) = &record.redefinition else {
        return Ok(());
    };
    let schema = workspace.schema();
    if name == record.table && schema.find(name).is_none() && schema.find(earlier).is_some() {
        workspace.alter_table(earlier, Alteration::Rename(name.to_owned()))?;
        notices.push(format!("{name}: renamed from {earlier}"));
    }
    let Some(table) = workspace.schema().find(name).filter(|t| is_due(t, columns)).cloned() else {
        return Ok(());
    };
    // Renamed columns step aside first, since one may take the name of another.
    let (mut first, mut then) = (Vec::new(), Vec::new());
    for (index, (old, new)) in columns.iter().enumerate() {
        let Some(new) = new else {
            first.push(Alteration::DropColumn(old.clone()));
            notices.push(format!("{name}: dropped column {old}"));
            continue;
        };
        if *old != new.name {
            let taken = table.columns.iter().map(|column| &column.field).chain(&record.fields);
            let aside = Field::free_name(&format!("renamed {index}"), taken);
            first.push(Alteration::RenameColumn(old.clone(), aside.clone()));
            then.push(Alteration::RenameColumn(aside, new.name.clone()));
            notices.push(format!("{name}: renamed column {old} to {}", new.name));
        }
        let ty = table.column(old)?.ty;
        if ty != new.ty && ty.widens_to(new.ty) {
            then.push(Alteration::Widen(new.clone()));
            notices.push(format!("{name}: widened column {} from {ty} to {}", new.name, new.ty));
        }
    }
    first.into_iter().chain(then).try_for_each(|step| workspace.alter_table(name, step).map(drop))
}

/// Whether the table still has its earlier columns.
fn is_due(table: &Table, columns: &[(String, Option<Field>)]) -> bool {
    let was_there = |column: &Column| columns.iter().any(|(old, _)| column.is_named(old));
    let ready = |(old, new): &(String, Option<Field>)| {
        let holder = new.as_ref().and_then(|new| table.column(&new.name).ok());
        table.column(old).is_ok() && holder.is_none_or(was_there)
    };
    // Where columns have traded names, only their order tells before from after.
    let names = || table.columns.iter().map(|column| &column.name);
    let traded = !names().eq(columns.iter().map(|(old, _)| old))
        && names().eq(columns.iter().filter_map(|(_, new)| Some(&new.as_ref()?.name)));
    columns.iter().all(ready) && !traded
}

/// Drops the tables that the differences drop, once their rows are gone. Those that refer to
/// others go first.
pub(crate) fn drop_emptied(
    workspace: &mut Workspace,
    mut names: Vec<String>,
    notices: &mut Vec<String>,
) -> Result<()> {
    for name in std::mem::take(&mut names) {
        match workspace.snapshot().table(&name)?.count()? {
            0 => names.push(name),
            _ => notices.push(format!(
                "{name}: not dropped, since it has other rows than the file deletes"
            )),
        }
    }
    while let Some(index) = names.iter().position(|name| workspace.drop_table(name).is_ok()) {
        notices.push(format!("{}: dropped the table", names.remove(index)));
    }
    notices.extend(
        names.iter().map(|name| format!("{name}: not dropped, since a table refers to it")),
    );
    Ok(())
}
