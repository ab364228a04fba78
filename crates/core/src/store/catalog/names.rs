//! Markers and pins: the two ways to hold on to a state.

use geostrata_model::{Result, StateId};
use jiff::Timestamp;
use serde::Serialize;

use super::{Row, Tx, moment};

/// A name for a state.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Marker {
    /// The name.
    pub name: String,
    /// The state.
    pub state: StateId,
    /// When the marker was made.
    pub created: Timestamp,
    /// Who made it.
    pub author: String,
}

/// How much history a pin keeps from being pruned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Keeps {
    /// Its state, which is enough to work out the differences from it.
    State,
    /// Its state and every later one.
    Onward,
}

/// A follower's claim on the state that it has reached.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pin {
    /// The name that it is released by.
    pub name: String,
    /// What holds it, such as a replica or a publication.
    pub holder: String,
    /// The state.
    pub state: StateId,
    /// How much it keeps.
    pub keeps: Keeps,
    /// When it was last moved.
    pub updated: Timestamp,
}

fn read_marker(row: &Row<'_>) -> rusqlite::Result<Marker> {
    Ok(Marker {
        name: row.get(1)?,
        state: StateId(row.get(2)?),
        created: moment(row, 3)?,
        author: row.get(4)?,
    })
}

impl Tx<'_> {
    pub fn markers(&self) -> Result<Vec<Marker>> {
        self.all("SELECT * FROM markers ORDER BY state, folded", (), read_marker)
    }

    pub fn find_marker(&self, name: &str) -> Result<Option<Marker>> {
        self.one("SELECT * FROM markers WHERE folded = ?", [name.to_lowercase()], read_marker)
    }

    pub fn insert_marker(&self, marker: &Marker) -> Result<()> {
        let Marker { name, state, created, author } = marker;
        let values = (name.to_lowercase(), name, state.0, created.as_microsecond(), author);
        self.run("INSERT INTO markers VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }

    pub fn delete_marker(&self, name: &str) -> Result<()> {
        self.run("DELETE FROM markers WHERE folded = ?", [name.to_lowercase()]).map(drop)
    }

    pub fn pins(&self) -> Result<Vec<Pin>> {
        self.all("SELECT * FROM pins ORDER BY state, name", (), |row| {
            let keeps = if row.get(3)? { Keeps::Onward } else { Keeps::State };
            Ok(Pin {
                name: row.get(0)?,
                holder: row.get(1)?,
                state: StateId(row.get(2)?),
                keeps,
                updated: moment(row, 4)?,
            })
        })
    }

    pub fn put_pin(&self, pin: &Pin) -> Result<()> {
        let values = (
            &pin.name,
            &pin.holder,
            pin.state.0,
            pin.keeps == Keeps::Onward,
            pin.updated.as_microsecond(),
        );
        let sql = "INSERT INTO pins VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (name) \
             DO UPDATE SET holder = ?2, state = ?3, onward = ?4, updated = ?5";
        self.run(sql, values).map(drop)
    }

    /// Returns whether there was such a pin.
    pub fn delete_pin(&self, name: &str) -> Result<bool> {
        Ok(self.run("DELETE FROM pins WHERE name = ?", [name])? == 1)
    }
}
