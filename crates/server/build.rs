//! Finds or builds the web page, and tells the crate where it is.
//!
//! `STRATA_WEB_DIST` names a ready-made page. Otherwise Node builds one in `OUT_DIR`. If neither
//! gives a page, the crate still builds, and serves the reason in its place.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// What the page is built from, below `web/`.
const SOURCES: [&str; 6] =
    ["index.html", "package.json", "package-lock.json", "src", "tsconfig.json", "vite.config.ts"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=STRATA_WEB_DIST");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let page = match env::var_os("STRATA_WEB_DIST").filter(|folder| !folder.is_empty()) {
        Some(folder) => ready_made(&project().join(folder)),
        None => build(&project().join("web"), &out.join("web")),
    };
    let (folder, missing) = match page {
        Ok(folder) => (folder, String::new()),
        Err(reason) => {
            println!("cargo::warning=the web page is left out: {reason}");
            fs::create_dir_all(out.join("empty"))?;
            (out.join("empty"), reason)
        }
    };
    println!("cargo::rustc-env=STRATA_PAGE={}", folder.display());
    println!("cargo::rustc-env=STRATA_PAGE_MISSING={missing}");
    Ok(())
}

fn project() -> PathBuf {
    let manifest = env::var_os("CARGO_MANIFEST_DIR").expect("Cargo sets CARGO_MANIFEST_DIR");
    Path::new(&manifest).join("../..")
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

fn ready_made(folder: &Path) -> Result<PathBuf, String> {
    watch(folder);
    if folder.join("index.html").is_file() {
        Ok(folder.to_owned())
    } else {
        Err("the folder that STRATA_WEB_DIST names has no index.html".to_owned())
    }
}

/// Builds in a copy, because a build script may not write beside its sources.
fn build(source: &Path, work: &Path) -> Result<PathBuf, String> {
    if !source.is_dir() {
        return Err("the folder web is not among the sources".to_owned());
    }
    let lock = |folder: &Path, name| fs::read(folder.join(name)).ok();
    let installed = lock(source, "package-lock.json") == lock(work, "installed.json");
    let failed = |cause: io::Error| format!("its sources could not be copied: {cause}");
    if work.join("src").exists() {
        fs::remove_dir_all(work.join("src")).map_err(failed)?;
    }
    fs::create_dir_all(work).map_err(failed)?;
    for name in SOURCES {
        watch(&source.join(name));
        copy(&source.join(name), &work.join(name)).map_err(failed)?;
    }
    if !installed {
        npm(work, &["ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--prefer-offline"])?;
        copy(&source.join("package-lock.json"), &work.join("installed.json")).map_err(failed)?;
    }
    npm(work, &["run", "build"])?;
    Ok(work.join("dist"))
}

/// Copies contents without permissions, so that read-only sources can be copied again.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return fs::write(to, fs::read(from)?);
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        copy(&from.join(&name), &to.join(&name))
    })
}

fn npm(folder: &Path, args: &[&str]) -> Result<(), String> {
    let program = if cfg!(windows) { "npm.cmd" } else { "npm" };
    let reason = match Command::new(program).args(args).current_dir(folder).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => {
            for line in String::from_utf8_lossy(&output.stderr).lines().take(20) {
                println!("cargo::warning={line}");
            }
            format!("npm {} failed", args[0])
        }
        Err(_) => "Node.js and npm were not found".to_owned(),
    };
    println!("cargo::rerun-if-env-changed=PATH");
    Err(reason)
}
