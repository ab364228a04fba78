//! Each front end words a hint in its own way, and no library's text names a flag or a command.

use std::fs;
use std::path::{Path, PathBuf};

use geostrata_model::Wording::{CommandLine, Http, Python};
use geostrata_model::{Hint, hint};

/// The sources that may name them, under `crates`.
const EXEMPT: [&str; 6] = [
    "cli",
    // These word hints for the command line.
    "model/src/hint.rs",
    "model/src/quoting.rs",
    // Documents that tell their reader what to type: a publication's README, a mail to the
    // administrator, and the page of a build without Node.js.
    "publish/src/write/readme.rs",
    "inbox/src/notice.rs",
    "server/src/web.rs",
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

fn wordings(hint: &Hint) -> [String; 3] {
    [CommandLine, Python, Http].map(|wording| hint.worded(wording))
}

#[test]
fn options_are_flags_keywords_or_parameters() {
    let hint = hint!(
        {accept_loss = true} ", " {favor = "edit"} ", " {footer = 1} ", " {xy = ["X", "Y"]} ", " {where}
    );
    let expected = [
        "--accept-loss, --favor edit, --footer 1, --xy X,Y, --where",
        r#"accept_loss=True, favor="edit", footer=1, xy=["X","Y"], where="#,
        "accept_loss=true, favor=edit, footer=1, xy=X,Y, where=",
    ];
    assert_eq!(wordings(&hint), expected);
    let options = hint.options();
    assert_eq!(options[0], ("accept_loss".to_owned(), Some("true".to_owned())));
    assert_eq!(options[4], ("where".to_owned(), None));
}

#[test]
fn commands_are_quoted_for_the_shell_and_for_python() {
    let hint = hint!({strata format add("-a \"b") {version = "2024"}});
    let expected = [
        r#"`strata format add --version 2024 -- '-a "b'`"#,
        r#"`db.add_format("-a \"b", version="2024")`"#,
        "adding the format with version=2024",
    ];
    assert_eq!(wordings(&hint), expected);
    assert_eq!(hint.options(), []);
}

#[test]
fn a_users_text_is_never_taken_for_an_option() {
    let name = "--force {force}";
    let hint = hint!("rename {name}");
    assert_eq!(wordings(&hint), ["rename --force {force}"; 3]);
    assert_eq!(hint.options(), []);
}

#[test]
fn a_hint_crosses_the_wire_whole() {
    let hint = hint!("add " {layer} " or " {force = true} " to " {strata import("a") {base}});
    let sent = serde_json::to_string(&hint).unwrap();
    assert_eq!(serde_json::from_str::<Hint>(&sent).unwrap(), hint);
}
