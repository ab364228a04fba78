//! Adding, listing, fetching and deleting the files that belong to a row.

use std::io::Read;
use std::path::Path;

use geostrata_core::{
    Attachment, Draft, LARGEST_ATTACHMENT, NewAttachment, Snapshot, key_text, parse_key,
};
use geostrata_model::{Error, ErrorKind, Result, StateId, Value, hint, same_name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::{At, Change};
use crate::reports::Written;
use crate::{Caller, FileName, Files, Operation};

/// The media types of the files that are attached most often, by extension.
const MEDIA_TYPES: &[(&[&str], &str)] = &[
    (&["jpg", "jpeg"], "image/jpeg"),
    (&["png"], "image/png"),
    (&["gif"], "image/gif"),
    (&["tif", "tiff"], "image/tiff"),
    (&["webp"], "image/webp"),
    (&["heic"], "image/heic"),
    (&["svg"], "image/svg+xml"),
    (&["pdf"], "application/pdf"),
    (&["txt"], "text/plain"),
    (&["csv"], "text/csv"),
    (&["json"], "application/json"),
    (&["xml"], "application/xml"),
    (&["zip"], "application/zip"),
    (&["docx"], "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    (&["xlsx"], "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    (&["mp3"], "audio/mpeg"),
    (&["wav"], "audio/wav"),
    (&["mp4"], "video/mp4"),
    (&["mov"], "video/quicktime"),
];

fn media_type_of(name: &str) -> &'static str {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let known = MEDIA_TYPES.iter().find(|(all, _)| all.iter().any(|it| same_name(it, extension)));
    known.map_or("application/octet-stream", |(_, media_type)| media_type)
}

/// A file that belongs to a row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Attachment")]
pub struct AttachmentInfo {
    /// Its key in the table that holds it, as one CSV record.
    pub id: String,
    /// The file's name. It may be any text, so do not use it as a path.
    pub name: Option<String>,
    /// Its media type.
    pub content_type: Option<String>,
    /// Its size.
    pub bytes: u64,
    /// The table that holds it.
    pub stored_in: String,
}

impl From<Attachment> for AttachmentInfo {
    fn from(Attachment { table, key, name, content_type, bytes }: Attachment) -> Self {
        Self { id: key_text(&key), name, content_type, bytes, stored_in: table }
    }
}

/// The row whose attachments are meant.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    /// The row's table
    pub table: String,
    /// The row's key; for several columns, one CSV record
    #[arg(allow_hyphen_values = true)]
    pub key: String,
    /// The table that holds the files, where the row's table has several
    #[arg(long, value_name = "TABLE")]
    pub stored_in: Option<String>,
}

impl Owner {
    fn key(&self, at: &Snapshot) -> Result<Vec<Value>> {
        parse_key(at.schema().table(&self.table)?, &self.key)
    }

    fn attachments(&self, at: &Snapshot) -> Result<Vec<Attachment>> {
        let only = self.stored_in.as_ref().map(|name| at.schema().table(name)).transpose()?;
        let mut all = at.attachments(&self.table, &self.key(at)?)?;
        all.retain(|attachment| only.is_none_or(|table| table.is_named(&attachment.table)));
        Ok(all)
    }

    /// The one attachment that has `wanted` as its id, or else as its name.
    fn attachment(&self, at: &Snapshot, wanted: &str) -> Result<Attachment> {
        let (mut found, mut others): (Vec<_>, Vec<_>) =
            self.attachments(at)?.into_iter().partition(|it| key_text(&it.key) == wanted);
        others.retain(|it| it.name.as_deref() == Some(wanted));
        if found.is_empty() {
            found = others;
        }
        let error = match (found.pop(), found.pop()) {
            (Some(only), None) => return Ok(only),
            (None, _) => Error::not_found(format!("the row has no attachment {wanted:?}")),
            (Some(one), Some(other)) => {
                let error = Error::invalid(format!("the row has several attachments {wanted:?}"));
                match one.table == other.table {
                    true => error.with_hint("give the id of one"),
                    false => error.with_hint(hint!("name the table of one with " {stored_in})),
                }
            }
        };
        Err(error.in_table(&self.table).at_key(&self.key))
    }

    /// Starts a change, and gives what the account sees of the version.
    fn edit(&self, to: &Change, caller: &Caller<'_>) -> Result<(Draft, Snapshot)> {
        let session = &caller.session;
        let version = session.writable(caller.or_usual(to.version.as_deref()))?;
        let draft = session.begin_edit(&version)?;
        let seen = session.in_sight(draft.base().clone())?;
        if !session.may_edit(&version.name, seen.schema().table(&self.table)?) {
            let message = format!("{} may only read this table", session.name());
            return Err(Error::new(ErrorKind::Forbidden, message).in_table(&self.table));
        }
        Ok((draft, seen))
    }
}

/// What adding or deleting an attachment did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AttachmentWritten {
    /// The outcome.
    #[serde(flatten)]
    pub written: Written,
    /// The attachment.
    pub attachment: AttachmentInfo,
}

/// Attach a file to a row
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AddAttachment {
    /// The row.
    #[command(flatten)]
    #[serde(flatten)]
    pub owner: Owner,
    /// The file
    pub file: FileName,
    /// The name to store [default: the file's own]
    #[arg(long, value_name = "NAME")]
    pub file_name: Option<String>,
    /// Its media type, such as image/jpeg [default: by the name's extension]
    #[arg(long, value_name = "TYPE")]
    pub content_type: Option<String>,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
}

fn read_whole(path: &Path) -> Result<Vec<u8>> {
    let failed = |cause| Error::io("read", path, cause);
    let file = std::fs::File::open(path).map_err(failed)?;
    let about = file.metadata().map_err(failed)?;
    if about.is_dir() {
        return Err(Error::invalid("it is a folder").in_file(path));
    }
    // A pipe does not tell its size beforehand.
    let mut content = Vec::new();
    if about.len() <= LARGEST_ATTACHMENT {
        file.take(LARGEST_ATTACHMENT + 1).read_to_end(&mut content).map_err(failed)?;
    }
    if about.len().max(content.len() as u64) > LARGEST_ATTACHMENT {
        let message = format!("an attachment can have at most {} GiB", LARGEST_ATTACHMENT >> 30);
        return Err(Error::invalid(message).in_file(path));
    }
    Ok(content)
}

impl Operation for AddAttachment {
    type Report = AttachmentWritten;
    const NAME: &str = "addAttachment";

    fn files(&self) -> Files {
        Files::reading([&self.file])
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        self.to.version(caller)?;
        let path = caller.input(&self.file)?;
        let content = read_whole(&path)?;
        let own_name = || path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let name = self.file_name.unwrap_or_else(own_name);
        // The name goes out in exports, whose readers may be less careful with it.
        if matches!(&*name, "" | "." | "..")
            || name.contains(|c: char| c.is_control() || "/\\".contains(c))
        {
            return Err(Error::invalid(format!("{name:?} is not the name of a file"))
                .with_hint(hint!("give one without a folder as " {file_name})));
        }
        let (mut draft, seen) = self.owner.edit(&self.to, caller)?;
        // This also reports a row or a table that the account does not see as missing.
        self.owner.attachments(&seen)?;
        let message =
            self.to.message.or(format!("Attach {name} to {} {}", self.owner.table, self.owner.key));
        let content_type = self.content_type.unwrap_or_else(|| media_type_of(&name).to_owned());
        let attachment = draft.attach(
            (&self.owner.table, &self.owner.key(&seen)?),
            NewAttachment { name, content_type, content },
            self.owner.stored_in.as_deref(),
        )?;
        let written = Written::commit(draft, &message, caller)?;
        Ok(AttachmentWritten { written, attachment: attachment.into() })
    }
}

/// List the attachments of a row
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListAttachments {
    /// The row.
    #[command(flatten)]
    #[serde(flatten)]
    pub owner: Owner,
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
}

/// The attachments of a row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Attachments {
    /// The state that they are from.
    pub at: StateId,
    /// The attachments.
    pub attachments: Vec<AttachmentInfo>,
}

impl Operation for ListAttachments {
    type Report = Attachments;
    const NAME: &str = "listAttachments";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let at = caller.find(self.at.named())?.snapshot;
        let attachments = self.owner.attachments(&at)?.into_iter().map(Into::into).collect();
        Ok(Attachments { at: at.id(), attachments })
    }
}

/// Write an attachment of a row to a file
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct GetAttachment {
    /// The row.
    #[command(flatten)]
    #[serde(flatten)]
    pub owner: Owner,
    /// The attachment's id, or its name
    pub attachment: String,
    /// The file to write
    pub out: FileName,
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
    /// Replace the file if it exists
    #[arg(long)]
    #[serde(default)]
    pub overwrite: bool,
}

/// An attachment that has been written to a file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AttachmentSaved {
    /// The attachment.
    pub attachment: AttachmentInfo,
    /// The file.
    pub file: String,
    /// The state that it is from.
    pub at: StateId,
}

impl Operation for GetAttachment {
    type Report = AttachmentSaved;
    const NAME: &str = "getAttachment";
    const READS_ONLY: bool = true;

    fn files(&self) -> Files {
        Files::writing([&self.out], self.overwrite)
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let at = caller.find(self.at.named())?.snapshot;
        let attachment = self.owner.attachment(&at, &self.attachment)?;
        let content = at.attachment_content(&attachment)?;
        geostrata_formats::write_bytes(&caller.output(&self.out)?, &content, self.overwrite)?;
        Ok(AttachmentSaved {
            attachment: attachment.into(),
            file: self.out.to_string(),
            at: at.id(),
        })
    }
}

/// Delete an attachment of a row; earlier states still have it
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct DeleteAttachment {
    /// The row.
    #[command(flatten)]
    #[serde(flatten)]
    pub owner: Owner,
    /// The attachment's id, or its name
    pub attachment: String,
    /// Where, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
}

impl Operation for DeleteAttachment {
    type Report = AttachmentWritten;
    const NAME: &str = "deleteAttachment";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let Self { owner, attachment: wanted, to } = self;
        let (mut draft, seen) = owner.edit(&to, caller)?;
        let attachment = owner.attachment(&seen, &wanted)?;
        draft.detach((&owner.table, &owner.key(&seen)?), &attachment)?;
        let message = format!("Delete attachment {wanted} of {} {}", owner.table, owner.key);
        let written = Written::commit(draft, &to.message.or(message), caller)?;
        Ok(AttachmentWritten { written, attachment: attachment.into() })
    }
}
