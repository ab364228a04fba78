//! The `strata` command, for programs that carry it. It parses, calls the library and renders.

use std::ffi::OsString;

use geostrata_model::quoting::is_disruptive;

use crate::commands::Cli;
use crate::context::Context;
pub use crate::context::locate;
use crate::report::{Form, Report};
use crate::secrets;

/// Runs a command line, the program's name included, and returns its exit status.
///
/// It prints, and some commands take over the handling of Ctrl-C, so the process should end after it.
pub fn run(words: &[OsString]) -> u8 {
    secrets::note(words);
    match Cli::read(words) {
        Ok(cli) => {
            let context = Context::new(cli.global);
            cli.command.run(&context).unwrap_or_else(|error| error.into()).print(context.form)
        }
        Err(misuse) => {
            let mut options = words.iter().take_while(|word| *word != "--");
            if misuse.use_stderr() && options.any(|word| word == "--json") {
                return Report::from(misuse).print(Form::Json);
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
