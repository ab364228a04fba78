//! One row in SQLite's record format: the type of each value, then the values.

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
