//! Floats as points of a decimal grid, in the manner of ALP (adaptive lossless floating point).
//!
//! Measurements and surveyed coordinates have a few decimals, so each is a small integer divided by
//! a power of ten. Any other float is the nearest such point plus a *correction*: the difference
//! between their bits. So every float comes back exactly, NaN and -0 too, and the grid only decides
//! how small the two numbers are. The `alp` crate keeps a list of exceptions instead, which suits
//! neither single rows nor Esri's coordinates, all of which lie a few bits off their grid.

use super::bits::{width_of, zigzag};

const SCALES: [f64; 13] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12];
/// Adding this to a float below 2^51 rounds it to a whole number, which the low bits then hold.
const ROUNDER: f64 = (3_u64 << 51) as f64;
/// How many floats are looked at to choose a grid.
pub(super) const SAMPLES: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub decimals: u8,
    scale: f64,
}

impl Grid {
    pub const WHOLE: Self = Self { decimals: 0, scale: 1.0 };

    pub fn new(decimals: u8) -> Option<Self> {
        SCALES.get(usize::from(decimals)).map(|&scale| Self { decimals, scale })
    }

    /// The grid on which some floats take the fewest bits.
    pub fn fitting(sample: &[f64]) -> Self {
        let mut best = (usize::MAX, Self::WHOLE);
        for grid in (0..).map_while(Self::new) {
            let correction = |&float: &f64| grid.correction(float, grid.point(float));
            let corrections: usize = sample.iter().map(|it| width_of(zigzag(correction(it)))).sum();
            // A decimal costs a little over three bits.
            let bits = corrections + 3 * usize::from(grid.decimals) * sample.len();
            if bits < best.0 {
                best = (bits, grid);
            }
            if corrections == 0 {
                break;
            }
        }
        best.1
    }

    /// The nearest point. For a float that is too large to have one, it is some other point.
    #[inline(always)]
    pub fn point(self, float: f64) -> i64 {
        (float * self.scale + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64
    }

    #[inline(always)]
    pub fn float(self, point: i64) -> f64 {
        point as f64 / self.scale
    }

    /// What has to be added to the bits of a point's float to give those of `float`.
    #[inline(always)]
    pub fn correction(self, float: f64, point: i64) -> i64 {
        float.to_bits().wrapping_sub(self.float(point).to_bits()) as i64
    }
}
