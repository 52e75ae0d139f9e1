//! A prefix tree of names, with totals at each node.

use foldhash::HashMap;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    /// All three stop at the ends of a bigint.
    pub count: i64,
    pub dur: i64,
    pub self_dur: i64,
}

impl Totals {
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.dur = self.dur.saturating_add(other.dur);
        self.self_dur = self.self_dur.saturating_add(other.self_dur);
    }
}

struct Node {
    name: u32,
    child_count: u32,
    latest_child: u32,
    earlier_sibling: u32,
    totals: Totals,
}

/// Ends a list of siblings.
const NONE: u32 = u32::MAX;

/// So many children are found sooner along their list than in a map, and most nodes have no more.
const FEW: u32 = 3;

/// A node is known by its number, which is greater than its parent's.
#[derive(Default)]
pub struct Paths {
    nodes: Vec<Node>,
    /// By parent and name, for parents with more than [`FEW`].
    indexed: HashMap<(u32, u32), u32>,
}

impl Paths {
    pub fn add_root(&mut self) -> u32 {
        self.add(0, NONE)
    }

    fn add(&mut self, name: u32, earlier_sibling: u32) -> u32 {
        self.nodes.push(Node {
            name,
            child_count: 0,
            latest_child: NONE,
            earlier_sibling,
            totals: Totals::default(),
        });
        (self.nodes.len() - 1) as u32
    }

    #[inline]
    pub fn find(&self, parent: u32, name: u32) -> Option<u32> {
        if self.nodes[parent as usize].child_count > FEW {
            return self.indexed.get(&(parent, name)).copied();
        }
        (self.children(parent)).find(|&child| self.name(child) == name)
    }

    /// Finds or makes it.
    #[inline]
    pub fn child(&mut self, parent: u32, name: u32) -> u32 {
        (self.find(parent, name)).unwrap_or_else(|| self.add_child(parent, name))
    }

    /// The parent must have none of this name.
    #[inline]
    pub(crate) fn add_child(&mut self, parent: u32, name: u32) -> u32 {
        let Node {
            child_count,
            latest_child,
            ..
        } = self.nodes[parent as usize];
        let child = self.add(name, latest_child);
        let node = &mut self.nodes[parent as usize];
        (node.child_count, node.latest_child) = (child_count + 1, child);
        if child_count > FEW {
            self.indexed.insert((parent, name), child);
        } else if child_count == FEW {
            let mut sibling = child;
            while let Some(node) = self.nodes.get(sibling as usize) {
                self.indexed.insert((parent, node.name), sibling);
                sibling = node.earlier_sibling;
            }
        }
        child
    }

    /// The latest made comes first.
    #[inline]
    pub fn children(&self, parent: u32) -> impl Iterator<Item = u32> {
        let first = Some(self.nodes[parent as usize].latest_child).filter(|&node| node != NONE);
        std::iter::successors(first, |&node| self.next_sibling(node))
    }

    /// The one after this among [`Self::children`].
    #[inline]
    pub(crate) fn next_sibling(&self, node: u32) -> Option<u32> {
        Some(self.nodes[node as usize].earlier_sibling).filter(|&node| node != NONE)
    }

    /// Makes the earliest made come first.
    pub(crate) fn reverse_children(&mut self) {
        for parent in 0..self.nodes.len() {
            let (mut reversed, mut rest) = (NONE, self.nodes[parent].latest_child);
            while let Some(node) = self.nodes.get_mut(rest as usize) {
                (reversed, rest) = (rest, std::mem::replace(&mut node.earlier_sibling, reversed));
            }
            self.nodes[parent].latest_child = reversed;
        }
    }

    #[inline]
    pub fn name(&self, node: u32) -> u32 {
        self.nodes[node as usize].name
    }

    #[inline]
    pub fn totals(&self, node: u32) -> Totals {
        self.nodes[node as usize].totals
    }

    #[inline]
    pub fn totals_mut(&mut self, node: u32) -> &mut Totals {
        &mut self.nodes[node as usize].totals
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    /// Room that the nodes have yet to fill is left out, since it takes no real memory.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.nodes[..]) + crate::map_bytes(&self.indexed)
    }
}
