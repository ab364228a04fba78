//! Reading a row group as row states: whose each is, and when it holds.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};
use geostrata_load::archive_columns::NO_END;
use geostrata_model::{Error, Field, Result, Type, geometry};
use twox_hash::XxHash3_128;

use super::archive::{Archive, Group, Window};
use crate::columns::{ARCHIVE_OID, BRANCH_ID, FROM_DATE, IS_DELETE, TO_DATE};

/// A key: the integer itself, or a hash so wide that equal hashes mean equal keys.
pub(super) type Id = u128;
pub(super) type Ids = HashSet<Id, BuildHasherDefault<Fold>>;
pub(super) type ById<T> = HashMap<Id, T, BuildHasherDefault<Fold>>;

/// Hashes an [`Id`] with one multiplication, since millions are looked up.
#[derive(Default)]
pub(super) struct Fold(u64);

impl Hasher for Fold {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.write_u128(XxHash3_128::oneshot(bytes));
    }

    fn write_u128(&mut self, id: u128) {
        let product = u128::from(id as u64) * 0x9e37_79b9_7f4a_7c15;
        self.0 = (product >> 64) as u64 ^ product as u64;
    }
}

/// Orders the states of one key: by moment, then by archive id, then by place in the files.
pub(super) type Rank = (i64, i64, u32, u32);

/// Keys as bytes that sort like their values.
pub(super) fn sortable(key: &[ArrayRef]) -> Result<Rows> {
    let fields = key.iter().map(|array| SortField::new(array.data_type().clone())).collect();
    Ok(RowConverter::new(fields)?.convert_columns(key)?)
}

pub(super) fn integers(array: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// The rows of a group. A column that no file has, or that was not needed, is none.
pub(super) struct States {
    group: Group,
    pub ids: Vec<Id>,
    /// The columns that were asked for.
    pub cells: Vec<ArrayRef>,
    from: Option<Int64Array>,
    to: Option<Int64Array>,
    branch: Option<Int64Array>,
    archive_id: Option<Int64Array>,
    deleted: Option<BooleanArray>,
}

/// How much of the rows' bookkeeping is needed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    /// Only what ranks them.
    Rank,
    /// Also whether they are deleted, or end.
    Life,
}

impl Archive {
    /// Reads the key, the bookkeeping and some stored columns of a group, in one go.
    pub fn states(&self, group: &Group, need: Need, columns: &[Field]) -> Result<States> {
        let (file, mut fields) = (&self.files[group.file], self.key_fields());
        let key = fields.len();
        let mut place = |field: Field| {
            fields.iter().position(|other| other.name == field.name).unwrap_or_else(|| {
                fields.push(field);
                fields.len() - 1
            })
        };
        let cells: Vec<usize> = columns.iter().cloned().map(&mut place).collect();
        let mut own = |name: &str, needed: bool, ty: fn(Type) -> Type| {
            let (_, field) = file.column(name).filter(|_| needed)?;
            Some(place(Field::new(name, ty(field.ty))))
        };
        // A moment without a zone is in UTC.
        let moment = |ty| if ty == Type::Instant { ty } else { Type::Timestamp };
        let from = own(FROM_DATE, group.first != group.last, moment);
        let to = own(TO_DATE, need == Need::Life, moment);
        let deleted =
            own(
                IS_DELETE,
                need == Need::Life,
                |ty| if ty.is_integer() { ty } else { Type::Boolean },
            );
        let branch = own(BRANCH_ID, !self.is_listed, |_| Type::Int64);
        let archive_id = own(ARCHIVE_OID, !self.is_listed, |_| Type::Int64);

        let batch = file.read(group.index, &fields)?;
        if let Some(at) = (0..key).chain(from).find(|&at| batch.column(at).null_count() > 0) {
            return Err(Error::invalid("a row has no value")
                .in_file(&file.path)
                .in_column(&fields[at].name));
        }
        let ids = match &batch.columns()[..key] {
            [only] if fields[0].ty.is_integer() => {
                integers(only)?.values().iter().map(|&id| id as Id).collect()
            }
            key => sortable(key)?.iter().map(|row| XxHash3_128::oneshot(row.as_ref())).collect(),
        };
        let numbers = |at: Option<usize>| at.map(|at| integers(batch.column(at))).transpose();
        let deleted = deleted.map(|at| cast(batch.column(at), &DataType::Boolean)).transpose()?;
        Ok(States {
            group: *group,
            ids,
            cells: cells.into_iter().map(|at| batch.column(at).clone()).collect(),
            from: numbers(from)?,
            to: numbers(to)?,
            branch: numbers(branch)?,
            archive_id: numbers(archive_id)?,
            deleted: deleted.map(|flags| flags.as_boolean().clone()),
        })
    }
}

#[inline]
fn number(column: &Option<Int64Array>, row: usize) -> Option<i64> {
    column.as_ref().filter(|column| column.is_valid(row)).map(|column| column.value(row))
}

impl States {
    /// The rows of the default branch.
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        (0..self.ids.len())
            .filter(|&row| number(&self.branch, row).is_none_or(|branch| branch == 0))
    }

    #[inline]
    pub fn from(&self, row: usize) -> i64 {
        number(&self.from, row).unwrap_or(self.group.first)
    }

    #[inline]
    pub fn end(&self, row: usize) -> Option<i64> {
        number(&self.to, row).filter(|&to| to < NO_END)
    }

    #[inline]
    pub fn is_deleted(&self, row: usize) -> bool {
        self.deleted.as_ref().is_some_and(|flags| flags.is_valid(row) && flags.value(row))
    }

    #[inline]
    pub fn rank(&self, row: usize) -> Rank {
        (self.from(row), number(&self.archive_id, row).unwrap_or(0), self.group.id, row as u32)
    }

    /// Whether a row touches the window, whose geometry must be the last of the cells.
    #[inline]
    pub fn touches(&self, row: usize, window: Option<&Window>) -> Result<bool> {
        let Some((window, shapes)) = window.zip(self.cells.last()) else { return Ok(true) };
        Ok(shapes.is_valid(row)
            && geometry::intersects(shapes.as_binary::<i32>().value(row), &window.extent)?)
    }
}
