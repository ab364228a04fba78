//! The `strata` command, for programs that carry it. It parses, calls the library and renders.

use std::ffi::OsString;
use std::sync::Arc;

use clap::error::ContextKind;
use geostrata_core::Database;
use geostrata_model::quoting::is_disruptive;

use crate::commands::Cli;
use crate::context::Context;
pub use crate::context::{locate, locate_server};
use crate::report::{Form, Report};
use crate::secrets;
use crate::waiting::User;
pub use crate::waiting::timeouts;

/// Runs a command line, the program's name included, and returns its exit status.
///
/// It prints, and some commands take over the handling of Ctrl-C, so the process should end after it.
pub fn run(words: &[OsString]) -> u8 {
    // Without it, such a fault still ends the process, only with no explanation.
    #[cfg(unix)]
    let _ = crate::bus_error::explain_unreadable_files();
    crate::hide_caught_panics();
    secrets::note(words);
    match Cli::read(words) {
        Ok(cli) => {
            let context = Context::new(cli.global);
            let result = Database::waiting_for(Arc::new(User::new()), || cli.command.run(&context));
            result.unwrap_or_else(|error| error.into()).print(context.form)
        }
        Err(misuse) => {
            let mut options = words.iter().take_while(|word| *word != "--");
            if misuse.use_stderr() && options.any(|word| word == "--json") {
                return Report::from(misuse).print(Form::Json);
            }
            if let Some(advice) = instead(&misuse) {
                return Report::from(misuse).hint(advice).print(Form::Text);
            }
            let text = misuse.to_string();
            let disrupts =
                || words.iter().any(|word| word.to_string_lossy().contains(is_disruptive));
            if secrets::concealed(&text) != text || misuse.use_stderr() && disrupts() {
                return Report::from(misuse).print(Form::Text);
            }
            // A reader that stops early, such as `head`, has all the help that it wants.
            let _ = misuse.print();
            misuse.exit_code() as u8
        }
    }
}

/// What to do in place of a command that git has.
fn instead(misuse: &clap::Error) -> Option<&'static str> {
    Some(match misuse.get(ContextKind::InvalidSubcommand)?.to_string().as_str() {
        "branch" | "switch" => {
            "`strata version create NAME` makes a version; edit it with --version"
        }
        "status" => "`strata version list` shows each version's changes and conflicts",
        "commit" => "every command that changes something commits it, as one state",
        "merge" | "push" => "`strata post VERSION` writes a version's changes to its parent",
        "rebase" => "`strata reconcile VERSION` brings the parent's changes into a version",
        "tag" => "`strata marker create NAME` names a state",
        "clone" => "`strata backup DEST` copies the database, and `strata checkout FILE` a version",
        _ => return None,
    })
}
