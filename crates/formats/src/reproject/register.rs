//! EPSG's operations between datums, from the register in `proj-core`.

use std::sync::{Arc, LazyLock, Mutex};

use proj_core::{
    CoordinateOperation, CoordinateOperationId, CrsDef, GridDefinition, GridError, GridHandle,
    GridProvider, GridShiftDirection, HelmertParams, OperationMethod, OperationStepDirection,
    SelectionOptions, Transform,
};

use super::datum::{is_alike, on_greenwich};
use super::grids::Installed;
use super::helmert::Geocentric;
use super::operation::{Area, Grid, Method, Operation, Step};

/// `proj-core` lists an operation a second time, with this added to its code, where PROJ has its
/// grid as a GeoTIFF.
const GEOTIFF_CODES: u32 = 9_900_000;

/// MGI (Ferro) to MGI 1901. Unlike other changes of meridian, it is not by that meridian's longitude.
const UNEVEN_ROTATION: u32 = 3913;

/// Words in the names of areas that EPSG calls offshore only in its description of them, which
/// `proj-core` does not have.
const SEAS: &[&str] = &[
    "USA - GoM",
    "Europe - North Sea",
    "Europe - common offshore",
    "Italy - Adriatic",
    "Italy - north Ionian Sea",
    "Italy - Otranto channel",
    "Italy - Sicily Strait",
    "Indonesia - Bali Sea",
    "Ireland - Corrib",
    "Brazil - Amazon cone",
    "Brazil - Campos",
    "Brazil - Cumuruxatiba",
    "Brazil - Espirito Santo",
    "Brazil - Paraiba",
    "Brazil - Pelotas",
    "Brazil - Potiguar",
    "Brazil - Reconcavo",
    "Brazil - Santos",
    "Brazil - Sergipe",
];

/// An operation of the register, seen from one of its two datums.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    registered: &'static CoordinateOperation,
    is_inverse: bool,
    /// The datum at the other end.
    pub to: u32,
}

/// The operations that lead from a datum, in whichever direction they are registered.
pub(super) fn entries_from(datum: u32) -> Vec<Entry> {
    static CURRENT: LazyLock<Vec<CoordinateOperation>> =
        LazyLock::new(|| (1024..=32767).filter_map(lookup).filter(|it| !it.deprecated).collect());
    let entry = |registered: &'static CoordinateOperation| {
        let (source, target) = registered.source_datum_epsg.zip(registered.target_datum_epsg)?;
        let is_inverse = target == datum;
        let to = if is_inverse { source } else { target };
        (is_inverse != (source == datum)).then_some(Entry { registered, is_inverse, to })
    };
    CURRENT.iter().filter_map(entry).collect()
}

impl Entry {
    /// Whether EPSG has a newer operation between the same systems.
    pub fn is_superseded(self) -> bool {
        self.registered.superseded
    }

    /// EPSG's code, which as a rule is higher for a later operation.
    pub fn code(self) -> Option<u32> {
        self.registered.id.map(|id| id.0)
    }

    /// The operation, unless its method is not supported. A grid that is not installed has the
    /// name under which PROJ distributes it.
    pub fn operation(self, installed: &Installed) -> Option<Operation> {
        let area = self.registered.areas_of_use.first()?;
        let operation = Operation {
            name: self.registered.name.clone(),
            accuracy: self.registered.accuracy.map(|accuracy| accuracy.meters),
            area: Area([area.west, area.south, area.east, area.north]),
            is_offshore: area.name.contains("- offshore")
                || SEAS.iter().any(|sea| area.name.contains(sea)),
            steps: steps(self.registered, installed)?,
        };
        Some(if self.is_inverse { operation.inverse() } else { operation })
    }
}

fn lookup(code: u32) -> Option<CoordinateOperation> {
    proj_core::lookup_operation(CoordinateOperationId(code))
}

/// The steps that move a point. There are none between datums that EPSG takes to be the same.
fn steps(operation: &CoordinateOperation, installed: &Installed) -> Option<Vec<Step>> {
    let code = operation.id?.0;
    match &operation.method {
        OperationMethod::Identity => Some(Vec::new()),
        OperationMethod::Helmert { .. } | OperationMethod::GeocentricAffine { .. } => {
            let [source, target] = ends(operation)?.map(|crs| crs.datum().ellipsoid());
            let null = OperationMethod::Helmert { params: HelmertParams::identity() };
            let is_null = operation.method == null && is_alike(source, target);
            let step = Step { method: Method::Epsg(code), inverse: false };
            Some(if is_null { Vec::new() } else { vec![step] })
        }
        OperationMethod::GridShift { .. } => Some(vec![grid_step(operation, installed)?]),
        OperationMethod::Concatenated { steps: parts } => {
            let mut all = Vec::new();
            let mut reached = operation.source_datum_epsg.map(on_greenwich);
            for (index, part) in parts.iter().enumerate() {
                let Some(registered) = lookup(part.operation_id.0) else {
                    // The register leaves out changes of meridian, which `System` makes.
                    let is_rotation = index == 0
                        && operation.source_datum_epsg.is_some_and(|it| on_greenwich(it) != it)
                        && part.operation_id.0 != UNEVEN_ROTATION;
                    is_rotation.then_some(())?;
                    continue;
                };
                let mut steps = steps(&registered, installed)?;
                // EPSG does not say which way a part runs, and `proj-core` has guessed some wrong.
                let [source, target] = [registered.source_datum_epsg, registered.target_datum_epsg]
                    .map(|datum| datum.map(on_greenwich));
                let is_reversed = match source != target && [source, target].contains(&reached) {
                    true => reached == target,
                    false => part.direction == OperationStepDirection::Reverse,
                };
                reached = if is_reversed { source } else { target };
                if is_reversed {
                    steps.reverse();
                    steps.iter_mut().for_each(|step| step.inverse ^= true);
                }
                all.extend(steps);
            }
            Some(all)
        }
        _ => None,
    }
}

/// A grid goes by up to three names: PROJ's, the one that PROJ used before version 7, and its
/// publisher's. The publisher's file may run in the other direction.
fn grid_step(operation: &CoordinateOperation, installed: &Installed) -> Option<Step> {
    let mut files = Vec::new();
    let geotiff = lookup(GEOTIFF_CODES + operation.id?.0);
    if let Some((file, inverse)) = geotiff.as_ref().and_then(grid_file) {
        // PROJ's names start with a country and an agency.
        let earlier = file.splitn(3, '_').last()?.replace(".tif", ".gsb");
        files.extend([(file, inverse), (earlier, inverse)]);
    }
    files.extend(grid_file(operation));
    // NADCON5 calls for biquadratic interpolation, which `proj-core` does not have.
    files.retain(|(file, _)| !file.contains("nadcon5"));
    let found = files.iter().find(|(file, _)| installed.find(file).is_some());
    let (file, inverse) = found.or(files.first())?.clone();
    Some(Step { method: Method::Grid(Grid { file, digest: None }), inverse })
}

/// The name of an operation's grid, and whether it is applied in reverse. `proj-core` tells the
/// name only to a provider of grids, so this asks it to prepare the operation.
fn grid_file(operation: &CoordinateOperation) -> Option<(String, bool)> {
    #[derive(Default)]
    struct NameTaker(Mutex<Option<String>>);

    impl GridProvider for NameTaker {
        fn definition(&self, grid: &GridDefinition) -> Result<Option<GridDefinition>, GridError> {
            if let Ok(mut name) = self.0.lock() {
                *name = grid.resource_names.first().cloned();
            }
            Err(GridError::Unavailable(String::new()))
        }

        fn load(&self, _: &GridDefinition) -> Result<Option<GridHandle>, GridError> {
            Ok(None)
        }
    }

    let OperationMethod::GridShift { direction, .. } = operation.method else { return None };
    let taker = Arc::new(NameTaker::default());
    let [source, target] = ends(operation)?;
    let options = SelectionOptions::new().with_operation(operation.id?);
    let options = options.with_grid_provider(taker.clone());
    drop(Transform::from_crs_defs_with_selection_options(&source, &target, options));
    let name = taker.0.lock().ok()?.take()?;
    Some((name, direction == GridShiftDirection::Reverse))
}

/// The Helmert transformation that has this code.
pub(super) fn formula(code: u32) -> Option<Geocentric> {
    let operation = lookup(code)?;
    let ellipsoids = ends(&operation)?.map(|crs| crs.datum().ellipsoid());
    match operation.method {
        OperationMethod::Helmert { params } => Some(Geocentric::helmert(params, ellipsoids)),
        OperationMethod::GeocentricAffine { params } => {
            Some(Geocentric::affine(params, ellipsoids))
        }
        _ => None,
    }
}

/// The two-dimensional geographic systems at the ends of an operation.
fn ends(operation: &CoordinateOperation) -> Option<[CrsDef; 2]> {
    let geographic = |code: Option<u32>| {
        let crs = proj_core::lookup_epsg(code?).filter(|crs| !crs.is_projected())?;
        proj_core::lookup_epsg(crs.base_geographic_crs_epsg()?)
    };
    Some([geographic(operation.source_crs_epsg)?, geographic(operation.target_crs_epsg)?])
}
