//! Which tables hold attachments, and in which columns.
//!
//! There are two layouts, and a relationship that is marked as `media` declares either:
//!
//! - As in a geodatabase, each file is a row that refers to its owner.
//! - As in GeoPackage's related tables, each row of a link table refers to an owner and to a file.

use std::sync::Arc;

use geostrata_model::definition::{ColumnDefinition, ReferenceDefinition, TableDefinition};
use geostrata_model::{
    Column, Constraint, Error, Fill, GLOBAL_ID, OnDelete, Relationship, Result, Table, Type, Value,
    same_name,
};

use super::NewAttachment;
use crate::Schema;
use crate::link::Link;

const KEY: &str = "ATTACHMENTID";
const CONTENT: &str = "DATA";
const NAME: &str = "ATT_NAME";
const CONTENT_TYPE: &str = "CONTENT_TYPE";
const SIZE: &str = "DATA_SIZE";

/// How one table attaches files to the rows of another.
#[derive(Clone, Copy)]
pub(super) struct Attaching<'a> {
    /// From that table to the owners.
    pub owner: Link<'a>,
    /// From that table to the files, if it is a link table.
    pub media: Option<Link<'a>>,
}

impl<'a> Attaching<'a> {
    /// The table whose rows are the files.
    pub fn files(self) -> &'a Table {
        self.media.map_or(self.owner.child, |media| media.parent)
    }
}

fn content_of(table: &Table) -> Option<&Column> {
    let binary = || table.value_columns().filter(|column| column.ty == Type::Binary);
    binary().find(|column| column.is_named(CONTENT)).or_else(|| binary().next())
}

/// The columns of a table of files.
pub(super) struct FileColumns<'a> {
    pub content: &'a Column,
    pub name: Option<&'a Column>,
    pub content_type: Option<&'a Column>,
    size: Option<&'a Column>,
}

impl<'a> FileColumns<'a> {
    pub fn of(table: &'a Table) -> Result<Self> {
        let text = |name: &&str| table.column(name).ok().filter(|column| column.ty == Type::Text);
        let no_content = || Error::invalid("it has no binary column").in_table(&table.name);
        Ok(Self {
            content: content_of(table).ok_or_else(no_content)?,
            name: [NAME, "file_name", "filename", "name", "title"].iter().find_map(text),
            content_type: [CONTENT_TYPE, "media_type", "mime_type"].iter().find_map(text),
            size: table.column(SIZE).ok().filter(|it| !table.maintains(it)),
        })
    }

    /// The cells of a new file's row.
    pub fn cells(&self, file: NewAttachment) -> Vec<(&'a str, Value)> {
        let cells = [
            (self.size, Value::Integer(file.content.len() as i64)),
            (self.name, Value::Text(file.name)),
            (self.content_type, Value::Text(file.content_type)),
            (Some(self.content), Value::Binary(file.content)),
        ];
        cells
            .into_iter()
            .filter_map(|(column, value)| Some((column?.name.as_str(), value)))
            .collect()
    }
}

impl Schema {
    /// How `child` attaches files to another table, if it does.
    pub(super) fn attaching<'a>(&'a self, child: &'a Table) -> Option<Attaching<'a>> {
        let related = || {
            child.constraints.iter().filter_map(|rule| match rule {
                Constraint::References { relationship: Some(it), .. } => Some((rule, it)),
                _ => None,
            })
        };
        let (_, marked) = related().find(|(_, it)| it.media)?;
        let mut named = related().filter(|(_, it)| same_name(&it.name, &marked.name));
        let owner = self.link(child, named.next()?.0)?;
        let media = match named.next() {
            Some((rule, _)) => Some(self.link(child, rule)?),
            None => None,
        };
        let attaching = Attaching { owner, media };
        let files = attaching.files();
        (content_of(files).is_some() && !files.is(owner.parent)).then_some(attaching)
    }

    /// The tables that attach files to the rows of `owner`.
    pub(super) fn attached_to<'a>(
        &'a self,
        owner: &'a Table,
    ) -> impl Iterator<Item = (&'a Arc<Table>, Attaching<'a>)> {
        let all = self.tables.iter().filter_map(|child| Some((child, self.attaching(child)?)));
        all.filter(|(_, attaching)| attaching.owner.parent.is(owner))
    }

    /// The link tables that lead to a table of files, each with its link.
    pub(crate) fn links_to_files<'a>(&'a self, files: &Table) -> Vec<(&'a Arc<Table>, Link<'a>)> {
        let tables = if content_of(files).is_some() { &self.tables[..] } else { &[] };
        let links = tables.iter().filter_map(|child| Some((child, self.attaching(child)?.media?)));
        links.filter(|(_, media)| media.parent.is(files)).collect()
    }

    /// Whether a table's rows are attachments, or link them to their owners.
    pub fn holds_attachments(&self, table: &Table) -> bool {
        self.attaching(table).is_some() || !self.links_to_files(table).is_empty()
    }

    /// The tables whose rows own those of `table` as attachments.
    pub fn owners_of<'a>(&'a self, table: &'a Table) -> Vec<&'a Arc<Table>> {
        let links = self.links_to_files(table).into_iter().map(|(child, _)| &**child);
        let attaching = links.chain([table]).filter_map(|child| self.attaching(child));
        attaching.map(|it| it.owner.parent).collect()
    }

    /// The table that a link table leads to, if it links attachments.
    pub(crate) fn linked_files<'a>(&'a self, table: &'a Table) -> Option<&'a Arc<Table>> {
        Some(self.attaching(table)?.media?.parent)
    }

    /// Whether a table is exactly what the first attachment to its owner creates.
    pub(crate) fn is_usual_attachment_table(&self, table: &Table) -> bool {
        let usual = self.attaching(table).map(|it| usual_definition(it.owner.parent));
        usual.is_some_and(|usual| usual == self.definition_of(table))
    }
}

/// The table that is created for the attachments of `owner`, with the names that Esri uses.
pub(super) fn usual_definition(owner: &Table) -> TableDefinition {
    let required =
        |name: &str, ty| ColumnDefinition { not_null: true, ..ColumnDefinition::new(name, ty) };
    let text = |name, most| ColumnDefinition { length: Some(most), ..required(name, Type::Text) };
    let global_id = owner.fills().find(|(_, fill, _)| **fill == Fill::GlobalId).map(|(it, ..)| it);
    let referring = match (global_id, &owner.key_columns()[..]) {
        (Some(_), _) => vec![required("REL_GLOBALID", Type::Uuid)],
        (None, [only]) if only.ty.arrow().is_integer() => vec![required("REL_OBJECTID", only.ty)],
        (None, key) => key.iter().map(|it| required(&format!("REL_{}", it.name), it.ty)).collect(),
    };
    let reference = ReferenceDefinition {
        columns: referring.iter().map(|column| column.name.clone()).collect(),
        table: owner.name.clone(),
        to: Vec::from_iter(global_id.filter(|it| owner.key != [it.id]).map(|it| it.name.clone())),
        on_delete: OnDelete::Cascade,
        relationship: Some(Relationship {
            name: format!("{}__ATTACHREL", owner.name),
            forward: Some("attachment".to_owned()),
            backward: Some("object".to_owned()),
            media: true,
        }),
    };
    let mut columns = vec![ColumnDefinition::new(KEY, Type::Int64)];
    columns.extend(referring);
    columns.extend([
        text(CONTENT_TYPE, 150),
        text(NAME, 250),
        required(SIZE, Type::Int32),
        ColumnDefinition::new(CONTENT, Type::Binary),
    ]);
    columns.extend(global_id.map(|_| ColumnDefinition {
        default: Some(GLOBAL_ID.to_owned()),
        ..ColumnDefinition::new("GLOBALID", Type::Uuid)
    }));
    TableDefinition {
        name: format!("{}__ATTACH", owner.name),
        key: vec![KEY.to_owned()],
        surrogate: true,
        unique: Vec::from_iter(global_id.map(|_| vec!["GLOBALID".to_owned()])),
        columns,
        references: vec![reference],
        ..TableDefinition::default()
    }
}
