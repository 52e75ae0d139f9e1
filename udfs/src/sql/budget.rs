//! Bounds what a statement may expand to.
//!
//! Each use of a function's argument is a copy of it, so nested calls can double a short statement
//! at every level. Planning is outside the memory pool, and would grow with it.

use super::tree::{Step, Tree, try_walk};

const MOST_NODES: usize = 200_000;
const MOST_DEPTH: usize = 2500;

/// A relation costs the planner about as much as this many expressions.
pub const RELATION_NODES: usize = 100;
const QUERY_DEPTH: usize = 10;

#[derive(Debug)]
pub struct TooLarge;

#[derive(Default)]
pub struct Budget {
    nodes: usize,
}

impl Budget {
    /// Counts a tree that is about to be put into the statement.
    pub fn spend(&mut self, copy: &mut dyn Tree) -> Result<(), TooLarge> {
        let mut depth = 0;
        try_walk(copy, |step| {
            match step {
                Step::EnterExpr(_) => (self.nodes, depth) = (self.nodes + 1, depth + 1),
                Step::LeaveExpr(_) => depth -= 1,
                Step::EnterQuery(_) => depth += QUERY_DEPTH,
                Step::LeaveQuery(_) => depth -= QUERY_DEPTH,
                Step::EnterTable(_) => self.nodes += RELATION_NODES,
                _ => {}
            }
            match self.nodes > MOST_NODES || depth > MOST_DEPTH {
                true => Err(TooLarge),
                false => Ok(()),
            }
        })
    }
}
