//! No library's text names a flag or a command, since Python and HTTP show it too.

use std::fs;
use std::path::{Path, PathBuf};

/// The sources that may name them, under `crates`.
const EXEMPT: [&str; 8] = [
    "cli",
    // These word hints for the command line.
    "model/src/hint.rs",
    "model/src/quoting.rs",
    // Documents that tell their reader what to type: a publication's README, a mail to the
    // administrator, and the page of a build without Node.js.
    "publish/src/write/readme.rs",
    "inbox/src/notice.rs",
    "server/src/web.rs",
    "formats/src/reproject",
    "sync/src/working_copy",
];

/// GDAL's own flags.
const FOREIGN: [&str; 3] = ["--config", "--formats", "--single-line"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    let paths = entries.flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

fn names_flag_or_command(line: &str) -> bool {
    let is_flag = |word: &str| {
        let name = word.strip_prefix("--").unwrap_or_default();
        name.starts_with(|c: char| c.is_ascii_lowercase()) && !FOREIGN.contains(&word)
    };
    let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '-');
    !line.trim_start().starts_with("//") && (line.contains("`strata ") || words.any(is_flag))
}

#[test]
fn flags_and_commands_are_told_from_other_dashes() {
    assert!(names_flag_or_command(r#".with_hint("add --force")"#));
    assert!(names_flag_or_command(r#"Error::invalid("--xy is for text files")"#));
    assert!(names_flag_or_command(r#""see `strata log`""#));
    assert!(!names_flag_or_command(r#""SELECT 1 -- one", "|---|", "a--b""#));
    assert!(!names_flag_or_command("    /// Like `strata log --all`."));
}

#[test]
fn no_library_names_a_flag_or_a_command() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut found = Vec::new();
    let mut searched = 0;
    for member in fs::read_dir(crates).unwrap() {
        for path in sources(&member.unwrap().path().join("src")) {
            let name = path.strip_prefix(crates).unwrap();
            let is_rust = name.extension().is_some_and(|extension| extension == "rs");
            if !is_rust || EXEMPT.iter().any(|exempt| name.starts_with(exempt)) {
                continue;
            }
            searched += 1;
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().zip(1..).filter(|(line, _)| names_flag_or_command(line));
            found
                .extend(lines.map(|(line, number)| format!("{}:{number}: {line}", name.display())));
        }
    }
    assert!(searched > 100, "only {searched} sources were found");
    assert!(found.is_empty(), "name these with `hint!`, or in plain words:\n{}", found.join("\n"));
}
