//! The documentation shows what the program does.
//!
//! The `console` blocks of a page run in order, in one shell in an empty folder. A command starts
//! with `$ ` and goes on over lines that start with `> `. In its output, a line `...` stands for
//! any lines and `[..]` for any text within a line. Moments, ages and sizes need not match.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::sandbox::{STRATA, Sandbox, shown, steady};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

#[derive(Default)]
struct Example {
    command: String,
    output: String,
}

fn examples(page: &str) -> Vec<Example> {
    let (mut examples, mut inside) = (Vec::<Example>::new(), false);
    for line in page.lines() {
        if line.starts_with("```") {
            inside = line == "```console";
        } else if let Some(command) = line.strip_prefix("$ ").filter(|_| inside) {
            examples.push(Example { command: command.to_owned(), ..Example::default() });
        } else if let Some(example) = examples.last_mut().filter(|_| inside) {
            match line.strip_prefix("> ").filter(|_| example.output.is_empty()) {
                Some(more) => example.command += &format!("\n{more}"),
                None => example.output += &format!("{line}\n"),
            }
        }
    }
    examples
}

fn matches(expected: &str, actual: &str) -> bool {
    let line = |line: &str| match line.trim() {
        "..." => "(.*\n)*".to_owned(),
        _ => format!("{}\n", regex::escape(line).replace(r"\[\.\.\]", ".*")),
    };
    let pattern: String = steady(expected).trim_end().lines().map(line).collect();
    let actual: String =
        steady(actual).trim_end().lines().map(|line| format!("{line}\n")).collect();
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&actual)
}

/// Runs a page's examples, and describes those that went otherwise.
fn mismatches(page: &str) -> Vec<String> {
    let (examples, sandbox) = (examples(page), Sandbox::empty());
    // Each command's output ends with its status between two separators, and `$?` is kept.
    let step = |example: &Example| {
        format!("{}\ns=$?; printf '\\037%s\\036' $s; (exit $s)\n", example.command)
    };
    let script = format!("exec 2>&1\n{}", examples.iter().map(step).collect::<String>());
    let folder = Path::new(STRATA).parent().unwrap().display();
    let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
    let output = sandbox.program("sh").arg("-c").arg(script).env("PATH", path).output().unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    let mut results = output.split('\x1e');
    let differs = |Example { command, output: expected }: &Example| {
        let result = results.next().unwrap_or_default();
        let (actual, status) = result.split_once('\x1f').unwrap_or((result, "none"));
        let failure_shown =
            expected.contains("error") || status == "3" && expected.contains("conflict");
        let as_shown = matches(expected, actual) && (status == "0" || failure_shown);
        (!as_shown).then(|| {
            format!("$ {command}\n--- shown\n{expected}--- actual, status {status}\n{actual}")
        })
    };
    examples.iter().filter_map(differs).collect()
}

#[cfg(unix)]
#[test]
fn console_blocks_show_what_happens() {
    let mut all = pages(&root().join("docs"));
    all.extend(Some(root().join("README.md")).filter(|readme| readme.exists()));
    let (mut ran, mut wrong) = (0, String::new());
    for path in all {
        let page = std::fs::read_to_string(&path).unwrap();
        ran += examples(&page).len();
        wrong.extend(mismatches(&page).iter().map(|text| format!("{}\n{text}\n", path.display())));
    }
    assert!(ran > 0);
    assert!(wrong.is_empty(), "{wrong}");
}

#[cfg(unix)]
#[test]
fn an_example_that_goes_otherwise_is_caught() {
    let wrong = |block: &str| mismatches(&format!("```console\n{block}\n```")).len();
    assert_eq!(wrong("$ printf 'a\\nb\\ncd\\n'\n...\nc[..]"), 0);
    assert_eq!(wrong("$ echo a\nb"), 1);
    assert_eq!(wrong("$ echo a"), 1);
    assert_eq!(wrong("$ strata log\n..."), 1);
}

/// Every command that has no subcommands, with the options that its help lists.
fn commands_in_help(sandbox: &Sandbox, command: &str) -> Vec<(String, BTreeSet<String>)> {
    let help = shown(&sandbox.strata(&format!("{command} --help")).output().unwrap());
    if let Some((_, list)) = help.split_once("Commands:\n") {
        let lines = list.lines().take_while(|line| !line.is_empty());
        let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !["", "help"].contains(name));
        return names
            .flat_map(|name| commands_in_help(sandbox, format!("{command} {name}").trim()))
            .collect();
    }
    let option = Regex::new(r"(?m)^  (?:-\w, |    )(--[a-z-]+)").unwrap();
    let own = help.split("Global options:").next().unwrap();
    let options = option.captures_iter(own).map(|found| found[1].to_owned());
    vec![(command.to_owned(), options.filter(|name| name != "--help").collect())]
}

#[test]
fn the_reference_has_exactly_the_commands_and_options_of_the_help() {
    let page = std::fs::read_to_string(root().join("docs/commands.md")).unwrap();
    let synopsis = Regex::new(r"(?m)^strata((?: [a-z][a-z-]*)+)(.*(?:\n    .*)*)").unwrap();
    let option = Regex::new(r"--[a-z-]+").unwrap();
    let documented = synopsis.captures_iter(&page).map(|found| {
        let options = option.find_iter(&found[2]).map(|name| name.as_str().to_owned());
        (found[1].trim().to_owned(), options.collect())
    });
    let documented: BTreeSet<(String, BTreeSet<String>)> = documented.collect();
    let actual = BTreeSet::from_iter(commands_in_help(&Sandbox::empty(), ""));
    assert!(actual.len() > 20);
    let (missing, stale) = (
        Vec::from_iter(actual.difference(&documented)),
        Vec::from_iter(documented.difference(&actual)),
    );
    assert!(
        missing.is_empty() && stale.is_empty(),
        "in --help: {missing:?}\nin docs/commands.md: {stale:?}"
    );
}
