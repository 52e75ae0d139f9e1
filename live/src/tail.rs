//! A feed's last segment, which is built again with each commit for as long as it is small.
//!
//! It also says how far each source has been taken. That is committed together with the rows, so
//! after any failure a source goes on from exactly where the feed ends.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tine_ingest::live::{Carry, Parcel, Register, Update};
use tine_store::Manifest;

use crate::source::Place;
use crate::{Error, Result};

/// A request is known to be a repeat if no more than this many came between.
const REQUESTS_REMEMBERED: usize = 512;

/// Some updates that are committed together or not at all.
pub struct Delivery {
    pub updates: Vec<Update>,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default)]
pub enum Origin {
    #[default]
    Anonymous,
    /// A request that may be sent again, whole, with the same key.
    Request(u64),
    /// The process that has the feed's claim, and where in its source it is afterwards.
    Follower(u64, Option<Place>),
}

impl Origin {
    /// The key of a request that these bytes identify.
    pub fn key(bytes: &[u8]) -> u64 {
        twox_hash::XxHash3_64::oneshot(bytes)
    }
}

/// What a segment's manifest holds for the writer. Only the last one's has more than its carry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    pub carry: Carry,
    /// The next segment's carry.
    pub next: Carry,
    pub claim: u64,
    pub place: Option<Place>,
    /// Which of its parcels are the follower's drafts.
    pub drafts: Vec<usize>,
    /// The key of each request, and how much of it the feed has.
    pub requests: VecDeque<(u64, u64)>,
}

impl Notes {
    pub fn of(manifest: &Manifest) -> Result<Self> {
        read_notes(manifest)
    }

    pub fn taken_of(&self, request: u64) -> u64 {
        let known = self.requests.iter().rfind(|known| known.0 == request);
        known.map_or(0, |known| known.1)
    }
}

pub(crate) fn read_notes<T: serde::de::DeserializeOwned>(manifest: &Manifest) -> Result<T> {
    T::deserialize(&manifest.notes).map_err(|error| Error::of_journal(error.into()))
}

pub(crate) fn write_notes(notes: &impl Serialize) -> serde_json::Value {
    serde_json::to_value(notes).expect("notes have only text and numbers as keys")
}

#[derive(Default)]
pub(crate) struct Tail {
    pub notes: Notes,
    pub parcels: Vec<Parcel>,
    /// Whether it is the last of the committed segments, rather than one to follow them.
    pub is_committed: bool,
    pub is_changed: bool,
    pub arrived: Option<(i64, i64)>,
}

impl Tail {
    /// Starts the next segment.
    pub fn seal(&mut self) {
        let mut notes = std::mem::take(&mut self.notes);
        notes.carry = notes.next.clone();
        *self = Self {
            notes,
            ..Self::default()
        };
    }

    /// A delivery that is refused changes nothing.
    pub fn take(&mut self, delivery: &Delivery, register: &mut Register, feed: &str) -> Result<()> {
        let mut taken = match &delivery.origin {
            Origin::Anonymous => None,
            Origin::Request(key) => Some(self.notes.taken_of(*key)),
            Origin::Follower(claim, _) if *claim != self.notes.claim => {
                return Err(Error::TakenOver(feed.into()));
            }
            Origin::Follower(_, place) => {
                let salt = |place: &Option<Place>| place.as_ref().map(|it| it.salt);
                if salt(place) != salt(&self.notes.place) {
                    self.notes.drafts.clear();
                }
                self.is_changed |= *place != self.notes.place;
                self.notes.place.clone_from(place);
                None
            }
        };
        let mut fresh = Vec::new();
        for update in &delivery.updates {
            let range = update.parcel.range();
            fresh.push(match &mut taken {
                _ if update.parcel.is_empty() => false,
                None => true,
                Some(taken) if range.start == *taken => {
                    *taken = range.end;
                    true
                }
                Some(taken) if range.end <= *taken => false,
                Some(_) => return Err(Error::SameKey(feed.into())),
            });
        }
        if let (Origin::Request(key), Some(taken)) = (&delivery.origin, taken) {
            let requests = &mut self.notes.requests;
            requests.retain(|known| known.0 != *key);
            requests.push_back((*key, taken));
            requests.drain(..requests.len().saturating_sub(REQUESTS_REMEMBERED));
        }
        for (update, is_fresh) in delivery.updates.iter().zip(fresh) {
            register.learn(&update.news, update.supersedes);
            if update.supersedes {
                for draft in self.notes.drafts.drain(..).rev() {
                    self.parcels.remove(draft);
                    self.is_changed = true;
                }
            }
            if is_fresh {
                self.add(update);
            }
        }
        Ok(())
    }

    fn add(&mut self, update: &Update) {
        if update.is_draft {
            self.notes.drafts.push(self.parcels.len());
        }
        self.parcels.push(update.parcel.clone());
        let now = crate::now();
        self.arrived = Some((self.arrived.map_or(now, |it| it.0), now));
        self.is_changed = true;
    }
}
