//! `strata`, the command line of Geostrata.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    geostrata::cli::run(&Vec::from_iter(std::env::args_os())).into()
}
