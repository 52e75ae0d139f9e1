//! Reads TuningFork's binary feeds: a header, then chunks of metadata or of one feedlet's events.
//!
//! A chunk that cannot be decoded costs only its own rest. After a damaged chunk header,
//! reading resumes at the next chunk's magic number. A cut chunk keeps its whole events.

mod body;
mod metadata;

use foldhash::HashMap;

use crate::Options;
use crate::anomaly::Oddity;
use crate::args::Args;
use crate::builder::{Collector, FeedBuilder, FlowRole, Head, Legend};
use crate::error::{Error, Result, check_size};
use crate::input::Input;

use body::Body;
use metadata::{Definition, Meaning, Metadata, NANOSECOND_TICKS, ValueType};

pub const MAGIC: [u8; 8] = [0xca, 0xfe, 0xfe, 0xed, 0x2b, 0xad, 0x4d, 0xfb];
const CHUNK_MAGIC: [u8; 8] = [0xde, 0xad, 0xbe, 0xef, 0xca, 0xfe, 0xba, 0xbe];
const FEED_HEADER_BYTES: usize = 20;
const CHUNK_HEADER_BYTES: usize = 16;

/// Eight times what the format allows. A longer body is taken for a damaged length.
const BODY_BYTES: usize = 1 << 20;

const PROPERTIES: i32 = 1;
const FEEDLETS: i32 = 2;
const TYPE_SPACE: i32 = 3;
const EVENT_TYPES: i32 = 4;
const EVENTS: i32 = 5;
/// Nothing in a feed says which values index the string table, so it has no use here.
const STRING_TABLE: i32 = 6;

pub fn read(
    input: &mut Input,
    builder: &FeedBuilder,
    options: &Options,
) -> Result<Box<dyn Legend>> {
    let mut header = [0; FEED_HEADER_BYTES];
    if input.fill(&mut header)? < header.len() || !header.starts_with(&MAGIC) {
        return Err(Error::not_a_trace(
            "it lacks the header of a TuningFork feed",
        ));
    }
    let major = Body::new(&header[MAGIC.len()..], 0)
        .int()
        .unwrap_or_default();
    if major != 1 {
        return Err(Error::not_a_trace(format!(
            "it is a TuningFork feed of version {major}, not 1"
        )));
    }
    let mut reader = Reader {
        collector: Collector::new(builder),
        metadata: Metadata::default(),
        next_sequence: HashMap::default(),
        args: Args::default(),
    };
    reader.metadata.keep_environment = options.keep_environment;
    let limit = builder.budget().record;
    // Event chunks wait here for a tick frequency, which may come after them.
    let (mut early, mut early_bytes, mut metadata_bytes) = (Vec::new(), 0, 0);
    while let Some(chunk) = reader.next_chunk(input)? {
        if chunk.kind == EVENTS {
            early_bytes += size_of::<Chunk>() + chunk.body.len();
            early.push(chunk);
        } else {
            if (PROPERTIES..=EVENT_TYPES).contains(&chunk.kind) {
                metadata_bytes += chunk.body.len();
                check_size("the metadata takes", metadata_bytes, limit, chunk.position)?;
            }
            reader.decode(&chunk)?;
        }
        if reader.metadata.ticks_per_second.is_some() || early_bytes > limit {
            early
                .drain(..)
                .try_for_each(|chunk| reader.decode(&chunk))?;
        }
        if early.is_empty() {
            reader
                .collector
                .publish(&reader.metadata, input.position())?;
        }
    }
    early.iter().try_for_each(|chunk| reader.decode(chunk))?;
    reader.commit(input.position())?;
    reader
        .collector
        .publish(&reader.metadata, input.position())?;
    reader.collector.finish()?;
    Ok(Box::new(reader.metadata))
}

struct Chunk {
    kind: i32,
    body: Vec<u8>,
    /// Where the body starts in the source.
    position: u64,
    is_cut: bool,
}

struct Reader<'a> {
    collector: Collector<'a>,
    metadata: Metadata,
    next_sequence: HashMap<i32, i64>,
    args: Args,
}

impl Reader<'_> {
    fn next_chunk(&mut self, input: &mut Input) -> Result<Option<Chunk>> {
        let start = input.position();
        let mut header = [0; CHUNK_HEADER_BYTES];
        let mut kept = 0;
        loop {
            let filled = kept + input.fill(&mut header[kept..])?;
            let is_first_try = input.position() - start <= CHUNK_HEADER_BYTES as u64;
            if filled < header.len() {
                if is_first_try && filled > 0 && kept == 0 {
                    self.collector.anomalies().note(Oddity::TRUNCATED, start);
                }
                return Ok(None);
            }
            let mut fields = Body::new(&header[CHUNK_MAGIC.len()..], 0);
            if let (true, Some(length @ ..=BODY_BYTES), Some(kind)) = (
                header.starts_with(&CHUNK_MAGIC),
                fields.count(),
                fields.int(),
            ) {
                let (mut body, position) = (vec![0; length], input.position());
                let filled = input.fill(&mut body)?;
                body.truncate(filled);
                return Ok(Some(Chunk {
                    kind,
                    body,
                    position,
                    is_cut: filled < length,
                }));
            }
            if is_first_try {
                self.collector
                    .anomalies()
                    .note(Oddity::MALFORMED_CHUNK, start);
            }
            kept = memchr::memchr(CHUNK_MAGIC[0], &header[1..])
                .map_or(0, |skipped| header.len() - 1 - skipped);
            header.rotate_right(kept);
        }
    }

    fn decode(&mut self, chunk: &Chunk) -> Result<()> {
        let mut body = Body::new(&chunk.body, chunk.position);
        let decoded = match chunk.kind {
            PROPERTIES => self
                .metadata
                .read_properties(&mut body, self.collector.anomalies()),
            FEEDLETS => self.metadata.read_feedlets(&mut body),
            TYPE_SPACE => self.metadata.read_type_space(&mut body),
            EVENT_TYPES => self.metadata.read_event_types(&mut body),
            EVENTS => self.read_events(&mut body),
            STRING_TABLE => Some(()),
            _ => {
                self.collector
                    .anomalies()
                    .note(Oddity::UNSUPPORTED, chunk.position);
                Some(())
            }
        };
        let anomalies = self.collector.anomalies();
        if chunk.is_cut {
            anomalies.note(Oddity::TRUNCATED, body.position);
        } else if decoded.is_none() {
            anomalies.note(Oddity::MALFORMED_CHUNK, body.position);
        }
        if body.has_invalid_text {
            anomalies.note(Oddity::INVALID_UNICODE, chunk.position);
        }
        self.commit(chunk.position)
    }

    fn commit(&mut self, position: u64) -> Result<()> {
        self.collector.admit(position)?;
        self.collector.settle()
    }

    fn read_events(&mut self, body: &mut Body) -> Option<()> {
        let position = body.position;
        let (feedlet, sequence) = (body.int()?, i64::from(body.int()?));
        let anomalies = self.collector.anomalies();
        if !self.metadata.feedlets.contains_key(&feedlet) {
            anomalies.note(Oddity::UNDECLARED_FEEDLET, position);
            self.metadata.feedlet_mut(feedlet);
        }
        let expected = self
            .next_sequence
            .insert(feedlet, sequence + 1)
            .unwrap_or(0);
        if sequence > expected {
            anomalies.note_many(Oddity::LOST_CHUNKS, sequence.abs_diff(expected), position);
        }
        let frequency = *self.metadata.ticks_per_second.get_or_insert_with(|| {
            anomalies.note(Oddity::TICK_FREQUENCY, position);
            NANOSECOND_TICKS
        });
        let track = self.collector.track(&feedlet.to_be_bytes());
        while !body.is_empty() {
            let position = body.position;
            let ticks = body.long()?;
            let definition = self.metadata.definitions.get(&body.int()?)?;
            let mut value = 0.0;
            match definition.meaning {
                Meaning::Sample => value = body.double()?,
                _ => write_args(definition, body, &mut self.args)?,
            }
            let Some(ts) = nanoseconds(ticks, frequency) else {
                self.collector
                    .anomalies()
                    .note(Oddity::INVALID_TIME, position);
                continue;
            };
            let name = self.collector.name(definition.name.as_bytes());
            let head = Head {
                name,
                ..Head::on(track, ts, position)
            };
            match definition.meaning {
                Meaning::Start => {
                    self.collector
                        .begin(head, FlowRole::default(), self.args.finish())
                }
                Meaning::Stop => self.collector.end(head, self.args.finish()),
                Meaning::Sample => self.collector.sample(head, value),
                Meaning::Event => self.collector.event(head, self.args.finish()),
            }
        }
        Some(())
    }
}

/// The nearest count of nanoseconds.
#[inline]
fn nanoseconds(ticks: i64, frequency: u64) -> Option<i64> {
    if frequency == NANOSECOND_TICKS {
        return Some(ticks);
    }
    let scaled = i128::from(ticks) * i128::from(NANOSECOND_TICKS) + i128::from(frequency / 2);
    scaled.div_euclid(frequency.into()).try_into().ok()
}

#[inline]
fn write_args(definition: &Definition, body: &mut Body, args: &mut Args) -> Option<()> {
    args.clear();
    for (value_type, key) in &definition.attributes {
        args.raw(key);
        match value_type {
            ValueType::Int => args.integer(body.int()?),
            ValueType::Long => args.integer(body.long()?),
            ValueType::Double => args.float(body.double()?),
            ValueType::Text => args.text(&*body.text()?),
        }
    }
    Some(())
}
