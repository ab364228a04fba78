//! Attachments: files, such as photos, that belong to a row.
//!
//! They are rows of ordinary tables, so they are versioned, merged and exported like any others.
//! [`layout`] says which tables those are, and [`sight`] who sees their rows.

mod layout;
mod sight;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use geostrata_model::{Column, ColumnId, Error, Result, Table, Value};

use self::layout::{Attaching, FileColumns};
pub(crate) use self::sight::shifted_keys;
use crate::edit::no_row;
use crate::key::{Key, Keys};
use crate::link::{Link, Targets};
use crate::view::{Reader, Selection};
use crate::{NewTable, Snapshot, TableView, Workspace, key_text};

/// The most bytes in an attachment that is added.
pub const LARGEST_ATTACHMENT: u64 = 1 << 30;

/// A file that belongs to a row.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    /// The table that holds it.
    pub table: String,
    /// Its key there.
    pub key: Vec<Value>,
    /// The file's name. It is whatever was stored, so it must never be used as a path.
    pub name: Option<String>,
    /// Its media type, such as `image/jpeg`.
    pub content_type: Option<String>,
    /// The size of its content.
    pub bytes: u64,
}

/// A file to attach.
#[derive(Clone, Debug)]
pub struct NewAttachment {
    /// The file's name.
    pub name: String,
    /// Its media type.
    pub content_type: String,
    /// Its bytes.
    pub content: Vec<u8>,
}

/// The keys in the answer of [`Link::referrers`] or [`Link::holders`], in order.
fn keys_in(found: &[(Keys, Keys)]) -> Keys {
    Keys::sorted(found.iter().flat_map(|(keys, _)| keys.iter()))
}

impl Link<'_> {
    /// The keys of the rows of `children` that refer to some rows of `parents`.
    pub(crate) fn children(
        self,
        parents: &TableView,
        rows: &Selection,
        children: &TableView,
    ) -> Result<Keys> {
        let targets = self.own_targets(parents, rows)?;
        Ok(keys_in(&self.referrers(children, &targets.iter().collect())?))
    }

    /// The keys of the rows of `parents` that some rows of `children` refer to.
    fn parents(self, children: &TableView, rows: &Selection, parents: &TableView) -> Result<Keys> {
        let targets = self.targets(children, rows)?;
        Ok(keys_in(&self.holders(parents, Keys::sorted(targets.iter()))?))
    }
}

impl Targets {
    fn are_among(&self, row: usize, wanted: &HashSet<Key<'_>>) -> bool {
        self.key(row).is_some_and(|key| wanted.contains(&key))
    }
}

impl TableView {
    fn one_row(&self, key: &[Value]) -> Result<Selection> {
        let row = self.lookup(Keys::of_values(&self.table, key)?)?.present();
        if row.picks.is_empty() { Err(no_row(&self.table).at_key(key_text(key))) } else { Ok(row) }
    }

    /// Some cells of a row.
    fn cells_of(&self, key: &[Value], columns: &[&Column]) -> Result<Vec<Value>> {
        let arrays = self.arrays(&self.one_row(key)?, columns)?;
        Ok(arrays.iter().zip(columns).map(|(array, it)| Value::at(array, it.ty, 0)).collect())
    }

    /// Some rows of a table of files.
    fn attachments(&self, keys: Keys) -> Result<Vec<Attachment>> {
        let columns = FileColumns::of(&self.table)?;
        let rows = self.lookup(keys)?.present();
        let reader = self.reader(&rows.picks)?;
        let texts =
            |column: Option<&Column>| column.map(|it| reader.column(it, &rows.keys)).transpose();
        let names = texts(columns.name)?;
        let types = texts(columns.content_type)?;
        let sizes = reader.sizes(columns.content)?;
        let attachment = |(row, key)| {
            let text = |array: &arrow::array::ArrayRef| {
                array.is_valid(row).then(|| array.as_string::<i32>().value(row).to_owned())
            };
            Attachment {
                table: self.table.name.clone(),
                key,
                name: names.as_ref().and_then(text),
                content_type: types.as_ref().and_then(text),
                bytes: sizes[row],
            }
        };
        Ok(rows.keys.values(&self.table)?.into_iter().enumerate().map(attachment).collect())
    }
}

impl Reader<'_> {
    /// The length of each value of a binary column. No large value is read for that.
    fn sizes(&self, column: &Column) -> Result<Vec<u64>> {
        let plan = self.plan();
        let mut sizes = vec![0; plan.len()];
        for stored in plan.stored(|id| column.answers_to(id)) {
            let cells = plan.gather_stored(stored)?;
            let cells = cells.as_binary_opt::<i32>().into_iter().flatten();
            sizes
                .iter_mut()
                .zip(cells)
                .for_each(|(size, it)| *size += it.map_or(0, <[u8]>::len) as u64);
            plan.large_values(stored)?.into_iter().for_each(|(row, it)| sizes[row] = it.bytes());
        }
        Ok(sizes)
    }
}

impl Snapshot {
    /// The attachments of one row, from every table that holds some for it.
    pub fn attachments(&self, table: &str, key: &[Value]) -> Result<Vec<Attachment>> {
        let owners = self.table(table)?;
        let row = owners.one_row(key)?;
        let mut found = Vec::new();
        for (child, Attaching { owner, media }) in self.schema.attached_to(&owners.table) {
            let mut view = self.view(child)?;
            let mut keys = owner.children(&owners, &row, &view)?;
            if let Some(media) = media {
                let files = self.view(media.parent)?;
                keys = media.parents(&view, &view.lookup(keys)?, &files)?;
                view = files;
            }
            found.extend(view.attachments(keys)?);
        }
        Ok(found)
    }

    /// The bytes of an attachment.
    pub fn attachment_content(&self, attachment: &Attachment) -> Result<Vec<u8>> {
        let view = self.table(&attachment.table)?;
        match view.cells_of(&attachment.key, &[FileColumns::of(&view.table)?.content])?.pop() {
            Some(Value::Binary(bytes)) => Ok(bytes),
            _ => Err(Error::not_found("the attachment has no content")
                .in_table(&attachment.table)
                .at_key(key_text(&attachment.key))),
        }
    }

    /// The cells by which a row of the link's child refers to the parent's row with this key.
    fn referring_cells<'a>(&self, link: Link<'a>, key: &[Value]) -> Result<Vec<(&'a str, Value)>> {
        let values = self.view(link.parent)?.cells_of(key, &link.parent.columns_by_id(link.to))?;
        if values.contains(&Value::Null) {
            let error =
                Error::invalid(format!("it lacks the value that {} refers to", link.child.name));
            return Err(error.in_table(&link.parent.name).at_key(key_text(key)));
        }
        let name = |id: &ColumnId| link.child.column_by_id(*id).map(|it| it.name.as_str());
        Ok(link.columns.iter().filter_map(name).zip(values).collect())
    }
}

impl Workspace {
    /// Attaches a file to a row. It goes into the table `into`, or else into the first that holds
    /// attachments of `table`. If there is none, `TABLE__ATTACH` is created.
    pub fn attach(
        &mut self,
        (table, key): (&str, &[Value]),
        file: NewAttachment,
        into: Option<&str>,
    ) -> Result<Attachment> {
        self.atomically(|workspace| {
            let table = workspace.schema().table(table)?.clone();
            if into.is_none() && workspace.schema().attached_to(&table).next().is_none() {
                workspace.create_attachment_table(&table)?;
            }
            let schema = workspace.work.schema.clone();
            let is_meant = |it: &Attaching<'_>| into.is_none_or(|name| it.files().is_named(name));
            let attaching = schema.attached_to(&table).map(|(_, it)| it).find(is_meant);
            let attaching = attaching.ok_or_else(|| {
                let name = into.unwrap_or_default();
                Error::not_found(format!("no table {name:?} holds its attachments"))
                    .in_table(&table.name)
            })?;
            let files = attaching.files();
            let mut owner = workspace.work.referring_cells(attaching.owner, key)?;
            let mut cells = FileColumns::of(files)?.cells(file);
            if attaching.media.is_none() {
                cells.append(&mut owner);
            }
            let file_key = workspace.insert(&files.name, &cells)?;
            if let Some(media) = attaching.media {
                owner.extend(workspace.work.referring_cells(media, &file_key)?);
                workspace.insert(&media.child.name, &owner)?;
            }
            let view = workspace.work.table(&files.name)?;
            view.attachments(Keys::of_values(files, &file_key)?)?.pop().ok_or_else(|| no_row(files))
        })
    }

    fn create_attachment_table(&mut self, owner: &Arc<Table>) -> Result<()> {
        if self.schema().holds_attachments(owner) {
            return Err(Error::invalid("it holds attachments, which have none of their own")
                .in_table(&owner.name));
        }
        let wanted = layout::usual_definition(owner);
        if self.schema().find(&wanted.name).is_some() {
            let message = format!("table {} is not declared to hold its attachments", wanted.name);
            return Err(Error::refused(message).in_table(&owner.name).with_hint(
                "rename that table, or give it a reference whose relationship is media",
            ));
        }
        let fields = wanted.columns.iter().map(|it| geostrata_model::Field::new(&it.name, it.ty));
        self.create_table(NewTable::surrogate(
            &wanted.name,
            fields.collect(),
            Some(&wanted.key[0]),
        ))?;
        self.declare(&[wanted])
    }

    /// Takes an attachment from a row. A file that other rows are linked to as well stays theirs.
    pub fn detach(
        &mut self,
        (table, key): (&str, &[Value]),
        attachment: &Attachment,
    ) -> Result<()> {
        self.atomically(|workspace| {
            let before = workspace.work.clone();
            if !before.attachments(table, key)?.contains(attachment) {
                return Err(Error::not_found("the row has no such attachment")
                    .in_table(table)
                    .at_key(key_text(key)));
            }
            let owners = before.table(table)?;
            let files = before.table(&attachment.table)?;
            let file = files.one_row(&attachment.key)?;
            let mut is_linked = false;
            for (child, Attaching { owner, media }) in before.schema.attached_to(&owners.table) {
                let Some(media) = media.filter(|it| it.parent.is(&files.table)) else { continue };
                let links = before.view(child)?;
                let rows =
                    links.lookup(owner.children(&owners, &owners.one_row(key)?, &links)?)?;
                let wanted = media.own_targets(&files, &file)?;
                let (targets, wanted) = (media.targets(&links, &rows)?, wanted.iter().collect());
                for (row, link) in rows.keys.values(child)?.iter().enumerate() {
                    if targets.are_among(row, &wanted) {
                        workspace.delete(&child.name, link)?;
                    }
                }
                is_linked = true;
            }
            for (child, link) in before.schema.links_to(&files.table).filter(|_| is_linked) {
                if !link.children(&files, &file, &workspace.work.view(child)?)?.is_empty() {
                    return Ok(());
                }
            }
            workspace.delete(&attachment.table, &attachment.key)
        })
    }
}
