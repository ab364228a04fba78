//! What only a shared catalog has: where its files are, and which of them are loose.
//!
//! A file is *loose* while the bucket may have it and no segment lists it: from before its upload
//! until its commit, and from its replacement until its deletion. It is kept `until` a time by the
//! server's clock, which whoever still uses it keeps putting off. Once that time has passed it is
//! doomed, and can never be listed.

use std::time::Duration;

use geostrata_model::Result;

use super::{SCHEMA, Tx, to_json};
use crate::store::format::FORMAT;

/// How long a loose file is kept for those who have not said that they use it.
const GRACE_SECONDS: u64 = 900;

macro_rules! later {
    () => {
        "clock_timestamp() + (SELECT grace FROM storage) * interval '1 second'"
    };
}

macro_rules! among {
    () => {
        "file IN (SELECT jsonb_array_elements_text(?::jsonb))"
    };
}

/// The settings that every machine shares.
pub(crate) struct Storage {
    pub format: i32,
    /// The address of the folder in the bucket.
    pub segments: String,
    pub grace: Duration,
}

impl Tx<'_> {
    /// Makes the tables, in PostgreSQL's types.
    pub(super) fn create_shared(&self, segments: &str) -> Result<()> {
        let types = [("INTEGER", "BIGINT"), ("BLOB", "BYTEA"), ("TEXT", "TEXT COLLATE \"C\"")];
        let script = [SCHEMA, include_str!("shared.sql")].concat();
        let script = (types.iter().chain(&[(" STRICT", ""), (", WITHOUT ROWID", "")]))
            .fold(script, |script, (ours, theirs)| script.replace(ours, theirs));
        script.trim().split_terminator(';').try_for_each(|sql| self.run(sql, ()).map(drop))?;
        self.run("INSERT INTO storage VALUES (?, ?, ?)", (FORMAT, segments, GRACE_SECONDS))
            .map(drop)
    }

    pub fn storage(&self) -> Result<Storage> {
        let storage = self.one("SELECT format, segments, grace FROM storage", (), |row| {
            Ok(Storage {
                format: row.get(0)?,
                segments: row.get(1)?,
                grace: Duration::from_secs(row.get(2)?),
            })
        });
        storage?.ok_or_else(|| self.damaged("the catalog does not say where its segments are"))
    }

    pub fn loosen(&self, file: &str) -> Result<()> {
        let sql = concat!("INSERT INTO loose VALUES (?, ", later!(), ") ON CONFLICT DO NOTHING");
        self.run(sql, [file]).map(drop)
    }

    /// Returns whether the file was loose and not doomed.
    pub fn fasten(&self, file: &str) -> Result<bool> {
        Ok(self.run("DELETE FROM loose WHERE file = ? AND until IS NOT NULL", [file])? == 1)
    }

    /// Those of some files that are loose.
    pub fn loose_among(&self, files: &[String]) -> Result<Vec<String>> {
        self.all(concat!("SELECT file FROM loose WHERE ", among!()), [to_json(&files)?], |row| {
            row.get(0)
        })
    }

    pub fn keep_longer(&self, files: &[String]) -> Result<()> {
        let sql = concat!(
            "UPDATE loose SET until = ",
            later!(),
            " WHERE until IS NOT NULL AND ",
            among!()
        );
        self.run(sql, [to_json(&files)?]).map(drop)
    }

    /// Dooms the files whose time has passed, except some, and returns all that are doomed.
    pub fn doom(&self, except: &[String]) -> Result<Vec<String>> {
        let sql = concat!(
            "UPDATE loose SET until = NULL WHERE until <= clock_timestamp() AND NOT ",
            among!()
        );
        self.run(sql, [to_json(&except)?])?;
        self.all("SELECT file FROM loose WHERE until IS NULL", (), |row| row.get(0))
    }

    pub fn forget_loose(&self, files: &[String]) -> Result<()> {
        self.run(concat!("DELETE FROM loose WHERE ", among!()), [to_json(&files)?]).map(drop)
    }
}
