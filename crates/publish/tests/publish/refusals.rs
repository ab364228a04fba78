//! Locations that must not be written to, and history that is gone.

use geostrata_core::{Database, NewTable};
use geostrata_model::{ErrorKind, Field, Type};
use geostrata_publish::{ExtractOptions, PublishOptions, publish};

use crate::site::{Site, TABLE, at, only};

#[test]
fn a_location_keeps_to_what_its_first_run_settled() {
    let site = Site::new();
    site.edit(|draft| {
        draft
            .create_table(NewTable::natural("roads", vec![Field::new("id", Type::Int64)], &["id"]))
            .map(drop)
    });
    site.db.create_version("work", "default", "").unwrap();
    site.try_publish(&only(&["area"])).unwrap();
    site.set(1, "area", 1i64);
    let (before, other, plain) = (site.contents(), Site::new(), PublishOptions::default());
    for (db, table, options, said) in [
        (&site.db, "roads", &plain, "of table lots"),
        (&other.db, TABLE, &plain, "of another database"),
        (&site.db, TABLE, &only(&["area", "owner"]), "with the columns area"),
        (
            &site.db,
            TABLE,
            &PublishOptions { since: Some(site.now()), ..plain.clone() },
            "with all history",
        ),
        (
            &site.db,
            TABLE,
            &PublishOptions { version: Some("work".into()), ..plain.clone() },
            "of version default",
        ),
    ] {
        let error = publish(db, table, site.url(), options).unwrap_err();
        assert!(error.kind() == ErrorKind::Refused && error.message().ends_with(said), "{error}");
    }
    assert!(site.contents() == before);
    assert_eq!(site.try_publish(&only(&["id", "AREA"])).unwrap().counts.updated, 1);
}

#[test]
fn a_folder_with_other_data_is_left_alone() {
    for name in ["theirs.parquet", "README.md", "manifest.json"] {
        let site = Site::new();
        std::fs::create_dir(&site.public).unwrap();
        std::fs::write(site.public.join(name), "{}").unwrap();
        let error = site.try_publish(&PublishOptions::default()).unwrap_err();
        assert!(error.to_string().contains(name) && site.contents().len() == 1, "{error}");
    }
}

#[test]
fn a_database_restored_from_an_older_backup_is_told_so() {
    let site = Site::new();
    let backup = site.folder.path().join("backup");
    site.db.backup(&backup).unwrap();
    site.set(1, "owner", "Elm");
    site.publish();
    let site = Site { db: Database::open(&backup).unwrap(), ..site };
    for owner in ["Ash", "Oak", "Yew"] {
        site.set(1, "owner", owner);
        let error = site.try_publish(&PublishOptions::default()).unwrap_err();
        assert!(error.hint().unwrap().contains("restored from an older backup"), "{error}");
    }
}

#[test]
fn a_prune_keeps_what_has_not_been_published() {
    let site = Site::new();
    site.publish();
    let middle = site.set(1, "owner", "Elm");
    site.db.compress(Some(site.set(1, "owner", "Oak"))).unwrap();
    assert_eq!(site.publish().counts.updated, 2);
    site.db.compress(Some(site.now())).unwrap();
    assert!(site.export(&format!("default@{middle}"), None).is_err());
    assert!(site.extract(&at(middle)).unwrap().contains("Elm"));

    let [pin] = &site.db.pins().unwrap()[..] else { panic!("one pin is enough") };
    site.db.release_pin(&pin.name).unwrap();
    site.db.compress(Some(site.set(1, "owner", "Yew"))).unwrap();
    assert_eq!(site.try_publish(&PublishOptions::default()).unwrap_err().kind(), ErrorKind::Pruned);
}

#[test]
fn a_moment_that_was_pruned_before_publishing_is_an_error() {
    let site = Site::new();
    let first = site.now();
    let marked = site.set(1, "owner", "Elm");
    site.db.create_marker("audit", "default").unwrap();
    let lost = site.edit(|draft| draft.delete(TABLE, &[2.into()]));
    site.db.compress(Some(site.set(1, "owner", "Oak"))).unwrap();
    site.publish();
    assert_eq!(site.extract(&at(marked)).unwrap(), site.export("default@audit", None).unwrap());
    assert_eq!(
        site.extract(&ExtractOptions::default()).unwrap(),
        site.export("default", None).unwrap()
    );
    for moment in [first, lost] {
        assert_eq!(site.extract(&at(moment)).unwrap_err().kind(), ErrorKind::Pruned);
    }
}

#[test]
fn urls_that_cannot_be_published_to_are_refused_at_once() {
    let site = Site::new();
    for url in ["", "ftp://127.0.0.1/lots", "http://127.0.0.1/lots", "://"] {
        let error = publish(&site.db, TABLE, url, &PublishOptions::default()).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.hint().is_some(), "{url}: {error}");
    }
}
