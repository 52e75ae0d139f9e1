//! Merges a feed's segments as they come, so that it has few, and their blocks are full.
//!
//! Eight neighbours of one level make one of the next. Up to a size their tables are built again
//! from their journals, which also nests what the cuts between them had parted. Past it nothing
//! would be gained, and only their manifests are joined. So a record is rewritten a few times at
//! most, and the number of segments grows with the logarithm of the feed's age.

use std::sync::Arc;

use parking_lot::Mutex;
use tine_ingest::Options;
use tine_ingest::live::{Carry, Parcel, Register, build_segment};
use tine_store::live::{JournalFile, Segment, SegmentWriter};
use tine_store::{Manifest, Store};
use tokio::runtime::Handle;

use crate::tail::{Notes, write_notes};
use crate::writer::{RETAINED_PARTS, State};
use crate::{Error, Result, Writer};

const FAN_IN: usize = 8;
/// Segments are built again only while they are smaller, together, than either of these.
pub(crate) const REBUILT_RECORDS: u64 = 16 << 20;
const REBUILT_BYTES: u64 = 512 << 20;

pub(crate) struct Merged {
    parts: Vec<Segment>,
    pub segment: Segment,
    /// With the numbers of feedlets that the new tables use. `None` if only manifests were joined.
    register: Option<Register>,
}

impl Merged {
    pub fn apply(&self, state: &mut State) -> bool {
        let segments = &mut state.live.segments;
        let start = (segments.windows(self.parts.len())).position(|found| found == self.parts);
        let agrees = |ours: &Register| state.register.lock().take_numbers(ours);
        let Some(start) = start.filter(|_| self.register.as_ref().is_none_or(agrees)) else {
            return false;
        };
        let parts = segments.splice(start..start + self.parts.len(), [self.segment.clone()]);
        let parts = parts.map(|part| part.manifest);
        (state.live.inherited).extend(parts.filter(|_| self.register.is_none()));
        state.is_changed = true;
        true
    }
}

fn total(segments: &[Segment], of: fn(&Segment) -> u64) -> u64 {
    segments.iter().map(of).sum()
}

/// `new`, with what is known of it from the segments that it stands for.
fn in_place_of(parts: &[Segment], new: Segment) -> Segment {
    let (first, last) = (&parts[0], &parts[parts.len() - 1]);
    Segment {
        level: first.level + u8::from(parts.len() > 1),
        records: total(parts, |it| it.records),
        arrived: (first.arrived.0, last.arrived.1),
        ..new
    }
}

impl Writer {
    /// The merge that is most due, to be run anywhere and then [landed](Self::land), and how many
    /// records it takes.
    pub(crate) fn next_merge(&self) -> Option<(impl Future<Output = Result<Merged>> + use<>, u64)> {
        let state = self.state.as_ref()?;
        let retention = state.live.retention;
        let may_merge = |parts: &&[Segment]| {
            let age = parts[FAN_IN - 1].arrived.1 - parts[0].arrived.0;
            let bytes = total(parts, |it| it.bytes);
            parts.iter().all(|part| part.level == parts[0].level)
                && (retention.age).is_none_or(|most| age <= most / RETAINED_PARTS as i64)
                && (retention.bytes).is_none_or(|most| bytes <= most / RETAINED_PARTS)
        };
        let (_, sealed) = state.live.segments.split_last()?;
        let due = sealed
            .windows(FAN_IN)
            .zip(&state.live.segments[FAN_IN.min(sealed.len())..]);
        let due = due.filter(|(parts, _)| may_merge(parts));
        let (parts, next) = due.min_by_key(|(parts, _)| parts[0].level)?;
        let (parts, next) = (parts.to_vec(), next.manifest.clone());
        let (store, options) = (Arc::clone(&self.store), self.segment_options());
        let register = Arc::new(Mutex::new(state.register.lock().clone()));
        let records = total(&parts, |it| it.records);
        let is_small =
            records <= self.rebuilt_records && total(&parts, |it| it.bytes) <= REBUILT_BYTES;
        let merge = async move {
            if is_small {
                let (own, numbers) = (Arc::clone(&store), Arc::clone(&register));
                let wanted = Notes::of(&*store.manifest_at(&next).await?)?.carry;
                match rebuild(own, parts.clone(), numbers, options).await {
                    // Too many names for one builder, say.
                    Err(Error::Ingest(_)) => {}
                    // Begins and ends that came out of order pair otherwise now, and a call would
                    // be in both this segment and the next, or in neither.
                    Ok((segment, carry)) if !carry.has_same_calls(&wanted) => {
                        store.discard_manifest(&segment.manifest).await;
                    }
                    rebuilt => {
                        return Ok(Merged {
                            parts,
                            segment: rebuilt?.0,
                            register: Some(register.lock().clone()),
                        });
                    }
                }
            }
            Ok(Merged {
                segment: in_place_of(&parts, store.join_segments(&parts).await?),
                parts,
                register: None,
            })
        };
        Some((merge, records))
    }

    /// Does every merge that is due.
    pub async fn merge(&mut self) -> Result<()> {
        while let Some((merge, _)) = self.next_merge() {
            self.land(&merge.await?).await?;
        }
        Ok(())
    }
}

/// The parcels of some segments, read a file at a time and perhaps copied. It blocks.
pub(crate) fn parcels<'a>(
    store: &'a Store,
    manifests: &'a [Arc<Manifest>],
    copy: Option<&'a SegmentWriter>,
) -> impl Iterator<Item = tine_ingest::Result<Parcel>> + 'a {
    let read = move |file: &JournalFile| {
        let journal = Handle::current().block_on(store.read_journal(file))?;
        let content = journal.content().map_err(Error::of_journal)?;
        copy.map_or(Ok(()), |copy| copy.append_journal(&journal, content.len()))
            .map_err(Error::of_journal)?;
        Ok::<_, Error>(Parcel::read_all(&content))
    };
    let files = manifests.iter().flat_map(|manifest| &manifest.journal);
    files.flat_map(move |file| match read(file) {
        Ok(parcels) => parcels.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error.into())],
    })
}

/// One segment with the records of `parts`, and what it would carry on.
pub(crate) async fn rebuild(
    store: Arc<Store>,
    parts: Vec<Segment>,
    register: Arc<Mutex<Register>>,
    options: Options,
) -> Result<(Segment, Carry)> {
    let manifests = store.segment_manifests(&parts).await?;
    let notes = Notes {
        carry: Notes::of(&manifests[0])?.carry,
        ..Notes::default()
    };
    let files = store.segment_writer(total(&parts, |it| it.records));
    let carry = notes.carry.clone();
    let build = move || {
        let parcels = parcels(&store, &manifests, Some(&files));
        let built = build_segment(&carry, parcels, &register, &options, &files);
        (files, built)
    };
    let (files, built) = crate::on_own_thread(build).await?;
    if built.is_err() {
        files.abandon().await;
    }
    let (description, next) = built?;
    let segment = files.finish(description, write_notes(&notes)).await?;
    Ok((in_place_of(&parts, segment), next))
}

/// The same segment with its journal and notes, and no tables.
pub(crate) async fn journal_only(store: Arc<Store>, segment: &Segment) -> Result<Segment> {
    let manifest = store.manifest_at(&segment.manifest).await?;
    let (files, notes) = (store.segment_writer(0), manifest.notes.clone());
    let copy = move || {
        let copied = parcels(&store, &[manifest], Some(&files)).try_for_each(|it| it.map(drop));
        copied.map(|()| files)
    };
    let files = crate::on_own_thread(copy).await??;
    let bare = files.finish(Default::default(), notes).await?;
    Ok(in_place_of(std::slice::from_ref(segment), bare))
}
