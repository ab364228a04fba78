//! Parsing the features of a part into batches.

use arrow::array::RecordBatch;
use geostrata_model::convert::Builder;
use geostrata_model::rows::Batches;
use geostrata_model::{Field, Position, Result, Rows, Type, Value};
use serde_json::value::RawValue;

use super::cell::{self, Cell, compact};
use super::document::Features;
use super::layer::{GeoJsonLayer, Member};
use super::object::Object;
use super::shape::{self, Coordinates};
use crate::text::{BATCH_BYTES, batch_rows};

pub(super) struct GeoJsonRows<'a> {
    layer: &'a GeoJsonLayer,
    fields: Vec<Field>,
    /// One for each field.
    members: Vec<Member>,
}

impl<'a> GeoJsonRows<'a> {
    pub(super) fn new(layer: &'a GeoJsonLayer, columns: &[(usize, Type)]) -> Result<Self> {
        let fields = layer.info.requested(columns)?;
        Ok(Self {
            layer,
            fields,
            members: columns.iter().map(|&(index, _)| layer.members[index]).collect(),
        })
    }

    /// Reads on from the feature with the index `*next`, and counts along.
    fn next_batch(
        &self,
        features: &mut Features<'_>,
        next: &mut u64,
    ) -> Result<Option<RecordBatch>> {
        let (limit, most) = (features.at + 4 * BATCH_BYTES, batch_rows(self.fields.len()));
        let mut builders: Vec<Builder> =
            self.fields.iter().map(|field| Builder::new(field.ty, most)).collect();
        let (mut values, mut wkb, mut rows) = (Vec::new(), Vec::new(), 0);
        while rows < most && features.at < limit {
            let Some(feature) = features.next()? else { break };
            self.find_values(&feature, &mut values);
            for ((builder, &member), field) in
                builders.iter_mut().zip(&self.members).zip(&self.fields)
            {
                let pushed = match member {
                    Member::Id => {
                        cell::push(builder, feature.id.unwrap_or(RawValue::NULL), self.layer.loss)
                    }
                    Member::Geometry => self.push_geometry(builder, &feature, &mut wkb),
                    Member::Verbatim(place) => {
                        push_verbatim(builder, &feature, &field.name, values[place])
                    }
                    Member::Property(place) => cell::push(builder, values[place], self.layer.loss),
                };
                pushed.map_err(|error| error.in_column(&field.name))?;
            }
            rows += 1;
            *next += 1;
        }
        let arrays = builders.iter_mut().map(Builder::finish).collect();
        (rows > 0).then(|| Field::batch(&self.fields, arrays, rows)).transpose()
    }

    /// Puts the value of each property at the place of its name.
    fn find_values<'v>(&self, feature: &Object<'v, Coordinates>, values: &mut Vec<&'v RawValue>) {
        values.clear();
        values.resize(self.layer.names.list.len().max(self.layer.members.len()), RawValue::NULL);
        let mut likely = 0;
        for (name, value) in &feature.properties.0 {
            if let Some(place) = self.layer.names.find(name, likely) {
                values[place] = value;
                likely = place + 1;
            }
        }
    }

    fn push_geometry(
        &self,
        builder: &mut Builder,
        feature: &Object<'_, Coordinates>,
        wkb: &mut Vec<u8>,
    ) -> Result<()> {
        let Some(geometry) = feature.shape() else { return builder.push(&Value::Null) };
        wkb.clear();
        shape::read(geometry, self.layer.loss, wkb)?;
        match builder.ty() {
            Type::Geometry => builder.push_bytes(wkb),
            _ => builder.push(&Value::Geometry(wkb.clone())),
        }
    }
}

/// Adds a JSON cell as it was written. The copy beside the properties counts only while the
/// property still has the same value.
fn push_verbatim(
    builder: &mut Builder,
    feature: &Object<'_, Coordinates>,
    name: &str,
    value: &RawValue,
) -> Result<()> {
    let copy =
        feature.verbatim.0.iter().find(|(own, _)| own == name).map(|(_, copy)| Cell::of(copy));
    match copy.transpose()? {
        Some(copy) if compact(copy.text()) == compact(value.get()) => {
            builder.push_text(copy.text())
        }
        _ if value.get() == "null" => builder.push(&Value::Null),
        _ if value.get().contains('\n') => builder.push_text(&compact(value.get())),
        _ => builder.push_text(value.get()),
    }
}

impl Rows for GeoJsonRows<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.layer.parts.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let GeoJsonLayer { source, layout, parts, path, .. } = self.layer;
        let (range, mut next) =
            parts.get(part).map_or((0..0, 0), |part| (part.bytes.clone(), part.rows.start));
        let mut features = Features::new(source.bytes(), *layout, range.clone());
        Ok(source.batches(path, range, move || {
            self.next_batch(&mut features, &mut next)
                .map_err(|error| error.at(Position::Feature(next + 1)))
        }))
    }

    fn estimated_rows(&self) -> u64 {
        self.layer.parts.last().map_or(0, |part| part.rows.end)
    }
}
