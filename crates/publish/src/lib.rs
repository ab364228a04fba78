//! Publishes the history of a table as GeoParquet, and extracts from it.
//!
//! ```
//! use geostrata_core::{Database, NewTable};
//! use geostrata_load::Destination;
//! use geostrata_model::{Field, Type};
//! use geostrata_publish::{ExtractOptions, PublishOptions, extract, publish};
//!
//! # let folder = tempfile::tempdir()?;
//! let db = Database::create(&folder.path().join("db"))?;
//! let mut draft = db.edit("default")?;
//! draft.create_table(NewTable::natural("poles", vec![Field::new("tag", Type::Text)], &["tag"]))?;
//! draft.insert("poles", &[("tag", "P1".into())])?;
//! draft.commit("Survey the first pole")?;
//!
//! let url = folder.path().join("public").display().to_string();
//! publish(&db, "poles", &url, &PublishOptions::default())?;
//!
//! let to = Destination { path: folder.path().join("poles.csv"), ..Destination::default() };
//! assert_eq!(extract(&url, &to, &ExtractOptions::default())?.rows, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod columns;
mod location;
mod manifest;
mod read;
mod write;

pub use read::{
    EditMoment, ExtractOptions, Extracted, extract, extract_with_progress, moments, write_moments,
};
pub use write::{Event, PublishOptions, Published, follow, publish, publish_with_progress};
