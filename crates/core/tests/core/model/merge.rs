//! A three-way merge of whole copies, written from the rules and sharing nothing with the store's.

use std::collections::{BTreeMap, BTreeSet};

use geostrata_core::{By, ConflictKind, MergeOptions, Renumbering, Side};

use super::content::{
    Column, Content, Key, Label, Part, Row, Table, changed_keys, converted, same, same_rows,
};

/// Something as the ancestor, the edit and the target have it.
type Three<'a, T> = [Option<&'a T>; 3];

#[derive(Clone, Debug)]
pub struct Conflict {
    pub kind: ConflictKind,
    pub table: String,
    pub key: Option<Key>,
    /// What is still to be decided: a column or the whole, and the subject to store the side under.
    pub open: Vec<(Option<String>, String)>,
}

/// The model leaves the result to the store: two things claim one name, one has become two, or
/// three copies are not enough to tell which row is which.
pub struct Unspecified;

pub struct Merge<'a> {
    pub options: MergeOptions,
    pub resolutions: &'a BTreeMap<String, Side>,
    /// The new keys that the store chose.
    pub renumbered: &'a [Renumbering],
    /// The surrogate keys whose rows depend on their history, which the tests of identity follow.
    pub returned: &'a BTreeSet<Key>,
    pub conflicts: Vec<Conflict>,
    pub collisions: usize,
}

/// Groups the forms of each thing. Two that were added apart are one if they `unite`.
fn align<'a, T>(
    sides: [Vec<&'a T>; 3],
    label: fn(&T) -> &Label,
    unite: fn(&T, &T) -> bool,
) -> Result<Vec<Three<'a, T>>, Unspecified> {
    let mut groups: Vec<Three<'a, T>> = Vec::new();
    for (side, items) in sides.into_iter().enumerate() {
        for item in items {
            let mut found = groups
                .iter_mut()
                .filter(|group| group.iter().flatten().any(|other| label(other).is(label(item))));
            match (found.next(), found.next()) {
                (None, _) => groups.push(std::array::from_fn(|at| (at == side).then_some(item))),
                (Some(group), None) if group[side].is_none() => group[side] = Some(item),
                _ => return Err(Unspecified),
            }
        }
    }
    for index in 0..groups.len() {
        let [None, Some(added), None] = groups[index] else { continue };
        let twin = groups.iter().position(|group| {
            matches!(group, [None, None, Some(other)] if label(other).name == label(added).name && unite(added, other))
        });
        if let Some(twin) = twin {
            groups[twin][1] = groups[index][1].take();
        }
    }
    groups.retain(|group| group[1].is_some() || group[2].is_some());
    Ok(groups)
}

/// One column of the result, and for each side the table and name to read its cells from.
struct Source {
    column: Column,
    from: [(usize, Option<String>); 3],
}

impl Merge<'_> {
    pub fn run(&mut self, sides: [&Content; 3]) -> Result<Content, Unspecified> {
        let unite = |a: &Table, b: &Table| (a.surrogate, &a.key) == (b.surrogate, &b.key);
        let mut merged = Content::new();
        for tables in align(sides.map(|side| side.values().collect()), |t| &t.label, unite)? {
            let table = match tables {
                [Some(then), None, Some(left)] | [Some(then), Some(left), None] => {
                    let survivor = if tables[1].is_some() { Side::Edit } else { Side::Target };
                    let kept = (then != left).then(|| self.schema_conflict(survivor));
                    kept.and_then(|kept| tables[kept as usize]).cloned()
                }
                _ => Some(self.table(tables)?),
            };
            if table.and_then(|table| merged.insert(table.label.name.clone(), table)).is_some() {
                return Err(Unspecified);
            }
        }
        Ok(merged)
    }

    fn schema_conflict(&mut self, stand_in: Side) -> Side {
        let open = Vec::from_iter(self.options.favor.is_none().then(Default::default));
        let (kind, table) = (ConflictKind::Schema, String::new());
        self.conflicts.push(Conflict { kind, table, key: None, open });
        self.options.favor.unwrap_or(stand_in)
    }

    fn label(&mut self, labels: Three<'_, Label>) -> Result<Label, Unspecified> {
        let names @ [then, ours, theirs] = labels.map(|label| label.map(|label| &label.name));
        let name = match () {
            () if ours == then || ours == theirs => theirs,
            () if theirs == then => ours,
            () => names[self.schema_conflict(Side::Target) as usize],
        };
        let ids = labels.iter().rev().flatten().flat_map(|label| label.ids.clone()).collect();
        Ok(Label { name: name.ok_or(Unspecified)?.clone(), ids })
    }

    fn columns(&mut self, tables: Three<'_, Table>) -> Result<Vec<Source>, Unspecified> {
        let unite = |a: &Column, b: &Column| a.ty == b.ty || a.ty.is_integer() && b.ty.is_integer();
        let sides = tables.map(|table| table.iter().flat_map(|t| t.columns.values()).collect());
        let mut sources: Vec<Source> = Vec::new();
        for columns in align(sides, |column| &column.label, unite)? {
            let mut from = [0, 1, 2];
            if let [Some(then), None, Some(left)] | [Some(then), Some(left), None] = columns {
                let survivor = if columns[1].is_some() { Side::Edit } else { Side::Target };
                let (old, new) = (tables[0].unwrap(), tables[survivor as usize].unwrap());
                let written = new.rows.iter().any(|(key, row)| {
                    let before = old.rows.get(key).and_then(|row| row.get(&then.label.name));
                    !same(before, row.get(&left.label.name))
                });
                if then == left && !written {
                    continue;
                }
                let kept = self.schema_conflict(survivor) as usize;
                if columns[kept].is_none() {
                    continue;
                }
                from = from.map(|side| if side == kept { side } else { 0 });
            }
            let columns = from.map(|side| columns[side]);
            let types = columns.map(|column| column.map(|column| column.ty));
            // A column gets narrower only where the other side has left it and every row alone.
            let idle = |side: usize| {
                let (Some(then), Some(now)) = (tables[0], tables[side]) else { return false };
                let then = now.rows_in(&Content::from([(String::new(), then.clone())]));
                from == [0, 1, 2]
                    && types[side] == types[0]
                    && changed_keys(&then, &now.rows).is_empty()
            };
            let widest =
                types.into_iter().flatten().reduce(|a, b| if a.widens_to(b) { b } else { a });
            let ty = match types {
                [Some(then), Some(ours), _] if ours != then && idle(2) => ours,
                [Some(_), _, Some(theirs)] if idle(1) => theirs,
                _ => widest.unwrap(),
            };
            let label = self.label(columns.map(|column| column.map(|column| &column.label)))?;
            if sources.iter().any(|other| other.column.label.name == label.name) {
                return Err(Unspecified);
            }
            let from = [0, 1, 2].map(|at| (from[at], columns[at].map(|c| c.label.name.clone())));
            sources.push(Source { column: Column { label, ty }, from });
        }
        Ok(sources)
    }

    fn table(&mut self, tables: Three<'_, Table>) -> Result<Table, Unspecified> {
        let sources = self.columns(tables)?;
        let mut table = Table {
            label: self.label(tables.map(|table| table.map(|table| &table.label)))?,
            columns: sources
                .iter()
                .map(|s| (s.column.label.name.clone(), s.column.clone()))
                .collect(),
            rows: BTreeMap::new(),
            ..tables[1].or(tables[2]).unwrap().clone()
        };
        // A resolution is about the rows as their sides have them, whatever has been undone.
        let own = [tables[1], tables[2]].map(|side| {
            table.rows_in(&side.into_iter().map(|side| (String::new(), side.clone())).collect())
        });
        let keys: BTreeSet<&Key> = tables.iter().flatten().flat_map(|t| t.rows.keys()).collect();
        for key in keys {
            let stored = tables.map(|table| table.and_then(|table| table.rows.get(key)));
            let read = |side: usize| {
                let cell = |Source { column, from }: &Source| {
                    let value = stored[from[side].0]?.get(from[side].1.as_ref()?)?;
                    Some((column.label.name.clone(), value.clone()))
                };
                stored[side].map(|_| sources.iter().filter_map(cell).collect::<Row>())
            };
            let rows = [0, 1, 2].map(read);
            if let (true, [then, Some(ours), Some(theirs)]) =
                (table.surrogate && self.returned.contains(key), &rows)
                && then
                    .as_ref()
                    .is_none_or(|then| !same_rows(then, ours) && !same_rows(then, theirs))
            {
                return Err(Unspecified);
            }
            // A side that lacks a column has no opinion of it.
            let shared = |name: &String| {
                let source = sources.iter().find(|s| s.column.label.name == *name).unwrap();
                source.from[1].1.is_some() && source.from[2].1.is_some()
            };
            let clashing = |name: &String| {
                let [then, ours, theirs] = rows.each_ref().map(|row| row.as_ref()?.get(name));
                let both = rows[0].is_none() || !same(then, ours) && !same(then, theirs);
                both && !same(ours, theirs) && shared(name)
            };
            let clashes: Vec<String> =
                table.columns.keys().filter(|n| clashing(n)).cloned().collect();
            if let (true, [None, Some(ours), Some(theirs)]) =
                (table.surrogate && !clashes.is_empty(), &rows)
            {
                self.collisions += 1;
                let moved = self.renumbered.iter().find(|moved| {
                    table.label.ids.contains(&moved.table.0) && *key == [Part::Integer(moved.old)]
                });
                let new = moved.map_or(-(self.collisions as i64), |moved| moved.new);
                table.rows.extend([
                    (key.clone(), theirs.clone()),
                    (vec![Part::Integer(new)], ours.clone()),
                ]);
            } else if let Some(row) =
                self.row(&table, key, rows, [&own[0], &own[1]].map(|rows| rows.get(key)), &clashes)
            {
                table.rows.insert(key.clone(), row);
            }
        }
        for (name, value) in table.rows.values_mut().flatten() {
            *value = converted(value, table.columns[name].ty);
        }
        Ok(table)
    }

    fn row(
        &mut self,
        table: &Table,
        key: &Key,
        rows: [Option<Row>; 3],
        own: [Option<&Row>; 2],
        clashes: &[String],
    ) -> Option<Row> {
        let equal = |a: &Option<Row>, b: &Option<Row>| match (a, b) {
            (Some(a), Some(b)) => same_rows(a, b),
            _ => a.is_none() == b.is_none(),
        };
        let [then, ours, theirs] = &rows;
        if equal(then, ours) || equal(ours, theirs) {
            return theirs.clone();
        } else if equal(then, theirs) {
            return ours.clone();
        }
        let kind = match &rows {
            [None, ..] => ConflictKind::InsertInsert,
            [_, None, _] => ConflictKind::DeleteUpdate,
            [_, _, None] => ConflictKind::UpdateDelete,
            _ => ConflictKind::UpdateUpdate,
        };
        let id = |name: &String| table.columns[name].label.ids[0];
        let spell =
            |row: &Row| row.iter().map(|(n, v)| (id(n), v.to_string())).collect::<BTreeMap<_, _>>();
        let subject = format!("{} {key:?} {:?}", table.label.ids[0], own.map(|row| row.map(spell)));
        let mut open = Vec::new();
        let mut decide = |column: Option<&String>| {
            let subject =
                format!("{subject}{}", column.map_or(String::new(), |name| id(name).to_string()));
            let kept = self.resolutions.get(&subject).copied().or(self.options.favor);
            open.extend(kept.is_none().then(|| (column.cloned(), subject)));
            kept.unwrap_or(Side::Edit) as usize
        };
        let disputed = kind != ConflictKind::InsertInsert || !clashes.is_empty();
        let as_whole = self.options.by == By::Object || self.resolutions.contains_key(&subject);
        let row = if ours.is_none() || theirs.is_none() || as_whole && disputed {
            rows[decide(None)].clone()
        } else {
            let kept: BTreeMap<&String, usize> =
                clashes.iter().map(|n| (n, decide(Some(n)))).collect();
            let cell = |name: &String| {
                let cells = rows.each_ref().map(|row| row.as_ref()?.get(name));
                let side =
                    kept.get(name).copied().unwrap_or(if same(cells[0], cells[1]) { 2 } else { 1 });
                Some((name.clone(), cells[side]?.clone()))
            };
            let undone = then.is_none() && disputed && kept.values().all(|&side| side == 0);
            (!undone).then(|| table.columns.keys().filter_map(cell).collect())
        };
        self.conflicts.push(Conflict {
            kind,
            table: table.label.name.clone(),
            key: Some(key.clone()),
            open,
        });
        row
    }
}
