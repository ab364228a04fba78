//! Opening a file: from its survey to its fields.

use std::ops::Range;
use std::path::{Path, PathBuf};

use geostrata_model::{Crs, Error, Field, Position, Result, Rows, Type};

use super::header::{self, Header};
use super::read::CsvRows;
use super::records::{Block, Dialect, after_line_end};
use super::shapes::two_srids;
use super::survey::{Column, Habits, scan};
use super::usual_separator;
use crate::text::{Fault, Part, Source, free_name, inferred, layer_name, split};
use crate::{Format, Layer, LayerInfo, Loss, ReadOptions};

/// The cells that a field is made from, by their place in the row.
#[derive(Clone, Copy)]
pub(super) enum Cells {
    One(usize),
    Point(usize, usize),
}

pub(super) struct CsvLayer {
    pub(super) path: PathBuf,
    pub(super) source: Source,
    pub(super) dialect: Dialect,
    pub(super) parts: Vec<Part>,
    pub(super) names: Vec<String>,
    pub(super) columns: Vec<Column>,
    pub(super) habits: Habits,
    pub(super) loss: Loss,
    pub(super) info: LayerInfo,
    /// One for each field.
    pub(super) cells: Vec<Cells>,
}

/// Surveys a file, which holds one layer.
pub(crate) fn open(
    path: &Path,
    format: Format,
    options: &ReadOptions,
) -> Result<Vec<Box<dyn Layer>>> {
    let name = layer_name(path, None, options)?;
    let source = Source::open(path)?;
    let locate = |(at, error): Fault| error.at(source.line(at));
    let header = header::read(source.bytes(), usual_separator(format)).map_err(locate)?;
    let point = options.xy.as_ref().map(|xy| point_cells(&header.names, xy)).transpose()?;
    let (parts, columns) = survey(&source, &header)?;
    let mut info = LayerInfo { name, crs_assumed: true, ..LayerInfo::default() };
    if let Some(start) = header.below_titles {
        let line = source.line(start);
        info.notices.push(format!("the header is on {line}; the titles above it were skipped"));
    }
    let Header { dialect, names, .. } = header;
    let (habits, path, loss) = (Habits::of(&columns, dialect), path.to_owned(), options.loss);
    let mut layer = CsvLayer {
        path,
        source,
        dialect,
        parts,
        names,
        columns,
        habits,
        loss,
        info,
        cells: Vec::new(),
    };
    for index in 0..dialect.width {
        if point.is_none_or(|(x, y)| index != x && index != y) {
            layer.add_field(index)?;
        }
    }
    if let Some((x, y)) = point {
        layer.add_point(x, y)?;
    }
    Ok(vec![Box::new(layer)])
}

fn survey(source: &Source, header: &Header) -> Result<(Vec<Part>, Vec<Column>)> {
    let bytes = source.bytes();
    let mut columns: Vec<Column> = header.names.iter().map(|name| Column::new(name)).collect();
    let line_start = |range: Range<usize>| {
        let before = range.start - 1;
        let end = before + memchr::memchr2(b'\n', b'\r', &bytes[before..range.end])?;
        Some(after_line_end(bytes, end)).filter(|start| range.contains(start))
    };
    let parts = split(
        source,
        header.end,
        line_start,
        |range| scan(bytes, header, range),
        |(at, error), _| error.at(source.line(at)),
        |found, _| {
            columns.iter_mut().zip(found).for_each(|(column, later)| column.merge(later));
            Ok(())
        },
    )?;
    Ok((parts, columns))
}

fn point_cells(names: &[String], (x, y): &(String, String)) -> Result<(usize, usize)> {
    let find = |wanted: &str| {
        let is_it =
            |name: &String| !name.is_empty() && name.to_lowercase() == wanted.trim().to_lowercase();
        names.iter().position(is_it).ok_or_else(|| {
            Error::not_found(format!("there is no column {wanted:?} to take coordinates from"))
                .with_hint(format!("the columns are {}", names.join(", ")))
        })
    };
    match (find(x)?, find(y)?) {
        (x, y) if x == y => {
            Err(Error::invalid("--xy names one column twice").with_hint("name x, then y"))
        }
        cells => Ok(cells),
    }
}

impl CsvLayer {
    fn add_field(&mut self, index: usize) -> Result<()> {
        let (column, mut name) = (&self.columns[index], self.names[index].clone());
        if name.is_empty() {
            if column.is_blank() {
                return Ok(());
            }
            let named: Vec<Field> =
                self.names.iter().map(|name| Field::new(name, Type::Empty)).collect();
            name = free_name(&format!("column_{}", index + 1), &named);
            self.info
                .notices
                .push(format!("column {} has no name, and is read as {name}", index + 1));
        }
        let (ty, doubt) = column.ty(self.habits);
        self.info
            .notices
            .extend(doubt.map(|doubt| format!("column {name} is read as text: {doubt}")));
        let mut field = inferred(&name, ty);
        if let (Some(geometry), Some(srid)) = (&mut field.geometry, column.shapes.srid) {
            if let Some((other, at)) = column.shapes.other_srid {
                return Err(two_srids(srid, other).at(self.source.line(at)).in_column(&name));
            }
            let crs = Crs::from_parts(Some(("EPSG", &srid.to_string())), None);
            geometry.crs = Some(crs.map_err(|error| error.in_column(&name))?);
            self.info.crs_assumed &=
                self.info.fields.iter().any(|field| field.ty == Type::Geometry);
        }
        self.info.fields.push(field);
        self.cells.push(Cells::One(index));
        Ok(())
    }

    /// Puts the point where its coordinates stood, but before any other geometry.
    fn add_point(&mut self, x: usize, y: usize) -> Result<()> {
        let fields = &mut self.info.fields;
        if fields.iter().any(|field| field.is_named("geometry")) {
            return Err(Error::invalid(
                "--xy makes a column named geometry, and the file has one already",
            )
            .with_hint("leave out --xy, or rename that column"));
        }
        let follows = |(field, cells): (&Field, &Cells)| {
            field.ty == Type::Geometry || matches!(cells, Cells::One(index) if *index > x.min(y))
        };
        let place = fields.iter().zip(&self.cells).position(follows).unwrap_or(fields.len());
        let mut field = Field::new("geometry", Type::Geometry);
        field.geometry.get_or_insert_default().declared = 1;
        fields.insert(place, field);
        self.cells.insert(place, Cells::Point(x, y));
        self.info.crs_assumed = true;
        Ok(())
    }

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
        &self.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        Ok(Box::new(CsvRows::new(self, columns)?))
    }

    fn position(&self, row: u64) -> Position {
        self.row_start(row)
            .map_or(Position::Row(row.saturating_add(1)), |start| self.source.line(start))
    }
}
