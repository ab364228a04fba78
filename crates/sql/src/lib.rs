//! SQL over a Geostrata database, and the expressions that filter rows everywhere else.
//!
//! ```
//! use geostrata_access::Session;
//! use geostrata_core::{Database, NewTable};
//! use geostrata_model::{Field, Type, Value};
//! use geostrata_sql::Sql;
//!
//! # let folder = tempfile::tempdir()?;
//! let db = Database::create(folder.path())?;
//! let mut draft = db.edit("default")?;
//! let fields = vec![Field::new("tag", Type::Text), Field::new("height", Type::Float64)];
//! draft.create_table(NewTable::natural("poles", fields, &["tag"]))?;
//! draft.commit("Define poles")?;
//!
//! let sql = Sql::new(Session::local(&db));
//! sql.execute("INSERT INTO poles VALUES ('P1', 9), ('P2', 11)", "Survey")?;
//! sql.execute("UPDATE poles SET height = height + 3 WHERE tag = 'P1'", "Replace a pole")?;
//!
//! let query = r#"SELECT now.height - was.height FROM poles now
//!                JOIN "poles@default@2" was USING (tag) WHERE now.tag = $1"#;
//! assert_eq!(sql.parameters(vec!["P1".into()]).query(query)?.values()?, [[Value::Float(3.0)]]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod dialect;
mod error;
mod expression;
mod fields;
mod join;
mod language;
mod narrow;
mod pivot;
mod predicate;
mod query;
mod rules;
mod script;
mod sheets;
mod spatial;
mod sql;
mod statement;
mod syntax;
mod tables;
mod using;
mod views;
mod watch;
mod write;

pub use expression::{Expression, MapGeometry, sight};
pub use query::Answer;
pub use script::{Executed, Reply, Script};
pub use sheets::Sheet;
pub use sql::{Limits, Sql};
pub use statement::{is_complete, only_reads};
pub use views::ViewReader;
pub use watch::Cancel;
