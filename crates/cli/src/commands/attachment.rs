//! `strata attachment`

use geostrata_model::Result;
use geostrata_ops::attachments::{
    AddAttachment, AttachmentInfo, AttachmentWritten, DeleteAttachment, GetAttachment,
    ListAttachments,
};

use crate::context::Context;
use crate::report::Report;
use crate::show::outcome::merge_report;
use crate::text::{Line, columns, size};

/// Keep photos and other files with a row
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    Add(AddAttachment),
    List(ListAttachments),
    Get(GetAttachment),
    Delete(DeleteAttachment),
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    Ok(match args {
        Args::Add(request) => written("Added", &context.ask(request)?),
        Args::List(request) => {
            let done = context.ask(request)?;
            let row = |it: &AttachmentInfo| {
                let [name, ty] =
                    [&it.name, &it.content_type].map(|it| it.clone().unwrap_or_default());
                [it.id.clone(), name, ty, size(it.bytes), it.stored_in.clone()]
                    .map(Line::from)
                    .to_vec()
            };
            let headings = ["ID", "NAME", "TYPE", "SIZE", "STORED IN"];
            Report::of(&done).lines(columns(&headings, done.attachments.iter().map(row)))
        }
        Args::Get(request) => {
            let done = context.ask(request)?;
            Report::of(&done).line(format!(
                "Wrote {} to {}",
                described(&done.attachment),
                done.file
            ))
        }
        Args::Delete(request) => written("Deleted", &context.ask(request)?),
    })
}

fn described(attachment: &AttachmentInfo) -> String {
    let name = attachment.name.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
    format!("attachment {} ({name}{})", attachment.id, size(attachment.bytes))
}

fn written(verb: &str, done: &AttachmentWritten) -> Report {
    merge_report(done, &done.written, "").line(format!("{verb} {}", described(&done.attachment)))
}
