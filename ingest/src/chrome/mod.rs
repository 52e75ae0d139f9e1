//! Reads Chrome's Trace Event JSON on all threads at once.
//!
//! JSON cannot be split without reading it from the start, so the split is a guess: each chunk
//! is cut where something that looks like a record begins. A thread parses its chunk at once,
//! then waits for the [`Document`], which the threads pass along in source order. If the chunk
//! before really ended between records, the work stands; if not, it is done again from the
//! true state. A wrong guess costs time and changes nothing.

mod document;
mod legend;
mod notes;
mod phases;
mod properties;
mod record;

use parking_lot::Mutex;

use crate::Options;
use crate::builder::{FeedBuilder, Legend};
use crate::error::Result;
use crate::input::Input;
use crate::workers::{self, Relay, Turn};
use document::Document;
use phases::Parser;

pub fn read(
    input: &mut Input,
    builder: &FeedBuilder,
    options: &Options,
) -> Result<Box<dyn Legend>> {
    let budget = builder.budget();

    let is_live = builder.is_live();
    let document = Document::new(budget.record, options.keep_environment, is_live);

    let chunker = Mutex::new(Chunker {
        input,
        size: budget.chunk,
        carried: Vec::new(),
        is_done: false,
        is_live,
        relay: Relay::new(document),
    });
    workers::run(0..budget.threads, |_| {
        let mut parser = Parser::new(builder);
        let mut buffer = Vec::new();
        loop {
            let Some(chunk) = chunker.lock().next(&mut buffer)? else {
                break;
            };
            let text = &buffer[..chunk.length];
            let parsed = if chunk.may_start_record {
                parser.records(text, 0, chunk.position, None).0
            } else {
                0
            };
            let admit = |document: &mut Document| {
                document.read(&mut parser, text, chunk.position, parsed, chunk.is_last)?;
                parser.collector.admit(chunk.position)
            };
            if !chunk.turn.take(admit)? {
                return Ok(());
            }
            parser.collector.settle()?;
        }
        parser.collector.finish()
    })?;
    let document = chunker.into_inner().relay.finish();
    Ok(Box::new(document.into_legend()))
}

struct Chunk {
    position: u64,
    length: usize,
    may_start_record: bool,
    is_last: bool,
    turn: Turn<Document>,
}

struct Chunker<'a, 'b> {
    input: &'a mut Input<'b>,
    size: usize,
    /// What followed the last cut.
    carried: Vec<u8>,
    is_done: bool,
    /// Nothing is then held back for the next chunk, which may be long in coming.
    is_live: bool,
    relay: Relay<Document>,
}

impl Chunker<'_, '_> {
    /// Reads the next chunk into the front of `buffer`.
    fn next(&mut self, buffer: &mut Vec<u8>) -> Result<Option<Chunk>> {
        if std::mem::replace(&mut self.is_done, true) {
            return Ok(None);
        }
        let carried = self.carried.len();
        let position = self.input.position() - carried as u64;
        buffer.resize(buffer.len().max(carried + self.size), 0);
        buffer[..carried].copy_from_slice(&self.carried);
        let (fresh, has_more) = self.input.fill_some(&mut buffer[carried..][..self.size])?;
        self.is_done = !has_more;
        let text = &buffer[..carried + fresh];
        let cut = if self.is_done || self.is_live {
            None
        } else {
            record::guess_last_start(text)
        };
        let length = cut.unwrap_or(text.len());
        text[length..].clone_into(&mut self.carried);

        Ok(Some(Chunk {
            position,
            length,
            may_start_record: carried > 0,
            is_last: self.is_done,
            turn: self.relay.next_turn(),
        }))
    }
}
