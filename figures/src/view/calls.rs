//! The calls that a figure has drawn: which is where, and which are selected.

use foldhash::HashSet;
use tine_calls::Texts;

use super::{CallRef, Exact, Hit, Probe, Subject, ThreadId};
use crate::Options;
use crate::kinds::calls::{class_of, describe};
use crate::layout::time::Timeline;
use crate::reduce::lanes::{Lanes, Mark};
use crate::scene::{Point, Rect};

/// How far from a thin mark the pointer may be.
const REACH: f64 = 3.0;
/// A selection goes into the page's URL and into SQL.
const MOST_SELECTED: usize = 200;

type Placed = Vec<(Rect, Mark)>;

pub(crate) struct CallSheet {
    pub texts: Texts,
    pub time: Timeline,
    pub is_thinned: bool,
    /// Each thread's label, and its marks in order of depth and time.
    pub threads: Vec<(ThreadId, String, Placed)>,
}

impl CallSheet {
    fn subject(&self, on: &ThreadId, mark: &Mark) -> Subject {
        Subject::Call(CallRef {
            on: on.clone(),
            ts: Exact(mark.whole.0),
            dur: Exact(mark.whole.1 - mark.whole.0),
            name: self.texts[mark.call.name].to_owned(),
            class: class_of(mark, &self.texts).to_owned(),
            object: mark.object.as_deref().map(str::to_owned),
        })
    }
}

impl Probe for CallSheet {
    fn at(&self, point: Point) -> Option<Hit> {
        let marks = self.threads.iter().flat_map(|(on, label, marks)| {
            marks
                .iter()
                .map(move |(area, mark)| (area.distance(point), on, label, area, mark))
        });
        let near = marks.filter(|found| found.0 <= REACH);
        let (_, on, label, area, mark) = near.min_by(|a, b| a.0.total_cmp(&b.0))?;
        let mut mark = mark.clone();
        if self.is_thinned {
            mark.count = 1;
        }
        Some(Hit {
            tip: describe(&mark, label, &self.texts, &self.time),
            outline: area.corners(),
            subject: Some(self.subject(on, &mark)),
        })
    }

    fn within(&self, area: Rect) -> Vec<Subject> {
        let mut found = Vec::new();
        for (on, _, marks) in &self.threads {
            let mut outermost = Vec::<&Mark>::new();
            for (_, mark) in marks.iter().filter(|(own, _)| area.holds(own)) {
                let is_room = found.len() + outermost.len() < MOST_SELECTED;
                if is_room && !outermost.iter().any(|outer| is_inside(mark, outer.whole)) {
                    outermost.push(mark);
                }
            }
            found.extend(outermost.into_iter().map(|mark| self.subject(on, mark)));
        }
        found
    }
}

fn is_inside(mark: &Mark, (start, end): (i64, i64)) -> bool {
    start <= mark.whole.0 && mark.whole.1 <= end && (mark.whole.0 < end || start == end)
}

/// Tells the marks of selected calls, and of all that those called.
pub(crate) struct Highlighter<'a> {
    selection: &'a [Subject],
    texts: &'a Texts,
    /// The numbers of the selected methods and series.
    named: HashSet<u32>,
}

impl<'a> Highlighter<'a> {
    pub fn new(options: &'a Options, texts: &'a Texts) -> Self {
        let selection = options.selection();
        let is_named = |&number: &u32| {
            let text = &texts[number];
            selection.iter().any(|subject| match subject {
                Subject::Method { name } => name == text,
                Subject::Series { name } => {
                    name == text
                        || name == tine_calls::names::class_and_method(text).0
                        || name == tine_calls::names::short(text)
                }
                _ => false,
            })
        };
        let named = (1..texts.count() as u32).filter(is_named).collect();
        Self {
            selection,
            texts,
            named,
        }
    }

    /// A flag for each of the thread's marks, in their order.
    pub fn flags(&self, thread: &ThreadId, calls: &Lanes) -> Vec<bool> {
        let (mut spans, mut objects) = (Vec::new(), Vec::new());
        for subject in self.selection {
            match subject {
                Subject::Thread(other) if other.is(thread) => spans.push((i64::MIN, i64::MAX)),
                Subject::Call(call) if call.on.is(thread) => spans.push(call.span()),
                Subject::Object { class, object } => objects.push((&**class, &**object)),
                _ => {}
            }
        }
        let is_picked = |mark: &Mark| {
            [mark.call.name, mark.class, mark.color_key]
                .iter()
                .any(|text| self.named.contains(text))
                || spans.iter().any(|&span| is_inside(mark, span))
                || (mark.object.as_deref())
                    .is_some_and(|object| objects.contains(&(class_of(mark, self.texts), object)))
        };
        let (mut flags, mut callers) = (Vec::new(), Vec::<(i64, i64)>::new());
        for lane in &calls.lanes {
            let mut selected = Vec::new();
            for mark in lane {
                let caller = callers
                    .partition_point(|caller| caller.0 <= mark.whole.0)
                    .checked_sub(1);
                let flag = !self.selection.is_empty()
                    && (caller.is_some_and(|caller| is_inside(mark, callers[caller]))
                        || is_picked(mark));
                selected.extend(flag.then_some(mark.whole));
                flags.push(flag);
            }
            callers = selected;
        }
        flags
    }
}
