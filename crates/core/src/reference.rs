//! References to states: `NAME`, and `NAME@X` for a state id, a marker or a moment.

use geostrata_model::{Error, Origin, Result, StateId, Token, hint};
use jiff::Timestamp;
use jiff::civil::Date;

use crate::store::catalog::Tx;
use crate::{Database, Snapshot, State, Version, VersionId, no_version};

/// What a reference names.
#[derive(Clone, Debug)]
pub struct Reference {
    /// The version that it names; for a bare marker or state, the one that made the state.
    pub version: Version,
    /// What that version showed at that point.
    pub snapshot: Snapshot,
}

/// Reads a moment: RFC 3339, or a date for the end of that day in UTC.
pub fn parse_moment(text: &str) -> Result<Timestamp> {
    let end_of_day = || {
        let date =
            Date::strptime("%Y-%m-%d", text).ok().filter(|_| text.len() == "0000-00-00".len())?;
        jiff::tz::Offset::UTC.to_timestamp(date.at(23, 59, 59, 999_999_000)).ok()
    };
    end_of_day().or_else(|| text.parse().ok()).ok_or_else(|| {
        Error::invalid(format!("{text:?} is not a moment")).with_hint(
            "write a date such as 2024-05-31, or a time with its zone such as 2024-05-31T14:00:00Z",
        )
    })
}

/// Refuses a name that a reference could not tell from something else.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    let fault = if name.is_empty() || name.trim() != name {
        "be empty, or start or end with a space"
    } else if name.chars().count() > 200 {
        "be longer than 200 characters"
    } else if name.contains('@') || name.contains(char::is_control) {
        "hold @ or a control character"
    } else if matches!(name, "." | "..") {
        "be . or .., which no address can hold"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("the name of a {what} cannot {fault}")))
}

/// Whether a version may be found.
type Visible<'a> = &'a dyn Fn(VersionId) -> Result<bool>;

impl Tx<'_> {
    /// The state that a version showed at change version `at`. Before it was created, that is
    /// what the line it was created from showed.
    pub(crate) fn as_of(&self, version: &Version, at: StateId) -> Result<StateId> {
        let (mut id, mut origin) = (version.id, version.origin);
        loop {
            if let Some(own) = self.own_state_upto(id, at)? {
                return Ok(own);
            }
            if origin <= at {
                return Ok(origin);
            }
            let earlier = self.version(self.state(origin)?.version)?;
            (id, origin) = (earlier.id, earlier.origin.min(StateId(origin.0 - 1)));
        }
    }

    /// Whether `version` is `ancestor` or lies below it.
    pub(crate) fn descends(&self, mut version: VersionId, ancestor: VersionId) -> Result<bool> {
        // Parents are older than their children, so their ids are lower.
        while version > ancestor {
            version = self
                .version(version)?
                .parent
                .filter(|&parent| parent < version)
                .unwrap_or(VersionId(0));
        }
        Ok(version == ancestor)
    }

    /// The state with this id or marker.
    fn named_state(&self, text: &str, visible: Visible<'_>) -> Result<Option<State>> {
        if let Ok(id) = text.parse() {
            return self.state(StateId(id)).map(Some);
        }
        let Some(marker) = self.find_marker(text)? else { return Ok(None) };
        let state = self.state(marker.state)?;
        Ok(visible(state.version)?.then_some(state))
    }

    fn resolve(&self, text: &str, visible: Visible<'_>) -> Result<(Version, StateId)> {
        let (name, point) =
            text.split_once('@').map_or((text, None), |(name, point)| (name, Some(point)));
        let bare = if name.is_empty() { point } else { point.is_none().then_some(name) };
        let named = match self.find_version(name)? {
            Some(version) if visible(version.id)? => Some(version),
            _ => None,
        };
        let version = match (named, bare) {
            (Some(version), _) => version,
            (None, Some(bare)) => match self.named_state(bare, visible)? {
                Some(state) => return Ok((self.version(state.version)?, state.id)),
                None if name.is_empty() => self.version(VersionId::DEFAULT)?,
                None if parse_moment(name).is_ok() => {
                    let hint = format!("for that moment, write default@{name}");
                    return Err(no_version(name).with_hint(hint));
                }
                None => return Err(no_version(name)),
            },
            (None, None) => return Err(no_version(name)),
        };
        let Some(point) = point else { return Ok((version.clone(), version.head)) };
        let at = match self.named_state(point, visible)? {
            Some(state)
                if point.parse::<u64>().is_err() && self.as_of(&version, state.id)? != state.id =>
            {
                let owner = self.version(state.version)?;
                if !self.descends(version.id, owner.id)? {
                    return self.foreign_marker(&version, point, owner, state.id);
                }
                state.id
            }
            Some(state) => state.id,
            None => self.id_at(parse_moment(point).map_err(|error| {
                let for_moment = error.advice().cloned().unwrap_or_default();
                let hint =
                    hint!({strata marker list} " shows the markers; for a moment, " {..for_moment});
                Error::not_found(format!("{point:?} is not a state id, a marker or a moment"))
                    .with_hint(hint)
            })?)?,
        };
        Ok((version.clone(), self.as_of(&version, at)?))
    }

    /// A marker of an unrelated version could mean its state or its time, unless that version is gone.
    fn foreign_marker(
        &self,
        named: &Version,
        marker: &str,
        owner: Version,
        state: StateId,
    ) -> Result<(Version, StateId)> {
        if owner.deleted {
            return Ok((owner, state));
        }
        let message = format!(
            "marker {marker:?} names state {state} of version {}, not of {}",
            owner.name, named.name
        );
        let hint = format!(
            "write {}@{marker} for that state, or {}@{state} for that time",
            owner.name, named.name
        );
        Err(Error::invalid(message).with_hint(hint))
    }
}

impl Database {
    /// Finds what a reference names.
    pub fn reference(&self, text: &str) -> Result<Reference> {
        self.reference_among(text, &|_| Ok(true))
    }

    /// Like [`reference`](Self::reference), as if only the `visible` versions existed.
    pub fn reference_among(
        &self,
        text: &str,
        visible: &dyn Fn(VersionId) -> Result<bool>,
    ) -> Result<Reference> {
        self.store.catalog.recall(|tx| {
            let (version, state) = tx.resolve(text, visible)?;
            // A version's head can be a state of a parent that has since been deleted.
            let shown = state == version.head || visible(tx.state(state)?.version)?;
            if !shown || !visible(version.id)? {
                return Err(Error::not_found(format!("there is no state {state}")));
            }
            Ok(Reference { version, snapshot: Snapshot::load(&self.store, tx, state)? })
        })
    }

    /// The database at a reference.
    pub fn snapshot(&self, reference: &str) -> Result<Snapshot> {
        Ok(self.reference(reference)?.snapshot)
    }

    /// The database at a state, whichever version made it.
    pub fn snapshot_of(&self, state: StateId) -> Result<Snapshot> {
        self.store.catalog.recall(|tx| Snapshot::load(&self.store, tx, state))
    }

    /// A state, pruned or not.
    pub fn state(&self, id: StateId) -> Result<State> {
        self.store.catalog.recall(|tx| tx.state(id))
    }

    /// The moments of some states.
    pub fn moments(&self, states: &[StateId]) -> Result<Vec<Timestamp>> {
        self.store.catalog.recall(|tx| {
            let mut known = std::collections::HashMap::new();
            let moment = |id: &StateId| match known.get(id) {
                Some(moment) => Ok(*moment),
                None => tx.moment_of(*id).inspect(|&moment| _ = known.insert(*id, moment)),
            };
            states.iter().map(moment).collect()
        })
    }

    /// Every change version from this one on can be read.
    pub fn horizon(&self) -> Result<StateId> {
        self.store.catalog.recall(|tx| tx.horizon())
    }

    /// The newest state of any version.
    pub fn newest_state(&self) -> Result<StateId> {
        self.store.catalog.recall(|tx| tx.newest_id())
    }

    /// The state that a follower has reached. It is an error if this database never had it,
    /// as after an older backup has been restored, or if it is private to someone else.
    pub fn follower_position(&self, state: StateId, token: Token) -> Result<Snapshot> {
        if state > self.newest_state()? || self.state(state)?.token != token {
            let message =
                format!("it was made from a state {state} that this database does not have");
            return Err(Error::refused(message)
                .with_hint("the database has been restored from an older backup; start afresh from the present state"));
        }
        let snapshot = self.snapshot_of(state)?;
        if self.sees_version(snapshot.state().version)? {
            return Ok(snapshot);
        }
        // A version's head can be a state of a private parent that has since been deleted.
        for (version, _) in self.versions()? {
            if version.head == state && self.sees_version(version.id)? {
                return Ok(snapshot);
            }
        }
        Err(Error::not_found(format!("there is no state {state}")))
    }

    /// The state that an export was made from; none if it came from another database.
    pub fn origin(&self, origin: &Origin) -> Result<Option<Snapshot>> {
        let ours = self.store.catalog.recall(|tx| tx.database_token())? == origin.database;
        ours.then(|| self.follower_position(origin.state, origin.token)).transpose()
    }
}
