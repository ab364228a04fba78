//! One row in SQLite's record format: the type of each value, then the values.

use rusqlite::types::ValueRef;

use super::btree::put_varint;

#[derive(Default)]
pub(super) struct Row {
    types: Vec<u8>,
    values: Vec<u8>,
}

impl Row {
    /// Adds a null, which is also what the column that names the rowid holds.
    #[inline]
    pub(super) fn null(&mut self) {
        self.types.push(0);
    }

    #[inline]
    pub(super) fn integer(&mut self, value: i64) {
        // The serial type and its width, by how many bytes the value needs with its sign.
        const WIDTHS: [(u8, usize); 8] =
            [(1, 1), (2, 2), (3, 3), (4, 4), (5, 6), (5, 6), (6, 8), (6, 8)];
        let bits = 64 - (value ^ (value >> 63)).leading_zeros() as usize;
        let (serial, width) = WIDTHS[bits / 8];
        self.types.push(serial);
        let end = self.values.len() + width;
        self.values.extend_from_slice(&(value << (64 - 8 * width)).to_be_bytes());
        self.values.truncate(end);
    }

    #[inline]
    pub(super) fn real(&mut self, value: f64) {
        self.types.push(7);
        self.values.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    pub(super) fn text(&mut self, text: &str) {
        put_varint(13 + 2 * text.len() as u64, &mut self.types);
        self.values.extend_from_slice(text.as_bytes());
    }

    /// Adds the blob that `write` appends.
    #[inline]
    pub(super) fn blob(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.values.len();
        write(&mut self.values);
        put_varint(12 + 2 * (self.values.len() - start) as u64, &mut self.types);
    }

    /// Appends the record, and starts on an empty row.
    #[inline]
    pub(super) fn finish(&mut self, out: &mut Vec<u8>) {
        // The header's length counts itself. SQLite's 2,000 columns keep it within two bytes.
        let own = if self.types.len() < 127 { 1 } else { 2 };
        put_varint((self.types.len() + own) as u64, out);
        out.append(&mut self.types);
        out.append(&mut self.values);
    }
}

/// The values of a record that a [`Row`] has made.
pub(crate) fn values(record: &[u8]) -> Vec<ValueRef<'_>> {
    // No number here needs the ninth byte, which has no flag.
    let varint = |at: &mut usize| {
        let length = 1 + record[*at..].iter().take_while(|&&byte| byte >= 0x80).count();
        *at += length;
        record[*at - length..*at].iter().fold(0, |n, &byte| n << 7 | usize::from(byte & 0x7f))
    };
    let (mut at, mut values) = (0, Vec::new());
    let header = varint(&mut at);
    let mut rest = &record[header..];
    while at < header {
        let serial = varint(&mut at);
        let width =
            [0, 1, 2, 3, 4, 6, 8, 8].get(serial).copied().unwrap_or_else(|| (serial - 12) / 2);
        let bytes;
        (bytes, rest) = rest.split_at(width);
        let number = || {
            let sign = i64::from(bytes[0].cast_signed() >> 7);
            bytes.iter().fold(sign, |n, &byte| n << 8 | i64::from(byte))
        };
        values.push(match serial {
            0 => ValueRef::Null,
            1..=6 => ValueRef::Integer(number()),
            7 => ValueRef::Real(f64::from_bits(number().cast_unsigned())),
            _ if serial % 2 == 1 => ValueRef::Text(bytes),
            _ => ValueRef::Blob(bytes),
        });
    }
    values
}
