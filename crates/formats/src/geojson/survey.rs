//! What one pass over the whole file learns of its features.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use geostrata_model::convert::Builder;
use geostrata_model::{Field, Position, Result, Type};
use serde::de::IgnoredAny;

use super::cell::{self, Cell, Kinds, repeated};
use super::document::{Document, Features};
use super::object::Object;
use super::{crs, shape};
use crate::Loss;
use crate::text::{Fault, MAX_COLUMNS, Part, Scan, Source, split, too_many_columns};

/// How many foreign members are named in a notice.
const FOREIGN_NAMES: usize = 8;

/// Property names, in the order in which they first appear.
#[derive(Default)]
pub(super) struct Names {
    pub(super) list: Vec<String>,
    places: HashMap<String, usize>,
}

impl Names {
    /// The place of a name. Features mostly list their properties alike, so `likely` is tried first.
    #[inline]
    pub(super) fn find(&self, name: &str, likely: usize) -> Option<usize> {
        match self.list.get(likely) {
            Some(known) if known == name => Some(likely),
            _ => self.places.get(name).copied(),
        }
    }
}

pub(super) struct Property {
    pub(super) kinds: Kinds,
    /// Whether every value fits the type that the record gives it.
    pub(super) fits_record: bool,
    /// In how many features it equals the `id` member.
    pub(super) equals_id: u64,
    /// The indices of the first and the last feature that have it.
    pub(super) features: (u64, u64),
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) names: Names,
    /// One for each name.
    pub(super) properties: Vec<Property>,
    pub(super) id_kinds: Kinds,
    /// A hash of each `id` member.
    pub(super) ids: Vec<u64>,
    pub(super) has_geometry: bool,
    /// The first `crs` member within a feature, and that feature's index.
    pub(super) crs: Option<(String, u64)>,
    pub(super) foreign: BTreeSet<String>,
}

impl Survey {
    /// Surveys all features. `recorded` has the types to try the properties against.
    pub(super) fn of(
        source: &Source,
        document: &Document<'_>,
        recorded: &[Field],
    ) -> Result<(Self, Vec<Part>)> {
        let (bytes, mut survey) = (source.bytes(), Self::default());
        let parts = split(
            source,
            document.start,
            |range| document.layout.likely_start(bytes, range),
            |range| scan(bytes, document, recorded, range),
            |(index, error), before| error.at(Position::Feature(before + index as u64 + 1)),
            |later, before| survey.merge(later, before),
        )?;
        Ok((survey, parts))
    }

    fn add_property(&mut self, name: &str, feature: u64) -> Result<usize> {
        let place = self.properties.len();
        if place == MAX_COLUMNS {
            return Err(too_many_columns());
        }
        self.names.list.push(name.to_owned());
        self.names.places.insert(name.to_owned(), place);
        let features = (feature, u64::MAX);
        self.properties.push(Property {
            kinds: Kinds::default(),
            fits_record: true,
            equals_id: 0,
            features,
        });
        Ok(place)
    }

    fn add_crs(&mut self, member: &str, feature: u64) -> Result<()> {
        match &self.crs {
            Some((first, _)) if first != member => crs::check_same(first, member)?,
            Some(_) => {}
            None => self.crs = Some((member.to_owned(), feature)),
        }
        Ok(())
    }

    fn merge(&mut self, later: Self, before: u64) -> Result<()> {
        for (name, property) in later.names.list.iter().zip(later.properties) {
            let place = match self.names.find(name, 0) {
                Some(place) => place,
                None => self.add_property(name, before + property.features.0)?,
            };
            let known = &mut self.properties[place];
            known.kinds.merge(property.kinds);
            known.fits_record &= property.fits_record;
            known.equals_id += property.equals_id;
        }
        self.id_kinds.merge(later.id_kinds);
        self.ids.extend(later.ids);
        self.has_geometry |= later.has_geometry;
        self.foreign.extend(later.foreign.into_iter().take(FOREIGN_NAMES - self.foreign.len()));
        later.crs.map_or(Ok(()), |(member, feature)| {
            let feature = before + feature;
            self.add_crs(&member, feature).map_err(|error| error.at(Position::Feature(feature + 1)))
        })
    }
}

struct Scanner<'a> {
    survey: Survey,
    recorded: &'a [Field],
    /// For each property whose recorded type might not hold its values, a column to try them in.
    trials: Vec<Option<Builder>>,
    count: u64,
}

fn scan(
    bytes: &[u8],
    document: &Document<'_>,
    recorded: &[Field],
    range: Range<usize>,
) -> Result<Scan<Survey>, Fault> {
    let mut features = Features::new(bytes, document.layout, range);
    let mut scanner = Scanner { survey: Survey::default(), recorded, trials: Vec::new(), count: 0 };
    let mut add_all = || {
        while let Some(feature) = features.next()? {
            scanner.add(&feature)?;
        }
        Ok(())
    };
    add_all().map_err(|error| (scanner.count as usize, error))?;
    let is_last = features.is_at_end();
    Ok(Scan { found: scanner.survey, rows: scanner.count, end: features.at, is_last })
}

impl Scanner<'_> {
    fn add(&mut self, feature: &Object<'_, IgnoredAny>) -> Result<()> {
        let survey = &mut self.survey;
        if let Some(geometry) = feature.shape() {
            shape::kind(geometry)?;
            survey.has_geometry = true;
        }
        add_crs_members(survey, feature, self.count)?;
        for name in &feature.foreign {
            if survey.foreign.len() < FOREIGN_NAMES && !survey.foreign.contains(&**name) {
                survey.foreign.insert(name.to_string());
            }
        }
        let id = feature.id.map(Cell::of).transpose()?;
        if let Some(id) = &id {
            survey.id_kinds.add(id);
            survey.ids.push(BuildHasherDefault::<DefaultHasher>::new().hash_one(id.text()));
        }
        let mut likely = 0;
        for (name, value) in &feature.properties.0 {
            let place = match survey.names.find(name, likely) {
                Some(place) => place,
                None => {
                    let field = self
                        .recorded
                        .iter()
                        .find(|field| field.name == *name && field.ty != Type::Text);
                    self.trials.push(field.map(|field| Builder::new(field.ty, 0)));
                    survey.add_property(name, self.count)?
                }
            };
            likely = place + 1;
            let property = &mut survey.properties[place];
            if std::mem::replace(&mut property.features.1, self.count) == self.count {
                return Err(repeated(name));
            }
            let cell = Cell::of(value).map_err(|error| error.in_column(name))?;
            property.kinds.add(&cell);
            property.equals_id += u64::from(id.as_ref().is_some_and(|id| id.text() == cell.text()));
            if let Some(trial) = self.trials[place].as_mut().filter(|_| property.fits_record) {
                let turns_null = trial.ty() != Type::Json && cell.text().trim_ascii().is_empty();
                property.fits_record =
                    !turns_null && cell::push(trial, value, Loss::Refuse).is_ok();
            }
        }
        self.count += 1;
        Ok(())
    }
}

fn add_crs_members(
    survey: &mut Survey,
    object: &Object<'_, IgnoredAny>,
    feature: u64,
) -> Result<()> {
    if let Some(member) = object.crs.filter(|member| member.get() != "null") {
        survey.add_crs(member.get(), feature)?;
    }
    let mut inner =
        object.geometry.as_deref().into_iter().chain(object.geometries.iter().flatten());
    inner.try_for_each(|inner| add_crs_members(survey, inner, feature))
}
