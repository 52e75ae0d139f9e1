//! What programs write to `trace_marker`, in Android's convention: `KIND|PID|…`.

use twox_hash::XxHash3_64;

use super::{Context, Kernel};
use crate::anomaly::Oddity;
use crate::builder::{FlowRole, Head};
use crate::directory::Track;
use crate::json::parse_float;
use crate::recorder::Recorder;
use crate::text::{decimal, integer, rsplit, split};

impl Kernel {
    /// Text in no known form is an event.
    pub fn marker(&mut self, recorder: &mut Recorder, at: Context, text: &[u8]) {
        let text = text.strip_suffix(b"\0").unwrap_or(text).trim_ascii_end();
        if structured(recorder, at, text).is_none() {
            self.args.clear();
            self.args.key("text").text(text);
            let name = recorder.name(b"tracing_mark_write", at.position);
            let head = Head {
                name,
                ..at.head(recorder)
            };
            recorder.event(head, self.args.finish());
        }
    }
}

fn structured(recorder: &mut Recorder, at: Context, text: &[u8]) -> Option<()> {
    let (kind, rest) = match text {
        [b'E'] | [b'E', b'|', ..] => {
            let head = at.head(recorder);
            recorder.end(head, &[]);
            return Some(());
        }
        [kind, b'|', rest @ ..] => (*kind, rest),
        _ => {
            return clock_sync(
                recorder,
                at,
                text.strip_prefix(b"trace_event_clock_sync: ")?,
            );
        }
    };
    let (pid, rest) = split(rest, b'|')?;
    let pid = integer(pid)?;
    let on = |recorder: &mut Recorder, kind, track: &[u8], name: &[u8]| {
        recorder.head(
            Track::Named {
                kind,
                name: track,
                pid: Some(pid),
            },
            name,
            at.ts,
            at.position,
        )
    };
    let id = |track: &[u8], cookie: &[u8]| {
        XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot_with_seed(pid as u64, track), cookie)
    };
    match kind {
        b'B' | b'I' => {
            let head = Head {
                name: recorder.name(rest, at.position),
                ..at.head(recorder)
            };
            if pid > 0 {
                recorder.directory.guess_pid(at.tid, pid);
            }
            match kind {
                b'B' => recorder.begin(head, FlowRole::default(), &[]),
                _ => recorder.event(head, &[]),
            }
        }
        b'C' => {
            // A category may follow the value, or the name may hold bars.
            let value = |(name, value)| Some((name, parse_float(value)?));
            let first = split(rest, b'|')
                .map(|(name, rest)| (name, split(rest, b'|').map_or(rest, |(value, _)| value)));
            match rsplit(rest, b'|').and_then(value).or_else(|| value(first?)) {
                Some((name, value)) => {
                    let head = on(recorder, "counter", name, name);
                    recorder.sample(head, value);
                }
                None => recorder.note(Oddity::INVALID_COUNTER, at.position),
            }
        }
        b'S' | b'F' => {
            let (name, cookie) = rsplit(rest, b'|')?;
            let head = on(recorder, "async", b"async", name);
            match kind {
                b'S' => recorder.async_begin(head, id(name, cookie), &[]),
                _ => recorder.async_end(head, id(name, cookie), &[]),
            }
        }
        b'G' => {
            let (track, rest) = split(rest, b'|')?;
            let (name, cookie) = rsplit(rest, b'|')?;
            let head = on(recorder, "async", track, name);
            recorder.async_begin(head, id(track, cookie), &[]);
        }
        b'H' => {
            let (track, cookie) = (split(rest, b'|')?.0, rsplit(rest, b'|')?.1);
            let lanes = on(recorder, "async", track, track).track;
            recorder.async_end(Head::on(lanes, at.ts, at.position), id(track, cookie), &[]);
        }
        b'N' => {
            let (track, name) = split(rest, b'|')?;
            let head = on(recorder, "track", track, name);
            recorder.event(head, &[]);
        }
        _ => return None,
    }
    Some(())
}

/// atrace writes the monotonic clock, in seconds, and the wall clock, in milliseconds.
fn clock_sync(recorder: &mut Recorder, at: Context, text: &[u8]) -> Option<()> {
    /// The marker is written this soon after the clock is read, in nanoseconds.
    const SLACK: u64 = 5_000_000;
    let directory = &mut recorder.directory;
    match split(text, b'=')? {
        (b"realtime_ts", time) => {
            directory.wall_offset = directory
                .wall_offset
                .or(decimal(time, 6)?.checked_sub(at.ts))
        }
        (b"parent_ts", time) if decimal(time, 9)?.abs_diff(at.ts) > SLACK => {
            directory.clock = Some("boottime".into())
        }
        _ => {}
    }
    Some(())
}
