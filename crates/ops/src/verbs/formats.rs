//! The kinds of package that a load takes, and the database's commit type.

use geostrata_load::{CommitType, PackageFormat};
use geostrata_model::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reports::Written;
use crate::values::parsed;
use crate::{Caller, FileName, Files, Operation};

/// List the added and the built-in formats
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListFormats {}

/// The package formats.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Formats {
    /// The commit type of a load that gets none from an option or a format.
    pub commit_type: CommitType,
    /// The added formats, then the built-in ones.
    pub formats: Vec<FormatInfo>,
}

/// A package format in brief.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FormatInfo {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// Whether it has been added to the database, and is not only built in.
    pub added: bool,
    /// The commit types that it allows.
    pub commit_types: Vec<CommitType>,
}

impl Operation for ListFormats {
    type Report = Formats;
    const NAME: &str = "listFormats";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let db = caller.session.unlimited_reader()?;
        let describe = |(format, added): (PackageFormat, bool)| FormatInfo {
            commit_types: CommitType::ALL.into_iter().filter(|&ty| format.allows(ty)).collect(),
            name: format.name,
            description: format.description,
            added,
        };
        let formats = PackageFormat::all(db)?.into_iter().map(describe).collect();
        Ok(Formats { commit_type: CommitType::database_default(db)?, formats })
    }
}

/// Give a format's declaration
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetFormat {
    /// The format's name
    pub name: String,
}

/// A package format in full.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Declaration {
    /// Its declaration.
    pub toml: String,
    /// Its own default commit type, which the declaration may leave to the built-in format.
    pub commit_type: Option<CommitType>,
}

impl Operation for GetFormat {
    type Report = Declaration;
    const NAME: &str = "getFormat";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let format = PackageFormat::find(caller.session.unlimited_reader()?, &self.name)?;
        Ok(Declaration { commit_type: format.commit.default, toml: format.source })
    }
}

/// Keep a format in the database, and create or extend its tables
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddFormat {
    /// A TOML file that declares it
    pub file: Option<FileName>,
    /// In place of a file, the name of a built-in format
    pub name: Option<String>,
    /// Take the built-in format of that name, in place of the copy that the database has
    #[serde(default)]
    pub built_in: bool,
    /// The version that gets the tables
    pub version: Option<String>,
}

impl AddFormat {
    /// For what a user typed: a file, or if it is no file's name, that of a format.
    pub fn of(format: std::path::PathBuf, built_in: bool, version: Option<String>) -> Self {
        let (file, name) = match !built_in && (format.is_file() || format.extension().is_some()) {
            true => (Some(format.into()), None),
            false => (None, Some(format.to_string_lossy().into())),
        };
        Self { file, name, built_in, version }
    }
}

/// What adding a format did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddedFormat {
    /// The changes to its tables.
    #[serde(flatten)]
    pub written: Written,
    /// Its name.
    pub format: String,
}

impl Operation for AddFormat {
    type Report = AddedFormat;
    const NAME: &str = "addFormat";

    fn files(&self) -> Files {
        Files::reading(&self.file)
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        // A format decides how everyone's packages are checked, in every version.
        let db = caller.session.admin()?;
        let name = self.name.unwrap_or_default();
        let format = match &self.file {
            Some(file) => PackageFormat::read(&caller.input(file)?)?,
            None if self.built_in => PackageFormat::built_in(&name)?
                .ok_or_else(|| Error::not_found(format!("there is no built-in format {name:?}")))?,
            None => PackageFormat::find(db, &name)?,
        };
        let version = db.version(caller.or_usual(self.version.as_deref()))?.name;
        let written = Written::of(&version, &format.add(db, &version)?, caller);
        Ok(AddedFormat { written, format: format.name })
    }
}

/// Show or set the commit type of loads that get none from an option or a format
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct DefaultCommitType {
    /// The new default
    #[arg(value_name = "TYPE", value_parser = parsed::<CommitType>)]
    pub commit_type: Option<CommitType>,
}

/// The database's commit type.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UsualCommitType {
    /// The type.
    pub commit_type: CommitType,
}

impl Operation for DefaultCommitType {
    type Report = UsualCommitType;
    const NAME: &str = "defaultCommitType";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        if let Some(ty) = self.commit_type {
            ty.make_database_default(caller.session.admin()?)?;
        }
        Ok(UsualCommitType {
            commit_type: CommitType::database_default(caller.session.unlimited_reader()?)?,
        })
    }
}
