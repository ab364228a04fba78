//! From the surveyed columns of a text file or a sheet to its fields.

use geostrata_model::{Crs, Error, Field, Position, Result, Type, hint};

use super::inferred;
use super::shapes::two_srids;
use crate::spelling::{Habits, Survey};
use crate::{LayerInfo, Loss};

/// The cells that a field is made from, by their place in the row.
#[derive(Clone, Copy)]
pub(crate) enum Cells {
    One(usize),
    Point(usize, usize),
}

/// A table of named cells, whose types were found from their values.
pub(crate) struct Table {
    /// One for each cell of a row; empty where the header gives none.
    pub(crate) names: Vec<String>,
    /// One for each name.
    pub(crate) columns: Vec<Survey>,
    pub(crate) habits: Habits,
    pub(crate) loss: Loss,
    pub(crate) info: LayerInfo,
    /// One for each field.
    pub(crate) cells: Vec<Cells>,
}

/// The columns that `--xy` names.
pub(crate) fn point_cells(names: &[String], (x, y): &(String, String)) -> Result<(usize, usize)> {
    let find = |wanted: &str| {
        let is_it =
            |name: &String| !name.is_empty() && name.to_lowercase() == wanted.trim().to_lowercase();
        names.iter().position(is_it).ok_or_else(|| {
            Error::not_found(format!("there is no column {wanted:?} to take coordinates from"))
                .with_hint(format!("the columns are {}", names.join(", ")))
        })
    };
    match (find(x)?, find(y)?) {
        (x, y) if x == y => Err(Error::invalid("x and y are the same column")
            .with_hint(hint!("name x, then y, in " {xy}))),
        cells => Ok(cells),
    }
}

impl Table {
    /// Makes the fields. `locate` finds a row from the place that its survey was given.
    pub(crate) fn add_fields(
        &mut self,
        point: Option<(usize, usize)>,
        locate: impl Fn(usize) -> Position,
    ) -> Result<()> {
        for index in 0..self.names.len() {
            if point.is_none_or(|(x, y)| index != x && index != y) {
                self.add_field(index, &locate)?;
            }
        }
        point.map_or(Ok(()), |(x, y)| self.add_point(x, y))
    }

    /// Says why fields that look like numbers or dates are read as text, and notes their doubts,
    /// except for those whose type `is_settled` in another way. That is given the field's index.
    pub(crate) fn note_doubts(&mut self, is_settled: impl Fn(usize) -> bool) {
        for (index, (field, cells)) in self.info.fields.iter().zip(&self.cells).enumerate() {
            let Cells::One(column) = *cells else { continue };
            if is_settled(index) {
                continue;
            }
            let survey = &self.columns[column];
            if let (_, Some(reason)) = survey.ty(self.habits) {
                self.info.notices.push(format!("column {} is read as text: {reason}", field.name));
            }
            self.info.doubts.extend(survey.doubt(&field.name, self.habits));
        }
    }

    fn add_field(&mut self, index: usize, locate: impl Fn(usize) -> Position) -> Result<()> {
        let (column, mut name) = (&self.columns[index], self.names[index].clone());
        if name.is_empty() {
            if column.is_blank() {
                return Ok(());
            }
            let named: Vec<Field> =
                self.names.iter().map(|name| Field::new(name, Type::Empty)).collect();
            name = Field::free_name(&format!("column_{}", index + 1), named.iter());
            self.info
                .notices
                .push(format!("column {} has no name, and is read as {name}", index + 1));
        }
        let (ty, _) = column.ty(self.habits);
        let mut field = inferred(&name, ty);
        if let (Some(geometry), Some(srid)) = (&mut field.geometry, column.shapes.srid) {
            if let Some((other, at)) = column.shapes.other_srid {
                return Err(two_srids(srid, other).at(locate(at)).in_column(&name));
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
                "the coordinates make a column named geometry, and the file has one already",
            )
            .with_hint(hint!("leave out " {xy} ", or rename that column")));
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
}
