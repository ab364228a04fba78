//! Extracting the differences between two references.

use std::sync::Arc;

use geostrata_core::{
    Before, Database, Diff, OPERATION_COLUMN, Sight, Snapshot, TableDiff, Version,
};
use geostrata_formats::{Format, Output, Record};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Error, Field, Result, Rows, StateId, Table, TableId, Type, hint};
use jiff::Timestamp;

use crate::export::{keyless_output, record};
use crate::progress::Metered;
use crate::{Destination, Progress, redefinition};

/// Where differences start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Since {
    /// At the first reference.
    #[default]
    From,
    /// At the common ancestor of the two, which leaves only the second one's own changes.
    CommonAncestor,
}

/// Reads an expression as the rows of some tables that meet it. `geostrata_sql::sight` is one.
pub type ExpressionReader = fn(&str, &[&Table]) -> Result<Arc<dyn Sight>>;

/// Which differences to extract, and where to.
#[derive(Clone, Debug, Default)]
pub struct DiffOptions {
    /// Where they start.
    pub since: Since,
    /// The only table to compare.
    pub table: Option<String>,
    /// Only rows that meet this expression exist, on either side. One that comes to meet it is an
    /// insert, and one that ceases to is a delete.
    pub condition: Option<(String, ExpressionReader)>,
    /// The file to write the changed rows to.
    pub out: Option<Destination>,
    /// Whether the file has the old values of updated rows.
    pub before: Before,
    /// A version to create at exactly the state that was extracted, once the file is complete.
    pub child_version: Option<String>,
}

/// Differences that have been extracted.
pub struct Differences {
    /// The differences.
    pub diff: Diff,
    /// The state that they start from.
    pub from: StateId,
    /// The state that they lead to.
    pub to: StateId,
    /// The version that was created at that state.
    pub child: Option<Version>,
    /// What the user should know about the file.
    pub notices: Vec<String>,
}

/// Compares two references, writes the file if there is one, and then creates the child version.
pub fn differences(
    db: &Database,
    from: &str,
    to: &str,
    options: &DiffOptions,
    progress: &dyn Progress,
) -> Result<Differences> {
    let (from, to) = (db.snapshot(from)?, db.reference(to)?);
    options.child_version.as_ref().map(|name| db.check_version_name(name)).transpose()?;
    let from = if options.since == Since::CommonAncestor {
        from.common_ancestor(&to.snapshot)?
    } else {
        from
    };
    let (diff, notices) = compare(&from, &to.snapshot, options, db.now(), progress)?;
    let child = options
        .child_version
        .as_ref()
        .map(|name| db.create_version_at(name, &to, "", Default::default()))
        .transpose()?;
    Ok(Differences { diff, from: from.id(), to: to.snapshot.id(), child, notices })
}

/// Compares two states, and writes the file if there is one, dated `now`. Returns what the user
/// should know about that too. The options' `since` and `child_version` are not looked at.
pub fn compare(
    from: &Snapshot,
    to: &Snapshot,
    options: &DiffOptions,
    now: Timestamp,
    progress: &dyn Progress,
) -> Result<(Diff, Vec<String>)> {
    let only = options.table.as_ref().or(match &to.schema().tables[..] {
        [only]
            if from.schema().tables.iter().all(|table| table.is(only)) && options.out.is_some() =>
        {
            Some(&only.name)
        }
        _ => None,
    });
    let only = only.map(String::as_str);
    let mut diff = match &options.condition {
        None => from.compare(to, only)?,
        Some((text, read)) => {
            let (then, now) = (from.schema(), to.schema());
            let dropped = then.tables.iter().filter(|table| now.counterpart(table).is_none());
            let tables: Vec<&Table> = match only.map(|name| (name, now.table(name))) {
                Some((_, Ok(table))) => vec![table],
                Some((name, Err(missing))) => {
                    let old = then.find(name).ok_or(missing)?;
                    vec![now.counterpart(old).unwrap_or(old)]
                }
                None => now.tables.iter().chain(dropped).map(Arc::as_ref).collect(),
            };
            let sight = read(text, &tables)?;
            from.through(sight.clone())?.compare(&to.through(sight)?, only)?
        }
    };
    if options.table.is_none() && options.condition.is_none() {
        // Where the only table has been chosen for the file, the views are still compared.
        diff.views = from.diff_rowless(to)?;
    }
    let mut notices = Vec::new();
    if let Some(out) = &options.out {
        let records = matches!(
            Format::of(&out.path)?,
            Format::GeoPackage | Format::Sqlite | Format::Parquet | Format::GeoJson
        );
        let written = write_differences(&diff, out, options.before, now, progress)?;
        let unsaid = |table: &&TableDiff| {
            let said = records && written.contains(&table.table().id);
            !said && redefinition::of(table).is_some()
        };
        notices.extend(diff.tables.iter().filter(unsaid).map(|table| {
            format!(
                "{}: the file cannot say how the definition changed; alter the table before applying it, or write a .gpkg",
                table.table().name
            )
        }));
        notices.extend(diff.views.iter().map(|view| {
            format!(
                "{}: the file holds rows, and not this change to a definition",
                view.table().name
            )
        }));
    }
    Ok((diff, notices))
}

/// Writes the changed rows to a file dated `now`. Returns the tables that the file has.
fn write_differences(
    diff: &Diff,
    out: &Destination,
    before: Before,
    now: Timestamp,
    progress: &dyn Progress,
) -> Result<Vec<TableId>> {
    // Where there is room for only one table, one whose definition alone differs gives way.
    let room = diff.tables.len() == 1
        || matches!(Format::of(&out.path)?, Format::GeoPackage | Format::Sqlite);
    let changed: Vec<_> =
        diff.tables.iter().filter(|table| table.counts().total() > 0 || room).collect();
    let replaced = |gone: &&&TableDiff| {
        let name = &gone.table().name;
        gone.is_dropped()
            && changed.iter().any(|new| !new.is_dropped() && new.table().is_named(name))
    };
    if let Some(gone) = changed.iter().find(replaced) {
        return Err(Error::refused(
            "it was replaced by a table with another key, so their rows cannot be matched",
        )
        .in_table(&gone.table().name)
        .with_hint(hint!("send the new table whole, with " {strata export})));
    }
    let rows = changed.iter().map(|table| table.rows(before)).collect::<Result<Vec<_>>>()?;
    let metered: Vec<_> = changed
        .iter()
        .zip(&rows)
        .map(|(table, rows)| Metered::start(&table.table().name, rows, progress))
        .collect();
    let output = |(table, rows): (&&TableDiff, _)| {
        let rows: &dyn Rows = rows;
        let record = record(table.table(), rows.fields(), None);
        Output { record: Record { redefinition: redefinition::of(table), ..record }, rows }
    };
    let outputs: Vec<Output<'_>> =
        changed.iter().zip(metered.iter().map(|rows| rows as &dyn Rows)).map(output).collect();
    if !outputs.is_empty() {
        return out
            .write_at(now, &outputs)
            .map(|_| changed.iter().map(|diff| diff.table().id).collect());
    }
    let nothing =
        MemoryRows { fields: vec![Field::new(OPERATION_COLUMN, Type::Text)], batches: Vec::new() };
    out.write_at(now, &[keyless_output("differences", &nothing)]).map(|_| Vec::new())
}
