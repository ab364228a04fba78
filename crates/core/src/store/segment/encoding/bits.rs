//! Numbers of any width up to 64 bits, one after another, lowest bit first.

/// The most bits that one unaligned 64-bit word always holds.
pub(super) const WORD_BITS: usize = 56;

/// How many bits a number needs.
#[inline]
pub(super) fn width_of(number: u64) -> usize {
    (u64::BITS - number.leading_zeros()) as usize
}

/// A number with its lowest `width` bits set. The width is below 64.
#[inline(always)]
pub(super) fn mask(width: usize) -> u64 {
    (1 << width) - 1
}

/// Zigzag coding, which makes small numbers of either sign small unsigned ones.
#[inline(always)]
pub(super) fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

#[inline(always)]
pub(super) fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

/// Writes into a buffer that has room for everything, and for eight bytes more.
pub(super) struct BitWriter<'a> {
    bytes: &'a mut [u8],
    /// The first byte that is not full.
    at: usize,
    /// The bits of that byte, and how many there are.
    partial: u64,
    filled: usize,
}

impl<'a> BitWriter<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { bytes, at: 0, partial: 0, filled: 0 }
    }

    /// Appends a number that fits `width`, which is at most [`WORD_BITS`].
    #[inline(always)]
    pub fn push_narrow(&mut self, number: u64, width: usize) {
        self.partial |= number << self.filled;
        self.filled += width;
        self.bytes[self.at..self.at + 8].copy_from_slice(&self.partial.to_le_bytes());
        self.at += self.filled / 8;
        self.partial >>= self.filled & !7;
        self.filled &= 7;
    }

    /// Appends a number that fits `width`.
    #[inline(always)]
    pub fn push(&mut self, number: u64, width: usize) {
        if width <= WORD_BITS {
            return self.push_narrow(number, width);
        }
        self.push_narrow(number & mask(32), 32);
        self.push_narrow(number >> 32, width - 32);
    }

    /// Appends a number in LEB128: seven bits to a byte, with the top bit set on all but the last.
    #[inline(always)]
    pub fn push_varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push_narrow(number & 0x7f | 0x80, 8);
            number >>= 7;
        }
        self.push_narrow(number, 8);
    }

    /// A writer that goes on from here, and that the compiler can keep in registers.
    #[inline(always)]
    pub fn resumed(&mut self) -> BitWriter<'_> {
        BitWriter { at: self.align(), bytes: self.bytes, partial: 0, filled: 0 }
    }

    /// Goes on after what a [resumed](Self::resumed) writer has written.
    #[inline(always)]
    pub fn skip_to(&mut self, length: usize) {
        self.at = length;
    }

    /// Fills up the last byte with zeros, and returns how many bytes there are.
    #[inline(always)]
    pub fn align(&mut self) -> usize {
        self.at += usize::from(self.filled > 0);
        (self.partial, self.filled) = (0, 0);
        self.at
    }
}

/// Reads what a [`BitWriter`] wrote. Within eight bytes of the end of its slice it gives zeros, so
/// the slice has to go on past the numbers.
#[derive(Clone, Copy)]
pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    /// The next bit.
    pub bit: usize,
}

impl<'a> BitReader<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8], bit: usize) -> Self {
        Self { bytes, bit }
    }

    /// The next number, of at most [`WORD_BITS`].
    #[inline(always)]
    pub fn take_narrow(&mut self, width: usize) -> u64 {
        let word = self.bytes.get(self.bit / 8..self.bit / 8 + 8).and_then(<[u8]>::first_chunk);
        let number = word.map_or(0, |word| u64::from_le_bytes(*word)) >> (self.bit % 8);
        self.bit += width;
        number & mask(width)
    }

    /// The next number, of at most 64 bits.
    #[inline(always)]
    pub fn take(&mut self, width: usize) -> u64 {
        if width <= WORD_BITS {
            return self.take_narrow(width);
        }
        self.take_narrow(32) | self.take_narrow(width - 32) << 32
    }

    #[inline(always)]
    pub fn take_varint(&mut self) -> u64 {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take_narrow(8);
            number |= (byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        number
    }

    /// Skips to the next whole byte.
    #[inline(always)]
    pub fn align(&mut self) {
        self.bit = self.bit.next_multiple_of(8);
    }
}
