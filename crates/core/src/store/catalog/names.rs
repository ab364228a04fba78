//! Markers and pins: the two ways to hold on to a state.

use std::collections::HashMap;

use geostrata_model::{Result, StateId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Row, Tx, VersionId, moment};
use crate::CatalogEntry;

/// A name for a state.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Marker {
    /// The name.
    pub name: String,
    /// The state.
    pub state: StateId,
    /// When the marker was made.
    #[schemars(with = "geostrata_model::Moment")]
    pub created: Timestamp,
    /// Who made it.
    pub author: String,
}

/// How much history a pin keeps from being pruned.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Keeps {
    /// Its state, which is enough to work out the differences from it.
    State,
    /// Its state and every later one.
    Onward,
}

/// A follower's claim on the state that it has reached.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize, schemars::JsonSchema)]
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
    #[schemars(with = "geostrata_model::Moment")]
    pub updated: Timestamp,
    /// The version that its holder follows, if that may not be the one that made the state.
    #[serde(skip)]
    pub version: Option<VersionId>,
    /// The account that may move and release it, besides admins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// From when on a compress releases it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<geostrata_model::Moment>")]
    pub expires: Option<Timestamp>,
}

/// What a pin has beyond the columns of its table, under its name.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct PinDetails {
    version: Option<VersionId>,
    account: Option<String>,
    expires: Option<Timestamp>,
}

impl CatalogEntry for PinDetails {
    const KIND: &str = "pin-details";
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
        let details: HashMap<String, String> =
            self.entries(PinDetails::KIND)?.into_iter().collect();
        self.all("SELECT * FROM pins ORDER BY state, name", (), |row| {
            let name: String = row.get(0)?;
            let keeps = if row.get(3)? { Keeps::Onward } else { Keeps::State };
            // A pin whose details cannot be read still keeps its state, and never expires.
            let details = details.get(&name).and_then(|json| serde_json::from_str(json).ok());
            let PinDetails { version, account, expires } = details.unwrap_or_default();
            Ok(Pin {
                name,
                holder: row.get(1)?,
                state: StateId(row.get(2)?),
                keeps,
                updated: moment(row, 4)?,
                version,
                account,
                expires,
            })
        })
    }

    pub fn put_pin(&self, pin: &Pin) -> Result<()> {
        let Pin { version, account, expires, .. } = pin.clone();
        let details = Some(PinDetails { version, account, expires });
        let details = details.filter(|details| *details != PinDetails::default());
        self.put_entry(&pin.name, details.as_ref())?;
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
        self.put_entry::<PinDetails>(name, None)?;
        Ok(self.run("DELETE FROM pins WHERE name = ?", [name])? == 1)
    }
}
