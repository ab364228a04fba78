//! On Linux, links `strata` at a fixed address, which halves the time of a short command.
//!
//! In a position-independent executable (PIE), the loader rewrites some 300,000 pointers at every
//! start. The price is that address space layout randomization (ASLR) covers the libraries, the
//! heap and the stacks, and not the program's own code. `STRATA_PIE=1` builds a PIE after all.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=STRATA_PIE");
    let setting = |name| env::var(name).unwrap_or_default();
    let is_glibc =
        setting("CARGO_CFG_TARGET_OS") == "linux" && setting("CARGO_CFG_TARGET_ENV") == "gnu";
    let is_static = setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if is_glibc && !is_static && setting("STRATA_PIE") != "1" {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
