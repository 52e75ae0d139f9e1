//! The logical node of the functions over calls.
//!
//! Each reads its calls in the stored order, perhaps more than once, and some go on to read just
//! the part of a table that those calls touch. So, as a figure does, it plans its own reads when
//! it runs.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use itertools::{Itertools, chain};
use tine_calls::Likeness;

/// What `subtree` needs of the rows that it picks from.
const PICKED_BY: [&str; 4] = ["feed", "feedlet", "ts", "id"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub enum CallsOperation {
    /// Unless `feed` is a key or it `mixes`, there must be only one.
    Tree {
        keys: Vec<String>,
        mixes: bool,
    },
    Subtree,
    Repetitions(Likeness),
    Patterns(Likeness),
    CriticalPath,
    /// The bits of two floats.
    Compare {
        confidence: u64,
        tolerance: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CallsNode {
    pub name: &'static str,
    /// The name of the first input, for errors.
    pub argument: &'static str,
    pub operation: CallsOperation,
    /// The calls. `compare` has two sets of them, and `subtree` also the table `intervals`, whose
    /// columns its result has.
    pub inputs: Vec<LogicalPlan>,
    /// Those of the catalog's entry.
    pub tables: Vec<LogicalPlan>,
    pub schema: DFSchemaRef,
}

impl CallsNode {
    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension {
            node: Arc::new(self),
        })
    }

    pub fn label(&self) -> String {
        format!("the argument \"{}\" of {}", self.argument, self.name)
    }
}

impl PartialOrd for CallsNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let order = (&self.operation, &self.inputs).partial_cmp(&(&other.operation, &other.inputs));
        order.filter(|order| order.is_ne() || self == other)
    }
}

impl UserDefinedLogicalNodeCore for CallsNode {
    fn name(&self) -> &str {
        "Calls"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Calls: {}", self.name)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let rows = inputs
            .get(1)
            .filter(|_| self.operation == CallsOperation::Subtree);
        let schema = rows.map_or(&self.schema, LogicalPlan::schema);
        Ok(Self {
            schema: Arc::clone(schema),
            inputs,
            ..self.clone()
        })
    }

    fn necessary_children_exprs(&self, outputs: &[usize]) -> Option<Vec<Vec<usize>>> {
        let all = |input: &LogicalPlan| (0..input.schema().fields().len()).collect();
        let rows = self.inputs.get(1).map(|rows| {
            if self.operation != CallsOperation::Subtree {
                return all(rows);
            }
            let own = PICKED_BY.map(|name| rows.schema().index_of_column_by_name(None, name));
            let needed = chain(outputs.iter().copied(), own.into_iter().flatten());
            needed.sorted().dedup().collect()
        });
        Some(chain([all(&self.inputs[0])], rows).collect())
    }
}
