//! Writing rows as documents, straight from their arrays.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::Array;
use geostrata_access::Session;
use geostrata_core::{Page, RowId, RowIds, Snapshot};
use geostrata_formats::json::{Cells, write_string};
use geostrata_model::{Result, StateId, Table, Value};

use crate::resource::{Resource, capitalized};

/// Writes the documents of one table at one state.
pub(crate) struct Writer {
    resource: Resource,
    ids: RowIds,
    /// The columns outside references, each with what goes before its value.
    plain: Vec<(String, usize)>,
    references: Vec<Nested>,
}

/// A reference, with what goes before each of its values.
struct Nested {
    leaves: Vec<(String, usize)>,
    link: Option<Link>,
}

struct Link {
    /// All that goes before the id.
    start: String,
    parent: Arc<Table>,
    ids: RowIds,
    key: Vec<usize>,
}

fn label(before: &str, name: &str) -> String {
    let mut label = before.to_owned();
    write_string(name, &mut label);
    label + ":"
}

impl Writer {
    pub fn new(session: &Session, at: &Snapshot, resource: Resource) -> Result<Self> {
        let mut references = Vec::new();
        for reference in &resource.shape.references {
            let link = |(parent, key): (&Arc<Table>, Vec<usize>)| {
                let kind = reference.schema.rsplit('_').next().unwrap_or_default();
                let mut start = ",\"link\":{\"rel\":".to_owned();
                write_string(&capitalized(kind.trim_end_matches("Reference")), &mut start);
                start += &format!(",\"href\":\"{}/", Resource::load(session, parent)?.address());
                at.row_ids(parent).map(|ids| Link { start, parent: parent.clone(), ids, key })
            };
            let link = resource.target(&reference.leaves, at.schema()).map(link).transpose()?;
            let mut before = label(",", &reference.name) + "{";
            let leaves = reference.leaves.iter().map(|(name, column)| {
                (label(&std::mem::replace(&mut before, ",".to_owned()), name), *column)
            });
            references.push(Nested { leaves: leaves.collect(), link });
        }
        let plain = resource.names.iter().zip(0..).filter(|&(_, at)| !resource.is_leaf(at));
        let plain = plain.map(|(name, column)| (label(",", name), column)).collect();
        Ok(Self { ids: at.row_ids(&resource.table)?, resource, plain, references })
    }

    /// Appends the documents of a page that has every column, with commas between them.
    pub fn write(&self, session: &Session, page: &Page, out: &mut String) -> Result<()> {
        let (arrays, columns) = (page.batch.columns(), &self.resource.table.columns);
        let cells: Vec<_> = arrays.iter().zip(columns).map(|(a, c)| Cells::new(a, c.ty)).collect();
        let nulls: Vec<_> = arrays.iter().map(|array| array.nulls()).collect();
        let given = |column: usize, row| nulls[column].is_none_or(|nulls| nulls.is_valid(row));
        let (stamps, endings) = endings(session, &page.stamps)?;
        let (start, mut shown) = (out.len(), vec![false; columns.len()]);
        for (row, id) in page.ids(&self.ids).enumerate() {
            out.push_str(if row == 0 { "{\"id\":\"" } else { ",{\"id\":\"" });
            write_id(id, out);
            out.push('"');
            for Nested { leaves, link } in &self.references {
                if !leaves.iter().all(|&(_, column)| given(column, row)) {
                    continue;
                }
                for (label, column) in leaves {
                    out.push_str(label);
                    cells[*column].write(row, out)?;
                    shown[*column] = true;
                }
                if let Some(Link { start, parent, ids, key }) = link {
                    let value = |&at: &usize| Value::at(&arrays[at], columns[at].ty, row);
                    out.push_str(start);
                    write_id(ids.of(parent, &key.iter().map(value).collect::<Vec<_>>())?, out);
                    out.push_str("\"}");
                }
                out.push('}');
            }
            for (label, column) in self.plain.iter().filter(|(_, column)| given(*column, row)) {
                out.push_str(label);
                cells[*column].write(row, out)?;
            }
            // A value of a reference that is not whole would otherwise be lost.
            for &(_, column) in self.references.iter().flat_map(|nested| &nested.leaves) {
                if given(column, row) && !std::mem::replace(&mut shown[column], true) {
                    out.push_str(&label(",", &self.resource.names[column]));
                    cells[column].write(row, out)?;
                }
            }
            shown.fill(false);
            out.push_str(&endings[stamps.partition_point(|&stamp| stamp < page.stamps[row])]);
            if row == 7 {
                // The first rows tell about how long the rest are.
                out.reserve(((out.len() - start) * page.stamps.len() / 7).min(4 << 20));
            }
        }
        Ok(())
    }
}

/// The distinct stamps in order, and how the documents with each of them end.
fn endings(session: &Session, stamps: &[StateId]) -> Result<(Vec<StateId>, Vec<String>)> {
    let mut stamps = stamps.to_vec();
    stamps.sort_unstable();
    stamps.dedup();
    let ending =
        |(stamp, moment)| format!(",\"_etag\":\"{stamp}\",\"_lastModifiedDate\":\"{moment}\"}}");
    let endings = stamps.iter().zip(session.moments(&stamps)?).map(ending).collect();
    Ok((stamps, endings))
}

fn write_id(id: RowId, out: &mut String) {
    let _ = write!(out, "{id}");
}

impl Resource {
    /// Appends a key as a flat object, whose names work as filters.
    pub fn write_key(&self, key: &[Value], out: &mut String) -> Result<()> {
        for (index, (column, value)) in self.key().zip(key).enumerate() {
            let ty = self.table.columns[column].ty;
            out.push_str(&label(if index == 0 { "{" } else { "," }, &self.names[column]));
            Cells::new(&Value::array(std::slice::from_ref(value), ty)?, ty).write(0, out)?;
        }
        out.push('}');
        Ok(())
    }
}
