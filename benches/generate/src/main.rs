//! Writes a seeded Chrome JSON trace of a modelled server to standard output.
//!
//! With no options it is the standard workload: 16 threads serve requests made of nested calls,
//! one more thread pauses now and then, and a counter is sampled about every microsecond.
//! Records are written in the order in which they end.

mod model;
mod record;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::io::{self, BufWriter, Write};

use clap::{Parser, ValueEnum};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use model::{Role, Track};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Calls {
    /// One `X` record a call.
    Complete,
    /// A `B` and an `E`.
    Pairs,
    /// A `b` and an `e` with an id of their own.
    Async,
    /// An `X` and one end of a flow.
    Flows,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Layout {
    /// An object with one record a line.
    Object,
    /// Only the records, one a line: what DuckDB reads fastest.
    Lines,
    OneLine,
    Pretty,
}

#[derive(Parser)]
struct Shape {
    #[arg(long, default_value_t = 5_000_000)]
    records: u64,
    #[arg(long, default_value_t = 16)]
    threads: u32,
    /// Make each request one recursion of this depth.
    #[arg(long)]
    recursion: Option<u32>,
    /// Give every call some 300 bytes of arguments.
    #[arg(long)]
    heavy_args: bool,
    #[arg(long, value_enum, default_value = "complete")]
    calls: Calls,
    #[arg(long, value_enum, default_value = "object")]
    layout: Layout,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn main() -> io::Result<()> {
    let shape = Shape::parse();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(shape.seed);
    let mut out = BufWriter::with_capacity(1 << 20, io::stdout().lock());
    let (opening, between, closing) = match shape.layout {
        Layout::Lines => ("", "\n", "\n"),
        Layout::OneLine => ("{\"traceEvents\":[", ",", "]}"),
        Layout::Object | Layout::Pretty => ("{\"traceEvents\":[\n", ",\n", "\n]}\n"),
    };
    let roles = (0..shape.threads)
        .map(|_| Role::Worker)
        .chain([Role::Pauses, Role::Counter]);
    let mut tracks: Vec<_> = (1..)
        .zip(roles)
        .map(|(tid, role)| (Track::new(tid, role), VecDeque::new()))
        .collect();
    let mut due = BinaryHeap::new();
    for (index, (track, queue)) in tracks.iter_mut().enumerate() {
        track.extend(queue, &shape, &mut random);
        due.push(Reverse((0, index)));
    }
    let mut line = Vec::new();
    for count in 0..shape.records {
        let Reverse((_, index)) = due.pop().expect("tracks never end");
        let (track, queue) = &mut tracks[index];
        let record = queue.pop_front().expect("a queue is refilled once empty");
        if queue.is_empty() {
            track.extend(queue, &shape, &mut random);
        }
        due.push(Reverse((queue[0].written_at(), index)));
        line.clear();
        record.write(track.tid, &shape, &mut line)?;
        out.write_all(if count == 0 { opening } else { between }.as_bytes())?;
        if shape.layout == Layout::Pretty {
            record::write_pretty(&line, &mut out)?;
        } else {
            out.write_all(&line)?;
        }
    }
    out.write_all(closing.as_bytes())?;
    out.flush()
}
