//! What a place must be able to do to hold a replica.

use std::ffi::OsStr;
use std::path::Path;

use arrow::array::RecordBatch;
use geostrata_core::Database;
use geostrata_load::Loss;
use geostrata_model::{Error, Result, Rows, hint};

use crate::{Address, Alter, FileTarget, Layout, Postgres, TableName};

/// Whether a location is meant as a server's address, and not as a file.
pub fn is_server(location: &OsStr) -> bool {
    let text = location.to_string_lossy();
    Address::is_meant(&text) || text.contains("://")
}

/// The target at a `postgresql://` URL, or in a file.
pub fn open_target(
    db: &Database,
    location: &OsStr,
    schema: Option<String>,
    loss: Loss,
) -> Result<Box<dyn Target>> {
    if is_server(location) {
        return Ok(Box::new(Postgres::new(Address::parse(&location.to_string_lossy())?, schema)?));
    }
    if schema.is_some() {
        return Err(Error::invalid("only PostgreSQL has schemas, and the target is a file")
            .with_hint(hint!("leave " {schema} " out")));
    }
    Ok(Box::new(FileTarget::new(db, Path::new(location), loss)?))
}

/// What a transaction is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only reading, of one consistent picture. It creates nothing.
    Read,
    /// Writing. No other sync of this replica runs until it ends.
    Write,
}

/// What a target has under a table's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Nothing.
    Absent,
    /// A table with the layout's columns, types and key. It may have further columns.
    Fits,
    /// Something else.
    Differs,
}

/// A place that holds a replica.
///
/// Everything happens between [`begin`](Self::begin) and either [`commit`](Self::commit) or
/// [`rollback`](Self::rollback), in this order: rules are dropped, tables are dropped, altered and
/// created, rows are upserted (parents first) and deleted (children first), and rules are added.
///
/// Rules hold again only once all rows are written: two rows may swap a unique value, and
/// references may form cycles. Deletes must not cascade.
///
/// Errors of kind `Io` and `Busy` mean that trying again may help.
pub trait Target {
    /// Where it is, for people and for naming its pin. It never has a password.
    fn name(&self) -> String;

    /// Starts a transaction, connecting if need be, and gives the record last committed, if any.
    fn begin(&mut self, access: Access) -> Result<Option<String>>;

    /// Stores the record, which is JSON, and commits it with everything else.
    fn commit(&mut self, record: &str) -> Result<()>;

    /// Ends the transaction, if there is one, and leaves no trace of it.
    fn rollback(&mut self);

    /// Refuses a layout that the target cannot hold, before anything is written.
    fn check(&self, table: &Layout) -> Result<()>;

    /// Looks at what has the table's name.
    fn inspect(&mut self, table: &Layout) -> Result<Presence>;

    /// Creates a table with these rows, its key and its spatial indexes. Its rules follow later,
    /// as [`Alter::AddRule`].
    fn create(&mut self, table: &Layout, rows: &dyn Rows) -> Result<()>;

    /// Makes one change to a table, which is given as it was before.
    fn alter(&mut self, table: &Layout, change: &Alter) -> Result<()>;

    /// Drops a table, if it is there.
    fn drop_table(&mut self, name: &TableName) -> Result<()>;

    /// Inserts rows, or replaces those with the same key. They have the layout's columns.
    fn upsert(&mut self, table: &Layout, rows: &dyn Rows) -> Result<()>;

    /// Deletes rows, if they are there. `keys` has the key's columns, in key order.
    fn delete(&mut self, table: &Layout, keys: &dyn Rows) -> Result<()>;

    /// Reads a table back, in any order, as batches with the layout's columns and types.
    fn read(
        &mut self,
        table: &Layout,
        each: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()>;
}
