//! Totals calls by their path from an outermost call.
//!
//! A call hangs under the call that it names as its parent, if that is among the calls, and else
//! under the innermost that contains it. The two nearly always agree, and then one pass holds
//! only the open calls and the tree. If a named parent turns up somewhere else, as on another
//! thread, [`CallTree::restart`] asks for a second pass, which links those by id.
//!
//! A tree too large for memory is built a [`Share`] of its paths at a time, in a pass for each.

use foldhash::HashMap;

use crate::squares::mix;
use crate::{Call, IdSet, Nest, Paths, Totals, TreeRows};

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

/// The paths whose hashes end in these bits. The default is all paths.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    mask: u64,
    bits: u64,
}

impl Share {
    /// Its four quarters, unless it is too small for that to help.
    pub fn split(self) -> Option<[Self; 4]> {
        let quarter = |index: u64| Self {
            mask: self.mask << 2 | 3,
            bits: self.bits | index << self.mask.count_ones(),
        };
        (self.mask < 255).then(|| [0, 1, 2, 3].map(quarter))
    }
}

struct Frame {
    /// What it hangs under, if that is not the call that contains it.
    top: Option<u32>,
    hash: u64,
    /// Made only once this call or one inside it is in the share.
    node: Option<u32>,
    lacks_self_dur: bool,
}

#[derive(Default)]
pub struct CallTree {
    share: Share,
    paths: Paths,
    /// Of each group.
    roots: Vec<u32>,
    scopes: Vec<Scope>,
    scope: usize,
    nest: Nest<Frame>,
    is_second_pass: bool,
    /// By scope and id: the node of a sought call, and a root that stands in for it meanwhile.
    found: HashMap<(usize, i64), u32>,
    stand_ins: HashMap<(usize, i64), u32>,
}

impl CallTree {
    pub fn new(share: Share) -> Self {
        Self {
            share,
            ..Self::default()
        }
    }

    /// Whether calls are being linked by id, which takes the whole tree at once.
    pub fn is_linking(&self) -> bool {
        self.is_second_pass
    }

    /// Begins a thread. Each group has a tree, and each scope lies within one group.
    pub fn start_thread(&mut self, group: usize, scope: usize) {
        self.close_before(None);
        while self.roots.len() <= group {
            self.roots.push(self.paths.add_root());
        }
        if self.scopes.len() <= scope {
            self.scopes.resize_with(scope + 1, Scope::default);
        }
        (self.scope, self.scopes[scope].group) = (scope, group);
    }

    #[inline]
    fn close_before(&mut self, next: Option<&Call>) {
        while let Some(closed) = self.nest.close_before(next) {
            if let Some(node) = closed.data.node.filter(|_| closed.data.lacks_self_dur) {
                self.paths.totals_mut(node).add(Totals {
                    self_dur: closed.self_dur,
                    ..Totals::default()
                });
            }
        }
    }

    /// Without a `self_dur`, it is what the calls inside this one leave.
    #[inline]
    pub fn push(&mut self, call: Call, link: Link, self_dur: Option<i64>) {
        self.close_before(Some(&call));
        let scope = &mut self.scopes[self.scope];
        let (root, inside) = (self.roots[scope.group], self.nest.open.last());
        let mut top = inside.is_none().then_some(root);
        match link {
            Link::Outermost => top = Some(root),
            Link::Parent(id) if inside.is_none_or(|open| open.call.id != id) => {
                scope.sought.insert(id);
                if self.is_second_pass && scope.seen.contains(id) {
                    let stand_in = self.stand_ins.entry((self.scope, id));
                    top = Some(*stand_in.or_insert_with(|| self.paths.add_root()));
                }
            }
            _ => {}
        }
        scope.seen.insert(call.id);
        let is_sought = self.is_second_pass && scope.sought.contains(call.id);
        let above = inside.filter(|_| top.is_none());
        let hash = mix(
            above.map_or(scope.group as u64, |open| open.data.hash),
            call.name.into(),
        );
        let is_counted = hash & self.share.mask == self.share.bits;
        let lacks_self_dur = is_counted && self_dur.is_none();
        self.nest.enter(
            call,
            Frame {
                top,
                hash,
                node: None,
                lacks_self_dur,
            },
        );
        if is_counted {
            let node = self.make_nodes();
            self.paths.totals_mut(node).add(Totals {
                count: 1,
                dur: call.dur(),
                self_dur: self_dur.unwrap_or(0),
            });
            if is_sought {
                self.found.insert((self.scope, call.id), node);
            }
        }
    }

    /// Gives the innermost call its node, and likewise any of its callers that have none.
    #[inline]
    fn make_nodes(&mut self) -> u32 {
        let open = &mut self.nest.open;
        let placed = open
            .iter()
            .rposition(|open| open.data.node.or(open.data.top).is_some());
        let mut node = 0;
        for open in &mut open[placed.unwrap_or(0)..] {
            let (frame, name) = (&mut open.data, open.call.name);
            let parent = frame.top.unwrap_or(node);
            node = *frame
                .node
                .get_or_insert_with(|| self.paths.child(parent, name));
        }
        node
    }

    /// Ends a pass. If this gives true, all calls must be pushed again, and the share becomes the
    /// whole tree.
    pub fn restart(&mut self) -> bool {
        self.close_before(None);
        let is_linked = |scope: &Scope| scope.sought.meets(&scope.seen);
        let again = !self.is_second_pass && self.scopes.iter().any(is_linked);
        if again {
            (self.paths, self.roots, self.share) = Default::default();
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
        let old = std::mem::take(&mut self.paths);
        let roots: Vec<_> = self.roots.iter().map(|_| self.paths.add_root()).collect();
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
            self.paths.totals_mut(to).add(old.totals(from));
            pending.extend(
                hung.get(&from)
                    .into_iter()
                    .flatten()
                    .map(|&more| (more, to)),
            );
            for child in old.children(from) {
                pending.push((child, self.paths.child(to, old.name(child))));
            }
        }
        self.roots = roots;
    }

    pub fn into_rows(mut self) -> TreeRows {
        if self.is_second_pass {
            self.graft();
        }
        TreeRows::new(self.paths, self.roots)
    }

    pub fn bytes(&self) -> usize {
        // Only the latest scope grows, and summing a great many for each batch would be slow.
        let scope = self.scopes.get(self.scope);
        let sets = scope.map_or(0, |scope| scope.seen.bytes() + scope.sought.bytes());
        let copies = 1 + usize::from(self.is_second_pass);
        copies * self.paths.bytes()
            + (sets + size_of::<Scope>()) * self.scopes.len()
            + self.nest.bytes()
            + crate::map_bytes(&self.found)
            + crate::map_bytes(&self.stand_ins)
    }
}
