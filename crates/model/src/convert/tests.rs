use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Date32Array, Float64Array, TimestampMicrosecondArray};

use super::*;
use crate::Type::{self, *};
use crate::Value;

/// A text read as each type in turn, then shown.
fn through(text: &str, path: &[Type]) -> Option<String> {
    let (mut array, mut from) = (Value::array(&[text.into()], Text).unwrap(), Text);
    for &to in path.iter().chain([&Text]) {
        array = convert(&array, from, to).ok()?;
        assert_eq!(array.data_type(), &to.arrow());
        from = to;
    }
    Some(Value::at(&array, Text, 0).to_string())
}

#[test]
fn text_is_read_in_its_common_spellings() {
    for (ty, text, shown) in [
        (Boolean, " TRUE ", "true"),
        (Boolean, "0", "false"),
        (Int16, "-32768", "-32768"),
        (Int32, "3.0", "3"),
        (Int64, "1.5e3", "1500"),
        (Int64, "  ", ""),
        (Float64, "0.10000000000000001", "0.1"),
        (Float64, "1.50000000000000000000", "1.5"),
        (Float64, "-Infinity", "-inf"),
        (Float64, "nan", "NaN"),
        (Float64, "-0.0", "-0"),
        (Float64, "9007199254740994", "9.007199254740994e15"),
        (Float32, "0.1", "0.10000000149011612"),
        (Float32, "0.10000000149011612", "0.10000000149011612"),
        (Decimal(5, 3), "-0.0500", "-0.05"),
        (
            Decimal(38, 0),
            "99999999999999999999999999999999999999",
            "99999999999999999999999999999999999999",
        ),
        (Date, "2024-02-29 00:00:00", "2024-02-29"),
        (Time, "07:05", "07:05:00"),
        (Timestamp, "1969-12-31 23:59:59.000100000", "1969-12-31T23:59:59.0001"),
        (Instant, "2024-01-01 00:30:00+01", "2023-12-31T23:30:00Z"),
        (Instant, "2024-01-01T00:00:00.5-0530", "2024-01-01T05:30:00.5Z"),
        (Json, "{\"a\": 1e999}", "{\"a\": 1e999}"),
        (Binary, "\\x00fF", "\\x00ff"),
    ] {
        assert_eq!(through(text, &[ty]).as_deref(), Some(shown), "{text} as {ty}");
    }
}

#[test]
fn only_a_valid_offset_is_taken_off_a_local_time() {
    for local in ["2026-08-25T16:30", "2026-12-31 23:59:59.000001", "-000001-01-01T00:00:00"] {
        for offset in ["", "+02:00", "-0930", " +14", "+00:00", "-04:56:02"] {
            assert_eq!(without_offset(&format!("{local}{offset}")), local);
        }
        for other in ["Z", " UTC", "+25:00", "+", "-05:00 or so"] {
            let text = format!("{local}{other}");
            assert_eq!(without_offset(&text), text);
        }
    }
    assert_eq!(without_offset("2026-08-25"), "2026-08-25");
}

#[test]
fn text_that_would_be_changed_is_a_misfit() {
    for (ty, texts) in [
        (Empty, &["", "a"][..]),
        (Boolean, &["2"]),
        (Int16, &["32768", "3.5", "1e99999999999", "-", "."]),
        (Int64, &["9223372036854775808"]),
        (
            Float64,
            &["9007199254740993", "3.14159265358979323846", "1e999", "1e-999", "1e99999999999"],
        ),
        (Float32, &["16777217", "0.123456789", "1e39"]),
        (Decimal(4, 2), &["1.005", "100", "NaN"]),
        (
            Date,
            &["2023-02-29", "1900-02-29", "2024-13-01", "2024-01-01T00:00:01", "2024-01-01T00:00Z"],
        ),
        (Time, &["24:00:01", "12:60", "12:00:00.0000001", "12:00:00Z"]),
        (Timestamp, &["2024-01-01T00:00:00Z", "+9999999-01-01"]),
        (Instant, &["2024-01-01T00:00:00", "2024-01-01", "2024-01-01T00:00:00+01:"]),
        (Json, &["{", "word"]),
        (Binary, &["00", "\\x0", "\\xé"]),
    ] {
        for text in texts {
            assert_eq!(through(text, &[ty]), None, "{text} as {ty}");
        }
    }
}

#[test]
fn types_convert_exactly_or_not_at_all() {
    for (text, path, shown) in [
        ("3", &[Float64, Int16][..], Some("3")),
        ("3.5", &[Float64, Int64], None),
        ("9223372036854775808", &[Float64, Int64], None),
        ("1152921504606846976", &[Float64, Int64], Some("1152921504606846976")),
        ("9007199254740993", &[Int64, Float64], None),
        ("9007199254740992", &[Int64, Float64], Some("9007199254740992")),
        ("70000", &[Int64, Int16], None),
        ("0.1", &[Float64, Float32], None),
        ("0.1", &[Float32, Float64], Some("0.10000000149011612")),
        ("1.25", &[Float64, Decimal(9, 4), Float64], Some("1.25")),
        ("1", &[Int32, Boolean, Int64], Some("1")),
        ("2", &[Int32, Boolean], None),
        ("2024-05-06", &[Date, Timestamp, Date], Some("2024-05-06")),
        ("2024-05-06T00:00:00", &[Timestamp, Instant], None),
        ("", &[Date, Empty, Int16], Some("")),
    ] {
        assert_eq!(through(text, path).as_deref(), shown, "{text} through {path:?}");
    }
}

#[test]
fn a_misfit_has_its_index_or_becomes_null() {
    let array = Value::array(&["1".into(), Value::Null, "x".into()], Text).unwrap();
    let misfit = convert(&array, Text, Int32).unwrap_err();
    assert_eq!((misfit.index, misfit.error.message()), (2, "\"x\" is not a number"));
    let lenient = convert_or_null(&array, Text, Int32);
    assert_eq!((Value::at(&lenient, Int32, 0), lenient.null_count()), (Value::Integer(1), 2));
}

#[test]
fn every_bit_pattern_survives_as_text() {
    let spread = (0..5000_i64).map(|n| n.wrapping_mul(0x1e37_79b9_7f4a_7c15));
    let bits: Vec<i64> = spread.chain([i64::MIN, i64::MAX]).collect();
    let floats = bits.iter().map(|&n| f64::from_bits(n as u64)).filter(|x| !x.is_nan());
    let arrays: [(ArrayRef, Type); 3] = [
        (Arc::new(Float64Array::from_iter_values(floats)), Float64),
        (Arc::new(Date32Array::from_iter_values(bits.iter().map(|&n| (n >> 32) as i32))), Date),
        (Arc::new(TimestampMicrosecondArray::from(bits).with_timezone("UTC")), Instant),
    ];
    for (array, ty) in arrays {
        let text = convert(&array, ty, Text).unwrap();
        assert_eq!(&convert(&text, Text, ty).unwrap(), &array, "{ty}");
    }
}

#[test]
fn the_calendar_agrees_with_jiff() {
    let mut date = jiff::civil::date(1599, 1, 1);
    let first = -i64::from(date.until(jiff::civil::date(1970, 1, 1)).unwrap().get_days());
    for number in first..first + 150_000 {
        let (year, month, day) = (date.year().into(), date.month().into(), date.day().into());
        assert_eq!(calendar::civil(number), (year, month, day));
        assert_eq!(calendar::day_number(year, month, day), Some(number));
        date = date.tomorrow().unwrap();
    }
}

#[test]
fn inference_never_harms_a_value() {
    for (texts, ty) in [
        (&[][..], Empty),
        (&[""], Text),
        (&["1", "", " -2 ", "9223372036854775807"], Int64),
        (&["1", "0.5", "1e-7", "NaN", "-inf", "52.123456789012344"], Float64),
        (&["true", "FALSE"], Boolean),
        (&["0999-01-01"], Date),
        (&["2024-01-01", "2024-01-01 10:00"], Timestamp),
        (&["2024-01-01T10:00:00+02:00"], Instant),
        (&["2024-01-01T10:00:00Z", "2024-01-01T10:00:00"], Text),
        (&["42", "0042"], Text),
        (&["+31612345678"], Text),
        (&["1", "NA"], Text),
        (&["1", "true"], Text),
        (&["-"], Text),
        (&["100000000000000000000"], Text),
        (&["0.12345678901234567890123"], Text),
        (&["9007199254740993", "0.5"], Text),
    ] {
        let mut seen = Inference::default();
        texts.iter().for_each(|text| seen.add(text));
        assert_eq!(seen.ty(), ty, "{texts:?}");
        assert_eq!(texts.iter().rev().fold(Empty, |seen, text| infer(seen, text)), ty, "{texts:?}");
    }
}

#[test]
fn values_serialize_to_valid_json() {
    let values = [Value::Null, true.into(), 1.into(), f64::NAN.into(), Value::Binary(vec![1])];
    assert_eq!(serde_json::to_string(&values).unwrap(), r#"[null,true,1,"NaN","\\x01"]"#);
}
