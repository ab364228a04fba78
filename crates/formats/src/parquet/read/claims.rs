//! Checking the counts and sizes that a file claims.
//!
//! The decoder reserves memory and recurses on their word, and neither failure can be caught. So
//! the Thrift of the footer and of each page's header is skimmed here first.

use geostrata_model::convert::MAX_VALUE_BYTES;
use geostrata_model::{Error, Result};

use super::source::damaged;
use crate::text::{MAX_COLUMNS, too_many_columns};

/// How many groups a column may lie in. A list or a map is two.
const MAX_DEPTH: usize = 64;
/// A page that unpacks to more than this may be packed at most `MAX_RATIO` to one.
const LARGE_PAGE_BYTES: i64 = 2 * MAX_VALUE_BYTES as i64;
const MAX_RATIO: i64 = 100;

/// Types of Thrift's compact protocol.
const I32: u8 = 5;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

pub(super) fn check_footer(bytes: &[u8]) -> Result<()> {
    // How many children each element of the schema has, parents first.
    let mut children = Vec::new();
    let skimmed = Thrift(bytes).fields(|footer, id, ty| match (id, ty) {
        (2, LIST) => (0..footer.list()?.0).try_for_each(|_| {
            children.push(footer.integers::<6>()?[5]);
            Some(())
        }),
        (2 | 4, _) if ty != LIST => None,
        _ => footer.skip(ty, 0),
    });
    skimmed.ok_or_else(|| damaged("its footer is not well-formed"))?;
    if children.first().is_some_and(|&count| count > MAX_COLUMNS as i64) {
        return Err(too_many_columns());
    }
    // The children that each open group still lacks.
    let mut open: Vec<i64> = Vec::new();
    for &count in &children {
        if !(0..children.len() as i64).contains(&count) {
            return Err(damaged("its schema lacks some of its columns"));
        }
        while open.pop_if(|left| *left == 0).is_some() {}
        if open.len() > MAX_DEPTH {
            let message =
                format!("a column is nested more than {MAX_DEPTH} deep, which is the limit");
            return Err(Error::invalid(message).with_hint("write that column as JSON text"));
        }
        open.last_mut().into_iter().for_each(|left| *left -= 1);
        open.push(count);
    }
    Ok(())
}

/// Checks the start of a page's header. The sizes come first, so the rest need not be there.
pub(super) fn check_page(bytes: &[u8]) -> Result<(), String> {
    let (mut unpacked, mut packed, mut entries, mut is_mistyped) = (0, 0, 0, false);
    Thrift(bytes).fields(|header, id, ty| {
        match (id, ty) {
            (2, I32) => unpacked = header.integer()?,
            (3, I32) => packed = header.integer()?,
            (7, STRUCT) => entries = header.integers::<2>()?[1],
            (2 | 3 | 7, _) => is_mistyped = true,
            _ => header.skip(ty, 0)?,
        }
        Some(())
    });
    if is_mistyped || unpacked < 0 || entries < 0 || entries > unpacked {
        Err("the header of a page is not well-formed".into())
    } else if unpacked > LARGE_PAGE_BYTES.max(packed.saturating_mul(MAX_RATIO)) {
        Err(format!(
            "a page of {packed} bytes unpacks to {unpacked}; beyond {} MiB, the limit is {MAX_RATIO} to 1",
            LARGE_PAGE_BYTES >> 20
        ))
    } else {
        Ok(())
    }
}

/// The bytes that are left. Each step gives nothing if they are not well-formed.
struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn unsigned(&mut self) -> Option<u64> {
        let length = 1 + self.0.iter().take(10).position(|&byte| byte < 0x80)?;
        let digits = self.0.split_off(..length)?.iter().rev();
        Some(digits.fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)))
    }

    fn integer(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// The length of a list, and the type of its items.
    fn list(&mut self) -> Option<(u64, u8)> {
        let head = *self.0.split_off_first()?;
        let length = if head >> 4 == 15 { self.unsigned()? } else { u64::from(head >> 4) };
        (length <= self.0.len() as u64).then_some((length, head & 15))
    }

    /// Has `read` take the value of each field of a struct, given its id and type.
    fn fields(&mut self, mut read: impl FnMut(&mut Self, i16, u8) -> Option<()>) -> Option<()> {
        let mut id = 0i16;
        loop {
            let head = *self.0.split_off_first()?;
            id = match (head >> 4, head & 15) {
                (_, 0) => return Some(()),
                (0, _) => self.integer()? as i16,
                (step, _) => id.checked_add(step.into())?,
            };
            read(self, id, head & 15)?;
        }
    }

    /// The integers of a struct by their ids. The last must be one, if it is there.
    fn integers<const N: usize>(&mut self) -> Option<[i64; N]> {
        let mut found = [0; N];
        self.fields(|fields, id, ty| match found.get_mut(id as usize) {
            Some(place) if ty == I32 => fields.integer().map(|number| *place = number),
            _ if id as usize == N - 1 => None,
            _ => fields.skip(ty, 0),
        })?;
        Some(found)
    }

    fn skip(&mut self, ty: u8, depth: usize) -> Option<()> {
        let length = match ty {
            _ if depth > MAX_DEPTH => return None,
            1 | 2 => 0,
            3 => 1,
            4..=6 => return self.unsigned().map(drop),
            7 => 8,
            8 => usize::try_from(self.unsigned()?).ok()?,
            LIST | 10 => {
                let (length, item) = self.list()?;
                // In a list, a boolean takes a byte.
                return (0..length).try_for_each(|_| self.skip(item.max(3), depth + 1));
            }
            STRUCT => return self.fields(|fields, _, ty| fields.skip(ty, depth + 1)),
            _ => return None,
        };
        self.0.split_off(..length).map(drop)
    }
}
