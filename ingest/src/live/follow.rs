//! Runs a format's reader over a source as it arrives.
//!
//! A file's format, and the meaning of a table's columns, are taken from its first 128 KB. A live
//! source may need hours to send as much, so until then it is read from its start again each time
//! it grows. That settles a trace's format at its first record. A table's rows are drafts so far.

use std::io::{ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Arrivals, Gathered, OnUpdate, Outlet, Update};
use crate::anomaly::{Anomalies, Oddity};
use crate::builder::FeedBuilder;
use crate::error::{Error, Result};
use crate::input::{HEAD_BYTES, Input, Meter};
use crate::table::csv;
use crate::text::{contains, is_binary, is_json};
use crate::{Format, Options, Recorder};

const FORMATS: [&str; 6] = ["chrome", "csv", "ftrace", "jsonl", "otlp", "tuningfork"];

/// What becomes of a table's rows while there are too few to be sure of its columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Early {
    /// They wait for more, or for the end.
    #[default]
    Wait,
    /// They are sent as drafts.
    Draft,
    /// They decide.
    Settle,
}

#[derive(Clone, Default)]
pub struct Following {
    pub early: Early,
    /// The [position](Update::position) up to which the feed has this source's records.
    pub resume_at: u64,
    /// Of the file before this one.
    pub csv_header: Vec<u8>,
    /// The same whenever this source is read, and different for another.
    pub salt: u64,
    /// Told once, if the first lines cannot be read and only more of them could change that.
    pub on_doubt: Option<OnDoubt>,
}

type OnDoubt = Arc<dyn Fn(&Error) + Send + Sync>;

pub struct Followed {
    pub content_hash: String,
    pub bytes: u64,
}

/// The start of the content, and how it is to be read.
struct Start {
    format: Format,
    content: Vec<u8>,
    /// How much of it the reader may judge by.
    head_bytes: usize,
    is_table: bool,
}

impl Start {
    fn of(arrived: &[u8], is_all: bool, options: &Options, how: &Following) -> Self {
        let lacks_header = !(how.csv_header.is_empty() || is_json(arrived) || is_binary(arrived))
            && csv::header(arrived, options).is_none();
        let header = if lacks_header {
            &how.csv_header[..]
        } else {
            &[]
        };
        let content = [header, arrived].concat();
        let head = &content[..content.len().min(HEAD_BYTES as usize)];
        let mut format = options.format_of(head);
        // Joined late, Chrome's JSON starts within a record and may pass for a table.
        if options.format.is_none() && format.name() == "csv" && contains(head, "\"ph\":") {
            format = "chrome".parse().expect("it is built in");
        }
        let is_table = matches!(format.name(), "csv" | "jsonl");
        let head_bytes = match memchr::memrchr2(b'\n', b'\r', head) {
            Some(end) if is_table && !is_all && head.len() < HEAD_BYTES as usize => end + 1,
            _ => head.len(),
        };
        Self {
            format,
            content,
            head_bytes,
            is_table,
        }
    }

    fn check_format(&self) -> Result<()> {
        if FORMATS.contains(&self.format.name()) {
            return Ok(());
        }
        Err(Error::invalid(
            format!("the format {} cannot be read as it arrives", self.format),
            format!(
                "ingest it once it is complete; the live formats are {}",
                FORMATS.join(", ")
            ),
        ))
    }

    /// The updates of the content so far, if it has a record.
    fn attempt(&self, options: &Options, how: &Following) -> Result<Option<Vec<Update>>> {
        self.check_format()?;
        let gathered = Gathered::up_to(usize::MAX);
        let keep = gathered.sender();
        let mut input = self.input(Arrivals::so_far(&self.content), Meter::default(), 0);
        let builder = FeedBuilder::live(options, Outlet::new(self.format.name(), how.salt, keep));
        match self.format.reader().read(&mut input, &builder, options) {
            Err(Error::Read { cause, .. }) if cause.kind() == ErrorKind::WouldBlock => {}
            other => drop(other?),
        }
        let updates = gathered.take();
        let has_record = updates.iter().any(|it| it.parcel.records() > 0);
        Ok(has_record.then_some(updates))
    }

    fn input(&self, arrivals: Arrivals, meter: Meter, pause_at: u64) -> Input<'static> {
        let head = self.content[..self.head_bytes].to_vec();
        Input::live(arrivals, head, meter, pause_at)
    }
}

/// Reads `source` until it ends. If it fails, every whole record before that has been sent.
pub fn follow(
    source: Box<dyn Read + Send>,
    options: &Options,
    how: &Following,
    send: OnUpdate,
) -> Result<Followed> {
    let (meter, encoding) = (Meter::default(), options.encoding);
    let metered = meter.clone();
    let open = move || metered.decode(source, encoding, &|_| {}).map(|it| it.1);
    let mut arrivals = Arrivals::of(open).map_err(Error::Open)?;
    let Some((start, is_short)) = await_start(&mut arrivals, options, how, &send)? else {
        return Ok(Followed {
            content_hash: String::new(),
            bytes: 0,
        });
    };
    start.check_format()?;
    arrivals.put_back(&start.content);

    let is_draft = is_short && start.is_table && how.early == Early::Draft;
    let csv_header = (start.format.name() == "csv")
        .then(|| csv::header(&start.content[..start.head_bytes], options))
        .flatten()
        .map(Vec::from);
    let (has_ended, resume_at) = (Arc::clone(&arrivals.has_ended), how.resume_at);
    let (is_first, may_supersede) = (AtomicBool::new(true), how.early == Early::Draft);
    let flag = move |mut update: Update| {
        if is_first.swap(false, Ordering::Relaxed) {
            update.supersedes = may_supersede && resume_at == 0;
            update.news.csv_header.clone_from(&csv_header);
        }
        (update.is_draft, update.is_last) = (is_draft, has_ended.load(Ordering::Relaxed));
        let is_known = resume_at > 0 && update.position <= resume_at;
        if is_known && !(update.is_last && update.parcel.records() == 0) {
            update.parcel = super::Parcel::empty();
        }
        update.position = update.position.max(resume_at);
        send(update)
    };
    let outlet = Outlet::new(start.format.name(), how.salt, Arc::new(flag));
    let builder = FeedBuilder::live(options, outlet);
    let mut input = start.input(arrivals, meter, resume_at);
    let outcome = start.format.reader().read(&mut input, &builder, options);
    let (outlet, bytes) = (builder.into_outlet(), input.position());
    let (content_hash, mut anomalies) = input.finish();
    match outcome {
        Ok(legend) => outlet.finish(Some(&*legend), anomalies, bytes)?,
        Err(error @ Error::Read { .. }) => {
            if outlet.position() < bytes {
                anomalies.note(Oddity::TRUNCATED, outlet.position());
                let position = outlet.position();
                outlet.finish(None, anomalies, position)?;
            }
            return Err(error);
        }
        Err(error) => return Err(error),
    }
    Ok(Followed {
        content_hash,
        bytes,
    })
}

/// Also says whether it is shorter than a head. `None` if the source ends with nothing.
fn await_start(
    arrivals: &mut Arrivals,
    options: &Options,
    how: &Following,
    send: &OnUpdate,
) -> Result<Option<(Start, bool)>> {
    let (mut arrived, mut filled) = (vec![0; HEAD_BYTES as usize], 0);
    let mut on_doubt = how.on_doubt.as_ref();
    loop {
        let outcome = arrivals.read(&mut arrived[filled..]);
        let is_all = matches!(outcome, Ok(0));
        filled += outcome.as_ref().unwrap_or(&0);
        let start = Start::of(&arrived[..filled], is_all, options, how);
        let is_short = start.content.len() < HEAD_BYTES as usize;
        let attempt = || start.attempt(options, how);
        match outcome {
            Ok(0) if filled == 0 => return Ok(None),
            Ok(_) if is_all || !is_short => return Ok(Some((start, is_short))),
            Ok(_) if how.early == Early::Wait || (start.content.len() as u64) < how.resume_at => {
                continue;
            }
            Ok(_) => {}
            Err(cause) if matches!(attempt(), Ok(Some(_))) => {
                arrivals.fail_next(cause);
                return Ok(Some((start, is_short)));
            }
            Err(cause) => {
                let position = filled as u64;
                return Err(Error::Read { position, cause });
            }
        }
        match attempt() {
            Ok(Some(drafts)) if start.is_table && how.early == Early::Draft => {
                for (index, draft) in drafts.into_iter().enumerate() {
                    send(Update {
                        is_draft: true,
                        supersedes: index == 0,
                        ..draft
                    })?;
                }
            }
            Ok(Some(_)) => return Ok(Some((start, is_short))),
            Ok(None) => {}
            Err(error) if is_binary(&start.content) && filled > 1024 => return Err(error),
            Err(error) if memchr::memchr_iter(b'\n', &start.content).count() > 3 => {
                on_doubt.take().into_iter().for_each(|tell| tell(&error));
            }
            Err(_) => {}
        }
    }
}

/// Runs `work` with a recorder whose records are sent at each [`Recorder::publish`].
pub fn record<T, E: From<Error>>(
    format: &'static str,
    type_space: &str,
    options: &Options,
    send: OnUpdate,
    work: impl FnOnce(&mut Recorder) -> Result<T, E>,
) -> Result<T, E> {
    let builder = FeedBuilder::live(options, Outlet::new(format, 0, send));
    let mut recorder = Recorder::new(&builder, type_space);
    let outcome = work(&mut recorder)?;
    let legend = recorder.finish()?;
    (builder.into_outlet()).finish(Some(&*legend), Anomalies::default(), 0)?;
    Ok(outcome)
}
