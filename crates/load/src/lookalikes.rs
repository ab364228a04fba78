//! Keys that differ from others only in their spelling, and so would double their rows.
//!
//! People and spreadsheets change a key's case, spaces, dashes and accents' encoding, drop the zeros
//! of what looks like a number, and rewrite what looks like a date.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::row::{RowConverter, SortField};
use geostrata_core::{Filter, TableView, key_text};
use geostrata_model::rows::in_order;
use geostrata_model::{Result, Rows, Table, Type, Value};
use twox_hash::XxHash3_128;
use unicode_normalization::UnicodeNormalization;

/// A key that is spelled almost like another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lookalike {
    /// Its index among the given keys.
    pub row: usize,
    /// Whether the other is an earlier one of the given keys, and not a stored one.
    pub is_in_file: bool,
    pub other: String,
}

impl Lookalike {
    /// What is wrong with it, for a key of `table`.
    pub fn problem(&self, table: &str) -> String {
        let place = if self.is_in_file { "the same file" } else { table };
        format!("the key differs only in its spelling from {:?} in {place}", self.other)
    }
}

/// Whether a table's key has text in it.
pub(crate) fn may_have_lookalikes(table: &Table) -> bool {
    table.key_columns().iter().any(|column| column.ty == Type::Text)
}

/// Appends a text in lower case, without spaces or invisible characters, and with plain hyphens.
fn fold_letters(text: &str, folded: &mut String) {
    if text.is_ascii() {
        let visible = text.bytes().filter(|byte| !byte.is_ascii_whitespace());
        return folded.extend(visible.map(|byte| char::from(byte.to_ascii_lowercase())));
    }
    for letter in text.nfkc().flat_map(char::to_lowercase) {
        match letter {
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {}
            '\u{2010}'..='\u{2015}' | '\u{2212}' => folded.push('-'),
            _ if letter.is_whitespace() => {}
            _ => folded.push(letter),
        }
    }
}

/// The one spelling of a text that a spreadsheet takes for a number or a date, if it has another.
fn as_spreadsheet_reads(text: &str) -> Option<String> {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    if !text.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if is_digits(whole) && is_digits(fraction) {
        let short = [whole.trim_start_matches('0'), fraction.trim_end_matches('0')];
        let is_short = short == [whole, fraction];
        return (!is_short).then(|| short.join(".").trim_end_matches('.').to_owned());
    }
    let separator = text.chars().find(|letter| "-/.".contains(*letter))?;
    let mut parts = text.split(separator).map(|part| part.parse::<u16>().ok());
    let numbers = [parts.next()??, parts.next()??, parts.next()??];
    let (year, month, day) = match (separator, numbers) {
        _ if parts.next().is_some() => return None,
        ('-', [year @ 32..100, month, day]) => (1900 + year, month, day),
        ('-', [year, month, day]) | ('/', [month, day, year]) | ('.', [day, month, year]) => {
            (year, month, day)
        }
        _ => return None,
    };
    let is_date = year >= 1900 && (1..=12).contains(&month) && (1..=31).contains(&day);
    is_date.then(|| format!("{year}-{month}-{day}"))
}

/// For each key, a hash that leaves out the spelling of its text.
fn folded(keys: &[ArrayRef], types: &[Type]) -> Result<Vec<u128>> {
    let of_type =
        |is_text| keys.iter().zip(types).filter(move |(_, ty)| (**ty == Type::Text) == is_text);
    let texts = Vec::from_iter(of_type(true).map(|(array, _)| array.as_string::<i32>()));
    let others = Vec::from_iter(of_type(false).map(|(array, _)| array.clone()));
    let sorts = others.iter().map(|array| SortField::new(array.data_type().clone()));
    let exact =
        (!others.is_empty()).then(|| RowConverter::new(sorts.collect())?.convert_columns(&others));
    let exact = exact.transpose()?;
    let mut bytes = Vec::new();
    let mut letters = String::new();
    let fold = |row: usize| {
        bytes.clear();
        bytes.extend(exact.iter().flat_map(|exact| exact.row(row).data()));
        for text in texts.iter().map(|texts| texts.value(row)) {
            letters.clear();
            fold_letters(text, &mut letters);
            bytes.extend(as_spreadsheet_reads(&letters).as_ref().unwrap_or(&letters).as_bytes());
            bytes.push(0);
        }
        XxHash3_128::oneshot(&bytes)
    };
    Ok((0..keys.first().map_or(0, |array| array.len())).map(fold).collect())
}

fn key_types(table: &Table) -> Vec<Type> {
    table.key_columns().iter().map(|column| column.ty).collect()
}

fn key_at(keys: &[ArrayRef], types: &[Type], row: usize) -> String {
    let cells = keys.iter().zip(types).map(|(array, &ty)| Value::at(array, ty, row));
    key_text(&Vec::from_iter(cells))
}

/// The first of the `new` keys of a table that is one of the `old` ones in another spelling, as the
/// old key and the new.
pub(crate) fn first_respelled(
    table: &Table,
    old: &[ArrayRef],
    new: &[ArrayRef],
) -> Result<Option<(String, String)>> {
    let types = key_types(table);
    let rows = HashMap::<u128, usize>::from_iter(folded(old, &types)?.into_iter().zip(0..));
    let pair = |(row, hash): (usize, &u128)| {
        Some((key_at(old, &types, *rows.get(hash)?), key_at(new, &types, row)))
    };
    Ok(folded(new, &types)?.iter().enumerate().find_map(pair))
}

/// Finds the keys that a table lacks, but that it or the given keys have in another spelling. It
/// reads every stored key, unless none of these is new.
pub(crate) fn lookalikes(stored: &TableView, keys: &[ArrayRef]) -> Result<Vec<Lookalike>> {
    let table = stored.table();
    if !may_have_lookalikes(table) {
        return Ok(Vec::new());
    }
    let types = key_types(table);
    let exists = stored.has_keys(keys)?;
    if !exists.contains(&false) {
        return Ok(Vec::new());
    }
    let mut new = HashMap::<u128, Vec<usize>>::new();
    for (row, hash) in folded(keys, &types)?.into_iter().enumerate() {
        if !exists[row] && keys.iter().all(|array| array.is_valid(row)) {
            new.entry(hash).or_default().push(row);
        }
    }
    let mut all = Vec::new();
    for rows in new.values().filter(|rows| rows.len() > 1) {
        // A spreadsheet would have respelled both of `1.1` and `1.10`, so in one file they are two.
        // So are `WMS` and `W MS`, by which laboratories tell two spikes of a sample apart.
        let mut firsts = HashMap::<String, String>::new();
        for &row in rows {
            let key = key_at(keys, &types, row);
            let mut letters = String::new();
            for word in key.split_whitespace() {
                fold_letters(word, &mut letters);
                letters.push(' ');
            }
            let first = firsts.entry(letters).or_insert_with(|| key.clone());
            all.extend((*first != key).then(|| Lookalike {
                row,
                is_in_file: true,
                other: first.clone(),
            }));
        }
    }
    let scan = stored.scan(&Filter { columns: Some(table.key_names()), ..Filter::default() })?;
    let search = |part| {
        let mut found = Vec::new();
        for batch in scan.read(part)? {
            let batch = batch?;
            for (index, hash) in folded(batch.columns(), &types)?.iter().enumerate() {
                found.extend(new.get(hash).into_iter().flatten().map(|&row| Lookalike {
                    row,
                    is_in_file: false,
                    other: key_at(batch.columns(), &types, index),
                }));
            }
        }
        Ok(found)
    };
    in_order(if new.is_empty() { 0 } else { scan.parts() }, search, |found| {
        all.extend(found);
        Ok(())
    })?;
    all.sort();
    all.dedup_by_key(|found| found.row);
    Ok(all)
}
