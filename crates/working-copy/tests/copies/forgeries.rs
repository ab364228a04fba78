//! Files and messages that say what is not so, and files from the first release.

use geostrata_access::Session;
use geostrata_core::Keeps;
use geostrata_load::Silent;
use geostrata_working_copy::{CheckinOptions, CheckoutOptions, checkin, checkout};
use serde_json::{Value as Json, json};

use crate::accounts::{HIDDEN, compare_all, crew, send};
use crate::site::{Site, counts, poles_in, query};

fn change_position(site: &Site, file: &std::path::Path, change: impl FnOnce(&mut Json)) {
    let record = query(file, "SELECT record FROM gpkgext_geostrata_checkout").remove(0);
    let mut position = serde_json::from_str(&record).unwrap();
    change(&mut position);
    let text = position.to_string().replace('\'', "''");
    site.sql(file, &format!("UPDATE gpkgext_geostrata_checkout SET record = '{text}'"));
}

#[test]
fn a_file_that_claims_other_rows_and_tables_gets_and_deletes_none() {
    let site = Site::new();
    let (crew, file) = crew(&site);
    let lamps = site.db.snapshot("default").unwrap().schema().table("lamps").unwrap().id;
    change_position(&site, &file, |position| {
        position["layers"][0]["grants"] = json!([]);
        let layer = json!({ "name": "more", "table": lamps, "definition": "" });
        position["layers"].as_array_mut().unwrap().push(layer);
    });
    assert_eq!(counts(&checkin(&crew, &file, &compare_all(), &Silent).unwrap()), [0, 0, 0]);
    assert_eq!(poles_in(&file), "1 2");
    assert!(!crew.has_received(HIDDEN) && !crew.has_received("lamps"));
}

#[test]
fn a_file_cannot_name_entries_to_delete_or_pins_to_move() {
    let site = Site::new();
    let (mut crew, file) = crew(&site);
    let theirs = site.path("theirs.gpkg");
    let pin = checkout(&Session::local(&site.db), &theirs, &CheckoutOptions::default(), &Silent);
    let pin = pin.unwrap().pin.unwrap();
    let held = || site.db.pins().unwrap().into_iter().find(|other| other.name == pin);
    let before = held();
    site.db.set_entry("setting", "colour", Some("red")).unwrap();
    site.set(1, "height", 10);
    let path = pin.strip_prefix("checkout:").unwrap().to_owned();
    crew.forger = Some(Box::new(move |message, _| {
        if let Some(position) = message.pointer_mut("/hold/position") {
            position["spent"] = json!([["setting", "colour"]]);
            position["path"] = json!(path);
            position["machine"] = Json::Null;
        }
    }));
    send(&crew, &file).unwrap();
    assert!(before.is_some() && held() == before);
    assert!(site.db.entry("setting", "colour").unwrap().is_some());
}

#[test]
fn a_pin_of_a_version_that_does_not_exist_is_refused() {
    let site = Site::new();
    let (mut crew, file) = crew(&site);
    crew.forger = Some(Box::new(|message, _| {
        message.pointer_mut("/hold/position/version").into_iter().for_each(|it| *it = json!(99));
    }));
    assert!(send(&crew, &file).is_err());
    assert_eq!(site.db.health().unwrap().followers[0].version, "default");
}

#[test]
fn damaged_rows_are_an_error_and_never_a_panic() {
    let site = Site::new();
    let (mut crew, file) = crew(&site);
    site.sql(&file, "UPDATE poles SET height = 1");
    let mut options = CheckinOptions::default();
    options.preview.dry_run = true;
    let mut refused = 0;
    for step in 0..300 {
        crew.forger = Some(Box::new(move |message, rows| {
            if message.get("checkin").is_some() {
                let place = step * rows.len() / 300;
                rows[place] ^= 0x95;
            }
        }));
        refused += usize::from(checkin(&crew, &file, &options, &Silent).is_err());
    }
    assert!(refused > 30, "{refused}");
}

#[test]
fn a_working_copy_of_the_first_release_checks_in_and_stays_in_its_format() {
    let site = Site::new();
    let local = Session::local(&site.db);
    let file = site.path("copy.gpkg");
    let done = checkout(&local, &file, &CheckoutOptions::default(), &Silent).unwrap();
    let name = format!("checkout:{}", file.canonicalize().unwrap().display());
    site.db.pin(&name, "working copy", done.at, Keeps::State).unwrap();
    let fields = "format database version state token extent all_tables path layers spent";
    change_position(&site, &file, |position| {
        position.as_object_mut().unwrap().retain(|key, _| fields.split(' ').any(|it| it == key));
    });
    site.sql(&file, "INSERT INTO poles (owner) VALUES ('new')");
    let done = checkin(&local, &file, &Default::default(), &Silent).unwrap();
    assert_eq!(counts(&done), [1, 0, 0]);
    assert!(
        matches!(&site.db.pins().unwrap()[..], [pin] if pin.name == name && pin.state == done.to)
    );
    assert_eq!(query(&file, "SELECT record ->> 'format' FROM gpkgext_geostrata_checkout"), ["1"]);
}
