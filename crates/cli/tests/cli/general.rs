//! What all commands share: finding the database, the streams, and the demo.

use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::json;

use crate::sandbox::{Sandbox, shown, totals};

#[test]
fn a_newcomer_is_led_to_the_right_words() {
    let sandbox = Sandbox::empty();
    sandbox.transcript(&["init"]);
    for (command, advice) in [
        ("merge north", "strata post VERSION"),
        ("table list --at 2024-05-31", "default@2024-05-31"),
        ("version create ..", "cannot be . or .."),
    ] {
        let said = sandbox.transcript(&[command]);
        assert!(said.contains(advice), "{said}");
    }
}

#[test]
fn init_creates_one_database_with_no_state() {
    let sandbox = Sandbox::empty();
    assert_snapshot!(sandbox.transcript(&["log", "init", "init", "log", "--db elsewhere log"]), @r"
    $ strata log
    ! error: there is no database in this folder or any above it
    ! hint: create one with `strata init`, or name one with --db or $STRATA_DB
    [exit 1]
    $ strata init
    Created a database in .strata
    $ strata init
    ! error: .strata: there is a database here already
    [exit 1]
    $ strata log
    STATE  MOMENT  VERSION  AUTHOR  ROWS  MESSAGE
    $ strata --db elsewhere log
    ! error: elsewhere: there is no database here
    ! hint: create one with `strata init`, or name another with --db
    [exit 1]
    ");
}

#[test]
fn the_database_is_the_option_else_the_variable_else_the_nearest_folder() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&["init --db other"]);
    std::fs::create_dir_all(sandbox.path("a/b")).unwrap();
    let has_poles = |arguments, variable: &str| {
        let mut command = sandbox.strata(arguments);
        let output =
            command.current_dir(sandbox.path("a/b")).env("STRATA_DB", variable).output().unwrap();
        assert!(output.status.success(), "{}", shown(&output));
        shown(&output).contains("poles")
    };
    assert!(has_poles("table list", ""));
    assert!(!has_poles("table list", "../../other"));
    assert!(has_poles("--db ../../.strata table list", "../../other"));
    assert!(has_poles("table list --db ../..", "../../other"));
}

#[test]
fn the_author_is_the_option_else_the_variable() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&["--author north-crew row set poles P1 height=10 -m 'Raise it'"]);
    let states = &sandbox.json("log", 0)["states"];
    assert_eq!([&states[0]["author"], &states[0]["message"]], ["north-crew", "Raise it"]);
    assert_eq!(states[1]["author"], "gis-office");
}

#[test]
fn wrong_usage_exits_with_2_in_both_forms() {
    let sandbox = Sandbox::empty();
    assert_snapshot!(sandbox.transcript(&["reconcile", "table create t --column a:word", "export t t.csv --bbox 1,2"]), @r#"
    $ strata reconcile
    ! error: the following required arguments were not provided:
    !   <VERSION>
    !
    ! Usage: strata reconcile <VERSION>
    !
    ! For more information, try '--help'.
    [exit 2]
    $ strata table create t --column a:word
    ! error: invalid value 'a:word' for '--column <NAME:TYPE>...': "word" is not a type; use one of boolean, int16, int32, integer, float32, number, text, binary, date, time, timestamp, instant, json, uuid, geometry, decimal(P,S)
    !
    ! For more information, try '--help'.
    [exit 2]
    $ strata export t t.csv --bbox 1,2
    ! error: invalid value '1,2' for '--bbox <X0,Y0,X1,Y1>': "1,2" is not an extent: it needs 4 numbers, not 2; give X0,Y0,X1,Y1: west, south, east, north
    !
    ! For more information, try '--help'.
    [exit 2]
    "#);
    let error = &sandbox.json("post", 2)["error"];
    assert_eq!(error["kind"], "usage");
    assert_eq!(error["message"], "the following required arguments were not provided: <VERSION>");
}

#[test]
fn negative_numbers_are_values() {
    let sandbox = Sandbox::with_poles();
    assert_eq!(sandbox.json("export poles west.csv --bbox -50,-1,-1,1", 0)["rows"], 1);
    sandbox.setup(&[
        "table create grid --column x:integer --column y:integer --key x,y",
        "version create v",
        "row insert grid x=-1 y=2 --version v",
        "row insert grid x=-3 y=-4 --version v",
        "row insert grid x=5 y=6 --version v",
    ]);
    assert_eq!(totals(&sandbox.json("post v --table grid --key -1,2 -3,-4", 0)), [2, 0, 0]);
    assert_eq!(sandbox.json("row get grid -3,-4", 0)["row"], json!({ "x": -3, "y": -4 }));
    assert_eq!(sandbox.json("log --table grid --key -1,2", 0)["states"][0]["operation"], "INSERT");
}

#[test]
fn control_characters_are_escaped_for_people_and_kept_in_json() {
    let sandbox = Sandbox::with_poles();
    sandbox.setup(&["row set poles P1 'material=a\x1b[2Jb\nc' -m 'bell\x07'"]);
    assert_snapshot!(sandbox.transcript(&["log --table poles --key P1 -n 1"]), @r"
    $ strata log --table poles --key P1 -n 1
    State 2 in default, by gis-office at YYYY-MM-DDThh:mm:ss.ffffffZ: bell\u{7}
      ~ P1
          material  wood → a\u{1b}[2Jb\nc
    ");
    assert_eq!(sandbox.json("row get poles P1", 0)["row"]["material"], "a\x1b[2Jb\nc");
}

#[test]
fn colour_is_off_in_pipes_and_with_no_color() {
    let sandbox = Sandbox::with_poles();
    let coloured = |variables: &[&str]| {
        let variables = variables.iter().map(|name| (name, "1"));
        sandbox.strata("table list").envs(variables).output().unwrap().stdout.contains(&0x1b)
    };
    assert!(!coloured(&[]));
    assert!(coloured(&["CLICOLOR_FORCE"]));
    assert!(!coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let sandbox = Sandbox::with_poles();
    for arguments in ["log", "log --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output =
            sandbox.strata(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(shown(&output), "");
    }
}

#[test]
fn the_demo_runs_twice_and_leaves_a_database_to_go_on_with() {
    let sandbox = Sandbox::with_poles();
    let output = sandbox.strata("demo").env("STRATA_DB", sandbox.path(".strata")).output().unwrap();
    let story = shown(&output);
    assert!(output.status.success(), "{story}");
    for part in [
        "Stopped by 1 conflict",
        "Kept the target",
        "Wrote 3 rows to changes.gpkg",
        "is not in the domain uses",
        "  version study  state 8",
        "  strata serve --db strata-demo/.strata\n",
    ] {
        assert!(story.contains(part), "{part} is not in {story}");
    }
    assert_eq!(sandbox.json("log", 0)["states"].as_array().unwrap().len(), 1);
    assert_eq!(sandbox.json("--db strata-demo conflicts study", 0)["conflicts"], 1);
    let next = story.split("  cd strata-demo\n").nth(1).unwrap();
    next.lines().for_each(|line| sandbox.setup(&[&line.replace("  strata", "--db strata-demo")]));
    assert_eq!(sandbox.json("demo", 0)["folder"], "strata-demo-2");
    assert_snapshot!(sandbox.transcript(&["demo strata-demo"]), @r"
    $ strata demo strata-demo
    ! error: strata-demo: the folder is not empty
    ! hint: name a new folder, or none to have one chosen
    [exit 1]
    ");
}

#[test]
fn an_error_does_not_repeat_the_password_of_a_misplaced_url() {
    let sandbox = Sandbox::with_poles();
    for url in ["postgresql://me:SECRET@127.0.0.1:1/gis", "postgresql:///gis?password=SECRET"] {
        for command in ["checkin", "checkin --json", "sync a.gpkg", "sync a.gpkg --json"] {
            let text = shown(&sandbox.strata(&format!("{command} {url}")).output().unwrap());
            assert!(text.contains("***") && !text.contains("SECRET"), "{text}");
        }
        for command in [format!("log {url}"), format!("load {url}"), "batch show 1".to_owned()] {
            let text = shown(&sandbox.strata(&command).output().unwrap());
            assert!(!text.contains("SECRET"), "{text}");
        }
    }
    let text = shown(&sandbox.strata("init --db me:SECRET@127.0.0.1:1/gis").output().unwrap());
    assert!(text.contains("postgresql://") && !text.contains("SECRET"), "{text}");
}

#[test]
fn a_checkout_replaces_a_file_only_when_told_to_and_when_it_is_closed() {
    let sandbox = Sandbox::with_poles();
    sandbox.write("copy.gpkg", "old");
    sandbox.json("checkout copy.gpkg", 1);
    sandbox.write("copy.gpkg-wal", "");
    sandbox.json("checkout copy.gpkg --overwrite", 1);
    sandbox.json("export poles copy.gpkg --overwrite", 1);
    assert_eq!(sandbox.read("copy.gpkg"), "old");
    std::fs::remove_file(sandbox.path("copy.gpkg-wal")).unwrap();
    sandbox.setup(&["checkout copy.gpkg --overwrite", "checkin copy.gpkg"]);
}

#[test]
fn a_command_waits_for_another_writer_as_long_as_the_option_or_the_variable_says() {
    let sandbox = Sandbox::with_poles();
    let db = geostrata_core::Database::open(&sandbox.path(".strata")).unwrap();
    let _draft = db.edit("default").unwrap();
    let run = |variable: &str, options: &str| {
        let mut command = sandbox.strata(&format!("row delete poles P1 {options}"));
        shown(&command.env("STRATA_LOCK_TIMEOUT", variable).output().unwrap())
    };
    assert_snapshot!(run("100ms", ""), @r"
    ! error: version default is locked by another writer; gave up after 100ms
    ! hint: nothing was written; try again once that writer has ended, or allow a longer lock timeout
    [exit 1]
    ");
    assert!(run("1h", "--lock-timeout 50ms").contains("gave up after 50ms"));
    assert!(run("soon", "").contains("STRATA_LOCK_TIMEOUT: \"soon\" is not a time"));
}
