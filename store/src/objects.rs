//! Reads and durably creates the files of a store, wherever it lives.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path as LocalPath, PathBuf};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use tempfile::TempDir;

use crate::{Error, Result};

pub(crate) struct Objects {
    store: Box<dyn ObjectStore>,
    root: Path,
    location: String,
    /// Set where `object_store` would not sync what it writes.
    synced_folder: Option<PathBuf>,
    temporary: Option<TempDir>,
}

impl Objects {
    pub fn open(location: &str) -> Result<Self> {
        let unusable = |reason: &dyn ToString| Error::Location {
            location: location.to_owned(),
            reason: reason.to_string(),
        };
        let (store, root, synced_folder): (Box<dyn ObjectStore>, _, _) = match location
            .split_once("://")
        {
            Some(("s3", rest)) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
                let store = builder.build().map_err(|e| unusable(&e))?;
                let root = Path::parse(prefix).map_err(|e| unusable(&e))?;
                (Box::new(store), root, None)
            }
            Some((scheme, _)) => return Err(unusable(&format!("{scheme}:// is not supported"))),
            None => {
                let folder = resolve(LocalPath::new(location)).map_err(|e| unusable(&e))?;
                if folder.is_file() {
                    return Err(unusable(&"it is a file"));
                }
                let root = Path::from_absolute_path(&folder).map_err(|e| unusable(&e))?;
                let files = LocalFileSystem::new();
                (Box::new(files), root, Some(folder))
            }
        };
        Ok(Self {
            store,
            root,
            location: location.trim_end_matches('/').to_owned(),
            synced_folder,
            temporary: None,
        })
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
        let objects = Self::open(&folder.path().to_string_lossy())?;
        Ok(Self {
            synced_folder: None,
            temporary: Some(folder),
            ..objects
        })
    }

    pub fn remove_if_temporary(&self) {
        if let Some(folder) = &self.temporary {
            let _ = fs::remove_dir_all(folder);
        }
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

    fn failed(
        &self,
        verb: &'static str,
        name: &str,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Error {
        Error::Io {
            verb,
            file: self.locate(name),
            source: source.into(),
        }
    }

    fn path(&self, name: &str) -> Path {
        self.root
            .parts()
            .chain(name.split('/').map(Into::into))
            .collect()
    }

    pub async fn read(&self, name: &str) -> Result<Option<Bytes>> {
        let read = async { self.store.get(&self.path(name)).await?.bytes().await };
        match read.await {
            Ok(bytes) => Ok(Some(bytes)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed("read", name, error)),
        }
    }

    pub async fn read_ranges(&self, name: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let read = self.store.get_ranges(&self.path(name), ranges).await;
        read.map_err(|error| match error {
            object_store::Error::NotFound { .. } => self.damaged(name, "it is missing"),
            error => self.failed("read", name, error),
        })
    }

    /// The names in a folder that sort after `after`.
    pub async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>> {
        let offset = self.path(&format!("{folder}/{after}"));
        self.store
            .list_with_offset(Some(&self.path(folder)), &offset)
            .map_ok(|file| file.location.filename().unwrap_or_default().to_owned())
            .try_collect()
            .await
            .map_err(|error| self.failed("list", folder, error))
    }

    /// Creates a file atomically and durably, or returns false if the name is taken.
    pub async fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        if let Some(folder) = &self.synced_folder {
            let path = folder.join(name);
            let create = tokio::task::spawn_blocking(move || create_synced(&path, &bytes));
            let created = create.await.map_err(io::Error::other).flatten();
            return created.map_err(|error| self.failed("write", name, error));
        }
        let path = self.path(name);
        match self
            .store
            .put_opts(&path, bytes.into(), PutMode::Create.into())
            .await
        {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(self.failed("write", name, error)),
        }
    }

    /// Deletes a file that nothing refers to. If that fails, only space is lost.
    pub async fn discard(&self, name: &str) {
        let _ = self.store.delete(&self.path(name)).await;
        if let Some(folder) = &self.synced_folder
            && let Some((feed_folder, _)) = name.rsplit_once('/')
            && feed_folder.contains('=')
        {
            let _ = fs::remove_dir(folder.join(feed_folder));
        }
    }
}

/// An absolute path without `..`, for a folder that need not exist yet.
fn resolve(path: &LocalPath) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

/// The contents are synced before the name appears, so a crash leaves no empty file.
fn create_synced(path: &LocalPath, bytes: &[u8]) -> io::Result<bool> {
    let folder = path.parent().unwrap_or(path);
    create_folder_synced(folder)?;
    let mut staged = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    staged.as_file_mut().write_all(bytes)?;
    staged.as_file().sync_all()?;
    match staged.persist_noclobber(path) {
        Ok(_) => sync_folder(folder).map(|()| true),
        Err(refused) if refused.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(refused) => Err(refused.error),
    }
}

fn create_folder_synced(folder: &LocalPath) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else {
        return Ok(());
    };
    create_folder_synced(parent)?;
    fs::create_dir_all(folder)?;
    sync_folder(parent)
}

fn sync_folder(folder: &LocalPath) -> io::Result<()> {
    // Windows cannot open a folder, and journals its entries itself.
    if cfg!(unix) {
        File::open(folder)?.sync_all()
    } else {
        Ok(())
    }
}
