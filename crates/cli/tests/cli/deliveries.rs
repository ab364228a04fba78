//! `load`, `format` and `batch`.

use crate::sandbox::{Sandbox, totals};

fn with_wells() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write("wells.csv", "sys_loc_code,driller\nMW-01,E. Miller\n");
    sandbox.setup(&["init", "format add wells", "load wells.csv"]);
    sandbox.write("wells.csv", "sys_loc_code,driller\nMW-01,J. Smith\nMW-02,J. Smith\n");
    sandbox
}

#[test]
fn status_and_json_say_how_a_load_ended() {
    let sandbox = with_wells();
    let dry = sandbox.json("load wells.csv --commit-type merge-only --dry-run", 0);
    assert!(dry["skipped"] == 1 && dry.get("batch").is_none() && dry.get("state").is_none());
    let partly = sandbox.json("load wells.csv --commit-type insert-only", 4);
    assert_eq!(totals(&partly), [1, 0, 0]);
    assert_eq!(["batch", "state", "rejected", "skipped"].map(|name| &partly[name]), [2, 3, 1, 0]);
    sandbox.write("wells.csv", "sys_loc_code,total_depth\nMW-03,-1\n");
    let refused = sandbox.json("load wells.csv", 1);
    assert!(refused["batch"] == 3 && refused["errors"][0]["check"] == "range");
    assert_eq!(sandbox.json("batch show 3", 0)["errors"], refused["errors"]);
    sandbox.json("load wells.csv --commit-type upsert", 2);
}

#[test]
fn revert_compares_by_object_unless_told_otherwise() {
    let sandbox = with_wells();
    sandbox.setup(&["load wells.csv", "row set wells MW-01 loc_type=PZ"]);
    assert_eq!(sandbox.json("batch revert 2", 3)["conflicts"], 1);
    assert_eq!(totals(&sandbox.json("batch revert 2 --by attribute", 0)), [0, 1, 1]);
}

#[test]
fn a_batch_from_the_inbox_names_its_arrival() {
    let sandbox = with_wells();
    std::fs::create_dir(sandbox.path("in")).unwrap();
    sandbox.write("in/wells.csv", "sys_loc_code\nMW-03\n");
    sandbox.setup(&["inbox in --once --settle 0s"]);
    let batch = sandbox.json("batch show 2", 0);
    let arrival = batch["arrival"].as_str().unwrap();
    assert!(sandbox.path("in/accepted").join(arrival).is_dir());
    for command in ["batch list", "batch show 2"] {
        let output = sandbox.strata(command).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(arrival), "{command}");
    }
}

#[cfg(unix)]
#[test]
fn an_interrupt_cancels_the_batch() {
    let sandbox = with_wells();
    let db = geostrata_core::Database::open(&sandbox.path(".strata")).unwrap();
    // The load waits for this draft, and so is sure to be under way when it is interrupted.
    let draft = db.edit("default").unwrap();
    let piped = std::process::Stdio::piped;
    let mut load =
        sandbox.strata("load wells.csv").stdout(piped()).stderr(piped()).spawn().unwrap();
    while db.batches(2).unwrap().len() < 2 && load.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let interrupt = format!("kill -INT {}", load.id());
    assert!(sandbox.program("sh").args(["-c", &interrupt]).status().unwrap().success());
    drop(draft);
    assert_eq!(load.wait_with_output().unwrap().status.code(), Some(1));
    assert_eq!(sandbox.json("batch show 2", 0)["outcome"], "cancelled");
    assert_eq!(db.snapshot("default").unwrap().table("wells").unwrap().count().unwrap(), 1);
}
