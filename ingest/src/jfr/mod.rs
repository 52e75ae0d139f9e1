//! Reads Java Flight Recorder files, a chunk at a time. Each chunk describes itself.

mod bytes;
mod chunk;
mod events;
mod types;

use std::collections::BTreeMap;

use tine_schema::{EventType, State};

use crate::Options;
use crate::anomaly::Oddity;
use crate::builder::{Change, FeedBuilder, Head, Legend};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::recorder::Recorder;
use chunk::{Chunk, HEADER_BYTES, Header};

pub const MAGIC: &[u8] = b"FLR\0";

/// What outlasts a chunk.
struct Recording<'a> {
    recorder: Recorder<'a>,
    keep_environment: bool,
    /// When each Java thread, by its track, starts and ends, if that is within the recording.
    lives: BTreeMap<u32, (Option<i64>, Option<i64>)>,
    event_types: BTreeMap<String, EventType>,
    pid: Option<i64>,
}

pub fn read(
    input: &mut Input,
    builder: &FeedBuilder,
    options: &Options,
) -> Result<Box<dyn Legend>> {
    let mut recording = Recording {
        recorder: Recorder::new(builder, "jvm"),
        keep_environment: options.keep_environment,
        lives: BTreeMap::new(),
        event_types: BTreeMap::new(),
        pid: None,
    };
    // Chunks that do not follow on from each other leave time about which nothing is known.
    let mut stretches: Vec<(i64, i64)> = Vec::new();
    let mut body = Vec::new();
    loop {
        let (position, mut header) = (input.position(), [0; HEADER_BYTES]);
        let filled = input.fill(&mut header)?;
        if position == 0 && !header.starts_with(MAGIC) {
            return Err(Error::not_a_trace("it lacks the header of a JFR file"));
        } else if filled == 0 {
            break;
        } else if filled == HEADER_BYTES && !header.starts_with(MAGIC) {
            recording.recorder.note(Oddity::MALFORMED_CHUNK, position);
            input.skip_rest()?;
            break;
        }
        let header = Header::read(&header);
        if filled == HEADER_BYTES && !matches!(header.major, 1 | 2) {
            let problem = format!("it is a JFR file of version {}", header.major);
            return Err(Error::invalid(
                problem,
                "record with OpenJDK 8u262 or later",
            ));
        }
        let size = usize::try_from(header.size)
            .unwrap_or(usize::MAX)
            .saturating_sub(HEADER_BYTES);
        let limit = builder.budget().interned;
        body.clear();
        let is_whole = input.append(size.min(limit + 1), &mut body)? && filled == HEADER_BYTES;
        recording
            .recorder
            .hold(body.len(), "a chunk takes", position)?;
        match Chunk::index(header, &body) {
            Some(chunk) => {
                events::read(
                    &mut recording,
                    &chunk,
                    position + HEADER_BYTES as u64,
                    is_whole,
                )?;
                let end = header.start.saturating_add(header.duration.max(0));
                match stretches.last_mut() {
                    Some(last)
                        if (last.0..=last.1.saturating_add(CHUNK_GAP)).contains(&header.start) =>
                    {
                        last.1 = end.max(last.1)
                    }
                    _ => stretches.push((header.start, end)),
                }
            }
            None if position == 0 => {
                let help = "if the recording is still running, save it with jcmd PID JFR.dump";
                return Err(Error::invalid(
                    "the first chunk is cut short or damaged, and lacks its metadata",
                    help,
                ));
            }
            None if is_whole => recording.recorder.note(Oddity::MALFORMED_CHUNK, position),
            None => {}
        }
        if !is_whole {
            recording.recorder.note(Oddity::TRUNCATED, position);
            break;
        }
    }
    recording.finish(&stretches, input.position())
}

/// A chunk that starts within this many nanoseconds of the last one's end continues it.
const CHUNK_GAP: i64 = 100_000_000;

impl Recording<'_> {
    fn finish(mut self, stretches: &[(i64, i64)], position: u64) -> Result<Box<dyn Legend>> {
        for (&track, &(start, end)) in &self.lives {
            for (index, &(from, to)) in stretches.iter().enumerate() {
                let from = start.map_or(from, |start| start.max(from));
                let to = end
                    .filter(|&end| end <= to)
                    .or((index + 1 < stretches.len()).then_some(to));
                if from <= to.unwrap_or(stretches[index].1) {
                    let running = Change::Confirm {
                        state: State::Running,
                        cpu: None,
                    };
                    self.recorder
                        .change(Head::on(track, from, position), running);
                    if let Some(to) = to {
                        self.recorder
                            .change(Head::on(track, to, position + 1), Change::Leave);
                    }
                }
                self.recorder.pace(position)?;
            }
        }
        let directory = &mut self.recorder.directory;
        directory
            .feedlets
            .values_mut()
            .for_each(|feedlet| feedlet.pid = self.pid);
        directory.event_types = self.event_types.into_values().collect();
        (directory.clock, directory.wall_offset) = (Some("realtime".into()), Some(0));
        self.recorder.finish()
    }
}
