//! Opening a file: from its survey to its fields.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use geostrata_model::{Error, Field, Position, Result, Rows, Type, hint};
use rayon::slice::ParallelSliceMut;

use super::cell::repeated;
use super::crs;
use super::document::{Document, Layout};
use super::object::cut_short;
use super::read::GeoJsonRows;
use super::survey::{Names, Survey};
use crate::text::{Part, Source, inferred, layer_name};
use crate::{Format, Layer, LayerInfo, Loss, ReadOptions, Record, names_row_number};

/// Where in a feature a field's value is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Member {
    Id,
    Geometry,
    /// By its place among the names.
    Property(usize),
    /// A JSON property that Geostrata wrote, whose spaces are part of its value.
    Verbatim(usize),
}

pub(super) struct GeoJsonLayer {
    pub(super) path: PathBuf,
    pub(super) source: Source,
    pub(super) layout: Layout,
    pub(super) parts: Vec<Part>,
    pub(super) names: Names,
    pub(super) loss: Loss,
    pub(super) info: LayerInfo,
    /// One for each field.
    pub(super) members: Vec<Member>,
}

/// Surveys a file, which holds one layer. Its contents decide whether it is a sequence.
pub(crate) fn open(
    path: &Path,
    format: Format,
    options: &ReadOptions,
) -> Result<Vec<Box<dyn Layer>>> {
    let source = Source::open(path, &options.framing)?;
    let bytes = source.bytes();
    let mut document = Document::open(bytes)?;
    if format == Format::GeoJson && document.start == bytes.len() {
        return Err(cut_short());
    }
    let (mut record, had_record) = (read_record(&document)?, document.record.is_some());
    let (mut survey, parts) = Survey::of(&source, &document, recorded(&record))?;
    let (end, rows) =
        parts.last().map_or((document.start, 0), |part| (part.bytes.end, part.rows.end));
    document.close(bytes, end).map_err(|error| error.at(Position::Feature(rows + 1)))?;
    if document.is_truncated && options.loss == Loss::Refuse {
        return Err(Error::refused("its server left features out: exceededTransferLimit is true")
            .with_hint(hint!(
                "fetch every page of the query; or add " {accept_loss = true} " to take these features"
            )));
    }
    // A program that sorts members moves the record behind the features.
    if document.record.is_some() && !had_record {
        record = read_record(&document)?;
        (survey, _) = Survey::of(&source, &document, recorded(&record))?;
    }
    let name = layer_name(path, record.as_ref().map(|record| &*record.table), options)?;
    let mut columns =
        Columns { info: LayerInfo { name, record, ..LayerInfo::default() }, members: Vec::new() };
    columns.add_properties(&survey, rows)?;
    columns.add_id(&mut survey, rows);
    columns.add_geometry(&survey, &document)?;
    let Columns { mut info, members } = columns;
    if !survey.foreign.is_empty() {
        let names = Vec::from_iter(survey.foreign).join(", ");
        info.notices
            .push(format!("members of features outside their properties are not read: {names}"));
    }
    let (path, layout, names, loss) =
        (path.to_owned(), document.layout, survey.names, options.loss);
    Ok(vec![Box::new(GeoJsonLayer { path, source, layout, parts, names, loss, info, members })])
}

fn read_record(document: &Document<'_>) -> Result<Option<Record>> {
    document.record.map(|json| serde_json::from_str(json.get())).transpose().map_err(|cause| {
        Error::invalid("the member \"geostrata\", which describes the table, cannot be read")
            .because(cause)
            .with_hint("remove it to import the features as they are")
    })
}

fn recorded(record: &Option<Record>) -> &[Field] {
    record.as_ref().map_or(&[], |record| &record.fields)
}

/// A recorded field, made consistent in case the record was edited.
fn restored(field: &Field) -> Field {
    let geometry = (field.ty == Type::Geometry).then(|| field.geometry.clone().unwrap_or_default());
    Field { geometry, ..field.clone() }
}

/// The fields so far, and where the value of each is.
struct Columns {
    info: LayerInfo,
    members: Vec<Member>,
}

impl Columns {
    fn insert(&mut self, place: usize, field: Field, member: Member) {
        self.info.fields.insert(place, field);
        self.members.insert(place, member);
    }

    fn add_properties(&mut self, survey: &Survey, rows: u64) -> Result<()> {
        let mut recorded = recorded(&self.info.record).to_vec();
        if let Some(primary) = recorded.iter().position(|field| field.ty == Type::Geometry) {
            recorded.remove(primary);
        }
        if rows == 0 {
            for (place, field) in recorded.iter().enumerate() {
                self.insert(place, restored(field), Member::Property(place));
            }
        }
        let mut seen = HashSet::new();
        for (place, (name, property)) in
            survey.names.list.iter().zip(&survey.properties).enumerate()
        {
            if !seen.insert(name.to_lowercase()) {
                return Err(repeated(name).at(Position::Feature(property.features.0 + 1)));
            }
            match recorded.iter().find(|field| field.name == *name && property.fits_record) {
                Some(field) if field.ty == Type::Json => {
                    self.insert(place, restored(field), Member::Verbatim(place))
                }
                Some(field) => self.insert(place, restored(field), Member::Property(place)),
                None => {
                    self.insert(place, inferred(name, property.kinds.ty()), Member::Property(place))
                }
            }
        }
        Ok(())
    }

    fn add_id(&mut self, survey: &mut Survey, rows: u64) {
        let is_ours = self.info.record.as_ref().is_some_and(|record| match &record.key[..] {
            [key] => self.info.fields.iter().any(|field| field.is_named(key)),
            _ => false,
        });
        if survey.ids.is_empty() || is_ours {
            return;
        }
        let ty = survey.id_kinds.ty();
        // Small numbers are often equal by chance, so there the name must agree too.
        let carries_id = |name: &&String, place: usize| {
            survey.properties[place].equals_id == survey.ids.len() as u64
                && (ty == Type::Text || name.to_lowercase().ends_with("id"))
        };
        let carriers =
            survey.names.list.iter().enumerate().filter(|(place, name)| carries_id(name, *place));
        let carrier = carriers
            .map(|(_, name)| name.clone())
            .min_by_key(|name| !name.eq_ignore_ascii_case("id"));
        let is_row_number = ty == Type::Int64 && carrier.as_deref().is_none_or(names_row_number);
        let name = carrier.unwrap_or_else(|| {
            let is_taken = self.info.fields.iter().any(|field| field.is_named("id"));
            let name = Field::free_name(
                if is_taken { "feature_id" } else { "id" },
                self.info.fields.iter(),
            );
            self.insert(0, inferred(&name, ty), Member::Id);
            name
        });
        survey.ids.par_sort_unstable();
        survey.ids.dedup();
        match ty {
            _ if survey.ids.len() as u64 != rows => {}
            _ if is_row_number => self.info.row_number = Some(name),
            Type::Int64 | Type::Text => self.info.key = vec![name],
            _ => {}
        }
    }

    fn add_geometry(&mut self, survey: &Survey, document: &Document<'_>) -> Result<()> {
        let (recorded, fields) = (recorded(&self.info.record), &self.info.fields);
        let primary = recorded.iter().enumerate().find(|(_, field)| field.ty == Type::Geometry);
        if primary.is_none() && !survey.has_geometry {
            return Ok(());
        }
        let (outer, inner) = (document.crs.map(|member| member.get()), survey.crs.as_ref());
        if let (Some(outer), Some((inner, feature))) = (outer, inner) {
            crs::check_same(outer, inner)
                .map_err(|error| error.at(Position::Feature(feature + 1)))?;
        }
        let mut field = primary
            .map_or_else(|| Field::new("geometry", Type::Geometry), |(_, field)| field.clone());
        field.name = Field::free_name(&field.name, fields.iter());
        let geometry = field.geometry.get_or_insert_default();
        let member = inner.map(|(member, _)| member.as_str()).or(outer);
        let (crs, is_assumed) = crs::resolve(member, primary.map(|_| geometry.crs.as_ref()))?;
        geometry.crs = crs;
        let before_others =
            fields.iter().position(|field| field.ty == Type::Geometry).unwrap_or(fields.len());
        let place = primary.map_or(before_others, |(place, _)| place.min(before_others));
        self.info.crs_assumed = is_assumed;
        self.insert(place, field, Member::Geometry);
        Ok(())
    }
}

impl Layer for GeoJsonLayer {
    fn info(&self) -> &LayerInfo {
        &self.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        Ok(Box::new(GeoJsonRows::new(self, columns)?))
    }

    fn position(&self, row: u64) -> Position {
        Position::Feature(row.saturating_add(1))
    }
}
