//! Each path's totals in each run.

use itertools::Itertools;

use super::cells::{Cells, Loop};
use super::parting::Parting;
use crate::{Paths, Texts, Totals, names, vec_bytes};

pub const ROOT: u32 = 0;

/// The most paths that are split into cells, and the most of those times the runs.
const MOST_SPLIT: usize = 256;
const MOST_SPLIT_RUNS: usize = 8192;

/// A path. In [`Tally::paths`] it has its lasting name, and the totals of the current run.
#[derive(Default)]
pub struct Node {
    pub parent: u32,
    /// As the first run to have it spells it.
    pub name: u32,
    /// The most calls of it that one call of its parent makes.
    rounds: u32,
    /// The serial number of the latest such call, and how many that has made.
    latest: (u64, u32),
    /// Its place in [`Tally::cells`].
    pub cells: Option<u16>,
}

/// A path's totals in one run.
#[derive(Clone, Copy)]
pub struct Entry {
    pub node: u32,
    pub run: u32,
    pub count: i64,
    pub self_dur: i64,
}

struct Frame {
    node: u32,
    round: u32,
    ts: i64,
    serial: u64,
}

pub struct Tally {
    pub paths: Paths,
    pub nodes: Vec<Node>,
    /// After the first pass, by node and then by run.
    pub entries: Vec<Entry>,
    /// How many each side has. Runs are numbered through both.
    pub runs: [usize; 2],
    pub cells: Vec<Cells>,
    pub parting: Parting,
    pub is_sampled: bool,
    is_second_pass: bool,
    runs_begun: usize,
    /// For each name, its number among `lasting_names`.
    lasting: Vec<u32>,
    lasting_names: Texts,
    touched: Vec<u32>,
    open: Vec<Frame>,
    serial: u64,
    thread_serial: u64,
}

impl Default for Tally {
    fn default() -> Self {
        let mut paths = Paths::default();
        paths.add_root();
        Self {
            paths,
            nodes: vec![Node::default()],
            entries: Vec::new(),
            runs: [0, 0],
            cells: Vec::new(),
            parting: Parting::default(),
            is_sampled: false,
            is_second_pass: false,
            runs_begun: 0,
            lasting: Vec::new(),
            lasting_names: Texts::default(),
            touched: Vec::new(),
            open: Vec::new(),
            serial: 0,
            thread_serial: 0,
        }
    }
}

impl Tally {
    pub fn learn(&mut self, names: &Texts) {
        for name in self.lasting.len()..names.count() {
            let lasting = names::lasting(&names[name as u32]);
            self.lasting.push(self.lasting_names.number(&lasting));
        }
    }

    pub fn start_run(&mut self, side: usize) {
        self.end_run();
        self.runs_begun += 1;
        if !self.is_second_pass {
            self.runs[side] += 1;
            self.parting.start_run(side, self.runs[side] == 1);
        }
    }

    fn end_run(&mut self) {
        for node in self.touched.drain(..) {
            let totals = std::mem::take(self.paths.totals_mut(node));
            self.entries.push(Entry {
                node,
                run: self.runs_begun as u32 - 1,
                count: totals.count,
                self_dur: totals.self_dur,
            });
        }
    }

    pub fn end_thread(&mut self) {
        self.parting.end_thread();
        self.serial += 1;
        self.thread_serial = self.serial;
    }

    #[inline]
    fn child(&mut self, parent: u32, name: u32) -> u32 {
        let node = self.paths.child(parent, self.lasting[name as usize]);
        if node as usize == self.nodes.len() {
            self.nodes.push(Node {
                parent,
                name,
                ..Node::default()
            });
        }
        node
    }

    #[inline]
    fn add(&mut self, node: u32, count: i64, self_dur: i64) {
        let totals = self.paths.totals_mut(node);
        if totals.count == 0 {
            self.touched.push(node);
        }
        totals.add(Totals {
            count,
            dur: 0,
            self_dur,
        });
    }

    pub fn add_stack(&mut self, frames: impl Iterator<Item = u32>, samples: i64, amount: i64) {
        self.is_sampled = true;
        let node = frames.fold(ROOT, |parent, name| self.child(parent, name));
        if node != ROOT && samples > 0 {
            self.add(node, samples, amount);
        }
    }

    #[inline]
    pub fn enter(&mut self, name: u32, ts: i64) {
        let caller = self.open.last().map(|frame| (frame.node, frame.serial));
        let (parent, serial) = caller.unwrap_or((ROOT, self.thread_serial));
        let node = self.child(parent, name);
        let Node { latest, rounds, .. } = &mut self.nodes[node as usize];
        let round = if latest.0 == serial { latest.1 } else { 0 };
        *latest = (serial, round.saturating_add(1));
        *rounds = latest.1.max(*rounds);
        self.serial += 1;
        let serial = self.serial;
        self.open.push(Frame {
            node,
            round,
            ts,
            serial,
        });
        if !self.is_second_pass {
            self.parting.see(node, ts);
        }
    }

    #[inline]
    pub fn leave(&mut self, self_dur: i64) {
        let Frame { node, ts, .. } = *self.open.last().expect("a call is open");
        if !self.is_second_pass {
            self.add(node, 1, self_dur);
        } else if let Some(cells) = self.nodes[node as usize].cells {
            let round_at = |depth: usize| self.open[depth].round;
            self.cells[usize::from(cells)].add(self.runs_begun - 1, round_at, ts, self_dur);
        }
        self.open.pop();
    }

    /// Whether another pass is wanted.
    pub fn end_pass(&mut self) -> bool {
        self.end_run();
        if std::mem::replace(&mut self.is_second_pass, true) {
            return false;
        }
        self.runs_begun = 0;
        self.entries
            .sort_unstable_by_key(|entry| (entry.node, entry.run));
        let runs = self.runs[0] + self.runs[1];
        let heaviest = self.heaviest(MOST_SPLIT.min(MOST_SPLIT_RUNS / runs.max(1)));
        for node in heaviest.map(|entries| entries[0].node).collect_vec() {
            let loops = self.loops(node);
            if !loops.is_empty() && !self.runs.contains(&0) {
                self.nodes[node as usize].cells = Some(self.cells.len() as u16);
                self.cells.push(Cells::new(loops, runs));
            }
        }
        !self.cells.is_empty()
    }

    pub fn by_path(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.chunk_by(|x, y| x.node == y.node)
    }

    /// The entries of the paths with the most self time.
    pub fn heaviest(&self, most: usize) -> impl Iterator<Item = &[Entry]> {
        let total =
            |path: &&[Entry]| -> i128 { path.iter().map(|entry| i128::from(entry.self_dur)).sum() };
        let weighed = self.by_path().map(|path| (total(&path), path));
        weighed
            .k_largest_by_key(most, |(total, path)| (*total, path[0].node))
            .map(|(_, path)| path)
    }

    /// The node and its ancestors, but for the root.
    pub fn lineage(&self, node: u32) -> impl Iterator<Item = u32> {
        let up = |&node: &u32| Some(self.nodes[node as usize].parent);
        std::iter::successors(Some(node), up).take_while(|&node| node != ROOT)
    }

    /// Those that a path lies in, outermost first.
    fn loops(&self, node: u32) -> Vec<Loop> {
        let lineage = Vec::from_iter(self.lineage(node)).into_iter().rev();
        let all = lineage.enumerate().map(|(depth, node)| {
            let Node { name, rounds, .. } = self.nodes[node as usize];
            Loop::new(name, depth, rounds)
        });
        all.filter(|found| found.rounds > 1).collect()
    }

    pub fn bytes(&self) -> usize {
        self.paths.bytes()
            + size_of_val(&self.nodes[..])
            + size_of::<Entry>() * (self.entries.len() + self.touched.len())
            + self.cells.iter().map(Cells::bytes).sum::<usize>()
            + self.lasting_names.bytes()
            + self.parting.bytes()
            + vec_bytes(&self.open)
    }
}
