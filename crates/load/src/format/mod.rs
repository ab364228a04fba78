//! Package formats: how they are declared, and how a database keeps them.

mod cells;
mod declaration;
pub(crate) mod pattern;
mod rules;
mod tables;
mod validate;

use std::io::Read;
use std::path::Path;

use geostrata_core::{CatalogEntry, Database, Outcome};
use geostrata_model::{Error, Result, hint, same_name};
use serde::{Deserialize, Serialize};

pub(crate) use self::cells::single_spaced;
pub use self::cells::{Censored, Unpivot};
pub use self::declaration::{
    CommitRules, Facility, PackageFormat, Parent, Section, SectionColumn, Target,
};
pub use self::rules::FormatRule;

const LARGEST_FILE: u64 = 4 << 20;
const BUILT_IN: [(&str, &str); 3] = [
    ("nysdec-v3", include_str!("../../formats/nysdec-v3.toml")),
    ("wells", include_str!("../../formats/wells.toml")),
    ("wqp", include_str!("../../formats/wqp.toml")),
];

/// The TOML of an added format. The entry has the format's name in lower case.
#[derive(Default, Serialize, Deserialize)]
struct AddedFormat(String);

impl CatalogEntry for AddedFormat {
    const KIND: &str = "format";
    const IS_TEXT: bool = true;
}

impl PackageFormat {
    /// Reads a format from a TOML file.
    pub fn read(path: &Path) -> Result<Self> {
        let mut source = String::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut source))
            .map_err(|cause| Error::io("read", path, cause))?;
        if source.len() as u64 > LARGEST_FILE {
            return Err(Error::invalid("a format's file can have at most 4 MiB").in_file(path));
        }
        Self::parse(&source).map_err(|error| error.in_file(path))
    }

    /// The formats that come with Geostrata.
    pub fn all_built_in() -> Result<Vec<Self>> {
        BUILT_IN.iter().map(|(_, source)| Self::parse(source)).collect()
    }

    /// The format of this name that comes with Geostrata.
    pub fn built_in(name: &str) -> Result<Option<Self>> {
        let found = BUILT_IN.iter().find(|(known, _)| same_name(known, name));
        found.map(|(_, source)| Self::parse(source)).transpose()
    }

    /// The formats that have been added to a database.
    pub fn all_added(db: &Database) -> Result<Vec<Self>> {
        db.entries_of().list()?.into_iter().map(Self::stored).collect()
    }

    /// A format as a database keeps it. The copy of a built-in one that names no commit type has
    /// the built-in one's, so that an older copy of `nysdec-v3` erases a withdrawn result too.
    fn stored(added: AddedFormat) -> Result<Self> {
        let mut format = Self::parse(&added.0)?;
        if format.commit.default.is_none() {
            let usual = Self::built_in(&format.name)?.and_then(|built_in| built_in.commit.default);
            format.commit.default = usual.filter(|&ty| format.allows(ty));
        }
        Ok(format)
    }

    /// The added formats, then the built-in ones that none replaces. Each says whether it is added.
    pub fn all(db: &Database) -> Result<Vec<(Self, bool)>> {
        let (added, mut built_in) = (Self::all_added(db)?, Self::all_built_in()?);
        built_in.retain(|format| !added.iter().any(|other| same_name(&other.name, &format.name)));
        let added = added.into_iter().map(|format| (format, true));
        Ok(added.chain(built_in.into_iter().map(|format| (format, false))).collect())
    }

    /// The format of this name that has been added to a database.
    pub fn added(db: &Database, name: &str) -> Result<Option<Self>> {
        db.entries_of().get(&name.to_lowercase())?.map(Self::stored).transpose()
    }

    /// The added format of this name, or else the built-in one.
    pub fn find(db: &Database, name: &str) -> Result<Self> {
        let found = Self::added(db, name)?.map_or_else(|| Self::built_in(name), |f| Ok(Some(f)))?;
        found.ok_or_else(|| {
            Error::not_found(format!("there is no format {name:?}")).with_hint(hint!(
                {strata format list} " shows them, and " {strata format add} " adds one"
            ))
        })
    }

    /// The format in a file, or if `name` is no file's, the one that the database knows by it.
    pub fn read_or_find(db: &Database, name: &Path) -> Result<Self> {
        match name.is_file() || name.extension().is_some() {
            true => Self::read(name),
            false => Self::find(db, &name.to_string_lossy()),
        }
    }

    /// Keeps the format in the database, and gives a version its tables and constraints as one
    /// state. Adding it again changes nothing, and adding a changed one alters the tables to match.
    pub fn add(&self, db: &Database, version: &str) -> Result<Outcome> {
        let mut draft = db.edit(version)?;
        self.install(&mut draft, Self::added(db, &self.name)?.as_ref())?;
        // A crash between the two steps leaves tables that adding it again takes as they are.
        let outcome = draft.commit(&format!("Add format {}", self.name))?;
        self.keep(db).map(|()| outcome)
    }

    pub(crate) fn keep(&self, db: &Database) -> Result<()> {
        db.entries_of().set(&self.name.to_lowercase(), &AddedFormat(self.source.clone()))
    }
}
