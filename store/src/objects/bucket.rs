//! A store in an S3 bucket.

use std::io;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::future::try_join_all;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, RetryConfig};

use super::{Backend, Clock, Listed, WallClock};
use crate::{Error, Result};

/// With the client's backoff, an endpoint that is down is an error after some seconds.
const MOST_RETRIES: usize = 6;

pub(super) struct Bucket {
    store: Box<dyn ObjectStore>,
    root: Path,
}

impl Bucket {
    /// `place` is `BUCKET/PREFIX`. The rest comes from the usual `AWS_…` variables.
    pub(super) fn connect(place: &str) -> Result<Self> {
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let unusable = |reason: &dyn ToString| Error::Location {
            location: format!("s3://{place}"),
            reason: reason.to_string(),
        };
        if bucket.is_empty() {
            return Err(unusable(&"it names no bucket"));
        }
        let retry = RetryConfig {
            max_retries: MOST_RETRIES,
            retry_timeout: Duration::from_secs(60),
            ..RetryConfig::default()
        };
        let mut builder = (AmazonS3Builder::from_env().with_bucket_name(bucket)).with_retry(retry);
        let may_ask_instance = std::env::var("AWS_EC2_METADATA_DISABLED");
        if !has_credentials(&builder) && !may_ask_instance.is_ok_and(|said| said == "false") {
            return Err(Error::Setting {
                problem: format!("there are no credentials for s3://{place}"),
                help: "set $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY; or, for the role of \
                    an EC2 instance, AWS_EC2_METADATA_DISABLED=false",
            });
        }
        let endpoint = [Key::S3Endpoint, Key::Endpoint];
        let endpoint = endpoint.iter().find_map(|it| builder.get_config_value(it));
        match endpoint.as_ref().map(|url| url.split_once("://")) {
            None | Some(Some(("https", _))) => {}
            Some(Some(("http", host))) if is_loopback(host) => {
                builder = builder.with_allow_http(true);
            }
            Some(Some(("http", _))) if std::env::var_os("AWS_ALLOW_HTTP").is_some() => {}
            Some(_) => {
                return Err(Error::Setting {
                    problem: format!(
                        "the S3 endpoint {} is not https://",
                        endpoint.unwrap_or_default()
                    ),
                    help: "give an https:// URL, or an http:// one with AWS_ALLOW_HTTP=true",
                });
            }
        }
        Ok(Self {
            store: Box::new(builder.build().map_err(|e| unusable(&e))?),
            root: Path::parse(prefix).map_err(|e| unusable(&e))?,
        })
    }

    fn path(&self, name: &str) -> Path {
        let parts = name.split('/').map(Into::into);
        self.root.parts().chain(parts).collect()
    }

    async fn read_range(&self, path: &Path, range: Range<u64>) -> io::Result<Bytes> {
        match self.store.get_range(path, range.clone()).await {
            // S3 refuses a range that starts past the end.
            Err(refusal @ object_store::Error::Generic { .. })
                if refusal.to_string().contains("416") =>
            {
                match self.store.head(path).await.map_err(plain)?.size <= range.start {
                    true => Ok(Bytes::new()),
                    false => Err(plain(refusal)),
                }
            }
            read => read.map_err(plain),
        }
    }
}

/// Without any, the client would ask the address of EC2's metadata service, wherever it runs.
fn has_credentials(builder: &AmazonS3Builder) -> bool {
    let has = |key| builder.get_config_value(&key).is_some();
    has(Key::AccessKeyId)
        || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn))
        || has(Key::ContainerCredentialsRelativeUri)
        || (has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile))
}

fn is_loopback(authority: &str) -> bool {
    let authority = authority.trim_end_matches('/');
    let port = authority.strip_prefix("localhost:");
    port.is_some_and(|port| port.parse::<u16>().is_ok())
        || (authority.parse()).is_ok_and(|address: std::net::SocketAddr| address.ip().is_loopback())
}

/// The server's own words if it answered, else the root cause, without the client's wrappings.
fn plain(error: object_store::Error) -> io::Error {
    let text = error.to_string();
    let element = |tag: &str| {
        let (_, rest) = text.split_once(&format!("<{tag}>"))?;
        rest.split('<').next()
    };
    let kind = match (&error, element("Code")) {
        (_, Some("NoSuchBucket")) => io::ErrorKind::Other,
        (_, Some("XMinioStorageFull")) => io::ErrorKind::StorageFull,
        (object_store::Error::NotFound { .. }, _) => io::ErrorKind::NotFound,
        _ => io::ErrorKind::Other,
    };
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    let said = match (element("Message"), element("Code")) {
        (Some(message), Some(code)) => format!("{message} ({code})"),
        _ => format!("S3: {}", causes.last().unwrap_or(&error)),
    };
    io::Error::new(kind, said)
}

#[async_trait]
impl Backend for Bucket {
    async fn read(&self, name: &str) -> io::Result<Bytes> {
        let read = async { self.store.get(&self.path(name)).await?.bytes().await };
        read.await.map_err(plain)
    }

    async fn read_ranges(&self, name: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let path = self.path(name);
        try_join_all(ranges.iter().map(|it| self.read_range(&path, it.clone()))).await
    }

    async fn list(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        let files = match after {
            "" => self.store.list(Some(&self.path(folder))),
            _ => (self.store).list_with_offset(Some(&self.path(folder)), &self.path(after)),
        };
        let root = self.root.as_ref().len();
        let named = files.map_ok(|file| {
            let name = file.location.as_ref()[root..].trim_start_matches('/');
            (name.to_owned(), file.size)
        });
        named.try_collect().await.map_err(plain)
    }

    async fn create(&self, name: &str, bytes: Bytes) -> io::Result<bool> {
        let path = self.path(name);
        for _ in 0..=MOST_RETRIES {
            let put = (self.store).put_opts(&path, bytes.clone().into(), PutMode::Create.into());
            match put.await {
                Err(object_store::Error::AlreadyExists { .. }) => {}
                put => return put.map(|_| true).map_err(plain),
            }
            // S3 also refuses a put that meets another in flight, which may yet fail.
            match self.store.head(&path).await {
                Err(object_store::Error::NotFound { .. }) => {}
                found => return found.map(|_| false).map_err(plain),
            }
        }
        Err(io::Error::other("other writes of it keep conflicting"))
    }

    async fn settle(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    async fn delete(&self, name: &str) -> io::Result<()> {
        match self.store.delete(&self.path(name)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => deleted.map_err(plain),
        }
    }

    fn clock(&self) -> &dyn Clock {
        &WallClock
    }
}
