//! Importing a layer that stands for known rows: an export of the table, or a part that is named.

use geostrata_core::{Alteration, Draft, Snapshot};
use geostrata_formats::Layer;
use geostrata_model::{Error, Result, hint};

use super::layer::Job;
use super::{Base, Guard};
use crate::returning::{Edits, Finder, Lacking, Source, origin_of, table_name};

impl Job<'_> {
    fn named_base(&self) -> Option<&str> {
        if let Base::At(reference) = &self.options.base { Some(reference) } else { None }
    }

    fn names_a_part(&self) -> bool {
        self.options.extent.is_some() || self.options.condition.is_some()
    }

    /// The source of a layer that is an export of the table that it goes to.
    pub(super) fn export<'a>(
        &self,
        head: &Snapshot,
        layer: &'a dyn Layer,
    ) -> Result<Option<Source<'a>>> {
        if self.options.base == Base::Whole {
            return Ok(None);
        }
        let name = table_name(head, layer, self.options.table.as_deref());
        let locate = |error: Error| error.in_file(self.path).in_table(&name);
        let source =
            Source::of_export(self.db, (head, &name), layer, self.named_base()).map_err(locate)?;
        source.map(|source| self.narrowed(source).map_err(locate)).transpose()
    }

    /// The source of a layer that is no export of its table, and stands for only a part of it.
    pub(super) fn part<'a>(
        &self,
        head: &Snapshot,
        layer: &'a dyn Layer,
    ) -> Result<Option<Source<'a>>> {
        let name = table_name(head, layer, self.options.table.as_deref());
        let is_partial =
            self.options.base != Base::Whole && origin_of(layer).is_some_and(|it| !it.is_whole());
        let Some(now) = head.schema().find(&name).filter(|_| is_partial || self.names_a_part())
        else {
            return Ok(None);
        };
        let base =
            self.named_base().map_or_else(|| Ok(head.clone()), |name| self.db.snapshot(name))?;
        let source =
            Source::of_part(base, now, layer.info().record.as_ref().filter(|_| is_partial));
        let narrowed = source.map(|source| self.narrowed(source)).transpose();
        narrowed.map_err(|error| error.in_file(self.path).in_table(&name))
    }

    /// Limits a source to the extent and the condition that the user has named.
    fn narrowed<'a>(&self, mut source: Source<'a>) -> Result<Source<'a>> {
        if self.names_a_part() && source.is_export && source.knows_rows() {
            return Err(Error::refused("the file records which rows it stands for").with_hint(
                hint!(
                    "leave " {bbox} " and " {where} " out; or add " {whole = true}
                    " to set the record aside"
                ),
            ));
        }
        let has_geometry = source.table.geometry().is_some();
        if self.options.extent.is_some() && !has_geometry && !self.several {
            return Err(Error::invalid("an extent needs geometry, and the table has none"));
        }
        source.extent = self.options.extent.filter(|_| has_geometry).or(source.extent);
        let condition = self.options.condition.as_ref();
        source.sight = condition.map(|(text, read)| read(text, &[&source.table])).transpose()?;
        Ok(source)
    }

    /// Finds what has been edited in a layer.
    pub(super) fn edits<'a>(
        &self,
        draft: &Draft,
        source: &Source<'_>,
        layer: &'a dyn Layer,
    ) -> Result<Edits<'a>> {
        let options = self.options;
        self.require_same_kind(layer, &source.table)
            .map_err(|error| error.in_file(self.path).in_table(&source.name))?;
        let finder = Finder {
            db: self.db,
            draft,
            file: self.path,
            ignored: &self.ignored(layer, Some(&source.table)),
            crs: options.crs.as_ref(),
            guard: options.guard,
            lacking: Lacking::under(options.guard, source.has_every_row()),
            loss: options.loss,
            framing: &options.framing,
            exact_keys: options.guard == Guard::Confirmed,
            progress: self.progress,
        };
        finder.find(source, layer)
    }

    /// Has the table remember what the options and the layer say of it.
    pub(super) fn remember(
        &self,
        draft: &mut Draft,
        (source, layer): (&Source<'_>, &dyn Layer),
        notices: &mut Vec<String>,
    ) -> Result<()> {
        let Some(table) = draft.schema().find(&source.name).cloned() else { return Ok(()) };
        let from = self.db.version_by_id(source.base.state().version)?;
        if source.is_export
            && from.parent.is_some()
            && !from.deleted
            && from.id != draft.version().id
            && self.named_base().is_none()
        {
            let (from, to) = (from.name, &draft.version().name);
            notices.push(format!(
                "{}: the file shows a state of version {from}, and its edits have gone to {to}",
                table.name
            ));
        }
        let mut alterations = vec![Alteration::Ignore(self.ignored(layer, Some(&table)))];
        let stated = layer.info().fields.iter().find_map(|field| field.crs());
        let crs = stated.filter(|_| !layer.info().crs_assumed).or(self.options.crs.as_ref());
        let went_out_without = source.table.geometry().is_some_and(|column| column.crs().is_none());
        if let Some((column, crs)) = table.geometry().zip(crs)
            && went_out_without
            && column.crs().is_none()
            && (self.options.crs.is_some() || !source.is_export)
        {
            notices.push(format!("{}: its CRS was unknown, and is now {crs}", table.name));
            alterations.push(Alteration::SetCrs(column.name.clone(), crs.clone()));
        }
        alterations.into_iter().try_for_each(|step| draft.alter_table(&table.name, step).map(drop))
    }
}
