//! Making GDAL read a DXF file in the right character set, and finding what it passes over.

use std::collections::BTreeSet;
use std::path::Path;

use geostrata_model::Result;

use super::survey::Survey;
use crate::Encoding;

/// The `$ACADVER` of AutoCAD 2007. From then on text is UTF-8, whatever `$DWGCODEPAGE` says.
const FIRST_IN_UTF8: &[u8] = b"AC1021";

/// Entities that have a shape or text of their own, and that GDAL leaves out without a warning.
const UNREAD: &[&str] = &[
    "3DSOLID",
    "ACAD_PROXY_ENTITY",
    "ACAD_TABLE",
    "ARC_DIMENSION",
    "BODY",
    "EXTRUDEDSURFACE",
    "HELIX",
    "LOFTEDSURFACE",
    "MESH",
    "MPOLYGON",
    "NURBSURFACE",
    "PLANESURFACE",
    "REGION",
    "REVOLVEDSURFACE",
    "SURFACE",
    "SWEPTSURFACE",
];

pub(super) fn survey(input: &Path, encoding: Option<Encoding>, survey: &mut Survey) -> Result<()> {
    let bytes = crate::binary::map(input)?;
    let mut lines = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let mut previous: &[u8] = b"";
    let mut section: &[u8] = b"";
    let mut version: &[u8] = b"";
    let mut unread = BTreeSet::<&str>::new();
    // A DXF file is pairs of lines: a group code, and its value.
    while let (Some(code), Some(value)) = (lines.next(), lines.next()) {
        match (previous, code) {
            (b"SECTION", b"2") => section = value,
            (b"$ACADVER", b"1") => version = value,
            (_, b"0") if section == b"ENTITIES" => {
                unread.extend(UNREAD.iter().find(|name| name.as_bytes() == value));
            }
            _ => {}
        }
        previous = value;
    }
    let is_utf8 = version >= FIRST_IN_UTF8 && simdutf8::basic::from_utf8(&bytes).is_ok();
    if let Some(encoding) = encoding.or(is_utf8.then_some(Encoding::UTF_8)) {
        survey.configure("DXF_ENCODING", &encoding.name());
    }
    survey.losses.extend(unread.iter().map(|name| format!("it leaves out the {name} entities")));
    Ok(())
}
