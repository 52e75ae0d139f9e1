//! A disk that promises no more than POSIX does: a power cut may undo any name, and tear any
//! contents, that were not synced.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tine_store::backend::{Clock, Disk, clipped};

use crate::world::{Process, World};

/// The syncs that a store makes. Ignoring one kind is the same as removing it from the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncOf {
    Contents,
    /// The folder of a commit.
    CommitName,
    /// The folder of a data file or a manifest.
    DataName,
    /// A folder of folders.
    FolderName,
}

type Names = BTreeMap<String, usize>;

enum Node {
    File { bytes: Bytes, is_synced: bool },
    Folder { names: Names, synced: Names },
}

impl Node {
    fn folder() -> Self {
        Self::Folder {
            names: Names::new(),
            synced: Names::new(),
        }
    }
}

/// The root is the first node.
pub struct Platter(Vec<Node>);

fn name_of(path: &Path) -> String {
    path.file_name().unwrap().to_str().unwrap().to_owned()
}

impl Platter {
    pub fn new() -> Self {
        Self(vec![Node::folder()])
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        let step = |node: usize, name: &std::ffi::OsStr| match &self.0[node] {
            Node::Folder { names, .. } => names.get(name.to_str()?).copied(),
            Node::File { .. } => None,
        };
        let found = path.iter().skip(1).try_fold(0, step);
        found.ok_or(ErrorKind::NotFound.into())
    }

    fn names(&mut self, folder: &Path) -> io::Result<&mut Names> {
        let folder = self.find(folder)?;
        match &mut self.0[folder] {
            Node::Folder { names, .. } => Ok(names),
            Node::File { .. } => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn link(&mut self, path: &Path, node: usize) -> io::Result<usize> {
        if self.find(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.names(path.parent().unwrap())?
            .insert(name_of(path), node);
        Ok(node)
    }

    fn add(&mut self, path: &Path, node: Node) -> io::Result<usize> {
        self.0.push(node);
        self.link(path, self.0.len() - 1)
    }

    fn unlink(&mut self, path: &Path) -> io::Result<()> {
        let removed = self.names(path.parent().unwrap())?.remove(&name_of(path));
        removed.map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn contents(&self, path: &Path) -> io::Result<Bytes> {
        match &self.0[self.find(path)?] {
            Node::File { bytes, .. } => Ok(bytes.clone()),
            Node::Folder { .. } => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn sync(&mut self, node: usize) {
        match &mut self.0[node] {
            Node::File { is_synced, .. } => *is_synced = true,
            Node::Folder { names, synced } => synced.clone_from(names),
        }
    }

    pub fn cut_power(&mut self, world: &World) {
        for node in 0..self.0.len() {
            match &mut self.0[node] {
                Node::File { bytes, is_synced } if !*is_synced && world.one_in(2) => {
                    bytes.truncate(world.below(bytes.len() as i64 + 1) as usize);
                }
                Node::File { .. } => {}
                Node::Folder { names, synced } => {
                    names.retain(|name, node| synced.get(name) == Some(node) || world.one_in(2));
                    for (name, &node) in &*synced {
                        if !names.contains_key(name) && world.one_in(2) {
                            names.insert(name.clone(), node);
                        }
                    }
                }
            }
            self.sync(node);
        }
    }
}

pub struct FaultyDisk {
    pub process: Process,
    pub platter: Arc<Mutex<Platter>>,
    pub ignored: Option<SyncOf>,
}

impl FaultyDisk {
    async fn perform<T>(
        &self,
        effect: impl FnOnce(&mut Platter) -> io::Result<T>,
    ) -> io::Result<T> {
        (self.process.perform(|| effect(&mut self.platter.lock()))).await
    }
}

#[async_trait]
impl Disk for FaultyDisk {
    type File = usize;

    async fn read(&self, path: PathBuf) -> io::Result<Bytes> {
        self.perform(|disk| disk.contents(&path)).await
    }

    async fn read_ranges(&self, path: PathBuf, ranges: Vec<Range<u64>>) -> io::Result<Vec<Bytes>> {
        let whole = self.read(path).await?;
        Ok(ranges.iter().map(|range| clipped(&whole, range)).collect())
    }

    async fn entries(&self, folder: &Path, from: &str) -> io::Result<Vec<(String, Option<u64>)>> {
        self.perform(|disk| {
            let names = disk.names(folder)?.clone().split_off(from).into_iter();
            let size = |node| match &disk.0[node] {
                Node::File { bytes, .. } => Some(bytes.len() as u64),
                Node::Folder { .. } => None,
            };
            Ok(Vec::from_iter(names.map(|(name, node)| (name, size(node)))))
        })
        .await
    }

    async fn create_folder(&self, folder: &Path) -> io::Result<()> {
        (self.perform(|disk| disk.add(folder, Node::folder()).map(drop))).await
    }

    async fn write_new(&self, path: PathBuf, mut bytes: Bytes) -> io::Result<usize> {
        self.perform(|disk| {
            let (is_full, is_synced) = (self.process.is_full(), false);
            bytes.truncate(bytes.len() / if is_full { 2 } else { 1 });
            let file = disk.add(&path, Node::File { bytes, is_synced })?;
            match is_full {
                true => Err(ErrorKind::StorageFull.into()),
                false => Ok(file),
            }
        })
        .await
    }

    async fn sync_file(&self, file: usize) -> io::Result<()> {
        self.perform(|disk| {
            if self.ignored != Some(SyncOf::Contents) {
                disk.sync(file);
            }
            Ok(())
        })
        .await
    }

    async fn sync_folder(&self, folder: PathBuf) -> io::Result<()> {
        let kind = match folder.to_string_lossy() {
            name if name.contains("/log/") => SyncOf::CommitName,
            name if name.ends_with("manifests") || name.contains('=') => SyncOf::DataName,
            _ => SyncOf::FolderName,
        };
        self.perform(|disk| {
            let folder = disk.find(&folder)?;
            if self.ignored != Some(kind) {
                disk.sync(folder);
            }
            Ok(())
        })
        .await
    }

    async fn rename_new(&self, from: PathBuf, to: PathBuf) -> io::Result<()> {
        (self.perform(|disk| {
            disk.link(&to, disk.find(&from)?)
                .and_then(|_| disk.unlink(&from))
        }))
        .await
    }

    async fn remove_file(&self, path: PathBuf) -> io::Result<()> {
        self.perform(|disk| disk.unlink(&path)).await
    }

    async fn remove_empty_folder(&self, folder: &Path) -> io::Result<()> {
        self.perform(|disk| match disk.names(folder)?.is_empty() {
            true => disk.unlink(folder),
            false => Err(ErrorKind::DirectoryNotEmpty.into()),
        })
        .await
    }

    fn clock(&self) -> &dyn Clock {
        &self.process
    }
}
