//! Where one thread of a reader puts its records.
//!
//! Records are provisional until the collector is [admitted](Collector::admit), so a reader
//! can parse ahead on a guess and [discard](Collector::discard) the result. Collectors are
//! admitted in source order, which makes every number in the feed independent of the threads.

use foldhash::HashMap;

use super::interner::LocalInterner;
use super::parcel::{self, Unpacked};
use super::row::{NONE, Row, Rows, Stream, flag};
use super::sort::Sorter;
use super::spans::{Lineage, Statement};
use super::states::{Change, Detail};
use super::{FeedBuilder, Legend, Tally};
use crate::anomaly::Anomalies;
use crate::error::Result;

/// What every record has. Its numbers come from the same [`Collector`], since it last settled.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub track: u32,
    pub name: u32,
    pub category: u32,
    pub ts: i64,
    /// The byte offset in the source, which orders records of equal time.
    pub position: u64,
}

impl Head {
    /// With no name and no category.
    #[inline]
    pub fn on(track: u32, ts: i64, position: u64) -> Self {
        Self {
            track,
            name: NONE,
            category: NONE,
            ts,
            position,
        }
    }
}

/// A record's part in a flow. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct FlowRole {
    pub id: u64,
    pub arrives: bool,
    pub leaves: bool,
    pub ends: bool,
}

impl FlowRole {
    #[inline]
    pub(crate) fn of_phase(id: u64, phase: u8) -> Self {
        Self {
            id,
            arrives: phase != b's',
            leaves: phase != b'f',
            ends: phase == b'f',
        }
    }

    #[inline(always)]
    fn flags(self) -> u8 {
        (u8::from(self.arrives) * flag::FLOW_IN)
            | (u8::from(self.leaves) * flag::FLOW_OUT)
            | (u8::from(self.ends) * flag::FLOW_END)
    }
}

/// Which interval of its track a point of a flow belongs to. The values stand in for a
/// duration, and sort the point after or before the intervals that start at its time.
#[derive(Clone, Copy, Debug)]
#[repr(i64)]
pub enum Binding {
    Enclosing = -1,
    Next = i64::MAX,
}

#[derive(Default)]
struct Texts {
    names: LocalInterner,
    categories: LocalInterner,
    tracks: LocalInterner,
    track_by_shortcut: HashMap<u128, u32>,
    /// Of a live source: how many tracks have been in a parcel.
    published_tracks: u32,
}

pub struct Collector<'a> {
    builder: &'a FeedBuilder,
    sorter: Sorter<'a>,
    /// For each stream, the lengths of its rows and args that are no longer provisional.
    settled: [(usize, usize); Stream::ALL.len()],
    texts: Texts,
    tally: Tally,
    first_seq: u64,
    /// Whether the numbers of names, categories and tracks stay valid after settling.
    pub(crate) keeps_numbers: bool,
}

impl<'a> Collector<'a> {
    pub fn new(builder: &'a FeedBuilder) -> Self {
        Self {
            builder,
            sorter: Sorter::new(&builder.runs),
            settled: Default::default(),
            texts: Texts::default(),
            tally: Tally::default(),
            first_seq: 0,
            keeps_numbers: false,
        }
    }

    pub fn anomalies(&mut self) -> &mut Anomalies {
        &mut self.tally.anomalies
    }

    /// `text` must be UTF-8.
    #[inline]
    pub fn name(&mut self, text: &[u8]) -> u32 {
        self.texts.names.own.intern(text)
    }

    /// `text` must be UTF-8. An empty category is none.
    #[inline]
    pub fn category(&mut self, text: &[u8]) -> u32 {
        if text.is_empty() {
            NONE
        } else {
            self.texts.categories.own.intern(text)
        }
    }

    /// `key` is the reader's own, and comes back to it in [`Legend::feedlet`](super::Legend::feedlet).
    pub fn track(&mut self, key: &[u8]) -> u32 {
        self.texts.tracks.own.intern(key)
    }

    /// As [`Self::track`], for a key that a number identifies and that is slower to build.
    #[inline]
    pub fn track_by_shortcut(&mut self, shortcut: u128, key: impl FnOnce() -> Vec<u8>) -> u32 {
        let Texts {
            tracks,
            track_by_shortcut,
            ..
        } = &mut self.texts;
        *track_by_shortcut
            .entry(shortcut)
            .or_insert_with(|| tracks.own.intern(&key()))
    }

    /// `dur` is not negative, and `ts + dur` does not overflow.
    #[inline]
    pub fn interval(&mut self, head: Head, dur: i64, flow: FlowRole, args: &[u8]) {
        self.tally.last = self.tally.last.max(head.ts + dur);
        self.push(Stream::Intervals, head, (dur, flow.id, flow.flags()), args);
    }

    /// An [interval](Self::interval) that had not ended after `dur`.
    pub fn cut_short(&mut self, head: Head, dur: i64, args: &[u8]) {
        self.tally.last = self.tally.last.max(head.ts + dur);
        self.push(Stream::Intervals, head, (dur, 0, flag::UNFINISHED), args);
    }

    /// An interval that is known to have no end.
    pub fn unfinished(&mut self, head: Head, flow: FlowRole, args: &[u8]) {
        self.push(
            Stream::Marks,
            head,
            (0, flow.id, flow.flags() | flag::UNFINISHED),
            args,
        );
    }

    #[inline]
    pub fn begin(&mut self, head: Head, flow: FlowRole, args: &[u8]) {
        self.push(Stream::Marks, head, (0, flow.id, flow.flags()), args);
    }

    /// Ends the track's latest open begin of this name, or of any if the name is [`NONE`].
    #[inline]
    pub fn end(&mut self, head: Head, args: &[u8]) {
        self.push(Stream::Marks, head, (0, 0, flag::END), args);
    }

    /// Begins an interval that nests only in those of the same `id`, a well-mixed hash.
    /// The track stands for as many lanes as its intervals need.
    pub fn async_begin(&mut self, head: Head, id: u64, args: &[u8]) {
        self.push(Stream::AsyncMarks, head, (0, id, 0), args);
    }

    /// As [`Self::end`], among the begins of `id` on any track, but for choice on its own.
    pub fn async_end(&mut self, head: Head, id: u64, args: &[u8]) {
        self.push(Stream::AsyncMarks, head, (0, id, flag::END), args);
    }

    /// A record of Chrome's phase `s`, `t` or `f`.
    #[inline]
    pub(crate) fn flow_step(&mut self, head: Head, id: u64, phase: u8, binds_to_enclosing: bool) {
        let is_next = phase == b'f' && !binds_to_enclosing;
        let binding = if is_next {
            Binding::Next
        } else {
            Binding::Enclosing
        };
        self.flow_point(head, FlowRole::of_phase(id, phase), binding);
    }

    pub fn flow_point(&mut self, head: Head, flow: FlowRole, binding: Binding) {
        self.flow_point_after(head, flow, binding as i64);
    }

    /// A point on the latest interval before it in the source that starts with it and lasts `dur`.
    pub(crate) fn flow_point_after(&mut self, head: Head, flow: FlowRole, dur: i64) {
        self.tally.anchors += 1;
        self.push(
            Stream::Intervals,
            head,
            (dur, flow.id, flow.flags() | flag::ANCHOR),
            &[],
        );
    }

    #[inline]
    pub fn sample(&mut self, head: Head, value: f64) {
        // `seq` orders samples, and a field that never varies takes no room in a run.
        let head = Head {
            position: 0,
            ..head
        };
        self.push(
            Stream::Samples,
            head,
            (value.to_bits() as i64, self.tally.seq, 0),
            &[],
        );
        self.tally.seq += 1;
    }

    #[inline]
    pub fn event(&mut self, head: Head, args: &[u8]) {
        self.push(Stream::Events, head, (0, self.tally.seq, 0), args);
        self.tally.seq += 1;
    }

    /// `key` comes back to the reader in [`Legend::frames`](super::Legend::frames).
    pub fn stack(&mut self, head: Head, key: &[u8]) {
        let category = self.category(b"cpu");
        self.weighted_stack(Head { category, ..head }, 1, key);
    }

    /// As [`Self::stack`]. The head's category is the stack's `kind`, and must not be [`NONE`].
    pub fn weighted_stack(&mut self, head: Head, weight: i64, key: &[u8]) {
        self.push(Stream::Stacks, head, (weight, 0, 0), key);
    }

    /// A wait's `dur` is as an [interval](Self::interval)'s.
    #[inline]
    pub fn change(&mut self, head: Head, change: Change) {
        let (dur, tag) = change.pack();
        self.tally.last = self.tally.last.max(head.ts + dur);
        let head = Head {
            name: NONE,
            category: NONE,
            ..head
        };
        self.push(Stream::States, head, (dur, tag, 0), &[]);
    }

    /// A [`Change::Wait`] that also has what a row of `states` has.
    pub(crate) fn whole_state(
        &mut self,
        head: Head,
        wait: Change,
        cpu: Option<u16>,
        is_unfinished: bool,
    ) {
        self.change(head, wait);
        if let Some(row) = self.sorter.buffers[Stream::States as usize].rows.last_mut() {
            row.tag = Detail::of(row).with_cpu(cpu);
            *row = row.with(u8::from(is_unfinished) * flag::UNFINISHED);
        }
    }

    /// An [interval](Self::interval) whose parent is stated. Its track holds no other kind.
    pub fn span(&mut self, head: Head, dur: i64, lineage: Lineage, args: &[u8]) {
        self.tally.last = self.tally.last.max(head.ts + dur);
        let statement = Statement {
            dur,
            id: lineage.id,
            other: lineage.parent.unwrap_or(0),
        };
        let args = [bytemuck::bytes_of(&statement), args].concat();
        self.push(Stream::Spans, head, (0, lineage.family, 0), &args);
    }

    /// A flow, named by `head`, from the span with the id `from` to the span `to`.
    pub fn link(&mut self, head: Head, from: u64, to: Lineage) {
        self.tally.has_links = true;
        let statement = Statement {
            dur: 0,
            id: to.id,
            other: from,
        };
        self.push(
            Stream::Spans,
            head,
            (0, to.family, flag::ANCHOR),
            bytemuck::bytes_of(&statement),
        );
    }

    pub(crate) fn text_bytes(&self) -> usize {
        let Texts {
            names,
            categories,
            tracks,
            ..
        } = &self.texts;
        names.own.bytes() + categories.own.bytes() + tracks.own.bytes()
    }

    /// The size of the provisional records.
    #[inline]
    pub fn provisional_bytes(&self) -> usize {
        let settled = self
            .settled
            .iter()
            .map(|(rows, args)| rows * size_of::<Row>() + args);
        self.sorter.buffers.iter().map(Rows::bytes).sum::<usize>() - settled.sum::<usize>()
    }

    #[inline(always)]
    fn push(
        &mut self,
        stream: Stream,
        head: Head,
        (value, tag, flags): (i64, u64, u8),
        args: &[u8],
    ) {
        let Head {
            track,
            name,
            category,
            ts,
            position,
        } = head;
        self.tally.first = self.tally.first.min(ts);
        self.tally.last = self.tally.last.max(ts);
        let row = Row {
            track,
            name,
            category,
            args_len: 0,
            ts,
            value,
            tag,
            origin: position << 8,
        };
        self.sorter.buffers[stream as usize].push(row.with(flags), args);
    }

    /// Forgets the provisional records.
    pub fn discard(&mut self) {
        for (buffer, &(rows, args)) in self.sorter.buffers.iter_mut().zip(&self.settled) {
            buffer.rows.truncate(rows);
            buffer.args.truncate(args);
        }
        self.texts = Texts::default();
        self.tally = Tally::default();
    }

    /// Makes the provisional records, which end at `position`, the next of the feed.
    /// This is the quick step that must be taken in turn; [`Self::settle`] must follow.
    pub fn admit(&mut self, position: u64) -> Result<()> {
        if self.builder.is_live() {
            return Ok(());
        }
        let mut shared = self.builder.shared.lock();
        self.texts.names.share(&mut shared.names);
        self.texts.categories.share(&mut shared.categories);
        self.texts.tracks.share(&mut shared.tracks);
        self.first_seq = shared.tally.seq;
        shared.tally.add(&std::mem::take(&mut self.tally));
        self.builder.check(&shared, position)
    }

    /// Gives the admitted records the feed's numbers, and sorts them if enough have gathered.
    pub fn settle(&mut self) -> Result<()> {
        if self.builder.is_live() {
            return Ok(());
        }
        let Texts {
            names,
            categories,
            tracks,
            ..
        } = &self.texts;
        for stream in Stream::ALL {
            let settled = self.settled[stream as usize].0;
            for row in &mut self.sorter.buffers[stream as usize].rows[settled..] {
                stream.renumber_tracks(row, |track| tracks.translate(track));
                row.name = names.translate(row.name);
                row.category = categories.translate(row.category);
                match stream {
                    Stream::Samples | Stream::Events => row.tag += self.first_seq,
                    Stream::AsyncMarks | Stream::Spans => {
                        *row = Row {
                            value: row.track.into(),
                            ..row.bucketed()
                        }
                    }
                    _ => {}
                }
            }
        }
        self.forget_many_texts();
        self.sorter.make_room()?;
        self.settled = self
            .sorter
            .buffers
            .each_ref()
            .map(|buffer| (buffer.rows.len(), buffer.args.len()));
        Ok(())
    }

    fn forget_many_texts(&mut self) {
        if !self.keeps_numbers && self.text_bytes() > self.builder.budget().window / 2 {
            self.texts = Texts::default();
        }
    }

    /// Of a live source, whose records stay provisional: sends those so far, which are all that
    /// come before `position`.
    pub(crate) fn publish(&mut self, legend: &dyn Legend, position: u64) -> Result<()> {
        let Some(outlet) = &self.builder.outlet else {
            return Ok(());
        };
        let texts = parcel::Texts {
            names: &self.texts.names.own,
            categories: &self.texts.categories.own,
            tracks: &self.texts.tracks.own,
        };
        let tracks = texts.tracks.len();
        let new_tracks = std::mem::replace(&mut self.texts.published_tracks, tracks)..tracks;
        let (rows, tally) = (&mut self.sorter.buffers, std::mem::take(&mut self.tally));
        (outlet.lock()).publish(rows, texts, new_tracks, &tally, Some(legend), position)?;
        self.forget_many_texts();
        Ok(())
    }

    /// Admits and settles the records of a parcel, which starts at `position` in the feed.
    pub(crate) fn take_in(&mut self, parcel: &Unpacked, position: u64) -> Result<()> {
        let Texts {
            names,
            categories,
            tracks,
            ..
        } = &mut self.texts;
        let mut lists = parcel.texts.iter();
        let [names, categories, tracks] = [names, categories, tracks].map(|local| {
            let texts = lists.next().into_iter().flatten();
            texts.map(|text| local.own.intern(text)).collect::<Vec<_>>()
        });
        let own = |numbers: &[u32], id: u32| numbers.get(id as usize).copied().unwrap_or(NONE);
        let shift = position.wrapping_sub(parcel.stretch.start) << 8;
        let (mut rows, tally) = (Vec::new(), &mut self.tally);
        for &(stream, bytes) in &parcel.pages {
            let args = parcel::unpack_rows(bytes, &mut rows);
            let mut args_end = 0;
            for row in &mut rows {
                (row.name, row.category) = (own(&names, row.name), own(&categories, row.category));
                stream.renumber_tracks(row, |track| own(&tracks, track));
                row.origin = row.origin.wrapping_add(shift);
                tally.first = tally.first.min(row.ts);
                tally.last = tally.last.max(stream.end(row, &args[args_end..]));
                if row.has(flag::ANCHOR) {
                    tally.anchors += u64::from(stream == Stream::Intervals);
                    tally.has_links |= stream == Stream::Spans;
                }
                args_end += row.args_len as usize;
            }
            let buffer = &mut self.sorter.buffers[stream as usize];
            buffer.rows.extend_from_slice(&rows);
            buffer.args.extend_from_slice(&args[..args_end]);
        }
        tally.seq = parcel.stretch.seq;
        self.admit(position)?;
        self.settle()
    }

    /// Hands over the settled records. There must be no others.
    pub fn finish(self) -> Result<()> {
        self.sorter.finish()
    }
}
