//! Walks backward from a call's end, always to whatever finished last.
//!
//! | Reaching | The walk goes to | And comes back at |
//! |---|---|---|
//! | A child's end | The child | The child's start |
//! | A wake-up | The waker | The start of the wait |
//! | The end of a flow's source | That source | The start of the call that waited |
//! | The start of a flow's target | Its source, unless the thread was busy until later | Never |
//!
//! It also comes back where the trace says nothing more of the other thread. Time only moves
//! backward and every moment gets one part, so the parts sum to the call's duration.

use foldhash::HashSet;
use tine_schema::State;

use crate::{Activity, Call};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The thread was in this state, if the trace tells.
    Thread(Option<State>),
    /// A flow was on its way to the part's call.
    Flow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub ts: i64,
    pub end: i64,
    pub feedlet: i64,
    /// The innermost call, if the thread was in one.
    pub call: Option<Call>,
    pub cause: Cause,
}

#[derive(Clone, Copy)]
struct Place {
    feedlet: i64,
    span: Option<u32>,
    /// When to go back to the place before.
    floor: i64,
    /// Whether that place sent the walk here along a flow or a wake-up.
    is_detour: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Link {
    Child(u32),
    Waited(u32),
    Started(u32),
    Woken(i64),
}

struct Walk<'a> {
    all: &'a Activity,
    now: i64,
    places: Vec<Place>,
    /// The call that starts now, and has just been left.
    left: Option<u32>,
    /// The links taken at this moment. Taking none twice ends any cycle.
    taken: HashSet<Link>,
    parts: &'a mut Vec<Part>,
}

impl Activity {
    /// Replaces `parts` with the call's critical path, latest first. An unknown id has none.
    pub fn critical_path(&self, id: i64, parts: &mut Vec<Part>) {
        parts.clear();
        let Some(span) = self.find(id) else { return };
        let mut walk = Walk {
            all: self,
            now: self.call(span).end,
            places: Vec::new(),
            left: None,
            taken: HashSet::default(),
            parts,
        };
        walk.go_to_span(span, self.call(span).ts, false);
        while let Some(&place) = walk.places.last() {
            walk.step(place);
        }
    }
}

impl Walk<'_> {
    fn go_to_span(&mut self, span: u32, floor: i64, is_detour: bool) {
        let feedlet = self.all.feedlet(span);
        let mut place = Place {
            feedlet,
            span: Some(span),
            floor,
            is_detour,
        };
        if self.now < self.all.call(span).end {
            self.look_inside(&mut place);
        }
        self.places.push(place);
    }

    /// Moves a place that is entered midway to its thread's innermost call.
    fn look_inside(&self, place: &mut Place) {
        let inner = self.all.innermost(place.feedlet, self.now);
        place.span = place
            .span
            .and_then(|span| self.all.open_around(span, self.now))
            .max(inner);
    }

    fn come_back(&mut self) {
        let Some(place) = self.places.pop() else {
            return;
        };
        self.left = place
            .span
            .filter(|&span| !place.is_detour && self.all.call(span).ts == self.now);
        // A detour may have passed the start of calls, or ended in the middle of one.
        if place.is_detour
            && let Some(mut earlier) = self.places.pop()
        {
            self.look_inside(&mut earlier);
            self.places.push(earlier);
        }
    }

    /// Gives the time back to `ts` to one part.
    fn spend(&mut self, ts: i64, feedlet: i64, span: Option<u32>, cause: Cause) {
        if ts == self.now {
            return;
        }
        let (end, call) = (self.now, span.map(|span| self.all.call(span)));
        match self.parts.last_mut() {
            Some(later) if (later.feedlet, later.call, later.cause) == (feedlet, call, cause) => {
                later.ts = ts
            }
            _ => self.parts.push(Part {
                ts,
                end,
                feedlet,
                call,
                cause,
            }),
        }
        (self.now, self.left) = (ts, None);
        self.taken.clear();
        // Clearing takes as long as the set has ever been large.
        self.taken.shrink_to(8);
    }

    fn step(&mut self, place: Place) {
        let (all, now) = (self.all, self.now);
        let Place {
            feedlet,
            span,
            floor,
            ..
        } = place;
        if now <= floor {
            return self.come_back();
        }
        if let Some(begun) = span.filter(|&span| all.call(span).ts >= now) {
            self.left = Some(begun);
            self.places.pop();
            let span = all.open_around(begun, now);
            return self.places.push(Place { span, ..place });
        }
        let start = span.map_or(floor, |span| all.call(span).ts.max(floor));
        // Each is the latest by now, or the one before if that has just led nowhere.
        let by = |link| now - i64::from(self.taken.contains(&link));
        let child = all.last_child(span, feedlet, now);
        let child = child.and_then(|child| match by(Link::Child(child)) {
            ts if ts < now => all.last_child(span, feedlet, ts),
            _ => Some(child),
        });
        let awaited = span.and_then(|span| all.last_arrival(span, by(Link::Waited(span))));
        let child_end = child.map_or(start, |child| all.call(child).end);
        let own_since = awaited
            .map_or(start, |flow| flow.ts)
            .max(child_end)
            .max(start);

        if let Some(left) = self.left.take()
            && let Some(flow) = all.last_arrival(left, now)
            // What ended before the call began may not even have been loaded.
            && flow.ts >= self.places[0].floor
            && self.taken.insert(Link::Started(left))
        {
            if flow.ts >= own_since && flow.ts > floor {
                self.spend(flow.ts, all.feedlet(left), Some(left), Cause::Flow);
                return self.go_to_span(flow.from, floor, true);
            } else if span.is_none() && own_since < now {
                // It was queued behind the thread's previous call.
                return self.spend(own_since, feedlet, Some(left), Cause::Flow);
            }
        }
        match (child, span.zip(awaited)) {
            _ if own_since < now => self.spend_own_time(place, own_since),
            (Some(child), _) if child_end == now => {
                self.taken.insert(Link::Child(child));
                self.go_to_span(child, all.call(child).ts.max(start), false);
            }
            (_, Some((span, flow))) => {
                self.taken.insert(Link::Waited(span));
                self.go_to_span(flow.from, start, true);
            }
            _ => self.come_back(),
        }
    }

    /// Goes back by one state of the thread, but not past `since`.
    fn spend_own_time(&mut self, place: Place, since: i64) {
        let Place { feedlet, span, .. } = place;
        let (ts, state) = match self.all.stretch_before(feedlet, self.now) {
            Some(stretch) if stretch.end >= self.now => (stretch.ts, Some(stretch.state)),
            earlier => (earlier.map_or(since, |stretch| stretch.end), None),
        };
        let ts = ts.max(since);
        if let Some(waker) = self.all.waker_at(feedlet, self.now)
            && !state.is_some_and(State::is_running)
            && self.taken.insert(Link::Woken(feedlet))
        {
            self.places.push(Place {
                feedlet: waker,
                span: self.all.innermost(waker, self.now),
                floor: ts,
                is_detour: true,
            });
        } else if span.is_none() && state.is_none() && self.places.len() > 1 {
            self.come_back();
        } else {
            self.spend(ts, feedlet, span, Cause::Thread(state));
        }
    }
}
