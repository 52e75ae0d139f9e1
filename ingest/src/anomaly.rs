//! The oddities that a source can have, and their tally.

use std::collections::BTreeMap;

use tine_schema::Anomaly;

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Oddity {
    kind: &'static str,
    explanation: &'static str,
    /// Whether the source is at fault, so that `--strict` refuses it.
    is_repair: bool,
}

const fn repair(kind: &'static str, explanation: &'static str) -> Oddity {
    Oddity {
        kind,
        explanation,
        is_repair: true,
    }
}

const fn remark(kind: &'static str, explanation: &'static str) -> Oddity {
    Oddity {
        kind,
        explanation,
        is_repair: false,
    }
}

impl Oddity {
    pub const TRUNCATED: Self = repair(
        "truncated",
        "the source is cut short; every complete record is kept",
    );
    pub const MALFORMED_RECORD: Self = repair(
        "malformed_record",
        "text that is no record is skipped up to the next record",
    );
    pub const TRAILING_COMMA: Self = repair(
        "trailing_comma",
        "a comma before a closing bracket is ignored",
    );
    pub const BARE_WORD: Self = repair(
        "bare_word",
        "a word that JSON lacks, such as inf or nan, is kept as a string",
    );
    pub const CONTROL_CHARACTER: Self = repair(
        "control_character",
        "an unescaped control character in a string is kept",
    );
    pub const LONE_BACKSLASH: Self = repair(
        "lone_backslash",
        "a backslash that starts no escape stands for itself",
    );
    pub const INVALID_UNICODE: Self =
        repair("invalid_unicode", "text that is not Unicode becomes U+FFFD");
    pub const MISSING_PHASE: Self = repair("missing_phase", "a record without a \"ph\" is skipped");
    pub const INVALID_TIME: Self = repair(
        "invalid_time",
        "a record whose time is missing, no number or beyond 64 bits of nanoseconds is skipped",
    );
    pub const NEGATIVE_DURATION: Self =
        repair("negative_duration", "a negative duration becomes 0");
    pub const INVALID_COUNTER: Self = repair(
        "invalid_counter",
        "a counter value that is missing or no number makes no sample",
    );
    pub const UNMATCHED_END: Self =
        repair("unmatched_end", "an end with no begin makes no interval");
    pub const UNFINISHED: Self = repair(
        "unfinished_interval",
        "a begin with no end runs to the feed's last moment and is marked unfinished",
    );
    pub const LOST_CHUNKS: Self = repair(
        "lost_chunks",
        "a feedlet's sequence numbers show that event chunks are missing",
    );
    pub const MALFORMED_CHUNK: Self = repair(
        "malformed_chunk",
        "the part of a chunk that cannot be decoded is skipped",
    );
    pub const UNDECLARED_FEEDLET: Self = repair(
        "undeclared_feedlet",
        "a feedlet that was never added is made on first use",
    );
    pub const TICK_FREQUENCY: Self = repair(
        "tick_frequency",
        "the tick frequency is missing, invalid or changes; the first valid one holds, else a tick is a nanosecond",
    );
    pub const RAGGED_ROW: Self = repair(
        "ragged_row",
        "a row with more cells than the header is skipped",
    );
    pub const PARENT_CYCLE: Self = repair(
        "parent_cycle",
        "spans are each other's ancestors; one of them becomes a root",
    );
    pub const UNDEFINED_REFERENCE: Self = repair(
        "undefined_reference",
        "a record refers to a name, track or frame that the source never defines",
    );
    pub const UNKNOWN_CLOCK: Self = repair(
        "unknown_clock",
        "a record on a clock that no snapshot relates to the trace's is skipped",
    );
    pub const LOST_EVENTS: Self = remark(
        "lost_events",
        "the recorder reports that it lost data, as when a buffer overflows",
    );
    pub const MISSING_SWITCH: Self = remark(
        "missing_switch",
        "a thread is switched in twice, or out twice; the time between has no state",
    );
    pub const MISSING_PARENT: Self = remark(
        "missing_parent",
        "a span's parent is not in the feed, so it is a root",
    );
    pub const MISSING_SYMBOLS: Self = remark(
        "missing_symbols",
        "a binary is absent or is another build, so its frames are named after the file",
    );
    pub const NOT_UNWOUND: Self = remark(
        "not_unwound",
        "a sample holds a copy of its stack, of which only the top frame is named; perf script unwinds it",
    );
    pub const CUT_VALUE: Self = remark(
        "cut_value",
        "a stack or a value that is too deep or too long is cut short",
    );
    pub const CROSSING: Self = remark(
        "crossing_interval",
        "an interval starts inside another and outlives it; both are kept, and neither is the other's parent",
    );
    pub const UNBOUND_FLOW: Self = remark(
        "unbound_flow",
        "a flow event with no interval to attach to makes no link",
    );
    pub const UNMATCHED_FLOW: Self = remark(
        "unmatched_flow",
        "a flow event with no other end makes no link",
    );
    pub const UNSUPPORTED: Self = remark(
        "unsupported_record",
        "a kind of record that has no table, such as an object snapshot, a memory dump or vendor data, is skipped",
    );
}

/// How often each oddity was met, and its least position.
#[derive(Clone, Debug, Default)]
pub struct Anomalies(BTreeMap<Oddity, (u64, u64)>);

impl Anomalies {
    #[cold]
    pub fn note(&mut self, oddity: Oddity, position: u64) {
        self.note_many(oddity, 1, position);
    }

    pub fn note_many(&mut self, oddity: Oddity, count: u64, position: u64) {
        let (total, first) = self.0.entry(oddity).or_insert((0, position));
        *total += count;
        *first = position.min(*first);
    }

    pub fn add(&mut self, other: &Self) {
        for (&oddity, &(count, position)) in &other.0 {
            self.note_many(oddity, count, position);
        }
    }

    pub fn has(&self, oddity: Oddity) -> bool {
        self.0.contains_key(&oddity)
    }

    /// Fails with the first repair, if there is one.
    pub fn refuse_repairs(&self) -> Result<()> {
        let repairs = self.0.iter().filter(|(oddity, _)| oddity.is_repair);
        match repairs.min_by_key(|(_, (_, position))| position) {
            None => Ok(()),
            Some((oddity, &(_, position))) => Err(Error::NeedsRepair {
                position,
                kind: oddity.kind,
                explanation: oddity.explanation,
            }),
        }
    }

    pub fn describe(&self) -> Vec<Anomaly> {
        let describe = |(oddity, &(count, position)): (&Oddity, _)| Anomaly {
            kind: oddity.kind.into(),
            // The decompressor and the reader both notice the same cut.
            count: if *oddity == Oddity::TRUNCATED {
                1
            } else {
                count
            },
            position: Some(position),
            explanation: oddity.explanation.into(),
        };
        self.0.iter().map(describe).collect()
    }
}
