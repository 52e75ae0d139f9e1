//! Reads a file as it grows, until it is rotated or truncated.
//!
//! A file is known by the hash of all that was read of it. So a rotated or copied one is found
//! again beside the new one, and read to its end, even if that happened while nothing followed it.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::produce::POLL;
use crate::{Error, Result, Stop};

/// So many bytes are read again with each read, which shows a file that was cut and has grown back.
const OVERLAP: usize = 256;

/// The start of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Check {
    bytes: u64,
    hash: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Stopped,
    Rotated,
    Truncated,
}

#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub check: Check,
    pub end: Option<End>,
}

pub struct GrowingFile {
    file: File,
    path: PathBuf,
    /// Whether another file has the path now, so that this one's end is final.
    is_old: bool,
    offset: u64,
    hasher: XxHash3_64,
    latest: Vec<u8>,
    stop: Stop,
    /// The size of the file when the stop was noticed.
    stop_at: Option<u64>,
    progress: Arc<Mutex<Progress>>,
}

impl Check {
    fn open(self, path: &Path) -> Option<File> {
        let found = path.metadata().ok()?;
        (found.is_file() && found.len() >= self.bytes).then_some(())?;
        let (file, mut hasher) = (File::open(path).ok()?, XxHash3_64::new());
        let (mut start, mut buffer) = ((&file).take(self.bytes), vec![0; 1 << 20]);
        while let count @ 1.. = start.read(&mut buffer).ok()? {
            hasher.write(&buffer[..count]);
        }
        (hasher.finish() == self.hash).then_some(file)
    }

    /// As `run.json.1` or `run-20270104.json` is of `run.json`.
    fn open_relative(self, path: &Path) -> Option<File> {
        let stem = path.file_prefix()?.as_encoded_bytes();
        let entries = path.parent()?.read_dir().ok()?.flatten();
        let relatives = entries.filter(|it| it.file_name().as_encoded_bytes().starts_with(stem));
        let mut paths: Vec<_> = relatives
            .map(|it| it.path())
            .filter(|it| it != path)
            .collect();
        // A short start, such as a header, may be that of older files too.
        paths.sort_by_cached_key(|it| it.metadata().and_then(|it| it.modified()).ok());
        paths.iter().rev().find_map(|path| self.open(path))
    }
}

impl GrowingFile {
    pub fn open(path: &Path, stop: &Stop) -> Result<Self> {
        let file = File::open(path).map_err(|error| Error::Source {
            problem: format!("cannot open {}: {error}", path.display()),
            help: "check the path, or give --reconnect to wait for the file",
        })?;
        Ok(Self::of(file, path, false, stop))
    }

    /// The file that started with `check`, from its start.
    pub fn resume(path: &Path, check: Check, stop: &Stop) -> Option<Self> {
        let same = check.open(path).map(|file| (file, false));
        let (file, is_old) = same.or_else(|| Some((check.open_relative(path)?, true)))?;
        Some(Self::of(file, path, is_old, stop))
    }

    fn of(file: File, path: &Path, is_old: bool, stop: &Stop) -> Self {
        Self {
            file,
            path: path.into(),
            is_old,
            offset: 0,
            hasher: XxHash3_64::new(),
            latest: Vec::new(),
            stop: stop.clone(),
            stop_at: None,
            progress: Arc::default(),
        }
    }

    pub fn progress(&self) -> Arc<Mutex<Progress>> {
        Arc::clone(&self.progress)
    }

    /// `None` if what was read before is no longer there.
    fn read_on(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        self.file.seek(SeekFrom::Start(self.offset))?;
        let count = self.file.read(buffer)?;
        let mut again = Vec::new();
        (self.file).seek(SeekFrom::Start(self.offset - self.latest.len() as u64))?;
        ((&self.file).take(self.latest.len() as u64)).read_to_end(&mut again)?;
        if again != self.latest {
            return Ok(None);
        }
        let fresh = &buffer[..count];
        self.hasher.write(fresh);
        self.offset += count as u64;
        self.latest.extend(&fresh[count.saturating_sub(OVERLAP)..]);
        self.latest
            .drain(..self.latest.len().saturating_sub(OVERLAP));
        self.progress.lock().check = Check {
            bytes: self.offset,
            hash: self.hasher.finish(),
        };
        Ok(Some(count))
    }

    /// Until the new file has something, the writer may still be adding to this one.
    fn is_replaced(&self) -> io::Result<bool> {
        let (own, Ok(named)) = (self.file.metadata()?, self.path.metadata()) else {
            return Ok(false);
        };
        #[cfg(unix)]
        let identity = |it: &std::fs::Metadata| {
            use std::os::unix::fs::MetadataExt;
            (it.dev(), it.ino())
        };
        #[cfg(not(unix))]
        let identity = |it: &std::fs::Metadata| it.created().ok();
        Ok(named.len() > 0 && identity(&named) != identity(&own))
    }

    fn end(&self, end: End) -> io::Result<usize> {
        self.progress.lock().end = Some(end);
        match end {
            End::Truncated => Err(io::Error::new(ErrorKind::InvalidData, "it was truncated")),
            _ => Ok(0),
        }
    }
}

impl Read for GrowingFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let ended = self.progress.lock().end;
            if let Some(end) = ended {
                return self.end(end);
            }
            if self.stop_at.is_none() && self.stop.is_asked() {
                self.stop_at = Some(self.file.metadata()?.len());
            }
            let is_due = self.stop_at.is_some_and(|size| self.offset > size);
            match self.read_on(if is_due { &mut [] } else { buffer })? {
                Some(0) if self.is_old && self.path.exists() => return self.end(End::Rotated),
                Some(0) if !self.is_old && self.is_replaced()? => self.is_old = true,
                Some(0) if self.stop_at.is_some() => return self.end(End::Stopped),
                Some(0) => std::thread::sleep(POLL),
                Some(count) => return Ok(count),
                None => {
                    let check = self.progress.lock().check;
                    let Some(copy) = check.open_relative(&self.path) else {
                        return self.end(End::Truncated);
                    };
                    (self.file, self.is_old, self.stop_at) = (copy, true, None);
                }
            }
        }
    }
}
