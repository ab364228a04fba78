//! How one output becomes an SQL table.

use geostrata_model::{Error, Field, Result, Type, hint};

use super::systems::Systems;
use crate::gpkg::types::declared_name;
use crate::gpkg::{is_reserved, quoted, quoted_list};
use crate::{Loss, Output};

/// SQLite's limit, as it is usually built.
const MOST_COLUMNS: usize = 2000;

/// The column that GeoPackage knows as the table's geometry.
pub(crate) struct Spatial {
    pub(crate) column: usize,
    pub(crate) srs_id: i32,
}

pub(crate) struct Plan<'a> {
    pub(crate) name: &'a str,
    pub(crate) output: &'a Output<'a>,
    pub(crate) fields: &'a [Field],
    /// Indices into `fields`.
    pub(crate) key: Vec<usize>,
    /// The name of a first column for the rowid. GeoPackage needs one if the key cannot serve.
    pub(crate) added_rowid: Option<String>,
    pub(crate) spatial: Option<Spatial>,
    pub(crate) is_geopackage: bool,
    /// The [`Record`], as JSON.
    pub(crate) record: String,
}

impl<'a> Plan<'a> {
    /// Plans a table of a GeoPackage that has these coordinate systems, or else of plain SQLite.
    pub(crate) fn new(
        output: &'a Output<'a>,
        systems: Option<&mut Systems>,
        loss: Loss,
    ) -> Result<Self> {
        let (name, fields) = (output.record.table.as_str(), output.rows.fields());
        if is_reserved(name) {
            return Err(Error::refused("this format keeps that table name for itself")
                .with_hint("rename the table"));
        }
        let find = |name: &String| {
            let found = fields.iter().position(|field| field.is_named(name));
            found.ok_or_else(|| {
                Error::invalid("the key is not among the columns to write").in_column(name)
            })
        };
        let key = output.record.key.iter().map(find).collect::<Result<_>>()?;
        let record = serde_json::to_string(&output.full_record())
            .map_err(|cause| Error::invalid("cannot describe the table as JSON").because(cause))?;
        let is_geopackage = systems.is_some();
        let mut plan = Self {
            name,
            output,
            fields,
            key,
            added_rowid: None,
            spatial: None,
            is_geopackage,
            record,
        };
        if let Some(systems) = systems {
            if plan.rowid_column().is_none() {
                let mut names =
                    std::iter::once("fid".into()).chain((1..).map(|n| format!("fid_{n}")));
                plan.added_rowid =
                    names.find(|name: &String| !fields.iter().any(|field| field.is_named(name)));
            }
            if let Some(column) = fields.iter().position(|field| field.ty == Type::Geometry) {
                let crs =
                    fields[column].geometry.as_ref().and_then(|geometry| geometry.crs.as_ref());
                let srs_id = systems
                    .register(crs, loss)
                    .map_err(|error| error.in_column(&fields[column].name))?;
                plan.spatial = Some(Spatial { column, srs_id });
            }
        }
        if fields.len() + usize::from(plan.added_rowid.is_some()) > MOST_COLUMNS {
            return Err(Error::refused(format!("SQLite holds at most {MOST_COLUMNS} columns"))
                .with_hint(hint!("choose some with " {columns} ", or write a .parquet")));
        }
        Ok(plan)
    }

    /// The key's column, if it is one integer and so can be the rowid.
    pub(crate) fn rowid_column(&self) -> Option<usize> {
        match self.key[..] {
            [column] if self.fields[column].ty.is_integer() => Some(column),
            _ => None,
        }
    }

    /// The name by which SQL reaches the rowid.
    pub(crate) fn rowid_name(&self) -> &str {
        let key = self.rowid_column().map(|column| self.fields[column].name.as_str());
        key.or(self.added_rowid.as_deref()).unwrap_or("rowid")
    }

    /// The key's columns as SQL, if they need an index to be unique.
    pub(crate) fn indexed_key(&self) -> Option<String> {
        (!self.key.is_empty() && self.rowid_column().is_none())
            .then(|| quoted_list(self.key.iter().map(|&column| &self.fields[column].name)))
    }

    pub(crate) fn rtree_name(&self) -> Option<String> {
        self.spatial
            .as_ref()
            .map(|spatial| format!("rtree_{}_{}", self.name, self.fields[spatial.column].name))
    }

    /// The statement that makes the [indexed key](Self::indexed_key) unique in a GeoPackage.
    pub(crate) fn index_key(&self, key: &str) -> String {
        let index = quoted(&format!("geostrata_key_{}", self.name));
        format!("CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {} ({key})", quoted(self.name))
    }

    /// The statements that create the empty table and its R-tree.
    pub(crate) fn create(&self) -> impl Iterator<Item = String> {
        let rtree = self.rtree_name().map(|name| {
            format!(
                "CREATE VIRTUAL TABLE {} USING rtree(id, minx, maxx, miny, maxy)",
                quoted(&name)
            )
        });
        std::iter::once(self.create_table("GEOMETRY")).chain(rtree)
    }

    /// The statement that creates the table, with this type for its primary geometry.
    pub(crate) fn create_table(&self, geometry_type: &str) -> String {
        const ROWID: &str = "INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL";
        let column = |(index, field): (usize, &Field)| {
            let sql_type = match &self.spatial {
                _ if self.rowid_column() == Some(index) => ROWID,
                Some(spatial) if spatial.column == index => geometry_type,
                _ => declared_name(field.ty, self.is_geopackage),
            };
            let has_clauses = self.is_geopackage && self.rowid_column() != Some(index);
            let clauses = has_clauses.then(|| self.output.record.column_clauses(&field.name));
            format!("{} {sql_type}{}", quoted(&field.name), clauses.unwrap_or_default())
        };
        let added = self.added_rowid.iter().map(|name| format!("{} {ROWID}", quoted(name)));
        let key = self
            .indexed_key()
            .filter(|_| self.added_rowid.is_none())
            .map(|key| format!("PRIMARY KEY ({key})"));
        let references =
            self.output.record.foreign_keys().into_iter().filter(|_| self.is_geopackage);
        let items: Vec<String> = added
            .chain(self.fields.iter().enumerate().map(column))
            .chain(key)
            .chain(references)
            .collect();
        format!("CREATE TABLE {} ({})", quoted(self.name), items.join(", "))
    }
}
