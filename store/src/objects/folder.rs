//! A store in a folder. `object_store` never syncs what it writes, so this does it all.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::{Backend, Clock, Disk, Listed};

/// How often a write starts over because compaction removed its folder while that was empty.
const MOST_LOST_FOLDERS: usize = 8;

pub struct Folder<D> {
    disk: D,
    root: PathBuf,
    /// Of the root and the folders just below it, which are never removed: those known durable.
    durable: Mutex<HashSet<PathBuf>>,
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn allowing(allowed: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| match error.kind() == allowed {
        true => Ok(()),
        false => Err(error),
    })
}

impl<D: Disk> Folder<D> {
    pub fn new(disk: D, root: PathBuf) -> Self {
        Self {
            disk,
            root,
            durable: Mutex::default(),
        }
    }

    fn is_permanent(&self, folder: &Path) -> bool {
        folder == self.root || parent(folder) == self.root
    }

    async fn create_folder(&self, folder: &Path) -> io::Result<()> {
        let mut created = self.disk.create_folder(folder).await;
        if created.as_ref().is_err_and(is_not_found) {
            self.durable.lock().clear();
            Box::pin(self.create_folder(parent(folder))).await?;
            created = self.disk.create_folder(folder).await;
        }
        if created.is_ok() && !folder.starts_with(&self.root) {
            self.disk.sync_folder(parent(folder).to_owned()).await?;
        }
        allowing(ErrorKind::AlreadyExists, created)
    }

    /// The contents are synced before the name appears, so a crash leaves no torn file.
    async fn place(&self, path: &Path, staged: &Path, bytes: &Bytes) -> io::Result<()> {
        let mut lost = 0;
        let file = loop {
            match self.disk.write_new(staged.to_owned(), bytes.clone()).await {
                Err(error) if is_not_found(&error) && lost < MOST_LOST_FOLDERS => lost += 1,
                file => break file?,
            }
            self.create_folder(parent(path)).await?;
        };
        self.disk.sync_file(file).await?;
        (self.disk.rename_new(staged.to_owned(), path.to_owned())).await
    }
}

fn is_not_found(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound
}

#[async_trait]
impl<D: Disk> Backend for Folder<D> {
    async fn read(&self, name: &str) -> io::Result<Bytes> {
        self.disk.read(self.root.join(name)).await
    }

    async fn read_ranges(&self, name: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        (self.disk.read_ranges(self.root.join(name), ranges.to_vec())).await
    }

    async fn list(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        let (mut listed, mut folders) = (Vec::new(), vec![format!("{folder}/")]);
        while let Some(folder) = folders.pop() {
            let rest = after.strip_prefix(&folder).unwrap_or_default();
            let from = rest.split('/').next().unwrap_or_default();
            let entries = match self.disk.entries(&self.root.join(&folder), from).await {
                Err(error) if is_not_found(&error) => continue,
                entries => entries?,
            };
            for (name, size) in entries {
                match (format!("{folder}{name}"), size) {
                    (name, None) => folders.push(name + "/"),
                    (name, Some(size)) if *name > *after => listed.push((name, size)),
                    _ => {}
                }
            }
        }
        Ok(listed)
    }

    async fn create(&self, name: &str, bytes: Bytes) -> io::Result<bool> {
        let path = self.root.join(name);
        let staged = path.with_file_name(format!(".{}.tmp", self.clock().new_id().simple()));
        match self.place(&path, &staged, &bytes).await {
            Ok(()) => self.settle(name).await.map(|()| true),
            Err(error) => {
                let _ = self.disk.remove_file(staged).await;
                allowing(ErrorKind::AlreadyExists, Err(error)).map(|()| false)
            }
        }
    }

    /// Syncs every name on the way to the file, since whoever made them may have died first.
    async fn settle(&self, name: &str) -> io::Result<()> {
        let (path, mut settled) = (self.root.join(name), Vec::new());
        for link in path.ancestors() {
            if !link.starts_with(&self.root) || self.durable.lock().contains(link) {
                break;
            }
            let synced = self.disk.sync_folder(parent(link).to_owned()).await;
            match link == self.root {
                true => allowing(ErrorKind::PermissionDenied, synced)?,
                false => synced?,
            }
            settled.extend(self.is_permanent(link).then(|| link.to_owned()));
        }
        self.durable.lock().extend(settled);
        Ok(())
    }

    async fn delete(&self, name: &str) -> io::Result<()> {
        let path = self.root.join(name);
        let removed = self.disk.remove_file(path.clone()).await;
        if !self.is_permanent(parent(&path)) {
            let _ = self.disk.remove_empty_folder(parent(&path)).await;
        }
        allowing(ErrorKind::NotFound, removed)
    }

    fn clock(&self) -> &dyn Clock {
        self.disk.clock()
    }
}
