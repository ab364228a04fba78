//! Finding the edits of a file that has no journal, by comparing every row with what went out.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use arrow::array::{Array, RecordBatch};
use geostrata_core::{Comparison, Database, Draft, Filter, Likeness, TableView, key_text};
use geostrata_formats::{Framing, Layer};
use geostrata_model::rows::in_order;
use geostrata_model::{Crs, Error, ErrorKind, KeyKind, Result, Rows, Table, Token, Value};

use super::pairing::Contents;
use super::reading::Reading;
use super::{Edits, Lacking, Rounding, Source, confirm_deletes, doubts, receipts};
use crate::{Guard, Loss, Progress};

/// What the user has said of a file.
pub(crate) struct Finder<'a> {
    pub db: &'a Database,
    /// The draft that the edits are for, which knows the file's earlier returns.
    pub draft: &'a Draft,
    pub file: &'a Path,
    /// The columns to leave out.
    pub ignored: &'a [String],
    /// What its coordinates are in if it does not say, and else what to reproject them into.
    pub crs: Option<&'a Crs>,
    pub guard: Guard,
    pub lacking: Lacking,
    pub loss: Loss,
    pub framing: &'a Framing,
    /// Whether a new key that differs from a stored one only in its spelling is another row's.
    pub exact_keys: bool,
    pub progress: &'a dyn Progress,
}

/// A row of the file that may have been edited.
struct Suspect {
    /// Its index in the file, or at first in its part of the file.
    number: u64,
    /// A value for each of the table's columns, and then for each added one.
    given: Vec<Value>,
    /// What went out under the same key.
    written: Option<Vec<Value>>,
    /// Whether another row of the file had been found under that key.
    is_repeated: bool,
}

/// A key, and the row that went out with it.
type KeyedRow = (Vec<Value>, Vec<Value>);

/// What comparing the rows of a file, or of a part of it, has found.
#[derive(Default)]
struct Compared {
    rows: u64,
    suspects: Vec<Suspect>,
    /// The highest surrogate id of a row that is exactly as it went out.
    highest_unedited: Option<i64>,
}

impl Finder<'_> {
    /// The edits of a layer, which stands for the rows of `source`.
    pub fn find<'l>(&self, source: &Source<'_>, layer: &'l dyn Layer) -> Result<Edits<'l>> {
        let edits = self.find_unlocated(source, layer).and_then(|edits| {
            self.require_no_nearer_export((source, layer), &edits).map(|()| edits)
        });
        edits.map_err(|error| error.in_file(self.file).in_table(&source.name))
    }

    fn find_unlocated<'l>(&self, source: &Source<'_>, layer: &'l dyn Layer) -> Result<Edits<'l>> {
        let written = source.write_again(self.db, self.file, self.progress)?;
        let written = written.as_ref().map(|written| written.layer.as_ref());
        let reading = Reading::new(self, source, layer, written)?;
        let (went_out, extent) = match written {
            Some(written) => (reading.stage(&source.base, written)?, None),
            None => (source.view(&source.base)?, source.extent),
        };
        let columns = reading.compared_in(went_out.table())?;
        let comparison = went_out.comparison(&columns, extent);
        let mut compared = self.compare(&reading, &comparison)?;
        settle_repeats(&mut compared.suspects, source).map_err(|error| {
            reading.input.locate(error.in_table(&source.table.name), &source.table, self.file)
        })?;
        let (expected, deleted) = match source.knows_rows() {
            true => comparison.missing()?,
            false => Default::default(),
        };

        let export = source.origin().filter(|_| source.is_export);
        let export = export.map(|origin| origin.export.unwrap_or(Token(0)));
        let mut edits = Edits::new(
            (&source.base, &source.table),
            (self.file.to_owned(), export),
            &reading.columns,
            |row| layer.position(row),
        );
        edits.name.clone_from(&source.name);
        edits.is_partial = source.is_export && !source.has_every_row();
        let mut gone = reading.rows_of(&went_out, deleted)?;
        self.follow_known_moves(&edits, &mut compared.suspects, &mut gone)?;
        follow_global_ids(&source.table, &mut compared.suspects, &mut gone);
        let mut contents = Contents::default();
        for (key, row) in gone {
            contents.deleted.push(reading.content(&row));
            edits.list.deleted.push(key);
        }
        let rounding = Rounding::of(&source.extension(self.file));
        let suspects = self.with_rows_outside(source, &reading, compared.suspects, &mut edits)?;
        for (Suspect { number, given, written, .. }, id) in suspects {
            let content = reading.content(&given);
            let Some(mut row) = edits.compare(number, given, written.as_deref(), rounding) else {
                continue;
            };
            if let Some(written) = written {
                contents
                    .replaced
                    .extend(Some(reading.content(&written)).filter(|old| *old != content));
                doubts::respelled_cells(&mut edits, (&row, &written), rounding, self.guard);
            }
            row.id = id;
            contents.given.push(content);
            edits.add(row);
        }

        doubts::respelled_keys(&mut edits, rounding, self.guard);
        if !source.knows_rows() {
            doubts::unlisted_ids(&edits, compared.highest_unedited, self.guard)?;
        }
        if source.is_export && reading.has_key {
            contents.require_ids_kept(&edits, compared.rows as usize, self.guard)?;
        }
        doubts::pair_rows(&mut edits, &contents, source, &reading, self.guard)?;
        if !self.exact_keys && edits.problems.is_empty() {
            doubts::lookalike_keys(&mut edits, self.draft.base())?;
        }
        if rounding == Rounding::Spreadsheet && self.framing.footer.is_none() {
            doubts::added_totals(&mut edits);
        }
        if source.is_export && self.guard == Guard::Stop {
            doubts::require_all_read(&edits, self.framing)?;
        }
        confirm_deletes(edits.list.deleted.len(), expected, self.guard)?;
        reading.convert(&mut edits)?;
        Ok(edits)
    }

    /// A row whose key had changed when the file came back before is still that row, whatever has
    /// been done to it since. It is taken out of the rows that are `gone`.
    fn follow_known_moves(
        &self,
        edits: &Edits<'_>,
        suspects: &mut [Suspect],
        gone: &mut Vec<KeyedRow>,
    ) -> Result<()> {
        let Some(export) = edits.export.filter(|_| !gone.is_empty()) else { return Ok(()) };
        let earlier = receipts::read(self.draft, &edits.base, (Some(export), edits.table.id))?;
        let rows = earlier.iter().flat_map(|(content, _)| &content.edits.rows);
        let moves = HashMap::<_, _>::from_iter(
            rows.filter_map(|row| Some((key_text(&row.key), key_text(row.origin.as_ref()?)))),
        );
        let mut places = HashMap::<_, _>::from_iter(
            gone.iter().enumerate().map(|(place, (key, _))| (key_text(key), place)),
        );
        for row in suspects.iter_mut().filter(|row| row.written.is_none()) {
            let origin = moves.get(&key_text(&edits.table.key_of(&row.given)));
            row.written =
                origin.and_then(|origin| places.remove(origin)).map(|place| gone[place].1.clone());
        }
        gone.retain(|(key, _)| places.contains_key(&key_text(key)));
        Ok(())
    }

    /// Compares the parts of the file on all cores.
    fn compare(&self, reading: &Reading<'_>, comparison: &Comparison<'_>) -> Result<Compared> {
        let rows = reading.input.rows()?;
        self.progress.start(&reading.table.name, rows.estimated_rows());
        let compare_part = |part| {
            let mut found = Compared::default();
            for batch in rows.read(part)? {
                let batch = batch?;
                found.add_batch(reading, comparison, &batch)?;
                self.progress.advance(batch.num_rows() as u64);
            }
            Ok(found)
        };
        let mut all = Compared::default();
        in_order(rows.parts(), compare_part, |part: Compared| {
            let in_file = |row: Suspect| Suspect { number: all.rows + row.number, ..row };
            all.suspects.extend(Vec::from_iter(part.suspects.into_iter().map(in_file)));
            all.rows += part.rows;
            all.highest_unedited = all.highest_unedited.max(part.highest_unedited);
            Ok(())
        })?;
        Ok(all)
    }

    /// Settles the rows of a file that is no export of this table, where the part that it stands
    /// for lacks their key. Each row comes with the id that it keeps, if it is new and that is free.
    fn with_rows_outside(
        &self,
        source: &Source<'_>,
        reading: &Reading<'_>,
        suspects: Vec<Suspect>,
        edits: &mut Edits<'_>,
    ) -> Result<Vec<(Suspect, Option<i64>)>> {
        if source.is_export {
            return Ok(suspects.into_iter().map(|row| (row, None)).collect());
        }
        let table = &source.table;
        let whole: TableView = source.base.table(&table.name)?;
        let key_of = |row: &Suspect| {
            Some(table.key_of(&row.given)).filter(|key| !key.contains(&Value::Null))
        };
        let absent = suspects.iter().filter(|row| row.written.is_none()).filter_map(key_of);
        let filter = Filter { keys: Some(absent.collect()), ..Filter::default() };
        let by_key = |row: Vec<Value>| (key_text(&table.key_of(&row)), reading.only_given(row));
        let outside =
            HashMap::<_, _>::from_iter(whole.scan(&filter)?.values()?.into_iter().map(by_key));
        let shape = table.geometry().map(|column| table.index_of(column.id));
        let mut settled = Vec::new();
        for mut row in suspects {
            let key = key_of(&row).filter(|_| row.written.is_none());
            let mut id = None;
            match key.as_ref().map(|key| (key, outside.get(&key_text(key)))) {
                None => {}
                Some((key, None)) => {
                    if let (KeyKind::Surrogate, [Value::Integer(free)]) = (table.key_kind, &key[..])
                    {
                        id = Some(*free);
                    }
                }
                Some((key, Some(stored))) => {
                    let is_in_place = shape.is_some_and(|shape| {
                        stored[shape] != Value::Null && stored[shape] == row.given[shape]
                    });
                    // An editor numbers a new feature with no regard to the rows that it lacks.
                    let may_be_it = is_in_place
                        || table.key_kind == KeyKind::Natural
                        || source.record.is_some();
                    if row.given.starts_with(stored) || may_be_it && self.guard == Guard::Confirmed
                    {
                        row.written = Some(stored.clone());
                    } else if may_be_it {
                        edits.refuse(doubts::outside(key), Some(row.number));
                        continue;
                    }
                }
            }
            settled.push((row, id));
        }
        Ok(settled)
    }
}

/// A row that has the GlobalID of another that went out is that row, unless the other still has it
/// too. It is taken out of the rows that are `gone`, and any row whose key it took is added to them.
fn follow_global_ids(table: &Table, suspects: &mut [Suspect], gone: &mut Vec<KeyedRow>) {
    let Some(column) = table.global_id().map(|column| table.index_of(column.id)) else { return };
    let id = |row: &[Value]| (row[column] != Value::Null).then(|| row[column].to_string());
    let mut unclaimed = HashMap::new();
    for (key, row) in gone.iter() {
        let mut row = row.clone();
        // A file that has no key column is compared without one.
        table.key.iter().zip(key).for_each(|(&id, part)| row[table.index_of(id)] = part.clone());
        unclaimed.extend(id(&row).map(|id| (id, row)));
    }
    for Suspect { given, written, .. } in suspects.iter() {
        let lost = written.as_ref().filter(|written| written[column] != given[column]);
        unclaimed.extend(lost.and_then(|row| Some((id(row)?, row.clone()))));
    }
    let mut claimed = HashSet::new();
    let mut claims = Vec::new();
    for Suspect { given, .. } in suspects.iter() {
        let (id, row) = id(given).and_then(|id| unclaimed.remove_entry(&id)).unzip();
        claimed.extend(id);
        claims.push(row);
    }
    let is_claimed = |row: &[Value]| id(row).is_some_and(|id| claimed.contains(&id));
    for (Suspect { written, .. }, claim) in suspects.iter_mut().zip(claims) {
        if claim.is_some() || written.as_deref().is_some_and(is_claimed) {
            let displaced = std::mem::replace(written, claim);
            gone.extend(displaced.map(|row| (table.key_of(&row), row)));
        }
    }
    gone.retain(|(_, row)| !is_claimed(row));
}

/// Splitting or copying a feature gives two rows one surrogate id. The one that is unedited keeps
/// it, or else the first, and the others are new. Any other repeated key is an error.
fn settle_repeats(suspects: &mut [Suspect], source: &Source<'_>) -> Result<()> {
    let table = &source.table;
    let key = |row: &Suspect| key_text(&table.key_of(&row.given));
    let mut groups = HashMap::<_, _>::from_iter(
        suspects.iter().filter(|row| row.is_repeated).map(|row| (key(row), Vec::new())),
    );
    if let Some(key) =
        groups.keys().min().filter(|_| table.key_kind == KeyKind::Natural || !source.is_export)
    {
        return Err(Error::new(ErrorKind::DuplicateKey, "two rows have this key").at_key(key));
    }
    for row in suspects.iter_mut().filter(|row| row.written.is_some()) {
        if !groups.is_empty()
            && let Some(group) = groups.get_mut(&key(row))
        {
            group.push(row);
        }
    }
    for mut group in groups.into_values() {
        // If the row that was found first is not among them, it is unedited.
        if group.iter().any(|row| !row.is_repeated) {
            let is_unedited = |row: &&mut Suspect| {
                row.written.as_ref().is_some_and(|it| row.given.starts_with(it))
            };
            group.remove(group.iter().position(is_unedited).unwrap_or(0));
        }
        for row in group {
            row.written = None;
            row.given[table.index_of(table.key[0])] = Value::Null;
        }
    }
    Ok(())
}

impl Compared {
    fn add_batch(
        &mut self,
        reading: &Reading<'_>,
        comparison: &Comparison<'_>,
        batch: &RecordBatch,
    ) -> Result<()> {
        let (likeness, stored) = match reading.has_key {
            true => comparison.compare(batch)?,
            false => (vec![Likeness::Absent; batch.num_rows()], Vec::new()),
        };
        let added = &batch.columns()[reading.compared_count()..];
        for (row, likeness) in likeness.into_iter().enumerate() {
            match likeness {
                Likeness::Same if added.iter().all(|array| array.is_null(row)) => {
                    self.highest_unedited = self.highest_unedited.max(reading.id(batch, row));
                }
                _ => self.suspects.push(Suspect {
                    number: self.rows + row as u64,
                    given: reading.row(batch.columns(), row),
                    written: (likeness != Likeness::Absent).then(|| reading.row(&stored, row)),
                    is_repeated: likeness == Likeness::Repeated,
                }),
            }
        }
        self.rows += batch.num_rows() as u64;
        Ok(())
    }
}

impl Reading<'_> {
    /// The rows of `went_out` that have some keys.
    fn rows_of(&self, went_out: &TableView, keys: Vec<Vec<Value>>) -> Result<Vec<KeyedRow>> {
        let names = self.compared_in(went_out.table())?.into_iter().map(|column| column.field.name);
        let mut names = Vec::from_iter(names);
        if !self.has_key {
            names.extend(self.table.key_names());
        }
        let filter = Filter { keys: Some(keys), columns: Some(names), ..Filter::default() };
        let describe = |mut cells: Vec<Value>| {
            let unwritten_key = cells.split_off(self.compared_count());
            let row = self.spread(cells);
            (if self.has_key { self.table.key_of(&row) } else { unwritten_key }, row)
        };
        Ok(went_out.scan(&filter)?.values()?.into_iter().map(describe).collect())
    }
}
