//! The types of a replica's columns, and changes to them.

use geostrata_model::{Column, Field, Result, Rows, Type};

use super::encode::sql_type;
use super::spatial::{Admits, Postgis};
use super::{Postgres, quoted};
use crate::Layout;

impl Postgres {
    /// A column's type and SRID. `admits` is what its shapes need, if it is geometry and has any.
    pub(super) fn define(&self, column: &Column, admits: Option<Admits>) -> Result<Definition<'_>> {
        if column.ty != Type::Geometry {
            return Ok(Definition { sql: sql_type(column.ty), spatial: None });
        }
        let postgis = Postgis::install(self.session())?;
        let srid = postgis.srid(column.crs()).map_err(|error| error.in_column(&column.name))?;
        let admits = admits.unwrap_or_else(|| Admits::expected(column));
        Ok(Definition {
            sql: postgis.column_type(admits, srid),
            spatial: Some((postgis, admits, srid)),
        })
    }

    pub(super) fn retype(&self, table: &str, old: &Column, field: &Field) -> Result<()> {
        let new = Column { field: field.clone(), ..old.clone() };
        let (name, definition) = (quoted(&new.name), self.define(&new, None)?);
        if old.ty == Type::Geometry {
            Postgis::install(self.session())?.forget_srid(table, old)?;
        }
        let spatial = [old.ty, new.ty].map(|ty| ty == Type::Geometry);
        if spatial[0] != spatial[1] {
            // The spatial index goes or comes with the column.
            self.session().run(&format!("ALTER TABLE {table} DROP {name}"))?;
            return self.add_column(table, &new);
        }
        let is_number = |ty: Type| {
            ty.is_integer() || matches!(ty, Type::Float32 | Type::Float64 | Type::Decimal(..))
        };
        let using = if is_number(old.ty) && is_number(new.ty) { "" } else { "USING NULL" };
        self.session()
            .run(&format!("ALTER TABLE {table} ALTER {name} TYPE {} {using}", definition.sql))
    }

    pub(super) fn add_column(&self, table: &str, column: &Column) -> Result<()> {
        let (name, definition) = (quoted(&column.name), self.define(column, None)?);
        self.session().run(&format!("ALTER TABLE {table} ADD {name} {}", definition.sql))?;
        self.index(table, column)
    }

    pub(super) fn index(&self, table: &str, column: &Column) -> Result<()> {
        if column.ty != Type::Geometry {
            return Ok(());
        }
        self.session()
            .run(&format!("CREATE INDEX ON {table} USING gist ({})", quoted(&column.name)))
    }

    /// Widens a geometry column if it does not admit these shapes, and gives its SRID.
    pub(super) fn admit(
        &self,
        table: &str,
        column: &Column,
        needed: Option<Admits>,
    ) -> Result<u32> {
        let Some(needed) = needed else { return Ok(0) };
        let attributes = self.session().attributes(table)?;
        let present = attributes.iter().find(|it| it.name == column.name).map(Admits::of_column);
        let admits = present.map_or(needed, |present| present.and(needed));
        let definition = self.define(column, Some(admits))?;
        if present != Some(admits) {
            let (name, sql) = (quoted(&column.name), &definition.sql);
            self.session().run(&format!("ALTER TABLE {table} ALTER {name} TYPE {sql}"))?;
            definition.note_srid(table, column)?;
        }
        Ok(definition.srid())
    }
}

/// What each column's shapes need; none for a column that has none.
pub(super) fn survey(table: &Layout, rows: &dyn Rows) -> Result<Vec<Option<Admits>>> {
    let needs = |(index, column): (usize, &Column)| match column.ty {
        Type::Geometry => Admits::of_rows(rows, index),
        _ => Ok(None),
    };
    table.columns.iter().enumerate().map(needs).collect()
}

/// A column's type.
pub(super) struct Definition<'a> {
    pub sql: String,
    spatial: Option<(Postgis<'a>, Admits, u32)>,
}

impl Definition<'_> {
    pub(super) fn srid(&self) -> u32 {
        self.spatial.as_ref().map_or(0, |(.., srid)| *srid)
    }

    pub(super) fn note_srid(&self, table: &str, column: &Column) -> Result<()> {
        let Some((postgis, admits, srid)) = &self.spatial else { return Ok(()) };
        postgis.note_srid(table, column, *admits, *srid)
    }
}
