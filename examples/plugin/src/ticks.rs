//! A format: `TICK`, then one byte of load for each millisecond.

use tine_ingest::{Error, FeedBuilder, Input, Legend, Options, Reader, Recorder, Track};

const MAGIC: &[u8] = b"TICK";

pub struct Ticks;

impl Reader for Ticks {
    fn name(&self) -> &'static str {
        "ticks"
    }

    fn recognises(&self, head: &[u8]) -> bool {
        head.starts_with(MAGIC)
    }

    fn read(
        &self,
        input: &mut Input,
        feed: &FeedBuilder,
        _: &Options,
    ) -> Result<Box<dyn Legend>, Error> {
        // With --format, a source need not have been recognised.
        if !self.recognises(input.head()) {
            return Err(Error::not_a_trace("it does not start with TICK"));
        }
        input.fill(&mut [0; MAGIC.len()])?;
        let mut recorder = Recorder::new(feed, "ticks");
        let (mut load, mut ts) = ([0], 0);
        while input.fill(&mut load)? == 1 {
            let head = recorder.head(Track::counter(b"load"), b"load", ts, input.position());
            recorder.sample(head, load[0].into());
            recorder.pace(input.position())?;
            ts += 1_000_000;
        }
        recorder.finish()
    }
}
