//! An Ed-Fi server, as a client reads it.

use std::collections::HashSet;

use geostrata_model::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::Value as Json;
use twox_hash::XxHash3_128;
use url::Url;

use super::PullOptions;
use super::http::{Answer, Http, address};
use crate::definition::Definition;
use crate::document::Members;
use crate::import::definitions;
use crate::{Address, POSITION_HEADER};

pub(super) type Parameters = Vec<(String, String)>;

/// How many pages in a row may be the same before the server is taken to ignore paging.
const MOST_REPEATS: usize = 10;

pub(super) struct Source<'a> {
    /// The root, without a slash at the end.
    pub url: String,
    pub options: &'a PullOptions,
    http: Http<'a>,
    data: Url,
    changes: Url,
    metadata: Url,
}

/// The change versions that a server has.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Versions {
    #[serde(alias = "oldestChangeVersion", alias = "OldestChangeVersion")]
    pub oldest: u64,
    #[serde(alias = "newestChangeVersion", alias = "NewestChangeVersion")]
    pub newest: u64,
    /// Only a server that answers each window as of its end gives one.
    #[serde(skip)]
    pub position: Option<String>,
    /// Whether the server has change queries turned off, so that it can only be read whole.
    #[serde(skip)]
    pub are_off: bool,
}

/// Tells a document or an event from every other one, and from itself before a change.
fn mark(document: &Members<'_>) -> u128 {
    let parts = ["id", "_etag", "changeVersion"].map(|name| document.get(name).map(|it| it.get()));
    XxHash3_128::oneshot(format!("{parts:?}").as_bytes())
}

fn below(root: &Url, path: &str) -> Url {
    let mut url = root.clone();
    url.set_path(&format!("{}{path}", root.path().trim_end_matches('/')));
    url
}

impl<'a> Source<'a> {
    pub fn connect(url: &str, options: &'a PullOptions) -> Result<Self> {
        let root = address(url, options)?;
        if root.query().or(root.fragment()).is_some() {
            return Err(Error::invalid("the server's address may not have a query"));
        }
        let mut http = Http::new(&root, options);
        let answer = http.get(&root, None)?;
        let discovery: Json = answer.json()?;
        let urls = discovery["urls"].as_object().ok_or_else(|| answer.unexpected())?;
        let url = |name: &str, usual: &str| match urls.get(name).and_then(Json::as_str) {
            Some(url) => address(url, options),
            None => Ok(below(&root, usual)),
        };
        http.sign_in(url("oauth", "/oauth/token")?)?;
        let data = url("dataManagementApi", "/data/v3")?;
        // A server with a database for each school year has the year at the end of both paths.
        let year = data.path().split_once("/data/v3").map_or("", |(_, year)| year);
        let changes = url("changeQueries", &format!("/changeQueries/v1{year}"))?;
        Ok(Self {
            url: root.as_str().trim_end_matches('/').to_owned(),
            options,
            http,
            data,
            changes,
            metadata: url("openApiMetadata", "/metadata")?,
        })
    }

    /// Fails if the server never was at `position`.
    pub fn available(&self, position: Option<&str>) -> Result<Versions> {
        let url = below(&self.changes, "/availableChangeVersions");
        let answer = match self.http.get(&url, position.map(|it| (POSITION_HEADER, it))) {
            Err(error) if position.is_none() && error.kind() == ErrorKind::NotFound => {
                return Ok(Versions { are_off: true, ..Versions::default() });
            }
            answer => answer?,
        };
        Ok(Versions {
            position: answer.header(POSITION_HEADER).map(str::to_owned),
            ..answer.json()?
        })
    }

    pub fn definitions(&self, notices: &mut Vec<String>) -> Result<Vec<Definition>> {
        let mut all = Vec::new();
        for entry in self.http.get(&self.metadata, None)?.json::<Vec<Json>>()? {
            let name = entry["name"].as_str().unwrap_or_default().to_lowercase();
            if name == "descriptors" || name == "resources" {
                let url = address(entry["endpointUri"].as_str().unwrap_or_default(), self.options)?;
                all.extend(definitions(&self.http.get(&url, None)?.json()?, notices)?);
            }
        }
        Ok(all)
    }

    /// One page below a resource: `route` is empty, `/deletes` or `/keyChanges`.
    pub fn page(
        &self,
        (resource, route): (&Address, &str),
        parameters: &Parameters,
        paging: &[(&str, &str)],
    ) -> Result<Answer> {
        let mut url = below(&self.data, &format!("{resource}{route}"));
        url.query_pairs_mut().extend_pairs(parameters).extend_pairs(paging);
        self.http.get(&url, None)
    }

    pub fn may_read(&self, resource: &Address) -> Result<bool> {
        match self.page((resource, ""), &Vec::new(), &[("limit", "1")]) {
            Err(error) if error.kind() == ErrorKind::Forbidden => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    /// Hands over everything that some parameters select, some of it perhaps twice. What is
    /// written meanwhile may be missed, and nothing else is.
    pub fn each(
        &self,
        place: (&Address, &str),
        parameters: &Parameters,
        mut take: impl FnMut(&Members<'_>) -> Result<()>,
    ) -> Result<()> {
        let size = self.options.page_size.max(2);
        let limit = size.to_string();
        let mut read = |paging: &[(&str, &str)]| {
            let answer = self.page(place, parameters, paging)?;
            let documents: Vec<Members<'_>> = answer.json()?;
            documents.iter().try_for_each(&mut take)?;
            let next = answer.header("next-page-token").filter(|_| !documents.is_empty());
            Ok::<_, Error>((Vec::from_iter(documents.iter().map(mark)), next.map(str::to_owned)))
        };
        let stuck = || Error::invalid("the server gives the same page over and over");
        let (mut page, mut next) = read(&[("limit", &limit)])?;
        if next.is_some() && place.1.is_empty() {
            while let Some(token) = next {
                (_, next) = read(&[("pageToken", &token), ("pageSize", &limit)])?;
                if next.as_ref() == Some(&token) {
                    return Err(stuck());
                }
            }
            return Ok(());
        }
        // Every insert and delete shifts the rows after it. So each page is asked to begin with the
        // last row of the one before. If it begins with a row that has not been seen, others may
        // have slipped past, and the reading steps back. A short page is not the end, since some
        // servers give less than they were asked for.
        let (mut offset, mut seen, mut repeats) = (0_usize, HashSet::new(), 0);
        loop {
            if offset > 0 && !page.first().is_some_and(|first| seen.contains(first)) {
                offset = offset.saturating_sub(size - 1);
            } else if page.len() > 1 {
                offset += page.len() - 1;
                seen.extend(page.iter().copied());
            } else {
                return Ok(());
            }
            let (following, _) = read(&[("offset", &offset.to_string()), ("limit", &limit)])?;
            repeats = if following == page && !page.is_empty() { repeats + 1 } else { 0 };
            if repeats > MOST_REPEATS {
                return Err(stuck());
            }
            page = following;
        }
    }
}
