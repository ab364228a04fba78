//! The manifest: what a publication holds. Replacing it is the commit point.

use std::ops::Range;

use geostrata_formats::Seal;
use geostrata_model::{ColumnId, Error, ErrorKind, KeyKind, Result, StateId, TableId, Token};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::columns::Columns;
use crate::location::{Document, Location};

pub(crate) const MANIFEST: &str = "manifest.json";
pub(crate) const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub geostrata_publication: u32,
    pub source: Source,
    /// The newest state whose rows are in the files.
    pub position: Position,
    /// The state that a publisher has set out to reach. Any other finishes that job first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<Position>,
    /// The times whose changes were pruned before they could be published.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Range<Timestamp>>,
    #[serde(flatten)]
    pub columns: Columns,
    /// The number in the newest file's name.
    pub sequence: u64,
    /// Between them they hold each row state once.
    pub files: Vec<DataFile>,
    /// Files whose rows are in the others too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<Retired>,
}

/// What is published. The first run settles it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub database: Token,
    pub version: String,
    pub version_id: u64,
    pub table: String,
    pub table_id: TableId,
    /// These outlast a widening of the key, which the table's id does not.
    pub key_ids: Vec<ColumnId>,
    pub key_kind: KeyKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chosen: Option<Chosen>,
    /// Whether columns are released even though they have been dropped.
    #[serde(default)]
    pub with_dropped: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    #[serde(default)]
    pub accept_loss: bool,
}

/// The only columns to publish, by the names that the owner gave, and by identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Chosen {
    pub names: Vec<String>,
    pub ids: Vec<ColumnId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub state: StateId,
    pub token: Token,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DataFile {
    pub name: String,
    #[serde(flatten)]
    pub seal: Seal,
    pub rows: u64,
    /// The moments of its oldest and newest rows.
    pub moments: Option<(Timestamp, Timestamp)>,
    /// How often the stored types had changed when it was written.
    pub retyped: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retired {
    pub name: String,
    pub at: Timestamp,
}

/// Files with one name have the same bytes, so one publisher cannot spoil another's.
pub(crate) fn file_name(sequence: u64, seal: Seal) -> String {
    format!("{sequence:010}-{:08x}.parquet", seal.checksum)
}

/// The number in the name of a data file.
pub(crate) fn sequence_of(name: &str) -> Option<u64> {
    let (number, checksum) = name.strip_suffix(".parquet")?.split_once('-')?;
    let is_hex = |text: &str, length| {
        text.len() == length && text.bytes().all(|digit| digit.is_ascii_hexdigit())
    };
    number.parse().ok().filter(|_| is_hex(number, 10) && is_hex(checksum, 8))
}

/// A manifest, and the bytes that a new one must replace.
#[derive(Clone)]
pub(crate) struct Current {
    pub manifest: Manifest,
    pub document: Document,
}

impl Manifest {
    pub fn read(location: &Location) -> Result<Option<Current>> {
        let Some(document) = location.get(MANIFEST)? else { return Ok(None) };
        let manifest = Self::parse(&document.bytes);
        let manifest = manifest.map_err(|error| error.in_file(&location.path(MANIFEST)))?;
        Ok(Some(Current { manifest, document }))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            geostrata_publication: u32,
        }
        let damaged = || {
            Error::new(ErrorKind::Damaged, "it is damaged, or not a publication's manifest")
                .with_hint("check the location, or restore the file from a copy")
        };
        let head: Head = serde_json::from_slice(bytes).map_err(|cause| damaged().because(cause))?;
        if head.geostrata_publication > FORMAT {
            let message = format!("it has format {}, not {FORMAT}", head.geostrata_publication);
            return Err(Error::refused(message).with_hint("use a newer release of Geostrata"));
        }
        let content = &bytes[..bytes.len().saturating_sub(ending(&[]).len())];
        if !bytes.ends_with(ending(content).as_bytes()) {
            return Err(damaged().because("its checksum is wrong"));
        }
        let manifest: Self =
            serde_json::from_slice(bytes).map_err(|cause| damaged().because(cause))?;
        let files = manifest.files.iter().map(|file| &file.name);
        let mut names = files.chain(manifest.retired.iter().map(|file| &file.name));
        let is_first_claim = manifest.files.is_empty()
            && manifest.position == Position::default()
            && manifest.columns == Columns::default();
        let sound = names.all(|name| sequence_of(name).is_some())
            && (is_first_claim || !manifest.files.is_empty() && manifest.columns.is_sound());
        if sound { Ok(manifest) } else { Err(damaged()) }
    }

    /// Takes the place of `old`. It is `Busy` if another publisher got there first.
    pub fn write(self, location: &Location, old: Option<&Current>) -> Result<Current> {
        let mut bytes = serde_json::to_vec(&self).expect("a manifest has only text for keys");
        bytes.pop();
        bytes.extend(ending(&bytes).into_bytes());
        match location.replace(MANIFEST, old.map(|old| &old.document), bytes.into())? {
            Some(document) => Ok(Current { manifest: self, document }),
            None => Err(overtaken(location)),
        }
    }

    /// The moment of the newest row state or change of columns.
    pub fn newest(&self) -> Option<Timestamp> {
        let rows = self.files.iter().filter_map(|file| Some(file.moments?.1));
        rows.chain(self.columns.definitions.iter().map(|definition| definition.from)).max()
    }
}

/// The manifest's last member, which is a checksum of the bytes before it, and its closing brace.
fn ending(content: &[u8]) -> String {
    format!(",\"checksum\":\"{:016x}\"}}\n", XxHash64::oneshot(0, content))
}

pub(crate) fn overtaken(location: &Location) -> Error {
    Error::new(ErrorKind::Busy, "another publisher keeps changing it")
        .in_file(&location.path(MANIFEST))
        .with_hint("try again")
}
