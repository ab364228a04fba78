//! A temporary folder to run commands in.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

pub const STRATA: &str = env!("CARGO_BIN_EXE_strata");

/// The variables by which programs find their own files. They are given no others.
const INHERITED: &[&str] = &[
    "PATH",
    "LD_LIBRARY_PATH",
    "DYLD_FALLBACK_LIBRARY_PATH",
    "SYSTEMROOT",
    "TMPDIR",
    "TEMP",
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
    "PROJ_DATA",
    "PROJ_LIB",
    "LLVM_PROFILE_FILE",
];

pub const POLES: &str = "\
tag,material,height,geometry
P1,wood,9,POINT (0 0)
P2,wood,9,POINT (-40 0)
P3,steel,12,POINT (80 5)
";

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A database whose first state has the table `poles`.
    pub fn with_poles() -> Self {
        let sandbox = Self::empty();
        sandbox.write("poles.csv", POLES);
        sandbox.setup(&["init", "import poles.csv --key tag --crs EPSG:28992"]);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// A program that starts here, and sees none of the caller's settings.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        let needed = |(name, _): &(OsString, OsString)| {
            INHERITED.iter().any(|kept| name.eq_ignore_ascii_case(kept))
        };
        command.env_clear().envs(std::env::vars_os().filter(needed));
        command.env("HOME", self.0.path()).env("TZ", "UTC");
        command.current_dir(self.0.path()).env("STRATA_AUTHOR", "gis-office");
        command
    }

    pub fn strata(&self, arguments: &str) -> Command {
        let mut command = self.program(STRATA);
        command.args(shlex::split(arguments).unwrap());
        command
    }

    /// Runs commands that must succeed.
    #[track_caller]
    pub fn setup(&self, commands: &[&str]) {
        for arguments in commands {
            let output = self.strata(arguments).output().unwrap();
            assert!(output.status.success(), "{arguments}: {}", shown(&output));
        }
    }

    /// Runs commands, and returns each with what it printed.
    pub fn transcript(&self, commands: &[&str]) -> String {
        let run = |arguments: &&str| {
            format!("$ strata {arguments}\n{}", shown(&self.strata(arguments).output().unwrap()))
        };
        commands.iter().map(run).collect()
    }

    /// Runs a command with `--json`, and returns the one object that it must print.
    #[track_caller]
    pub fn json(&self, arguments: &str, status: i32) -> Json {
        let output = self.strata(arguments).arg("--json").output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}: {}", shown(&output));
        let object: Json = serde_json::from_slice(&output.stdout).unwrap();
        assert!(object.is_object());
        object
    }
}

/// Standard output, then standard error marked with `!`, then any exit status but 0.
pub fn shown(output: &Output) -> String {
    let mut text = String::from_utf8_lossy(&output.stdout).into_owned();
    for line in String::from_utf8_lossy(&output.stderr).lines() {
        text += format!("! {line}").trim_end();
        text.push('\n');
    }
    if !output.status.success() {
        text += &format!("[exit {}]\n", output.status.code().unwrap());
    }
    steady(&text)
}

/// Masks what differs from run to run: moments, ages and sizes.
pub fn steady(text: &str) -> String {
    static MASKS: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        [
            (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", "YYYY-MM-DDThh:mm:ss.ffffffZ"),
            (r"  (\d[sm] |\d\ds)  ", "  Ns   "),
            (r"\b[\d.]+ [kM]?B\b", "[SIZE]"),
        ]
        .map(|(pattern, mask)| (Regex::new(pattern).unwrap(), mask))
    });
    MASKS.iter().fold(text.to_owned(), |text, (pattern, mask)| {
        pattern.replace_all(&text, *mask).into_owned()
    })
}

/// The rows inserted, updated and deleted.
#[track_caller]
pub fn totals(object: &Json) -> [u64; 3] {
    ["inserted", "updated", "deleted"].map(|name| object[name].as_u64().unwrap())
}
