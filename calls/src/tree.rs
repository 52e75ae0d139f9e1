//! Totals calls by their path from an outermost call.
//!
//! A call hangs under the call that it names as its parent, if that is among the calls, and else
//! under the innermost that contains it. The two nearly always agree, and then one pass holds
//! only the open calls and the tree. If a named parent turns up somewhere else, as on another
//! thread, [`CallTree::restart`] asks for a second pass, which links those by id.
//! That pass holds the whole tree; the first keeps to a [`Forest`]'s room.

use foldhash::HashMap;

use crate::forest::Place;
use crate::{Call, Forest, IdSet, Nest, Room, Totals};

/// What a call says of its caller.
#[derive(Clone, Copy, Debug)]
pub enum Link {
    Unstated,
    Outermost,
    Parent(i64),
}

/// The calls among which an id is unique.
#[derive(Default)]
struct Scope {
    group: usize,
    seen: IdSet,
    /// Parents that were named, but were not the innermost open call.
    sought: IdSet,
}

impl Scope {
    fn bytes(&self) -> usize {
        self.seen.bytes() + self.sought.bytes()
    }
}

struct Frame {
    under: Place,
    place: Place,
    lacks_self_dur: bool,
}

pub struct CallTree {
    forest: Forest,
    /// Of each group.
    roots: Vec<u32>,
    scopes: Vec<Scope>,
    scope: usize,
    /// Of all scopes but that one. Summing a great many for each batch would be slow.
    idle_bytes: usize,
    nest: Nest<Frame>,
    is_second_pass: bool,
    /// By scope and id: the node of a sought call, and a root that stands in for it meanwhile.
    found: HashMap<(usize, i64), u32>,
    stand_ins: HashMap<(usize, i64), u32>,
}

impl CallTree {
    pub fn new(room: Room) -> Self {
        Self {
            forest: Forest::new(room, 0),
            roots: Vec::new(),
            scopes: Vec::new(),
            scope: 0,
            idle_bytes: 0,
            nest: Nest::default(),
            is_second_pass: false,
            found: HashMap::default(),
            stand_ins: HashMap::default(),
        }
    }

    pub fn forest(&mut self) -> &mut Forest {
        &mut self.forest
    }

    /// Begins a thread. Each group has a tree, and each scope lies within one group.
    pub fn start_thread(&mut self, group: usize, scope: usize) {
        self.close_before(None);
        while self.roots.len() <= group {
            self.roots
                .push(self.forest.add_root(Some(self.roots.len())));
        }
        if self.scopes.len() <= scope {
            self.scopes.resize_with(scope + 1, Scope::default);
        }
        self.idle_bytes += self.scopes[self.scope].bytes();
        self.idle_bytes -= self.scopes[scope].bytes();
        (self.scope, self.scopes[scope].group) = (scope, group);
    }

    #[inline]
    fn close_before(&mut self, next: Option<&Call>) {
        while let Some(closed) = self.nest.close_before(next) {
            if closed.data.lacks_self_dur {
                let totals = Totals {
                    self_dur: closed.self_dur,
                    ..Totals::default()
                };
                let depth = self.nest.open.len();
                (self.forest).add(closed.data.under, depth, closed.call.name, totals);
            }
        }
    }

    /// Without a `self_dur`, it is what the calls inside this one leave.
    #[inline]
    pub fn push(&mut self, call: Call, link: Link, self_dur: Option<i64>) {
        self.close_before(Some(&call));
        let scope = &mut self.scopes[self.scope];
        let (root, inside) = (self.roots[scope.group], self.nest.open.last());
        let mut under = inside.map_or(Place::Node(root), |open| open.data.place);
        match link {
            Link::Outermost => under = Place::Node(root),
            Link::Parent(id) if inside.is_none_or(|open| open.call.id != id) => {
                scope.sought.insert(id);
                if self.is_second_pass && scope.seen.contains(id) {
                    let stand_in = self.stand_ins.entry((self.scope, id));
                    under = Place::Node(*stand_in.or_insert_with(|| self.forest.add_root(None)));
                }
            }
            _ => {}
        }
        scope.seen.insert(call.id);
        let totals = Totals {
            count: 1,
            dur: call.dur(),
            self_dur: self_dur.unwrap_or(0),
        };
        let place = (self.forest).add(under, self.nest.open.len(), call.name, totals);
        if self.is_second_pass
            && scope.sought.contains(call.id)
            && let Place::Node(node) = place
        {
            self.found.insert((self.scope, call.id), node);
        }
        let lacks_self_dur = self_dur.is_none();
        self.nest.enter(
            call,
            Frame {
                under,
                place,
                lacks_self_dur,
            },
        );
    }

    /// Ends a pass. If this gives true, all calls must be pushed again.
    pub fn restart(&mut self) -> bool {
        self.close_before(None);
        let is_linked = |scope: &Scope| scope.sought.meets(&scope.seen);
        let again = !self.is_second_pass && self.scopes.iter().any(is_linked);
        if again {
            (self.forest, self.roots) = (Forest::new(Room::ANY, 0), Vec::new());
            self.is_second_pass = true;
        }
        again
    }

    /// Merges what hangs under each stand-in into the node of the call that it stands for.
    fn graft(&mut self) {
        let mut stand_ins: Vec<_> = self.stand_ins.drain().collect();
        stand_ins.sort_unstable();
        let mut hung = HashMap::<u32, Vec<u32>>::default();
        for (call, stand_in) in &stand_ins {
            if let Some(&node) = self.found.get(call) {
                hung.entry(node).or_default().push(*stand_in);
            }
        }
        let paths = &mut self.forest.paths;
        let old = std::mem::take(paths);
        let roots: Vec<_> = self.roots.iter().map(|_| paths.add_root()).collect();
        // Calls that are their own ancestors are reached from no root, and become outermost.
        let strays = (stand_ins.iter())
            .map(|&((scope, _), stand_in)| (stand_in, roots[self.scopes[scope].group]));
        let tops = self.roots.iter().copied().zip(roots.iter().copied());
        let mut pending: Vec<_> = strays.chain(tops).collect();
        let mut is_copied = vec![false; old.count()];
        while let Some((from, to)) = pending.pop() {
            if std::mem::replace(&mut is_copied[from as usize], true) {
                continue;
            }
            paths.totals_mut(to).add(old.totals(from));
            pending.extend(
                hung.get(&from)
                    .into_iter()
                    .flatten()
                    .map(|&more| (more, to)),
            );
            for child in old.children(from) {
                pending.push((child, paths.child(to, old.name(child))));
            }
        }
        self.forest.roots = roots.into_iter().enumerate().collect();
    }

    pub fn into_forest(mut self) -> Forest {
        if self.is_second_pass {
            self.graft();
        }
        self.forest
    }

    pub fn bytes(&self) -> usize {
        let copies = 1 + usize::from(self.is_second_pass);
        copies * self.forest.bytes()
            + self.scopes.get(self.scope).map_or(0, Scope::bytes)
            + self.idle_bytes
            + crate::vec_bytes(&self.scopes)
            + self.nest.bytes()
            + crate::map_bytes(&self.found)
            + crate::map_bytes(&self.stand_ins)
    }
}
