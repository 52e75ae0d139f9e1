//! Commits to one live feed.
//!
//! Any number of writers, in any processes, may share a feed. A commit lands only on the content
//! that its writer last saw. One that loses reads the feed's end anew and tries again.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tine_ingest::Options;
use tine_ingest::live::{Parcel, Register, build_segment};
use tine_schema::FeedDescription;
use tine_store::live::{Journal, Live, Retention, Segment, SegmentWriter, Stage};
use tine_store::{FeedEntry, Store};

use crate::merge::{Merged, REBUILT_RECORDS, rebuild};
use crate::source::Place;
use crate::tail::{Delivery, Notes, Tail, read_notes, write_notes};
use crate::target::describe;
use crate::{Error, Existing, Result, Target, now};

/// The last segment is sealed at any of these. More would keep calls and their callers together
/// for longer, and make each commit of a slow feed write more.
const TAIL_RECORDS: u64 = 4096;
const TAIL_BYTES: u64 = 128 << 10;
const TAIL_PARCELS: usize = 1024;

/// A segment holds at most one part in this many of what is retained.
pub(crate) const RETAINED_PARTS: u64 = 8;

/// The most that building a segment takes, so that memory does not grow with segments' size.
const SEGMENT_MEMORY: usize = 256 << 20;

pub struct Writer {
    pub(crate) store: Arc<Store>,
    pub(crate) target: Target,
    pub(crate) options: Options,
    pub(crate) state: Option<State>,
    /// The feed that it keeps to through renames, unless it appends by name.
    pub(crate) id: Option<String>,
    pub(crate) claim: u64,
    /// The last segment is sealed at this size.
    pub tail_records: u64,
    /// Larger merges only join manifests.
    pub rebuilt_records: u64,
    /// The longest first pause after losing a commit to another writer.
    pub patience: Duration,
}

/// The feed as last seen, and what is to change.
pub(crate) struct State {
    pub entry: Option<Arc<FeedEntry>>,
    pub live: Live,
    pub register: Arc<Mutex<Register>>,
    /// The edition of the register that the legend has, and the description in that.
    saved: (u64, FeedDescription),
    pub tail: Tail,
    pub is_changed: bool,
    /// Manifests that no commit names yet.
    pub unborn: Vec<String>,
}

impl Writer {
    /// Nothing is read or written yet.
    pub fn new(store: Arc<Store>, target: Target, options: Options) -> Self {
        Self {
            store,
            target,
            options,
            state: None,
            id: None,
            claim: 0,
            tail_records: TAIL_RECORDS,
            rebuilt_records: REBUILT_RECORDS,
            patience: Duration::from_millis(4),
        }
    }

    pub(crate) fn segment_options(&self) -> Options {
        Options {
            memory: (self.options.memory / 4).min(SEGMENT_MEMORY),
            threads: 1,
            ..self.options.clone()
        }
    }

    /// The entry under the feed's present name.
    async fn find(&mut self) -> Result<Option<Arc<FeedEntry>>> {
        let snapshot = self.store.snapshot().await?;
        let named = snapshot.feeds.get(&self.target.name);
        let Some(id) = &self.id else {
            return Ok(named.cloned());
        };
        let is_ours = |it: &&Arc<FeedEntry>| it.live.as_ref().is_some_and(|live| live.id == *id);
        let ours = (named.filter(is_ours)).or_else(|| snapshot.feeds.values().find(is_ours));
        let ours = ours.ok_or_else(|| match named {
            Some(closed) if closed.content_hash == *id => Error::NotLive(closed.name.clone()),
            _ => Error::Gone(self.target.name.clone()),
        })?;
        self.target.name.clone_from(&ours.name);
        Ok(Some(Arc::clone(ours)))
    }

    /// The feed as it is now. It is in no stage but `Open` unless it is to be closed or resumed.
    pub(crate) async fn current(&mut self, is_closing: bool) -> Result<State> {
        let entry = self.find().await?;
        let content = |it: &Option<Arc<FeedEntry>>| it.as_ref().map(|it| it.manifest.clone());
        if let Some(mut state) = self.state.take()
            && content(&state.entry) == content(&entry)
        {
            if let Some(live) = entry.as_ref().and_then(|it| it.live.as_ref())
                && live.id == state.live.id
            {
                state.live.retention = self.target.retention.unwrap_or(live.retention);
            }
            return Ok(state);
        }
        let (name, existing) = (self.target.name.clone(), self.target.existing);
        let is_first = self.id.is_none() && existing != Existing::Append;
        let Some(found) = (entry.as_ref()).filter(|_| !is_first || existing != Existing::Replace)
        else {
            return Ok(self.fresh(entry));
        };
        let resumes = existing == Existing::Resume && found.source == self.target.source;
        match found.live.clone() {
            Some(live) if is_first && resumes => self.load(Arc::clone(found), live).await,
            _ if is_first => Err(Error::Exists(name)),
            Some(live) if live.stage == Stage::Open || (is_closing && found.is_live()) => {
                self.load(Arc::clone(found), live).await
            }
            _ => Err(Error::NotLive(name)),
        }
    }

    fn fresh(&self, entry: Option<Arc<FeedEntry>>) -> State {
        let mut tail = Tail::default();
        tail.notes.claim = self.claim;
        State {
            entry,
            live: Live {
                id: self.store.new_id(),
                retention: self.target.retention.unwrap_or_default(),
                ..Live::default()
            },
            register: Arc::default(),
            saved: Default::default(),
            tail,
            is_changed: true,
            unborn: Vec::new(),
        }
    }

    async fn load(&self, entry: Arc<FeedEntry>, mut live: Live) -> Result<State> {
        let mut saved = Vec::<Register>::new();
        for path in &live.legends {
            saved.push(read_notes(&*self.store.manifest_at(path).await?)?);
        }
        let mut saved = saved.into_iter();
        let register = saved.next().unwrap_or_default().restored(saved.next());
        live.retention = self.target.retention.unwrap_or(live.retention);
        let mut tail = Tail::default();
        if let Some(last) = live.segments.last() {
            let manifest = self.store.manifest_at(&last.manifest).await?;
            tail.notes = Notes::of(&manifest)?;
            (tail.is_committed, tail.arrived) = (true, Some(last.arrived));
            if self.is_full(&tail, last, live.retention) {
                tail.seal();
            }
            for file in manifest.journal.iter().filter(|_| tail.is_committed) {
                let content = self.store.read_journal(file).await?.content();
                (tail.parcels).extend(Parcel::read_all(&content.map_err(Error::of_journal)?));
            }
        }
        Ok(State {
            entry: Some(entry),
            live,
            saved: (register.edition, register.description().clone()),
            register: Arc::new(Mutex::new(register)),
            tail,
            is_changed: false,
            unborn: Vec::new(),
        })
    }

    fn is_full(&self, tail: &Tail, committed: &Segment, retention: Retention) -> bool {
        let most_bytes = retention.bytes.map_or(u64::MAX, |it| it / RETAINED_PARTS);
        let is_old = |age| now() - committed.arrived.0 > age / RETAINED_PARTS as i64;
        let is_large = committed.records >= self.tail_records
            || committed.bytes >= TAIL_BYTES.min(most_bytes)
            || tail.parcels.len() >= TAIL_PARCELS
            || retention.age.is_some_and(is_old);
        is_large && committed.records > 0 && tail.notes.drafts.is_empty()
    }

    /// Makes this writer the feed's follower in place of any other, and says where that had got to.
    pub(crate) async fn take_claim(&mut self) -> Result<Option<Place>> {
        self.claim = rand::random();
        loop {
            let mut state = self.current(false).await?;
            // What is replaced stays until there is something in its place.
            if self.target.existing == Existing::Replace && state.entry.is_some() {
                return Ok(None);
            }
            if state.live.stage == Stage::Closed {
                self.rebuild_tables(&mut state).await?;
            }
            let place = state.tail.notes.place.clone();
            (state.tail.notes.claim, state.tail.is_changed) = (self.claim, true);
            state.live.stage = Stage::Open;
            if self.save(state).await? {
                return Ok(place);
            }
        }
    }

    async fn rebuild_tables(&self, state: &mut State) -> Result<()> {
        let sealed = state.live.segments.len() - usize::from(state.tail.is_committed);
        for segment in &mut state.live.segments[..sealed] {
            let (options, register) = (self.segment_options(), Arc::clone(&state.register));
            let only = vec![segment.clone()];
            (*segment, _) = rebuild(Arc::clone(&self.store), only, register, options).await?;
            state.unborn.push(segment.manifest.clone());
        }
        Ok(())
    }

    /// Returning means durable, for each delivery whose own outcome is `Ok`. With no deliveries
    /// it only applies the retention.
    pub async fn commit(&mut self, deliveries: &[Delivery]) -> Result<Vec<Result<()>>> {
        self.revise(|state, name| {
            let register = &mut state.register.lock();
            let take = |delivery| state.tail.take(delivery, register, name);
            deliveries.iter().map(take).collect()
        })
        .await
    }

    /// Puts a merged segment in place of its parts, if the feed still has them.
    pub(crate) async fn land(&mut self, merged: &Merged) -> Result<()> {
        if !self.revise(|state, _| merged.apply(state)).await? {
            self.store.discard_manifest(&merged.segment.manifest).await;
        }
        Ok(())
    }

    async fn revise<T>(&mut self, mut change: impl FnMut(&mut State, &str) -> T) -> Result<T> {
        let mut patience = self.patience;
        loop {
            let mut state = self.current(false).await?;
            if let Some(last) = state.live.segments.last()
                && state.tail.is_committed
                && self.is_full(&state.tail, last, state.live.retention)
            {
                state.tail.seal();
            }
            let outcome = change(&mut state, &self.target.name);
            if state.entry.is_none() && !state.tail.is_changed {
                return Ok(outcome);
            }
            if self.save(state).await? {
                return Ok(outcome);
            }
            if !patience.is_zero() {
                tokio::time::sleep(patience.mul_f64(rand::random())).await;
            }
            patience = (2 * patience).min(Duration::from_millis(200));
        }
    }

    /// Commits what has changed, unless another writer got in first.
    pub(crate) async fn save(&mut self, mut state: State) -> Result<bool> {
        state.expire();
        if state.tail.is_changed {
            self.write_tail(&mut state).await?;
        }
        let earlier = state.saved.1.clone();
        let edition = state.register.lock().edition;
        if edition != state.saved.0 || state.live.legends.is_empty() {
            self.write_legend(&mut state, edition).await?;
        }
        if !state.is_changed && state.unborn.is_empty() && self.target.retention.is_none() {
            // A repeat may find its rows in a commit whose sync failed.
            self.store.settle().await?;
            self.state = Some(state);
            return Ok(true);
        }
        let revise = |current: Option<&FeedEntry>, _: &_| {
            let mut entry = self.target.entry_for(current, &state.live);
            let mut live = state.live.clone();
            if let (None, Some(known)) = (self.target.retention, &entry.live) {
                live.retention = known.retention;
            }
            describe(&mut entry, &earlier, &state.saved.1);
            entry.set_live(live);
            entry
        };
        let (name, seen) = (&self.target.name, state.entry.as_deref());
        let Some(entry) = self.store.revise_live(name, seen, revise).await? else {
            for path in &state.unborn {
                self.store.discard_manifest(path).await;
            }
            return Ok(false);
        };
        // From here on these are the feed's own, for the user to alter.
        (self.target.labels, self.target.retention) = Default::default();
        self.id = (self.target.existing != Existing::Append).then(|| state.live.id.clone());
        (state.entry, state.is_changed) = (Some(entry), false);
        state.unborn.clear();
        // A staged store's commits land as one, which must name what any of them joined.
        if !self.store.is_staged() {
            state.live.inherited.clear();
        }
        self.state = Some(state);
        Ok(true)
    }

    async fn write_legend(&self, state: &mut State, edition: u64) -> Result<()> {
        let saving = state.register.lock().save();
        let (description, notes) = (
            saving.register.description().clone(),
            write_notes(&saving.register),
        );
        state.saved = (edition, description.clone());
        let names = saving.register.names;
        let path = (self
            .store
            .write_legend(description, saving.feedlets, names, notes))
        .await?;
        state.live.legends.truncate(saving.is_supplement.into());
        state.live.legends.push(path.clone());
        state.unborn.push(path);
        Ok(())
    }

    async fn write_tail(&self, state: &mut State) -> Result<()> {
        let records = state.tail.parcels.iter().map(Parcel::records).sum();
        let (files, options) = (self.store.segment_writer(records), self.segment_options());
        let (tail, register) = (std::mem::take(&mut state.tail), Arc::clone(&state.register));
        let build = move || {
            let built = write_journal(&tail.parcels, &files).and_then(|()| {
                let parcels = tail.parcels.iter().cloned().map(Ok);
                Ok(build_segment(
                    &tail.notes.carry,
                    parcels,
                    &register,
                    &options,
                    &files,
                )?)
            });
            (tail, files, built)
        };
        let (mut tail, files, built) = crate::on_own_thread(build).await?;
        if built.is_err() {
            files.abandon().await;
        }
        let description;
        (description, tail.notes.next) = built?;
        let segment = Segment {
            records,
            arrived: tail.arrived.unwrap_or((now(), now())),
            ..files.finish(description, write_notes(&tail.notes)).await?
        };
        if tail.is_committed {
            state.live.segments.pop();
        }
        state.unborn.push(segment.manifest.clone());
        state.live.segments.push(segment);
        (tail.is_committed, tail.is_changed) = (true, false);
        state.tail = tail;
        Ok(())
    }
}

fn write_journal(parcels: &[Parcel], files: &SegmentWriter) -> Result<()> {
    const FRAME_BYTES: usize = 4 << 20;
    let mut content = Vec::new();
    for (index, parcel) in parcels.iter().enumerate() {
        parcel.write(&mut content);
        if content.len() >= FRAME_BYTES || index + 1 == parcels.len() {
            Journal::of(&content)
                .and_then(|frame| files.append_journal(&frame, content.len()))
                .map_err(Error::of_journal)?;
            content.clear();
        }
    }
    Ok(())
}

impl State {
    pub fn described(&self) -> &FeedDescription {
        &self.saved.1
    }

    /// Drops the segments that the retention no longer covers.
    fn expire(&mut self) {
        let Retention { age, bytes } = self.live.retention;
        let segments = &mut self.live.segments;
        let mut size: u64 = segments.iter().map(|it| it.bytes).sum();
        let sealed = segments.len() - usize::from(self.tail.is_committed);
        let mut expired = 0;
        for segment in &segments[..sealed] {
            let is_old = age.is_some_and(|age| now() - segment.arrived.1 > age);
            // The newest rows stay, whatever their size.
            let is_surplus = bytes.is_some_and(|most| size > most) && expired + 1 < segments.len();
            if !is_old && !is_surplus {
                break;
            }
            (size, expired) = (size - segment.bytes, expired + 1);
        }
        segments.drain(..expired);
        self.is_changed |= expired > 0;
        // The last segment has the notes.
        self.tail.is_changed |= expired > 0 && segments.is_empty();
    }
}
