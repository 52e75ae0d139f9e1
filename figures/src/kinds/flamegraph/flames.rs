//! The tree of a flame graph's paths, which forgets the lightest to keep within bounds.

use tine_calls::{Paths, Texts};

use super::difference::Change;

/// Past this many paths, all but the heaviest eighth are forgotten.
const MOST_PATHS: usize = 400_000;
const LEAST_WIDTH: f64 = 0.5;

/// A path's weight is its `dur`, and includes those of the paths under it.
pub(super) struct Flames {
    pub paths: Paths,
    most_rows: usize,
    is_inverted: bool,
    pub is_cut: bool,
    /// The most weight that forgetting has cost any one path.
    pub lost: i64,
    pub left_out: u64,
}

pub(super) const ROOT: u32 = 0;

pub(super) fn only_root() -> Paths {
    let mut paths = Paths::default();
    paths.add_root();
    paths
}

impl Flames {
    pub fn new(most_rows: usize, is_inverted: bool) -> Self {
        Self {
            paths: only_root(),
            most_rows,
            is_inverted,
            is_cut: false,
            lost: 0,
            left_out: 0,
        }
    }

    pub fn weight(&self, node: u32) -> i64 {
        self.paths.totals(node).dur
    }

    /// The feed comes before the frames, which keeps runs apart.
    pub fn add(
        &mut self,
        feed: u32,
        frames: impl DoubleEndedIterator<Item = u32> + ExactSizeIterator,
        dur: i64,
        change: Change,
    ) {
        if dur == 0 {
            return;
        }
        self.is_cut |= frames.len() > self.most_rows;
        let (mut node, mut frames, inverted) = (ROOT, frames, self.is_inverted);
        // A change is that of the innermost frame, which an inverted path begins with.
        let weight = if inverted { change } else { Change::default() }.with_weight(dur);
        self.paths.totals_mut(ROOT).add(change.with_weight(dur));
        let frames = std::iter::from_fn(|| {
            if inverted {
                frames.next_back()
            } else {
                frames.next()
            }
        });
        for name in std::iter::once(feed).chain(frames.take(self.most_rows)) {
            node = self.paths.child(node, name);
            self.paths.totals_mut(node).add(weight);
        }
        if !inverted {
            self.paths.totals_mut(node).add(change.with_weight(0));
        }
        self.keep_within_bounds();
    }

    /// Adds a tree whose root's children are feeds, and in which each `dur` is a path's own.
    pub fn add_tree(&mut self, mut tree: Paths) {
        if self.is_inverted {
            let mut nodes: Vec<_> = tree.children(ROOT).map(|feed| (feed, 0)).collect();
            let mut names = Vec::new();
            while let Some((node, depth)) = nodes.pop() {
                names.truncate(depth);
                names.push(tree.name(node));
                let (frames, dur) = (names[1..].iter().copied(), tree.totals(node).dur);
                self.add(names[0], frames, dur, Change::default());
                nodes.extend(tree.children(node).map(|child| (child, depth + 1)));
            }
            return;
        }
        // A node's number is greater than its parent's.
        for node in (0..tree.count() as u32).rev() {
            let mut totals = tree.totals(node);
            (tree.children(node)).for_each(|child| totals.add(tree.totals(child)));
            *tree.totals_mut(node) = totals;
        }
        self.graft(&tree, 0);
        self.keep_within_bounds();
    }

    /// Adds those paths of a tree like its own that are heavier than `light`.
    fn graft(&mut self, tree: &Paths, light: i64) {
        let mut nodes = vec![(ROOT, ROOT, 0)];
        while let Some((from, to, depth)) = nodes.pop() {
            self.paths.totals_mut(to).add(tree.totals(from));
            for child in tree
                .children(from)
                .filter(|&it| tree.totals(it).dur > light)
            {
                match depth > self.most_rows {
                    true => self.is_cut = true,
                    false => nodes.push((child, self.paths.child(to, tree.name(child)), depth + 1)),
                }
            }
        }
    }

    fn keep_within_bounds(&mut self) {
        if self.paths.count() <= MOST_PATHS {
            return;
        }
        let nodes = 0..self.paths.count() as u32;
        let mut weights: Vec<_> = nodes.map(|node| self.weight(node)).collect();
        let (_, &mut light, _) = weights.select_nth_unstable_by(MOST_PATHS / 8, |a, b| b.cmp(a));
        self.lost = self.lost.saturating_add(light);
        let all = std::mem::replace(&mut self.paths, only_root());
        self.graft(&all, light);
    }

    /// The node, row and ends of each box that is wide enough. Siblings go in order of name.
    pub fn boxes(&self, texts: &Texts, left: f64, width: f64) -> Vec<(u32, usize, (f64, f64))> {
        let feeds: Vec<_> = self.paths.children(ROOT).collect();
        let top = if let [only] = feeds[..] { only } else { ROOT };
        let scale = width / self.weight(top) as f64;
        let (mut boxes, mut pending) = (Vec::new(), vec![(top, 0, left)]);
        while let Some((node, row, mut x)) = pending.pop() {
            let right = (x + self.weight(node) as f64 * scale).min(left + width);
            boxes.push((node, row, (x, right)));
            let is_wide = |&child: &u32| self.weight(child) as f64 * scale >= LEAST_WIDTH;
            let mut children: Vec<_> = self.paths.children(node).filter(is_wide).collect();
            children.sort_by_key(|&child| &texts[self.paths.name(child)]);
            for child in children {
                pending.push((child, row + 1, x.min(right)));
                x += self.weight(child) as f64 * scale;
            }
        }
        boxes
    }
}
