//! Reads the independent pieces of a source on all threads, with the result of reading them in order.

use arrow::array::RecordBatch;
use parking_lot::Mutex;

use crate::builder::FeedBuilder;
use crate::directory::Directory;
use crate::error::Result;
use crate::recorder::Recorder;
use crate::workers;

pub trait Piece {
    /// How many positions it takes.
    fn length(&self) -> usize;
}

impl Piece for Vec<u8> {
    fn length(&self) -> usize {
        self.len()
    }
}

impl Piece for RecordBatch {
    fn length(&self) -> usize {
        self.num_rows()
    }
}

/// `next` gives each piece and its position. `read` may keep no number from one piece to the
/// next, and makes no stacks. The threads pass `directory` along to take their turns.
pub fn read_pieces<P: Piece>(
    builder: &FeedBuilder,
    directory: Directory,
    next: impl FnMut() -> Result<Option<(P, u64)>> + Send,
    read: impl Fn(&mut Recorder, P, u64) -> Result<()> + Sync,
) -> Result<Directory> {
    let (first_turn, next_turn) = crossbeam_channel::bounded(1);
    first_turn.send(directory).ok();
    let source = Mutex::new((Some(next), next_turn));
    workers::run(0..builder.budget().threads, |_| {
        let mut recorder = Recorder::new(builder, "");
        recorder.keeps_numbers = false;
        loop {
            let (pass_on, next_turn) = crossbeam_channel::bounded(1);
            let (piece, turn) = {
                let (next, last_turn) = &mut *source.lock();
                let piece = next.as_mut().and_then(|next| next().transpose());
                if !matches!(piece, Some(Ok(_))) {
                    *next = None;
                }
                let Some(piece) = piece else { break };
                (piece, std::mem::replace(last_turn, next_turn))
            };
            let outcome = piece.and_then(|(piece, at)| {
                let end = at + piece.length() as u64;
                read(&mut recorder, piece, at).map(|()| (at, end))
            });
            // With no turn to come, an earlier piece has failed and its thread says why.
            let Ok(mut directory): Result<Directory, _> = turn.recv() else {
                return Ok(());
            };
            let (position, end) = outcome?;
            directory.absorb(&mut recorder.directory);
            recorder.hold(directory.bytes(), "the names of threads take", position)?;
            recorder.admit(position)?;
            recorder.collector.publish(&directory, end)?;
            pass_on.send(directory).ok();
            recorder.settle()?;
        }
        recorder.collector.finish()
    })?;
    Ok(source.into_inner().1.recv().expect("no thread failed"))
}
