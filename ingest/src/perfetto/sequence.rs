//! What one writer's packets leave for its later ones: defaults, and data referred to by number.

use foldhash::HashMap;

use super::clocks::PrivateClocks;
use crate::directory::Directory;
use crate::recorder::{MAX_FRAMES, Recorder};
use crate::wire;

/// The fields of `InternedData`.
#[derive(Clone, Copy)]
pub enum Interned {
    Category = 1,
    EventName = 2,
    AnnotationName = 3,
    SourceLocation = 4,
    FunctionName = 5,
    Frame = 6,
    Callstack = 7,
    MappingPath = 17,
    Mapping = 19,
    LogBody = 20,
    KernelSymbol = 26,
    TypeName = 27,
    AnnotationText = 29,
}

#[derive(Default)]
pub struct Sequence {
    pub clocks: PrivateClocks,
    /// Until the state is next cleared, what refers to it may refer to what was lost.
    pub has_lost_state: bool,
    pub default_clock: Option<u64>,
    pub default_track: Option<u64>,
    /// The tracks of an event's whole and fractional extra counters.
    pub default_counters: [Vec<u64>; 2],
    /// The thread of a writer from before there were tracks, and its latest time.
    pub own_thread: Option<(i64, i64)>,
    pub microseconds: i64,
    /// The sums of incremental counters.
    pub totals: HashMap<u64, f64>,
    interned: HashMap<(u32, u64), Box<[u8]>>,
    interned_bytes: usize,
    /// The recorder's numbers for interned names and stacks.
    pub names: HashMap<u64, u32>,
    stacks: HashMap<u64, Vec<u32>>,
}

impl Sequence {
    pub fn bytes(&self) -> usize {
        let counters = self.default_counters.iter().map(Vec::len).sum::<usize>();
        2 * size_of::<Self>()
            + self.interned_bytes
            + self.clocks.bytes()
            + 32 * (self.totals.len() + counters)
    }

    pub fn clear(&mut self) {
        *self = Self {
            clocks: std::mem::take(&mut self.clocks),
            own_thread: self.own_thread,
            ..Self::default()
        };
    }

    pub fn set_defaults(&mut self, defaults: &[u8]) -> Option<()> {
        let [clock, events] = wire::pick(defaults, [58, 11])?;
        self.default_clock = Some(clock.bits).filter(|&clock| clock > 0);
        self.default_track = wire::repeated(events.bytes, 11)
            .last()
            .map(|track| track.bits);
        self.default_counters = [31, 45].map(|number| {
            wire::repeated(events.bytes, number)
                .flat_map(wire::Value::varints)
                .collect()
        });
        Some(())
    }

    pub fn intern(&mut self, data: &[u8]) -> Option<()> {
        for field in wire::fields(data) {
            let (kind, entry) = field?;
            let [id] = wire::pick(entry.bytes, [1])?;
            self.interned_bytes += entry.bytes.len() + 96;
            if let Some(earlier) = self.interned.insert((kind, id.bits), entry.bytes.into()) {
                self.interned_bytes -= earlier.len() + 96;
                if kind == Interned::EventName as u32 {
                    self.names.remove(&id.bits);
                } else if kind == Interned::Callstack as u32 {
                    self.stacks.remove(&id.bits);
                }
            }
        }
        Some(())
    }

    #[inline]
    pub fn entry(&self, kind: Interned, id: u64) -> Option<&[u8]> {
        self.interned.get(&(kind as u32, id)).map(AsRef::as_ref)
    }

    #[inline]
    pub fn text(&self, kind: Interned, id: u64) -> Option<&[u8]> {
        Some(wire::pick(self.entry(kind, id)?, [2])?[0].bytes)
    }

    /// Innermost first.
    pub fn stack(&mut self, recorder: &mut Recorder, id: u64) -> Option<&[u32]> {
        if !self.stacks.contains_key(&id) {
            let ids = wire::repeated(self.entry(Interned::Callstack, id)?, 2)
                .flat_map(wire::Value::varints);
            let ids: Vec<_> = ids.collect();
            let frames = ids
                .iter()
                .rev()
                .take(MAX_FRAMES + 1)
                .map(|&id| self.frame(&mut recorder.directory, id));
            let frames: Vec<_> = frames.collect::<Option<_>>()?;
            self.interned_bytes += size_of_val(&frames[..]);
            self.stacks.insert(id, frames);
        }
        self.stacks.get(&id).map(AsRef::as_ref)
    }

    fn frame(&self, directory: &mut Directory, id: u64) -> Option<u32> {
        let [function, mapping] = wire::pick(self.entry(Interned::Frame, id)?, [2, 3])?;
        let path = || {
            let last = wire::repeated(self.entry(Interned::Mapping, mapping.bits)?, 7)
                .flat_map(wire::Value::varints)
                .last();
            self.text(Interned::MappingPath, last?)
        };
        Some(match self.text(Interned::FunctionName, function.bits) {
            Some(name @ [_, ..]) => directory.frame(name),
            _ => directory.unnamed_frame(path().unwrap_or_default()),
        })
    }
}
