//! Refuses a statement that is small as written, and too large to plan.
//!
//! Each mention of a `WITH` name or a view is a copy of its plan, so a chain of them can double a
//! statement at every link. Planning is outside the memory pool, and would grow with it.

use datafusion::sql::sqlparser::ast::{Statement, TableFactor};
use tine_udfs::RELATION_NODES;

use super::identifier;
use super::template::{Step, last_name, try_walk};
use crate::{Error, Result};

/// Planning this many takes about 100 MB.
const MOST_RELATIONS: usize = 10_000;

/// A long list of values may be used this often, however long it is.
const FREE_COPIES: usize = 10;

/// A query that is being walked.
#[derive(Default)]
struct Open {
    nodes: usize,
    /// Its `WITH` names, last first, whose queries are the next to end inside it.
    undefined: Vec<String>,
    defined: Vec<(String, usize)>,
}

/// `relations_in` counts those of a view, and is 0 for any other name.
pub(crate) fn check_size(
    statement: &mut Statement,
    relations_in: impl Fn(&str) -> usize,
) -> Result<()> {
    let (mut outer, mut open, mut written) = (Vec::new(), Open::default(), 0);
    try_walk(statement, |step| {
        match step {
            Step::EnterQuery(query) => {
                outer.push(std::mem::take(&mut open));
                let named = query.with.iter().flat_map(|with| &with.cte_tables);
                open.undefined
                    .extend(named.rev().map(|it| identifier(&it.alias.name)));
            }
            Step::LeaveQuery(_) => {
                let nodes = std::mem::replace(&mut open, outer.pop().unwrap_or_default()).nodes;
                match open.undefined.pop() {
                    Some(name) => open.defined.push((name, nodes)),
                    None => open.nodes += nodes,
                }
            }
            Step::EnterExpr(_) => (open.nodes, written) = (open.nodes + 1, written + 1),
            Step::EnterTable(TableFactor::Table {
                name, args: None, ..
            }) => {
                let (is_bare, name) = (name.0.len() == 1, last_name(name));
                let scopes = outer.iter().chain([&open]);
                let defined = scopes
                    .flat_map(|it| &it.defined)
                    .rfind(|it| is_bare && it.0 == name)
                    .map(|it| it.1);
                open.nodes +=
                    defined.unwrap_or_else(|| relations_in(&name).max(1) * RELATION_NODES);
            }
            _ => {}
        }
        match open.nodes > MOST_RELATIONS * RELATION_NODES + written * FREE_COPIES {
            true => Err(Error::too_complex(
                "the statement is too large once its views and WITH names are expanded",
            )),
            false => Ok(()),
        }
    })
}
