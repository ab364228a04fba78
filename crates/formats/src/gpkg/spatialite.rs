//! SpatiaLite's geometry blobs and its own tables.

use geostrata_model::geometry::{Kind, ShapeType};
use geostrata_model::{Error, Result};

use crate::binary::put_count;

const BOUNDS_END: u8 = 0x7c;
const MEMBER_START: u8 = 0x69;
const END: u8 = 0xfe;
/// In the byte order, this bit marks a "TinyPoint", which has no bounds and a type of one byte.
const TINY_POINT: u8 = 0x80;
/// Added to the type of a line or polygon whose inner points are 32-bit offsets.
const COMPRESSED: u32 = 1_000_000;

/// The starts of the names of the tables and views that SpatiaLite makes for itself.
const OWN_PREFIXES: &[&str] = &[
    "geometry_columns_",
    "geom_cols_ref_sys",
    "views_geometry_columns",
    "virts_geometry_columns",
    "spatial_ref_sys_",
    "spatialite_history",
    "sql_statements_log",
    "vector_layers",
    "vector_coverages",
    "raster_coverages",
    "iso_metadata",
    "rl2map_configurations",
    "wms_get",
    "wms_settings",
    "wms_ref_sys",
    "se_external_graphics",
    "se_fonts",
    "se_raster_style",
    "se_vector_style",
];
const OWN_NAMES: &[&str] = &[
    "data_licenses",
    "elementarygeometries",
    "knn",
    "knn2",
    "networks",
    "spatialindex",
    "stored_procedures",
    "stored_variables",
    "topologies",
];

/// Whether SpatiaLite keeps its own affairs under this name, which is in lower case.
pub(super) fn is_own_table(name: &str) -> bool {
    OWN_NAMES.contains(&name) || OWN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// The SRID of a geometry blob, and the geometry as WKB.
pub(super) fn decode(blob: &[u8]) -> Result<(i32, Vec<u8>)> {
    let decoded = || {
        let [0, order @ (0 | 1 | 0x80 | 0x81), rest @ .., END] = blob else { return None };
        let mut input = Input { rest, is_big_endian: order & 1 == 0, wkb: Vec::new() };
        let srid = i32::from_le_bytes(input.take()?);
        let code = if order & TINY_POINT == 0 {
            input.take::<32>()?;
            input.expect(BOUNDS_END)?;
            u32::from_le_bytes(input.take()?)
        } else {
            let [dimensions] = input.take()?;
            u32::from(dimensions).checked_sub(1)? * 1000 + Kind::Point as u32
        };
        input.geometry(code)?;
        input.rest.is_empty().then_some((srid, input.wkb))
    };
    decoded().ok_or_else(|| {
        Error::invalid("the value is not a SpatiaLite geometry")
            .with_hint("repair or remove this geometry in the source")
    })
}

struct Input<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    wkb: Vec<u8>,
}

impl Input<'_> {
    /// The next number's bytes, in little-endian order.
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let mut bytes: [u8; N] = self.rest.split_off(..N)?.try_into().ok()?;
        if self.is_big_endian {
            bytes.reverse();
        }
        Some(bytes)
    }

    fn expect(&mut self, marker: u8) -> Option<()> {
        (self.take()? == [marker]).then_some(())
    }

    /// Copies a count to the WKB.
    fn count(&mut self) -> Option<usize> {
        let count = u32::from_le_bytes(self.take()?) as usize;
        put_count(count, &mut self.wkb);
        Some(count)
    }

    fn geometry(&mut self, code: u32) -> Option<()> {
        let ty = ShapeType::from_code(code % COMPRESSED)?;
        if !(Kind::MultiPoint..=Kind::GeometryCollection).contains(&ty.kind) {
            return self.single(code);
        }
        ty.write_header(&mut self.wkb);
        (0..self.count()?).try_for_each(|_| {
            self.expect(MEMBER_START)?;
            let code = u32::from_le_bytes(self.take()?);
            self.single(code)
        })
    }

    /// Copies a point, line or polygon. SpatiaLite's collections hold nothing else.
    fn single(&mut self, code: u32) -> Option<()> {
        let ty = ShapeType::from_code(code % COMPRESSED)?;
        ty.write_header(&mut self.wkb);
        let runs = match ty.kind {
            Kind::Point => return self.points(1, ty, code),
            Kind::LineString => 1,
            Kind::Polygon => self.count()?,
            _ => return None,
        };
        (0..runs).try_for_each(|_| {
            let count = self.count()?;
            self.points(count, ty, code)
        })
    }

    fn points(&mut self, count: usize, ty: ShapeType, code: u32) -> Option<()> {
        let mut point = [0.0; 4];
        for index in 0..count {
            let is_offset = code >= COMPRESSED && index > 0 && index + 1 < count;
            for (axis, number) in point.iter_mut().enumerate().take(ty.dimensions()) {
                // A measure is never compressed.
                *number = if is_offset && axis < 2 + usize::from(ty.z) {
                    *number + f64::from(f32::from_le_bytes(self.take()?))
                } else {
                    f64::from_le_bytes(self.take()?)
                };
                self.wkb.extend(number.to_le_bytes());
            }
        }
        Some(())
    }
}
