//! Opening a workbook and listing its sheets.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use geostrata_model::{Error, Result, hint};

use super::layer::SheetLayer;
use super::old::{self, OldBook};
use super::record;
use super::sheet::{Sheet, parse};
use crate::archive::{Archive, Budget, Limits};
use crate::layer::unreadable_record;
use crate::{Framing, Layer, Loss, ReadOptions, Record};

/// How an .xls file starts, and so does a workbook that has a password.
const COMPOUND_FILE: [u8; 4] = [0xd0, 0xcf, 0x11, 0xe0];

/// Parts of a workbook are held in memory, so a large one may be packed at most `MAX_RATIO` to
/// one. Real sheets come to about ten.
const LARGE_ENTRY_BYTES: u64 = 32 << 20;
const MAX_RATIO: u64 = 200;

type NewBook = Xlsx<BufReader<File>>;

enum Book {
    New(Box<NewBook>),
    Old(Box<OldBook>),
}

/// The largest .xls file. It is read into memory as a whole.
const LARGEST_OLD_BOOK: u64 = 256 << 20;

/// A worksheet that has something in it.
pub(crate) struct Tab {
    pub(crate) name: String,
    pub(crate) is_hidden: bool,
    pub(crate) record: Option<Record>,
}

pub(crate) struct Workbook {
    path: PathBuf,
    book: Mutex<Book>,
    pub(crate) tabs: Vec<Tab>,
    notices: Vec<String>,
}

/// Opens a layer for each sheet that is not hidden, or the one that is asked for.
pub(crate) fn open(path: &Path, options: &ReadOptions) -> Result<Vec<Box<dyn Layer>>> {
    let mut workbook = Workbook::open(path, &mut Budget::new(Limits::default()))?;
    let is_wanted = |tab: &&Tab| match &options.layer {
        Some(wanted) => tab.name.to_lowercase() == wanted.to_lowercase(),
        None => !tab.is_hidden,
    };
    let (wanted, others): (Vec<_>, Vec<_>) = workbook.tabs.iter().partition(is_wanted);
    let others = Vec::from_iter(others.iter().map(|tab| &*tab.name)).join(", ");
    if workbook.tabs.is_empty() {
        return Err(Error::invalid("the workbook is empty")
            .with_hint("the first row of a sheet must name its columns"));
    }
    if wanted.is_empty() {
        let message = options.layer.as_ref().map_or("every sheet is hidden".to_owned(), |name| {
            format!("there is no layer {name:?}")
        });
        return Err(Error::not_found(message).with_hint(hint!("give " {layer} " one of {others}")));
    }
    if options.layer.is_none() && !others.is_empty() {
        workbook
            .notices
            .push(format!("hidden sheets are read only when named as the layer: {others}"));
    }
    wanted.iter().map(|tab| workbook.layer(&tab.name, options)).collect()
}

impl Workbook {
    pub(crate) fn open(path: &Path, budget: &mut Budget) -> Result<Self> {
        let failed = |cause| Error::io("read", path, cause);
        let mut start = [0; 4];
        if File::open(path).map_err(failed)?.read_exact(&mut start).is_ok()
            && start == COMPOUND_FILE
        {
            return Self::open_old(path);
        }
        // The parser trusts its input to end, so each entry is first unpacked within the limits.
        let mut archive = Archive::open(path)?;
        for entry in archive.entries(budget, |_| true)? {
            if entry.size > LARGE_ENTRY_BYTES.max(entry.packed.saturating_mul(MAX_RATIO)) {
                let (name, large) = (entry.path.display(), LARGE_ENTRY_BYTES >> 20);
                return Err(Error::invalid(format!(
                    "{name} unpacks to {} bytes; beyond {large} MiB, the limit is {MAX_RATIO} to 1",
                    entry.size
                ))
                .with_hint("save its sheets as CSV"));
            }
            archive.unpack(&entry, &mut io::sink(), failed)?;
        }
        let file = BufReader::new(File::open(path).map_err(failed)?);
        let mut book = parse(|| NewBook::new(file))?;
        let properties = parse(|| book.workbook_properties()).map(|all| all.custom_properties);
        let mut tabs = Vec::new();
        let mut records =
            record::read(&properties.unwrap_or_default()).map_err(unreadable_record)?;
        for sheet in book.sheets_metadata().to_vec() {
            if sheet.typ == SheetType::WorkSheet && has_cells(&mut book, &sheet.name)? {
                let (is_hidden, record) =
                    (sheet.visible != SheetVisible::Visible, records.remove(&sheet.name));
                tabs.push(Tab { name: sheet.name, is_hidden, record });
            }
        }
        // A workbook's only sheet keeps its record when it is renamed.
        if let [Tab { record: record @ None, .. }] = &mut tabs[..]
            && records.len() == 1
        {
            *record = records.into_values().next();
        }
        Ok(Self {
            path: path.to_owned(),
            book: Mutex::new(Book::New(book.into())),
            tabs,
            notices: Vec::new(),
        })
    }

    fn open_old(path: &Path) -> Result<Self> {
        let failed = |cause| Error::io("read", path, cause);
        if path.metadata().map_err(failed)?.len() > LARGEST_OLD_BOOK {
            let limit = LARGEST_OLD_BOOK >> 20;
            return Err(Error::invalid(format!("an .xls file can have at most {limit} MiB"))
                .with_hint("save it as .xlsx"));
        }
        let mut book = old::open(std::fs::read(path).map_err(failed)?)?;
        let mut tabs = Vec::new();
        for sheet in book.sheets_metadata().to_vec() {
            if sheet.typ == SheetType::WorkSheet
                && !Sheet::read_old(&mut book, &sheet.name, &Framing::default())?.rows.is_empty()
            {
                tabs.push(Tab {
                    name: sheet.name,
                    is_hidden: sheet.visible != SheetVisible::Visible,
                    record: None,
                });
            }
        }
        Ok(Self {
            path: path.to_owned(),
            book: Mutex::new(Book::Old(book.into())),
            tabs,
            notices: Vec::new(),
        })
    }

    pub(super) fn sheet(
        &self,
        name: &str,
        (is_ours, loss): (bool, Loss),
        framing: &Framing,
    ) -> Result<Sheet> {
        let sheet = match &mut *self.book.lock().unwrap_or_else(PoisonError::into_inner) {
            Book::New(book) => Sheet::read(book, name, (is_ours, loss), framing),
            Book::Old(book) => Sheet::read_old(book, name, framing),
        };
        sheet.map_err(|error| error.in_table(name))
    }

    pub(crate) fn layer(&self, name: &str, options: &ReadOptions) -> Result<Box<dyn Layer>> {
        let record =
            self.tabs.iter().find(|tab| tab.name == name).and_then(|tab| tab.record.clone());
        let sheet = self.sheet(name, (record.is_some(), options.loss), &options.framing)?;
        let options = &options.or_as_written(record.as_ref());
        let info = crate::LayerInfo {
            name: name.to_owned(),
            crs_assumed: true,
            record,
            notices: self.notices.clone(),
            ..Default::default()
        };
        let layer = SheetLayer::new(&self.path, sheet, info, options);
        Ok(Box::new(layer.map_err(|error| error.in_table(name))?))
    }
}

fn has_cells(book: &mut NewBook, name: &str) -> Result<bool> {
    let in_sheet = |error: Error| error.in_table(name);
    let mut reader = parse(|| book.worksheet_cells_reader(name)).map_err(in_sheet)?;
    while let Some(cell) = parse(|| reader.next_cell()).map_err(in_sheet)? {
        match cell.get_value() {
            DataRef::Empty => {}
            DataRef::String(text) if text.trim_ascii().is_empty() => {}
            DataRef::SharedString(text) if text.trim_ascii().is_empty() => {}
            _ => return Ok(true),
        }
    }
    Ok(false)
}
