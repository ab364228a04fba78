//! Input that once crashed or stalled a reader, and input at and past each limit.

use std::io::Write;
use std::sync::Arc;

use geostrata::arrow::array::{ArrayRef, BinaryArray};
use geostrata::arrow::buffer::OffsetBuffer;
use geostrata::sql::{Expression, Session, Sql};
use geostrata::{ErrorKind, Type, Value};
use geostrata_formats::ReadOptions;
use geostrata_model::convert::{Builder, MAX_RECORD_BYTES, MAX_VALUE_BYTES, convert};
use zip::CompressionMethod::{Deflated, Stored};

use crate::files::read;
use crate::memory::peak_during;
use crate::mutator::varint;
use crate::runner::Target;
use crate::site::{Site, first_key, unzip, zip};

/// Requires that a file is refused with these words and a hint, in little memory.
#[track_caller]
fn refuses(site: &Site, name: &str, words: &str) {
    let (outcome, peak) = peak_during(|| read(&site.path(name), &ReadOptions::default()));
    let error = outcome.unwrap_err();
    let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
    assert!(format!("{error}: {cause}").contains(words), "{error}: {cause}");
    assert!(error.kind() == ErrorKind::Invalid && error.hint().is_some(), "{error}");
    assert!(peak < 32 << 20, "{name} took {peak} bytes");
}

/// A Parquet file with these pages and one required column of integers, in groups that each claim
/// this many children.
fn parquet(pages: &[u8], groups: &[u64], row_groups: &[u8]) -> Vec<u8> {
    let group = |&count: &u64| [b"\x35\0\x18\x01a\x15", &varint(2 * count)[..], b"\0"].concat();
    let schema = groups.iter().flat_map(group).collect::<Vec<u8>>();
    let length = varint(groups.len() as u64 + 1);
    let leaf = b"\x15\x02\x25\0\x18\x01a\0";
    let footer =
        [b"\x15\x02\x19\xfc", &length[..], &schema, leaf, b"\x16\x02\x19", row_groups, b"\0"]
            .concat();
    [b"PAR1", pages, &footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

/// A file with one row, whose column is these pages, packed with Snappy.
fn parquet_of(pages: &[u8]) -> Vec<u8> {
    let size = varint(2 * pages.len() as u64);
    let column = b"\x1c\x19\x1c\x26\0\x1c\x15\x02\x19\x15\0\x19\x18\x01a\x15\x02\x16\x02\x16";
    let rest = b"\x26\x08\0\0\x16\x02\x16\x02\0";
    parquet(pages, &[1], &[&column[..], &size, b"\x16", &size, rest].concat())
}

#[test]
fn a_parquet_footer_is_not_taken_at_its_word() {
    let (_turn, site) = (Target::new(), Site::new());
    let most = i32::MAX as u64;
    site.write("deep.parquet", parquet(&[], &[1; 50_000], b"\x0c"));
    refuses(&site, "deep.parquet", "nested more than 64 deep");
    site.write("children.parquet", parquet(&[], &[1, most], b"\x0c"));
    refuses(&site, "children.parquet", "lacks some of its columns");
    site.write("groups.parquet", parquet(&[], &[1], &[b"\xfc", &varint(most)[..]].concat()));
    refuses(&site, "groups.parquet", "footer is not well-formed");
}

#[test]
fn a_parquet_page_is_not_taken_at_its_word() {
    let (_turn, site) = (Target::new(), Site::new());
    let (most, packed) = (varint(2 * i32::MAX as u64), b"\x04\x0c\x07\0\0\0");
    let page = |size: &[u8]| {
        [b"\x15\0\x15", size, b"\x15\x0c\x2c\x15\x02\x15\0\x15\x06\x15\x06\0\0", packed].concat()
    };
    read(&site.write("sound.parquet", parquet_of(&page(b"\x08"))), &ReadOptions::default())
        .unwrap();
    site.write("size.parquet", parquet_of(&page(&most)));
    refuses(&site, "size.parquet", "beyond 512 MiB, the limit is 100 to 1");
    let dictionary = [b"\x15\x04\x15\x08\x15\x0c\x4c\x15", &most[..], b"\x15\0\0\0", packed];
    site.write("entries.parquet", parquet_of(&dictionary.concat()));
    refuses(&site, "entries.parquet", "header of a page is not well-formed");
}

#[test]
fn a_view_that_never_ends_or_makes_a_huge_value_is_stopped() {
    let (_turn, site) = (Target::new(), Site::new());
    let endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT n FROM r";
    for (view, words) in
        [(endless, "more work than the limit"), ("SELECT zeroblob(999000000) n", "256 MiB")]
    {
        let path = site.write("t.sqlite", []);
        let file = rusqlite::Connection::open(&path).unwrap();
        file.execute_batch(&format!("CREATE VIEW v AS {view}")).unwrap();
        let options = ReadOptions { layer: Some("v".into()), ..ReadOptions::default() };
        let error = read(&path, &options).unwrap_err();
        assert!(error.message().contains(words), "{error}");
    }
}

#[test]
fn an_index_cannot_repeat_a_shape_without_end() {
    let (_turn, site) = (Target::new(), Site::new());
    let mut members = unzip(&site.export("t.zip"));
    members.retain(|(name, _)| !name.ends_with(".dbf"));
    let index = &mut members.iter_mut().find(|(name, _)| name.ends_with(".shx")).unwrap().1;
    index.extend(index[100..108].repeat(1000));
    let words = (index.len() as u32 / 2).to_be_bytes();
    index[24..28].copy_from_slice(&words);
    site.write("t.zip", zip(&members, Stored));
    refuses(&site, "t.zip", "shapes that overlap");
}

#[test]
fn thousands_of_columns_with_one_name_are_told_apart_quickly() {
    let (_turn, site) = (Target::new(), Site::new());
    let mut head = [0; 32];
    head[8..12].copy_from_slice(&[32 * 1001u16, 1001].map(u16::to_le_bytes).concat());
    let column = [&b"a\0\0\0\0\0\0\0\0\0\0C\0\0\0\0\x01"[..], &[0; 15]].concat();
    let path = site.write("t.dbf", [&head[..], &column.repeat(1000)].concat());
    let start = std::time::Instant::now();
    let layers = geostrata_formats::open(&path, &ReadOptions::default()).unwrap();
    assert_eq!(layers[0].info().fields[999].name, "a_1000");
    assert!(start.elapsed().as_secs() < 20);
}

#[test]
fn lakes_find_their_islands_among_many_and_along_a_long_coast() {
    let (_turn, site) = (Target::new(), Site::new());
    let square = |x: usize, y: usize, side: usize| {
        format!("({x} {y}, {x} {}, {} {}, {} {y}, {x} {y})", y + side, x + side, y + side, x + side)
    };
    let lake = |x: usize, y: usize| format!("({x} {y}, {} {y}, {x} {}, {x} {y})", x + 1, y + 1);
    let island = |n: usize| {
        let (x, y) = (10 + n % 40 * 9, n / 40 * 9);
        format!("({}, {})", square(x, y, 3 + n % 5), lake(x + 1, y + 1))
    };
    let coast = String::from_iter((0..3000).map(|y| format!("{} {y}, ", y % 2)));
    let lakes = String::from_iter((0..1000).map(|n| format!(", {}", lake(3, 1 + n * 2))));
    let islands = Vec::from_iter((0..1200).map(island)).join(", ");
    let shape = format!("MULTIPOLYGON ((({coast}9 2999, 9 0, 0 0){lakes}), {islands})");
    let mut draft = site.db.edit("default").unwrap();
    let cells = [("geom", shape.as_str().into())];
    draft.update("things", &first_key(), &cells).unwrap();
    draft.update("things", &["é, \"2\"".into(), (-9_007_199_254_740).into()], &cells).unwrap();
    draft.commit("Map the coast").unwrap();
    site.export("t.shp");
    let layer =
        geostrata_formats::open(&site.path("t.shp"), &ReadOptions::default()).unwrap().remove(0);
    let column = (layer.info().fields.len() - 1, Type::Geometry);
    let batch = layer.rows(&[column]).unwrap().collect().unwrap();
    assert!(Value::at(batch.column(0), Type::Geometry, 0).to_string() == shape);
}

#[test]
fn sql_that_nests_without_brackets_does_not_overflow_the_stack() {
    let (_turn, site) = (Target::new(), Site::new());
    let sql = Sql::new(Session::local(&site.db));
    for times in [15, 90, 200, 1500] {
        for opening in ["EXPLAIN ", "DESC ", "PREPARE a AS ", "IF 1 THEN ", "INSERT INTO things "] {
            assert!(sql.query(&format!("{}SELECT 1", opening.repeat(times))).is_err(), "{opening}");
        }
        let conditions = [
            format!("CAST(1 AS {}INT{})", "ARRAY<".repeat(times), "> ".repeat(times)),
            format!("CAST(1 AS {}INT{})", "STRUCT<a INT, b ".repeat(times), "> ".repeat(times)),
            format!("CAST(1 AS INT{})", "[]".repeat(times)),
            format!("{}1", "INTERVAL ".repeat(times)),
        ];
        for condition in conditions {
            let errors = [
                Expression::parse(&condition).err(),
                sql.query(&format!("SELECT {condition}")).err(),
            ];
            let is_deep = |error: &geostrata::Error| error.message().contains("16 levels");
            assert_eq!(
                errors.iter().flatten().filter(|error| is_deep(error)).count(),
                2 * usize::from(times > 16)
            );
        }
    }
}

#[test]
fn a_mistake_deep_in_a_condition_is_not_tried_in_every_way() {
    let _turn = Target::new();
    for opening in ["CAST(", "POSITION(", "CEIL(", "NOT (", "CASE - "] {
        let text = format!("{}1 2", opening.repeat(40));
        assert!(Expression::parse(&text).is_err());
        assert!(Expression::parse_cql2(&text, 64, &|wkb| Ok(wkb.to_vec())).is_err());
    }
    Expression::parse(&format!("{}1{} = 1", "CAST(".repeat(40), " AS INT)".repeat(40))).unwrap();
}

#[test]
fn yaml_cannot_grow_without_end_through_aliases() {
    let (_turn, site) = (Target::new(), Site::new());
    let path = site
        .write("api.yml", format!("a: &a [{}]\nb: [{}]", "x,".repeat(3000), "*a,".repeat(3000)));
    let error = geostrata_edfi::import_openapi(&mut site.db.edit("default").unwrap(), &path, &[]);
    assert!(error.unwrap_err().message().contains("more than 10 times as large"));
}

#[test]
fn a_workbook_that_says_it_unpacks_out_of_proportion_is_not_unpacked() {
    let (_turn, site) = (Target::new(), Site::new());
    let mut bytes = zip(&unzip(&site.export("t.xlsx")), Deflated);
    let listing = bytes.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap();
    bytes[listing + 24..][..4].copy_from_slice(&(900u32 << 20).to_le_bytes());
    site.write("t.xlsx", bytes);
    refuses(&site, "t.xlsx", "beyond 32 MiB, the limit is 200 to 1");
}

#[test]
#[ignore = "it reads gigabytes, which takes a debug build a minute"]
fn text_that_never_ends_is_followed_only_to_the_limit() {
    let (_turn, site) = (Target::new(), Site::new());
    for (name, start) in
        [("t.csv", "sep=,\na,b\n1,\""), ("t.geojson", "{\"features\":[{\"type\":\"")]
    {
        let mut file = std::fs::File::create(site.path(name)).unwrap();
        write!(file, "{start}{}", "x".repeat(2 << 20)).unwrap();
        // The rest is a hole, which takes no room on the disk.
        file.set_len(2 * MAX_RECORD_BYTES as u64).unwrap();
        refuses(&site, name, "768 MiB");
    }
}

#[test]
fn a_feature_is_measured_before_it_takes_memory() {
    let (_turn, site) = (Target::new(), Site::new());
    let feature = |properties: String| {
        format!(r#"{{"features":[{{"type":"Feature","properties":{{{properties}}}}}]}}"#)
    };
    site.write("objects.geojson", feature(format!(r#""a":[{}0]"#, "{},".repeat(1_000_000))));
    refuses(&site, "objects.geojson", "more than 1000000 JSON objects");
    site.write("members.geojson", feature(r#""":0,"#.repeat(20_000)));
    refuses(&site, "members.geojson", "more than 10000 columns");
    site.write("deep.geojson", format!(r#"{{"features":[{}"#, r#"{"geometry":"#.repeat(1000)));
    refuses(&site, "deep.geojson", "nested more than 127 deep");
    // Wherever the first attempt at a long feature ends, it is read.
    for shift in 0..6 {
        let (text, numbers) =
            (r#"{\""#.repeat(100) + &"x".repeat(1_047_900), "-1.5e1,".repeat(100));
        let long = feature(format!(r#""a":"{text}",{:shift$}"b":[{numbers}0]"#, ""));
        read(&site.write("long.geojson", long), &ReadOptions::default()).unwrap();
    }
}

#[test]
fn a_value_may_reach_the_limit_and_not_pass_it() {
    let _turn = Target::new();
    let array = |last: usize| -> ArrayRef {
        let ends = OffsetBuffer::from_lengths([1, last]);
        Arc::new(BinaryArray::new(ends, vec![0u8; last + 1].into(), None))
    };
    assert!(convert(&array(MAX_VALUE_BYTES), Type::Binary, Type::Binary).is_ok());
    for ty in [Type::Binary, Type::Geometry] {
        let misfit = convert(&array(MAX_VALUE_BYTES + 1), Type::Binary, ty).unwrap_err();
        assert!(misfit.index == 1 && misfit.error.message().contains("256 MiB"));
    }
    assert!(Builder::new(Type::Binary, 1).push_bytes(&vec![0; MAX_VALUE_BYTES + 1]).is_err());
}
