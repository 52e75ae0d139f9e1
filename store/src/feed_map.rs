//! A snapshot's feeds by name, at a cost that does not grow with their number.
//!
//! They lie in pages, which snapshots share, under a few recent changes. A page from a checkpoint
//! stays packed until something looks into it, and goes into the next checkpoint as it is.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use itertools::{EitherOrBoth, Itertools};

use crate::FeedEntry;

/// A page splits at twice this. More would pack better, and make one feed slower to look up.
const PAGE_FEEDS: usize = 48;

/// Every commit copies the recent changes, and folding them in unpacks the pages that they touch.
/// With more than a checkpoint's worth of commits, opening a store folds nothing.
const MOST_RECENT: usize = 160;

type Entry = Arc<FeedEntry>;

#[derive(Clone, Debug, Default)]
pub struct FeedMap {
    /// In order of name, and none empty.
    pages: Arc<[Arc<Page>]>,
    /// `None` for a feed that was dropped.
    recent: BTreeMap<Arc<str>, Option<Entry>>,
}

/// At least one of its two forms is set.
#[derive(Debug)]
pub(crate) struct Page {
    pub first: String,
    packed: OnceLock<Bytes>,
    entries: OnceLock<Vec<Entry>>,
}

impl Page {
    /// `packed` must have been verified.
    pub fn from_packed(first: String, packed: Bytes) -> Arc<Self> {
        Arc::new(Self {
            first,
            packed: packed.into(),
            entries: OnceLock::new(),
        })
    }

    fn of(entries: &[Entry]) -> Arc<Self> {
        Arc::new(Self {
            first: entries[0].name.clone(),
            packed: OnceLock::new(),
            entries: entries.to_vec().into(),
        })
    }

    /// A JSON array in a zstd frame.
    pub fn packed(&self) -> &Bytes {
        self.packed.get_or_init(|| {
            let json = serde_json::to_vec(self.entries()).expect("entries have only text keys");
            let packed = zstd::bulk::compress(&json, 1);
            packed.expect("any bytes compress").into()
        })
    }

    fn entries(&self) -> &[Entry] {
        self.entries.get_or_init(|| {
            let json = zstd::decode_all(&self.packed()[..]).expect("its checksum matched");
            serde_json::from_slice(&json).expect("its checksum matched")
        })
    }
}

fn merged<'a>(
    stored: impl Iterator<Item = &'a Entry>,
    changes: impl Iterator<Item = (&'a Arc<str>, &'a Option<Entry>)>,
) -> impl Iterator<Item = &'a Entry> {
    let pairs = stored.merge_join_by(changes, |feed, (name, _)| feed.name.as_str().cmp(name));
    pairs.filter_map(|pair| match pair {
        EitherOrBoth::Left(feed) => Some(feed),
        EitherOrBoth::Right((_, change)) | EitherOrBoth::Both(_, (_, change)) => change.as_ref(),
    })
}

impl FeedMap {
    pub fn get(&self, name: &str) -> Option<&Entry> {
        if let Some(change) = self.recent.get(name) {
            return change.as_ref();
        }
        let after = self.pages.partition_point(|page| *page.first <= *name);
        let entries = self.pages[after.checked_sub(1)?].entries();
        let found = entries.binary_search_by(|feed| feed.name.as_str().cmp(name));
        Some(&entries[found.ok()?])
    }

    pub fn contains_key(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// In order of name.
    pub fn values(&self) -> impl Iterator<Item = &Entry> {
        let stored = self.pages.iter().flat_map(|page| page.entries());
        merged(stored, self.recent.iter())
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.values().map(|feed| &feed.name)
    }

    /// Unpacks every page.
    pub fn len(&self) -> usize {
        self.values().count()
    }

    pub fn is_empty(&self) -> bool {
        self.values().next().is_none()
    }

    pub(crate) fn set(&mut self, name: &str, entry: Option<Entry>) {
        self.recent.insert(name.into(), entry);
        if self.recent.len() > MOST_RECENT {
            self.fold();
        }
    }

    pub(crate) fn from_pages(pages: Vec<Arc<Page>>) -> Self {
        Self {
            pages: pages.into(),
            recent: BTreeMap::new(),
        }
    }

    /// Moves the recent changes into the pages, and returns those.
    pub(crate) fn fold(&mut self) -> &[Arc<Page>] {
        let (mut changes, mut pages) = (self.recent.iter().peekable(), Vec::new());
        for index in 0..self.pages.len().max(1) {
            let (page, next) = (self.pages.get(index), self.pages.get(index + 1));
            let is_own = |(name, _): &(&Arc<str>, _)| next.is_none_or(|it| ***name < *it.first);
            let own = changes.peeking_take_while(is_own).collect_vec();
            if own.is_empty() {
                pages.extend(page.cloned());
                continue;
            }
            let stored = page.into_iter().flat_map(|page| page.entries());
            let entries = merged(stored, own.into_iter()).cloned().collect_vec();
            let each = entries.len().div_ceil((entries.len() / PAGE_FEEDS).max(1));
            pages.extend(entries.chunks(each.max(1)).map(Page::of));
        }
        *self = Self::from_pages(pages);
        &self.pages
    }
}

impl std::ops::Index<&str> for FeedMap {
    type Output = Entry;

    fn index(&self, name: &str) -> &Entry {
        self.get(name).expect("there is such a feed")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn entry(name: &str, arrival: usize) -> Entry {
        Arc::new(FeedEntry {
            name: name.into(),
            arrival: arrival as u64,
            ..FeedEntry::default()
        })
    }

    fn repacked(map: &mut FeedMap) -> FeedMap {
        let packed =
            |page: &Arc<Page>| Page::from_packed(page.first.clone(), page.packed().clone());
        FeedMap::from_pages(map.fold().iter().map(packed).collect())
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(12))]

        #[test]
        fn it_holds_what_a_plain_map_holds(steps in prop::collection::vec((0..400, 0..300), 0..1500)) {
            let (mut map, mut model) = (FeedMap::default(), BTreeMap::new());
            for (step, (name, action)) in steps.into_iter().enumerate() {
                let name = format!("{name}");
                prop_assert_eq!(map.get(&name), model.get(&name));
                match action {
                    0 => map = repacked(&mut map),
                    1..100 => {
                        map.set(&name, None);
                        model.remove(&name);
                    }
                    _ => {
                        map.set(&name, Some(entry(&name, step)));
                        model.insert(name.clone(), entry(&name, step));
                    }
                }
            }
            prop_assert!(map.values().eq(model.values()));
        }
    }

    #[test]
    fn one_feed_among_many_unpacks_one_page() {
        let mut map = FeedMap::default();
        for name in (0..2000).map(|number| format!("run-{number}")) {
            map.set(&name, Some(entry(&name, 0)));
        }
        let mut map = repacked(&mut map);
        map.set("run-new", Some(entry("run-new", 0)));
        assert!(map.contains_key("run-1234"));
        let unpacked = map.pages.iter().filter(|page| page.entries.get().is_some());
        assert_eq!((unpacked.count(), map.len()), (1, 2001));
    }
}
