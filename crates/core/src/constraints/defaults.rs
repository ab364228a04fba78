//! A column's constant default has to be a value that the column may hold.

use geostrata_model::convert::quote;
use geostrata_model::{
    Column, Constraint, Error, ErrorKind, Fill, Result, Table, Value, constant_of,
};

use super::cells::{cases_of, test_of};
use crate::{Schema, Workspace};

impl Schema {
    /// Why a column cannot hold one of its defaults, if so. A case's default is held to that case's
    /// domain. The column's own is not, since the rows of that case can be given their value.
    pub(crate) fn default_misfit(&self, table: &Table, column: &Column) -> Result<Option<String>> {
        let own = match table.fill_of(column) {
            Some(Fill::Default(formula)) => constant_of(&formula.text),
            _ => None,
        };
        let cases = cases_of(table, column).into_iter().flat_map(|(_, cases)| cases);
        let of_cases =
            cases.filter_map(|it| Some((Value::Text(it.default.clone()?), it.domain.clone())));
        for (value, domain) in own.map(|value| (value, None)).into_iter().chain(of_cases) {
            let of_case = domain.map(|domain| Constraint::Domain { column: column.id, domain });
            let others = table
                .constraints_on(column)
                .filter(|it| of_case.is_none() || !matches!(it, Constraint::Domain { .. }));
            for constraint in others.chain(&of_case) {
                let Some(offends) = test_of(self, constraint, column)? else { continue };
                if offends(&Value::array(std::slice::from_ref(&value), column.ty)?)?.value(0) {
                    let value = quote(&value.to_string());
                    let rule = self.describe(table, constraint);
                    return Ok(Some(format!("its default {value} breaks the rule that {rule}")));
                }
            }
        }
        Ok(None)
    }

    /// Fails if the changes since `before` leave a column with a default that it cannot hold.
    pub(crate) fn require_defaults_fit(&self, before: &Self) -> Result<()> {
        let has_same_domains = self.domains == before.domains;
        for table in
            self.tables.iter().filter(|it| !(has_same_domains && before.tables.contains(it)))
        {
            for column in &table.columns {
                let located = |error: Error| error.in_table(&table.name).in_column(&column.name);
                if let Some(misfit) = self.default_misfit(table, column).map_err(located)? {
                    return Err(located(Error::new(ErrorKind::Constraint, misfit))
                        .with_hint("choose another default, or allow that value"));
                }
            }
        }
        Ok(())
    }
}

impl Workspace {
    /// Fails, as the commit would, if a column now has a default that it cannot hold.
    pub fn require_defaults_fit(&self) -> Result<()> {
        self.schema().require_defaults_fit(self.base.schema())
    }
}
