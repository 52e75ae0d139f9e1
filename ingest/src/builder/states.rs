//! Turns a thread's changes of state, in time order, into rows that do not overlap.
//!
//! A kernel reports each change as it happens. A virtual machine reports whole waits, which
//! interrupt whatever state the thread is otherwise in; of nested waits the innermost shows.

use tine_schema::State;

use super::block::Blocks;
use super::provisional::Provisional;
use super::row::{NONE, Row, Stream, flag};
use crate::anomaly::{Anomalies, Oddity};
use crate::error::Result;

/// What happens to a thread. A `waker` is a track.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    Enter {
        state: State,
        cpu: Option<u16>,
    },
    /// As `Enter`, from a source that tells states rather than switches, so that any may follow any.
    Become {
        state: State,
        cpu: Option<u16>,
    },
    /// As `Enter`, unless a better source has just put the thread on or off the CPU.
    Confirm {
        state: State,
        cpu: Option<u16>,
    },
    /// It becomes runnable, unless it already runs or may run.
    Wake {
        waker: Option<u32>,
    },
    /// Its latest uninterruptible wait turns out to have been this state.
    Explain(State),
    /// It is in `state` for `dur`, and then goes on as before.
    Wait {
        state: State,
        dur: i64,
        waker: Option<u32>,
    },
    /// It ends, or the trace says no more of it.
    Leave,
    /// As `Leave`, but nothing saw its last state end.
    Vanish,
}

/// What a row's `tag` holds.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Detail {
    /// A track plus one, or 0.
    waker: u32,
    /// Likewise.
    cpu: u16,
    pub state: u8,
    change: u8,
}

const ENTER: u8 = 0;
const CONFIRM: u8 = 1;
const WAKE: u8 = 2;
const EXPLAIN: u8 = 3;
const WAIT: u8 = 4;
const LEAVE: u8 = 5;
const VANISH: u8 = 6;
const BECOME: u8 = 7;

impl Change {
    /// A row's `value` and `tag`.
    #[inline]
    pub(super) fn pack(self) -> (i64, u64) {
        let (change, state, cpu, waker, dur) = match self {
            Self::Enter { state, cpu } => (ENTER, state, cpu, None, 0),
            Self::Become { state, cpu } => (BECOME, state, cpu, None, 0),
            Self::Confirm { state, cpu } => (CONFIRM, state, cpu, None, 0),
            Self::Wake { waker } => (WAKE, State::Runnable, None, waker, 0),
            Self::Explain(state) => (EXPLAIN, state, None, None, 0),
            Self::Wait { state, dur, waker } => (WAIT, state, None, waker, dur),
            Self::Vanish => (VANISH, State::Stopped, None, None, 0),
            Self::Leave => (LEAVE, State::Stopped, None, None, 0),
        };
        let detail = Detail {
            waker: 0,
            cpu: 0,
            state: state as u8,
            change,
        };
        (
            dur,
            bytemuck::cast::<_, Detail>(detail.with_cpu(cpu)).with_waker(waker.unwrap_or(NONE)),
        )
    }
}

impl Detail {
    pub fn of(row: &Row) -> Self {
        bytemuck::cast(row.tag)
    }

    pub fn state(self) -> State {
        State::ALL[usize::from(self.state)]
    }

    pub fn cpu(self) -> Option<u16> {
        self.cpu.checked_sub(1)
    }

    /// A track, or [`NONE`].
    pub fn waker(self) -> u32 {
        self.waker.wrapping_sub(1)
    }

    pub fn with_cpu(self, cpu: Option<u16>) -> u64 {
        let cpu = cpu.map_or(0, |cpu| cpu.wrapping_add(1));
        bytemuck::cast(Self { cpu, ..self })
    }

    pub fn with_waker(self, track: u32) -> u64 {
        let waker = track.wrapping_add(1);
        bytemuck::cast(Self { waker, ..self })
    }
}

pub struct Timeline<'a> {
    blocks: Blocks<'a>,
    anomalies: &'a mut Anomalies,
    last_moment: i64,
    track: u32,
    /// The change that put the thread in its state, and up to when there are rows.
    current: Option<Row>,
    written_to: i64,
    waits: Vec<Row>,
    /// The latest row, which may still be explained.
    held: Option<Row>,
    pub provisional: Option<&'a Provisional>,
}

impl<'a> Timeline<'a> {
    pub fn new(blocks: Blocks<'a>, last_moment: i64, anomalies: &'a mut Anomalies) -> Self {
        Self {
            blocks,
            anomalies,
            last_moment,
            track: 0,
            current: None,
            written_to: i64::MIN,
            waits: Vec::new(),
            held: None,
            provisional: None,
        }
    }

    #[inline]
    pub fn push(&mut self, row: &Row) -> Result<()> {
        if row.track != self.track {
            self.leave_track()?;
            self.track = row.track;
        }
        let detail = Detail::of(row);
        let before = self.current.as_ref().map(|row| Detail::of(row).state());
        let (ran, runs) = (before.map(State::is_running), detail.state().is_running());
        match detail.change {
            CONFIRM if ran == Some(runs) => return Ok(()),
            WAKE if ran == Some(true) || before == Some(State::Runnable) => return Ok(()),
            EXPLAIN => {
                let mut latest = self.current.iter_mut().chain(&mut self.held);
                if let Some(wait) = latest.find(|row| Detail::of(row).state() == State::Io) {
                    let state = detail.state;
                    wait.tag = bytemuck::cast(Detail {
                        state,
                        ..Detail::of(wait)
                    });
                }
                return Ok(());
            }
            // Two switches in, or two out: nothing tells when the first state ended.
            ENTER if ran == Some(runs) => {
                self.anomalies.note(Oddity::MISSING_SWITCH, row.position());
                self.current = None;
            }
            _ => {}
        }
        self.write_up_to(row.ts, u8::from(detail.change == VANISH) * flag::UNFINISHED)?;
        match detail.change {
            WAIT => self.waits.push(*row),
            LEAVE | VANISH => self.current = None,
            _ => self.current = Some(*row),
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.leave_track()?;
        self.blocks.cut()
    }

    fn leave_track(&mut self) -> Result<()> {
        if let (Some(provisional), Some(current)) = (self.provisional, self.current) {
            let ends = self.waits.iter().map(|wait| wait.ts + wait.value);
            let ts = ends.fold(self.written_to, i64::max);
            provisional.carry(Stream::States, Row { ts, ..current }, &[]);
        }
        self.write_up_to(self.last_moment, flag::UNFINISHED)?;
        (self.current, self.written_to) = (None, i64::MIN);
        self.held
            .take()
            .map_or(Ok(()), |row| self.blocks.push(&row, &[]))
    }

    #[inline]
    fn write_up_to(&mut self, ts: i64, flags: u8) -> Result<()> {
        while let Some(wait) = self.waits.pop_if(|wait| wait.ts + wait.value <= ts) {
            self.write(wait, wait.ts + wait.value)?;
        }
        if let Some(&wait) = self.waits.last() {
            let tag = Detail::of(&wait).with_waker(NONE);
            self.write(Row { tag, ..wait }, ts)?;
        } else if let Some(current) = self.current {
            self.write(current.with(flags), ts)?;
        }
        self.written_to = ts;
        Ok(())
    }

    /// An empty row is kept only for its waker.
    #[inline]
    fn write(&mut self, row: Row, end: i64) -> Result<()> {
        let ts = self.written_to;
        if end < ts || (end == ts && Detail::of(&row).waker() == NONE) {
            return Ok(());
        }
        self.written_to = end;
        let value = end.saturating_sub(ts);
        let earlier = self.held.replace(Row { ts, value, ..row });
        earlier.map_or(Ok(()), |row| self.blocks.push(&row, &[]))
    }
}
