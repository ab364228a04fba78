//! Random changes, each made to a draft and to a copy.

use geostrata_core::{Alteration, Draft, Expect, NewTable};
use geostrata_model::{Field, Type, Value};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom, SliceRandom};

use super::content::{Content, Key, Part, Row, Table, converted, key_of, key_values};
use crate::support::{fields, point, rows};

pub const TABLES: [&str; 4] = ["integers", "texts", "pairs", "features"];
/// Few names, so that versions often add the same column.
const COLUMNS: [(&str, Type); 6] = [
    ("a", Type::Int32),
    ("b", Type::Text),
    ("shape", Type::Geometry),
    ("c", Type::Int64),
    ("d", Type::Float64),
    ("e", Type::Int32),
];

pub struct Editor<'a> {
    pub random: &'a mut StdRng,
    pub draft: &'a mut Draft,
    pub content: &'a mut Content,
    /// The names to create tables under.
    pub tables: &'a [&'a str],
    /// Every state so far.
    pub history: Vec<&'a Content>,
}

pub fn any_key(random: &mut StdRng, table: &Table) -> Key {
    let spread = if table.key.len() == 1 { 8 } else { 3 };
    let part = |(_, ty): &(String, Type)| match (ty, random.random_range(0..spread)) {
        (Type::Text, at) => {
            Part::Text(["a", "", "a\0", "ab", "0042", "42", "é", "8 bytes!"][at].into())
        }
        (_, at) if table.surrogate => Part::Integer(at as i64 + 1),
        (_, at) => Part::Integer([0, -1, 256, 1, 2, i64::MIN, i64::MAX, 7][at]),
    };
    table.key.iter().map(part).collect()
}

fn any_value(random: &mut StdRng, ty: Type) -> Value {
    let number = random.random_range(0..4);
    match ty {
        _ if random.random_bool(0.15) => Value::Null,
        Type::Text => ["", "1", "x", "NA"][number].into(),
        Type::Float64 => [0.5, 1.0, 2.0, -7.25][number].into(),
        Type::Geometry => point(number as f64, f64::from(random.random_range(0..3))),
        _ => Value::Integer(number as i64),
    }
}

fn assign(row: &mut Row, cells: &[(&str, Value)]) {
    for (name, value) in cells {
        match value {
            Value::Null => row.remove(*name),
            _ => row.insert((*name).to_owned(), value.clone()),
        };
    }
}

fn key_cells<'a>(table: &'a Table, key: &Key) -> Vec<(&'a str, Value)> {
    table.key.iter().map(|(name, _)| name.as_str()).zip(key_values(key)).collect()
}

impl Editor<'_> {
    /// Makes one change, and says what it was.
    pub fn step(&mut self, schema_share: f64) -> String {
        let Some(old) = self.content.values().choose(self.random).cloned() else {
            return self.create_table();
        };
        let mut table = self.content.remove(&old.label.name).unwrap();
        let done = match self.random.random_range(0..10) {
            choice if self.random.random_bool(schema_share) => match choice {
                0 => {
                    self.draft.drop_table(&old.label.name).unwrap();
                    return format!("drop {}", old.label.name);
                }
                1 | 2 => {
                    self.content.insert(old.label.name, table);
                    return self.create_table();
                }
                _ => self.alter(&mut table),
            },
            0..=2 => self.bulk(&old, &mut table),
            _ => self.single(&old, &mut table),
        };
        self.content.insert(table.label.name.clone(), table);
        format!("{}: {done}", old.label.name)
    }

    pub fn create_table(&mut self) -> String {
        let name = *self.tables.choose(self.random).unwrap();
        if self.content.contains_key(name) {
            return String::new();
        }
        let columns = &COLUMNS[..self.random.random_range(2..5)];
        let with = |key: &[(&str, Type)]| fields(&[&columns[..1], key, &columns[1..]].concat());
        let new = match name {
            "integers" => NewTable::natural(name, with(&[("id", Type::Int64)]), &["id"]),
            "texts" => NewTable::natural(name, with(&[("code", Type::Text)]), &["code"]),
            "pairs" => {
                NewTable::natural(name, with(&[("n", Type::Int64), ("t", Type::Text)]), &["t", "n"])
            }
            _ => NewTable::surrogate(name, with(&[]), None),
        };
        let mut table = Table::defined(&self.draft.create_table(new).unwrap());
        let filled = self.bulk(&table.clone(), &mut table);
        self.content.insert(name.to_owned(), table);
        format!("create {name}: {filled}")
    }

    fn alter(&mut self, table: &mut Table) -> String {
        let (free, ty) = *COLUMNS.choose(self.random).unwrap();
        let is_free = !table.columns.contains_key(free);
        let column = table.columns.values().choose(self.random).cloned();
        let alteration = match (self.random.random_range(0..10), column) {
            (0, _) if !self.content.contains_key(free) => Alteration::Rename(free.to_owned()),
            (1 | 2, Some(column)) => Alteration::DropColumn(column.label.name),
            (3 | 4, Some(column)) if is_free && ![ty, column.ty].contains(&Type::Geometry) => {
                Alteration::RenameColumn(column.label.name, free.to_owned())
            }
            (5 | 6, Some(column)) if column.ty != Type::Geometry => {
                let wider = [Type::Int64, Type::Float64, Type::Text].into_iter();
                let wider = wider.filter(|&wider| column.ty.widens_to(wider)).choose(self.random);
                Alteration::Widen(Field::new(column.label.name, wider.unwrap()))
            }
            _ if is_free => Alteration::AddColumn(Field::new(free, ty)),
            _ => return String::new(),
        };
        let altered = self.draft.alter_table(&table.label.name, alteration.clone()).unwrap();
        match &alteration {
            Alteration::Rename(name) => table.label.name = name.clone(),
            Alteration::AddColumn(_) => {
                table.columns.extend(Table::defined(&altered).columns.remove_entry(free))
            }
            Alteration::DropColumn(name) => {
                table.columns.remove(name);
                table.rows.values_mut().for_each(|row| drop(row.remove(name)));
            }
            Alteration::RenameColumn(old, new) => {
                let mut column = table.columns.remove(old).unwrap();
                column.label.name = new.clone();
                table.columns.insert(new.clone(), column);
                for row in table.rows.values_mut() {
                    let value = row.remove(old);
                    row.extend(value.map(|value| (new.clone(), value)));
                }
            }
            Alteration::Widen(Field { name, ty, .. }) => {
                table.columns.get_mut(name).unwrap().ty = *ty;
                let cells = table.rows.values_mut().filter_map(|row| row.get_mut(name));
                cells.for_each(|value| *value = converted(value, *ty));
            }
            _ => unreachable!(),
        }
        format!("{alteration:?}")
    }

    fn single(&mut self, old: &Table, table: &mut Table) -> String {
        let (name, free) = (&old.label.name, any_key(self.random, old));
        let count = self.random.random_range(1..4);
        let columns = old.columns.values().choose_multiple(self.random, count).into_iter();
        let cells: Vec<(&str, Value)> =
            columns.map(|c| (c.label.name.as_str(), any_value(self.random, c.ty))).collect();
        let moved = [key_cells(old, &free), cells.clone()].concat();
        let taken = old.rows.contains_key(&free);
        let key = match (self.random.random_range(0..10), old.rows.keys().choose(self.random)) {
            (0 | 1, Some(key)) => {
                self.draft.delete(name, &key_values(key)).unwrap();
                table.rows.remove(key);
                return format!("delete {key:?}");
            }
            (2, Some(key)) if !old.surrogate && *key != free => {
                assert_eq!(self.draft.update(name, &key_values(key), &moved).is_err(), taken);
                if taken {
                    return String::new();
                }
                let row = table.rows.remove(key).unwrap();
                table.rows.insert(free.clone(), row);
                free
            }
            (3..=7, Some(key)) => {
                self.draft.update(name, &key_values(key), &cells).unwrap();
                key.clone()
            }
            _ if old.surrogate => {
                let key = key_of(&self.draft.insert(name, &cells).unwrap());
                // Twins count apart until they meet.
                let shares_counter =
                    |form: &&Table| form.label.ids.iter().all(|id| old.label.ids.contains(id));
                let mut forms = self
                    .history
                    .iter()
                    .filter_map(|content| old.within(content))
                    .filter(shares_counter);
                assert!(!forms.any(|form| form.rows.contains_key(&key)), "{key:?} is drawn again");
                assert!(!old.rows.contains_key(&key));
                key
            }
            _ => {
                assert_eq!(self.draft.insert(name, &moved).is_err(), taken);
                if taken {
                    return String::new();
                }
                free
            }
        };
        assign(table.rows.entry(key.clone()).or_default(), &cells);
        format!("set {key:?} {cells:?}")
    }

    fn bulk(&mut self, old: &Table, table: &mut Table) -> String {
        let mut keys: Vec<Key> = (0..6).map(|_| any_key(self.random, old)).collect();
        keys.sort();
        keys.dedup();
        keys.shuffle(self.random);
        let columns: Vec<_> =
            old.columns.values().filter(|_| self.random.random_bool(0.7)).collect();
        let keyed = old.key.iter().map(|(name, ty)| Field::new(name, *ty));
        let fields = keyed.chain(columns.iter().map(|c| Field::new(&c.label.name, c.ty))).collect();
        let mut given = Vec::new();
        for key in &keys {
            let cells: Vec<_> = columns
                .iter()
                .map(|c| (c.label.name.as_str(), any_value(self.random, c.ty)))
                .collect();
            assign(table.rows.entry(key.clone()).or_default(), &cells);
            given.push(key_values(key).into_iter().chain(cells.into_iter().map(|c| c.1)).collect());
        }
        let (name, given) = (&old.label.name, rows(fields, &given));
        match self.random.random_range(0..6) {
            0 if !old.rows.is_empty() => {
                self.draft.delete_rows(name, &given).unwrap();
                table.rows.retain(|key, _| !keys.contains(key));
                format!("delete {keys:?}")
            }
            1 => {
                let replaced = self.draft.replace(name, &given, None).unwrap();
                table.rows.retain(|key, _| keys.contains(key));
                let gone = old.rows.keys().filter(|key| !keys.contains(key)).count() as u64;
                assert_eq!((replaced.existing, replaced.deleted), (old.rows.len() as u64, gone));
                format!("replace with {keys:?}")
            }
            _ => {
                self.draft.write(name, &given, Expect::Any).unwrap();
                format!("write {keys:?}")
            }
        }
    }
}
