//! Tables of many row groups, most of which a reader of an extent must skip.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int64Array, RecordBatch};
use geostrata_core::Expect;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Field, Type};
use geostrata_publish::{ExtractOptions, extract};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::site::{Site, TABLE, at, extent, point, rolling_up};

/// Gives the lots from 100 on places in a square of 1,000, moved by `shift`.
fn place(site: &Site, count: i64, shift: f64) -> jiff::Timestamp {
    let mut rng = StdRng::seed_from_u64(0);
    let shapes = (0..count).map(|_| {
        let [x, y] = [(); 2].map(|()| (rng.random_range(0.0..1000.0) + shift).to_le_bytes());
        [&[1, 1, 0, 0, 0][..], &x, &y].concat()
    });
    let arrays: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from_iter_values(100..100 + count)),
        Arc::new(BinaryArray::from_iter_values(shapes)),
    ];
    let fields = vec![Field::new("id", Type::Int64), Field::new("shape", Type::Geometry)];
    let batches = vec![RecordBatch::try_new(Field::arrow_schema(&fields), arrays).unwrap()];
    site.edit(|draft| draft.write(TABLE, &MemoryRows { fields, batches }, Expect::Any))
}

pub fn fill(site: &Site, count: i64) -> jiff::Timestamp {
    place(site, count, 0.0)
}

#[test]
fn an_extent_skips_most_row_groups_yet_knows_what_has_left_it() {
    let (site, window) = (Site::new(), extent("100,100,140,140"));
    let mut moments = vec![fill(&site, 60_000), place(&site, 20_000, 3.0)];
    site.publish();
    let read = || {
        let done = extract(
            site.url(),
            &site.out("part.csv"),
            &ExtractOptions { extent: window, ..ExtractOptions::default() },
        );
        done.map(|done| done.bytes_read as f64 / done.bytes_published as f64).unwrap()
    };
    assert!(read() < 0.12, "{}", read());

    let inside = site.export("default", window).unwrap();
    let inside: Vec<i64> =
        inside.lines().filter_map(|line| line.split(',').next()?.parse().ok()).collect();
    moments.push(site.set(inside[0], "shape", point(990, 990)));
    site.publish();
    moments.push(site.set(inside[1], "shape", geostrata_model::Value::Null));
    moments.push(site.edit(|draft| draft.delete(TABLE, &[inside[2].into()])));
    moments.push(place(&site, 5_000, 400.0));
    site.publish();
    for _ in 0..2 {
        for &moment in &moments {
            let exported = site.export(&format!("default@{moment}"), window).unwrap();
            assert_eq!(
                site.extract(&ExtractOptions { extent: window, ..at(moment) }).unwrap(),
                exported
            );
        }
        site.try_publish(&rolling_up()).unwrap();
    }
    assert_eq!(site.files().len(), 1);
    let exported = site.export("default", None).unwrap();
    for memory in [0, usize::MAX] {
        assert!(
            site.extract(&ExtractOptions { memory, ..ExtractOptions::default() }).unwrap()
                == exported
        );
    }
}
