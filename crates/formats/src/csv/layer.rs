//! Opening a file: from its survey to its fields.

use std::ops::Range;
use std::path::{Path, PathBuf};

use geostrata_model::{Position, Result, Rows, Type};

use super::header::{self, Header};
use super::read::CsvRows;
use super::records::{Block, Cell, Dialect, line_start};
use super::usual_separator;
use crate::spelling::{Habits, Survey};
use crate::text::{
    Fault, Part, Scan, Source, Table, UsualRows, layer_name, point_cells, split, titles_skipped,
    two_headers,
};
use crate::{Format, Layer, LayerInfo, ReadOptions};

pub(super) struct CsvLayer {
    pub(super) path: PathBuf,
    pub(super) source: Source,
    pub(super) dialect: Dialect,
    pub(super) parts: Vec<Part>,
    pub(super) table: Table,
}

/// Surveys a file, which holds one layer.
pub(crate) fn open(
    path: &Path,
    format: Format,
    options: &ReadOptions,
) -> Result<Vec<Box<dyn Layer>>> {
    let name = layer_name(path, None, options)?;
    let source = Source::open(path, &options.framing)?;
    let locate = |(at, error): Fault| error.at(source.line(at));
    let top = source.top(&options.framing)?;
    let header = header::read((source.bytes(), top), usual_separator(format)).map_err(locate)?;
    if let Some((first, rival)) = header.rival {
        return Err(two_headers(source.line(first), source.line(rival)));
    }
    if top.is_none() {
        header.require_clear(&source)?;
    }
    let usual = options.framing.doubts_rows().then(|| header.usual_rows(&source));
    let usual = usual.transpose().map_err(locate)?;
    let point = options.xy.as_ref().map(|xy| point_cells(&header.names, xy)).transpose()?;
    let (parts, columns) = survey(&source, &header, usual.as_ref())?;
    let mut info = LayerInfo { name, crs_assumed: true, ..LayerInfo::default() };
    info.notices.extend(header.below_titles.map(|start| titles_skipped(source.line(start))));
    let Header { mut dialect, names, .. } = header;
    dialect.quotes_nulls = dialect.quotes_names
        && dialect.width > 1
        && columns.iter().all(|column| !column.has_bare && !column.has_null);
    let mut habits = Habits::of(&columns, Some(dialect.separator), options.date_order);
    habits.quotes_names = dialect.quotes_names;
    let mut table = Table { names, columns, habits, loss: options.loss, info, cells: Vec::new() };
    table.add_fields(point, |at| source.line(at))?;
    table.note_doubts(|_| false);
    Ok(vec![Box::new(CsvLayer { path: path.to_owned(), source, dialect, parts, table })])
}

fn survey(
    source: &Source,
    header: &Header,
    usual: Option<&UsualRows>,
) -> Result<(Vec<Part>, Vec<Survey>)> {
    let bytes = source.bytes();
    let mut columns: Vec<Survey> = header.names.iter().map(|name| Survey::named(name)).collect();
    let parts = split(
        source,
        header.end,
        |range| line_start(bytes, range),
        |range| scan(bytes, header, usual, range),
        |(at, error), _| error.at(source.line(at)),
        |found, _| {
            columns.iter_mut().zip(found).for_each(|(column, later)| column.merge(later));
            Ok(())
        },
    )?;
    Ok((parts, columns))
}

/// Surveys the records that start in `range`.
fn scan(
    bytes: &[u8],
    header: &Header,
    usual: Option<&UsualRows>,
    range: Range<usize>,
) -> Result<Scan<Vec<Survey>>, Fault> {
    let mut columns: Vec<Survey> = header.names.iter().map(|name| Survey::named(name)).collect();
    let (mut block, mut rows) = (Block::new(bytes, header.dialect, range), 0);
    while block.advance()? {
        rows += block.starts.len() as u64;
        usual.map_or(Ok(()), |usual| block.require_data(usual))?;
        for (index, column) in columns.iter_mut().enumerate() {
            add_block(column, &block, index);
        }
    }
    let end = block.rest.start;
    Ok(Scan { found: columns, rows, end, is_last: end == bytes.len() })
}

fn add_block(column: &mut Survey, block: &Block<'_>, index: usize) {
    column.has_bare =
        column.has_bare || block.column(index).any(|cell| !cell.is_quoted() && !cell.is_null());
    column.has_null =
        column.has_null || (!column.has_bare && block.column(index).any(Cell::is_null));
    for (cell, &start) in block.column(index).zip(&block.starts) {
        if column.is_only_text() {
            return;
        }
        if !cell.is_null() {
            column.add_at(&cell.text(block.text), start);
        }
    }
}

impl CsvLayer {
    /// Where a row starts in the file.
    fn row_start(&self, row: u64) -> Option<usize> {
        let part = self.parts.iter().find(|part| part.rows.contains(&row))?;
        let mut block = Block::new(self.source.bytes(), self.dialect, part.bytes.clone());
        let mut index = (row - part.rows.start) as usize;
        while block.advance().ok()? {
            match block.starts.get(index) {
                Some(&start) => return Some(start),
                None => index -= block.starts.len(),
            }
        }
        None
    }
}

impl Layer for CsvLayer {
    fn info(&self) -> &LayerInfo {
        &self.table.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        Ok(Box::new(CsvRows::new(self, columns)?))
    }

    fn position(&self, row: u64) -> Position {
        self.row_start(row)
            .map_or(Position::Row(row.saturating_add(1)), |start| self.source.line(start))
    }

    fn positions(&self, rows: u64) -> Vec<Position> {
        let (mut found, mut line, mut at) = (Vec::new(), 1, 0);
        for part in self.parts.iter().take_while(|part| part.rows.start < rows) {
            let mut block = Block::new(self.source.bytes(), self.dialect, part.bytes.clone());
            while block.advance().is_ok_and(|more| more) {
                for &start in &block.starts {
                    line += self.source.line_ends(std::mem::replace(&mut at, start)..start);
                    found.push(Position::Line(line));
                }
            }
        }
        found.resize(rows as usize, Position::Line(line));
        found
    }
}
