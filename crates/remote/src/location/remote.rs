//! A bucket or a web server, behind calls that block.

use std::io::{Read, Seek};
use std::ops::Range;
use std::path::{Path as Name, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use geostrata_model::{Error, ErrorKind, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, BackoffConfig, ClientConfigKey, ClientOptions, Error as Failure,
    GetOptions, HeaderMap, HeaderValue, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
    RetryConfig, UpdateVersion, WriteMultipart,
};
use tokio::sync::Semaphore;
use url::Url;

use super::{Access, Document, Files, Partial, require_size};
use crate::wait::wait;

/// A larger file goes up in parts of at least this size, a few at a time.
const PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;

/// Bounds the ranges that the whole process waits for, and with them its connections.
static RANGES: Semaphore = Semaphore::const_new(RANGES_AT_ONCE);
const RANGES_AT_ONCE: usize = 128;

/// The type of segments, and of the parts of any upload. Left to guess, SeaweedFS stores some of
/// them compressed, and then unpacks megabytes for each range that is read.
const OPAQUE: &str = "application/vnd.geostrata";

/// How long one request may take, unless `AWS_TIMEOUT` says otherwise.
const TIMEOUT: &str = "120s";

/// The variables that say whose requests they are.
const CREDENTIALS: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
];

pub(super) struct Remote {
    store: Box<dyn ObjectStore>,
    prefix: Path,
    address: String,
    can_list: bool,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn timeout() -> String {
    variable("AWS_TIMEOUT").unwrap_or_else(|| TIMEOUT.to_owned())
}

fn retries() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(5), ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: 6, retry_timeout: Duration::from_secs(600) }
}

fn from_environment(access: Access) -> AmazonS3Builder {
    let builder = AmazonS3Builder::from_env();
    if access != Access::Signed {
        return builder;
    }
    let mut headers = HeaderMap::new();
    headers.insert("content-type", HeaderValue::from_static(OPAQUE));
    // These options replace the ones that were read from the environment.
    let options = std::env::vars_os().filter_map(|(name, value)| {
        match name.to_str().filter(|it| it.starts_with("AWS_"))?.to_lowercase().parse() {
            Ok(AmazonS3ConfigKey::Client(key)) => Some((key, value.into_string().ok()?)),
            _ => None,
        }
    });
    let start = ClientOptions::new().with_default_headers(headers);
    builder.with_client_options(options.fold(start, |all, (key, it)| all.with_config(key, it)))
}

fn unable(
    action: &str,
    address: &str,
    cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {action} it"))
        .in_file(Name::new(address))
        .because(cause)
}

impl Remote {
    pub fn bucket(url: &Url, access: Access) -> Result<Self> {
        let client = AmazonS3ConfigKey::Client;
        // Plain HTTP is only ever used for an endpoint that the user spelled that way.
        let mut builder = from_environment(access)
            .with_bucket_name(url.host_str().unwrap_or_default())
            .with_allow_http(true)
            .with_config(client(ClientConfigKey::Timeout), timeout())
            .with_retry(retries());
        let nobody = CREDENTIALS.iter().all(|name| variable(name).is_none());
        if access == Access::Anonymous || access == Access::Either && nobody {
            builder = builder.with_skip_signature(true);
        }
        Self::new(url, builder.build(), true)
    }

    pub fn web(url: &Url) -> Result<Self> {
        let builder = HttpBuilder::new()
            .with_url(url.origin().ascii_serialization())
            .with_config(ClientConfigKey::AllowHttp, (url.scheme() == "http").to_string())
            .with_config(ClientConfigKey::Timeout, timeout())
            .with_retry(retries());
        Self::new(url, builder.build(), false)
    }

    fn new(url: &Url, store: Result<impl ObjectStore, Failure>, can_list: bool) -> Result<Self> {
        let has_login = !url.username().is_empty() || url.password().is_some();
        if !url.has_host() || has_login || url.query().is_some() || url.fragment().is_some() {
            return Err(Error::invalid(
                "the URL must have a host or bucket and a path, and no more",
            )
            .with_hint("credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
        }
        let wrong = |cause: Failure| {
            let error = Error::invalid("cannot use it").in_file(Name::new(url.as_str()));
            error.because(cause).with_hint("check the URL and the AWS_ variables")
        };
        let prefix = Path::from_url_path(url.path()).map_err(|cause| wrong(cause.into()))?;
        let address = match can_list {
            true => format!("s3://{}/{prefix}", url.host_str().unwrap_or_default()),
            false => url.to_string(),
        };
        let address = address.trim_end_matches('/').to_owned();
        Ok(Self { store: Box::new(store.map_err(wrong)?), prefix, address, can_list })
    }

    fn key(&self, name: &str) -> Result<Path> {
        Path::parse(format!("{}/{name}", self.prefix)).map_err(|cause| {
            Error::invalid("it is not a valid name").in_file(&self.path(name)).because(cause)
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.address).into()
    }

    /// Waiting may cure an error of kind `Io`, but not a refusal.
    fn failed(&self, action: &str, name: &str, cause: Failure) -> Error {
        let path = self.path(name);
        let (kind, hint) = match cause {
            Failure::PermissionDenied { .. } if action == "read" => (
                ErrorKind::Refused,
                "it may not exist: a bucket answers 403 for a missing object unless s3:ListBucket is allowed. Check the URL, that permission, and AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ),
            Failure::PermissionDenied { .. } | Failure::Unauthenticated { .. } => (
                ErrorKind::Refused,
                "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what they allow",
            ),
            Failure::NotFound { .. } => (ErrorKind::NotFound, "check that the bucket exists"),
            _ if self.can_list => {
                (ErrorKind::Io, "check the bucket's name, AWS_REGION and AWS_ENDPOINT_URL")
            }
            _ => (ErrorKind::Io, "check the URL, and that the server answers range requests"),
        };
        // Its message already repeats those of its causes.
        let error = Error::new(kind, format!("cannot {action} it")).because(cause.to_string());
        error.in_file(&path).with_hint(hint)
    }

    fn send(&self, name: &str, bytes: Bytes, mode: PutMode) -> Result<Option<Document>> {
        let options = PutOptions { mode, attributes: attributes(name), ..PutOptions::default() };
        let key = self.key(name)?;
        match wait(self.store.put_opts(&key, bytes.clone().into(), options)) {
            Ok(put) => Ok(Some(Document { bytes, tag: put.e_tag })),
            Err(Failure::Precondition { .. } | Failure::AlreadyExists { .. }) => Ok(None),
            Err(cause) => Err(self.failed("write", name, cause)),
        }
    }
}

/// A data file never changes, and the others must not be served from a cache.
fn attributes(name: &str) -> Attributes {
    let (kind, caching) = match name.rsplit('.').next() {
        Some("parquet") => ("application/vnd.apache.parquet", "max-age=31536000, immutable"),
        Some("seg" | "val") => (OPAQUE, "max-age=31536000, immutable"),
        Some("json") => ("application/json", "no-cache"),
        _ => ("text/markdown; charset=utf-8", "no-cache"),
    };
    Attributes::from_iter([(Attribute::ContentType, kind), (Attribute::CacheControl, caching)])
}

fn if_found<T>(outcome: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match outcome {
        Err(Failure::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

impl Files for Remote {
    fn address(&self) -> &str {
        &self.address
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn size(&self, name: &str) -> Result<Option<u64>> {
        let found = if_found(wait(self.store.head(&self.key(name)?)));
        Ok(found.map_err(|cause| self.failed("read", name, cause))?.map(|file| file.size))
    }

    fn list(&self) -> Result<Option<Vec<(String, u64)>>> {
        if !self.can_list {
            return Ok(None);
        }
        let listed = wait(self.store.list_with_delimiter(Some(&self.prefix)));
        let files = listed.map_err(|cause| self.failed("list", "", cause))?.objects.into_iter();
        Ok(Some(
            files
                .filter_map(|file| Some((file.location.filename()?.to_owned(), file.size)))
                .collect(),
        ))
    }

    fn get(&self, name: &str) -> Result<Option<Document>> {
        let key = self.key(name)?;
        let found = wait(async {
            let found = self.store.get(&key).await?;
            Ok(Document { tag: found.meta.e_tag.clone(), bytes: found.bytes().await? })
        });
        if_found(found).map_err(|cause| self.failed("read", name, cause))
    }

    fn fetch(&self, name: &str, size: u64, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (key, path) = (self.key(name)?, self.path(name));
        let fetch = async |range: &Range<u64>| {
            let _turn = RANGES.acquire().await;
            let range = (*range != (0..size)).then(|| range.clone().into());
            let found =
                self.store.get_opts(&key, GetOptions { range, ..GetOptions::default() }).await?;
            Ok::<_, Failure>((found.meta.size, found.bytes().await?))
        };
        let found = match wait(try_join_all(ranges.iter().map(fetch))) {
            Ok(found) => found,
            Err(cause) => {
                // A file that has been cut short shows only as a range that cannot be had.
                self.size(name).map_or(Ok(()), |found| require_size(&path, found, size))?;
                return Err(self.failed("read", name, cause));
            }
        };
        let checked = |(range, (whole, bytes)): (&Range<u64>, (u64, Bytes))| {
            require_size(&path, Some(whole), size)?;
            if bytes.len() as u64 != range.end - range.start {
                return Err(unable("read", &path.to_string_lossy(), "the server sent other bytes"));
            }
            Ok(bytes)
        };
        ranges.iter().zip(found).map(checked).collect()
    }

    fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.send(name, bytes, PutMode::Overwrite).map(drop)
    }

    fn replace(&self, name: &str, old: Option<&Document>, new: Bytes) -> Result<Option<Document>> {
        let same = |old: &Document| UpdateVersion { e_tag: old.tag.clone(), version: None };
        match self.send(
            name,
            new.clone(),
            old.map(same).map_or(PutMode::Create, PutMode::Update),
        )? {
            // A request that was repeated, since its answer was lost, is refused by its own work.
            None => Ok(self.get(name)?.filter(|found| found.bytes == new)),
            written => Ok(written),
        }
    }

    fn start(&self) -> Result<Partial> {
        let failed = |cause| Error::io("write in", &std::env::temp_dir(), cause);
        Ok(Partial { file: tempfile::tempfile().map_err(failed)?, path: None })
    }

    fn finish(&self, Partial { mut file, .. }: Partial, name: &str) -> Result<()> {
        let unreadable = |cause| Error::io("read a temporary copy of", &self.path(name), cause);
        let size =
            file.metadata().and_then(|it| file.rewind().map(|()| it.len())).map_err(unreadable)?;
        self.put_from(name, &mut file, size)
    }

    fn put_from(&self, name: &str, content: &mut dyn Read, size: u64) -> Result<()> {
        let unreadable = |cause| Error::io("read the content for", &self.path(name), cause);
        let part_bytes = PART_BYTES.max(size.div_ceil(MOST_PARTS));
        let mut next = || {
            let mut bytes = Vec::with_capacity(part_bytes.min(size) as usize);
            (&mut *content).take(part_bytes).read_to_end(&mut bytes).map_err(unreadable)?;
            Result::<Bytes>::Ok(bytes.into())
        };
        if size <= part_bytes {
            return self.put(name, next()?);
        }
        let (key, failed) = (self.key(name)?, |cause| self.failed("write", name, cause));
        wait(async {
            let upload = self.store.put_multipart_opts(&key, attributes(name).into()).await;
            let mut upload =
                WriteMultipart::new_with_chunk_size(upload.map_err(failed)?, part_bytes as usize);
            let sent = async {
                for _ in 0..size.div_ceil(part_bytes) {
                    upload.wait_for_capacity(PARTS_AT_ONCE).await.map_err(failed)?;
                    upload.put(next()?);
                }
                upload.wait_for_capacity(0).await.map_err(failed)
            };
            match sent.await {
                Ok(()) => upload.finish().await.map(drop).map_err(failed),
                Err(error) => {
                    // The first error is the one to report.
                    let _ = upload.abort().await;
                    Err(error)
                }
            }
        })
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        let keys = names.iter().map(|name| self.key(name)).collect::<Result<Vec<_>>>()?;
        let deleted = wait(async {
            let deleted = self.store.delete_stream(stream::iter(keys).map(Ok).boxed());
            deleted.map(if_found).try_collect::<Vec<_>>().await
        });
        deleted.map(drop).map_err(|cause| self.failed("delete files in", "", cause))
    }

    fn sweep(&self) -> Result<()> {
        Ok(())
    }
}
