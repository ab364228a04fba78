//! Choosing the content of a new working copy.

use geostrata_access::Session;
use geostrata_model::{Error, Result, Table, hint};

use super::refresh::Planner;
use super::selection::Selection;
use crate::messages::{Checkout, Refresh};
use crate::position::{Condition, FORMAT, Position};
use crate::{Definition, Message, RowSets};

impl Message for Checkout {
    type Reply = Refresh;

    fn answer(self, session: &Session, _: RowSets) -> Result<(Refresh, RowSets)> {
        let version = session.version(&self.version)?;
        let head = session.head_of(&version)?;
        let mut tables: Vec<&Table> = Vec::new();
        for name in &self.tables {
            let table = &**head.schema().table(name)?;
            tables.extend((!tables.contains(&table)).then_some(table));
        }
        if self.tables.is_empty() {
            tables.extend(head.schema().tables.iter().map(|table| &**table));
        }
        if tables.is_empty() {
            return Err(Error::not_found(format!("version {} has no tables", version.name))
                .with_hint(hint!({strata import("FILE")} " creates one")));
        }
        let area = self.within.map(|area| area.for_tables(&tables)).transpose()?;
        let (within, bounds) = area.unzip();
        let extent = self.extent.or(bounds);
        if extent.is_some() && tables.iter().all(|table| table.geometry().is_none()) {
            return Err(Error::invalid("an extent needs geometry, and no table has any"));
        }
        let condition = self.condition.map(|text| Condition {
            text,
            tables: tables.iter().map(|&table| table.clone()).collect(),
        });
        let position = Position {
            format: FORMAT,
            database: session.database_token()?,
            version: version.id,
            state: head.id(),
            token: head.token(),
            extent,
            limits_attachments: extent.is_some() || condition.is_some(),
            within,
            condition,
            export: Some(head.export_token()),
            all_tables: self.tables.is_empty(),
            location: self.location,
            expires: self.expires,
            is_stale: false,
            layers: Vec::new(),
            spent: Vec::new(),
        };
        let selection = Selection::of(&position)?;
        let mut planner = Planner::new(session, &head, &selection, position);
        planner.tables = tables.iter().map(|table| table.id).collect();
        tables.iter().try_for_each(|table| planner.load(table, Definition::Created))?;
        if let Err(error) = session.writable(&version.name) {
            let problem = error.message();
            planner
                .notices
                .push(format!("edits cannot be checked in to {}, as {problem}", version.name));
        }
        Ok(planner.finish(&version))
    }
}
