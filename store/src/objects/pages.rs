//! Reads a remote store in aligned pages, and keeps them in memory and on a local disk.
//!
//! A column chunk is tens of kilobytes and a request takes tens of milliseconds, so one request
//! fetches the chunks of many blocks, and the readers of a page wait for the same request.
//! The cache is shared by processes and never synced: its readers verify what they get.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

use bytes::Bytes;
use bytesize::ByteSize;
use futures::future::try_join_all;
use twox_hash::XxHash3_128;
use uuid::Uuid;

use super::disk::blocking;
use super::{Backend, clipped};
use crate::reader::{Cache, cache};
use crate::{Error, Result};

/// Larger pages would mean fewer requests for a scan, and more waiting for a narrow window.
const PAGE_BYTES: u64 = 1 << 20;

/// Enough for the pages that a thread's read-ahead touches.
const MEMORY_PER_THREAD: usize = 12 << 20;

const DEFAULT_DISK_BYTES: u64 = 10_000_000_000;

/// The disk is swept about this many times for each cacheful written.
const SWEEPS: u64 = 16;

/// The number that stands for a whole file.
const WHOLE: u64 = u64::MAX;

pub(super) struct Pages {
    memory: Cache<u128, Bytes>,
    disk: Option<DiskCache>,
}

impl Pages {
    pub fn from_environment() -> Result<Self> {
        let limit = match std::env::var("TINE_CACHE_SIZE") {
            Err(_) => DEFAULT_DISK_BYTES,
            Ok(size) => {
                (size.parse().map(|size: ByteSize| size.0)).map_err(|_| Error::Setting {
                    problem: format!("$TINE_CACHE_SIZE is {size:?}, which is not a size"),
                    help: "write it like 20GB, or 0 for no cache",
                })?
            }
        };
        let folder = |name| {
            let set = std::env::var_os(name).filter(|path| !path.is_empty());
            set.map(PathBuf::from)
        };
        let caches =
            folder("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let folder = folder("TINE_CACHE").or_else(|| Some(caches?.join("tine")));
        let disk = folder.map(|folder| DiskCache {
            folder: folder.join("pages"),
            limit,
        });
        Ok(Self::new(disk.filter(|_| limit > 0)))
    }

    fn new(disk: Option<DiskCache>) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            memory: cache(MEMORY_PER_THREAD * threads, 1),
            disk,
        }
    }

    pub fn of<'a>(&'a self, backend: &'a dyn Backend, store: &str, name: &'a str) -> PagedFile<'a> {
        PagedFile {
            pages: self,
            backend,
            name,
            hash: XxHash3_128::oneshot(format!("{store}/{name}").as_bytes()),
        }
    }
}

pub(super) struct PagedFile<'a> {
    pages: &'a Pages,
    backend: &'a dyn Backend,
    name: &'a str,
    hash: u128,
}

fn pages_of(range: &Range<u64>) -> Range<u64> {
    range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES)
}

fn all_pages(ranges: Option<&[Range<u64>]>) -> BTreeSet<u64> {
    ranges.map_or([WHOLE].into(), |all| {
        all.iter().flat_map(pages_of).collect()
    })
}

impl PagedFile<'_> {
    fn key(&self, page: u64) -> u128 {
        self.hash ^ u128::from(page)
    }

    pub async fn read(&self, ranges: Option<&[Range<u64>]>) -> io::Result<Vec<Bytes>> {
        let numbers = Vec::from_iter(all_pages(ranges));
        let pages = try_join_all(numbers.iter().map(|&page| self.page(page))).await?;
        let piece = |range: &Range<u64>| {
            let parts = pages_of(range).map(|page| {
                let start = page * PAGE_BYTES;
                let within = range.start.saturating_sub(start)..range.end - start;
                clipped(&pages[numbers.partition_point(|&it| it < page)], &within)
            });
            match &parts.collect::<Vec<_>>()[..] {
                [one] => one.clone(),
                parts => parts.concat().into(),
            }
        };
        Ok(match ranges {
            Some(ranges) => ranges.iter().map(piece).collect(),
            None => pages,
        })
    }

    async fn page(&self, page: u64) -> io::Result<Bytes> {
        let key = self.key(page);
        let fetch = async {
            let bytes = self.fetch(page).await?;
            Ok::<_, io::Error>((bytes.clone(), bytes.len()))
        };
        Ok(self.pages.memory.get_or_insert_async(&key, fetch).await?.0)
    }

    async fn fetch(&self, page: u64) -> io::Result<Bytes> {
        let key = self.key(page);
        if let Some(disk) = self.pages.disk.clone()
            && let Ok(bytes) = blocking(move || disk.read(key)).await
        {
            return Ok(bytes);
        }
        let bytes = match page {
            WHOLE => self.backend.read(self.name).await?,
            _ => {
                let range = page * PAGE_BYTES..(page + 1) * PAGE_BYTES;
                let read = self.backend.read_ranges(self.name, &[range]).await;
                read?.remove(0)
            }
        };
        if let Some(disk) = self.pages.disk.clone() {
            // A cache that cannot be written only makes the next read slower.
            let bytes = bytes.clone();
            let _ = blocking(move || disk.write(key, &bytes)).await;
        }
        Ok(bytes)
    }

    pub fn forget(&self, ranges: Option<&[Range<u64>]>) {
        for page in all_pages(ranges) {
            self.pages.memory.remove(&self.key(page));
            if let Some(disk) = &self.pages.disk {
                let _ = fs::remove_file(disk.path(self.key(page)));
            }
        }
    }
}

#[derive(Clone)]
struct DiskCache {
    folder: PathBuf,
    limit: u64,
}

const PREFIX: &str = "page-";

impl DiskCache {
    fn path(&self, key: u128) -> PathBuf {
        self.folder.join(format!("{PREFIX}{key:032x}"))
    }

    fn read(&self, key: u128) -> io::Result<Bytes> {
        let (mut file, mut bytes) = (File::open(self.path(key))?, Vec::new());
        file.read_to_end(&mut bytes)?;
        let _ = file.set_modified(SystemTime::now());
        Ok(bytes.into())
    }

    fn write(&self, key: u128, bytes: &[u8]) -> io::Result<()> {
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.folder)?;
        let mut staged = (tempfile::Builder::new().prefix(PREFIX)).tempfile_in(&self.folder)?;
        staged.write_all(bytes)?;
        staged.persist(self.path(key))?;
        // By chance, so that many short processes sweep as often as one long one.
        let lot = Uuid::new_v4().as_u64_pair().1 % (self.limit / SWEEPS).max(1);
        match lot < on_disk(bytes.len() as u64) {
            true => self.sweep(),
            false => Ok(()),
        }
    }

    /// Removes the pages that were used longest ago, leaving room until the next sweep.
    fn sweep(&self) -> io::Result<()> {
        let pages = fs::read_dir(&self.folder)?.filter_map(|entry| {
            let entry = entry.ok()?;
            let found = entry.metadata().ok()?;
            let is_page = entry.file_name().to_str()?.starts_with(PREFIX);
            is_page.then_some((found.modified().ok()?, on_disk(found.len()), entry.path()))
        });
        let mut pages: Vec<_> = pages.collect();
        pages.sort_unstable();
        let mut kept = 0;
        for (_, size, path) in pages.into_iter().rev() {
            kept += size;
            if kept > self.limit - self.limit / SWEEPS * 2 {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(4096)
}

#[cfg(test)]
mod tests {
    use super::super::{Folder, RealDisk};
    use super::*;

    #[tokio::test]
    async fn ranges_across_pages_are_the_files_and_the_disk_stays_within_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        let backend = Folder::new(RealDisk { syncs: false }, folder.path().join("store"));
        let whole = Bytes::from_iter((0..PAGE_BYTES * 9 / 2).map(|at| (at % 251) as u8));
        backend.create("a/file", whole.clone()).await.unwrap();
        let disk = DiskCache {
            folder: folder.path().join("cache"),
            limit: 3 * PAGE_BYTES,
        };
        let pages = Pages::new(Some(disk.clone()));
        let edges = [
            0,
            1,
            PAGE_BYTES - 1,
            PAGE_BYTES,
            3 * PAGE_BYTES + 7,
            6 * PAGE_BYTES,
        ];
        for (start, end) in edges.iter().flat_map(|&a| edges.map(|b| (a, b.max(a)))) {
            let ranges = [start..end, 5..9];
            let read = pages.of(&backend, "", "a/file").read(Some(&ranges)).await;
            assert!(read.unwrap() == ranges.map(|range| clipped(&whole, &range)));
        }
        let files = fs::read_dir(&disk.folder).unwrap();
        let held: u64 = files.map(|it| it.unwrap().metadata().unwrap().len()).sum();
        assert!((1..=disk.limit).contains(&held), "{held}");
    }
}
