//! Columns as the query engine knows them.
//!
//! Inside a query every name is in lower case, and what an Arrow type cannot say of a column (that
//! it is JSON, or geometry in some coordinate system) is in its metadata.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use geostrata_model::{Field, Type, folded};

const KEY: &str = "geostrata:field";

pub(crate) fn to_arrow(field: &Field) -> ArrowField {
    let plain = ArrowField::new(folded(&field.name), field.ty.arrow(), true);
    if !matches!(field.ty, Type::Geometry | Type::Json | Type::Uuid) {
        return plain;
    }
    let nameless = Field { name: String::new(), provisional: false, ..field.clone() };
    let text = serde_json::to_string(&nameless).expect("a field is JSON");
    plain.with_metadata(HashMap::from([(KEY.to_owned(), text)]))
}

pub(crate) fn schema<'a>(fields: impl IntoIterator<Item = &'a Field>) -> SchemaRef {
    Arc::new(Schema::new(fields.into_iter().map(to_arrow).collect::<Vec<_>>()))
}

/// What [`to_arrow`] noted of a field, unless a cast has changed its type since. It has no name.
pub(crate) fn noted(field: &ArrowField) -> Option<Field> {
    let noted: Field = serde_json::from_str(field.metadata().get(KEY)?).ok()?;
    (noted.ty.arrow() == *field.data_type()).then_some(noted)
}
