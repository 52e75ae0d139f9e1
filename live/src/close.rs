//! Ends a live feed: builds from all its records the tables that a file of them gives.
//!
//! The feed first stops taking rows, so that senders cannot keep the build from landing. It can be
//! queried throughout, and if the build is cut short, closing again finishes it.

use std::sync::Arc;

use tine_ingest::live::{Followed, Update, build_feed};
use tine_schema::FeedDescription;
use tine_store::live::{Live, Stage};
use tine_store::{Change, FeedEntry, Snapshot};

use crate::merge::{journal_only, parcels};
use crate::source::Place;
use crate::tail::Notes;
use crate::target::describe;
use crate::writer::State;
use crate::{Error, Result, Writer};

pub struct Closed {
    pub entry: FeedEntry,
    pub description: FeedDescription,
}

/// What the feed's follower adds.
#[derive(Default)]
pub(crate) struct Ending {
    /// The source could not be opened, so a feed that was there is to stay live.
    pub is_unopened: bool,
    /// What counts only if the source does not go on.
    pub last: Vec<Update>,
    pub read: Option<Followed>,
}

impl Writer {
    pub async fn close(&mut self) -> Result<Closed> {
        self.close_with(Ending::default()).await
    }

    pub(crate) async fn close_with(&mut self, ending: Ending) -> Result<Closed> {
        loop {
            let mut state = self.current(true).await?;
            if state.entry.is_none() && self.claim == 0 {
                return Err(Error::Gone(self.target.name.clone()));
            } else if self.claim != 0 && state.tail.notes.claim != self.claim {
                return Err(Error::TakenOver(self.target.name.clone()));
            }
            (state.live.stage, state.is_changed) = (Stage::Closing, true);
            state.tail.is_changed |= state.live.segments.is_empty();
            if self.save(state).await?
                && let Some(state) = self.state.take()
                && let Some(closed) = self.finish(state, &ending).await?
            {
                return Ok(closed);
            }
        }
    }

    /// `None` if another writer has changed the feed since.
    async fn finish(&self, state: State, ending: &Ending) -> Result<Option<Closed>> {
        let manifests = self.store.segment_manifests(&state.live.segments).await?;
        let carry = Notes::of(&manifests[0])?.carry;
        let is_whole = carry.position == 0;
        let mut register = state.register.lock().clone();
        (ending.last.iter()).for_each(|update| register.learn(&update.news, false));
        let last = Vec::from_iter(ending.last.iter().map(|update| Ok(update.parcel.clone())));
        let (store, options) = (Arc::clone(&self.store), self.options.clone());
        let files = self.store.feed_writer();
        let build = move || {
            let all = parcels(&store, &manifests, None).chain(last);
            let built = build_feed(&carry, all, &register, &options, &files);
            (files, built)
        };
        let (files, built) = crate::on_own_thread(build).await?;
        if built.is_err() {
            files.abandon().await;
        }
        let (mut description, taken) = built?;
        // A feed of just one source has the content of that file.
        let read = (ending.read.as_ref()).filter(|read| is_whole && read.bytes == taken);
        description.content_hash = read.map_or(&state.live.id, |it| &it.content_hash).clone();
        let built = files.finish("", "", description.clone()).await?;

        let may_resume = (state.tail.notes.place.as_ref()).is_some_and(Place::is_in_a_file);
        let mut kept = Vec::new();
        for segment in state.live.segments.iter().filter(|_| may_resume) {
            kept.push(journal_only(Arc::clone(&self.store), segment).await?);
        }
        let revise = |current: Option<&FeedEntry>, snapshot: &Snapshot| {
            let mut entry = self.target.entry_for(current, &state.live);
            describe(&mut entry, state.described(), &description);
            let live = entry.live.filter(|_| may_resume).map(|live| Live {
                stage: Stage::Closed,
                segments: kept.clone(),
                inherited: Vec::new(),
                ..live
            });
            FeedEntry {
                manifest: built.manifest.clone(),
                content_hash: built.content_hash.clone(),
                rows: built.rows.clone(),
                span: built.span,
                arrival: snapshot.version + 1,
                ingested: Some(crate::now()),
                live,
                ..entry
            }
        };
        let (name, seen) = (&self.target.name, state.entry.as_deref());
        let Some(entry) = self.store.revise_live(name, seen, revise).await? else {
            files.abandon().await;
            for segment in kept {
                self.store.discard_manifest(&segment.manifest).await;
            }
            return Ok(None);
        };
        Ok(Some(Closed {
            entry: FeedEntry::clone(&entry),
            description,
        }))
    }

    /// Drops the feed if nothing has come to it, or no record from a source that `has_failed`.
    /// Says whether there is no feed now.
    pub(crate) async fn drop_if_empty(&mut self, has_failed: bool) -> Result<bool> {
        let state = self.current(true).await?;
        let has_records = state.live.segments.iter().any(|it| it.records > 0);
        let is_a_trace = !has_failed && !state.described().format.is_empty();
        if has_records || is_a_trace || state.tail.notes.carry.position > 0 {
            self.state = Some(state);
            return Ok(false);
        }
        let ours = state.entry.filter(|_| self.id.is_some());
        let decide = |snapshot: &Snapshot| {
            let unchanged = ours
                .iter()
                .filter(|it| snapshot.feeds.get(&it.name) == Some(it));
            Ok::<_, Error>(
                unchanged
                    .map(|it| Change::DropFeed(it.name.clone()))
                    .collect(),
            )
        };
        self.store.commit(decide).await.map(|()| true)
    }
}
