//! Recognizing geometry in cells.

use geostrata_model::convert::Builder;
use geostrata_model::geometry::Kind;
use geostrata_model::{Error, Type};

/// Whether a column's name says that it holds geometry.
fn is_geometry_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_geometry =
        |word: &str| word.starts_with("geom") || word.ends_with("wkt") || word.ends_with("wkb");
    name.split(['_', ' ']).any(is_geometry) || ["shape", "geog", "geography"].contains(&&*name)
}

/// What is known of the geometry in one column.
#[derive(Clone, Default)]
pub(crate) struct Shapes {
    /// Whether the name says geometry, so that hexadecimal WKB counts and other text is an error.
    is_named: bool,
    has_shape: bool,
    pub(crate) has_other: bool,
    /// The first SRID that a cell gave.
    pub(crate) srid: Option<u32>,
    /// The first other one, and where its row starts.
    pub(crate) other_srid: Option<(u32, usize)>,
    srid_at: usize,
}

impl Shapes {
    pub(crate) fn new(name: &str) -> Self {
        Self { is_named: is_geometry_name(name), ..Self::default() }
    }

    pub(crate) fn is_geometry(&self) -> bool {
        self.has_shape && !self.is_ruled_out()
    }

    pub(crate) fn is_ruled_out(&self) -> bool {
        self.has_other && !self.is_named
    }

    /// Takes in a cell that is not blank, from the row that starts at `at`.
    pub(crate) fn add(&mut self, text: &str, at: usize) {
        let text = text.trim_ascii();
        let (srid, shape) = split_srid(text);
        let is_wkb =
            || self.is_named && ["00", "01", "\\x"].iter().any(|start| text.starts_with(start));
        // One shape must parse; after that a faulty one is reported when the rows are read.
        if (starts_as_wkt(shape) || is_wkb())
            && (self.has_shape
                || (self.is_named && starts_as_wkt(shape))
                || Builder::new(Type::Geometry, 1).push_text(shape).is_ok())
        {
            self.has_shape = true;
            self.add_srid(srid.or_else(|| ewkb_srid(text)).filter(|&srid| srid != 0), at);
        } else {
            self.has_other = true;
        }
    }

    fn add_srid(&mut self, srid: Option<u32>, at: usize) {
        match (self.srid, srid) {
            (None, _) => (self.srid, self.srid_at) = (srid, at),
            (Some(first), Some(srid)) if first != srid => {
                self.other_srid.get_or_insert((srid, at));
            }
            _ => {}
        }
    }

    pub(crate) fn merge(&mut self, later: &Self) {
        self.has_shape |= later.has_shape;
        self.has_other |= later.has_other;
        self.add_srid(later.srid, later.srid_at);
        self.other_srid = self.other_srid.or(later.other_srid);
    }
}

pub(crate) fn two_srids(first: u32, second: u32) -> Error {
    Error::invalid(format!("the geometry has SRID {second}, but an earlier one has {first}"))
        .with_hint("bring all rows into one coordinate system")
}

/// The SRID of extended WKT, and the WKT after it.
pub(crate) fn split_srid(text: &str) -> (Option<u32>, &str) {
    let split = || {
        let (srid, wkt) = after_word(text.trim_ascii_start(), "SRID=")?.split_once(';')?;
        Some((Some(srid.trim().parse().ok()?), wkt.trim_ascii_start()))
    };
    split().unwrap_or((None, text))
}

fn ewkb_srid(text: &str) -> Option<u32> {
    let hex = text.strip_prefix("\\x").unwrap_or(text);
    let word = |at: usize| {
        let word = u32::from_str_radix(hex.get(at..at + 8)?, 16).ok()?;
        Some(if hex.starts_with("01") { word.swap_bytes() } else { word })
    };
    word(2).filter(|kind| kind & 0x2000_0000 != 0).and_then(|_| word(10))
}

fn starts_as_wkt(text: &str) -> bool {
    Kind::ALL.iter().filter_map(|kind| after_word(text, kind.name())).any(|rest| {
        let rest = rest.trim_start_matches([' ', 'Z', 'M', 'z', 'm']);
        let is_coordinate = |c: char| c.is_ascii_digit() || "+-.".contains(c);
        let inside = rest.trim_start_matches(['(', ' ']);
        rest.eq_ignore_ascii_case("EMPTY")
            || (rest.starts_with('(')
                && (inside.starts_with(is_coordinate) || inside.ends_with(')')))
    })
}

fn after_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    text.split_at_checked(word.len())
        .and_then(|(head, rest)| head.eq_ignore_ascii_case(word).then_some(rest))
}
