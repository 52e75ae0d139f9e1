//! Reads Perfetto's protobuf: a list of packets, each of which may depend on those before it in
//! its writer's sequence.

mod annotations;
mod clocks;
mod descriptors;
mod ftrace;
mod sequence;
mod system;
mod track_event;
mod tracks;

use std::io::Read;

use foldhash::HashMap;

use crate::Options;
use crate::anomaly::Oddity;
use crate::args::Args;
use crate::builder::{FeedBuilder, Legend};
use crate::error::{Error, Result};
use crate::input::{Input, check_growth};
use crate::recorder::Recorder;
use crate::text::{contains, is_binary};
use crate::wire::{self, Frame, Records, Value};
use clocks::Clocks;
use descriptors::Descriptors;
use ftrace::Ftrace;
use sequence::Sequence;
use tracks::Tracks;

/// The tracing service compresses half a megabyte at a time.
const INFLATED_BYTES: usize = 64 << 20;

const DECLARATIONS: u32 = 72;
const STATE_CLEARED: u64 = 1;
const NEEDS_STATE: u64 = 2;

pub fn recognises(head: &[u8]) -> bool {
    let mut rest = head;
    let is_packet = |index| match wire::frame(&mut rest) {
        Frame::Whole(packet) => wire::fields(packet).all(|field| field.is_some()),
        Frame::Cut(_, start) => index > 0 || wire::fields_so_far(start).next().is_some(),
        Frame::Broken => false,
    };
    head.first() == Some(&wire::RECORD_TAG) && is_binary(head) && (0..4).all(is_packet)
}

pub fn read(input: &mut Input, builder: &FeedBuilder, _: &Options) -> Result<Box<dyn Legend>> {
    if !contains(input.head(), "org.chromium.") {
        return read_with(input, builder, Descriptors::default());
    }
    // Chromium declares its typed arguments last, so its traces are read twice.
    let file = input.seekable()?;
    let mut descriptors = Descriptors::default();
    let mut first_pass = Input::of_copy(&file)?;
    let mut records = Records::new(&mut first_pass, builder);
    while let Some((piece, _)) = records.piece()? {
        let declarations =
            wire::repeated(&piece, 1).flat_map(|packet| wire::repeated(packet.bytes, DECLARATIONS));
        for declaration in declarations {
            if descriptors.bytes() < builder.budget().interned {
                descriptors.add(declaration.bytes);
            }
        }
    }
    read_with(&mut Input::of_copy(&file)?, builder, descriptors)
}

fn read_with(
    input: &mut Input,
    builder: &FeedBuilder,
    descriptors: Descriptors,
) -> Result<Box<dyn Legend>> {
    let mut reader = Reader {
        trace: Trace {
            recorder: Recorder::new(builder, "chrome"),
            clocks: Clocks::default(),
            tracks: Tracks::default(),
            descriptors,
            ftrace: Ftrace::default(),
            args: Args::default(),
        },
        sequences: HashMap::default(),
        sequence_bytes: 0,
        inflated: 0,
        record_limit: builder.budget().record,
    };
    let mut records = Records::new(input, builder);
    while let Some((piece, position)) = records.piece()? {
        reader.packets(&piece, position, true)?;
    }
    let Trace {
        mut recorder,
        clocks,
        tracks,
        ..
    } = reader.trace;
    tracks.finish(&mut recorder)?;
    clocks.describe(&mut recorder.directory);
    recorder.finish()
}

/// What all sequences share.
struct Trace<'a> {
    recorder: Recorder<'a>,
    clocks: Clocks,
    tracks: Tracks,
    descriptors: Descriptors,
    ftrace: Ftrace,
    args: Args,
}

struct Reader<'a> {
    trace: Trace<'a>,
    sequences: HashMap<u64, Sequence>,
    sequence_bytes: usize,
    /// How far compressed packets have moved the positions of those after them.
    inflated: u64,
    record_limit: usize,
}

/// What a packet says besides its one piece of data.
#[derive(Default)]
struct Packet<'a> {
    sequence: u64,
    flags: u64,
    timestamp: Option<u64>,
    clock: Option<u64>,
    defaults: Option<&'a [u8]>,
    interns: bool,
    follows_loss: bool,
    data: (u32, &'a [u8]),
}

impl<'a> Packet<'a> {
    #[inline]
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (mut packet, mut is_first) = (Self::default(), false);
        for field in wire::fields(bytes) {
            match field? {
                (8, value) => packet.timestamp = Some(value.bits),
                (10, value) => packet.sequence = value.bits,
                (12, _) => packet.interns = true,
                (13, value) => packet.flags |= value.bits,
                (41, Value { bits: 1, .. }) => packet.flags |= STATE_CLEARED,
                (42, value) => packet.follows_loss = value.bits != 0,
                (58, value) => packet.clock = Some(value.bits).filter(|&clock| clock > 0),
                (59, value) => packet.defaults = Some(value.bytes),
                (87, value) => is_first = value.bits != 0,
                (number, value) if value.kind == wire::Kind::Bytes => {
                    packet.data = (number, value.bytes)
                }
                _ => {}
            }
        }
        packet.follows_loss &= !is_first;
        Some(packet)
    }
}

impl Reader<'_> {
    /// `start` is where the packets are in the source, or where the packet that held them is.
    fn packets(&mut self, bytes: &[u8], start: u64, is_outermost: bool) -> Result<()> {
        let mut rest = bytes;
        while !rest.is_empty() {
            let source_position = start + wire::offset(bytes, rest);
            let position = source_position + self.inflated;
            let Frame::Whole(record) = wire::frame(&mut rest) else {
                let oddity = if is_outermost {
                    Oddity::TRUNCATED
                } else {
                    Oddity::MALFORMED_CHUNK
                };
                self.trace.recorder.note(oddity, position);
                break;
            };
            let outcome = match Packet::parse(record) {
                Some(Packet {
                    data: (number @ (50 | 133), compressed),
                    ..
                }) if is_outermost => self.inflate(number == 133, compressed, source_position)?,
                Some(packet) => self.packet(&packet, record, position),
                None => None,
            };
            self.trace.ftrace.failure.take().map_or(Ok(()), Err)?;
            let Trace {
                recorder,
                clocks,
                tracks,
                descriptors,
                ..
            } = &mut self.trace;
            if outcome.is_none() {
                recorder.note(Oddity::MALFORMED_RECORD, position);
            }
            let held = self.sequence_bytes + clocks.bytes() + tracks.bytes() + descriptors.bytes();
            recorder.hold(held, "the tracks and interned data take", position)?;
            recorder.pace(position)?;
        }
        Ok(())
    }

    fn inflate(&mut self, is_zstd: bool, compressed: &[u8], position: u64) -> Result<Option<()>> {
        let (mut packets, limit) = (Vec::new(), self.record_limit.min(INFLATED_BYTES));
        let mut read =
            |decoder: &mut dyn Read| decoder.take(limit as u64 + 1).read_to_end(&mut packets);
        let outcome = match is_zstd {
            true => {
                zstd::Decoder::with_buffer(compressed).and_then(|mut decoder| read(&mut decoder))
            }
            false => read(&mut flate2::bufread::ZlibDecoder::new(compressed)),
        };
        if packets.len() > limit {
            return Err(Error::damaged(
                position,
                format!("a compressed packet expands to more than {limit} bytes"),
            ));
        }
        let size = packets.len() as u64;
        check_growth(
            self.inflated + size,
            position + compressed.len() as u64,
            position,
        )?;
        if outcome.is_ok() {
            self.packets(&packets, position, false)?;
        }
        self.inflated += size;
        Ok(outcome.ok().map(drop))
    }

    /// `None` if it is malformed.
    #[inline]
    fn packet(&mut self, packet: &Packet, bytes: &[u8], position: u64) -> Option<()> {
        let mut is_new = false;
        let sequence = self.sequences.entry(packet.sequence).or_insert_with(|| {
            is_new = true;
            Sequence::default()
        });
        let bytes_before = if is_new { 0 } else { sequence.bytes() };
        // A sequence's first packet says that the one before it was lost.
        if packet.follows_loss && !is_new {
            sequence.has_lost_state = true;
            self.trace.recorder.note(Oddity::LOST_EVENTS, position);
        }
        if packet.flags & STATE_CLEARED != 0 {
            sequence.clear();
        }
        let outcome = self.trace.packet(sequence, packet, bytes, position);
        self.sequence_bytes = self.sequence_bytes + sequence.bytes() - bytes_before;
        outcome
    }
}

impl Trace<'_> {
    #[inline]
    fn packet(
        &mut self,
        sequence: &mut Sequence,
        packet: &Packet,
        bytes: &[u8],
        position: u64,
    ) -> Option<()> {
        if let Some(defaults) = packet.defaults {
            sequence.set_defaults(defaults)?;
        }
        if packet.interns {
            wire::repeated(bytes, 12).try_for_each(|data| sequence.intern(data.bytes))?;
        }
        let (number, data) = packet.data;
        if number == 6 {
            return self.clocks.snapshot(data, &mut sequence.clocks);
        }
        // Every packet moves an incremental clock on, whatever it holds.
        let clock = packet.clock.or(sequence.default_clock);
        let reading = packet
            .timestamp
            .map(|timestamp| sequence.clocks.read(clock, timestamp));
        match number {
            1 => {
                return self.ftrace.bundle(
                    &mut self.recorder,
                    &self.clocks,
                    sequence,
                    data,
                    position,
                );
            }
            2 => return system::process_tree(&mut self.recorder.directory, data),
            43 => return Tracks::describe_process(&mut self.recorder, data).map(drop),
            44 => return Tracks::describe_own_thread(&mut self.recorder, sequence, data),
            45 => return system::information(&mut self.recorder.directory, data),
            60 => return self.tracks.describe(&mut self.recorder, data),
            DECLARATIONS => return self.descriptors.add(data),
            9 | 11 | 39 | 66 => {}
            // What the tracing service says of itself.
            0 | 5 | 33..=36 | 46 | 48 | 51 | 67 | 69 | 89 | 90 | 109 | 124 => return Some(()),
            _ => return self.skip(Oddity::UNSUPPORTED, position),
        }
        if sequence.has_lost_state && packet.flags & NEEDS_STATE != 0 {
            return self.skip(Oddity::LOST_EVENTS, position);
        }
        let ts = match reading.map(|reading| self.clocks.convert(reading?)) {
            Some(None) => return self.skip(Oddity::UNKNOWN_CLOCK, position),
            ts => ts.flatten(),
        };
        match (number, ts) {
            (11, _) => self.track_event(sequence, data, ts, position),
            (39, _) => self.android_log(data, position),
            (_, None) => self.skip(Oddity::INVALID_TIME, position),
            (9, Some(ts)) => system::process_statistics(&mut self.recorder, data, ts, position),
            (_, Some(ts)) => {
                system::sampled_stack(&mut self.recorder, sequence, data, ts, position)
            }
        }
    }

    fn skip(&mut self, why: Oddity, position: u64) -> Option<()> {
        self.recorder.note(why, position);
        Some(())
    }
}
