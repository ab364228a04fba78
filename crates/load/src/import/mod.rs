//! Making tables equal to a file.

mod accidents;
mod base;
pub(crate) mod declared;
mod layer;
mod part;

use std::collections::BTreeMap;
use std::path::Path;

use geostrata_core::{Database, Digest, MergeOptions, Outcome, Preview, Workspace};
use geostrata_formats::{DateOrder, Framing, Layer, Loss, ReadOptions, Stamp};
use geostrata_model::{Crs, Error, Extent, Result, StateId, hint};
use jiff::Timestamp;

pub use self::base::Base;
use self::layer::{Job, Taken};
use crate::mapping::Mapping;
use crate::mapping::{has_field, layers_for};
use crate::reproject::{Reprojection, or_own};
use crate::returning::{Place, Returned, Rounding, Source, Terms, open_returning, table_name};
use crate::{ExpressionReader, Progress, WhichCopy};

/// Whether an import that looks like the wrong file goes ahead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Guard {
    /// It stops if it would drop a column or delete most of a table.
    #[default]
    Stop,
    /// The user has confirmed it, with `--force`.
    Confirmed,
}

/// Whether new tables get the constraints that the file declares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Constraints {
    /// They do, with its domains, defaults, aliases and relationships.
    #[default]
    Take,
    /// They do not, as `--no-constraints` asks.
    Leave,
}

/// How to import a file.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// The version to write to, if not `default`.
    pub version: Option<String>,
    /// The table's name, if not the layer's.
    pub table: Option<String>,
    /// The only layer to take.
    pub layer: Option<String>,
    /// The columns of a natural key. An existing table remembers its own.
    pub key: Option<Vec<String>>,
    /// The columns to leave out, in place of those that the table remembers.
    pub ignore: Option<Vec<String>>,
    /// What the coordinates are in if the file does not say, and else what to reproject them into.
    pub crs: Option<Crs>,
    /// The two columns of a text file that make a point.
    pub xy: Option<(String, String)>,
    /// How dates like `03/04/2020` are meant.
    pub date_order: Option<DateOrder>,
    /// The encoding, and where the table stands in a text file or sheet.
    pub framing: Framing,
    /// The state that the file was made from.
    pub base: Base,
    /// The extent, in the table's CRS, that a file with no record stands for.
    pub extent: Option<Extent>,
    /// The condition on the table's rows that a file with no record stands for.
    pub condition: Option<(String, ExpressionReader)>,
    /// Which copy of an export the file is, where that is not clear.
    pub copy: Option<WhichCopy>,
    /// Where the file came from, if what is read is a copy that was uploaded.
    pub place: Option<Place>,
    /// Whether it is a dry run, or bound to one.
    pub preview: Preview,
    /// How conflicts with later changes are found and settled.
    pub merge: MergeOptions,
    /// The date of a historical snapshot.
    pub moment: Option<Timestamp>,
    /// The zone of an Esri archive's local times.
    pub time_zone: Option<jiff::tz::TimeZone>,
    /// The state's message, if not the file's name.
    pub message: Option<String>,
    /// Whether to stop at what looks like the wrong file.
    pub guard: Guard,
    /// Whether to take the file's constraints.
    pub constraints: Constraints,
    /// Whether values that Geostrata cannot hold may be changed to fit.
    pub loss: Loss,
}

impl ImportOptions {
    /// The options that the outcome depends on.
    fn deciding(&self) -> impl std::fmt::Debug {
        let others =
            Self { condition: None, preview: Preview::default(), message: None, ..self.clone() };
        (self.condition.as_ref().map(|(text, _)| text), others)
    }

    /// How a layer's columns, less the `ignored` ones, meet those of a table.
    pub(crate) fn mapping<'a, 'b>(
        &'b self,
        layer: &'a dyn Layer,
        ignored: &'b [String],
        notices: &'b mut Vec<String>,
    ) -> Mapping<'a, 'b> {
        Mapping { layer, ignored, crs: self.crs.as_ref(), guard: self.guard, notices }
    }

    fn place_of(&self, path: &Path) -> Place {
        self.place.clone().unwrap_or_else(|| Place::of_file(path))
    }

    pub(crate) fn reading(&self) -> ReadOptions {
        ReadOptions {
            layer: self.layer.clone(),
            xy: self.xy.clone(),
            date_order: self.date_order,
            loss: self.loss,
            framing: self.framing.clone(),
        }
    }
}

/// What taking in a file did.
#[derive(Clone, Debug, Default)]
pub struct Imported {
    /// The state and its changes, or the conflicts that stopped it.
    pub outcome: Outcome,
    /// The tables that the file has, changed or not.
    pub tables: Vec<String>,
    /// What the user should know about how it was taken.
    pub notices: Vec<String>,
    /// After a dry run, the token that binds an import to what it has shown.
    pub seen: Option<String>,
}

/// Takes in each layer of a file, as one state. An export gives the edits that were made in it. Any
/// other layer creates its table, or makes that equal to itself.
pub fn import(
    db: &Database,
    path: &Path,
    options: &ImportOptions,
    progress: &dyn Progress,
) -> Result<Imported> {
    let stamp = Stamp::of(path);
    let is_export = |layer: &dyn Layer| {
        let head = db.snapshot(options.version.as_deref().unwrap_or("default"))?;
        let name = table_name(&head, layer, options.table.as_deref());
        Source::of_export(db, (&head, &name), layer, None).map(|source| source.is_some())
    };
    let open = |reading: &ReadOptions| geostrata_formats::open(path, reading);
    let layers = open_returning(&options.reading(), open, |layers| {
        options.base != Base::Whole
            && layers.iter().all(|layer| is_export(layer.as_ref()).unwrap_or(false))
    })?;
    take_in(db, (path, Some(stamp)), &layers, options, progress)
}

/// Like [`import`], for layers that are already open. `path` names their source in messages.
pub fn import_layers(
    db: &Database,
    path: &Path,
    layers: &[Box<dyn Layer>],
    options: &ImportOptions,
    progress: &dyn Progress,
) -> Result<Imported> {
    take_in(db, (path, None), layers, options, progress)
}

fn take_in(
    db: &Database,
    (path, stamp): (&Path, Option<Stamp>),
    layers: &[Box<dyn Layer>],
    options: &ImportOptions,
    progress: &dyn Progress,
) -> Result<Imported> {
    let mut draft = db.edit(options.version.as_deref().unwrap_or("default"))?;
    options.moment.map(|moment| draft.set_moment(moment)).transpose()?;
    let layers = choose(layers, options).map_err(|error| error.in_file(path))?;
    let job = Job { db, path, options, progress, several: layers.len() > 1 };
    let seen = options.preview.decide(|| {
        let start = Digest::of((draft.version().id, draft.base().token(), options.deciding()));
        layers.iter().try_fold(start, |digest, layer| {
            let all = Vec::from_iter(layer.info().fields.iter().map(|it| it.ty).enumerate());
            digest.with(layer.info()).with_rows(&*layer.rows(&all)?)
        })
    })?;
    let mut imported = Imported { seen, ..Imported::default() };
    let head = draft.base().clone();
    let mut parts = Vec::new();
    let mut foreign = Vec::new();
    for &layer in &layers {
        db.require_whole(
            &head,
            &crate::returning::table_name(&head, layer, options.table.as_deref()),
        )?;
        match job.export(&head, layer)? {
            Some(source) => {
                db.require_whole(&head, &source.name)?;
                parts.push((source, layer));
            }
            None => foreign.push(layer),
        }
    }
    let reprojection = Reprojection {
        db,
        head: &head,
        base: if let Base::At(reference) = &options.base { Some(reference) } else { None },
        table: options.table.as_deref(),
        crs: options.crs.as_ref(),
        loss: options.loss,
    };
    let moved = reprojection.apply(&foreign).map_err(|error| error.in_file(path))?;
    let mut foreign = or_own(&moved, foreign);
    for layer in parts.iter().map(|(_, layer)| layer).chain(&foreign) {
        let about = if job.several { format!("{}: ", layer.info().name) } else { String::new() };
        imported.notices.extend(layer.info().notices.iter().map(|text| format!("{about}{text}")));
    }

    // Whole tables that were made from an earlier state are laid over that state, and merged afterwards.
    let mut earlier: BTreeMap<StateId, Workspace> = BTreeMap::new();
    let mut taken = Vec::new();
    // References follow a row whose GlobalID has another key, so parents go before their children,
    // whose layers have the last word.
    if head.schema().tables.iter().any(|table| table.global_id().is_some()) {
        foreign.sort_by_cached_key(|layer| {
            let name = table_name(&head, *layer, options.table.as_deref());
            head.schema().find(&name).map(|table| head.schema().depth(table))
        });
    }
    for layer in foreign {
        match job.part(&head, layer)? {
            Some(source) => parts.push((source, layer)),
            None => taken.push(job.take(layer, &mut draft, &mut earlier, &mut imported.notices)?),
        }
    }
    imported.tables.extend(parts.iter().map(|(source, _)| source.name.clone()));
    imported.tables.extend(taken.iter().map(|taken| taken.table.name.clone()));
    for workspace in earlier.into_values() {
        imported.outcome.conflicts = draft.merge(workspace, options.merge)?;
        if !imported.outcome.conflicts.is_empty() {
            return Ok(imported);
        }
    }

    let edits = parts.iter().map(|(source, layer)| job.edits(&draft, source, *layer));
    let mut returned =
        Returned::new(edits.collect::<Result<_>>()?).map_err(|error| error.in_file(path))?;
    let terms = Terms {
        db,
        merge: options.merge,
        place: options.place_of(path),
        is_checkin: false,
        guard: options.guard,
        copy: options.copy,
        repeats_edits: options.base != Base::Recorded,
        dry_run: options.preview.dry_run,
        batch: None,
    };
    imported.outcome.conflicts = returned.merge(&mut draft, &terms, Default::default())?;
    if !imported.outcome.conflicts.is_empty() {
        return Ok(imported);
    }
    returned.add_receipts(&mut draft, &terms);
    imported.notices.append(&mut returned.notices);
    for (source, layer) in &parts {
        job.remember(&mut draft, (source, *layer), &mut imported.notices)?;
    }
    if options.constraints == Constraints::Take {
        let tables =
            taken.iter().map(|taken| (&*taken.table, taken.input.layer.info(), taken.created));
        declared::constrain(
            (db, &mut draft),
            &Vec::from_iter(tables),
            options.loss,
            &mut imported.notices,
        )
        .map_err(|error| error.in_file(path))?;
    }
    if options.guard == Guard::Stop && stamp.is_some() {
        let replaced = taken.iter().filter(|taken| !taken.created);
        let names = Vec::from_iter(replaced.map(|taken| taken.table.name.clone()));
        let rounding = Rounding::of(&path.extension().unwrap_or_default().to_string_lossy());
        draft.inspect(move |diff| {
            for diff in diff.tables.iter().filter(|diff| names.contains(&diff.table().name)) {
                accidents::require_none(diff, rounding)
                    .map_err(|error| error.in_table(&diff.table().name))?;
            }
            Ok(())
        });
    }
    stamp.iter().try_for_each(Stamp::require_unchanged)?;
    let message = options.message.clone().unwrap_or_else(|| describe("Import", path));
    let outcome = if options.preview.dry_run { draft.dry_run() } else { draft.commit(&message) };
    let outcome = outcome.map_err(|error| returned.explain(db, locate(error, &taken, path)))?;
    imported.outcome = returned.with_renumbered(outcome);
    Ok(imported)
}

pub(crate) fn describe(verb: &str, path: &Path) -> String {
    format!("{verb} {}", path.file_name().unwrap_or_default().display())
}

/// Adds the file's row to the error of a commit.
fn locate(error: Error, taken: &[Taken<'_>], path: &Path) -> Error {
    let named = |taken: &&Taken<'_>| {
        error.place().table.as_ref().is_some_and(|name| taken.table.is_named(name))
    };
    let Some(taken) = taken.iter().find(named) else { return error };
    let error = taken.input.locate(error, &taken.table, path);
    if taken.created {
        error.with_hint(hint!(
            "the file breaks its own constraint; correct it, or add " {no_constraints = true}
        ))
    } else {
        error
    }
}

/// The layers to take, once the options are known to fit them.
fn choose<'a>(layers: &'a [Box<dyn Layer>], options: &ImportOptions) -> Result<Vec<&'a dyn Layer>> {
    let layers: Vec<&dyn Layer> = layers.iter().map(AsRef::as_ref).collect();
    let names =
        layers.iter().map(|layer| layer.info().name.as_str()).collect::<Vec<_>>().join(", ");
    if layers.is_empty() {
        return Err(Error::invalid("the file has no tables"));
    }
    let layers = layers_for(options.table.as_deref(), layers, |layer| &layer.info().name)
        .map_err(|error| error.with_hint(hint!("choose one with " {layer})))?;
    let some_layer_has = |names: &[String]| {
        layers.iter().any(|layer| names.iter().all(|name| has_field(layer.info(), name)))
    };
    let unknown =
        options.ignore.iter().flatten().find(|name| !some_layer_has(std::slice::from_ref(name)));
    if let Some(name) = unknown {
        // A misspelt name would let in the very column that was meant to stay out.
        return Err(Error::invalid("it is to be ignored, and the file has no such column")
            .with_hint(hint!("check " {ignore}))
            .in_column(name));
    }
    match &options.key {
        Some(key) if layers.len() > 1 && !some_layer_has(key) => {
            Err(Error::invalid(format!("no layer has the key {}", key.join(",")))
                .with_hint(format!("the layers are {names}")))
        }
        _ => Ok(layers),
    }
}
