//! Well-known text, in and out.

use super::normalize::{put_count, put_number, put_point};
use super::shape::Flaw;
use super::{Body, Kind, MAX_DEPTH, Point, Shape, ShapeType};
use crate::convert::{MAX_VALUE_BYTES, too_large, write_float};
use crate::{Error, Result};

/// Appends normalized WKB as WKT that reads back to the same bytes.
pub fn write_wkt(wkb: &[u8], out: &mut String) -> Result<()> {
    write_shape(&Shape::parse(wkb)?, None, out);
    Ok(())
}

/// The kind that a member has when the text does not name one.
fn unnamed_member(outer: Kind) -> Option<Kind> {
    outer.members().first().copied().filter(|_| outer != Kind::GeometryCollection)
}

fn write_shape(shape: &Shape<'_>, unnamed: Option<Kind>, out: &mut String) {
    let ty = shape.ty();
    if unnamed != Some(ty.kind) {
        out.extend(ty.kind.name().chars().map(|letter| letter.to_ascii_uppercase()));
        out.push_str(ty.suffix());
        out.push(' ');
    }
    match shape.body() {
        Body::Points(points) => write_list(points, out, write_point),
        Body::Rings(rings) => {
            write_list(rings, out, |ring, out| write_list(ring, out, write_point))
        }
        Body::Members(members) => {
            write_list(members, out, |member, out| {
                write_shape(&member, unnamed_member(ty.kind), out)
            });
        }
    }
}

fn write_list<T>(
    items: impl Iterator<Item = T>,
    out: &mut String,
    mut write: impl FnMut(T, &mut String),
) {
    let mut empty = true;
    for item in items {
        out.push_str(if std::mem::take(&mut empty) { "(" } else { ", " });
        write(item, out);
    }
    out.push_str(if empty { "EMPTY" } else { ")" });
}

pub(super) fn write_point(point: Point, out: &mut String) {
    for number in point.numbers() {
        write_float(number, out);
        out.push(' ');
    }
    out.pop();
}

/// Appends WKT as normalized WKB. An SRID is an error here: see [`parse_ewkt`].
pub fn parse_wkt(text: &str, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    let Some(srid) = parse_ewkt(text, out)? else { return Ok(()) };
    out.truncate(start);
    Err(Error::invalid(format!(
        "the geometry names SRID {srid}, but the coordinate system belongs to the column"
    ))
    .with_hint(format!("remove \"SRID={srid};\"")))
}

/// Appends WKT as normalized WKB, and returns the number in its `SRID=4326;` prefix, if it has
/// one above zero. After an error `out` is as it was.
pub fn parse_ewkt(text: &str, out: &mut Vec<u8>) -> Result<Option<u32>> {
    let start = out.len();
    let mut parser = Parser { text, rest: text, zm: [false; 2], settled: false, again: false, out };
    let mut outcome = parser.document();
    if outcome.is_ok() && parser.again {
        parser.out.truncate(start);
        parser.rest = text;
        outcome = parser.document();
    }
    outcome.inspect_err(|_| out.truncate(start))
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    /// Whether points have Z, and M. The first tag or point settles it for the whole geometry.
    zm: [bool; 2],
    settled: bool,
    /// Whether headers were written before it was known that points have Z or M.
    again: bool,
    out: &'a mut Vec<u8>,
}

impl<'a> Parser<'a> {
    fn document(&mut self) -> Result<Option<u32>> {
        let mut srid = 0;
        if self.eat("SRID") {
            self.expect("=")?;
            srid = self.word().parse::<i32>().map_err(|_| self.expected("an SRID"))?;
            self.skip_word();
            self.expect(";")?;
        }
        self.shape(None, 0)?;
        if !self.rest.trim_ascii().is_empty() {
            return Err(self.expected("the end"));
        }
        Ok(u32::try_from(srid).ok().filter(|&srid| srid > 0))
    }

    fn shape(&mut self, outer: Option<Kind>, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Flaw::Deep.into());
        }
        let named = self.name(depth)?;
        let kind = named
            .or(outer.and_then(unnamed_member))
            .ok_or_else(|| self.expected("a type such as POINT"))?;
        if let Some(outer) = outer.filter(|outer| !outer.members().contains(&kind)) {
            return Err(Flaw::Member(self.ty(outer), self.ty(kind)).into());
        }
        let ty = self.ty(kind);
        ty.write_header(self.out);
        match kind {
            Kind::Point if self.eat("EMPTY") => {
                put_point(std::iter::empty(), ty, self.out);
                Ok(())
            }
            Kind::Point if named.is_none() && !self.word().is_empty() => self.point(),
            Kind::Point => {
                self.expect("(").and_then(|()| self.point()).and_then(|()| self.expect(")"))
            }
            Kind::LineString | Kind::CircularString => self.list(Self::point),
            Kind::Polygon | Kind::Triangle => self.list(|parser| parser.list(Self::point)),
            _ => self.list(|parser| parser.shape(Some(kind), depth + 1)),
        }
    }

    fn ty(&self, kind: Kind) -> ShapeType {
        ShapeType { kind, z: self.zm[0], m: self.zm[1] }
    }

    /// Reads the name of a kind, if one comes next, and its tag: `POINT`, `POINTZ` or `POINT Z`.
    fn name(&mut self, depth: usize) -> Result<Option<Kind>> {
        let word = self.word();
        let Some(kind) = Kind::from_name(word.trim_end_matches(['Z', 'z', 'M', 'm'])) else {
            return Ok(None);
        };
        self.rest = &self.rest[kind.name().len()..];
        let zm = [self.eat("Z"), self.eat("M")];
        if zm != [false; 2] {
            if self.settled && zm != self.zm {
                return Err(self.expected("the same dimensions in every member"));
            }
            self.again |= !self.settled && depth > 0;
            (self.zm, self.settled) = (zm, true);
        }
        Ok(Some(kind))
    }

    fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let start = self.out.len();
        put_count(0, self.out);
        if self.eat("EMPTY") {
            return Ok(());
        }
        self.expect("(")?;
        let mut count = 0u32;
        while count == 0 || self.eat(",") {
            item(self)?;
            count += 1;
            if self.out.len() - start > MAX_VALUE_BYTES {
                return Err(too_large());
            }
        }
        self.out[start..start + 4].copy_from_slice(&count.to_le_bytes());
        self.expect(")")
    }

    fn point(&mut self) -> Result<()> {
        let dimensions = self.ty(Kind::Point).dimensions();
        let mut count = 0;
        while count < dimensions || (!self.settled && count < 4 && !self.word().is_empty()) {
            let word = self.word();
            // Digits too large for a float parse as infinity, which is not what they say.
            let fits = |number: &f64| {
                !number.is_infinite() || !word.contains(|c: char| c.is_ascii_digit())
            };
            let number = word.parse().ok().filter(fits).ok_or_else(|| self.expected("a number"))?;
            put_number(number, self.out);
            self.rest = &self.rest[word.len()..];
            count += 1;
        }
        if !self.settled {
            (self.zm, self.settled, self.again) = ([count > 2, count > 3], true, count > 2);
        }
        Ok(())
    }

    /// Skips white space, and returns the name or number that comes next without taking it.
    fn word(&mut self) -> &'a str {
        self.rest = self.rest.trim_ascii_start();
        let ends = |byte: u8| !(byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+'));
        &self.rest[..self.rest.bytes().position(ends).unwrap_or(self.rest.len())]
    }

    fn skip_word(&mut self) {
        let length = self.word().len();
        self.rest = &self.rest[length..];
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let found = self
            .rest
            .split_at_checked(token.len())
            .filter(|(head, _)| head.eq_ignore_ascii_case(token));
        found.inspect(|(_, rest)| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("{token:?}"))) }
    }

    #[cold]
    fn expected(&self, what: &str) -> Error {
        let at = self.text.len() - self.rest.len() + 1;
        let next: String = self.rest.chars().take(20).collect();
        let found = if next.is_empty() { "the end".into() } else { format!("{next:?}") };
        Error::invalid(format!(
            "the geometry is not WKT: expected {what} at character {at}, found {found}"
        ))
        .with_hint("write it like POINT (5.1 52.3) or POLYGON ((0 0, 1 0, 1 1, 0 0))")
    }
}
