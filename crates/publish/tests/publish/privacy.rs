//! What must stay out of a publication.

use geostrata_core::{Alteration, MergeOptions, Scope};
use geostrata_model::{ErrorKind, Field, Type};
use geostrata_publish::{ExtractOptions, PublishOptions, moments};

use crate::site::{Site, TABLE, at, only};

fn with_dropped() -> PublishOptions {
    PublishOptions { with_dropped: true, ..PublishOptions::default() }
}

fn mentions(site: &Site, word: &str) -> bool {
    let texts =
        site.contents().into_iter().map(|(_, bytes)| String::from_utf8_lossy(&bytes).into_owned());
    texts.chain(site.stored_rows()).any(|text| text.contains(word))
}

#[test]
fn edits_appear_only_once_they_are_posted_and_are_dated_by_the_post() {
    let site = Site::new();
    site.db.create_version("work", "default", "").unwrap();
    for owner in ["Draft", "Final"] {
        let mut draft = site.db.edit("work").unwrap();
        draft.update(TABLE, &[1.into()], &[("owner", owner.into())]).unwrap();
        draft.commit("").unwrap();
    }
    site.publish();
    assert!(!mentions(&site, "Final"));
    site.db.post("work", &Scope::All, MergeOptions::default()).unwrap();
    assert_eq!(site.publish().oldest, Some(site.now()));
    assert!(mentions(&site, "Final") && !mentions(&site, "Draft"));
}

#[test]
fn a_change_to_a_withheld_column_leaves_no_trace() {
    let site = Site::new();
    site.set(2, "owner", "Yew");
    let done = site.try_publish(&only(&["area", "shape"])).unwrap();
    assert_eq!((done.counts.total(), done.moments), (3, 1));
    assert_eq!((done.withheld, done.notices.len()), (vec!["owner".to_owned()], 1));
    let before = site.contents();
    site.set(1, "owner", "Elm");
    site.alter(Alteration::AddColumn(Field::new("phone", Type::Text)));
    site.set(1, "phone", "555");
    site.publish();
    assert!(site.contents() == before);

    // The pin has moved on, though the manifest has not.
    assert!(site.db.compress(Some(site.now())).unwrap().pruned.unwrap().kept.is_empty());
    site.alter(Alteration::RenameColumn("area".into(), "size".into()));
    site.alter(Alteration::RenameColumn("owner".into(), "area".into()));
    site.set(1, "size", 11i64);
    assert_eq!(site.try_publish(&only(&["area", "shape"])).unwrap().counts.updated, 1);
    for word in ["owner", "phone", "Elm", "Yew", "Ash"] {
        assert!(!mentions(&site, word), "{word}");
    }
}

#[test]
fn rows_from_before_since_show_neither_their_dates_nor_their_past() {
    let site = Site::new();
    let created = site.now();
    site.alter(Alteration::AddColumn(Field::new("secret", Type::Text)));
    site.set(1, "secret", "hush");
    site.alter(Alteration::DropColumn("secret".into()));
    site.set(1, "owner", "Elm");
    let last = site.edit(|draft| draft.delete(TABLE, &[2.into()]));
    let since = last + jiff::SignedDuration::from_micros(1);
    let later = site.set(3, "area", 5i64);
    site.try_publish(&PublishOptions { since: Some(since), ..PublishOptions::default() }).unwrap();

    let listed = moments(site.url(), &ExtractOptions::default()).unwrap();
    assert_eq!(listed.iter().map(|edit| edit.moment).collect::<Vec<_>>(), [since, later]);
    for word in ["Ash", "Birch", "secret", "hush", &created.to_string(), &last.to_string()] {
        assert!(!mentions(&site, word), "{word}");
    }
    assert_eq!(
        site.extract(&at(since)).unwrap(),
        site.export(&format!("default@{since}"), None).unwrap()
    );
    assert_eq!(site.extract(&at(last)).unwrap_err().kind(), ErrorKind::Pruned);
}

#[test]
fn a_snapshot_dated_before_since_still_comes_after_what_is_published() {
    let site = Site::new();
    let early = site.now() + jiff::SignedDuration::from_micros(1);
    site.try_publish(&PublishOptions { since: Some(site.db.now()), ..PublishOptions::default() })
        .unwrap();
    site.edit(|draft| {
        draft.update(TABLE, &[1.into()], &[("owner", "Elm".into())])?;
        draft.set_moment(early)
    });
    site.publish();
    assert_eq!(
        site.extract(&ExtractOptions::default()).unwrap(),
        site.export("default", None).unwrap()
    );
}

#[test]
fn a_dry_run_tells_what_would_be_released_and_writes_nothing() {
    let site = Site::new();
    site.alter(Alteration::DropColumn("owner".into()));
    let done = site.try_publish(&PublishOptions { dry_run: true, ..with_dropped() }).unwrap();
    assert_eq!(
        (done.released.join(","), done.counts.inserted),
        ("id,area,shape,owner".to_owned(), 3)
    );
    assert_eq!(
        done.notices,
        ["column owner has been dropped, but its earlier values are published"]
    );
    assert!(!site.public.exists() && site.db.pins().unwrap().is_empty());
}

#[test]
fn a_column_that_is_dropped_before_a_run_releases_it_stays_out() {
    let site = Site::new();
    site.set(1, "owner", "Elm");
    site.alter(Alteration::DropColumn("owner".into()));
    let done = site.publish();
    assert_eq!((done.released.join(","), done.moments), ("id,area,shape".to_owned(), 1));
    assert!(
        done.notices[0]
            .starts_with("column owner has been dropped, so its earlier values are left out")
    );

    let before = site.contents();
    site.alter(Alteration::AddColumn(Field::new("phone", Type::Text)));
    site.set(1, "phone", "five-five");
    site.alter(Alteration::DropColumn("phone".into()));
    assert!(site.publish().notices[0].starts_with("column phone has been dropped, so"));
    assert!(site.contents() == before);
    for word in ["owner", "Ash", "Elm"] {
        assert!(!mentions(&site, word), "{word}");
    }
    assert_eq!(site.try_publish(&with_dropped()).unwrap_err().kind(), ErrorKind::Refused);

    site.alter(Alteration::AddColumn(Field::new("owner", Type::Text)));
    site.set(2, "owner", "Town");
    assert_eq!(site.publish().released, ["owner"]);
    assert!(mentions(&site, "Town") && !mentions(&site, "Elm"));
}

#[test]
fn a_column_that_was_left_out_is_published_once_it_is_restored() {
    let site = Site::new();
    let whole = site.db.snapshot("default").unwrap();
    site.alter(Alteration::DropColumn("owner".into()));
    site.publish();
    site.edit(|draft| draft.restore(&whole, &Scope::All));
    assert_eq!(site.publish().released, ["owner"]);
    assert_eq!(
        site.extract(&ExtractOptions::default()).unwrap(),
        site.export("default", None).unwrap()
    );
}

#[test]
fn a_dropped_column_is_released_when_it_is_asked_for() {
    for options in [with_dropped(), only(&["owner", "area", "shape"])] {
        let site = Site::new();
        site.set(1, "owner", "Elm");
        site.alter(Alteration::DropColumn("owner".into()));
        site.try_publish(&options).unwrap();
        site.set(1, "area", 5i64);
        site.try_publish(&options).unwrap();
        site.assert_agrees();
    }
}

#[test]
fn dropping_a_released_column_does_not_take_it_back() {
    let site = Site::new();
    site.publish();
    site.set(1, "owner", "Elm");
    site.alter(Alteration::DropColumn("owner".into()));
    assert_eq!(
        site.publish().notices,
        ["column owner has been dropped, but its earlier values stay published"]
    );
    site.assert_agrees();
}
