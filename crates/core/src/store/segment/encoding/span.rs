//! Ranges of values, as zones list them and as conditions imply them.
//!
//! Values are compared by their *ordinals*: integers that sort as the values do. That of a number
//! is exact, and that of a string is its first eight bytes.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;

use super::encoder::strings_of;
use super::{numbers, width};
use crate::key::prefix_of;

/// The ordinals of a chunk of which nothing is known.
pub(in crate::store::segment) const EVERYTHING: [i64; 2] = [i64::MIN, i64::MAX];

/// The ordinals of the least and the greatest of some strings.
pub(super) fn text_ordinals<'a>(values: impl Iterator<Item = &'a [u8]>) -> [i64; 2] {
    values.fold([i64::MAX, i64::MIN], |[low, high], value| {
        let ordinal = prefix_of(value) as i64 ^ i64::MIN;
        [low.min(ordinal), high.max(ordinal)]
    })
}

/// The values of one type from a least to a greatest, both included. Null is not among them.
#[derive(Clone, Debug)]
pub(crate) struct ValueSpan {
    pub(super) ty: DataType,
    ordinals: [i64; 2],
    /// For strings: the least, and the greatest if there is one.
    from: Vec<u8>,
    upto: Option<Vec<u8>>,
}

impl ValueSpan {
    /// From the least to the greatest value of an array; none if they cannot be told.
    pub fn of(values: &ArrayRef) -> Option<Self> {
        let (data, rows) = (values.to_data(), 0..values.len());
        let ty = data.data_type().clone();
        if values.null_count() == values.len() {
            return None;
        }
        if width(&ty).is_some() {
            let ordinals = numbers::ordinals(&ty, &numbers::integers(&data, rows)?);
            return Some(Self { ty, ordinals, from: Vec::new(), upto: None });
        }
        let strings =
            matches!(ty, DataType::Utf8 | DataType::Binary).then(|| strings_of(&data, rows))?;
        let given = strings.into_iter().enumerate().filter(|&(row, _)| values.is_valid(row));
        let given = given.map(|(_, value)| value);
        let (from, upto) = (given.clone().min()?, given.max()?);
        let ordinals = text_ordinals([from, upto].into_iter());
        Some(Self { ty, ordinals, from: from.to_vec(), upto: Some(upto.to_vec()) })
    }

    pub fn and_below(self) -> Self {
        Self { ordinals: [i64::MIN, self.ordinals[1]], from: Vec::new(), ..self }
    }

    pub fn and_above(self) -> Self {
        Self { ordinals: [self.ordinals[0], i64::MAX], upto: None, ..self }
    }

    /// The numbers above its greatest value; none for strings, or if there are no such numbers.
    pub fn above(&self) -> Option<Self> {
        let least = width(&self.ty).and(self.ordinals[1].checked_add(1))?;
        Some(Self { ordinals: [least, i64::MAX], ..self.clone() })
    }

    /// The numbers below its least value, likewise.
    pub fn below(&self) -> Option<Self> {
        let greatest = width(&self.ty).and(self.ordinals[0].checked_sub(1))?;
        Some(Self { ordinals: [i64::MIN, greatest], ..self.clone() })
    }

    /// Whether it may share a value with a chunk that has these least and greatest ordinals.
    pub(in crate::store::segment) fn meets(&self, [low, high]: [i64; 2]) -> bool {
        low <= self.ordinals[1] && self.ordinals[0] <= high
    }

    /// Whether all of it lies between these least and greatest ordinals.
    pub(in crate::store::segment) fn is_within(&self, [low, high]: [i64; 2]) -> bool {
        low <= self.ordinals[0] && self.ordinals[1] <= high
    }

    #[inline(always)]
    pub(super) fn has_ordinal(&self, ordinal: i64) -> bool {
        let [low, high] = self.ordinals;
        ordinal.wrapping_sub(low) as u64 <= high.wrapping_sub(low) as u64
    }

    /// Its only value, if that is a string other than the empty one.
    pub(super) fn only_string(&self) -> Option<&[u8]> {
        self.upto.as_deref().filter(|upto| *upto == self.from && !upto.is_empty())
    }

    pub(super) fn has_string(&self, value: &[u8]) -> bool {
        *value >= *self.from && self.upto.as_ref().is_none_or(|upto| *value <= **upto)
    }
}
