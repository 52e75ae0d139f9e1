//! Gives a [`Tally`] each call's entry and exit, callers around callees.
//!
//! Calls nest by time as they stream by. If a stated parent turns out to be elsewhere, as with
//! spans across services, later passes hold each feed's calls and link them by id.

use foldhash::HashMap;

use super::Tally;
use crate::{Call, IdSet, Link, Nest, vec_bytes};

struct Held {
    call: Call,
    link: Link,
    /// The innermost call that contains it.
    inside: Option<usize>,
    self_dur: i64,
}

#[derive(Default)]
pub struct Walk {
    /// With each call's stated self time, and its place in `held`.
    nest: Nest<(Option<i64>, usize)>,
    seen: IdSet,
    sought: IdSet,
    needs_links: bool,
    is_linking: bool,
    held: Vec<Held>,
}

impl Walk {
    #[inline]
    fn close_before(&mut self, next: Option<&Call>, tally: &mut Tally) {
        while let Some(closed) = self.nest.close_before(next) {
            let self_dur = closed.data.0.unwrap_or(closed.self_dur);
            match self.is_linking {
                true => self.held[closed.data.1].self_dur = self_dur,
                false => tally.leave(self_dur),
            }
        }
    }

    #[inline]
    pub fn push(&mut self, call: Call, link: Link, self_dur: Option<i64>, tally: &mut Tally) {
        self.close_before(Some(&call), tally);
        let (inside, place) = (self.nest.open.last(), self.held.len());
        if self.is_linking {
            self.held.push(Held {
                call,
                link,
                inside: inside.map(|open| open.data.1),
                self_dur: 0,
            });
        } else {
            match link {
                Link::Outermost => self.needs_links |= inside.is_some(),
                Link::Parent(id) if inside.is_none_or(|open| open.call.id != id) => {
                    self.sought.insert(id);
                }
                _ => {}
            }
            self.seen.insert(call.id);
            tally.enter(call.name, call.ts);
        }
        self.nest.enter(call, (self_dur, place));
    }

    pub fn end_thread(&mut self, tally: &mut Tally) {
        self.close_before(None, tally);
        tally.end_thread();
    }

    pub fn end_feed(&mut self, tally: &mut Tally) {
        self.end_thread(tally);
        let (seen, sought) = (
            std::mem::take(&mut self.seen),
            std::mem::take(&mut self.sought),
        );
        self.needs_links |= sought.meets(&seen);
        walk_linked(&std::mem::take(&mut self.held), tally);
    }

    /// Whether what was tallied so far is void, because calls must be linked by id.
    pub fn starts_linking(&mut self) -> bool {
        self.needs_links && !std::mem::replace(&mut self.is_linking, true)
    }

    pub fn bytes(&self) -> usize {
        self.nest.bytes() + self.seen.bytes() + self.sought.bytes() + 2 * vec_bytes(&self.held)
    }
}

/// All the calls make one thread, in which siblings go by their start.
fn walk_linked(held: &[Held], tally: &mut Tally) {
    let places: HashMap<_, _> = (held.iter().map(|held| held.call.id)).zip(0..).collect();
    let parent = |held: &Held| match held.link {
        Link::Outermost => None,
        Link::Parent(id) => places.get(&id).copied().or(held.inside),
        Link::Unstated => held.inside,
    };
    let mut order: Vec<_> = held.iter().map(parent).zip(0..).collect();
    order.sort_by_key(|&(parent, place): &(_, usize)| (parent, held[place].call.ts));
    let first_child = |place| order.partition_point(|&(parent, _)| parent < Some(place));
    let mut is_entered = vec![false; held.len()];
    // Outermost calls come first. Any that are left are their own ancestors, and become outermost.
    for &(_, top) in &order {
        let (mut open, mut next) = (Vec::new(), Some(top));
        loop {
            if let Some(place) = next.filter(|&place| !is_entered[place]) {
                is_entered[place] = true;
                tally.enter(held[place].call.name, held[place].call.ts);
                open.push((place, first_child(place)));
            }
            let Some((place, cursor)) = open.last_mut() else {
                break;
            };
            let child = order.get(*cursor).filter(|child| child.0 == Some(*place));
            next = child.map(|child| child.1);
            *cursor += 1;
            if next.is_none() {
                tally.leave(held[*place].self_dur);
                open.pop();
            }
        }
    }
    tally.end_thread();
}
