//! Keys that differ from stored ones only in case or spacing, and so would double their rows.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::row::{RowConverter, SortField};
use geostrata_core::{Filter, TableView, key_text};
use geostrata_model::rows::in_order;
use geostrata_model::{Result, Rows, Table, Type, Value};
use twox_hash::XxHash3_128;

/// Whether a table's key has text in it.
pub(super) fn may_have_lookalikes(table: &Table) -> bool {
    table.key_columns().iter().any(|column| column.ty == Type::Text)
}

/// For each key, a hash that leaves out the case of its text and the spaces in that.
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
    let fold = |row: usize| {
        bytes.clear();
        bytes.extend(exact.iter().flat_map(|exact| exact.row(row).data()));
        for text in texts.iter().map(|texts| texts.value(row)) {
            match text.is_ascii() {
                true => bytes.extend(
                    text.bytes()
                        .filter(|byte| !byte.is_ascii_whitespace())
                        .map(|byte| byte.to_ascii_lowercase()),
                ),
                false => bytes.extend(text.to_lowercase().replace(char::is_whitespace, "").bytes()),
            }
            bytes.push(0);
        }
        XxHash3_128::oneshot(&bytes)
    };
    Ok((0..keys.first().map_or(0, |array| array.len())).map(fold).collect())
}

/// Finds the keys that a table lacks, but has in another case or with other spaces. Gives the
/// index of each, with the stored key. It reads every stored key, unless none of these is new.
pub(super) fn lookalikes(stored: &TableView, keys: &[ArrayRef]) -> Result<Vec<(usize, String)>> {
    let table = stored.table();
    if !may_have_lookalikes(table) {
        return Ok(Vec::new());
    }
    let scan = stored.scan(&Filter { columns: Some(table.key_names()), ..Filter::default() })?;
    if scan.estimated_rows() == 0 {
        return Ok(Vec::new());
    }
    let types = Vec::from_iter(table.key_columns().iter().map(|column| column.ty));
    let exists = stored.has_keys(keys)?;
    let mut new = HashMap::<u128, Vec<usize>>::new();
    for (row, hash) in folded(keys, &types)?.into_iter().enumerate() {
        if !exists[row] && keys.iter().all(|array| array.is_valid(row)) {
            new.entry(hash).or_default().push(row);
        }
    }
    let search = |part| {
        let mut found = Vec::new();
        for batch in scan.read(part)? {
            let batch = batch?;
            for (row, hash) in folded(batch.columns(), &types)?.iter().enumerate() {
                let key = || key_text(&Value::row(&batch, scan.fields(), row));
                found.extend(new.get(hash).into_iter().flatten().map(|&given| (given, key())));
            }
        }
        Ok(found)
    };
    let mut all = Vec::new();
    in_order(if new.is_empty() { 0 } else { scan.parts() }, search, |found| {
        all.extend(found);
        Ok(())
    })?;
    all.sort();
    all.dedup_by_key(|(row, _)| *row);
    Ok(all)
}
