//! Puts the readings of any clock on the trace's one clock, by snapshots of several at once.

use foldhash::HashMap;

use crate::directory::Directory;
use crate::wire;

pub const REALTIME: u64 = 1;
pub const MONOTONIC: u64 = 3;
pub const BOOTTIME: u64 = 6;
/// These belong to one sequence.
const PRIVATE: std::ops::Range<u64> = 64..128;

/// Nanoseconds on a clock of the whole trace, or on the trace's own if it has no number.
pub type Reading = (Option<u64>, i64);

#[derive(Default)]
pub struct Clocks {
    /// It stays once a time has been put on it.
    own: Option<u64>,
    /// For each clock, its readings in order, each with what to add from then on.
    offsets: HashMap<u64, Vec<(i64, i64)>>,
    count: usize,
}

struct Private {
    /// The clock that it is tied to, and what to add to reach that.
    base: Reading,
    unit: i64,
    /// The latest reading, if each time is the step from the one before.
    latest: Option<i64>,
}

#[derive(Default)]
pub struct PrivateClocks(HashMap<u64, Private>);

impl PrivateClocks {
    #[inline]
    pub fn read(&mut self, clock: Option<u64>, timestamp: u64) -> Option<Reading> {
        let mut count = timestamp as i64;
        let Some(number) = clock.filter(|number| PRIVATE.contains(number)) else {
            return Some((clock, count));
        };
        let private = self.0.get_mut(&number)?;
        if let Some(latest) = &mut private.latest {
            count = latest.checked_add(count)?;
            *latest = count;
        }
        let (base, offset) = private.base;
        Some((base, count.checked_mul(private.unit)?.checked_add(offset)?))
    }

    pub fn bytes(&self) -> usize {
        self.0.len() * 2 * size_of::<Private>()
    }
}

impl Clocks {
    pub fn bytes(&self) -> usize {
        self.count * 32 + self.offsets.len() * 128
    }

    pub fn snapshot(&mut self, snapshot: &[u8], private: &mut PrivateClocks) -> Option<()> {
        let [stated] = wire::pick(snapshot, [2])?;
        let clocks = wire::repeated(snapshot, 1).take(256).map(|clock| {
            let [number, count, is_incremental, unit] = wire::pick(clock.bytes, [1, 2, 3, 4])?;
            let unit = unit.int().max(1);
            let latest = (is_incremental.bits != 0).then_some(count.int());
            Some((number.bits, count.int().checked_mul(unit)?, unit, latest))
        });
        let (own_clocks, shared): (Vec<_>, Vec<_>) = clocks
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .partition(|clock| PRIVATE.contains(&clock.0));
        let has = |number| {
            shared
                .iter()
                .any(|clock| clock.0 == number)
                .then_some(number)
        };
        let first = shared.first().map(|clock| clock.0);
        if self.own.is_none() && (stated.bits > 0 || shared.len() > 1) {
            self.own = Some(stated.bits)
                .filter(|&number| number > 0)
                .or(has(BOOTTIME))
                .or(has(MONOTONIC))
                .or(first);
        }
        let base = shared.iter().min_by_key(|clock| {
            (
                Some(clock.0) != self.own,
                !self.offsets.contains_key(&clock.0),
            )
        });
        for (number, time, unit, latest) in own_clocks {
            let base = base.map_or(Some((None, 0)), |base| {
                Some((Some(base.0), base.1.checked_sub(time)?))
            })?;
            private.0.insert(number, Private { base, unit, latest });
        }
        let Some(now) = base.and_then(|base| self.related(base.0, base.1)) else {
            return Some(());
        };
        for &(number, time, ..) in shared.iter().filter(|clock| Some(clock.0) != self.own) {
            let (offsets, offset) = (
                self.offsets.entry(number).or_default(),
                now.checked_sub(time)?,
            );
            if offsets
                .last()
                .is_none_or(|last| last.0 < time && last.1 != offset)
            {
                offsets.push((time, offset));
                self.count += 1;
            }
        }
        Some(())
    }

    /// In a trace with no snapshot, the first clock to be used is the trace's.
    #[inline]
    pub fn convert(&mut self, (clock, time): Reading) -> Option<i64> {
        let Some(clock) = clock else {
            return Some(time);
        };
        self.own.get_or_insert(clock);
        self.related(clock, time)
    }

    /// By the latest snapshot before, else the first.
    #[inline]
    pub fn related(&self, clock: u64, time: i64) -> Option<i64> {
        if self.own.unwrap_or(BOOTTIME) == clock {
            return Some(time);
        }
        let offsets = self.offsets.get(&clock)?;
        let after = offsets.partition_point(|offset| offset.0 <= time);
        time.checked_add(offsets.get(after.saturating_sub(1))?.1)
    }

    pub fn describe(&self, directory: &mut Directory) {
        let name = match self.own {
            Some(REALTIME | 2) => Some("realtime"),
            Some(MONOTONIC | 4) => Some("monotonic"),
            Some(5) => Some("monotonic_raw"),
            Some(BOOTTIME) => Some("boottime"),
            _ => None,
        };
        directory.clock = name.map(Into::into);
        directory.wall_offset = match self
            .offsets
            .get(&REALTIME)
            .and_then(|offsets| offsets.first())
        {
            _ if name == Some("realtime") => Some(0),
            first => first.and_then(|first| first.1.checked_neg()),
        };
    }
}
