//! A layer of a vector tile, while it is being filled.

use geostrata_model::Value;
use geozero::mvt::tile::{self, Feature, GeomType};
use geozero::mvt::{TagsBuilder, TileValue};

use super::frame::SIDE;

pub(super) struct Layer {
    name: &'static str,
    features: Vec<Feature>,
    tags: TagsBuilder,
}

impl Layer {
    pub fn new(name: &'static str) -> Self {
        Self { name, features: Vec::new(), tags: TagsBuilder::new() }
    }

    /// What a feature lists to have a property.
    pub fn tag(&mut self, name: &str, value: Value) -> [u32; 2] {
        let value = match value {
            Value::Boolean(value) => TileValue::Bool(value),
            Value::Integer(value) => TileValue::Sint(value),
            Value::Float(value) => TileValue::Double(value),
            Value::Text(value) => TileValue::Str(value),
            other => TileValue::Str(other.to_string()),
        };
        self.tags.insert_ref(name, value).into()
    }

    pub fn add(&mut self, ty: GeomType, geometry: Vec<u32>, tags: Vec<u32>) {
        self.features.push(Feature { id: None, tags, r#type: Some(ty.into()), geometry });
    }

    /// None if it has no feature.
    pub fn finish(self) -> Option<tile::Layer> {
        let (keys, values) = self.tags.into_tags();
        (!self.features.is_empty()).then(|| tile::Layer {
            version: 2,
            name: self.name.to_owned(),
            features: self.features,
            keys,
            values: values.into_iter().map(Into::into).collect(),
            extent: Some(SIDE as u32),
        })
    }
}
