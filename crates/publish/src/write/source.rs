//! Settling what a new publication holds, and keeping later runs to that.

use std::sync::Arc;

use geostrata_core::{Database, Snapshot, Version};
use geostrata_formats::Loss;
use geostrata_model::{ColumnId, Error, Hint, Result, Table, hint};

use super::PublishOptions;
use super::dropped::dropped_columns;
use crate::manifest::{Chosen, Manifest, Source};

const ELSEWHERE: &str = "publish to an empty location";

/// A name stands for a dropped column only if no present one has it.
fn chosen(head: &Snapshot, table: &Arc<Table>, names: &[String]) -> Result<Chosen> {
    let all_present = names.iter().all(|name| table.column(name).is_ok());
    let dropped = if all_present { Vec::new() } else { dropped_columns(head, table)? };
    let mut ids = table.key.clone();
    for name in names {
        let gone = |error| dropped.iter().find(|column| column.is_named(name)).ok_or(error);
        ids.push(table.column(name).or_else(gone)?.id);
    }
    ids.sort();
    ids.dedup();
    Ok(Chosen { names: names.to_vec(), ids })
}

impl Source {
    pub(super) fn new(
        db: &Database,
        version: &Version,
        head: &Snapshot,
        table: &Arc<Table>,
        options: &PublishOptions,
    ) -> Result<Self> {
        if let Some(since) = options.since.filter(|&since| since > db.now()) {
            return Err(Error::invalid(format!(
                "history cannot start at {since}, which is yet to come"
            ))
            .with_hint("a date means the end of that day; give an earlier day, or a time"));
        }
        let whole =
            |since: jiff::Timestamp| jiff::Timestamp::from_microsecond(since.as_microsecond()).ok();
        Ok(Self {
            database: db.token()?,
            version: version.name.clone(),
            version_id: version.id.0,
            table: table.name.clone(),
            table_id: table.id,
            key_ids: table.key.clone(),
            key_kind: table.key_kind,
            chosen: options.columns.as_ref().map(|names| chosen(head, table, names)).transpose()?,
            with_dropped: options.with_dropped,
            since: options.since.and_then(whole),
            accept_loss: options.loss == Loss::Accept,
        })
    }
}

impl Manifest {
    /// Every id of the only columns to publish.
    pub(super) fn chosen_ids(&self) -> Option<Vec<ColumnId>> {
        let stored = self.columns.stored.iter().flat_map(|column| &column.ids);
        Some(self.source.chosen.as_ref()?.ids.iter().chain(stored).copied().collect())
    }

    /// Refuses to carry on with anything but what the first run settled.
    pub(super) fn require_same(
        &self,
        db: &Database,
        version: &Version,
        head: &Snapshot,
        table: &Arc<Table>,
        options: &PublishOptions,
    ) -> Result<()> {
        let source = &self.source;
        let refuse = |message: String, hint: Hint| Err(Error::refused(message).with_hint(hint));
        if source.database != db.token()? {
            let message =
                format!("it holds the publication of table {} of another database", source.table);
            return refuse(message, ELSEWHERE.into());
        }
        if !table.answers_to(source.table_id) && table.key != source.key_ids {
            let which = if table.is_named(&source.table) { "an earlier table" } else { "table" };
            return refuse(
                format!("it holds the publication of {which} {}", source.table),
                ELSEWHERE.into(),
            );
        }
        if source.version_id != version.id.0 {
            let which =
                if version.name == source.version { "an earlier version" } else { "version" };
            let message = format!("it holds the publication of {which} {}", source.version);
            return refuse(
                message,
                hint!("name that version with " {version} ", or publish to an empty location"),
            );
        }
        let micros = |since: Option<jiff::Timestamp>| since.map(|since| since.as_microsecond());
        if options.since.is_some() && micros(options.since) != micros(source.since) {
            let start = source
                .since
                .map_or("all history".to_owned(), |since| format!("history since {since}"));
            let hint = hint!("leave " {since} " out, or publish to an empty location");
            return refuse(format!("it has been published with {start}"), hint);
        }
        if options.columns.as_ref().is_some_and(|names| !self.has_columns(head, table, names)) {
            let columns = source.chosen.as_ref().map_or("every column".to_owned(), |chosen| {
                format!("the columns {}", chosen.names.join(", "))
            });
            let hint = hint!("leave " {columns} " out, or publish to an empty location");
            return refuse(format!("it has been published with {columns}"), hint);
        }
        if options.with_dropped && !source.with_dropped {
            let hint = hint!("leave " {with_dropped} " out, or publish to an empty location");
            return refuse("it has been published without dropped columns".to_owned(), hint);
        }
        for position in std::iter::once(self.position).chain(self.pending) {
            let known = position.state <= db.newest_state()?
                && db.state(position.state)?.token == position.token;
            if !known {
                let message =
                    format!("it holds a state {} that this database does not have", position.state);
                let hint = "the database has been restored from an older backup; publish to an empty location";
                return refuse(message, hint.into());
            }
        }
        Ok(())
    }

    /// Whether these are the words of the first run, or other names for the same columns.
    fn has_columns(&self, head: &Snapshot, table: &Arc<Table>, names: &[String]) -> bool {
        let Some((first, ids)) = self.source.chosen.as_ref().zip(self.chosen_ids()) else {
            return false;
        };
        let published =
            table.columns.iter().filter(|column| ids.iter().any(|&id| column.answers_to(id)));
        let mut published: Vec<ColumnId> = published.map(|column| column.id).collect();
        published.sort();
        first.names == names
            || chosen(head, table, names)
                .is_ok_and(|now| now.ids == published || now.ids == first.ids)
    }
}
