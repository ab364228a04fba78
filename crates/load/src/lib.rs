//! Moves rows between files and a Geostrata database.

mod apply;
mod archive;
mod carried;
mod conflicts;
mod delivery;
mod differences;
mod export;
mod format;
mod import;
mod input;
mod lookalikes;
mod mapping;
mod pace;
mod progress;
mod redefinition;
mod reproject;
pub mod returning;
mod toml_file;

pub use apply::{ApplyOptions, apply};
pub use archive::{ImportedHistory, columns as archive_columns, import_archive};
pub use carried::model_of;
pub use conflicts::write_conflicts;
pub use delivery::{
    Check, CommitType, Fault, LISTED_FAULTS, LoadOptions, LoadReport, Loaded, Overwritten,
    Previews, RECORDED_FAULTS, TableLoad, load, preview, write_faults,
};
pub use differences::{DiffOptions, Differences, ExpressionReader, Since, compare, differences};
pub use export::{
    Destination, ExportOptions, Exported, Selection, export, export_all, export_saved_view,
    export_view,
};
pub use format::{
    Censored, CommitRules, Facility, FormatRule, PackageFormat, Parent, Section, SectionColumn,
    Target, Unpivot,
};
pub use geostrata_formats::{
    CellRange, DateOrder, Formulas, Framing, Loss, encoding_named, sidecar,
};
pub use import::{Base, Constraints, Guard, ImportOptions, Imported, import, import_layers};
pub use pace::Pace;
pub use progress::{Metered, Progress, Silent};
pub use returning::WhichCopy;
pub use toml_file::{read_toml, toml_text};
