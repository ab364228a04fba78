//! Files in which rows have kept their GlobalIDs and changed their keys.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use geostrata_core::Actor;
use geostrata_load::{Base, ExportOptions, Guard, ImportOptions, Silent, import_layers};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;

use crate::site::Site;

fn global_id(feature: u32) -> String {
    format!("00000000-0000-4000-8000-{feature:012}")
}

/// The table `t` as a file has it. Each row is a key, a feature's number, and a size.
fn csv(rows: &[(u32, u32, u32)]) -> String {
    let line =
        |(key, feature, size): &(u32, u32, u32)| format!("{key},{},{size}\n", global_id(*feature));
    format!("tag,gid,size\n{}", String::from_iter(rows.iter().map(line)))
}

/// Features 1 to 5 under those keys. Each has a note that refers to its key, and a photo that
/// refers to its GlobalID, both under the feature's number.
fn hydrants() -> Site {
    let site = Site::new();
    let child = |name: &str, ty: &str, to: &[&str]| {
        json!({ "name": name, "key": ["no"],
            "columns": [{ "name": "no", "type": "integer" }, { "name": "of", "type": ty }],
            "references": [{ "columns": ["of"], "table": "t", "to": to, "on_delete": "cascade" }] })
    };
    let model = json!({ "tables": [
        { "name": "t", "key": ["tag"], "columns": [
            { "name": "tag", "type": "integer" },
            { "name": "gid", "type": "uuid", "default": "uuid()" },
            { "name": "size", "type": "integer" },
            { "name": "maker", "type": "text", "tracks": "creator" },
        ] },
        child("notes", "integer", &[]),
        child("photos", "uuid", &["gid"]),
    ] });
    let mut draft = site.db.acting_as(Actor::named("ann")).edit("default").unwrap();
    draft.define(&serde_json::from_value(model).unwrap()).unwrap();
    draft.commit("Define").unwrap();
    let mut draft = site.db.acting_as(Actor::named("ann")).edit("default").unwrap();
    for feature in 1..=5 {
        let (no, id) = (i64::from(feature), global_id(feature));
        draft.insert("t", &[("tag", no.into()), ("gid", id.as_str().into())]).unwrap();
        draft.insert("notes", &[("no", no.into()), ("of", no.into())]).unwrap();
        draft.insert("photos", &[("no", no.into()), ("of", id.as_str().into())]).unwrap();
    }
    draft.commit("Survey").unwrap();
    site
}

/// Checks that the table is as `rows` say, and that each feature that is left has its children.
#[track_caller]
fn assert_followed(site: &Site, rows: &[(u32, u32, u32)]) {
    let mut rows = rows.to_vec();
    rows.sort_unstable();
    let stored = site.rows("default", "t");
    assert_eq!(stored.len(), rows.len(), "{rows:?}");
    for (stored, (key, feature, size)) in stored.iter().zip(&rows) {
        let maker = stored.strip_prefix(&format!("{key}|{}|{size}|", global_id(*feature)));
        assert_eq!(maker.map(|it| it == "ann"), Some(*feature <= 5), "{stored} of {rows:?}");
    }
    rows.retain(|(_, feature, _)| *feature <= 5);
    rows.sort_unstable_by_key(|(_, feature, _)| *feature);
    let notes = rows.iter().map(|(key, feature, _)| format!("{feature}|{key}"));
    assert_eq!(site.rows("default", "notes"), Vec::from_iter(notes), "{rows:?}");
    let photos = rows.iter().map(|(_, feature, _)| format!("{feature}|{}", global_id(*feature)));
    assert_eq!(site.rows("default", "photos"), Vec::from_iter(photos), "{rows:?}");
}

#[test]
fn children_follow_their_rows_through_any_renumbering_of_a_whole_file() {
    for seed in 0..20 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut keys = Vec::from_iter(1..=8);
        keys.shuffle(&mut random);
        let rows = keys.into_iter().zip(1..=7).map(|(key, feature)| (key, feature, 9));
        let mut rows = Vec::from_iter(rows.filter(|_| random.random_bool(0.8)));
        // An unknown GlobalID under the key of a row that has not moved is an edit of that row.
        let kept = Vec::from_iter(rows.iter().map(|(_, feature, _)| *feature));
        rows.retain(|(key, feature, _)| *feature <= 5 || *key > 5 || kept.contains(key));
        let site = hydrants();
        let options = ImportOptions { guard: Guard::Confirmed, ..ImportOptions::default() };
        site.csv(&csv(&rows), &options).unwrap_or_else(|error| panic!("{rows:?}: {error}"));
        assert_followed(&site, &rows);
    }
}

#[test]
fn new_keys_for_all_rows_are_not_taken_for_deleting_most() {
    let rows = Vec::from_iter((1..=5).map(|feature| (feature + 100, feature, 1)));
    for base in [Base::Recorded, Base::At("default".into())] {
        let site = hydrants();
        site.csv(&csv(&rows), &ImportOptions { base, ..ImportOptions::default() }).unwrap();
        assert_followed(&site, &rows);
    }
}

#[test]
fn a_returning_export_is_followed_too() {
    let site = hydrants();
    let columns = Some(["tag", "gid", "size"].map(str::to_owned).into());
    site.export("part.csv", &ExportOptions { columns, ..ExportOptions::default() });
    let take = |rows: &[(u32, u32, u32)]| {
        site.file("part.csv", &csv(rows));
        site.import("part.csv", &ImportOptions::default())
    };
    // A row cannot take the key of a deleted one, whose notes would then be its own.
    let error = take(&[(1, 1, 7), (2, 2, 7), (3, 4, 7), (5, 5, 7)]).unwrap_err();
    assert!(error.message().contains("still refer to the deleted row"), "{error}");
    // Two rows swap, one goes, and a new row takes the key that another leaves.
    let rows = [(2, 1, 7), (1, 2, 7), (40, 4, 7), (4, 6, 7), (5, 5, 7)];
    take(&rows).unwrap();
    assert_followed(&site, &rows);
}

#[test]
fn a_layer_of_children_is_in_the_new_keys_wherever_it_stands_in_the_file() {
    let rows = [(2, 1, 7), (3, 2, 7), (1, 3, 7), (4, 4, 7), (5, 5, 7)];
    let site = hydrants();
    let files = [
        site.file("notes.csv", "no,of\n1,2\n2,3\n3,1\n4,4\n5,5\n"),
        site.file("t.csv", &csv(&rows)),
    ];
    let open =
        |path: &std::path::PathBuf| geostrata_formats::open(path, &Default::default()).unwrap();
    let layers = Vec::from_iter(files.iter().flat_map(open));
    import_layers(&site.db, &files[1], &layers, &ImportOptions::default(), &Silent).unwrap();
    assert_followed(&site, &rows);
}
