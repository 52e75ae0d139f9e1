//! All that a live feed knows besides rows, from whichever sources.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tine_schema::{FeedDescription, Feedlet};

use super::outlet::{FRAME_END, LATE_FRAMES, News};
use crate::builder::Legend;
use crate::text::lossy;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Register {
    description: FeedDescription,
    tracks: Arc<BTreeMap<String, Feedlet>>,
    late_frames: Arc<BTreeMap<String, Vec<String>>>,
    /// The track and lane of each feedlet, in order of their first rows.
    feedlets: Vec<(String, u32)>,
    #[serde(skip)]
    numbers: HashMap<(String, u32), i64>,
    /// The first names. Every segment numbers them alike, so that blocks can be skipped by name.
    pub names: Vec<String>,
    /// Counts its changes.
    #[serde(skip)]
    pub edition: u64,
    /// How many feedlets it had when it was last saved whole, and the tracks changed since.
    #[serde(skip)]
    saved: Option<(usize, BTreeSet<String>)>,
}

/// With fewer tracks, a register is always saved whole.
const FEW_TRACKS: usize = 256;

/// What to save of a register, and the feedlets that go with that, by their numbers.
pub struct Saving {
    pub register: Register,
    pub feedlets: Vec<(usize, Feedlet)>,
    /// Whether it has only what changed since the last whole one.
    pub is_supplement: bool,
}

impl Register {
    /// The first format to come gives the feed its type space and clock, unless it was a draft.
    pub fn learn(&mut self, news: &News, supersedes: bool) {
        for (key, feedlet) in &news.feedlets {
            if self.tracks.get(key) != Some(feedlet) {
                self.put_track(key, feedlet);
                self.edition += 1;
            }
        }
        if !news.late_frames.is_empty() {
            Arc::make_mut(&mut self.late_frames).extend(news.late_frames.iter().cloned());
            (self.edition, self.saved) = (self.edition + 1, None);
        }
        let Some(new) = &news.description else {
            return;
        };
        let old = &self.description;
        let leads = supersedes || old.format.is_empty() || old.format == new.format;
        let mut merged = FeedDescription {
            properties: old.properties.clone(),
            event_types: old.event_types.clone(),
            ..if leads { new.clone() } else { old.clone() }
        };
        merged.properties.extend(new.properties.clone());
        let fresh = |it: &&_| !old.event_types.contains(it);
        (merged.event_types).extend(new.event_types.iter().filter(fresh).cloned());
        if merged != self.description {
            self.description = merged;
            self.edition += 1;
        }
    }

    fn put_track(&mut self, key: &str, feedlet: &Feedlet) {
        Arc::make_mut(&mut self.tracks).insert(key.into(), feedlet.clone());
        if let Some((_, changed)) = &mut self.saved {
            changed.insert(key.into());
        }
    }

    /// Without feedlets, span or anomalies.
    pub fn description(&self) -> &FeedDescription {
        &self.description
    }

    /// A program may start threads without end. Saving just the changes, until they number about
    /// the square root of the tracks, keeps that from making each commit cost as much as them all.
    pub fn save(&mut self) -> Saving {
        self.index_feedlets();
        let (all, count) = (self.tracks.len(), self.feedlets.len());
        let is_small = |(first, changed): &&(usize, BTreeSet<_>)| {
            all > FEW_TRACKS && (changed.len() + count - first).pow(2) < 64 * all
        };
        let mut register = Self {
            description: self.description.clone(),
            names: self.names.clone(),
            ..Self::default()
        };
        let supplement = self.saved.as_ref().filter(is_small);
        let first = supplement.map_or(0, |saved| saved.0);
        let mut numbers = BTreeSet::from_iter(first..count);
        register.feedlets = self.feedlets[first..].into();
        for key in supplement.iter().flat_map(|saved| &saved.1) {
            register.put_track(key, &self.tracks[key]);
            let lanes = (0..).map_while(|lane| self.numbers.get(&(key.clone(), lane)));
            numbers.extend(lanes.map(|&number| number as usize));
        }
        let is_supplement = supplement.is_some();
        if !is_supplement {
            register.tracks = Arc::clone(&self.tracks);
            register.late_frames = Arc::clone(&self.late_frames);
            self.saved = Some((count, BTreeSet::new()));
        }
        let feedlet = |number: usize| {
            let (key, lane) = &self.feedlets[number];
            (number, self.feedlet(key.as_bytes()).on_lane(*lane))
        };
        Saving {
            feedlets: numbers.into_iter().map(feedlet).collect(),
            register,
            is_supplement,
        }
    }

    /// Of a whole one that was saved, and the latest supplement to that.
    pub fn restored(mut self, supplement: Option<Self>) -> Self {
        self.saved = Some((self.feedlets.len(), BTreeSet::new()));
        if let Some(later) = supplement {
            later
                .tracks
                .iter()
                .for_each(|(key, it)| self.put_track(key, it));
            self.feedlets.extend(later.feedlets);
            (self.description, self.names) = (later.description, later.names);
        }
        self
    }

    fn index_feedlets(&mut self) {
        let first = self.numbers.len();
        let unindexed = self.feedlets[first..].iter().cloned();
        self.numbers.extend(unindexed.zip(first as i64..));
    }

    pub(super) fn number(&mut self, key: &[u8], lane: u32, has_rows: bool) -> Option<i64> {
        self.index_feedlets();
        let feedlet = (lossy(key).into_owned(), lane);
        let known = self.numbers.get(&feedlet).copied();
        if known.is_some() || !has_rows {
            return known;
        }
        self.feedlets.push(feedlet);
        self.edition += 1;
        Some(self.feedlets.len() as i64 - 1)
    }

    /// Numbers the feedlets that a copy of it has numbered since, and says whether the two agree.
    pub fn take_numbers(&mut self, copy: &Self) -> bool {
        let mut agrees = true;
        for ((key, lane), number) in copy.feedlets.iter().zip(0..) {
            agrees &= self.number(key.as_bytes(), *lane, true) == Some(number);
        }
        agrees
    }

    /// Enough of it to be a segment's legend.
    pub(super) fn frames_only(&self) -> Self {
        Self {
            late_frames: Arc::clone(&self.late_frames),
            ..Self::default()
        }
    }
}

impl Legend for Register {
    fn feedlet(&self, key: &[u8]) -> Feedlet {
        self.tracks.get(&*lossy(key)).cloned().unwrap_or_default()
    }

    fn frames<'a>(&'a self, stack: &'a [u8]) -> Vec<&'a str> {
        if let [LATE_FRAMES, key @ ..] = stack {
            let frames = self.late_frames.get(&*lossy(key)).into_iter().flatten();
            return frames.map(String::as_str).collect();
        }
        let frames = stack.split_inclusive(|&byte| byte == FRAME_END);
        frames
            .map(|frame| str::from_utf8(&frame[..frame.len() - 1]).unwrap_or_default())
            .collect()
    }

    fn describe(&self, feed: &mut FeedDescription) {
        *feed = FeedDescription {
            span: feed.span,
            feedlets: std::mem::take(&mut feed.feedlets),
            anomalies: std::mem::take(&mut feed.anomalies),
            ..self.description.clone()
        };
    }
}
