//! What Linux's `perf` writes: `perf.data`, the text of `perf script`, and `perf stat`'s CSV.

mod attribute;
mod container;
pub mod data;
mod formats;
mod maps;
pub mod script;
pub mod stat;
mod symboliser;
mod symbols;

pub use symboliser::Symboliser;

use tine_schema::State;

use crate::builder::Change;
use crate::kernel::fields::Fields;
use crate::kernel::{Context, state_after_switch};
use crate::recorder::Recorder;
use crate::text::{contains, split};

/// The tracepoint that an event such as `sched:sched_switch` is.
fn tracepoint(event: &[u8]) -> Option<&[u8]> {
    let name = split(event, b':')?.1;
    let name = split(name, b':').map_or(name, |(name, _)| name);
    let is_modifiers = name.iter().all(|letter| b"ukhIGHpPSDWebR".contains(letter));
    (!is_modifiers && !event.contains(&b'/')).then_some(name)
}

/// The `kind` of the stacks that an event samples.
fn stack_kind(event: &[u8]) -> &[u8] {
    let name = match split(event, b'/') {
        // As in `cpu_core/cycles/u` and `cpu-clock/freq=99/`.
        Some((unit, name))
            if unit == b"cpu" || unit.starts_with(b"cpu_") || unit.starts_with(b"arm") =>
        {
            name
        }
        _ => event,
    };
    let name = name
        .split(|byte| b":/,".contains(byte))
        .next()
        .unwrap_or_default();
    match name {
        b"" | b"cycles" | b"cpu-cycles" | b"cpu_cycles" | b"cycles-ct" | b"cpu-clock"
        | b"task-clock" => b"cpu",
        _ if contains(event, "offcpu-time") => b"wait",
        _ if tracepoint(event).is_some() || event.contains(&b'=') => event,
        _ => name,
    }
}

/// As [`stack_kind`], for an event with these fields.
fn kind_with_fields<'a>(kind: &'a [u8], fields: &Fields) -> &'a [u8] {
    match fields.get("prev_state").and_then(state_after_switch) {
        Some(State::Runnable) | None => kind,
        Some(_) => b"wait",
    }
}

/// A `PERF_RECORD_SWITCH`, which tells less than the `sched_switch` that may precede it.
fn switch(recorder: &mut Recorder, at: Context, is_out: bool, is_preempted: bool) {
    let (state, cpu) = match (is_out, is_preempted) {
        (false, _) => (State::Running, at.cpu),
        (true, true) => (State::Runnable, None),
        (true, false) => (State::Sleep, None),
    };
    at.change(recorder, at.tid, Change::Confirm { state, cpu });
}
