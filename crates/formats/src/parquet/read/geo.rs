//! Which columns are geometry: by GeoParquet's metadata, else by Parquet's logical types, else by
//! GeoArrow's extension types.

use arrow::datatypes::{DataType, Field};
use geostrata_model::geometry::{Kind, ShapeType};
use geostrata_model::{Crs, Error, GeometryInfo, Result, hint};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::LogicalType;
use parquet::schema::types::Type as StoredType;
use serde_json::{Value, json};

use crate::Loss;
use crate::parquet::{CORNERS, GEO_KEY};

/// What a file says of one geometry column.
pub(super) struct Geometry {
    /// In lower case: `wkb`, `wkt`, `point` and so on.
    pub encoding: String,
    pub info: GeometryInfo,
    pub crs_assumed: bool,
}

/// A file's GeoParquet metadata, which is null when it has none.
#[derive(Default)]
pub(super) struct Geo<'a> {
    footer: Option<&'a ArrowReaderMetadata>,
    document: Value,
}

pub(super) fn footer_value<'a>(footer: &'a ArrowReaderMetadata, key: &str) -> Option<&'a str> {
    let pairs = footer.metadata().file_metadata().key_value_metadata()?;
    pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
}

impl<'a> Geo<'a> {
    pub fn read(footer: &'a ArrowReaderMetadata) -> Result<Self> {
        let Some(text) = footer_value(footer, GEO_KEY) else {
            return Ok(Self { footer: Some(footer), document: Value::Null });
        };
        let invalid = |what: &str| {
            Error::invalid(format!("its GeoParquet metadata {what}"))
                .with_hint("export the file again")
        };
        let document: Value =
            serde_json::from_str(text).map_err(|cause| invalid("is not JSON").because(cause))?;
        if !document["columns"]
            .as_object()
            .is_some_and(|columns| columns.values().all(Value::is_object))
        {
            return Err(invalid("does not describe its columns"));
        }
        Ok(Self { footer: Some(footer), document })
    }

    pub fn is_primary(&self, name: &str) -> bool {
        self.document["primary_column"] == name
    }

    /// The primary column's name, and the leaves that hold the bounds of its shapes.
    pub fn covering(&self) -> Option<(String, [usize; 4])> {
        let name = self.document["primary_column"].as_str()?;
        let leaves = self.footer?.parquet_schema().columns();
        let [x0, y0, x1, y1] = CORNERS.map(|corner| {
            let path = &self.document["columns"][name]["covering"]["bbox"][corner];
            leaves.iter().position(|leaf| json!(leaf.path().parts()) == *path)
        });
        Some((name.to_owned(), [x0?, y0?, x1?, y1?]))
    }

    /// Whether the column holds nothing but the bounds of a geometry column that is there.
    pub fn is_covering(&self, field: &Field) -> bool {
        let DataType::Struct(members) = field.data_type() else { return false };
        let columns = self.document["columns"].as_object().into_iter().flatten();
        let has = |name: &str| self.footer.is_some_and(|it| it.schema().index_of(name).is_ok());
        let mut present = columns.filter(|(name, _)| has(name));
        present.any(|(_, column)| {
            let is_bound = |member: &str| {
                CORNERS.iter().chain(&["zmin", "zmax"]).any(|corner| {
                    column["covering"]["bbox"][corner] == json!([field.name(), member])
                }) || matches!(member, "zmin" | "zmax")
            };
            column["covering"]["bbox"]["xmin"][0] == **field.name()
                && members.iter().all(|member| is_bound(member.name()))
        })
    }

    /// Describes a column, if it holds geometry.
    pub fn column(
        &self,
        field: &Field,
        stored: Option<&StoredType>,
        loss: Loss,
        notices: &mut Vec<String>,
    ) -> Result<Option<Geometry>> {
        let (name, logical) = (field.name(), stored.and_then(from_logical_type));
        let listed = self.document["columns"].get(name).cloned();
        let Some(column) = listed.or_else(|| logical.clone()).or_else(|| from_extension(field))
        else {
            return Ok(None);
        };
        let entry = |key: &str| column.get(key).or_else(|| logical.as_ref()?.get(key));
        let crs = match entry("crs").map(|crs| self.crs(crs)) {
            None => Some(Crs::crs84()),
            Some(Ok(crs)) => crs,
            Some(Err(error)) if loss == Loss::Refuse => {
                return Err(error.with_hint(hint!(
                    "add " {accept_loss = true} " to read it as unknown, and " {crs}
                    " to name the system"
                )));
            }
            Some(Err(error)) => {
                notices.push(format!(
                    "the coordinate system of column {name} is taken as unknown: {error}"
                ));
                None
            }
        };
        if let Some(epoch) = column["epoch"].as_f64() {
            crate::layer::drop_epoch(epoch, loss)?;
            notices.push(format!("the coordinate epoch of column {name}, {epoch}, is not kept"));
        }
        let edges = entry("edges")
            .and_then(Value::as_str)
            .map(str::to_lowercase)
            .filter(|edges| edges != "planar");
        let encoding = column["encoding"].as_str().unwrap_or("wkb").to_lowercase();
        Ok(Some(Geometry {
            encoding: encoding.trim_start_matches("geoarrow.").to_owned(),
            info: GeometryInfo {
                crs,
                declared: declared(&column).map_or(0, ShapeType::code),
                edges,
            },
            crs_assumed: entry("crs").is_none(),
        }))
    }

    fn crs(&self, crs: &Value) -> Result<Option<Crs>> {
        let Some(text) = crs.as_str().map(str::trim) else {
            return (!crs.is_null()).then(|| Crs::parse(&crs.to_string())).transpose();
        };
        let is_word =
            |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let crs = match text.split_once(':') {
            Some(("srid", "0")) => return Ok(None),
            Some(("srid", code)) => Crs::from_parts(Some(("EPSG", code)), None),
            Some(("projjson", key)) => match self.footer.and_then(|it| footer_value(it, key)) {
                Some(definition) => Crs::parse(definition),
                None => {
                    Err(Error::invalid(format!("the footer lacks the coordinate system {key:?}")))
                }
            },
            Some((authority, code)) if is_word(authority) && is_word(code) => {
                Crs::from_parts(Some((authority, code)), None)
            }
            _ => Crs::parse(text),
        };
        crs.map(Some)
    }
}

/// The one type that the metadata gives for a column's values.
fn declared(column: &Value) -> Option<ShapeType> {
    // Before 1.0 the key was singular, and could hold a string.
    let types = column.get("geometry_types").unwrap_or(&column["geometry_type"]);
    let name = match types.as_array().map(Vec::as_slice) {
        Some([only]) => only.as_str()?,
        _ => types.as_str()?,
    };
    let (kind, dimensions) = name.split_once(' ').unwrap_or((name, ""));
    Some(ShapeType {
        kind: Kind::from_name(kind)?,
        z: dimensions.contains('Z'),
        m: dimensions.contains('M'),
    })
}

/// A logical type, in GeoParquet's words.
fn from_logical_type(stored: &StoredType) -> Option<Value> {
    let (crs, edges) = match stored.get_basic_info().logical_type_ref()? {
        LogicalType::Geometry(geometry) => (&geometry.crs, None),
        LogicalType::Geography(geography) => {
            (&geography.crs, Some(geography.algorithm.unwrap_or_default().to_string()))
        }
        _ => return None,
    };
    let mut column = json!({"edges": edges});
    if let Some(crs) = crs.as_ref().filter(|crs| !crs.is_empty()) {
        column["crs"] = json!(crs);
    }
    Some(column)
}

/// An extension type, in GeoParquet's words. Here no CRS means an unknown one.
fn from_extension(field: &Field) -> Option<Value> {
    let name = field.extension_type_name()?;
    let encoding = name.strip_prefix("geoarrow.").or_else(|| name.strip_prefix("ogc."))?;
    let metadata: Value = field
        .extension_type_metadata()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    (encoding != "box")
        .then(|| json!({"encoding": encoding, "crs": metadata["crs"], "edges": metadata["edges"]}))
}
