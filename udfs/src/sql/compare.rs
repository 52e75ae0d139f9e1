//! Plans `compare`.

use std::sync::Arc;

use arrow::datatypes::DataType::{Float64, Int32, Int64, Utf8View};
use arrow::datatypes::{Field, Schema};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident};
use itertools::{Itertools, chain};

use super::arguments::Arguments;
use super::calls::{Columns, require_thread};
use super::stream::{find, require};
use crate::plan::{CallsNode, CallsOperation};

const DIFFERENCES: Columns = &[
    ("rank", Int64),
    ("path", Utf8View),
    ("name", Utf8View),
    ("depth", Int32),
    ("count_a", Float64),
    ("count_b", Float64),
    ("self_dur_a", Int64),
    ("self_dur_b", Int64),
    ("change", Int64),
    ("change_low", Int64),
    ("change_high", Int64),
    ("verdict", Utf8View),
    ("share", Float64),
    ("rounds", Utf8View),
    ("growth", Float64),
    ("general_growth", Float64),
    ("parting", Utf8View),
    ("parting_ts_a", Int64),
    ("parting_ts_b", Int64),
    ("unit", Utf8View),
    ("path_id", Int64),
    ("parent_path_id", Int64),
];

/// Just the columns of calls or of stacks.
fn side(arguments: &mut Arguments, name: &str) -> Result<LogicalPlan> {
    let (plan, label) = (
        arguments.table(name)?,
        format!("the argument \"{name}\" of compare"),
    );
    let thread = find(&plan, "feedlet").map_or("thread", |_| "feedlet");
    let frames = plan.schema().field_with_unqualified_name("frames");
    let (required, optional): (&[&str], &[&str]) = match frames {
        Ok(frames) if frames.data_type().is_list() => (&["frames"], &["weight", "dur"]),
        Ok(_) => {
            return plan_err!("in {label}, \"frames\" is no array\n  help: select it from stacks");
        }
        Err(_) => (
            &["ts", "dur", "name"],
            &[thread, "id", "parent_id", "self_dur"],
        ),
    };
    for column in required {
        require(
            &plan,
            &label,
            column,
            "select all the columns of intervals, or of stacks",
        )?;
    }
    if required.contains(&"ts") {
        require_thread(&plan, &label)?;
    }
    let columns = chain!(required, optional, &["run", "feed"]).copied();
    let columns = columns
        .filter(|name| find(&plan, name).is_some())
        .map(ident);
    let columns = columns.collect_vec();
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}

pub fn plan_compare(arguments: &mut Arguments) -> Result<LogicalPlan> {
    let inputs = vec![side(arguments, "a")?, side(arguments, "b")?];
    let kind = |plan| match ["frames", "dur"].map(|name| find(plan, name).is_some()) {
        [true, true] => "stacks with a dur",
        [true, false] => "stacks",
        [false, _] => "calls",
    };
    if let [a, b] = [&inputs[0], &inputs[1]].map(kind)
        && a != b
    {
        return plan_err!(
            "compare cannot set {a} against {b}\n  help: select the same columns in both"
        );
    }
    let fields =
        (DIFFERENCES.iter()).map(|(name, data_type)| Field::new(*name, data_type.clone(), true));
    let node = CallsNode {
        name: "compare",
        argument: "a",
        operation: CallsOperation::Compare {
            confidence: arguments.share("confidence", 0.99)?.to_bits(),
            tolerance: arguments.share("tolerance", 0.01)?.to_bits(),
        },
        inputs,
        tables: Vec::new(),
        schema: Arc::new(Schema::new(fields.collect_vec()).try_into()?),
    };
    Ok(node.into_plan())
}
