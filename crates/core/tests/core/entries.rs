//! Typed entries of the catalog.

use geostrata_core::{CatalogEntry, Database};
use geostrata_model::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Note(String);

impl CatalogEntry for Note {
    const KIND: &str = "note";
    const IS_TEXT: bool = true;
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Tally {
    count: u64,
}

impl CatalogEntry for Tally {
    const KIND: &str = "tally";
}

#[test]
fn entries_are_stored_as_json_or_bare_text_and_damage_is_named() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let db = Database::create(folder.path())?;
    let note = Note("a \"b\"\n".to_owned());
    db.entries_of().set("n", &note)?;
    assert_eq!(db.entry("note", "n")?.as_ref(), Some(&note.0));
    assert_eq!(db.entries_of().get("n")?, Some(note));

    let tallies = db.entries_of::<Tally>();
    tallies.set("a", &Tally { count: 1 })?;
    let refused =
        tallies.update("a", |tally| Err::<(), _>(Error::refused(format!("{:?}", tally.take()))));
    assert!(refused.is_err());
    assert_eq!(db.entry("tally", "a")?.unwrap(), r#"{"count":1}"#);

    db.set_entry("tally", "b", Some("{"))?;
    assert_eq!(tallies.list().unwrap_err().kind(), ErrorKind::Damaged);
    tallies.retain(|_| false)?;
    assert_eq!(db.entries("tally")?, [("b".to_owned(), "{".to_owned())]);
    Ok(())
}
