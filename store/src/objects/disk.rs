//! The few calls of a file system that a store makes, so that a simulation can stand in for them.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;

use super::{Clock, WallClock};

/// Nothing is durable until it is synced: a file's contents by [`Self::sync_file`], and its name
/// by [`Self::sync_folder`] of the folder that holds it.
#[async_trait]
pub trait Disk: Send + Sync {
    type File: Send;

    async fn read(&self, path: PathBuf) -> io::Result<Bytes>;
    async fn read_ranges(&self, path: PathBuf, ranges: Vec<Range<u64>>) -> io::Result<Vec<Bytes>>;
    /// The names that do not sort before `from`, each with its size unless it is a folder.
    async fn entries(&self, folder: &Path, from: &str) -> io::Result<Vec<(String, Option<u64>)>>;
    async fn create_folder(&self, folder: &Path) -> io::Result<()>;
    async fn write_new(&self, path: PathBuf, bytes: Bytes) -> io::Result<Self::File>;
    async fn sync_file(&self, file: Self::File) -> io::Result<()>;
    async fn sync_folder(&self, folder: PathBuf) -> io::Result<()>;
    /// Fails, with `AlreadyExists`, rather than replace a file.
    async fn rename_new(&self, from: PathBuf, to: PathBuf) -> io::Result<()>;
    async fn remove_file(&self, path: PathBuf) -> io::Result<()>;
    async fn remove_empty_folder(&self, folder: &Path) -> io::Result<()>;
    fn clock(&self) -> &dyn Clock;
}

/// Handing a smaller read to another thread takes longer than doing it.
const INLINE_BYTES: u64 = 64 << 10;

pub(super) struct RealDisk {
    pub syncs: bool,
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

async fn read_from(mut file: File, ranges: Vec<Range<u64>>) -> io::Result<Vec<Bytes>> {
    let length = |range: &Range<u64>| range.end.saturating_sub(range.start);
    let total: u64 = ranges.iter().map(length).sum();
    let mut read = move || {
        let piece = |range: &Range<u64>| {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(length(range) as usize)?;
            file.seek(SeekFrom::Start(range.start))?;
            (&file).take(length(range)).read_to_end(&mut bytes)?;
            Ok(bytes.into())
        };
        ranges.iter().map(piece).collect()
    };
    match total <= INLINE_BYTES {
        true => read(),
        false => blocking(read).await,
    }
}

#[async_trait]
impl Disk for RealDisk {
    type File = File;

    async fn read(&self, path: PathBuf) -> io::Result<Bytes> {
        let file = File::open(path)?;
        let whole = 0..file.metadata()?.len();
        Ok(read_from(file, vec![whole]).await?.remove(0))
    }

    async fn read_ranges(&self, path: PathBuf, ranges: Vec<Range<u64>>) -> io::Result<Vec<Bytes>> {
        read_from(File::open(path)?, ranges).await
    }

    async fn entries(&self, folder: &Path, from: &str) -> io::Result<Vec<(String, Option<u64>)>> {
        tokio::task::coop::consume_budget().await;
        let mut entries = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if let Ok(name) = entry.file_name().into_string()
                && *name >= *from
            {
                match entry.metadata() {
                    Ok(found) => entries.push((name, (!found.is_dir()).then_some(found.len()))),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(entries)
    }

    async fn create_folder(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir(folder)
    }

    async fn write_new(&self, path: PathBuf, bytes: Bytes) -> io::Result<File> {
        blocking(move || {
            let mut file = File::create_new(path)?;
            file.write_all(&bytes).map(|()| file)
        })
        .await
    }

    async fn sync_file(&self, file: File) -> io::Result<()> {
        match self.syncs {
            true => blocking(move || file.sync_all()).await,
            false => Ok(()),
        }
    }

    async fn sync_folder(&self, folder: PathBuf) -> io::Result<()> {
        // Windows cannot open a folder, and journals its entries itself.
        match self.syncs && cfg!(unix) {
            true => self.sync_file(File::open(folder)?).await,
            false => Ok(()),
        }
    }

    async fn rename_new(&self, from: PathBuf, to: PathBuf) -> io::Result<()> {
        let renamed = tempfile::TempPath::try_from_path(from)?.persist_noclobber(to);
        renamed.map_err(|refused| refused.error)
    }

    async fn remove_file(&self, path: PathBuf) -> io::Result<()> {
        blocking(move || fs::remove_file(path)).await
    }

    async fn remove_empty_folder(&self, folder: &Path) -> io::Result<()> {
        fs::remove_dir(folder)
    }

    fn clock(&self) -> &dyn Clock {
        &WallClock
    }
}
