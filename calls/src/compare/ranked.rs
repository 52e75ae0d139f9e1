//! The paths in the order in which they matter.

use std::cmp::Reverse;

use super::estimate::are_few;
use super::judge::{Difference, Judge, Strictness, Verdict};
use super::parting::Step;
use super::tally::{ROOT, Tally};
use crate::tree_rows::{PATH_ENDS, SEPARATOR, left_out, path_id};
use crate::{Texts, names};

/// Where the sides first part.
pub struct Parted {
    node: u32,
    pub description: String,
    pub times: [Option<i64>; 2],
}

pub struct RankedPath<'a> {
    /// From 1.
    pub rank: usize,
    /// These five are as in a call tree.
    pub path: String,
    pub name: &'a str,
    pub depth: usize,
    pub path_id: i64,
    pub parent_path_id: Option<i64>,
    pub difference: &'a Difference,
    /// Its part of all the change that is not noise.
    pub share: Option<f64>,
    /// If the sides first part at a call of this path.
    pub parted: Option<&'a Parted>,
}

/// A node's place in the tree.
#[derive(Clone, Copy, Default)]
struct Place {
    path_id: i64,
    /// How many names its path has.
    length: u32,
    /// The last of the nodes that a long path keeps at its start.
    head: u32,
}

pub struct Differences {
    tally: Tally,
    by_node: Vec<Difference>,
    places: Vec<Place>,
    order: Vec<u32>,
    parted: Option<Parted>,
    total_change: f64,
    pub general_growth: Option<f64>,
}

impl Differences {
    pub(super) const BYTES_PER_PATH: usize = size_of::<(Difference, Place, u32)>();

    pub(super) fn new(tally: Tally, names: &Texts, strictness: Strictness) -> Self {
        let judge = Judge::new(&tally, names, strictness);
        let mut by_node = vec![Difference::default(); tally.nodes.len()];
        for entries in tally.by_path() {
            by_node[entries[0].node as usize] = judge.path(entries);
        }
        // With few runs most real changes are unsure, so size alone decides.
        let tier = |verdict| match verdict {
            _ if are_few(tally.runs) => 0,
            Verdict::General => 1,
            Verdict::Noise => 2,
            _ => 0,
        };
        let mut order = Vec::from_iter(ROOT + 1..by_node.len() as u32);
        order.sort_by_cached_key(|&node| {
            let path = &by_node[node as usize];
            (tier(path.verdict), Reverse(path.change.abs().to_bits()))
        });
        let mut places = vec![Place::default()];
        for (number, node) in (0..).zip(&tally.nodes).skip(1) {
            let above = places[node.parent as usize];
            places.push(Place {
                path_id: path_id(above.path_id, node.name, names),
                length: above.length + 1,
                head: if (above.length as usize) < PATH_ENDS {
                    number
                } else {
                    above.head
                },
            });
        }
        let real = by_node.iter().filter(|path| has_share(path, &tally));
        let parted = tally.parting.earliest(tally.runs);
        Self {
            total_change: real.map(|path| path.change).sum(),
            general_growth: judge.general_growth(),
            parted: parted.and_then(|steps| describe_parting(steps, &tally, &by_node, names)),
            tally,
            by_node,
            places,
            order,
        }
    }

    pub fn ranked<'a>(&'a self, names: &'a Texts) -> impl Iterator<Item = RankedPath<'a>> + Send {
        (1..).zip(&self.order).map(|(rank, &node)| {
            let (own, place) = (&self.tally.nodes[node as usize], self.places[node as usize]);
            let difference = &self.by_node[node as usize];
            let has_share = has_share(difference, &self.tally) && self.total_change != 0.0;
            RankedPath {
                rank,
                path: self.path(node, names),
                name: &names[own.name],
                depth: place.length as usize - 1,
                path_id: place.path_id,
                parent_path_id: (own.parent != ROOT)
                    .then(|| self.places[own.parent as usize].path_id),
                difference,
                share: has_share.then(|| difference.change / self.total_change + 0.0),
                parted: self.parted.as_ref().filter(|parted| parted.node == node),
            }
        })
    }

    fn path(&self, node: u32, names: &Texts) -> String {
        let last = |node, most| {
            let lineage = self.tally.lineage(node).take(most);
            let mut list =
                Vec::from_iter(lineage.map(|node| &names[self.tally.nodes[node as usize].name]));
            list.reverse();
            list.join(SEPARATOR)
        };
        let Place { length, head, .. } = self.places[node as usize];
        let count = (length as usize).saturating_sub(2 * PATH_ENDS);
        match self
            .tally
            .lineage(node)
            .nth(PATH_ENDS)
            .filter(|_| count > 0)
        {
            None => last(node, usize::MAX),
            Some(cut) => {
                let middle = left_out(count, self.places[cut as usize].path_id);
                [last(head, PATH_ENDS), middle, last(node, PATH_ENDS)].join(SEPARATOR)
            }
        }
    }
}

/// With few runs, much that is real cannot be told from noise.
fn has_share(path: &Difference, tally: &Tally) -> bool {
    path.verdict != Verdict::Noise || are_few(tally.runs)
}

fn describe_parting(
    steps: [Step; 2],
    tally: &Tally,
    by_node: &[Difference],
    names: &Texts,
) -> Option<Parted> {
    // The deeper call is one that the other side leaves out. Else it is the one made more often.
    let oddness = |side: usize| {
        let node = steps[side].0?;
        let counts = by_node[node as usize].counts;
        Some((tally.lineage(node).count(), counts[side] > counts[1 - side]))
    };
    let odd = usize::from(oddness(1) >= oddness(0));
    let name = |node: u32| names::brief(&names[tally.nodes[node as usize].name]);
    let (node, [one, other]) = (steps[odd].0?, [odd, 1 - odd].map(|side| ["a", "b"][side]));
    let instead = match steps[1 - odd].0 {
        None => "makes no more calls".to_owned(),
        Some(next) => format!("goes on to {}", name(next)),
    };
    Some(Parted {
        node,
        description: format!("{one} calls {} where {other} {instead}", name(node)),
        times: steps.map(|step| step.1),
    })
}
