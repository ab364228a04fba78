//! Accounts, and what their sessions see and do.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

mod attachments;
mod credentials;
mod grants;
mod versions;

use geostrata_access::{Accounts, Gate, Grant, Role, RowLimit, Session};
use geostrata_core::{Action, Database, Draft, Filter, NewTable, RowEdit, Which};
use geostrata_model::{ErrorKind, Field, Result, Type};

/// The tables `pupils` and `grades`, each with the rows `n` in the north and `s` in the south.
struct School {
    db: Database,
    gate: Gate,
    _folder: tempfile::TempDir,
}

impl School {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let db = Database::create(folder.path()).unwrap();
        let school = Self { gate: Gate::new(db.clone()), db, _folder: folder };
        school.change("default", |draft| {
            for table in ["pupils", "grades"] {
                let fields = ["id", "district", "note"].map(|name| Field::new(name, Type::Text));
                draft.create_table(NewTable::natural(table, fields.into(), &["id"]))?;
                for (id, district) in [("n", "north"), ("s", "south")] {
                    draft.insert(table, &[("id", id.into()), ("district", district.into())])?;
                }
            }
            Ok(())
        });
        school
    }

    fn change(&self, version: &str, edit: impl FnOnce(&mut Draft) -> Result<()>) {
        let mut draft = self.db.edit(version).unwrap();
        edit(&mut draft).unwrap();
        draft.commit("Edit").unwrap();
    }

    fn editor(&self, name: &str, grants: Option<Vec<Grant>>) -> Session {
        let added = Accounts(&self.db).add(name, Role::Editor, grants).unwrap();
        self.gate.session_of(&added.account.key, added.secret.reveal()).unwrap().unwrap()
    }

    /// An editor of the northern pupils.
    fn vendor(&self) -> Session {
        let mut grant = Grant::new("pupils");
        grant.rows.push(RowLimit::new("district", vec!["north".into()]));
        self.editor("vendor", Some(vec![grant]))
    }
}

fn update(key: &str, column: &str, value: &str) -> RowEdit {
    let cells = vec![(column.to_owned(), value.into())];
    RowEdit::new("pupils", Action::Update(Which::Key(vec![key.into()]), cells))
}

fn rows(session: &Session, at: &str, table: &str) -> Result<usize> {
    Ok(session.snapshot(at)?.table(table)?.scan(&Filter::default())?.values()?.len())
}

fn refusal<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}
