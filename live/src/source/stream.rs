//! Sockets and pipes, as readers that can be stopped.

use std::io::{self, Cursor, ErrorKind, Read};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use socket2::{SockRef, TcpKeepalive};

use crate::produce::POLL;
use crate::{Error, Result, Stop};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A silent peer is probed after this long, so that a dead machine is noticed.
const KEEPALIVE: Duration = Duration::from_secs(15);
/// After a stop, what is on its way is read for this long. Ctrl-C reaches a whole pipeline, and
/// the traced program may write its last records then.
const LAST_CALL: Duration = Duration::from_millis(300);

type Bytes = Box<dyn Read + Send>;

/// Waits through the timeouts of `inner` until a stop, which is an error since it may cut a record.
struct Stoppable<R> {
    inner: R,
    stop: Stop,
    stopped: Option<Instant>,
}

fn stoppable(inner: impl Read + Send + 'static, stop: &Stop) -> Bytes {
    Box::new(Stoppable {
        inner,
        stop: stop.clone(),
        stopped: None,
    })
}

impl<R: Read> Read for Stoppable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.stop.is_asked()
                && self.stopped.get_or_insert_with(Instant::now).elapsed() > LAST_CALL
            {
                return Err(io::Error::other("it was stopped"));
            }
            match self.inner.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) if error.kind() == ErrorKind::TimedOut && cfg!(windows) => {}
                read => return read,
            }
        }
    }
}

pub fn connect(address: &str, stop: &Stop) -> Result<Bytes> {
    let open = || {
        let mut socket = Err(io::Error::other("the name has no address"));
        for address in address.to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let socket = socket?;
        socket.set_read_timeout(Some(POLL))?;
        SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        Ok(stoppable(socket, stop))
    };
    open().map_err(|error: io::Error| Error::Source {
        problem: format!("cannot connect to {address}: {error}"),
        help: "start the traced program first, or give --reconnect to wait for it",
    })
}

/// What a thread reads from a pipe, which cannot be given a timeout.
struct Piped {
    chunks: Receiver<io::Result<Vec<u8>>>,
    held: Cursor<Vec<u8>>,
}

pub fn pipe(path: Option<PathBuf>, stop: &Stop) -> Bytes {
    let (sender, chunks) = crossbeam_channel::bounded(2);
    std::thread::spawn(move || {
        let pass_on = || {
            let mut pipe: Box<dyn Read> = match path {
                Some(path) => Box::new(std::fs::File::open(path)?),
                None => Box::new(io::stdin()),
            };
            let mut buffer = vec![0; 1 << 16];
            while let count @ 1.. = pipe.read(&mut buffer)?
                && sender.send(Ok(buffer[..count].to_vec())).is_ok()
            {}
            Ok(())
        };
        pass_on().or_else(|error| sender.send(Err(error))).ok();
    });
    let held = Cursor::default();
    stoppable(Piped { chunks, held }, stop)
}

impl Read for Piped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.position() == self.held.get_ref().len() as u64 {
            match self.chunks.recv_timeout(POLL) {
                Ok(chunk) => self.held = Cursor::new(chunk?),
                Err(RecvTimeoutError::Timeout) => return Err(ErrorKind::WouldBlock.into()),
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        self.held.read(buffer)
    }
}

/// For a source that is to come back: its end does not make a last, partial line whole.
pub fn cut_at_end(bytes: Bytes) -> Bytes {
    struct Closed;

    impl Read for Closed {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the source has closed"))
        }
    }

    Box::new(bytes.chain(Closed))
}
