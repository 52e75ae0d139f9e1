//! What Linux's tracepoints mean, whether they come from ftrace, Perfetto or perf.
//!
//! Nothing here remembers one event for the next, so pieces of a trace can be read at once.

pub mod fields;
pub mod ftrace;
mod markers;

use std::io::Write;

use tine_schema::State;

use crate::args::Args;
use crate::builder::{Change, FlowRole, Head};
use crate::directory::Track;
use crate::recorder::Recorder;
use crate::text::{contains, integer};
use fields::{Fields, Value};

/// When and where something happened, and which thread was on the CPU.
#[derive(Clone, Copy)]
pub struct Context {
    pub ts: i64,
    pub position: u64,
    pub cpu: Option<u16>,
    pub tid: i64,
    pub in_interrupt: bool,
}

/// Every CPU's idle task has this id.
const IDLE: i64 = 0;
/// `cpu_idle`'s state on leaving idle, which is -1 in 32 bits.
const NOT_IDLE: i64 = u32::MAX as i64;
const CLONE_THREAD: i64 = 0x10000;

impl Context {
    /// The thread's track, or the CPU's if it was idle or the thread has gone.
    #[inline]
    pub fn head(self, recorder: &mut Recorder) -> Head {
        match self.tid {
            ..=IDLE => self.on_cpu(recorder),
            tid => self.on_thread(recorder, tid),
        }
    }

    #[inline]
    fn on_thread(self, recorder: &mut Recorder, tid: i64) -> Head {
        Head::on(recorder.track(Track::Thread(tid)), self.ts, self.position)
    }

    fn on_cpu(self, recorder: &mut Recorder) -> Head {
        Head::on(recorder.track(Track::Cpu(self.cpu)), self.ts, self.position)
    }

    /// Takes the CPU from `previous`, which is left in the kernel's `state`, and gives it to `next`.
    #[inline]
    pub fn switch(self, recorder: &mut Recorder, previous: i64, state: Value, next: i64) {
        let leave = state_after_switch(state)
            .map_or(Change::Leave, |state| Change::Enter { state, cpu: None });
        self.change(recorder, previous, leave);
        let after = Self {
            position: self.position + 1,
            ..self
        };
        after.change(
            recorder,
            next,
            Change::Enter {
                state: State::Running,
                cpu: self.cpu,
            },
        );
    }

    /// Changes the state of a thread, unless it is the idle task.
    #[inline]
    pub fn change(self, recorder: &mut Recorder, tid: i64, change: Change) {
        if tid > IDLE {
            let head = self.on_thread(recorder, tid);
            recorder.change(head, change);
        }
    }
}

#[derive(Default)]
pub struct Kernel {
    args: Args,
    name: Vec<u8>,
}

impl Kernel {
    /// `None` if a field that the tracepoint must have is missing.
    pub fn tracepoint(
        &mut self,
        recorder: &mut Recorder,
        at: Context,
        name: &[u8],
        fields: &Fields,
    ) -> Option<()> {
        let name_thread = |recorder: &mut Recorder, tid: &str, name: &str| {
            let tid = fields.integer(tid)?;
            recorder.directory.name_thread(tid, fields.text(name), None);
            Some(tid)
        };
        match name {
            b"sched_switch" => {
                let next = name_thread(recorder, "next_pid", "next_comm")?;
                let previous = name_thread(recorder, "prev_pid", "prev_comm")?;
                at.switch(recorder, previous, fields.get("prev_state")?, next);
                return Some(());
            }
            b"sched_waking" | b"sched_wakeup" | b"sched_wakeup_new" => {
                let woken = name_thread(recorder, "pid", "comm")?;
                let is_by_thread = at.tid > IDLE && at.tid != woken && !at.in_interrupt;
                let waker = is_by_thread.then(|| recorder.track(Track::Thread(at.tid)));
                if fields.integer("success") != Some(0) {
                    at.change(recorder, woken, Change::Wake { waker });
                }
            }
            b"sched_blocked_reason" => {
                let is_io = fields.integer("iowait").or(fields.integer("io_wait")) == Some(1);
                if let Some(state) = state_of_wait_in(fields.text("caller")).filter(|_| !is_io) {
                    at.change(recorder, fields.integer("pid")?, Change::Explain(state));
                }
            }
            b"task_rename" => drop(name_thread(recorder, "pid", "newcomm")),
            b"task_newtask" => {
                let child = name_thread(recorder, "pid", "comm")?;
                if let Some(Value::Integer(flags)) = fields.get("clone_flags")
                    && flags & CLONE_THREAD == 0
                {
                    recorder.directory.name_thread(child, b"", Some(child));
                }
            }
            b"irq_handler_entry" | b"softirq_entry" => {
                let (category, name) = match name {
                    b"softirq_entry" => ("softirq", softirq_name(fields.integer("vec"))),
                    _ => ("irq", fields.text("name")),
                };
                let head = Head {
                    name: recorder.name(name, at.position),
                    category: recorder.category(category.as_bytes()),
                    ..at.on_cpu(recorder)
                };
                recorder.begin(head, FlowRole::default(), fields.write(&mut self.args));
                return Some(());
            }
            b"irq_handler_exit" | b"softirq_exit" => {
                let head = at.on_cpu(recorder);
                recorder.end(head, fields.write(&mut self.args));
                return Some(());
            }
            b"cpu_frequency" | b"cpu_idle" => {
                let (cpu, state) = (fields.integer("cpu_id")?, fields.integer("state")?);
                name.clone_into(&mut self.name);
                write!(self.name, " cpu{cpu}").ok()?;
                let head =
                    recorder.head(Track::counter(&self.name), &self.name, at.ts, at.position);
                recorder.sample(
                    head,
                    if state == NOT_IDLE {
                        -1.0
                    } else {
                        state as f64
                    },
                );
                return Some(());
            }
            _ => {}
        }
        let head = Head {
            name: recorder.name(name, at.position),
            ..at.head(recorder)
        };
        recorder.event(head, fields.write(&mut self.args));
        Some(())
    }
}

/// By a record's flags for a hard, a soft and a non-maskable interrupt.
pub fn is_in_interrupt(flags: u64) -> bool {
    flags & (0x08 | 0x10 | 0x40) != 0
}

/// By the kernel's letters or bits for a task's state. `None` if the thread has ended.
#[inline]
pub fn state_after_switch(state: Value) -> Option<State> {
    const NO_LOAD: i64 = 0x400;
    let bits = match state {
        Value::Text([b'R', ..]) => return Some(State::Runnable),
        Value::Text([b'D', .., b'N']) | Value::Text([b'S' | b'I' | b'P' | b'W', ..]) => {
            return Some(State::Sleep);
        }
        Value::Text([b'D', ..]) => return Some(State::Io),
        Value::Text([b'T' | b't', ..]) => return Some(State::Stopped),
        Value::Text(text) => integer(text)?,
        Value::Integer(bits) => bits,
        Value::Address(_) => return None,
    };
    match bits & 0xff {
        // Higher bits say that it was preempted.
        0 => Some(State::Runnable),
        1 | 0x80 => Some(State::Sleep),
        2 | 0x82 if bits & NO_LOAD != 0 => Some(State::Sleep),
        2 | 0x82 => Some(State::Io),
        4 | 8 | 0x84 | 0x88 => Some(State::Stopped),
        _ => None,
    }
}

/// By the kernel function that an uninterruptible wait was in.
pub fn state_of_wait_in(function: &[u8]) -> Option<State> {
    let has = |parts: &[&str]| parts.iter().any(|part| contains(function, part));
    match () {
        () if has(&["fault"]) => Some(State::PageFault),
        () if has(&["mutex", "rwsem", "down_read", "down_write"]) => Some(State::KernelLock),
        () if function.starts_with(b"down") || function.starts_with(b"__down") => {
            Some(State::Semaphore)
        }
        () => None,
    }
}

fn softirq_name(vector: Option<i64>) -> &'static [u8] {
    const NAMES: [&str; 10] = [
        "HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER",
        "RCU",
    ];
    vector
        .and_then(|vector| NAMES.get(vector as usize))
        .unwrap_or(&"softirq")
        .as_bytes()
}
