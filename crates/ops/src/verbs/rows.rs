//! Reading rows by the page, or one by its key.

use geostrata_core::{Filter, Page, Snapshot, Start, key_text, parse_key};
use geostrata_features::Cursor;
use geostrata_model::{Column, Error, Result, StateId, Table, Value};
use geostrata_sql::ViewReader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::{At, Paging, Style, Within};
use crate::reports::{Cells, ColumnInfo, Layout, RowWriter, Shape};
use crate::spelling::loose_columns;
use crate::values::Names;
use crate::{Caller, Operation};

/// How many rows a page has unless the request says.
const USUAL_PAGE: usize = 100;

/// A row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    /// Its key, as one CSV record. In a saved view, its position.
    pub key: String,
    /// The state that last wrote it.
    pub stamp: StateId,
    /// Its cells.
    pub values: Cells,
    /// With `map`, its shape.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub map: Option<Shape>,
    /// With `layout`, for a row by itself, its table's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
}

/// The columns to read: those that are shown, then those that keys and map shapes need.
struct Projection<'a> {
    table: &'a Table,
    writer: RowWriter,
    columns: Vec<Column>,
    shown: usize,
}

impl<'a> Projection<'a> {
    fn new(table: &'a Table, only: Option<&Names>, writer: RowWriter) -> Result<Self> {
        let mut columns = match only {
            Some(names) => names.0.iter().map(|name| table.column(name).cloned()).collect(),
            None => Ok(table.columns.clone()),
        }?;
        let shown = columns.len();
        for needed in
            table.key_columns().into_iter().chain(table.geometry().filter(|_| writer.style.map))
        {
            if !columns.iter().any(|column| column.id == needed.id) {
                columns.push(needed.clone());
            }
        }
        Ok(Self { table, writer, columns, shown })
    }

    fn rows(&self, page: &Page) -> Vec<Row> {
        let place = |id| self.columns.iter().position(|column| column.id == id);
        let key: Vec<usize> = self.table.key.iter().filter_map(|&id| place(id)).collect();
        let geometry = self.table.geometry().and_then(|column| place(column.id));
        let row = |(index, &stamp)| {
            let arrays = page.batch.columns().iter().zip(&self.columns);
            let row: Vec<Value> =
                arrays.map(|(array, at)| Value::at(array, at.ty, index)).collect();
            let shape = match geometry.map(|at| &row[at]) {
                Some(Value::Geometry(wkb)) => Some(&wkb[..]),
                _ => None,
            };
            Row {
                key: key_text(&Vec::from_iter(key.iter().map(|&at| row[at].clone()))),
                stamp,
                values: Cells::of(&self.columns[..self.shown], &row, self.writer.spelling),
                map: self.writer.placed(self.table, shape),
                layout: None,
            }
        };
        page.stamps.iter().enumerate().map(row).collect()
    }
}

/// Show the first rows of a table, in key order
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListRows {
    /// The table, or a saved view
    pub table: String,
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
    /// Which rows.
    #[command(flatten)]
    #[serde(flatten)]
    pub within: Within,
    /// Which page of them.
    #[command(flatten)]
    #[serde(flatten)]
    pub paging: Paging,
    /// The `next` of the page before, which also pins its state
    #[arg(skip)]
    pub cursor: Option<String>,
    /// Only these columns
    #[arg(skip)]
    pub columns: Option<Names>,
    /// False leaves out `total`, which takes time
    #[arg(skip = Some(false))]
    pub count: Option<bool>,
    /// How they are written.
    #[arg(skip)]
    #[serde(flatten)]
    pub style: Style,
}

/// A page of rows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RowPage {
    /// The state that they are from.
    pub at: StateId,
    /// How many rows the filters leave, unless `count` was false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<u64>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
    /// The page.
    pub rows: Vec<Row>,
    /// With `layout`, the table's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
}

fn foreign_cursor() -> Error {
    Error::invalid("the cursor is not one that a page gave")
}

impl ListRows {
    /// The state that the page is read at, and where it starts.
    fn start(&self, caller: &Caller<'_>) -> Result<(Snapshot, Start)> {
        let at = caller.find(self.at.named())?;
        match (&self.cursor, self.paging.offset.unwrap_or(0)) {
            (None, offset) => Ok((at.snapshot, Start::Offset(offset as u64))),
            (Some(cursor), 0) => {
                let Cursor { state, after } = Cursor::parse(cursor).ok_or_else(foreign_cursor)?;
                Ok((caller.session.snapshot(&format!("@{state}"))?, Start::After(after)))
            }
            _ => Err(Error::invalid("give offset or cursor, not both")),
        }
    }

    /// A view has no key, so a row goes by its position, and a cursor holds the next position.
    fn of_view(
        self,
        view: ViewReader,
        (at, start, limit): (StateId, Start, usize),
        caller: &Caller<'_>,
    ) -> Result<RowPage> {
        let offset = match start {
            Start::Offset(offset) => offset,
            Start::After(bytes) => {
                u64::from_be_bytes(bytes.try_into().map_err(|_| foreign_cursor())?)
            }
        };
        let view = self.within.of_view(view, self.columns)?;
        let total = view.count()?;
        let offset = offset.min(total);
        let page = view.page(offset as usize, limit)?;
        let layout = Layout {
            key: Vec::new(),
            columns: page.fields().iter().map(ColumnInfo::from).collect(),
        };
        let columns = loose_columns(page.fields());
        let values = page.values()?;
        let end = offset + values.len() as u64;
        let row = |(row, position): (&Vec<_>, u64)| {
            let values = Cells::of(&columns, row, self.style.spelling(caller));
            Row { key: position.to_string(), stamp: at, values, map: None, layout: None }
        };
        Ok(RowPage {
            at,
            total: Some(total),
            next: (end < total)
                .then(|| Cursor { state: at, after: end.to_be_bytes().to_vec() }.to_string()),
            rows: values.iter().zip(offset + 1..).map(row).collect(),
            layout: self.style.layout.then_some(layout),
        })
    }
}

impl Operation for ListRows {
    type Report = RowPage;
    const NAME: &str = "listRows";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let limit =
            caller.limit(self.paging.limit)?.unwrap_or(USUAL_PAGE.min(caller.limits.largest_page));
        let (at, start) = self.start(caller)?;
        if let Some(view) = caller.sql().view(&at, &self.table)? {
            return self.of_view(view, (at.id(), start, limit), caller);
        }
        let view = at.table(&self.table)?;
        let table = view.table();
        let writer = RowWriter::new(self.style, table, &[&at], caller)?;
        let projection = Projection::new(table, self.columns.as_ref(), writer)?;
        let columns = Vec::from_iter(projection.columns.iter().map(|column| column.name.clone()));
        let name = format!("rows {} {:?} {columns:?} {:?}", at.id(), table.id, self.within);
        let pages = caller.session.remember(name, || {
            let rows = self.within.of_table(view.clone())?;
            let pages = rows.view.scan(&Filter { columns: Some(columns), ..rows.filter })?.pages();
            let weight = pages.weight();
            Ok((pages, weight))
        })?;
        let page = pages.page(&start, limit)?;
        let cursor = |key: &[u8]| Cursor { state: at.id(), after: key.to_vec() }.to_string();
        Ok(RowPage {
            at: at.id(),
            total: (self.count != Some(false)).then(|| pages.total()).transpose()?,
            next: page.last().filter(|_| page.more).map(cursor),
            rows: projection.rows(&page),
            layout: projection.writer.layout(table),
        })
    }
}

/// Show one row in full
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct GetRow {
    /// The table
    pub table: String,
    /// The row's key; for several columns, one CSV record
    #[arg(allow_hyphen_values = true)]
    pub key: String,
    /// The state.
    #[command(flatten)]
    #[serde(flatten)]
    pub at: At,
    /// How it is written.
    #[arg(skip)]
    #[serde(flatten)]
    pub style: Style,
}

impl Operation for GetRow {
    type Report = Row;
    const NAME: &str = "getRow";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let at = caller.find(self.at.named())?.snapshot;
        let view = at.table(&self.table)?;
        let table = view.table();
        let keys = Some(vec![parse_key(table, &self.key)?]);
        let page =
            view.scan(&Filter { keys, ..Filter::default() })?.pages().page(&Start::Offset(0), 1)?;
        let projection =
            Projection::new(table, None, RowWriter::new(self.style, table, &[&at], caller)?)?;
        let missing =
            || Error::not_found("there is no such row").in_table(&table.name).at_key(&self.key);
        let row = projection.rows(&page).pop().ok_or_else(missing)?;
        Ok(Row { layout: projection.writer.layout(table), ..row })
    }
}
