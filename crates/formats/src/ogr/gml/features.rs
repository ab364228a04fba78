//! Finding the features of a GML file, with their properties and geometries.
//!
//! Elements are named as in a `.gfs`: by their path below the feature, such as `address|street`,
//! and attributes as `owner@href`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use geostrata_model::{Field, Result, Type};

use super::coordinates::{self, Envelope};
use crate::ogr::survey::is_plain_number;
use crate::ogr::xml::{Document, Edit, Element, pieces};

/// The elements at which GDAL starts a geometry.
const GEOMETRIES: &[&str] = &[
    "BoundingBox",
    "CompositeCurve",
    "CompositeSurface",
    "Curve",
    "GeometryCollection",
    "LineString",
    "MultiCurve",
    "MultiGeometry",
    "MultiLineString",
    "MultiPoint",
    "MultiPolygon",
    "MultiSurface",
    "Point",
    "Polygon",
    "PolygonPatch",
    "PolyhedralSurface",
    "SimpleMultiPoint",
    "SimplePolygon",
    "SimpleRectangle",
    "SimpleTriangle",
    "Solid",
    "Surface",
    "Tin",
    "TopoCurve",
    "TopoSurface",
    "Triangle",
    "TriangulatedSurface",
];

/// GDAL skips every element with the first name, so CityGML's, which holds a building's walls and
/// roofs, is given the second.
const BOUNDS: &str = "boundedBy";
const NOT_BOUNDS: &str = "bounded_by";

/// The features with one element name, by that name.
pub(super) type Classes = BTreeMap<String, Class>;

#[derive(Default)]
pub(super) struct Class {
    pub(super) count: u64,
    pub(super) properties: BTreeMap<String, Property>,
    /// In the order in which they first appear.
    pub(super) geometries: Vec<GeometryProperty>,
    /// Whether a feature has more than one of them. Otherwise they share a column.
    has_concurrent_geometries: bool,
    /// The paths of geometries that only refer to parts of their feature's other geometries, as a
    /// CityGML solid refers to its walls.
    pub(super) restatements: BTreeSet<String>,
    /// The paths of other geometries with an `xlink:href`, which GDAL does not follow.
    pub(super) unresolved: BTreeSet<String>,
}

pub(super) struct Property {
    /// Whether every value is a plain number.
    pub(super) is_number: bool,
    /// Whether a feature has several values.
    pub(super) is_repeated: bool,
    /// The number of the last feature that has a value.
    last_feature: u64,
}

pub(super) struct GeometryProperty {
    pub(super) path: String,
    /// How many features have it.
    pub(super) count: u64,
    /// The first `srsName` of each coordinate system that it is in.
    pub(super) systems: Vec<String>,
}

/// The code at the end of an `srsName`, which has many spellings.
fn code(system: &str) -> &str {
    match system.rsplit([':', '/', '#']).next().unwrap_or(system) {
        "CRS84" => "4326",
        code => code,
    }
}

impl GeometryProperty {
    fn add_system(&mut self, system: &str) {
        // Two are enough to know that they are mixed.
        if self.systems.len() < 2 && !self.systems.iter().any(|known| code(known) == code(system)) {
            self.systems.push(system.to_owned());
        }
    }

    pub(super) fn differs_from(&self, other: &Self) -> bool {
        self.systems.first().map(|it| code(it)) != other.systems.first().map(|it| code(it))
    }
}

impl Class {
    /// Each geometry with the name of its column. The one that most features have comes first.
    pub(super) fn geometry_columns(&self) -> Vec<(&GeometryProperty, String)> {
        let last = |path: &str| path.rsplit('|').next().unwrap_or_default().to_owned();
        let mut taken =
            Vec::from_iter(self.properties.keys().map(|path| Field::new(last(path), Type::Text)));
        let mut geometries = Vec::from_iter(&self.geometries);
        geometries.sort_by_key(|geometry| std::cmp::Reverse(geometry.count));
        let mut columns = Vec::new();
        for geometry in geometries {
            let own = last(&geometry.path);
            let is_shared = self.geometries.iter().filter(|it| last(&it.path) == own).count() > 1;
            let wanted = match own.as_str() {
                "" => "geometry".to_owned(),
                _ if is_shared => geometry.path.replace('|', "_"),
                _ => own,
            };
            let name = Field::free_name(&wanted, taken.iter());
            taken.push(Field::new(&name, Type::Geometry));
            columns.push((geometry, name));
        }
        columns
    }

    /// Makes one property of geometries that are alternatives, such as a point or else an area.
    fn merge_alternatives(&mut self) {
        if let ([first, others @ ..], false) =
            (&mut self.geometries[..], self.has_concurrent_geometries)
        {
            for other in others {
                first.count += other.count;
                other.systems.iter().for_each(|system| first.add_system(system));
            }
            self.geometries.truncate(1);
        }
    }

    fn add_value(&mut self, path: String, text: &str) {
        let unseen = Property { is_number: true, is_repeated: false, last_feature: u64::MAX };
        let property = self.properties.entry(path).or_insert(unseen);
        property.is_number = property.is_number && is_plain_number(text);
        property.is_repeated |= property.last_feature == self.count;
        property.last_feature = self.count;
    }
}

/// One geometry of the feature that is being read.
#[derive(Default)]
struct Geometry {
    path: String,
    element: String,
    span: Range<usize>,
    system: Option<String>,
    edits: Vec<Edit>,
    has_coordinates: bool,
    /// The `xlink:href` of each part that lies elsewhere.
    references: Vec<String>,
}

#[derive(Default)]
struct Walker<'a> {
    text: &'a str,
    classes: Classes,
    edits: Vec<Edit>,
    file_envelope: Envelope,
    feature_envelope: Option<Envelope>,
    geometries: Vec<Geometry>,
    /// What is known so far of the geometry that is being read.
    current: Geometry,
    /// The `gml:id` of each part of the feature's geometries.
    part_ids: HashSet<String>,
    /// Where the last `gml:boundedBy` starts.
    last_bounds: usize,
    /// Whether each coordinate system has heights.
    systems: HashMap<String, bool>,
}

/// Gives the classes of features, and the edits after which GDAL reads all their geometry.
pub(super) fn survey(document: &Document) -> Result<(Classes, Vec<Edit>)> {
    let mut walker = Walker { text: document.text()?, ..Walker::default() };
    document.walk(|ancestors, element| {
        walker.visit(&Vec::from_iter(ancestors.iter().chain([element])));
    })?;
    // The parts of a WFS join are features only to GDAL.
    walker.classes.remove("Tuple");
    walker.classes.values_mut().for_each(Class::merge_alternatives);
    Ok((walker.classes, walker.edits))
}

/// Whether GDAL takes an element for a feature. The last case is MapServer's.
fn is_feature(parent: &str, name: &str) -> bool {
    let is_member =
        ["member", "Member", "members", "Members"].iter().any(|it| parent.ends_with(it));
    is_member && !name.ends_with("FeatureCollection")
        || parent.ends_with("_layer") && name.ends_with("_feature")
}

fn path_of(elements: &[&Element<'_>]) -> String {
    // CityGML's generic attributes have their name in an XML attribute.
    if let [.., holder, value] = elements
        && value.name() == "value"
        && ["stringAttribute", "intAttribute", "doubleAttribute"].contains(&holder.name())
        && let Some(name) = holder.attribute("name")
    {
        return name;
    }
    let names = elements.iter().map(|element| element.name());
    Vec::from_iter(names.map(|name| if name == BOUNDS { NOT_BOUNDS } else { name })).join("|")
}

/// Whether an XML attribute is data, and not GML's own plumbing.
fn is_data(attribute: &str) -> bool {
    let name = attribute.rsplit(':').next().unwrap_or(attribute);
    !attribute.starts_with("xmlns")
        && !attribute.starts_with("xsi:")
        && !["gml:id", "xlink:type"].contains(&attribute)
        && !["nilReason", "owns"].contains(&name)
}

impl Walker<'_> {
    /// Takes in the last of a chain of elements that starts at the root.
    fn visit(&mut self, chain: &[&Element<'_>]) {
        let [.., element] = chain else { return };
        let follows = |test: fn(&str, &str) -> bool| {
            chain.windows(2).position(|pair| test(pair[0].name(), pair[1].name())).map(|at| at + 1)
        };
        let feature = follows(is_feature);
        let bounds = follows(|parent, name| {
            parent == BOUNDS
                && (name.starts_with("Envelope") || ["Box", "Null", "null"].contains(&name))
        });
        let below = feature.map_or(0, |at| at + 1);
        let geometry = (below..chain.len()).find(|&at| GEOMETRIES.contains(&chain[at].name()));
        if let Some(at) = bounds {
            self.last_bounds = chain[at - 1].span.start;
            match feature {
                Some(_) => self.feature_envelope.get_or_insert_default().add(element),
                None if at == 2 => self.file_envelope.add(element),
                None => {}
            }
        } else if let Some(at) = geometry {
            self.visit_geometry(&chain[at..], feature.map(|_| &chain[below..at]));
        } else if let Some(at) = feature {
            match &chain[below..] {
                [] => self.end_feature(element.name()),
                path => self.visit_property(chain[at].name(), path),
            }
        }
    }

    fn visit_property(&mut self, class: &str, path: &[&Element<'_>]) {
        let [.., element] = path else { return };
        if element.name() == BOUNDS {
            if element.has_children && element.span.start != self.last_bounds {
                let text = &self.text[element.span.clone()];
                let names = [text.find(BOUNDS), text.rfind(BOUNDS)].into_iter().flatten();
                let starts = names.map(|at| element.span.start + at);
                self.edits.extend(starts.map(|at| (at..at + BOUNDS.len(), NOT_BOUNDS.to_owned())));
            }
            return;
        }
        if !self.classes.contains_key(class) {
            self.classes.insert(class.to_owned(), Class::default());
        }
        let Some(class) = self.classes.get_mut(class) else { return };
        if !element.has_children && !element.text().is_empty() {
            class.add_value(path_of(path), element.text());
        }
        for (name, value) in element.attributes().filter(|(name, _)| is_data(name)) {
            let name = name.rsplit(':').next().unwrap_or(name);
            class.add_value(format!("{}@{name}", path_of(path)), &value);
        }
    }

    /// `chain` starts at the geometry's own element. `path` leads to that from its feature.
    fn visit_geometry(&mut self, chain: &[&Element<'_>], path: Option<&[&Element<'_>]>) {
        let [.., element] = chain else { return };
        let envelope = self.feature_envelope.as_ref().unwrap_or(&self.file_envelope);
        let inherited = |name| chain.iter().rev().find_map(|element| element.attribute(name));
        let outer_system = || envelope.system.clone().or_else(|| self.file_envelope.system.clone());
        if element.name() == "posList" && element.attribute("srsDimension").is_none() {
            // GDAL looks for the dimension only on the list and on the outermost geometry.
            let dimension = match inherited("srsDimension") {
                Some(given) => chain[0].attribute("srsDimension").is_none().then_some(given),
                None => {
                    let is_3d = inherited("srsName").or_else(outer_system).is_some_and(|system| {
                        *self
                            .systems
                            .entry(system)
                            .or_insert_with_key(|it| coordinates::has_heights(it))
                    });
                    coordinates::dimension(element, envelope, is_3d).map(|it| it.to_string())
                }
            };
            self.current
                .edits
                .extend(dimension.map(|it| element.with_attribute("srsDimension", &it)));
        }
        let own_system = element.attribute("srsName");
        self.current.has_coordinates |= !element.text().is_empty();
        self.current
            .references
            .extend(element.attribute("xlink:href").filter(|_| !element.has_children));
        self.part_ids.extend(element.attribute("gml:id"));
        if chain.len() > 1 {
            self.current.system = self.current.system.take().or(own_system);
            return;
        }
        let mut geometry = std::mem::take(&mut self.current);
        geometry.system = own_system.clone().or(geometry.system).or_else(outer_system);
        if let (None, Some(system)) = (own_system, &geometry.system) {
            geometry.edits.push(element.with_attribute("srsName", system));
        }
        let Some(path) = path else { return self.edits.extend(geometry.edits) };
        self.geometries.push(Geometry {
            path: path_of(path),
            element: element.qualified_name().to_owned(),
            span: element.span.clone(),
            ..geometry
        });
    }

    fn end_feature(&mut self, name: &str) {
        let class = self.classes.entry(name.to_owned()).or_default();
        class.count += 1;
        self.feature_envelope = None;
        let mut rest = std::mem::take(&mut self.geometries);
        let ids = std::mem::take(&mut self.part_ids);
        rest.retain(|geometry| {
            let is_own = |href: &String| href.strip_prefix('#').is_some_and(|id| ids.contains(id));
            if geometry.references.is_empty() {
                return true;
            }
            if geometry.has_coordinates || !geometry.references.iter().all(is_own) {
                class.unresolved.insert(geometry.path.clone());
                return true;
            }
            class.restatements.insert(geometry.path.clone());
            self.edits.push((geometry.span.clone(), String::new()));
            false
        });
        class.has_concurrent_geometries |= rest.iter().any(|it| it.path != rest[0].path);
        while let Some(path) = rest.first().map(|geometry| geometry.path.clone()) {
            let alike = Vec::from_iter(rest.extract_if(.., |geometry| geometry.path == path));
            let known = class.geometries.iter().position(|known| known.path == path);
            let index = known.unwrap_or_else(|| {
                class.geometries.push(GeometryProperty { path, count: 0, systems: Vec::new() });
                class.geometries.len() - 1
            });
            let property = &mut class.geometries[index];
            property.count += u64::from(alike.iter().any(|geometry| geometry.has_coordinates));
            for system in alike.iter().filter_map(|geometry| geometry.system.as_ref()) {
                property.add_system(system);
            }
            self.edits.extend(gathered(self.text, alike));
        }
    }
}

/// The edits that make one geometry of a property's values. GDAL would keep only the last.
fn gathered(text: &str, mut geometries: Vec<Geometry>) -> Vec<Edit> {
    if geometries.len() < 2 {
        return geometries.pop().map(|geometry| geometry.edits).unwrap_or_default();
    }
    let first = geometries[0].element.clone();
    let (prefix, kind) = first.split_at(first.find(':').map_or(0, |at| at + 1));
    let (multi, member) = match kind {
        _ if geometries.iter().any(|it| it.element != first) => ("MultiGeometry", "geometryMember"),
        "Point" => ("MultiPoint", "pointMember"),
        "LineString" | "Curve" => ("MultiCurve", "curveMember"),
        "Polygon" => ("MultiSurface", "surfaceMember"),
        _ => ("MultiGeometry", "geometryMember"),
    };
    let system = geometries[0].system.as_ref().map(|it| format!(" srsName=\"{it}\""));
    let mut whole = format!("<{prefix}{multi}{}>", system.unwrap_or_default());
    let mut edits = Vec::new();
    for geometry in geometries {
        whole.extend(["<", prefix, member, ">"]);
        whole.extend(pieces(text, geometry.span.clone(), &mut { geometry.edits }));
        whole.extend(["</", prefix, member, ">"]);
        edits.push((geometry.span, String::new()));
    }
    edits[0].1 = format!("{whole}</{prefix}{multi}>");
    edits
}
