//! Records that `tine export` wrote, with a note of what Chrome's format cannot say.

use tine_schema::State;
use tine_schema::export::RecordNote;
use twox_hash::XxHash3_64;

use super::legend::TrackKind;
use super::record::{Record, Time};
use crate::anomaly::Oddity;
use crate::builder::{Change, Collector, FlowRole, Head, Lineage, NONE};

fn parse(record: &Record) -> Result<RecordNote, Oddity> {
    serde_json::from_slice(record.note).map_err(|_| Oddity::MALFORMED_RECORD)
}

fn key(record: &Record, note: &RecordNote) -> Vec<u8> {
    let tid = note
        .tid
        .map_or_else(|| record.tid.to_text(), |tid| tid.to_string());
    TrackKind::Thread.key(&record.pid.to_text(), &tid)
}

#[cold]
pub fn track_key(record: &Record) -> Result<Vec<u8>, Oddity> {
    Ok(key(record, &parse(record)?))
}

#[cold]
pub fn collect(
    collector: &mut Collector,
    record: &Record,
    mut head: Head,
    args: &[u8],
) -> Result<(), Oddity> {
    let note = parse(record)?;
    if note.tid.is_some() {
        head.track = collector.track(&key(record, &note));
    }
    let dur = match record.dur {
        Time::Nanoseconds(dur @ 0..) if head.ts.checked_add(dur).is_some() => Ok(dur),
        _ => Err(Oddity::INVALID_TIME),
    };
    let hash = |number: i64| XxHash3_64::oneshot(&number.to_le_bytes());
    let lineage = note.span.map(|(family, id, other)| Lineage {
        family: hash(family.into()),
        id: hash(id),
        parent: other.map(hash),
    });
    match (record.phase.unwrap_or_default(), lineage, &note) {
        (b'X', Some(lineage), _) => collector.span(head, dur?, lineage, args),
        (
            b'X',
            _,
            &RecordNote {
                state: Some((cpu, waker)),
                ..
            },
        ) => {
            let state = State::ALL
                .into_iter()
                .find(|state| state.name().as_bytes() == record.name.raw);
            let waker = waker.map(|(pid, tid)| {
                collector.track(&TrackKind::Thread.key(&pid.to_string(), &tid.to_string()))
            });
            let wait = Change::Wait {
                state: state.ok_or(Oddity::MALFORMED_RECORD)?,
                dur: dur?,
                waker,
            };
            collector.whole_state(head, wait, cpu, note.unfinished);
        }
        (b'X', ..) if note.unfinished => collector.cut_short(head, dur?, args),
        (b'X', ..) => collector.interval(head, dur?, FlowRole::default(), args),
        (b's', Some(_), _) => {}
        (
            b'f',
            Some(
                to @ Lineage {
                    parent: Some(from), ..
                },
            ),
            _,
        ) => collector.link(head, from, to),
        (
            phase @ (b's' | b'f'),
            _,
            &RecordNote {
                on: Some(dur @ 0..),
                ..
            },
        ) => {
            collector.flow_point_after(
                head,
                FlowRole::of_phase(XxHash3_64::oneshot(record.id), phase),
                dur,
            );
        }
        (
            b'P',
            _,
            &RecordNote {
                weight: Some(weight),
                ..
            },
        ) if head.category != NONE => {
            collector.weighted_stack(head, weight, record.stack_frame);
        }
        _ => return Err(Oddity::UNSUPPORTED),
    }
    Ok(())
}
