//! A source's content as it arrives. A thread waits for it, so that a reader can take what there is.

use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

/// How long a read waits for more once it has something. Longer makes fewer, larger parcels.
const GATHER: Duration = Duration::from_millis(20);
const CHUNK_BYTES: usize = 128 << 10;
/// Past this many unread chunks the source is not read, which holds its writer back.
const CHUNKS_AHEAD: usize = 16;

pub struct Arrivals {
    chunks: Receiver<io::Result<Vec<u8>>>,
    held: Cursor<Vec<u8>>,
    /// What came after the bytes of the last read.
    failure: Option<io::Error>,
    /// Whether a read has found the end.
    pub has_ended: Arc<AtomicBool>,
}

impl Arrivals {
    pub fn of(
        open: impl FnOnce() -> io::Result<Box<dyn Read + Send>> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, chunks) = crossbeam_channel::bounded(CHUNKS_AHEAD);
        let pump = move || {
            let pass_on = |mut content: Box<dyn Read + Send>| {
                let mut buffer = vec![0; CHUNK_BYTES];
                loop {
                    match content.read(&mut buffer) {
                        Ok(0) => return Ok(()),
                        Ok(count) if sender.send(Ok(buffer[..count].into())).is_ok() => {}
                        Ok(_) => return Ok(()),
                        Err(error) if error.kind() == ErrorKind::Interrupted => {}
                        Err(error) => return Err(error),
                    }
                }
            };
            if let Err(error) = open().and_then(pass_on) {
                sender.send(Err(error)).ok();
            }
        };
        std::thread::Builder::new()
            .name("arrivals".into())
            .spawn(pump)?;
        Ok(Self::over(chunks))
    }

    /// Gives `content`, and then fails with [`ErrorKind::WouldBlock`].
    pub fn so_far(content: &[u8]) -> Self {
        let mut this = Self::over(crossbeam_channel::never());
        this.put_back(content);
        this.failure = Some(ErrorKind::WouldBlock.into());
        this
    }

    fn over(chunks: Receiver<io::Result<Vec<u8>>>) -> Self {
        Self {
            chunks,
            held: Cursor::default(),
            failure: None,
            has_ended: Arc::default(),
        }
    }

    /// Has `content` be read next, and then what ended the reads so far, if anything did.
    pub fn put_back(&mut self, content: &[u8]) {
        let unread = &self.held.get_ref()[self.held.position() as usize..];
        self.held = Cursor::new([content, unread].concat());
        self.has_ended.store(false, Ordering::Relaxed);
    }

    pub fn fail_next(&mut self, error: io::Error) {
        self.failure = Some(error);
    }
}

impl Read for Arrivals {
    /// The end, or an error, always comes in a read of its own.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut filled, mut deadline) = (0, None);
        loop {
            filled += self.held.read(&mut buffer[filled..])?;
            if filled == buffer.len() || (filled > 0 && self.failure.is_some()) {
                return Ok(filled);
            }
            self.failure.take().map_or(Ok(()), Err)?;
            let next = match filled {
                0 => (self.chunks.recv()).map_err(|_| RecvTimeoutError::Disconnected),
                _ => (self.chunks)
                    .recv_deadline(*deadline.get_or_insert_with(|| Instant::now() + GATHER)),
            };
            match next {
                Ok(Ok(chunk)) => self.held = Cursor::new(chunk),
                Ok(Err(error)) => self.failure = Some(error),
                Err(_) => {
                    self.has_ended.store(filled == 0, Ordering::Relaxed);
                    return Ok(filled);
                }
            }
        }
    }
}
