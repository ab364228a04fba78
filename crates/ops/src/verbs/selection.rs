//! The rows of a table or a saved view that a request's filters leave.

use geostrata_core::{Filter, TableView};
use geostrata_features::MapSpace;
use geostrata_load::Selection;
use geostrata_model::{Error, Result, Value};
use geostrata_sql::{Expression, ViewReader};

use crate::options::Within;
use crate::values::Names;

/// The only keys that are wanted, if not all are.
type Keys = Option<Vec<Vec<Value>>>;

impl Within {
    fn filter(&self, keys: Keys) -> Filter {
        let equal = self.eq.iter().map(|(column, value)| (column.clone(), value.as_str().into()));
        Filter {
            extent: self.bbox.as_deref().copied(),
            equal: equal.collect(),
            keys,
            ..Filter::default()
        }
    }

    /// Those of a table.
    pub fn of_table(&self, view: TableView) -> Result<Selection> {
        self.of_table_by_key(view, None)
    }

    pub(super) fn of_table_by_key(&self, mut view: TableView, keys: Keys) -> Result<Selection> {
        let mut filter = self.filter(keys);
        match (self.map_bbox.as_deref(), filter.extent) {
            (None, _) => {}
            (Some(_), Some(_)) => return Err(Error::invalid("give bbox or map_bbox, not both")),
            (Some(degrees), None) => match MapSpace::of(&view)? {
                Some(space) => {
                    // The two sides of the antimeridian may make no rectangle in the table's system.
                    degrees.require_fits(None)?;
                    filter.extent = view.reach()?.and_then(|reach| space.part_of(&reach, degrees));
                    filter.keys = filter.extent.is_none().then(Vec::new).or(filter.keys);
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
        self.of_view_by_key(view, columns, None)
    }

    pub(super) fn of_view_by_key(
        &self,
        view: ViewReader,
        columns: Option<Names>,
        keys: Keys,
    ) -> Result<ViewReader> {
        if self.map_bbox.is_some() {
            return Err(Error::invalid("a view has no tiles, so it takes bbox and not map_bbox"));
        }
        let filter = Filter { columns: columns.map(Into::into), ..self.filter(keys) };
        view.only(&filter, self.condition.as_deref())
    }
}
