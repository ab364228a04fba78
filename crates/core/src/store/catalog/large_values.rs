//! The list of large values: each file, with the number of stored cells that refer to it.
//!
//! They are entries, so that a catalog of format 1 needs no new table to take them.

use std::collections::BTreeMap;

use geostrata_model::Result;

use super::Tx;
use crate::store::large_values::{Fingerprint, LargeValue};

const KIND: &str = "large-value";

/// What the names of the entries with one fingerprint start with.
fn prefix(Fingerprint { bytes, checksum }: Fingerprint) -> String {
    format!("{bytes:08x}-{checksum:08x}")
}

fn name_of(value: LargeValue) -> String {
    format!("{}-{:016x}-{:016x}", prefix(value.fingerprint), value.writer, value.id)
}

fn parse(name: &str) -> Option<LargeValue> {
    let mut numbers = name.split('-').map(|digits| u64::from_str_radix(digits, 16).ok());
    let bytes = numbers.next()??.try_into().ok()?;
    let checksum = numbers.next()??.try_into().ok()?;
    let fingerprint = Fingerprint { bytes, checksum };
    Some(LargeValue { fingerprint, writer: numbers.next()??, id: numbers.next()?? })
}

impl Tx<'_> {
    fn readable<T>(&self, parsed: Option<T>) -> Result<T> {
        parsed.ok_or_else(|| self.damaged("the entry of a large value cannot be read"))
    }

    /// Every large value, with the number of cells that refer to it.
    pub fn large_values(&self) -> Result<BTreeMap<LargeValue, i64>> {
        let read =
            |(name, uses): (String, String)| self.readable(parse(&name).zip(uses.parse().ok()));
        self.entries(KIND)?.into_iter().map(read).collect()
    }

    /// The size of all large values.
    pub fn large_value_bytes(&self) -> Result<u64> {
        Ok(self.large_values()?.keys().map(|value| value.bytes()).sum())
    }

    pub fn large_values_like(&self, fingerprint: Fingerprint) -> Result<Vec<LargeValue>> {
        let sql = "SELECT name FROM entries WHERE kind = ? AND name > ? AND name < ? ORDER BY name";
        let prefix = prefix(fingerprint);
        // A full stop is the character after the hyphen.
        let names: Vec<String> =
            self.all(sql, (KIND, &prefix, format!("{prefix}.")), |row| row.get(0))?;
        names.iter().map(|name| self.readable(parse(name))).collect()
    }

    /// How many cells refer to a value; zero if it is not listed.
    pub fn uses_of(&self, value: LargeValue) -> Result<i64> {
        self.entry(KIND, &name_of(value))?.map_or(Ok(0), |uses| self.readable(uses.parse().ok()))
    }

    /// Lists values with their new counts, and unlists those whose count is zero.
    pub fn set_uses(&self, uses: &[(LargeValue, i64)]) -> Result<()> {
        uses.iter().try_for_each(|&(value, uses)| {
            let uses = (uses != 0).then(|| uses.to_string());
            self.set_entry(KIND, &name_of(value), uses.as_deref()).map(drop)
        })
    }
}
