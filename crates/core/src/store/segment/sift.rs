//! Finding the rows of a segment whose cells may lie within some spans, without decoding them.

use std::ops::Range;

use geostrata_model::{Column, Result, Type};

use super::Segment;
use super::encoding::{Chunk, Sieve, ValueSpan, set_bits};
use super::zones::{ZONE_ROWS, Zone};
use crate::store::large_values::is_stored_apart;

/// How a segment stores a column.
enum Storage {
    /// Not at all, so its cells are null.
    Absent,
    /// At this place of the layout, in a form that can be sifted.
    At(usize),
    Otherwise,
}

impl Segment {
    fn storage_of(&self, column: &Column) -> Storage {
        let stored = self.layout().iter().enumerate();
        let mut stored =
            stored.filter(|(_, (id, ty))| column.answers_to(*id) && *ty != Type::Empty);
        let Some((place, &(_, ty))) = stored.next() else { return Storage::Absent };
        let is_alike = ty == column.ty || ty.is_integer() && column.ty.is_integer();
        let may_be_apart = is_stored_apart(ty) && self.has_large_values();
        match is_alike && !may_be_apart && stored.next().is_none() && !self.footer.compressed {
            true => Storage::At(place),
            false => Storage::Otherwise,
        }
    }

    /// At least those of some rows whose cell in each of some columns is within its span. The columns
    /// are outside the key. It also says for each whether all the rows that it gives are known to be so.
    pub fn sift(
        &self,
        spans: &[(&Column, &ValueSpan)],
        rows: Range<usize>,
    ) -> Result<(Vec<u32>, Vec<bool>)> {
        let (mut found, mut is_exact, mut sieves) =
            (Vec::new(), vec![true; spans.len()], Vec::new());
        for (index, &(column, span)) in spans.iter().enumerate() {
            match self.storage_of(column) {
                Storage::Absent => return Ok((found, is_exact)),
                Storage::At(place) => sieves.push((index, place, Sieve::new(span))),
                Storage::Otherwise => is_exact[index] = false,
            }
        }
        let (mut next, mut zone) = (rows.start, Zone::default());
        'zones: while next < rows.end {
            zone = self.zone_of(next, zone)?;
            next = zone.first_row + zone.rows;
            for (_, place, sieve) in &sieves {
                let is_null = self.chunk_of(zone.index, *place)?.is_empty();
                if is_null || !sieve.span.meets(self.ordinals_of(zone.index, *place)?) {
                    continue 'zones;
                }
            }
            let keep = &mut [u8::MAX; ZONE_ROWS / 8][..zone.rows.div_ceil(8)];
            for (index, place, sieve) in &sieves {
                self.fetch_ahead(zone.index, *place)?;
                let chunk =
                    Chunk::stored(&self.pages, self.chunk_of(zone.index, *place)?, zone.rows)?;
                is_exact[*index] &= sieve.sift(&self.cells(chunk, zone, *place)?, keep)?;
                if keep.iter().all(|&bits| bits == 0) {
                    continue 'zones;
                }
            }
            let left = set_bits(keep, zone.rows).map(|row| zone.first_row + row);
            found.extend(left.filter(|row| rows.contains(row)).map(|row| row as u32));
        }
        Ok((found, is_exact))
    }
}
