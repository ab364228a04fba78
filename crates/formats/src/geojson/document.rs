//! What lies around and between the features.

use std::ops::Range;

use geostrata_model::{Error, Result};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::object::{Object, RECORD, Text, cut_short, malformed, take};

const RECORD_SEPARATOR: u8 = 0x1e;
const TRUNCATED: &str = "exceededTransferLimit";

/// How the features are held together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    /// In the array of a FeatureCollection.
    Collection,
    /// One after another; a lone feature or geometry is a sequence of one.
    Sequence,
}

/// The outermost object's members that matter, other than its features.
pub(super) struct Document<'a> {
    pub(super) layout: Layout,
    /// Where the first feature starts.
    pub(super) start: usize,
    pub(super) crs: Option<&'a RawValue>,
    pub(super) record: Option<&'a RawValue>,
    /// Whether ArcGIS says that it has sent only some of the features that were asked for.
    pub(super) is_truncated: bool,
    ty: Option<&'a RawValue>,
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == RECORD_SEPARATOR
}

fn after_spaces(bytes: &[u8], at: usize) -> usize {
    at + bytes[at..].iter().take_while(|&&byte| is_space(byte)).count()
}

/// Moves past one of the `marks` and the spaces around it, and returns that mark.
fn expect(bytes: &[u8], at: &mut usize, marks: &str) -> Result<u8> {
    let place = after_spaces(bytes, *at);
    let &mark = bytes.get(place).ok_or_else(cut_short)?;
    if !marks.as_bytes().contains(&mark) {
        let marks: Vec<String> = marks.chars().map(|mark| format!("`{mark}`")).collect();
        return Err(malformed(&format!("expected {}", marks.join(" or "))));
    }
    *at = after_spaces(bytes, place + 1);
    Ok(mark)
}

impl<'a> Document<'a> {
    /// Reads up to the first feature.
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self> {
        let start = after_spaces(bytes, 0);
        let mut document = Self {
            layout: Layout::Sequence,
            start,
            crs: None,
            record: None,
            is_truncated: false,
            ty: None,
        };
        if start == bytes.len() {
            return Ok(document);
        }
        let mut at = start;
        expect(bytes, &mut at, "{").map_err(|_| malformed("it does not start with an object"))?;
        if bytes.get(at) != Some(&b'}') && document.read_members(bytes, &mut at)? {
            expect(bytes, &mut at, "[")?;
            (document.layout, document.start) = (Layout::Collection, at);
        }
        Ok(document)
    }

    /// Reads what follows the features, which end at `at`.
    pub(super) fn close(&mut self, bytes: &'a [u8], mut at: usize) -> Result<()> {
        if self.layout == Layout::Sequence {
            return Ok(());
        }
        expect(bytes, &mut at, "]")?;
        if expect(bytes, &mut at, ",}")? == b',' && self.read_members(bytes, &mut at)? {
            return Err(malformed("there are two \"features\" members"));
        }
        if at < bytes.len() {
            return Err(Error::invalid("more text follows the FeatureCollection")
                .with_hint("put each collection in a file of its own"));
        }
        Ok(())
    }

    /// Reads members to the end of the object, or says that it stopped at the features.
    fn read_members(&mut self, bytes: &'a [u8], at: &mut usize) -> Result<bool> {
        loop {
            let Text(name) = take(bytes, at)?;
            expect(bytes, at, ":")?;
            if name == "features" && self.ty.is_none_or(|ty| ty.get() != "\"Feature\"") {
                return Ok(true);
            }
            let value: Option<&RawValue> = Some(take(bytes, at)?);
            match &*name {
                "type" => self.ty = value,
                "crs" => self.crs = value,
                RECORD => self.record = value,
                TRUNCATED => self.is_truncated |= value.is_some_and(|it| it.get() == "true"),
                "properties" => {
                    let members = value.and_then(|it| serde_json::from_str::<Value>(it.get()).ok());
                    self.is_truncated |= members.is_some_and(|members| members[TRUNCATED] == true);
                }
                _ => {}
            }
            if expect(bytes, at, ",}")? == b'}' {
                return Ok(false);
            }
        }
    }
}

impl Layout {
    /// The first place in `range` that looks like the start of a feature after another.
    pub(super) fn likely_start(self, bytes: &[u8], range: Range<usize>) -> Option<usize> {
        let braces = memchr::memchr_iter(b'{', &bytes[range.clone()]);
        braces.map(|index| range.start + index).find(|&at| {
            let mut before = bytes[..at].iter().rev().filter(|&&byte| !is_space(byte));
            (self == Self::Sequence || before.next() == Some(&b',')) && before.next() == Some(&b'}')
        })
    }
}

/// Reads the features that start in a range of the file.
pub(super) struct Features<'a> {
    bytes: &'a [u8],
    layout: Layout,
    limit: usize,
    /// Where the next feature starts, or the features end.
    pub(super) at: usize,
}

impl<'a> Features<'a> {
    pub(super) fn new(bytes: &'a [u8], layout: Layout, range: Range<usize>) -> Self {
        Self { bytes, layout, limit: range.end, at: range.start }
    }

    /// Whether the file has no more features, within the range or beyond it.
    pub(super) fn is_at_end(&self) -> bool {
        match self.layout {
            Layout::Collection => self.bytes.get(self.at) == Some(&b']'),
            Layout::Sequence => self.at == self.bytes.len(),
        }
    }

    pub(super) fn next<C: Deserialize<'a> + Default>(&mut self) -> Result<Option<Object<'a, C>>> {
        if self.at >= self.limit || self.is_at_end() {
            return Ok(None);
        }
        let object = take(self.bytes, &mut self.at)?;
        self.at = after_spaces(self.bytes, self.at);
        if self.layout == Layout::Collection && !self.is_at_end() {
            expect(self.bytes, &mut self.at, ",]")?;
        }
        Ok(Some(object))
    }
}
