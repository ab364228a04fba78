//! The SQL functions that the standard's R-tree triggers call.

use geostrata_model::Extent;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::{Connection, Error, Result};

use crate::gpkg::blob;

pub(super) fn register(connection: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8
        | FunctionFlags::SQLITE_DETERMINISTIC
        | FunctionFlags::SQLITE_INNOCUOUS;
    connection.create_scalar_function(
        "ST_IsEmpty",
        1,
        flags,
        |call| Ok(extent(call)?.is_none()),
    )?;
    for (edge, name) in ["ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY"].into_iter().enumerate() {
        connection.create_scalar_function(name, 1, flags, move |call| {
            Ok(extent(call)?.map(|Extent { x0, y0, x1, y1 }| [x0, y0, x1, y1][edge]))
        })?;
    }
    Ok(())
}

fn extent(call: &Context<'_>) -> Result<Option<Extent>> {
    let Ok(bytes) = call.get_raw(0).as_blob() else { return Ok(None) };
    blob::extent(bytes).map_err(|error| Error::UserFunctionError(error.into()))
}
