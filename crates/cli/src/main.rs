//! `strata`, the command line of Geostrata. It parses, calls the library and renders the result.

mod args;
mod commands;
mod context;
mod progress;
mod report;
mod secrets;
mod show;
mod text;

use std::ffi::OsString;
use std::process::ExitCode;

use crate::commands::Cli;
use crate::context::Context;
use crate::report::{Form, Report};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    match Cli::read(&words) {
        Ok(cli) => {
            let context = Context::new(cli.global);
            cli.command.run(&context).unwrap_or_else(|error| error.into()).print(context.form)
        }
        Err(misuse) => {
            let mut options = words.iter().take_while(|word| *word != "--");
            if misuse.use_stderr() && options.any(|word| word == "--json") {
                return Report::from(misuse).print(Form::Json);
            }
            if secrets::concealed(&misuse.to_string()) != misuse.to_string() {
                return Report::from(misuse).print(Form::Text);
            }
            misuse.exit()
        }
    }
}
