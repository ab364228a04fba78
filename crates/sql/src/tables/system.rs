//! What the database knows of itself, as tables. The session decides how much of it shows.

use geostrata_core::{Conflict, Snapshot, State, VersionId, key_text};
use geostrata_model::Type::{Boolean, Instant, Int64, Json, Text};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Error, Field, Result, StateId, Type, Value};
use jiff::Timestamp;
use serde_json::json;

use super::Catalog;

pub(crate) fn listing(columns: &[(&str, Type)], rows: Vec<Vec<Value>>) -> Result<MemoryRows> {
    MemoryRows::of(columns.iter().map(|&(name, ty)| Field::new(name, ty)).collect(), &rows)
}

fn number(number: u64) -> Value {
    Value::Integer(number as i64)
}

pub(super) fn id(id: StateId) -> Value {
    if id == StateId::EMPTY { Value::Null } else { number(id.0) }
}

pub(super) fn moment(moment: Timestamp) -> Value {
    format!("{moment:.6}").into()
}

/// A variant of an enum, as JSON output spells it.
pub(super) fn word(variant: impl serde::Serialize) -> Value {
    json!(variant).as_str().map_or(Value::Null, Value::from)
}

fn maybe(value: Option<impl Into<Value>>) -> Value {
    value.map_or(Value::Null, Into::into)
}

impl Catalog<'_> {
    /// The table `strata.NAME`.
    pub(super) fn system(&self, name: &str) -> Result<MemoryRows> {
        match name {
            "tables" => self.tables(),
            "views" => self.views(),
            "columns" => self.all_columns(),
            "states" => self.states(&self.here()?),
            "versions" => self.versions(),
            "markers" => self.markers(),
            "batches" => self.batches(),
            _ => Err(Error::not_found(format!("there is no table strata.{name}")).with_hint(
                "strata has tables, views, columns, states, versions, markers and batches",
            )),
        }
    }

    pub(super) fn version_name(&self, id: VersionId) -> Result<Value> {
        Ok(maybe(self.sql.session.version_by_id(id)?.map(|version| version.name)))
    }

    fn tables(&self) -> Result<MemoryRows> {
        let here = self.here()?;
        let rows = here.schema().tables.iter().map(|table| {
            let key =
                Vec::from_iter(table.key_columns().iter().map(|key| key.name.as_str().into()));
            let crs = table.geometry().and_then(|column| column.crs()).map(ToString::to_string);
            let geometry = table.geometry().map(|column| column.name.as_str());
            vec![table.name.as_str().into(), key_text(&key).into(), maybe(geometry), maybe(crs)]
        });
        listing(&[("name", Text), ("key", Text), ("geometry", Text), ("crs", Text)], rows.collect())
    }

    fn views(&self) -> Result<MemoryRows> {
        let here = self.here()?;
        let views = here.schema().views.iter();
        let rows = views.map(|view| vec![view.name.as_str().into(), view.query.as_str().into()]);
        listing(&[("name", Text), ("query", Text)], rows.collect())
    }

    fn all_columns(&self) -> Result<MemoryRows> {
        let mut rows = Vec::new();
        for table in &self.here()?.schema().tables {
            rows.extend(table.columns.iter().zip(1..).map(|(column, position)| {
                vec![
                    table.name.as_str().into(),
                    number(position),
                    column.name.as_str().into(),
                    column.ty.to_string().into(),
                    table.key.contains(&column.id).into(),
                    maybe(column.crs().map(ToString::to_string)),
                ]
            }));
        }
        let columns = [
            ("table_name", Text),
            ("position", Int64),
            ("name", Text),
            ("type", Text),
            ("in_key", Boolean),
            ("crs", Text),
        ];
        listing(&columns, rows)
    }

    /// The states that led to a snapshot, oldest first.
    pub(super) fn states(&self, at: &Snapshot) -> Result<MemoryRows> {
        let (log, mut rows) = (self.sql.session.log(at, None, usize::MAX)?, Vec::new());
        for states in log.chunk_by(|a, b| a.version == b.version) {
            let version = self.version_name(states[0].version)?;
            rows.extend(states.iter().map(|state: &State| {
                let counts = state.counts();
                let tables =
                    Vec::from_iter(state.changes.iter().map(|it| it.table.as_str().into()));
                vec![
                    id(state.id),
                    moment(state.moment),
                    version.clone(),
                    word(state.kind),
                    state.author.as_str().into(),
                    state.message.as_str().into(),
                    number(counts.inserted),
                    number(counts.updated),
                    number(counts.deleted),
                    maybe((!tables.is_empty()).then(|| key_text(&tables))),
                    id(state.previous),
                ]
            }));
        }
        rows.reverse();
        let columns = [
            ("state", Int64),
            ("moment", Instant),
            ("version", Text),
            ("kind", Text),
            ("author", Text),
            ("message", Text),
            ("inserted", Int64),
            ("updated", Int64),
            ("deleted", Int64),
            ("tables", Text),
            ("previous", Int64),
        ];
        listing(&columns, rows)
    }

    fn versions(&self) -> Result<MemoryRows> {
        let mut rows = Vec::new();
        for (version, _) in self.sql.session.versions()? {
            rows.push(vec![
                version.name.into(),
                version.parent.map_or(Ok(Value::Null), |parent| self.version_name(parent))?,
                id(version.head),
                id(version.base),
                moment(version.created),
                version.owner.into(),
                word(version.visibility),
                version.description.into(),
            ]);
        }
        let columns = [
            ("name", Text),
            ("parent", Text),
            ("head", Int64),
            ("base", Int64),
            ("created", Instant),
            ("owner", Text),
            ("visibility", Text),
            ("description", Text),
        ];
        listing(&columns, rows)
    }

    fn markers(&self) -> Result<MemoryRows> {
        let rows = self.sql.session.markers()?.into_iter().map(|marker| {
            vec![marker.name.into(), id(marker.state), moment(marker.created), marker.author.into()]
        });
        listing(
            &[("name", Text), ("state", Int64), ("created", Instant), ("author", Text)],
            rows.collect(),
        )
    }

    fn batches(&self) -> Result<MemoryRows> {
        let rows = self.sql.session.batches()?.into_iter().rev().map(|batch| {
            let files = Vec::from_iter(batch.files.iter().map(|file| file.name.as_str().into()));
            vec![
                batch.id.to_string().into(),
                moment(batch.started),
                batch.submitter.into(),
                batch.version.into(),
                batch.commit_type.into(),
                maybe(batch.format),
                maybe(batch.facility),
                key_text(&files).into(),
                word(batch.outcome),
                number(batch.rows),
                maybe(batch.state.map(id)),
                (!batch.reverted_by.is_empty()).into(),
            ]
        });
        let columns = [
            ("batch", Int64),
            ("started", Instant),
            ("submitter", Text),
            ("version", Text),
            ("commit_type", Text),
            ("format", Text),
            ("facility", Text),
            ("files", Text),
            ("outcome", Text),
            ("row_count", Int64),
            ("state", Int64),
            ("reverted", Boolean),
        ];
        listing(&columns, rows.collect())
    }

    pub(super) fn conflicts(&self, version: &str) -> Result<MemoryRows> {
        let row = |conflict: &Conflict| {
            let side = |row: &Option<Vec<Value>>| {
                let cells = row.as_ref()?.iter().zip(&conflict.table.columns);
                let cells = cells.map(|(value, column)| (column.name.clone(), json!(value)));
                Some(serde_json::Value::Object(cells.collect()).to_string())
            };
            let columns = Vec::from_iter(conflict.columns.iter().map(|name| name.as_str().into()));
            vec![
                conflict.table.name.as_str().into(),
                maybe(conflict.key.as_deref().map(key_text)),
                conflict.kind.to_string().into(),
                maybe((!columns.is_empty()).then(|| key_text(&columns))),
                conflict.is_open().into(),
                conflict.detail.as_str().into(),
                maybe(side(&conflict.ancestor)),
                maybe(side(&conflict.edit)),
                maybe(side(&conflict.target)),
            ]
        };
        let columns = [
            ("table_name", Text),
            ("key", Text),
            ("kind", Text),
            ("columns", Text),
            ("is_open", Boolean),
            ("detail", Text),
            ("ancestor", Json),
            ("edit", Json),
            ("target", Json),
        ];
        listing(&columns, self.sql.session.conflicts(version, None)?.iter().map(row).collect())
    }
}
