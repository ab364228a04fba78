//! Each encoding gives back what went in, is chosen where it should be, and survives damage.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array,
    Int16Array, Int32Array, Int64Array, StringArray,
};
use arrow::compute::nullif;
use geostrata_model::{Type, Value};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::trials::{Stored, TYPES, assert_comes_back, decode, round_trip};
use super::{Encoder, Encoding, ValueSpan};

/// A column, the encoding that suits it, and the most bytes that a cell should take.
type Case = (Type, ArrayRef, Encoding, f64);

const ODD_FLOATS: [f64; 8] =
    [f64::NAN, -f64::NAN, -0.0, f64::INFINITY, f64::MIN, f64::MIN_POSITIVE, 5e-324, 1e300];

fn shapes(rows: usize, mut wkt: impl FnMut() -> String) -> ArrayRef {
    Value::array(&Vec::from_iter((0..rows).map(|_| Value::Text(wkt()))), Type::Geometry).unwrap()
}

/// A closed ring of nine vertices near a random place, with each coordinate passed through `spell`.
fn ring(random: &mut StdRng, spell: impl Fn(i64) -> f64) -> String {
    let (x, y) =
        (random.random_range(480e6..530e6) as i64, random.random_range(544e7..549e7) as i64);
    let mut near = |at: i64| spell(at + random.random_range(-12_000..12_000));
    let vertices = Vec::from_iter((0..8).map(|_| format!("{} {}", near(x), near(y))));
    format!("({}, {})", vertices.join(", "), vertices[0])
}

fn cases(random: &mut StdRng, rows: usize) -> Vec<Case> {
    use Encoding::*;
    macro_rules! each {
        ($array:ty, |$row:pat_param| $value:expr) => {
            Arc::new(<$array>::from_iter((0..rows as i64).map(|$row| Some($value)))) as ArrayRef
        };
    }
    let decimals = |array: ArrayRef| -> ArrayRef {
        let array: &Decimal128Array = array.as_any().downcast_ref().unwrap();
        Arc::new(array.clone().with_data_type(Type::Decimal(38, 2).arrow()))
    };
    let uses = ["park", "", "residential", "Église", "a land use with a name of over 32 bytes"];
    let kinds = [
        "POINT EMPTY",
        "POINT ZM (1.5 2.25 -3 4)",
        "LINESTRING M (0 0 1, 0 0 1, 0 0 1)",
        "POLYGON EMPTY",
        "POLYGON Z ((0 0 0.1, 9 0 1e-300, 9 9 1e300, 0 0 0.1), (1 1 0, 2 1 0, 2 2 0, 1 1 0))",
        "MULTIPOINT ((1 2), (-0 3.141592653589793))",
        "GEOMETRYCOLLECTION (POINT (1 2), GEOMETRYCOLLECTION (LINESTRING EMPTY))",
        "CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (2 0, 0 0)))",
        "TIN Z (((0 0 0, 1 0 0, 0 1 1, 0 0 0)))",
    ];
    let surveyed = |millimetres: i64| millimetres as f64 / 1000.0;
    // A geodatabase counts from a false origin, which leaves most floats a little off the grid.
    let from_origin = |it: i64| (it + 5_120_900_000) as f64 / 1000.0 - 5_120_900.0;
    vec![
        (Type::Boolean, each!(BooleanArray, |_| random.random()), Integers, 0.2),
        (Type::Int16, each!(Int16Array, |_| random.random_range(-50..50)), Integers, 1.0),
        (Type::Int32, each!(Int32Array, |_| random.random()), Plain, 4.1),
        (Type::Int64, each!(Int64Array, |row| i64::MAX - 7 * row), Integers, 0.1),
        (Type::Int64, each!(Int64Array, |_| random.random::<i64>() >> 8), Integers, 7.1),
        (Type::Int64, each!(Int64Array, |row| [i64::MIN, i64::MAX][row as usize % 2]), Plain, 8.1),
        (Type::Float32, each!(Float32Array, |_| random.random_range(1.0..2.0)), Integers, 3.0),
        (
            Type::Float64,
            each!(Float64Array, |_| surveyed(random.random_range(-9999..9999))),
            Floats,
            2.0,
        ),
        (Type::Float64, each!(Float64Array, |_| *ODD_FLOATS.choose(random).unwrap()), Plain, 8.1),
        (Type::Float64, each!(Float64Array, |_| f64::NAN), Floats, 0.1),
        (
            Type::Decimal(38, 2),
            decimals(each!(Decimal128Array, |row| -i128::from(row * row))),
            Integers,
            2.6,
        ),
        (
            Type::Decimal(38, 2),
            decimals(each!(Decimal128Array, |row| i128::from(row) << 70)),
            Plain,
            16.1,
        ),
        (Type::Text, each!(StringArray, |_| *uses.choose(random).unwrap()), Dictionary, 0.5),
        (
            Type::Text,
            each!(StringArray, |_| format!("{} Rue de l’Église", random.random::<u16>())),
            Symbols,
            8.0,
        ),
        (Type::Binary, each!(BinaryArray, |_| random.random::<[u8; 9]>()), Plain, 11.1),
        (
            Type::Binary,
            each!(BinaryArray, |row| [row as u8, (row >> 8) as u8].repeat(40)),
            PlainWide,
            84.1,
        ),
        (
            Type::Geometry,
            shapes(rows, || format!("POLYGON ({})", ring(random, surveyed))),
            Shapes,
            44.0,
        ),
        (
            Type::Geometry,
            shapes(rows, || format!("LINESTRING {}", ring(random, from_origin))),
            Shapes,
            52.0,
        ),
        (
            Type::Geometry,
            shapes(rows, || (*kinds.choose(random).unwrap()).to_owned()),
            Shapes,
            60.0,
        ),
        (Type::Geometry, each!(BinaryArray, |_| [0, 0, 0, 0, 1]), Plain, 7.1),
    ]
}

/// An encoder that has seen enough of a column to have a symbol table, if it needs one.
fn trained(ty: Type, cells: &ArrayRef) -> Encoder {
    let mut encoder = Encoder::new(ty, true);
    for _ in 0..if ty == Type::Text { 12 } else { 0 } {
        encoder.write(&cells.to_data(), 0..cells.len(), &mut Vec::new());
    }
    encoder
}

#[test]
fn each_kind_of_column_gets_its_encoding_and_comes_back_bit_for_bit() {
    let random = &mut StdRng::seed_from_u64(1);
    for (ty, cells, encoding, most_bytes) in cases(random, 1024) {
        let mut encoder = trained(ty, &cells);
        let chunk = assert_comes_back(&mut encoder, ty, &cells);
        let (chosen, bytes) =
            (Encoding::ALL[usize::from(chunk[0] >> 1)], chunk.len() as f64 / 1024.0);
        assert!(chosen == encoding && bytes <= most_bytes, "{ty}: {chosen:?} in {bytes} bytes");
        for share_of_nulls in [0.0, 0.3, 0.99] {
            let nulls = BooleanArray::from_iter(
                (0..1024).map(|_| Some(random.random_bool(share_of_nulls))),
            );
            let start = random.random_range(0..1000);
            let some =
                nullif(&cells, &nulls).unwrap().slice(start, random.random_range(1..=1024 - start));
            assert_comes_back(&mut encoder, ty, &some);
        }
    }
}

#[test]
fn sifting_for_one_value_settles_every_row_of_an_encoded_chunk() {
    for (ty, cells, encoding, _) in cases(&mut StdRng::seed_from_u64(2), 1024) {
        let is_plain_number = encoding == Encoding::Plain && ty != Type::Binary;
        if !is_plain_number && !matches!(ty, Type::Geometry | Type::Float32) {
            let mut encoder = trained(ty, &cells);
            let chunk = assert_comes_back(&mut encoder, ty, &cells);
            let span = ValueSpan::of(&cells.slice(500, 1)).unwrap();
            let (left, is_exact) =
                Stored::new(ty, 1024, encoder.symbol_table(), &chunk).sift(&span).unwrap();
            assert!(is_exact && left.contains(&500), "{ty}: {encoding:?}");
        }
    }
}

/// The inputs that `decode` takes for some sound chunks.
fn sound_inputs(random: &mut StdRng) -> Vec<Vec<u8>> {
    let input = |(ty, cells, ..): Case| {
        let chunk = assert_comes_back(&mut trained(ty, &cells), ty, &cells.slice(0, 160));
        let ty = TYPES.iter().position(|&other| other == ty).unwrap() as u8;
        [&[ty, 159, 0], &chunk[..]].concat()
    };
    cases(random, 1024).into_iter().map(input).collect()
}

/// With `STRATA_FUZZ_CORPUS`, it also writes its inputs to that folder, for the fuzzer to start from.
#[test]
fn a_damaged_chunk_under_right_checksums_causes_no_panic() {
    let random = &mut StdRng::seed_from_u64(3);
    for (number, sound) in sound_inputs(random).into_iter().enumerate() {
        if let Some(folder) = std::env::var_os("STRATA_FUZZ_CORPUS") {
            std::fs::write(std::path::Path::new(&folder).join(number.to_string()), &sound).unwrap();
        }
        for _ in 0..150 {
            let mut input = sound.clone();
            // Headers are short, so half of the damage goes to the start.
            let end = if random.random() { input.len().min(80) } else { input.len() };
            let at = random.random_range(0..end);
            match random.random_range(0..4) {
                0 => input.truncate(at),
                1 => input[at] = 0xff,
                _ => input[at] ^= 1 << random.random_range(0..8),
            }
            decode(&input);
            round_trip(&input[..input.len().min(400)]);
        }
    }
}
