//! Keeping what a GeoPackage says of a table true, once its rows have changed.

use geostrata_model::geometry::{Kind, ShapeType};
use geostrata_model::{Extent, Result};
use rusqlite::params;

use super::Editor;
use crate::gpkg::quoted;
use crate::gpkg::read::source::query;
use crate::gpkg::write::encode::Census;
use crate::gpkg::write::geopackage::register_kinds;
use crate::gpkg::write::plan::{Plan, Spatial};
use crate::gpkg::write::{rtree, triggers};

/// A row of `gpkg_geometry_columns`.
pub(super) struct Registered {
    pub(super) column: String,
    pub(super) type_name: String,
    pub(super) srs_id: i32,
    /// For Z and for M: 0 is prohibited, 1 mandatory and 2 optional.
    presence: [u8; 2],
}

impl Editor {
    pub(super) fn registered(&self, table: &str) -> Result<Option<Registered>> {
        if !self.has_table("gpkg_geometry_columns")? {
            return Ok(None);
        }
        let sql = "SELECT column_name, geometry_type_name, srs_id, z, m FROM gpkg_geometry_columns
            WHERE table_name = ? COLLATE NOCASE";
        Ok(query(&self.connection, sql, [table])?.pop().map(|(column, type_name, srs_id, z, m)| {
            Registered { column, type_name, srs_id, presence: [z, m] }
        }))
    }

    /// Which of a plan's fields the file knows as the table's geometry.
    pub(super) fn spatial(&self, plan: &Plan<'_>) -> Result<Option<Spatial>> {
        Ok(self.registered(plan.name)?.and_then(|Registered { column, srs_id, .. }| {
            let column = plan.fields.iter().position(|field| field.is_named(&column))?;
            Some(Spatial { column, srs_id })
        }))
    }

    /// Triggers keep the R-tree and the row count. This does the rest.
    pub(super) fn keep_up(&self, table: &str, written: &Census) -> Result<()> {
        if !self.is_geopackage {
            return Ok(());
        }
        self.run(
            "UPDATE gpkg_contents SET last_change = ? WHERE table_name = ? COLLATE NOCASE",
            [&format!("{:.3}", self.options.moment), table],
        )?;
        let Some(registered) = self.registered(table)? else { return Ok(()) };
        self.keep_extent(table, &registered.column, written.extent)?;
        if written.types.is_empty() {
            return Ok(());
        }
        self.admit(table, &registered, written)
    }

    fn keep_extent(&self, table: &str, column: &str, written: Option<Extent>) -> Result<()> {
        let sql = "SELECT min_x, min_y, max_x, max_y FROM gpkg_contents WHERE table_name = ? COLLATE NOCASE
            AND min_x + min_y + max_x + max_y NOT NULL";
        let stated = query(&self.connection, sql, [table])?.pop();
        let stated = stated.map(|(x0, y0, x1, y1)| Extent { x0, y0, x1, y1 });
        let grown = stated.into_iter().chain(written).reduce(|a, b| a.union(&b));
        let mut edges = grown.map(|Extent { x0, y0, x1, y1 }| [x0, y0, x1, y1]);
        let nodes = format!("rtree_{table}_{column}_node");
        if self.has_table(&nodes)? {
            // The R-tree's root shows where the extent has shrunk, though only to 32 bits.
            let sql = format!("SELECT data FROM {} WHERE nodeno = 1", quoted(&nodes));
            let root = query::<(Vec<u8>,)>(&self.connection, &sql, [])?.pop();
            edges = root.and_then(|(node,)| rtree::bounds(&node)).map(|bounds| {
                std::array::from_fn(|edge| {
                    let rough = f64::from(bounds[edge]);
                    let rounding = rough.abs() * f64::from(4.0 * f32::EPSILON);
                    let exact = edges.map(|edges| edges[edge]);
                    exact.filter(|exact| (exact - rough).abs() <= rounding).unwrap_or(rough)
                })
            });
        }
        let [x0, y0, x1, y1] = edges.map_or([None; 4], |edges| edges.map(Some));
        let sql = "UPDATE gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ? WHERE table_name = ? COLLATE NOCASE";
        self.run(sql, params![x0, y0, x1, y1, table]).map(drop)
    }

    /// Loosens the geometry column's type until it covers the shapes that have been written.
    fn admit(&self, table: &str, registered: &Registered, written: &Census) -> Result<()> {
        let Registered { column, type_name, presence, .. } = registered;
        let declared = Kind::from_name(type_name);
        let only = declared.filter(|&kind| written.types.iter().all(|ty| ty.kind == kind));
        let covering = |now: u8, has: fn(&ShapeType) -> bool| match now {
            0 if !written.types.iter().any(has) => 0,
            1 if written.types.iter().all(has) && only.is_some() => 1,
            _ => 2,
        };
        let loosened = if only.is_some() { type_name } else { "GEOMETRY" };
        self.run(
            "UPDATE gpkg_geometry_columns SET geometry_type_name = ?, z = ?, m = ? WHERE table_name = ? COLLATE NOCASE",
            params![loosened, covering(presence[0], |ty| ty.z), covering(presence[1], |ty| ty.m), table],
        )?;
        if loosened != type_name {
            // The standard wants the declaration to agree. It has no bearing on how blobs are stored.
            let declaration = |type_name: &str| format!("{} {type_name}", quoted(column));
            self.run("PRAGMA writable_schema = ON", [])?;
            self.run(
                "UPDATE sqlite_schema SET sql = replace(sql, ?, ?) WHERE type = 'table' AND name = ? COLLATE NOCASE",
                [&declaration(type_name), &declaration(loosened), table],
            )?;
            triggers::reload_schema(&self.connection).map_err(Self::failure)?;
        }
        register_kinds(&self.connection, (table, column), written).map_err(Self::failure)
    }
}
