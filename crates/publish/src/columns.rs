//! The columns of the files, and what they stand for at each moment.
//!
//! A column keeps the name that it was first stored under, so that a union of the files by name
//! outlasts any renaming. One that is dropped and comes back is stored anew, since the rows that
//! were written before it went still have its old values.

use geostrata_core::Period;
pub(crate) use geostrata_load::archive_columns::{
    ARCHIVE_OID, BRANCH_ID, FROM_DATE, IS_DELETE, TO_DATE,
};
use geostrata_model::{Column, ColumnId, Error, Field, Result, Type, hint};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The names that the covering and the published SQL take.
const FILE: &str = "GDB_FILE";
const COVERING: &str = "bbox";

const RANK: &str = "GDB_RANK";

const RESERVED: [&str; 8] =
    [FROM_DATE, IS_DELETE, BRANCH_ID, TO_DATE, ARCHIVE_OID, FILE, RANK, COVERING];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Columns {
    /// The stored names of the key's columns.
    pub key: Vec<String>,
    pub stored: Vec<Stored>,
    /// Oldest first.
    pub definitions: Vec<Definition>,
    /// How often a stored column has got a wider type or another CRS.
    pub retyped: u32,
}

/// A column of the files. Its type holds every value that it has had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stored {
    #[serde(flatten)]
    pub field: Field,
    pub ids: Vec<ColumnId>,
}

/// The table from one moment on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub from: Timestamp,
    pub table: String,
    pub columns: Vec<Shown>,
}

/// A column of the table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shown {
    #[serde(flatten)]
    pub field: Field,
    /// Its place among the stored columns.
    pub stored: usize,
}

impl Definition {
    /// The column that extents apply to.
    pub fn geometry(&self) -> Option<&Shown> {
        self.columns.iter().find(|column| column.field.ty == Type::Geometry)
    }
}

impl Columns {
    pub fn is_sound(&self) -> bool {
        let has_key = |definition: &Definition| {
            let stored = |column: &Shown| Some(&self.stored.get(column.stored)?.field.name);
            let names: Option<Vec<_>> = definition.columns.iter().map(stored).collect();
            names.is_some_and(|names| self.key.iter().all(|name| names.contains(&name)))
        };
        !self.key.is_empty() && !self.definitions.is_empty() && self.definitions.iter().all(has_key)
    }

    /// The definition at a moment; before the first, the first.
    pub fn at(&self, moment: Timestamp) -> &Definition {
        let later = self.definitions.partition_point(|definition| definition.from <= moment);
        &self.definitions[later.saturating_sub(1)]
    }

    /// The places of the stored columns that files have. One that has had no value has no type.
    pub fn filed(&self) -> impl Iterator<Item = usize> {
        (0..self.stored.len()).filter(|&place| self.stored[place].field.ty != Type::Empty)
    }

    /// The columns of a new file, less the covering.
    pub fn fields(&self) -> Vec<Field> {
        let own = [(FROM_DATE, Type::Instant), (IS_DELETE, Type::Int16), (BRANCH_ID, Type::Int32)];
        let stored = self.filed().map(|place| self.stored[place].field.clone());
        stored.chain(own.map(|(name, ty)| Field::new(name, ty))).collect()
    }

    /// The places of the stored geometry columns. The covering has the bounds of the first.
    pub fn geometries(&self) -> impl Iterator<Item = usize> {
        self.filed().filter(|&place| self.stored[place].field.ty == Type::Geometry)
    }

    /// Takes in further periods. For each, it returns where each of its columns is stored.
    pub fn extend(&mut self, periods: &[Period]) -> Result<Vec<Vec<usize>>> {
        let before = self.stored.clone();
        let mut last: Vec<usize> = self.definitions.last().map_or(Vec::new(), |definition| {
            definition.columns.iter().map(|column| column.stored).collect()
        });
        let mut places = Vec::new();
        for period in periods {
            let columns = period.table.columns.iter();
            last = columns.map(|column| self.store(column, &last)).collect::<Result<_>>()?;
            places.push(last.clone());
        }
        let moved = self.name_new(before.len(), &last);
        places.iter_mut().flatten().for_each(|place| *place = moved[*place]);
        for (period, places) in periods.iter().zip(&places) {
            let table = &period.table;
            let shown = |(column, &stored): (&Column, &usize)| Shown {
                field: column.field.clone(),
                stored,
            };
            let columns: Vec<Shown> = table.columns.iter().zip(places).map(shown).collect();
            let stored_name = |&id| self.stored[places[table.index_of(id)]].field.name.clone();
            self.key = table.key.iter().map(stored_name).collect();
            if !self
                .definitions
                .last()
                .is_some_and(|last| last.table == table.name && last.columns == columns)
            {
                self.definitions.push(Definition {
                    from: period.start,
                    table: table.name.clone(),
                    columns,
                });
            }
        }
        let form = |field: &Field| (field.ty, field.geometry.clone().map(|it| (it.crs, it.edges)));
        let changed = |(old, new): (&Stored, &Stored)| {
            old.field.ty != Type::Empty && form(&old.field) != form(&new.field)
        };
        self.retyped += u32::from(before.iter().zip(&self.stored).any(changed));
        Ok(places)
    }

    /// Finds a column among those of the previous definition, or adds it. Until it is named, an
    /// added column has its latest name in the table.
    fn store(&mut self, column: &Column, previous: &[usize]) -> Result<usize> {
        let is_it = |&place: &usize| self.stored[place].ids.iter().any(|&id| column.answers_to(id));
        let place = previous.iter().copied().find(is_it).unwrap_or_else(|| {
            self.stored.push(Stored { field: Field::new("", Type::Empty), ids: Vec::new() });
            self.stored.len() - 1
        });
        let is_named =
            self.definitions.iter().flat_map(|it| &it.columns).any(|it| it.stored == place);
        let Stored { field, ids } = &mut self.stored[place];
        let ty = field.ty.common(column.ty).ok_or_else(|| {
            Error::refused(format!("no type holds both {} and {}", field.ty, column.ty))
                .in_column(&column.name)
                .with_hint(hint!("publish to an empty location, with " {since}))
        })?;
        let name = if is_named { field.name.clone() } else { column.name.clone() };
        let geometry = column.geometry.clone().or(field.geometry.take());
        *field = Field { name, ty, provisional: false, geometry };
        ids.extend(column.ids().filter(|id| !ids.contains(id)).collect::<Vec<_>>());
        Ok(place)
    }

    /// Orders and names the columns from `first` on, giving precedence to those that are still
    /// `present`. It returns the new place of each column.
    fn name_new(&mut self, first: usize, present: &[usize]) -> Vec<usize> {
        let mut new: Vec<(usize, Stored)> = (first..).zip(self.stored.split_off(first)).collect();
        new.sort_by_key(|(place, _)| present.iter().take_while(|other| *other != place).count());
        let reserved = RESERVED.map(|name| Field::new(name, Type::Empty));
        let mut moved: Vec<usize> = (0..first + new.len()).collect();
        for (place, mut column) in new {
            let taken = self.stored.iter().map(|column| &column.field).chain(&reserved);
            column.field.name = Field::free_name(&column.field.name, taken);
            moved[place] = self.stored.len();
            self.stored.push(column);
        }
        moved
    }
}
