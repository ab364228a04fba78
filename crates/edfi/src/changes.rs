//! `/deletes` and `/keyChanges`.

use geostrata_core::{RowId, Window};
use geostrata_model::convert::quote;
use geostrata_model::{Error, Result, StateId, Value};

use crate::api::start_again;
use crate::query::Query;
use crate::resource::Resource;
use crate::{Address, Api, Listing};

/// About how many bytes a remembered key holds.
const KEY_BYTES: u64 = 200;

/// A delete or a key change, with `N` keys.
struct Event<const N: usize> {
    id: RowId,
    state: StateId,
    keys: [Vec<Value>; N],
}

impl Api<'_> {
    /// A page of the rows that a window deleted.
    pub fn deletes(&self, address: &Address, parameters: &[(String, String)]) -> Result<Listing> {
        self.events(address, parameters, ["keyValues"], |window| {
            let all = window.deleted()?.into_iter();
            Ok(all.map(|row| Event { id: row.id, state: row.state, keys: [row.key] }).collect())
        })
        .map_err(start_again)
    }

    /// A page of the rows that took another key in a window.
    pub fn key_changes(
        &self,
        address: &Address,
        parameters: &[(String, String)],
    ) -> Result<Listing> {
        self.events(address, parameters, ["oldKeyValues", "newKeyValues"], |window| {
            let all = window.key_changes()?.into_iter();
            Ok(all.map(|r| Event { id: r.id, state: r.state, keys: [r.old, r.new] }).collect())
        })
        .map_err(start_again)
    }

    fn events<const N: usize>(
        &self,
        address: &Address,
        parameters: &[(String, String)],
        labels: [&str; N],
        find: impl FnOnce(&Window) -> Result<Vec<Event<N>>>,
    ) -> Result<Listing> {
        let query = Query::parse(parameters, self.settings)?;
        let stray = (query.filters.first().map(|(name, _)| *name))
            .or(query.id.map(|_| "id"))
            .or(query.token.as_ref().map(|_| "pageToken"));
        if let Some(name) = stray {
            return Err(Error::invalid(format!("{} is not a parameter here", quote(name)))
                .with_hint("deletes and key changes take a window, offset, limit and totalCount"));
        }
        let Some(target) = self.target(address, &query)? else { return Ok(Listing::empty(&query)) };
        // What a window without a start lists depends on how much history there is.
        let (horizon, _) = self.session.change_versions()?;
        let events = self.session.remember(format!("{} {horizon}", target.name()), || {
            let events = find(&target.end.window(&target.table.name, target.after)?)?;
            let bytes = (events.len() * N) as u64 * KEY_BYTES;
            Ok((events, bytes))
        })?;
        let (resource, mut json) = (Resource::load(self.session, &target.table)?, "[".to_owned());
        let page = events.iter().skip(query.offset.try_into().unwrap_or(usize::MAX));
        for (index, Event { id, state, keys }) in page.take(query.limit).enumerate() {
            let comma = if index == 0 { "" } else { "," };
            json += &format!("{comma}{{\"id\":\"{id}\",\"changeVersion\":{state}");
            for (label, key) in labels.iter().zip(keys) {
                json.extend([",\"", label, "\":"]);
                resource.write_key(key, &mut json)?;
            }
            json.push('}');
        }
        json.push(']');
        Ok(Listing { json, total: query.count.then_some(events.len() as u64), next: None })
    }
}
