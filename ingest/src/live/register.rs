//! All that a live feed knows besides rows, from whichever sources.

use std::collections::BTreeMap;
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
}

impl Register {
    /// The first format to come gives the feed its type space and clock, unless it was a draft.
    pub fn learn(&mut self, news: &News, supersedes: bool) {
        for (key, feedlet) in &news.feedlets {
            if self.tracks.get(key) != Some(feedlet) {
                Arc::make_mut(&mut self.tracks).insert(key.clone(), feedlet.clone());
                self.edition += 1;
            }
        }
        if !news.late_frames.is_empty() {
            Arc::make_mut(&mut self.late_frames).extend(news.late_frames.iter().cloned());
            self.edition += 1;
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

    /// As the feed is while it is live, less its span and anomalies.
    pub fn description(&self) -> FeedDescription {
        let feedlet = |(key, lane): &(String, u32)| self.feedlet(key.as_bytes()).on_lane(*lane);
        FeedDescription {
            feedlets: self.feedlets.iter().map(feedlet).collect(),
            ..self.description.clone()
        }
    }

    pub(super) fn number(&mut self, key: &[u8], lane: u32, has_rows: bool) -> Option<i64> {
        let unnumbered = self.feedlets.iter().zip(0..).skip(self.numbers.len());
        (self.numbers).extend(unnumbered.map(|(feedlet, number)| (feedlet.clone(), number)));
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
