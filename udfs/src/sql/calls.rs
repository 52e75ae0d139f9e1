//! Plans the functions over calls: the columns that each reads, and those that it gives.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, Float64, Int32, Int64, Utf8View};
use arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident};
use itertools::{Itertools, chain};
use tine_calls::Likeness;
use tine_schema::Table;

use super::arguments::{Arguments, By};
use super::stream::{find, reads, require};
use crate::plan::{CallsNode, CallsOperation};

pub const SELECT_ALL: &str = "select them with SELECT * FROM intervals WHERE …";

pub type Columns = &'static [(&'static str, DataType)];

const TREE: Columns = &[
    ("path", Utf8View),
    ("name", Utf8View),
    ("depth", Int32),
    ("count", Int64),
    ("dur", Int64),
    ("self_dur", Int64),
    ("path_id", Int64),
    ("parent_path_id", Int64),
];

const REPETITIONS: Columns = &[
    ("ts", Int64),
    ("dur", Int64),
    ("kind", Utf8View),
    ("pattern", Utf8View),
    ("length", Int64),
    ("depth", Int32),
    ("first_id", Int64),
    ("parent_id", Int64),
];

const PATTERNS: Columns = &[
    ("feed", Utf8View),
    ("name", Utf8View),
    ("pattern", Utf8View),
    ("share", Float64),
    ("dur", Int64),
    ("first_id", Int64),
    ("slowest_id", Int64),
];

const SPREAD: Columns = &[
    ("count", Int64),
    ("min_dur", Int64),
    ("mean_dur", Int64),
    ("max_dur", Int64),
    ("stddev_dur", Int64),
];

const CRITICAL_PATH: Columns = &[
    ("feed", Utf8View),
    ("call_id", Int64),
    ("ts", Int64),
    ("dur", Int64),
    ("feedlet", Int64),
    ("thread", Utf8View),
    ("id", Int64),
    ("name", Utf8View),
    ("kind", Utf8View),
    ("state", Utf8View),
    ("state_group", Utf8View),
];

/// Stored calls of several threads would nest wrongly as one.
pub fn require_thread(calls: &LogicalPlan, label: &str) -> Result<()> {
    if find(calls, "thread").is_none() && reads(calls, &[Table::Intervals])? {
        let advice =
            "calls nest within a thread, so select feedlet too, or 0 AS feedlet for one thread";
        require(calls, label, "feedlet", advice)?;
    }
    Ok(())
}

/// `None` if the call is of another function.
pub fn plan_calls(arguments: &mut Arguments, by: &By) -> Result<Option<LogicalPlan>> {
    use CallsOperation::*;
    let name = arguments.filter.name;
    let operation = match name {
        "call_tree" => Tree {
            keys: by.columns.clone(),
            mixes: by.mixes,
        },
        "subtree" => Subtree,
        "repetitions" => Repetitions(arguments.choice("same", &Likeness::NAMED)?),
        "execution_patterns" => Patterns(arguments.choice("same", &Likeness::NAMED)?),
        "critical_path" => CriticalPath,
        "compare" => return super::compare::plan_compare(arguments).map(Some),
        _ => return Ok(None),
    };
    let calls = arguments.table("calls")?;
    let tables = arguments
        .filter
        .reads()
        .iter()
        .map(|table| arguments.table(table));
    let mut node = CallsNode {
        name,
        argument: "calls",
        operation,
        inputs: Vec::new(),
        tables: tables.try_collect()?,
        schema: Arc::new(DFSchema::empty()),
    };
    let has = |name: &&str| find(&calls, name).is_some();
    let keys = || by.columns.iter().map(String::as_str);
    let (required, optional): (&[&str], &[&str]) = match node.operation {
        Tree { .. } => (
            &["ts", "dur", "name"],
            &["feed", "id", "parent_id", "self_dur"],
        ),
        Repetitions(_) => (&["ts", "dur", "name"], &["feed", "id", "thread"]),
        Subtree | Patterns(_) => (&["feed", "id"], &[]),
        CriticalPath => (&["feed", "id", "ts", "dur"], &[]),
        Compare { .. } => unreachable!("it is planned apart"),
    };
    for column in chain(required.iter().copied(), keys()) {
        require(&calls, &node.label(), column, SELECT_ALL)?;
    }
    let is_nested = matches!(node.operation, Tree { .. } | Repetitions(_));
    let thread = ["feedlet", "thread"]
        .into_iter()
        .find(has)
        .filter(|_| is_nested);
    if is_nested && !by.mixes {
        require_thread(&calls, &node.label())?;
    }

    let (passed, computed): (Vec<_>, &[Columns]) = match node.operation {
        Tree { mixes, .. } => {
            let feed = Some("feed").filter(|feed| has(feed) && !mixes);
            (chain(feed, keys()).unique().collect(), &[TREE])
        }
        Repetitions(_) => {
            let passed = ["feed", "feedlet", "thread"].into_iter().filter(has);
            (passed.collect(), &[REPETITIONS, SPREAD])
        }
        Subtree | Compare { .. } => (Vec::new(), &[]),
        Patterns(_) => (Vec::new(), &[PATTERNS, SPREAD]),
        CriticalPath => (Vec::new(), &[CRITICAL_PATH]),
    };
    let mut fields = Vec::new();
    for column in passed {
        if computed.concat().iter().any(|(own, _)| *own == column) {
            return plan_err!(
                "{name} cannot group by \"{column}\", which is a column of its result\n  \
                 help: give the key another name in a subquery"
            );
        }
        let field = calls.schema().field_with_unqualified_name(column)?;
        fields.push(Field::clone(field).with_nullable(true));
    }
    let computed = computed.concat().into_iter();
    fields.extend(computed.map(|(name, data_type)| Field::new(name, data_type, true)));
    node.schema = Arc::new(Schema::new(fields).try_into()?);

    let read = chain!(required, optional).copied().filter(has);
    let read = chain!(read, thread, keys())
        .unique()
        .map(ident)
        .collect_vec();
    node.inputs
        .push(LogicalPlanBuilder::from(calls).project(read)?.build()?);
    if node.operation == Subtree {
        node.schema = Arc::clone(node.tables[0].schema());
        node.inputs.push(node.tables[0].clone());
    }
    Ok(Some(node.into_plan()))
}
