//! Lists the nodes of call trees, depth first, each with its path as text.

use crate::squares::mix;
use crate::{Paths, Texts, Totals, vec_bytes};

pub(crate) const SEPARATOR: &str = " > ";
/// A long path keeps this many names at each end. Whole paths would be quadratic in the depth.
pub(crate) const PATH_ENDS: usize = 64;

/// Of a path, given that of the path above it, or 0.
#[inline]
pub(crate) fn path_id(above: i64, name: u32, names: &Texts) -> i64 {
    (mix(above as u64, names.fingerprint(name)) >> 1) as i64
}

/// What stands for the middle of a long path, which ends at this id.
pub(crate) fn left_out(count: usize, path_id: i64) -> String {
    format!("({count} more #{path_id})")
}

pub struct TreeRow {
    pub group: usize,
    /// A fingerprint of the whole path, the same in every run.
    pub path_id: i64,
    pub parent_path_id: Option<i64>,
    pub depth: usize,
    pub name: u32,
    pub totals: Totals,
}

#[derive(Clone, Copy)]
struct Ancestor {
    node: u32,
    path_id: i64,
    /// Where its name ends in the whole path.
    end: usize,
}

#[derive(Default)]
pub struct TreeRows {
    paths: Paths,
    /// With their groups.
    roots: Vec<(usize, u32)>,
    groups_begun: usize,
    /// Of the latest row, and then that row.
    ancestors: Vec<Ancestor>,
    whole: String,
    short: String,
}

impl TreeRows {
    pub(crate) fn new(paths: Paths, roots: Vec<(usize, u32)>) -> Self {
        Self {
            paths,
            roots,
            ..Self::default()
        }
    }

    /// A node and its path. Skips the nodes that only lead to others.
    #[inline]
    pub fn next(&mut self, names: &Texts) -> Option<(TreeRow, &str)> {
        let mut node = self.advance(names)?;
        while self.paths.totals(node).count == 0 {
            node = self.advance(names)?;
        }
        let (own, above) = self.ancestors.split_last()?;
        let row = TreeRow {
            group: self.roots[self.groups_begun - 1].0,
            path_id: own.path_id,
            parent_path_id: above.last().map(|parent| parent.path_id),
            depth: above.len(),
            name: self.paths.name(node),
            totals: self.paths.totals(node),
        };
        Some((row, self.path()))
    }

    #[inline]
    fn advance(&mut self, names: &Texts) -> Option<u32> {
        let mut next =
            (self.ancestors.last()).and_then(|last| self.paths.children(last.node).next());
        let node = loop {
            next = match next {
                Some(node) => break node,
                None if let Some(done) = self.ancestors.pop() => self.paths.next_sibling(done.node),
                None => {
                    let (_, root) = *self.roots.get(self.groups_begun)?;
                    self.groups_begun += 1;
                    self.paths.children(root).next()
                }
            };
        };
        let (name, parent) = (self.paths.name(node), self.ancestors.last().copied());
        self.whole.truncate(parent.map_or(0, |parent| parent.end));
        if parent.is_some() {
            self.whole += SEPARATOR;
        }
        self.whole += &names[name];
        let above = parent.map_or(0, |parent| parent.path_id);
        self.ancestors.push(Ancestor {
            node,
            path_id: path_id(above, name, names),
            end: self.whole.len(),
        });
        Some(node)
    }

    #[inline]
    fn path(&mut self) -> &str {
        let count = self.ancestors.len().saturating_sub(2 * PATH_ENDS);
        if count == 0 {
            return &self.whole;
        }
        let head = &self.whole[..self.ancestors[PATH_ENDS - 1].end];
        let Ancestor { end, path_id, .. } = self.ancestors[PATH_ENDS + count - 1];
        let tail = &self.whole[end..];
        self.short.clear();
        self.short
            .extend([head, SEPARATOR, &left_out(count, path_id), tail]);
        &self.short
    }

    pub fn bytes(&self) -> usize {
        self.paths.bytes() + self.whole.capacity() + vec_bytes(&self.ancestors)
    }
}
