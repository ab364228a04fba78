//! Opening a workbook and listing its sheets.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use geostrata_model::{Error, ErrorKind, Result, hint};

use super::layer::SheetLayer;
use super::marks::{self, MarkFinder, Marks};
use super::ods::OpenBook;
use super::old::OldBook;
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
    New(Box<NewBook>, HashMap<String, Marks>),
    Old(Box<OldBook>),
    Open(OpenBook),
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
    let open = |tab: &&Tab| {
        options.framing.open_one_of(wanted.len(), |framing| {
            workbook.layer(&tab.name, &ReadOptions { framing: framing.clone(), ..options.clone() })
        })
    };
    wanted.iter().map(open).collect()
}

impl Workbook {
    pub(crate) fn open(path: &Path, budget: &mut Budget) -> Result<Self> {
        let failed = |cause| Error::io("read", path, cause);
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(512).read_to_end(&mut start)).map_err(failed)?;
        if start.starts_with(&COMPOUND_FILE) {
            return Self::open_old(path);
        }
        require_no_text(&start)?;
        // The parser trusts its input to end, so each entry is first unpacked within the limits.
        let mut archive = Archive::open(path)?;
        let mut entries = Vec::new();
        for entry in archive.entries(budget, |_| true)? {
            if entry.size > LARGE_ENTRY_BYTES.max(entry.packed.saturating_mul(MAX_RATIO)) {
                let (name, large) = (entry.path.display(), LARGE_ENTRY_BYTES >> 20);
                return Err(Error::invalid(format!(
                    "{name} unpacks to {} bytes; beyond {large} MiB, the limit is {MAX_RATIO} to 1",
                    entry.size
                ))
                .with_hint("save its sheets as CSV"));
            }
            let mut finder = MarkFinder::default();
            archive.unpack(&entry, &mut finder, failed)?;
            entries.push((entry, finder.has_found));
        }
        if let Some((content, _)) = entries.iter().find(|it| it.0.path == Path::new("content.xml"))
        {
            let mut xml = Vec::new();
            archive.unpack(content, &mut xml, failed)?;
            let mut book = OpenBook::open(xml)?;
            let tabs = std::mem::take(&mut book.tabs);
            return Ok(Self::new(path, Book::Open(book), tabs));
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
        let marks = marks::read(&mut archive, &entries)?;
        Ok(Self::new(path, Book::New(book.into(), marks), tabs))
    }

    fn new(path: &Path, book: Book, tabs: Vec<Tab>) -> Self {
        Self { path: path.to_owned(), book: Mutex::new(book), tabs, notices: Vec::new() }
    }

    fn open_old(path: &Path) -> Result<Self> {
        let failed = |cause| Error::io("read", path, cause);
        if path.metadata().map_err(failed)?.len() > LARGEST_OLD_BOOK {
            let limit = LARGEST_OLD_BOOK >> 20;
            return Err(Error::invalid(format!("an .xls file can have at most {limit} MiB"))
                .with_hint("save it as .xlsx"));
        }
        let mut book = OldBook::open(std::fs::read(path).map_err(failed)?)?;
        let mut tabs = Vec::new();
        for sheet in book.values.sheets_metadata().to_vec() {
            if sheet.typ == SheetType::WorkSheet
                && !book.sheet(&sheet.name, Loss::Accept, &Framing::default())?.rows.is_empty()
            {
                tabs.push(Tab {
                    name: sheet.name,
                    is_hidden: sheet.visible != SheetVisible::Visible,
                    record: None,
                });
            }
        }
        Ok(Self::new(path, Book::Old(book.into()), tabs))
    }

    pub(super) fn sheet(
        &self,
        name: &str,
        (is_ours, loss): (bool, Loss),
        framing: &Framing,
    ) -> Result<Sheet> {
        let sheet = match &mut *self.book.lock().unwrap_or_else(PoisonError::into_inner) {
            Book::New(book, marks) => {
                let marks = marks.entry(name.to_owned()).or_default();
                Sheet::read(book, (name, marks), (is_ours, loss), framing)
            }
            Book::Old(book) => book.sheet(name, loss, framing),
            Book::Open(book) => book.sheet(name, loss, framing),
        };
        sheet.map_err(|error| error.in_table(name))
    }

    pub(crate) fn layer(&self, name: &str, options: &ReadOptions) -> Result<Box<dyn Layer>> {
        let record =
            self.tabs.iter().find(|tab| tab.name == name).and_then(|tab| tab.record.clone());
        let sheet = self.sheet(name, (record.is_some(), options.loss), &options.framing);
        let sheet = sheet.map_err(|error| match error.kind() {
            ErrorKind::Refused => {
                error.and_hint(hint!("or add " {accept_loss = true} " to take what is stored"))
            }
            _ => error,
        })?;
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

/// Fails if a file starts like text. Many programs give that the extension of a workbook, since
/// Excel opens it all the same.
fn require_no_text(start: &[u8]) -> Result<()> {
    let is_utf16 = encoding_rs::Encoding::for_bom(start).is_some();
    if start.is_empty() || start.starts_with(b"PK") || start.contains(&0) && !is_utf16 {
        return Ok(());
    }
    let first = start.iter().find(|byte| byte.is_ascii_graphic());
    Err(match first {
        Some(b'<') => Error::invalid("it is HTML or XML, and not a workbook")
            .with_hint("open it in a spreadsheet program, and save it as .xlsx"),
        _ => {
            Error::invalid("it is text, and not a workbook").with_hint("give it the extension .csv")
        }
    })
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
