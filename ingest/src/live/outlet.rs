//! Where the records of a live source leave the reader.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD as BASE64;
use parking_lot::Mutex;
use tine_schema::{FeedDescription, Feedlet};

use crate::anomaly::{Anomalies, Oddity};
use crate::builder::{Interner, Legend, Parcel, Rows, Stream, Streams, Stretch, Tally, Texts};
use crate::error::{Error, Result};

/// UTF-8 holds neither. The first ends each frame of a stack, and the second starts the key of
/// a stack whose frames the source tells only later.
pub const FRAME_END: u8 = 0xff;
pub const LATE_FRAMES: u8 = 0xfe;

/// With many feedlets, looking for new names takes at most one part in this many of the time.
const SURVEY_SHARE: u32 = 20;

/// Takes each update in order. It may wait, which holds the source back.
pub type OnUpdate = Arc<dyn Fn(Update) -> Result<()> + Send + Sync>;

/// Keeps the updates that are sent to it.
#[derive(Clone)]
pub struct Gathered {
    /// With the size of their parcels.
    updates: Arc<Mutex<(Vec<Update>, usize)>>,
    limit: usize,
}

impl Gathered {
    /// Sending fails past `limit` bytes.
    pub fn up_to(limit: usize) -> Self {
        let updates = Arc::default();
        Self { updates, limit }
    }

    pub fn sender(&self) -> OnUpdate {
        let Self { updates, limit } = self.clone();
        Arc::new(move |update| {
            let (updates, bytes) = &mut *updates.lock();
            *bytes += update.parcel.bytes();
            if *bytes > limit {
                let problem =
                    format!("the rows that are to be added at once take over {limit} bytes");
                return Err(Error::invalid(
                    problem,
                    "none was added; send them in smaller parts",
                ));
            }
            updates.push(update);
            Ok(())
        })
    }

    pub fn take(self) -> Vec<Update> {
        std::mem::take(&mut self.updates.lock().0)
    }
}

#[derive(Clone, Debug)]
pub struct Update {
    pub parcel: Parcel,
    pub news: News,
    /// Every record before this place in the source has been sent, and no other.
    pub position: u64,
    /// Its rows may be read otherwise once more of the source is known.
    pub is_draft: bool,
    /// It starts the source again, in place of the drafts before it.
    pub supersedes: bool,
    /// It has what only the source's end made whole, such as a last line with no line break.
    pub is_last: bool,
}

/// What has changed besides rows.
#[derive(Clone, Debug, Default)]
pub struct News {
    /// Without feedlets, span or anomalies.
    pub description: Option<FeedDescription>,
    /// By the keys that parcels give to tracks.
    pub feedlets: Vec<(String, Feedlet)>,
    pub late_frames: Vec<(String, Vec<String>)>,
    /// What a later file of the same table needs before it, if it has no header of its own.
    pub csv_header: Option<Vec<u8>>,
}

pub struct Outlet {
    format: &'static str,
    send: OnUpdate,
    /// Tells this source's keys of stacks from another's.
    salt: u64,
    position: u64,
    whole: Tally,
    tracks: Interner,
    feedlets: Vec<Feedlet>,
    description: FeedDescription,
    next_survey: Instant,
    late_stacks: BTreeSet<Vec<u8>>,
    /// Anomalies that go out at the end.
    pub reported: Anomalies,
}

impl Outlet {
    pub fn new(format: &'static str, salt: u64, send: OnUpdate) -> Self {
        Self {
            format,
            send,
            salt,
            position: 0,
            whole: Tally::default(),
            tracks: Interner::default(),
            feedlets: Vec::new(),
            description: FeedDescription::default(),
            next_survey: Instant::now(),
            late_stacks: BTreeSet::new(),
            reported: Anomalies::default(),
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Sends and empties `streams`, which have the records up to `position`.
    pub fn publish(
        &mut self,
        streams: &mut Streams,
        texts: Texts,
        new_tracks: std::ops::Range<u32>,
        tally: &Tally,
        legend: Option<&dyn Legend>,
        position: u64,
    ) -> Result<()> {
        let is_cut = |anomalies: &Anomalies| anomalies.has(Oddity::TRUNCATED);
        let mut anomalies = tally.anomalies.describe();
        if is_cut(&self.whole.anomalies) && is_cut(&tally.anomalies) {
            anomalies.retain(|anomaly| anomaly.kind != "truncated");
        }
        self.whole.add(tally);
        for track in new_tracks.clone() {
            self.tracks.intern(texts.tracks.get(track));
        }
        let mut news = News::default();
        if let Some(legend) = legend {
            self.spell_out_frames(&mut streams[Stream::Stacks as usize], legend);
            news = self.survey(legend);
        }
        let stretch = Stretch {
            start: self.position,
            length: position.saturating_sub(self.position),
            seq: tally.seq,
        };
        self.position += stretch.length;
        let key = |key: &[u8], out: &mut Vec<u8>| out.extend(self.key(key).bytes());
        (self.send)(Update {
            parcel: Parcel::pack(streams, texts, new_tracks, key, stretch, &anomalies),
            news,
            position: self.position,
            is_draft: false,
            supersedes: false,
            is_last: false,
        })
    }

    /// Sends what the whole source tells, or without a legend, only the anomalies.
    pub fn finish(
        mut self,
        legend: Option<&dyn Legend>,
        mut anomalies: Anomalies,
        position: u64,
    ) -> Result<()> {
        anomalies.add(&self.reported);
        let frames = |key: &Vec<u8>| {
            let frames = legend?.frames(key).into_iter().map(str::to_owned);
            Some((self.late_key(key), frames.collect()))
        };
        let late_frames: Vec<_> = self.late_stacks.iter().filter_map(frames).collect();
        let send = Arc::clone(&self.send);
        self.send = Arc::new(move |mut update: Update| {
            update.news.late_frames.clone_from(&late_frames);
            send(update)
        });
        self.next_survey = Instant::now();
        let none = &Interner::default();
        let texts = Texts::of_none(none);
        let tally = Tally {
            anomalies,
            ..Tally::default()
        };
        self.publish(
            &mut Streams::default(),
            texts,
            0..0,
            &tally,
            legend,
            position,
        )
    }

    /// A feed may take several formats, whose readers make keys each in its own way.
    fn key(&self, track: &[u8]) -> String {
        format!("{}:{}", self.format, BASE64.encode(track))
    }

    fn late_key(&self, stack: &[u8]) -> String {
        format!("{:x}:{}", self.salt, BASE64.encode(stack))
    }

    fn spell_out_frames(&mut self, stacks: &mut Rows, legend: &dyn Legend) {
        let (keyed, mut text) = (std::mem::take(stacks), Vec::new());
        for (row, key) in keyed.iter() {
            text.clear();
            for frame in legend.frames(key) {
                text.extend_from_slice(frame.as_bytes());
                text.push(FRAME_END);
            }
            if text.is_empty() && !key.is_empty() {
                text.push(LATE_FRAMES);
                text.extend(self.late_key(key).bytes());
                self.late_stacks.insert(key.into());
            }
            stacks.push(*row, &text);
        }
    }

    fn survey(&mut self, legend: &dyn Legend) -> News {
        let (mut news, started) = (News::default(), Instant::now());
        let is_due = started >= self.next_survey;
        let first = if is_due { 0 } else { self.feedlets.len() };
        for track in first..self.tracks.len() as usize {
            let key = self.tracks.get(track as u32);
            let feedlet = legend.feedlet(key);
            if self.feedlets.get(track) != Some(&feedlet) {
                news.feedlets.push((self.key(key), feedlet.clone()));
                match self.feedlets.get_mut(track) {
                    Some(known) => *known = feedlet,
                    None => self.feedlets.push(feedlet),
                }
            }
        }
        if is_due {
            let mut description = FeedDescription {
                format: self.format.into(),
                span: self.whole.span(),
                ..FeedDescription::default()
            };
            legend.describe(&mut description);
            description.span = None;
            if description != self.description {
                self.description = description.clone();
                news.description = Some(description);
            }
            // Few feedlets are looked at every time, so that none keeps an old name.
            if self.feedlets.len() > 5000 {
                self.next_survey = started + started.elapsed() * SURVEY_SHARE;
            }
        }
        news
    }
}
