//! The rows of a table or a saved view that a request's filters leave.

use geostrata_core::{Filter, TableView};
use geostrata_features::MapSpace;
use geostrata_load::Selection;
use geostrata_model::{Error, Result};
use geostrata_sql::{Expression, ViewReader};

use crate::options::Within;
use crate::values::Names;

impl Within {
    fn filter(&self) -> Filter {
        let equal = self.eq.iter().map(|(column, value)| (column.clone(), value.as_str().into()));
        Filter {
            extent: self.bbox.as_deref().copied(),
            equal: equal.collect(),
            ..Filter::default()
        }
    }

    /// Those of a table.
    pub fn of_table(&self, mut view: TableView) -> Result<Selection> {
        let mut filter = self.filter();
        match (self.map_bbox.as_deref(), filter.extent) {
            (None, _) => {}
            (Some(_), Some(_)) => return Err(Error::invalid("give bbox or map_bbox, not both")),
            (Some(degrees), None) => match MapSpace::of(&view)? {
                Some(space) => {
                    // The two sides of the antimeridian may make no rectangle in the table's system.
                    degrees.require_fits(None)?;
                    filter.extent = view.reach()?.and_then(|reach| space.part_of(&reach, degrees));
                    filter.keys = filter.extent.is_none().then(Vec::new);
                }
                None => filter.extent = Some(*degrees),
            },
        }
        if let Some(condition) = &self.condition {
            view = Expression::parse(condition)?.apply(view, &mut filter)?;
        }
        Ok(Selection { view, filter, condition: self.condition.clone() })
    }

    /// Those of a saved view, with some or all of its columns.
    pub fn of_view(&self, view: ViewReader, columns: Option<Names>) -> Result<ViewReader> {
        if self.map_bbox.is_some() {
            return Err(Error::invalid("a view has no tiles, so it takes bbox and not map_bbox"));
        }
        let filter = Filter { columns: columns.map(Into::into), ..self.filter() };
        view.only(&filter, self.condition.as_deref())
    }
}
