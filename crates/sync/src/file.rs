//! A replica in a GeoPackage or SQLite file.

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use geostrata_core::Database;
use geostrata_formats::{Editor, Format, Loss, Output, Record, WriteOptions};
use geostrata_model::disk::real_path;
use geostrata_model::{Error, Result, Rows};

use crate::{Access, Alter, Layout, Presence, TableName, Target};

/// A file that holds a replica, beside any tables of other origin.
///
/// A new file is written in bulk and appears only when it is complete. Constraints other than the
/// key are not written.
pub struct FileTarget {
    db: Database,
    path: PathBuf,
    format: Format,
    loss: Loss,
    /// The transaction; none while the file does not exist.
    editor: Option<Editor>,
}

impl FileTarget {
    /// A replica of `db` at `path`, whose extension must be that of GeoPackage or SQLite.
    pub fn new(db: &Database, path: &Path, loss: Loss) -> Result<Self> {
        let format = Format::of(path).ok();
        let format = format.filter(|format| matches!(format, Format::GeoPackage | Format::Sqlite));
        let format = format.ok_or_else(|| {
            Error::invalid("a replica cannot be kept in a file of this kind")
                .in_file(path)
                .with_hint("name a .gpkg or .sqlite file, or a postgresql:// URL")
        })?;
        Ok(Self { db: db.clone(), path: path.to_owned(), format, loss, editor: None })
    }

    /// The transaction, on a new file for about this many rows if there is none.
    fn editor(&mut self, rows: u64) -> Result<&mut Editor> {
        let editor = match self.editor.take() {
            Some(editor) => editor,
            None => Editor::create(&self.path, rows, &write_options(&self.db, self.loss))?,
        };
        Ok(self.editor.insert(editor))
    }
}

fn write_options(db: &Database, loss: Loss) -> WriteOptions {
    WriteOptions { moment: db.now(), loss, ..WriteOptions::default() }
}

fn position_table(editor: &Editor) -> &'static str {
    if editor.is_geopackage() { "gpkgext_geostrata_replica" } else { "geostrata_replica" }
}

fn record(table: &Layout) -> Record {
    let key = table.key_fields().into_iter().map(|field| field.name).collect();
    Record::new(&table.name.to_string(), table.fields(), key, table.key_kind)
}

impl Target for FileTarget {
    fn name(&self) -> String {
        real_path(&self.path).display().to_string()
    }

    fn begin(&mut self, access: Access) -> Result<Option<String>> {
        self.rollback();
        if !self.path.exists() {
            return Ok(None);
        }
        let open = if access == Access::Write { Editor::open } else { Editor::look_at };
        let editor = self.editor.insert(open(&self.path, &write_options(&self.db, self.loss))?);
        editor.note(position_table(editor)).map_err(|error| error.in_file(&self.path))
    }

    fn commit(&mut self, record: &str) -> Result<()> {
        let editor = self.editor(0)?;
        editor
            .set_note(position_table(editor), record)
            .map_err(|error| error.in_file(&self.path))?;
        self.editor.take().map_or(Ok(()), Editor::commit)
    }

    fn rollback(&mut self) {
        self.editor = None;
    }

    fn check(&self, table: &Layout) -> Result<()> {
        Editor::check(&record(table), self.format, self.loss)
    }

    fn inspect(&mut self, table: &Layout) -> Result<Presence> {
        let record = record(table);
        Ok(match &self.editor {
            Some(editor) if editor.has_table(&record.table)? => match editor.fits(&record)? {
                true => Presence::Fits,
                false => Presence::Differs,
            },
            _ => Presence::Absent,
        })
    }

    fn create(&mut self, table: &Layout, rows: &dyn Rows) -> Result<()> {
        let output = Output { record: record(table), rows };
        self.editor(rows.estimated_rows())?.create_table(&output).map(drop)
    }

    fn alter(&mut self, table: &Layout, change: &Alter) -> Result<()> {
        let (editor, name, next) = (self.editor(0)?, table.name.to_string(), table.altered(change));
        let dropped = match change {
            Alter::AddRule(_) | Alter::DropRule(_) => return Ok(()),
            Alter::Clear => return editor.clear(&name),
            Alter::DropColumn(column) => std::slice::from_ref(column),
            _ => &[],
        };
        let sources = next.columns.iter().map(|now| {
            table.columns.iter().find(|then| then.id == now.id).map(|then| then.name.clone())
        });
        editor.alter_table(&name, &record(&next), &Vec::from_iter(sources), dropped)
    }

    fn drop_table(&mut self, name: &TableName) -> Result<()> {
        self.editor.as_ref().map_or(Ok(()), |editor| editor.drop_table(&name.to_string()))
    }

    fn upsert(&mut self, table: &Layout, rows: &dyn Rows) -> Result<()> {
        self.editor(0)?.upsert(&Output { record: record(table), rows }).map(drop)
    }

    fn delete(&mut self, table: &Layout, keys: &dyn Rows) -> Result<()> {
        self.editor(0)?.delete(&Output { record: record(table), rows: keys }).map(drop)
    }

    fn read(
        &mut self,
        table: &Layout,
        each: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let name = table.name.to_string();
        let misfits = self.editor(0)?.read(&name, &table.fields(), "1", |_, batch| each(batch))?;
        geostrata_model::Error::if_any(misfits)
    }
}
