//! `strata completions`

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::Cli;
use crate::report::Report;
use crate::text::Line;

const INSTALLING: &str = "\
To have it in every new shell:
  bash        strata completions bash > ~/.local/share/bash-completion/completions/strata
  zsh         strata completions zsh > \"${fpath[1]}/_strata\"
  fish        strata completions fish > ~/.config/fish/completions/strata.fish
  powershell  strata completions powershell >> $PROFILE";

/// Print a script that completes commands and options in a shell
#[derive(clap::Args, Debug)]
#[command(after_help = INSTALLING)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(Args { shell }: Args) -> Report {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "strata", &mut script);
    // A line shows a tab as an escape, and the scripts only indent with them.
    let script = String::from_utf8_lossy(&script).replace('\t', "    ");
    Report::new(json!({ "script": script })).lines(script.lines().map(Line::from))
}
