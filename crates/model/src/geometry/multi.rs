//! The two spellings of a shape with one part: by itself, and as a multi geometry.

use super::{Kind, Shape, ShapeType};

/// The header of a normalized collection, and its number of members.
const COLLECTION_START: usize = 9;

impl Kind {
    /// The kind that holds several points, lines or polygons; none for any other kind.
    pub fn multi(self) -> Option<Self> {
        match self {
            Self::Point => Some(Self::MultiPoint),
            Self::LineString => Some(Self::MultiLineString),
            Self::Polygon => Some(Self::MultiPolygon),
            _ => None,
        }
    }
}

/// A normalized geometry with one part, spelled as `kind`; none if that is not its other spelling.
pub fn respelled(wkb: &[u8], kind: Kind) -> Option<Vec<u8>> {
    let ty = Shape::parse(wkb).ok().filter(|shape| !shape.is_empty())?.ty();
    let one = 1_u32.to_le_bytes();
    if ty.kind.multi() == Some(kind) {
        let mut multi = Vec::new();
        ShapeType { kind, ..ty }.write_header(&mut multi);
        return Some([&multi, &one[..], wkb].concat());
    }
    let (start, member) = wkb.split_at_checked(COLLECTION_START)?;
    (kind.multi() == Some(ty.kind) && start.ends_with(&one)).then(|| member.to_vec())
}
