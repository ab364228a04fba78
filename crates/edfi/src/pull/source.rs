//! An Ed-Fi server, as a client reads it.

use geostrata_model::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::Value as Json;
use url::Url;

use super::PullOptions;
use super::http::{Answer, Http, address};
use crate::definition::Definition;
use crate::document::Members;
use crate::import::definitions;
use crate::{Address, POSITION_HEADER};

pub(super) type Parameters = Vec<(String, String)>;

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
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Versions {
    #[serde(alias = "oldestChangeVersion", alias = "OldestChangeVersion")]
    pub oldest: u64,
    #[serde(alias = "newestChangeVersion", alias = "NewestChangeVersion")]
    pub newest: u64,
    /// Only a server that answers each window as of its end gives one.
    #[serde(skip)]
    pub position: Option<String>,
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
        let url = |name: &str, usual| match urls.get(name).and_then(Json::as_str) {
            Some(url) => address(url, options),
            None => Ok(below(&root, usual)),
        };
        http.sign_in(url("oauth", "/oauth/token")?)?;
        Ok(Self {
            url: root.as_str().trim_end_matches('/').to_owned(),
            options,
            http,
            data: url("dataManagementApi", "/data/v3")?,
            changes: url("changeQueries", "/changeQueries/v1")?,
            metadata: url("openApiMetadata", "/metadata")?,
        })
    }

    /// Fails if the server never was at `position`.
    pub fn available(&self, position: Option<&str>) -> Result<Versions> {
        let url = below(&self.changes, "/availableChangeVersions");
        let answer = self.http.get(&url, position.map(|position| (POSITION_HEADER, position)))?;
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

    /// Hands over everything that some parameters select, some of it perhaps twice.
    pub fn each(
        &self,
        place: (&Address, &str),
        parameters: &Parameters,
        mut take: impl FnMut(&Members<'_>) -> Result<()>,
    ) -> Result<()> {
        let size = self.options.page_size;
        let limit = size.to_string();
        let mut read = |paging: &[(&str, &str)]| {
            let answer = self.page(place, parameters, paging)?;
            let documents: Vec<Members<'_>> = answer.json()?;
            documents.iter().try_for_each(&mut take)?;
            let next = answer.header("next-page-token").filter(|_| !documents.is_empty());
            Ok::<_, Error>((documents.len(), next.map(str::to_owned)))
        };
        let (first, mut next) = read(&[("limit", &limit)])?;
        if next.is_some() && place.1.is_empty() {
            while let Some(token) = next {
                (_, next) = read(&[("pageToken", &token), ("pageSize", &limit)])?;
                if next.as_ref() == Some(&token) {
                    return Err(Error::invalid("the server gives the same page over and over"));
                }
            }
            return Ok(());
        }
        if first == 0 {
            return Ok(());
        }
        let counted = self.page(place, parameters, &[("limit", "1"), ("totalCount", "true")])?;
        let total = counted.header("total-count").and_then(|total| total.parse::<usize>().ok());
        let total = total.ok_or_else(|| counted.unexpected())?;
        if first < size && total <= first {
            return Ok(());
        }
        // A row that changes meanwhile leaves the window, and those after it move down. From the
        // last page to the first, that repeats rows where the other way would skip them. The step
        // is what the first page held, since some servers give less than they were asked for.
        let limit = first.to_string();
        for offset in (0..total).step_by(first).rev() {
            read(&[("offset", &offset.to_string()), ("limit", &limit)])?;
        }
        Ok(())
    }
}
