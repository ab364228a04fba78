//! Small integer ids for rows, as Esri's clients need for `OBJECTID`.
//!
//! An object id belongs to a row's [origin](crate::identity), the key that it first had. So it is
//! the same in every version and at every moment, stays with the row when its key changes, and is
//! never a difference or a conflict.
//!
//! An origin that is one small, positive integer is its own id. Any other is *listed* in the catalog
//! when its id is first asked for, and has the id of its place in that list. Writes pay nothing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, Int32Array};
use geostrata_model::{Error, ErrorKind, Result, Table, TableId, Value};

use crate::key::{Key, Keys};
use crate::key_list::{pack_keys, unpack_keys};
use crate::mutex::held;
use crate::store::Store;
use crate::store::catalog::Tx;
use crate::{RowIds, Snapshot, TableView};

/// In a table whose key is one integer, the ids from this one on are those of listed origins.
const FIRST_LISTED: i32 = 2_000_000_000;
/// The most origins in one entry of the catalog.
const ENTRY_KEYS: usize = 1 << 16;

/// The lists that this process has read.
#[derive(Default)]
pub(crate) struct KnownLists(Mutex<HashMap<TableId, Arc<Mutex<List>>>>);

/// The listed origins of one table. It only grows.
#[derive(Default)]
struct List {
    origins: Vec<Arc<[u8]>>,
    places: HashMap<Arc<[u8]>, u32>,
}

impl List {
    /// Reads the entries that have been added since. Each is named by the place of its first origin.
    fn catch_up(&mut self, tx: &Tx<'_>, kind: &str) -> Result<()> {
        while let Some(entry) = tx.entry(kind, &self.origins.len().to_string())? {
            let keys = unpack_keys(&entry, usize::MAX).filter(|keys| !keys.is_empty());
            let damaged = || Error::new(ErrorKind::Damaged, "the list of object ids is damaged");
            for origin in keys.ok_or_else(damaged)?.iter().map(|key| Arc::<[u8]>::from(key.0)) {
                self.places.insert(origin.clone(), self.origins.len() as u32);
                self.origins.push(origin);
            }
        }
        Ok(())
    }

    /// Those of some origins that it does not have, in order.
    fn missing<'a>(&self, origins: impl Iterator<Item = Key<'a>>) -> Keys {
        Keys::sorted(origins.filter(|origin| !self.places.contains_key(origin.0)))
    }
}

/// The object ids of one table's rows at one state. They lie between 1 and 2^31 - 1.
pub struct ObjectIds {
    store: Arc<Store>,
    table: Arc<Table>,
    row_ids: RowIds,
    list: Arc<Mutex<List>>,
}

impl ObjectIds {
    fn has_integer_key(&self) -> bool {
        matches!(self.table.key_columns()[..], [only] if only.ty.is_integer())
    }

    fn first_listed(&self) -> i32 {
        if self.has_integer_key() { FIRST_LISTED } else { 1 }
    }

    fn kind(&self) -> String {
        format!("object-ids-{}", self.table.id.0)
    }

    /// The ids of some rows, given an array for each of the key's columns, in its type.
    ///
    /// Rows that have none yet get theirs now, which writes to the catalog.
    pub fn of(&self, key: &[ArrayRef]) -> Result<Int32Array> {
        let (keys, first) = (Keys::encode(key)?, self.first_listed());
        let own_id = |origin: Key<'_>| {
            i32::try_from(origin.integer()).ok().filter(|id| (1..first).contains(id))
        };
        let origins = || keys.iter().map(|key| self.row_ids.origin(key));
        let mut list = held(&self.list);
        let missing = list.missing(origins().filter(|&origin| own_id(origin).is_none()));
        if !missing.is_empty() {
            self.add(&mut list, &missing)?;
        }
        let id = |origin| own_id(origin).unwrap_or_else(|| first + list.places[origin.0] as i32);
        Ok(origins().map(id).collect())
    }

    /// Lists some origins, unless another process has done so.
    fn add(&self, list: &mut List, origins: &Keys) -> Result<()> {
        let (catalog, kind) = (&self.store.catalog, &self.kind());
        catalog.read(|tx| list.catch_up(tx, kind))?;
        if list.missing(origins.iter()).is_empty() {
            return Ok(());
        }
        catalog.write(|tx| {
            list.catch_up(tx, kind)?;
            let (missing, known) = (list.missing(origins.iter()), list.origins.len());
            if known + missing.len() > (i32::MAX - self.first_listed()) as usize {
                return Err(
                    Error::refused("its object ids have run out").in_table(&self.table.name)
                );
            }
            (0..missing.len()).step_by(ENTRY_KEYS).try_for_each(|start| {
                let entry = pack_keys(missing.iter().skip(start).take(ENTRY_KEYS));
                tx.set_entry(kind, &(known + start).to_string(), Some(&entry)).map(drop)
            })
        })?;
        // They count only once they are committed.
        catalog.read(|tx| list.catch_up(tx, kind))
    }

    /// For each of some ids, the key of the row of `view` that has it.
    pub fn find(&self, view: &TableView, ids: &[i32]) -> Result<Vec<Option<Vec<Value>>>> {
        let (first, mut list) = (self.first_listed(), held(&self.list));
        let place = |id: i32| usize::try_from(id.checked_sub(first)?).ok();
        if ids.iter().filter_map(|&id| place(id)).any(|place| place >= list.origins.len()) {
            self.store.catalog.read(|tx| list.catch_up(tx, &self.kind()))?;
        }
        let origin = |&id: &i32| match place(id) {
            Some(place) => list.origins.get(place).map(|origin| origin.to_vec()),
            None => (id > 0).then(|| Key::of_integer(id.into()).to_vec()),
        };
        let origins = Vec::from_iter(ids.iter().map(origin));
        drop(list);
        let keys = origins.iter().map(|origin| Some(self.row_ids.holder(Key(origin.as_ref()?))));
        let present = view.lookup(Keys::sorted(keys.clone().flatten()))?.present().keys;
        let values = present.values(&view.table)?;
        let found =
            |key: Key<'_>| present.contains(key).then(|| values[present.seek(0, key)].clone());
        Ok(keys.map(|key| found(key?)).collect())
    }
}

impl Snapshot {
    /// The object ids of a table's rows.
    pub fn object_ids(&self, table: &Arc<Table>) -> Result<ObjectIds> {
        let list = held(&self.store.object_ids.0).entry(table.id).or_default().clone();
        let (store, row_ids) = (self.store.clone(), self.row_ids(table)?);
        Ok(ObjectIds { store, table: table.clone(), row_ids, list })
    }
}
