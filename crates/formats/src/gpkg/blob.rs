//! The header that GeoPackage puts before WKB.

use geostrata_model::geometry::{Kind, ShapeType};
use geostrata_model::{Error, Extent, Result, geometry};

const MAGIC: [u8; 3] = *b"GP\0";
const LITTLE_ENDIAN: u8 = 1;
const XY_ENVELOPE: u8 = 1 << 1;
const EMPTY: u8 = 1 << 4;
const EXTENDED: u8 = 1 << 5;

/// The `srs_id` in a geometry's header, and the WKB after it.
#[inline]
pub(super) fn split(blob: &[u8]) -> Result<(i32, &[u8])> {
    let wrong = |why: &str| {
        Error::invalid(format!("the value is not a GeoPackage geometry: {why}"))
            .with_hint("repair or remove this geometry in the source")
    };
    let Some((&[g, p, version, flags, srs @ ..], rest)) = blob.split_first_chunk::<8>() else {
        return Err(wrong("it is too short"));
    };
    if [g, p, version] != MAGIC {
        return Err(wrong("it does not start with \"GP\" and version 0"));
    }
    if flags & EXTENDED != 0 {
        return Err(wrong("it is in the encoding of a private extension"));
    }
    let envelope = [0, 32, 48, 48, 64].get(usize::from(flags >> 1 & 7));
    let wkb = envelope
        .and_then(|&length| rest.get(length..))
        .ok_or_else(|| wrong("its envelope is damaged"))?;
    Ok((
        if flags & LITTLE_ENDIAN == 0 { i32::from_be_bytes(srs) } else { i32::from_le_bytes(srs) },
        wkb,
    ))
}

/// The WKB for a blob that is only a header which says "empty", as some writers make. It has the
/// type that its column declares.
pub(super) fn empty_wkb(blob: &[u8], declared: u32) -> Option<Vec<u8>> {
    if blob[3] & EMPTY == 0 {
        return None;
    }
    let any = ShapeType { kind: Kind::GeometryCollection, z: false, m: false };
    let (ty, mut wkb) = (ShapeType::from_code(declared).unwrap_or(any), Vec::new());
    ty.write_header(&mut wkb);
    match ty.kind {
        Kind::Point => wkb.extend(f64::NAN.to_le_bytes().repeat(ty.dimensions())),
        _ => wkb.extend(0_u32.to_le_bytes()),
    }
    Some(wkb)
}

/// The extent of a geometry, from its header where that has one; none if it is empty.
pub(super) fn extent(blob: &[u8]) -> Result<Option<Extent>> {
    let (_, wkb) = split(blob)?;
    let (envelope, _) = blob[8..blob.len() - wkb.len()].as_chunks::<8>();
    match envelope.first_chunk().filter(|_| blob[3] & (LITTLE_ENDIAN | EMPTY) == LITTLE_ENDIAN) {
        Some(edges) => {
            let [x0, x1, y0, y1] = edges.map(f64::from_le_bytes);
            Ok(Some(Extent { x0, y0, x1, y1 }))
        }
        None if wkb.is_empty() && blob[3] & EMPTY != 0 => Ok(None),
        None => {
            let mut normal = Vec::new();
            geometry::normalize_into(wkb, &mut normal)?;
            geometry::extent(&normal)
        }
    }
}

/// What a header says of its geometry's place.
#[derive(Clone, Copy)]
pub(super) enum Envelope {
    Empty,
    /// Left out, as it would only repeat a point.
    Omitted,
    Given(Extent),
}

/// Appends a header.
#[inline]
pub(super) fn write_header(srs_id: i32, envelope: Envelope, out: &mut Vec<u8>) {
    let flags = match envelope {
        Envelope::Empty => EMPTY,
        Envelope::Omitted => 0,
        Envelope::Given(_) => XY_ENVELOPE,
    };
    out.extend_from_slice(&MAGIC);
    out.push(LITTLE_ENDIAN | flags);
    out.extend_from_slice(&srs_id.to_le_bytes());
    if let Envelope::Given(Extent { x0, y0, x1, y1 }) = envelope {
        out.extend_from_slice([x0, x1, y0, y1].map(f64::to_le_bytes).as_flattened());
    }
}
