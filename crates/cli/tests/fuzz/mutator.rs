//! Seeded changes to valid input.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// Where lengths, counts and offsets tend to go wrong.
const INTEGERS: [u64; 14] = [
    0,
    1,
    2,
    0x7f,
    0x80,
    0xff,
    0xffff,
    0x0fff_ffff,
    0x7fff_ffff,
    0x8000_0000,
    0xffff_ffff,
    i64::MAX as u64,
    f64::MAX.to_bits(),
    u64::MAX,
];

/// What text of any syntax finds hard, with a space between the words.
const WORDS: &str = "\" ' \\ , ; : . - + ( ) [ ] { } < > = % @ / \n \r \t \0 é İ 😀 \u{feff} \u{a0} \
    null true NaN inf -0 1e999 1e-999 -9223372036854775808 99999999999999999999999999999999999999999 \
    9999-12-31 -999999-01-01 24:00:00 +23:59 \\ud800 [] {} \"\"";

/// The source of every choice in one case.
pub struct Mutator {
    random: StdRng,
    /// How many bytes of input it has handed out.
    pub given: usize,
}

impl Mutator {
    pub fn new(seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), given: 0 }
    }

    /// A number under `end`, or 0 if there is none.
    pub fn below(&mut self, end: usize) -> usize {
        self.random.random_range(0..end.max(1))
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// One of the samples after a few changes, which may draw on the others.
    pub fn bytes(&mut self, samples: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let mut bytes = self.pick(samples).as_ref().to_vec();
        for _ in 0..*self.pick(&[1, 1, 1, 2, 2, 3, 6]) {
            let other = self.pick(samples).as_ref();
            self.change(&mut bytes, other);
        }
        self.given += bytes.len();
        if let Some(path) = std::env::var_os("STRATA_FUZZ_KEEP").filter(|path| !path.is_empty()) {
            std::fs::write(path, &bytes).unwrap();
        }
        bytes
    }

    pub fn text(&mut self, samples: &[impl AsRef<[u8]>]) -> String {
        String::from_utf8_lossy(&self.bytes(samples)).into_owned()
    }

    fn change(&mut self, bytes: &mut Vec<u8>, other: &[u8]) {
        // Headers and footers say the most about the rest.
        let at = match self.below(8) {
            0 => self.below(bytes.len().min(128)),
            1 => bytes.len() - self.below(bytes.len().min(128)),
            _ => self.below(bytes.len()),
        };
        let end = bytes.len().min(at + 1 + self.below(24));
        // Binary formats have offsets, so they seldom outlive a change of length.
        let kinds = if other.contains(&0) && self.below(4) > 0 { 0..4 } else { 0..15 };
        let integer = *self.pick(&INTEGERS);
        let (range, new) = match self.random.random_range(kinds) {
            0 => (at..end.min(at + 1), vec![bytes.get(at).unwrap_or(&0) ^ 1 << self.below(8)]),
            1 => (at..end.min(at + 1), vec![self.random.random()]),
            kind @ (2 | 3) => {
                let mut new = integer.to_le_bytes()[..*self.pick(&[1, 2, 4, 4, 8])].to_vec();
                match self.below(3) {
                    0 if kind == 3 => new.reverse(),
                    1 if kind == 3 => new = varint(integer >> self.below(2)),
                    _ => {}
                }
                (at..bytes.len().min(at + new.len()), new)
            }
            4 => (at..bytes.len(), Vec::new()),
            5 => (at..end, Vec::new()),
            6 => (at..at, bytes[at..end].repeat(*self.pick(&[1, 2, 40, 300, 5000]))),
            7 => {
                let start = self.below(other.len());
                (at..end, other[start..other.len().min(start + self.below(200))].to_vec())
            }
            8 => (at..at, self.word()),
            9 | 10 => (run_at(bytes, at, u8::is_ascii_alphanumeric), self.word()),
            11 | 12 => {
                let number = integer.wrapping_add(self.below(3) as u64).wrapping_sub(1);
                (run_at(bytes, at, u8::is_ascii_digit), number.to_string().into_bytes())
            }
            // The samples are the dictionary of their own format.
            _ => {
                let word = run_at(other, self.below(other.len()), u8::is_ascii_alphanumeric);
                (run_at(bytes, at, u8::is_ascii_alphanumeric), other[word].to_vec())
            }
        };
        bytes.splice(range, new);
    }

    fn word(&mut self) -> Vec<u8> {
        self.pick(&Vec::from_iter(WORDS.split(' '))).as_bytes().to_vec()
    }
}

/// The run of bytes of one class that is at `at`, or comes next.
fn run_at(bytes: &[u8], at: usize, is: fn(&u8) -> bool) -> std::ops::Range<usize> {
    let inside = at + bytes[at..].iter().take_while(|byte| !is(byte)).count();
    let before = bytes[..inside].iter().rev().take_while(|byte| is(byte)).count();
    inside - before..inside + bytes[inside..].iter().take_while(|byte| is(byte)).count()
}

/// A number as Thrift and Parquet write it.
pub fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number > 0x7f {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}
