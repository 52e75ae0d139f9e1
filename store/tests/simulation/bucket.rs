//! A bucket: each request is atomic and durable, but its answer may be lost.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tine_store::backend::{Backend, Clock, Listed, clipped};

use crate::world::{Event, Process};

pub type Objects = Arc<Mutex<BTreeMap<String, Bytes>>>;

pub struct FaultyBucket {
    pub process: Process,
    pub objects: Objects,
}

#[async_trait]
impl Backend for FaultyBucket {
    async fn read(&self, name: &str) -> io::Result<Bytes> {
        let get = || (self.objects.lock().get(name).cloned()).ok_or(ErrorKind::NotFound.into());
        self.process.perform(get).await
    }

    async fn read_ranges(&self, name: &str, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let whole = self.read(name).await?;
        Ok(ranges.iter().map(|range| clipped(&whole, range)).collect())
    }

    /// In pages, between which the bucket may change.
    async fn list(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        const PAGE: usize = 16;
        let (folder, mut listed) = (format!("{folder}/"), Vec::<Listed>::new());
        loop {
            let after = listed.last().map_or(after.max(&folder), |last| &last.0);
            let page = || {
                let objects = self.objects.lock();
                let later = objects.range(format!("{after}\0")..).take(PAGE);
                let own = later.filter(|(name, _)| name.starts_with(&folder));
                Ok(Vec::from_iter(
                    own.map(|(name, it)| (name.clone(), it.len() as u64)),
                ))
            };
            let page = self.process.perform(page).await?;
            listed.extend_from_slice(&page);
            if page.len() < PAGE {
                return Ok(listed);
            }
        }
    }

    /// The client repeats a put whose answer is lost, however much later.
    async fn create(&self, name: &str, bytes: Bytes) -> io::Result<bool> {
        let put = || match self.objects.lock() {
            objects if objects.contains_key(name) => Ok(false),
            _ if self.process.is_full() => Err(ErrorKind::StorageFull.into()),
            mut objects => Ok(objects.insert(name.to_owned(), bytes.clone()).is_none()),
        };
        let created = self.process.perform(put).await;
        match self.process.is_unlucky(Event::FailedAfter) {
            true => self.process.perform(put).await,
            false => created,
        }
    }

    async fn settle(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    async fn delete(&self, name: &str) -> io::Result<()> {
        let remove = || Ok(self.objects.lock().remove(name));
        self.process.perform(remove).await.map(drop)
    }

    fn clock(&self) -> &dyn Clock {
        &self.process
    }
}
