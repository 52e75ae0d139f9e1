//! Reads and durably creates the files of a store, wherever it lives.

mod bucket;
mod disk;
mod folder;
mod pages;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use tempfile::TempDir;
use uuid::Uuid;

pub use disk::Disk;
pub use folder::Folder;

use self::bucket::Bucket;
use self::disk::RealDisk;
use self::pages::Pages;
use crate::{Error, Result};

/// A file's name within the store, and its size.
pub type Listed = (String, u64);

/// Where files live. An operation that fails may have taken effect.
#[async_trait]
pub trait Backend: Send + Sync {
    async fn read(&self, name: &str) -> io::Result<Bytes>;

    /// A range that passes the end of the file comes back short.
    async fn read_ranges(&self, name: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>>;

    /// The files at any depth of a folder whose full names sort after `after`, in any order.
    async fn list(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>>;

    /// Creates a file atomically and durably, or returns false if the name is taken.
    async fn create(&self, name: &str, bytes: Bytes) -> io::Result<bool>;

    /// Makes durable a file that another writer may still be creating.
    async fn settle(&self, name: &str) -> io::Result<()>;

    /// Succeeds if there is no such file.
    async fn delete(&self, name: &str) -> io::Result<()>;

    fn clock(&self) -> &dyn Clock;
}

/// Time and chance, which a simulation replaces.
pub trait Clock: Send + Sync {
    /// Nanoseconds since 1970.
    fn now(&self) -> i64;

    fn random(&self) -> u128;

    /// Unique, and starts with the time: a version 7 UUID.
    fn new_id(&self) -> Uuid {
        let [_, _, _, _, _, _, random @ ..] = self.random().to_be_bytes();
        uuid::Builder::from_unix_timestamp_millis((self.now() / 1_000_000) as u64, &random)
            .into_uuid()
    }
}

struct WallClock;

impl Clock for WallClock {
    fn now(&self) -> i64 {
        let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        elapsed.as_nanos() as i64
    }

    fn random(&self) -> u128 {
        Uuid::new_v4().as_u128()
    }
}

/// When the last dated id in a file's name was made, in nanoseconds. `None` for a file that is not ours.
pub(crate) fn birth(name: &str) -> Option<i64> {
    let words = name.rsplit(|letter: char| !letter.is_ascii_alphanumeric());
    let mut ids = words.filter_map(|word| Uuid::try_parse(word).ok());
    let id = ids.find(|id| id.get_version_num() == 7)?;
    Some(((id.as_u128() >> 80) as i64).saturating_mul(1_000_000))
}

pub(crate) struct Objects {
    backend: Box<dyn Backend>,
    location: String,
    /// The same from any working folder.
    pub address: String,
    /// Set where each request is slow.
    pages: Option<Pages>,
    temporary: Option<TempDir>,
}

impl Objects {
    pub fn open(location: &str) -> Result<Self> {
        let unusable = |reason: &dyn ToString| Error::Location {
            location: location.to_owned(),
            reason: reason.to_string(),
        };
        match location.split_once("://") {
            Some(("s3", rest)) => Ok(Self {
                pages: Some(Pages::from_environment()?),
                ..Self::over(Bucket::connect(rest)?, location)
            }),
            Some((scheme, _)) => Err(unusable(&format!("{scheme}:// is not supported"))),
            None => match resolve(Path::new(location)).map_err(|e| unusable(&e))? {
                root if root.is_file() => Err(unusable(&"it is a file")),
                root => Ok(Self {
                    address: root.to_string_lossy().into_owned(),
                    ..Self::over(Folder::new(RealDisk { syncs: true }, root), location)
                }),
            },
        }
    }

    pub fn over(backend: impl Backend + 'static, location: &str) -> Self {
        Self {
            backend: Box::new(backend),
            location: location.trim_end_matches('/').to_owned(),
            address: location.to_owned(),
            pages: None,
            temporary: None,
        }
    }

    pub fn temporary() -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("tine-").tempdir().map_err(|e| Error::Io {
            verb: "create",
            file: "a temporary folder".into(),
            source: e.into(),
        })?;
        let backend = Folder::new(RealDisk { syncs: false }, folder.path().to_owned());
        let objects = Self::over(backend, &folder.path().to_string_lossy());
        Ok(Self {
            temporary: Some(folder),
            ..objects
        })
    }

    pub fn remove_if_temporary(&self) {
        if let Some(folder) = &self.temporary {
            let _ = std::fs::remove_dir_all(folder);
        }
    }

    pub fn is_temporary(&self) -> bool {
        self.temporary.is_some()
    }

    pub fn is_remote(&self) -> bool {
        self.pages.is_some()
    }

    /// Nanoseconds since 1970.
    pub fn now(&self) -> i64 {
        self.backend.clock().now()
    }

    /// Every file's name holds one, from which compaction tells a leftover from work in progress.
    pub fn new_id(&self) -> Uuid {
        self.backend.clock().new_id()
    }

    /// A file's name as the user would write it.
    pub fn locate(&self, name: &str) -> String {
        format!("{}/{name}", self.location)
    }

    pub fn damaged(&self, name: &str, reason: impl ToString) -> Error {
        Error::Damaged {
            file: self.locate(name),
            reason: reason.to_string(),
        }
    }

    fn missing(&self, name: &str) -> Error {
        Error::Missing {
            file: self.locate(name),
        }
    }

    fn failed(&self, verb: &'static str, name: &str, source: io::Error) -> Error {
        use io::ErrorKind::*;
        let file = self.locate(name);
        let help = match (source.kind(), verb) {
            (NotFound, "read") => return self.missing(name),
            (StorageFull | QuotaExceeded | FileTooLarge, _) => {
                "make room, as tine compact may, and try again"
            }
            (NotFound | PermissionDenied | ReadOnlyFilesystem, "write") => {
                "name a store that you may write with --store"
            }
            _ => {
                let source = source.into();
                return Error::Io { verb, file, source };
            }
        };
        Error::Unwritable { file, source, help }
    }

    /// Never from a cache.
    pub async fn read(&self, name: &str) -> Result<Option<Bytes>> {
        match self.backend.read(name).await {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failed("read", name, error)),
        }
    }

    /// Likewise, of a file that must be there.
    pub async fn require(&self, name: &str) -> Result<Bytes> {
        self.read(name).await?.ok_or_else(|| self.missing(name))
    }

    /// Reads ranges of a file whose name is never used again, or all of it given none.
    /// A cached copy that `verify` finds damaged is dropped, and the original read.
    pub async fn read_verified<T>(
        &self,
        name: &str,
        ranges: Option<&[Range<u64>]>,
        verify: impl Fn(Vec<Bytes>) -> Result<T>,
    ) -> Result<T> {
        let failed = |error| self.failed("read", name, error);
        if let Some(pages) = &self.pages {
            let file = pages.of(&*self.backend, &self.location, name);
            match verify(file.read(ranges).await.map_err(failed)?) {
                Err(Error::Damaged { .. }) => file.forget(ranges),
                verified => return verified,
            }
        }
        let pieces = match ranges {
            Some(ranges) => self.backend.read_ranges(name, ranges).await,
            None => self.backend.read(name).await.map(|whole| vec![whole]),
        };
        verify(pieces.map_err(failed)?)
    }

    /// The files at any depth of a folder whose full names sort after `after`, in order.
    pub async fn list(&self, folder: &str, after: &str) -> Result<Vec<Listed>> {
        let listed = self.backend.list(folder, after).await;
        let mut listed = listed.map_err(|error| self.failed("list", folder, error))?;
        listed.sort_unstable();
        Ok(listed)
    }

    /// Creates a file atomically and durably, or returns false if the name is taken.
    pub async fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        let created = self.backend.create(name, bytes).await;
        created.map_err(|error| self.failed("write", name, error))
    }

    pub async fn settle(&self, name: &str) -> Result<()> {
        let settled = self.backend.settle(name).await;
        settled.map_err(|error| self.failed("sync", name, error))
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        let deleted = self.backend.delete(name).await;
        deleted.map_err(|error| self.failed("delete", name, error))
    }

    /// Deletes a file that nothing refers to. If that fails, only space is lost.
    pub async fn discard(&self, name: &str) {
        let _ = self.backend.delete(name).await;
    }
}

/// An absolute path without `..`, for a folder that need not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

/// The part of `range` that `bytes` has.
pub fn clipped(bytes: &Bytes, range: &Range<u64>) -> Bytes {
    let within = |at: u64| at.min(bytes.len() as u64) as usize;
    bytes.slice(within(range.start)..within(range.end.max(range.start)))
}
