//! A transaction of the catalog, and running statements in it on either kind of connection.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use geostrata_model::{Error, Result, Table};
use jiff::Timestamp;
use rusqlite::params_from_iter;
use rusqlite::types::{FromSql, ValueRef};

use super::sqlite;
use crate::backend::{Cell, Transaction};
use crate::store::format::damaged;
use crate::{Environment, Schema};

/// A transaction.
pub(crate) struct Tx<'a> {
    pub(super) link: Link<'a>,
    pub(super) catalog: &'a Context,
}

#[derive(Clone, Copy)]
pub(super) enum Link<'a> {
    Local(&'a rusqlite::Connection),
    Remote(&'a dyn Transaction),
}

/// What all the transactions of a catalog share.
pub(super) struct Context {
    /// The file, or the server's address.
    pub path: PathBuf,
    pub environment: Arc<dyn Environment>,
    pub documents: Documents,
    /// Whether it had the newest format when it was opened. A format is never lowered.
    pub has_newest_format: bool,
}

impl Context {
    pub fn new(path: PathBuf, environment: Arc<dyn Environment>) -> Self {
        Self { path, environment, documents: Documents::default(), has_newest_format: false }
    }
}

/// Documents that have been parsed. What a hash names never changes.
#[derive(Default)]
pub(super) struct Documents {
    pub schemas: Mutex<HashMap<i64, Arc<Schema>>>,
    pub tables: Mutex<HashMap<i64, Arc<Table>>>,
}

/// A parameter of a statement.
pub(super) trait Param {
    fn cell(&self) -> ValueRef<'_>;
}

macro_rules! params {
    ($($ty:ty),+ => |$value:ident| $cell:expr) => {$(
        impl Param for $ty {
            fn cell(&self) -> ValueRef<'_> {
                let $value = self;
                $cell
            }
        }
    )+};
}
params!(bool, i32, u32 => |number| ValueRef::Integer((*number).into()));
params!(i64 => |number| ValueRef::Integer(*number));
// A number that is too large to store is, like the largest that is not, beyond every id.
params!(u64, usize => |number| ValueRef::Integer((*number).try_into().unwrap_or(i64::MAX)));
params!(str, String => |text| ValueRef::Text(text.as_bytes()));
params!([u8], [u8; 16], Vec<u8> => |bytes| ValueRef::Blob(bytes));

impl<T: Param + ?Sized> Param for &T {
    fn cell(&self) -> ValueRef<'_> {
        (**self).cell()
    }
}

impl<T: Param> Param for Option<T> {
    fn cell(&self) -> ValueRef<'_> {
        self.as_ref().map_or(ValueRef::Null, Param::cell)
    }
}

/// The parameters of a statement.
pub(super) trait Params {
    fn list(&self) -> Vec<ValueRef<'_>>;
}

impl Params for () {
    fn list(&self) -> Vec<ValueRef<'_>> {
        Vec::new()
    }
}

impl<T: Param> Params for [T; 1] {
    fn list(&self) -> Vec<ValueRef<'_>> {
        vec![self[0].cell()]
    }
}

impl Params for &[Cell] {
    fn list(&self) -> Vec<ValueRef<'_>> {
        self.iter().map(Into::into).collect()
    }
}

/// Implements [`Params`] for tuples of up to as many members as there are names.
macro_rules! tuples {
    ($only:ident) => {};
    ($first:ident $($name:ident)+) => {
        impl<$first: Param, $($name: Param),+> Params for ($first, $($name),+) {
            #[expect(non_snake_case, reason = "each member is named after its type")]
            fn list(&self) -> Vec<ValueRef<'_>> {
                let ($first, $($name),+) = self;
                vec![$first.cell(), $($name.cell()),+]
            }
        }
        tuples!($($name)+);
    };
}
tuples!(A B C D E F G H I J K L M);

/// A row of an answer.
pub(super) enum Row<'a> {
    Local(&'a rusqlite::Row<'a>),
    Remote(&'a [Cell]),
}

impl Row<'_> {
    fn cell(&self, index: usize) -> rusqlite::Result<ValueRef<'_>> {
        match self {
            Self::Local(row) => row.get_ref(index),
            Self::Remote(row) => {
                row.get(index).map(Into::into).ok_or(rusqlite::Error::InvalidColumnIndex(index))
            }
        }
    }

    pub fn get<T: FromSql>(&self, index: usize) -> rusqlite::Result<T> {
        Ok(T::column_result(self.cell(index)?)?)
    }

    pub fn cells(&self) -> rusqlite::Result<Vec<Cell>> {
        match self {
            Self::Local(row) => {
                (0..row.as_ref().column_count()).map(|index| row.get(index)).collect()
            }
            Self::Remote(row) => Ok(row.to_vec()),
        }
    }
}

fn cells(params: &[ValueRef<'_>]) -> rusqlite::Result<Vec<Cell>> {
    params.iter().map(|&param| Ok(Cell::column_result(param)?)).collect()
}

impl Tx<'_> {
    pub(super) fn failure(&self, cause: rusqlite::Error) -> Error {
        sqlite::failure(&self.catalog.path, cause)
    }

    pub(super) fn damaged(&self, how: &str) -> Error {
        damaged(&self.catalog.path, how)
    }

    /// Runs a statement and returns how many rows it changed.
    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        let (params, failed) = (params.list(), |cause| self.failure(cause));
        match self.link {
            Link::Local(connection) => connection
                .prepare_cached(sql)
                .and_then(|mut it| it.execute(params_from_iter(params)))
                .map_err(failed),
            Link::Remote(transaction) => transaction.run(sql, &cells(&params).map_err(failed)?),
        }
    }

    pub(super) fn each(
        &self,
        sql: &str,
        params: &[ValueRef<'_>],
        visit: &mut dyn FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let failed = |cause| self.failure(cause);
        match self.link {
            Link::Local(connection) => {
                let mut statement = connection.prepare_cached(sql).map_err(failed)?;
                let mut rows = statement.query(params_from_iter(params)).map_err(failed)?;
                while let Some(row) = rows.next().map_err(failed)? {
                    visit(&Row::Local(row))?;
                }
                Ok(())
            }
            Link::Remote(transaction) => {
                transaction
                    .each(sql, &cells(params).map_err(failed)?, &mut |row| visit(&Row::Remote(row)))
            }
        }
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each(sql, &params.list(), &mut |row| {
            read(row).map(|one| all.push(one)).map_err(|e| self.failure(e))
        })?;
        Ok(all)
    }

    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.pop())
    }

    /// The one value of a query that must give a row.
    pub(super) fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        self.one(sql, params, |row| row.get(0))?
            .ok_or_else(|| self.damaged("a row is missing from the catalog"))
    }
}

pub(super) fn moment(row: &Row<'_>, index: usize) -> rusqlite::Result<Timestamp> {
    let micros = row.get(index)?;
    Timestamp::from_microsecond(micros)
        .map_err(|_| rusqlite::Error::IntegralValueOutOfRange(index, micros))
}

/// Reads a cell that holds JSON.
pub(super) fn json<T: serde::de::DeserializeOwned>(
    row: &Row<'_>,
    index: usize,
) -> rusqlite::Result<T> {
    serde_json::from_str(row.cell(index)?.as_str()?).map_err(|cause| {
        rusqlite::Error::FromSqlConversionFailure(index, rusqlite::types::Type::Text, cause.into())
    })
}

pub(super) fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|cause| Error::invalid("cannot encode a catalog entry").because(cause))
}
