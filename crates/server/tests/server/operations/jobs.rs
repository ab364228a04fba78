//! The configuration file and its jobs.

use std::path::Path;

use geostrata_core::Database;
use geostrata_model::Result;
use geostrata_server::{Config, Server};

use super::{add_table, eventually};
use crate::site::Site;

fn read(folder: &Path, text: &str) -> Result<Config> {
    std::fs::write(folder.join("server.toml"), text).unwrap();
    Config::read(&folder.join("server.toml"))
}

#[test]
fn wrong_settings_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let db = Database::create(&folder.path().join("db")).unwrap();
    let job = |rest: &str| format!("[[jobs]]\nkind = 'compress'\n{rest}\n");
    let cases = [
        ("\nlisen = 'x'".to_owned(), "unknown field `lisen`"),
        ("\nlisen = 'x'".to_owned(), "line 2"),
        ("[limits]\nbody = '3 cups'".to_owned(), "a size is"),
        ("[limits]\ntime = 'soon'".to_owned(), "\"soon\" is not a time"),
        ("[limits]\nreads = 0".to_owned(), "limits.reads"),
        ("anonymous = 'admin'".to_owned(), "reader or editor"),
        ("anonymous_tables = ['t']".to_owned(), "needs anonymous"),
        ("public_url = 'maps.example'".to_owned(), "public_url"),
        ("cors_origins = ['https://a.example/page']".to_owned(), "has a path"),
        (job("every = '1h'\nprune = '1d'"), "unknown field `prune`"),
        (job("every = '1h'\nprune_after = '0d'"), "above 0"),
        (job("every = '1h'\nat = '02:00'"), "either"),
        (job(""), "either"),
        (job("at = '02:00'").repeat(2), "two jobs"),
        ("[[jobs]]\nkind = 'vacuum'".to_owned(), "unknown variant `vacuum`"),
        ("[[jobs]]\nkind = 'inbox'\nevery = '1s'\npath = 'gone'".to_owned(), "gone"),
    ];
    for (text, words) in cases {
        let listen = ([127, 0, 0, 1], 0).into();
        let start = |config| Server::start(db.clone(), Config { listen, ..config });
        let error = read(folder.path(), &text).and_then(start).unwrap_err().to_string();
        assert!(error.contains(words), "{text}: {error}");
    }
    let limits = read(folder.path(), "[limits]\nbody = '2 MiB'\nupload = 7").unwrap().limits;
    assert_eq!((limits.body, limits.upload), (2 << 20, 7));
}

#[test]
fn the_manuals_settings_are_valid() {
    let folder = tempfile::tempdir().unwrap();
    let manual = include_str!("../../../../../docs/server.md");
    let blocks: Vec<_> = manual.split("```toml\n").skip(1).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        read(folder.path(), block.split("```").next().unwrap()).unwrap();
    }
}

#[test]
fn every_kind_of_job_runs_beside_one_that_fails() {
    let folder = tempfile::tempdir().unwrap();
    let inbox = folder.path().join("inbox");
    std::fs::create_dir(&inbox).unwrap();
    std::fs::write(folder.path().join("inbox.toml"), "folder = 'inbox'\nsettle = '0s'").unwrap();
    let jobs = [
        "kind = 'sync'\nname = 'broken'\ntarget = 'no/folder/copy.gpkg'",
        "kind = 'reconcile'\nby = 'object'",
        "kind = 'compress'\nprune_after = '7y'",
        "kind = 'publish'\ntable = 'wells'\nurl = 'public'",
        "kind = 'sync'\ntarget = 'copy.sqlite'",
        "kind = 'inbox'\npath = 'inbox.toml'",
    ];
    let jobs = jobs.map(|job| format!("[[jobs]]\nevery = '200ms'\n{job}\n")).concat();
    let mut site = Site::with(read(folder.path(), &format!("metrics = 'anyone'\n{jobs}")).unwrap());
    add_table(&site.db, "wells");
    site.db.create_version("field", "default", "").unwrap();
    std::fs::write(folder.path().join("wells.csv"), "id,note\nb,delivered\n").unwrap();
    std::fs::rename(folder.path().join("wells.csv"), inbox.join("wells.csv")).unwrap();

    let field = || site.db.snapshot("field").unwrap();
    eventually(|| field().table("wells").unwrap().count().unwrap() == 2);
    assert_eq!(field().state().author, "job:reconcile");
    let delivered = site.db.snapshot("default").unwrap().id();
    let caught_up = || site.db.pins().unwrap().iter().filter(|pin| pin.state >= delivered).count();
    eventually(|| caught_up() >= 2);
    let names = ["broken", "reconcile", "compress", "publish", "sync", "inbox"];
    eventually(|| {
        let text = site.visitor().get("/metrics").text();
        let line = |name| format!("job_last_ok{{name=\"{name}\"}} {}", u8::from(name != "broken"));
        names.into_iter().all(|name| text.contains(&line(name)))
    });
    assert!(folder.path().join("copy.sqlite").is_file() && folder.path().join("public").is_dir());
    assert!(site.server.stop());
}
