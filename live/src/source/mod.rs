//! Follows a file, a pipe or a socket.
//!
//! Each file of a rotation, and each connection, is read from its own start by a reader of its own,
//! so that a record that was cut short spoils nothing after it.

mod file;
mod stream;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tine_ingest::Options;
use tine_ingest::live::{Early, Following, Update};

use self::file::{End, GrowingFile, Progress};
use crate::produce::{Session, run};
use crate::{Delivery, Error, Origin, Produced, Result, Stop, Writer};

const RETRY: Duration = Duration::from_millis(250);

pub enum Source {
    File(PathBuf),
    /// A named pipe or a device, or else standard input.
    Pipe(Option<PathBuf>),
    /// `HOST:PORT`, where the traced program listens.
    Socket(String),
}

/// What a user may want to know while a source is followed.
#[derive(Debug)]
pub enum Notice {
    Resumed {
        bytes: u64,
    },
    /// The file that was being read is gone, with whatever was added to it since.
    NotResumed,
    Rotated,
    Truncated,
    Connected,
    /// It will be tried again.
    Unavailable(String),
    /// The first lines cannot be read, unless more of them change that.
    Doubt(String),
}

type OnNotice = Arc<dyn Fn(Notice) + Send + Sync>;

/// How far a feed has taken its follower's current file or connection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Tells it from the others.
    pub(crate) salt: u64,
    position: u64,
    csv_header: Vec<u8>,
    /// By this a file is known again, under any name.
    check: file::Check,
}

impl Place {
    /// A file may grow after its feed is closed, which must then be able to go on.
    pub(crate) fn is_in_a_file(&self) -> bool {
        self.check != file::Check::default()
    }
}

/// Follows `source` until it ends or `stop` is asked, and closes the feed. With `reconnect`, a
/// source that ends or is absent is opened again.
pub async fn follow(
    writer: Writer,
    source: Source,
    reconnect: bool,
    stop: &Stop,
    notice: impl Fn(Notice) + Send + Sync + 'static,
) -> Result<Produced<()>> {
    let follower = Follower {
        options: writer.options.clone(),
        reconnect,
        stop: stop.clone(),
        notice: Arc::new(notice),
    };
    run(writer, stop, move |session| match source {
        Source::File(path) => follower.files(session, &path),
        Source::Pipe(path) => {
            let reconnect = reconnect && path.is_some();
            let follower = Follower {
                reconnect,
                ..follower
            };
            follower.streams(session, || Ok(stream::pipe(path.clone(), &follower.stop)))
        }
        Source::Socket(address) => follower.streams(session, || {
            let socket = stream::connect(&address, &follower.stop)?;
            (follower.notice)(Notice::Connected);
            Ok(socket)
        }),
    })
    .await
}

struct Follower {
    options: Options,
    reconnect: bool,
    stop: Stop,
    notice: OnNotice,
}

impl Follower {
    /// `None` if it is to stop first.
    fn open<T>(&self, mut open: impl FnMut() -> Result<T>) -> Result<Option<T>> {
        let mut is_first = true;
        loop {
            match open() {
                Err(Error::Source { problem, .. }) if self.reconnect => {
                    if std::mem::take(&mut is_first) {
                        (self.notice)(Notice::Unavailable(problem));
                    }
                }
                opened => return opened.map(Some),
            }
            if !self.stop.sleep(RETRY) {
                return Ok(None);
            }
        }
    }

    fn files(&self, session: &mut Session, path: &std::path::Path) -> Result<()> {
        let mut resumed = (session.place.as_ref()).and_then(|place| {
            let found = GrowingFile::resume(path, place.check, &self.stop);
            (self.notice)(match found {
                Some(_) => Notice::Resumed {
                    bytes: place.position,
                },
                None => Notice::NotResumed,
            });
            found
        });
        loop {
            let goes_on = resumed.is_some();
            let file = match resumed.take() {
                Some(file) => Some(file),
                None => self.open(|| GrowingFile::open(path, &self.stop))?,
            };
            let Some(file) = file else { return Ok(()) };
            let progress = file.progress();
            let outcome = self.read(session, Box::new(file), goes_on, Arc::clone(&progress));
            let end = progress.lock().end;
            match (end, outcome) {
                (Some(End::Rotated), Ok(())) => (self.notice)(Notice::Rotated),
                (Some(End::Truncated), Err(error)) if error.cause_of_reading().is_some() => {
                    (self.notice)(Notice::Truncated)
                }
                (_, outcome) => return outcome,
            }
        }
    }

    fn streams(
        &self,
        session: &mut Session,
        mut open: impl FnMut() -> Result<Box<dyn std::io::Read + Send>>,
    ) -> Result<()> {
        while let Some(mut bytes) =
            (self.open(&mut open)).inspect_err(|_| session.ending.is_unopened = true)?
        {
            if self.reconnect {
                bytes = stream::cut_at_end(bytes);
            }
            let cause = match self.read(session, bytes, false, Arc::default()) {
                Err(error) => error.cause_of_reading().ok_or(error)?,
                Ok(()) => break,
            };
            if self.stop.is_asked() {
                break;
            } else if !self.reconnect {
                return Err(Error::Source {
                    problem: format!("the source was lost: {cause}"),
                    help: "give --reconnect to wait for it to come back",
                });
            }
            (self.notice)(Notice::Unavailable(cause));
            self.stop.sleep(RETRY);
        }
        Ok(())
    }

    /// Reads one file or connection, which `goes_on` from the session's place or else follows it.
    fn read(
        &self,
        session: &mut Session,
        bytes: Box<dyn std::io::Read + Send>,
        goes_on: bool,
        progress: Arc<Mutex<Progress>>,
    ) -> Result<()> {
        let mut place = session.place.clone().unwrap_or_default();
        if !goes_on {
            (place.salt, place.position) = (rand::random(), 0);
        }
        let notice = Arc::clone(&self.notice);
        let how = Following {
            early: Early::Draft,
            resume_at: place.position,
            csv_header: place.csv_header.clone(),
            salt: place.salt,
            on_doubt: Some(Arc::new(move |doubt| {
                notice(Notice::Doubt(doubt.to_string()))
            })),
        };
        let reached = Arc::new(Mutex::new((place, Vec::new())));
        let (line, claim, shared) = (session.line.clone(), session.claim, Arc::clone(&reached));
        let send = move |update: Update| {
            let (place, last) = &mut *shared.lock();
            let Progress { check, end } = *progress.lock();
            // A file that was only left may yet complete its last record otherwise.
            if update.is_last && end == Some(End::Stopped) {
                last.push(update);
                return Ok(());
            }
            // While a file is read again up to its place, less of it is known than before.
            place.check = check.max(if goes_on { place.check } else { check });
            place.position = if update.is_draft { 0 } else { update.position };
            if let Some(header) = &update.news.csv_header {
                place.csv_header.clone_from(header);
            }
            Ok(line.send_blocking(Delivery {
                updates: vec![update],
                origin: Origin::Follower(claim, Some(place.clone())),
            })?)
        };
        let read = tine_ingest::live::follow(bytes, &self.options, &how, Arc::new(send));
        let place;
        (place, session.ending.last) = std::mem::take(&mut *reached.lock());
        session.place = Some(place);
        session.ending.read = Some(read?);
        Ok(())
    }
}
