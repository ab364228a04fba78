//! Running GDAL's programs: in a folder of ours, on names of ours, and without a network.

use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use geostrata_model::{Error, Result};

use super::Driver;
use super::listing::{self, Listed};
use super::survey::Survey;

const SETTINGS: &[(&str, &str)] = &[
    ("GML_DOWNLOAD_WFS_SCHEMA", "NO"),
    ("GML_DOWNLOAD_SCHEMA", "NO"),
    ("GML_SKIP_RESOLVE_ELEMS", "ALL"),
    ("GML_USE_SCHEMA_IMPORT", "NO"),
    ("PROJ_NETWORK", "OFF"),
    ("CPL_VSIL_CURL_ALLOWED_FILENAME", "none"),
    // With a kind of proxy that does not exist, curl gives up before it opens a socket.
    ("GDAL_HTTP_PROXY", "offline://"),
    ("GDAL_HTTPS_PROXY", "offline://"),
    ("no_proxy", ""),
    ("NO_PROXY", ""),
    ("CPL_DEBUG", "OFF"),
    ("OGR_WKT_PRECISION", "17"),
    ("OGR_WKT_ROUND", "NO"),
];

/// Warnings about the temporary GeoPackage, which say nothing of the data.
const HARMLESS: &[&str] = &[
    "only be partially supported",
    "not normally allowed by the GeoPackage",
    "Registering non-standard gpkg_geom",
    "to unload from",
];

/// Errors about field domains, which are not read from the copy. GDAL converts every value all the same.
const HARMLESS_ERRORS: &[&str] = &["field type for range domain"];

/// What a program printed.
pub(super) struct Said {
    pub(super) output: String,
    pub(super) warnings: Vec<String>,
    /// Its first error. GDAL carries on after some, and leaves out what it could not read.
    pub(super) error: Option<String>,
}

impl Said {
    pub(super) fn succeeded(self) -> Result<Self> {
        match &self.error {
            None => Ok(self),
            Some(reason) => Err(Error::invalid(format!("GDAL cannot convert it: {reason}"))
                .with_hint("check the file with ogrinfo, or use a .gpkg")),
        }
    }
}

pub(super) struct Gdal<'a> {
    folder: &'a Path,
    /// The drivers that must not be used, whatever a file's contents look like.
    skipped: String,
    /// The first of the format's drivers that is installed.
    pub(super) driver: &'static str,
}

impl<'a> Gdal<'a> {
    pub(super) fn new(folder: &'a Path, driver: &Driver) -> Result<Self> {
        let mut gdal = Self { folder, skipped: String::new(), driver: "" };
        let listed = gdal.run("ogr2ogr", &["--formats"])?.output;
        let names: Vec<&str> =
            listed.lines().filter_map(|line| Some(line.split_once(" -")?.0.trim())).collect();
        gdal.driver = driver.readers.iter().find(|name| names.contains(name)).ok_or_else(|| {
            Error::invalid(format!("the installed GDAL has no driver {}", driver.readers[0]))
                .with_hint("install a GDAL that has it, or use a .gpkg")
        })?;
        let is_needed = |name: &&str| {
            driver.readers.contains(name) || ["GPKG", "SQLite", "Memory", "MEM"].contains(name)
        };
        gdal.skipped = Vec::from_iter(names.into_iter().filter(|name| !is_needed(name))).join(",");
        Ok(gdal)
    }

    /// The layers of a file in the folder.
    pub(super) fn list(&self, input: &Path, survey: &Survey) -> Result<Vec<Listed>> {
        let name = input.file_name().unwrap_or_default().to_string_lossy();
        let mut arguments = vec!["-ro", "-so", "-al", "-nocount", "-noextent", &name];
        arguments.extend(survey.arguments.iter().map(String::as_str));
        let said = self.attempt("ogrinfo", &arguments)?;
        let layers = listing::parse(&said.output);
        // Each table of a geodatabase stands by itself, and one that is damaged fails when it is read.
        if !input.is_dir() || layers.is_empty() {
            said.succeeded()?;
        }
        Ok(layers)
    }

    /// Runs a program, and fails if it reports an error.
    pub(super) fn run(&self, program: &str, arguments: &[&str]) -> Result<Said> {
        self.attempt(program, arguments)?.succeeded()
    }

    /// Runs a program, and fails only if it cannot be started.
    pub(super) fn attempt(&self, program: &str, arguments: &[&str]) -> Result<Said> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.folder).stdin(Stdio::null()).env_remove("CPL_LOG");
        command.envs(SETTINGS.iter().copied()).env("GDAL_SKIP", &self.skipped);
        let done = command.output().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => Error::not_found(format!(
                "this format needs GDAL's {program}, which is not on the PATH"
            ))
            .with_hint(
                "install GDAL (the package gdal-bin or gdal; QGIS has it too), or use a .gpkg",
            ),
            _ => Error::new(geostrata_model::ErrorKind::Io, format!("cannot run {program}"))
                .because(cause),
        })?;
        let said = String::from_utf8_lossy(&done.stderr);
        let message = |line: &str| line.split_once(": ").map_or(line, |(_, rest)| rest).to_owned();
        let is_error = |line: &&str| {
            line.starts_with("ERROR") && !HARMLESS_ERRORS.iter().any(|words| line.contains(words))
        };
        let failure = (!done.status.success()).then(|| "it does not recognize the contents".into());
        let error = said.lines().find(is_error).map(message).or(failure);
        let mut warnings = Vec::new();
        for warning in said.lines().filter(|line| line.starts_with("Warning")).map(message) {
            let is_news = !HARMLESS.iter().any(|words| warning.contains(words));
            if is_news && !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        Ok(Said { output: String::from_utf8_lossy(&done.stdout).into_owned(), warnings, error })
    }
}
