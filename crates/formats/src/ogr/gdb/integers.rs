//! Choosing the field for each column of 64-bit integers. GDAL would make a Double of every one,
//! but subtypes, relationships and ObjectIDs need an Integer, which has 32 bits.

use std::collections::{BTreeSet, HashSet};

use arrow::array::AsArray;
use arrow::compute::{max, min};
use arrow::datatypes::Int64Type;
use geostrata_model::convert::convert;
use geostrata_model::{Domain, KeyKind, Result, Type, constant_of};

use crate::{Output, TableModel};

/// What becomes of the integers of one table.
pub(in crate::ogr) struct Integers {
    /// The lower-case names of the 64-bit columns that become Integer fields.
    pub(in crate::ogr) narrow: HashSet<String>,
    /// The name of the ObjectID field: the surrogate key's, if that can be it.
    pub(in crate::ogr) object_id: String,
    /// The model, in which those columns and their domains have 32 bits.
    pub(in crate::ogr) model: Option<TableModel>,
}

/// Something that has a type. Names are in lower case.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Typed {
    Column(String, String),
    Domain(String),
}

fn column(table: &str, name: &str) -> Typed {
    Typed::Column(table.to_lowercase(), name.to_lowercase())
}

fn domain(name: &str) -> Typed {
    Typed::Domain(name.to_lowercase())
}

fn is_wide(number: &str) -> bool {
    number.parse::<i32>().is_err()
}

fn has_wide_values(domain: &Domain) -> bool {
    let codes = domain.codes.iter().map(|it| &it.code);
    codes.chain(&domain.min).chain(&domain.max).any(|it| is_wide(it))
}

/// For each column, the least and the greatest of its integers and 1.
fn bounds(output: &Output<'_>) -> Result<Vec<(i64, i64)>> {
    let fields = output.rows.fields();
    let mut bounds = vec![(1, 1); fields.len()];
    for part in 0..output.rows.parts() {
        for batch in output.rows.read(part)? {
            let batch = batch?;
            for ((array, field), (least, most)) in
                batch.columns().iter().zip(fields).zip(&mut bounds)
            {
                if field.ty.is_integer() {
                    let array = convert(array, field.ty, Type::Int64)?;
                    let array = array.as_primitive::<Int64Type>();
                    *least = (*least).min(min(array).unwrap_or(1));
                    *most = (*most).max(max(array).unwrap_or(1));
                }
            }
        }
    }
    Ok(bounds)
}

/// The surrogate key, if an ObjectID can have its name and its values.
fn object_id(output: &Output<'_>, bounds: &[(i64, i64)]) -> Option<String> {
    let [key] = &output.record.key[..] else { return None };
    let (least, most) = bounds[output.rows.fields().iter().position(|it| it.is_named(key))?];
    let is_plain = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let fits = least >= 1 && most <= i32::MAX.into();
    (output.record.key_kind == KeyKind::Surrogate && is_plain && fits).then(|| key.clone())
}

/// Adds what a model needs more than 32 bits for to `wide`, and what must have one type to `alike`.
fn survey_model(model: &TableModel, wide: &mut BTreeSet<Typed>, alike: &mut Vec<[Typed; 2]>) {
    let table = &model.table;
    wide.extend(model.domains.iter().filter(|it| has_wide_values(it)).map(|it| domain(&it.name)));
    for it in &table.columns {
        let own = column(&table.name, &it.name);
        let default = it.default.as_deref().and_then(constant_of).map(|it| it.to_string());
        if it.cases.iter().flat_map(|case| &case.default).chain(&default).any(|it| is_wide(it)) {
            wide.insert(own.clone());
        }
        let domains = it.cases.iter().flat_map(|case| &case.domain).chain(&it.domain);
        alike.extend(domains.map(|name| [own.clone(), domain(name)]));
    }
    for it in &table.references {
        let pairs = it.columns.iter().zip(&it.to);
        alike.extend(pairs.map(|(from, to)| [column(&table.name, from), column(&it.table, to)]));
    }
}

/// Decides for each output. A column is narrowed only together with its domains, and with the
/// columns that it refers to or that refer to it.
pub(in crate::ogr) fn plan(outputs: &[Output<'_>]) -> Result<Vec<Integers>> {
    let (mut wide, mut alike, mut object_ids) = (BTreeSet::new(), Vec::new(), Vec::new());
    for output in outputs {
        let bounds = bounds(output)?;
        for (field, &(least, most)) in output.rows.fields().iter().zip(&bounds) {
            if i32::try_from(least).is_err() || i32::try_from(most).is_err() {
                wide.insert(column(&output.record.table, &field.name));
            }
        }
        object_ids.push(object_id(output, &bounds).unwrap_or_else(|| "OBJECTID".to_owned()));
        output.record.model.iter().for_each(|model| survey_model(model, &mut wide, &mut alike));
    }
    while let Some(pair) = alike.iter().find(|[a, b]| wide.contains(a) != wide.contains(b)) {
        wide.extend(pair.iter().cloned());
    }
    let narrows = |ty: Type, what: Typed| ty == Type::Int64 && !wide.contains(&what);
    let integers = |(Output { record, rows }, object_id): (&Output<'_>, String)| {
        let mut model = record.model.as_deref().cloned();
        if let Some(TableModel { table, domains, .. }) = &mut model {
            let columns = table.columns.iter_mut();
            columns
                .filter(|it| narrows(it.ty, column(&record.table, &it.name)))
                .for_each(|it| it.ty = Type::Int32);
            let domains = domains.iter_mut().filter(|it| narrows(it.ty, domain(&it.name)));
            domains.for_each(|it| it.ty = Type::Int32);
        }
        let narrow =
            rows.fields().iter().filter(|it| narrows(it.ty, column(&record.table, &it.name)));
        Integers { narrow: narrow.map(|it| it.name.to_lowercase()).collect(), object_id, model }
    };
    Ok(outputs.iter().zip(object_ids).map(integers).collect())
}
