//! The threads of a query's rows: which there are, over what time, and which to show.

use arrow::array::Array;
use foldhash::HashMap;
use tine_calls::{Call, Texts};

use super::check_key_count;
use crate::input::{Columns, Fields, optional, scan};
use crate::layout::units;
use crate::view::{Scroll, ThreadId};
use crate::{Error, Kind, Options, Rows};

const IDENTITY: [&str; 3] = ["feed", "feedlet", "thread"];

pub(crate) struct Thread {
    pub feed: u32,
    feedlet: Option<i64>,
    name: u32,
    /// Within the window.
    pub rows: u64,
    pub start: i64,
}

/// One of the rows that have a time within the window, cut to it.
pub(crate) struct Timed {
    pub row: usize,
    pub thread: usize,
    pub call: Call,
    /// Its start and end before it was cut.
    pub whole: (i64, i64),
    pub is_instant: bool,
}

pub(crate) struct Threads<'a> {
    kind: Kind,
    rows: &'a dyn Rows,
    options: &'a Options,
    pub texts: Texts,
    pub all: Vec<Thread>,
    /// How many of those, from the first, an earlier frame has shown.
    pub known: usize,
    /// `None` for a thread that the option `threads` leaves out.
    numbers: HashMap<(u32, Option<i64>, u32), Option<usize>>,
    /// What the rows span, or the window where it is given.
    pub extent: Option<(i64, i64)>,
    pub row_count: u64,
    pub untimed: u64,
    pub instants: u64,
    pub is_timestamp: bool,
    /// Which of them a view has scrolled to.
    pub scroll: Option<Scroll>,
}

impl<'a> Threads<'a> {
    pub fn new(kind: Kind, rows: &'a dyn Rows, options: &'a Options) -> Result<Self, Error> {
        let columns = Columns::new(kind, rows);
        let example = match kind {
            Kind::Threadmap => "SELECT thread, start AS ts, length AS dur, state",
            _ => "SELECT thread, start AS ts, length AS dur, name",
        };
        let ts = columns
            .number("ts")?
            .ok_or_else(|| columns.missing("ts", example))?;
        columns
            .number("dur")?
            .ok_or_else(|| columns.missing("dur", example))?;
        for name in ["feedlet", "id"] {
            columns.number(name)?;
        }
        let mut threads = Self {
            kind,
            rows,
            options,
            texts: Texts::default(),
            all: Vec::new(),
            known: 0,
            numbers: HashMap::default(),
            extent: None,
            row_count: 0,
            untimed: 0,
            instants: 0,
            is_timestamp: columns.is_timestamp(ts),
            scroll: None,
        };
        for known in options.view.iter().flat_map(|view| view.steady.threads()) {
            let [feed, name] = [&known.feed, &known.thread].map(|text| threads.texts.number(text));
            threads.number((feed, known.feedlet, name))?;
        }
        threads.known = threads.all.len();
        Ok(threads)
    }

    pub fn id(&self, thread: usize) -> ThreadId {
        let Thread {
            feed,
            feedlet,
            name,
            ..
        } = self.all[thread];
        identify(&self.texts, (feed, feedlet, name))
    }

    /// The first pass, which finds the threads and the extent.
    pub fn survey(
        &mut self,
        more: &[&str],
        mut take: impl FnMut(&mut Texts, &Fields, &[Timed]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut start, mut end) = (i64::MAX, i64::MIN);
        self.pass(more, false, |threads, fields, timed| {
            threads.row_count += fields.len() as u64;
            threads.untimed += fields.integers("ts")?.null_count() as u64;
            for row in timed {
                let thread = &mut threads.all[row.thread];
                (thread.rows, thread.start) = (thread.rows + 1, thread.start.min(row.call.ts));
                threads.instants += u64::from(row.is_instant);
                (start, end) = (start.min(row.call.ts), end.max(row.call.end));
            }
            take(&mut threads.texts, fields, timed)
        })?;
        let Options {
            start_ts, end_ts, ..
        } = self.options;
        let own = (start <= end).then(|| (start_ts.unwrap_or(start), end_ts.unwrap_or(end)));
        self.extent = own.or(self.options.window().filter(|_| self.known > 0));
        Ok(())
    }

    /// A call has its `name` and `id` if those are among the `more` columns.
    pub fn pass(
        &mut self,
        more: &[&str],
        nested: bool,
        mut take: impl FnMut(&mut Self, &Fields, &[Timed]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let start = self.options.start_ts.unwrap_or(i64::MIN);
        let end = self.options.end_ts.unwrap_or(i64::MAX);
        let (wanted, mut timed) = ([&IDENTITY[..], &["ts", "dur"], more].concat(), Vec::new());
        scan(self.rows, &wanted, nested, |fields| {
            let [feeds, threads, names] =
                ["feed", "thread", "name"].map(|name| fields.texts(name, &mut self.texts));
            let [feedlets, times, durs, ids] =
                ["feedlet", "ts", "dur", "id"].map(|name| fields.integers(name));
            let (feeds, threads, names) = (feeds?, threads?, names?);
            let (feedlets, times, durs, ids) = (feedlets?, times?, durs?, ids?);
            let mut latest = None;
            timed.clear();
            for row in 0..fields.len() {
                let (Some(ts), dur) = (optional(&times, row), optional(&durs, row)) else {
                    continue;
                };
                let last = ts.saturating_add(dur.unwrap_or(0));
                if ts >= end || (last <= start && ts < start) {
                    continue;
                }
                let identity = (feeds[row], optional(&feedlets, row), threads[row]);
                let thread = match latest {
                    Some((known, thread)) if known == identity => thread,
                    _ => latest.insert((identity, self.number(identity)?)).1,
                };
                let call = Call {
                    ts: ts.max(start),
                    end: last.min(end),
                    name: names[row],
                    id: ids.value(row),
                };
                if let Some(thread) = thread {
                    timed.push(Timed {
                        row,
                        thread,
                        call,
                        whole: (ts, last),
                        is_instant: dur.is_none(),
                    });
                }
            }
            take(self, fields, &timed)
        })
    }

    fn number(&mut self, identity: (u32, Option<i64>, u32)) -> Result<Option<usize>, Error> {
        check_key_count(self.numbers.len())?;
        Ok(*self.numbers.entry(identity).or_insert_with(|| {
            let (feed, feedlet, name) = identity;
            let is_in_view = (self.options.view.as_ref())
                .is_none_or(|view| view.shows(&identify(&self.texts, identity)));
            (is_in_view && self.options.names_thread(&self.texts[name])).then(|| {
                self.all.push(Thread {
                    feed,
                    feedlet,
                    name,
                    rows: 0,
                    start: i64::MAX,
                });
                self.all.len() - 1
            })
        }))
    }

    /// Sorts by name, and then stably by `key`.
    pub fn sort<K: Ord>(&self, threads: &mut [usize], key: impl Fn(usize) -> K) {
        threads.sort_by_cached_key(|&index| (key(index), self.id(index).into_order()));
    }

    /// Names that tell the threads apart.
    pub fn labels(&self, shown: &[usize]) -> Vec<String> {
        let several_feeds = self
            .all
            .iter()
            .any(|thread| thread.feed != self.all[0].feed);
        let label = |&index: &usize| {
            let Thread {
                feed,
                feedlet,
                name,
                ..
            } = self.all[index];
            let is_twin = |&other: &usize| {
                other != index && (self.all[other].feed, self.all[other].name) == (feed, name)
            };
            let label = match (&self.texts[name], feedlet) {
                ("", Some(feedlet)) => format!("feedlet {feedlet}"),
                (name, Some(feedlet)) if shown.iter().any(is_twin) => format!("{name} #{feedlet}"),
                (name, _) => name.to_owned(),
            };
            match &self.texts[feed] {
                feed if several_feeds => format!("{label} ({feed})").trim_start().to_owned(),
                _ => label,
            }
        };
        shown.iter().map(label).collect()
    }

    /// At most so many of the threads, in the order that the option `sort` asks for. Outside a view
    /// they are those with the most `calls`, and a note tells of the rest.
    pub fn busiest(
        &mut self,
        calls: impl Fn(usize) -> u64,
        most: usize,
    ) -> Result<(Vec<usize>, Vec<String>), Error> {
        let mut shown: Vec<_> = (0..self.all.len())
            .filter(|&thread| thread < self.known || calls(thread) > 0)
            .collect();
        let by_calls = |thread| std::cmp::Reverse(calls(thread));
        let mut notes = Vec::new();
        if shown.len() > most && self.options.view.is_none() {
            let all = units::count(shown.len() as u64);
            notes.push(format!(
                "The busiest {most} of {all} threads; the option threads picks others."
            ));
            self.sort(&mut shown, by_calls);
            shown.truncate(most);
        }
        match self.options.sort.as_deref().unwrap_or("name") {
            "name" => self.sort(&mut shown, |_| ()),
            "start" => self.sort(&mut shown, |thread| self.all[thread].start),
            "calls" => self.sort(&mut shown, by_calls),
            other => {
                return Err(Error::unknown(
                    "order of threads",
                    other,
                    &["name", "start", "calls"],
                ));
            }
        }
        self.scroll_through(&mut shown, most);
        Ok((shown, notes))
    }

    /// In a view, keeps at most so many of the threads, from where it has scrolled to.
    pub fn scroll_through(&mut self, shown: &mut Vec<usize>, most: usize) {
        if let Some(view) = &self.options.view {
            let new = shown.iter().filter(|&&thread| thread >= self.known);
            view.steady.add_threads(new.map(|&thread| self.id(thread)));
        }
        self.scroll = (self.options).scroll(self.kind, shown, |&thread| self.id(thread), most);
    }
}

fn identify(texts: &Texts, (feed, feedlet, name): (u32, Option<i64>, u32)) -> ThreadId {
    ThreadId {
        feed: texts[feed].to_owned(),
        feedlet,
        thread: texts[name].to_owned(),
    }
}

/// For each thread, its place among those `shown`.
pub(crate) fn places(shown: &[usize]) -> HashMap<usize, usize> {
    shown.iter().copied().zip(0..).collect()
}
