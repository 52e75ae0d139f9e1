//! Hides from an outer join which of its optional side's columns are constant.
//!
//! After `WHERE name = 'x'` a scan says that `name` is constant. DataFusion goes on believing that
//! above a join which fills the column with NULLs. It then drops `ORDER BY name`, and groups by
//! `name` as if the rows were sorted, which splits the groups.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties, StatisticsArgs,
};

type Plan = Arc<dyn ExecutionPlan>;

/// Must come before the rules that plan sorts.
#[derive(Debug)]
pub(crate) struct ForgetOptionalConstants;

fn join_type(plan: &Plan) -> Option<JoinType> {
    (plan.downcast_ref().map(HashJoinExec::join_type).copied())
        .or_else(|| {
            plan.downcast_ref()
                .map(NestedLoopJoinExec::join_type)
                .copied()
        })
        .or_else(|| plan.downcast_ref().map(SortMergeJoinExec::join_type))
}

impl PhysicalOptimizerRule for ForgetOptionalConstants {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|plan| {
            let optional = match join_type(&plan) {
                Some(JoinType::Left) => [false, true],
                Some(JoinType::Right) => [true, false],
                Some(JoinType::Full) => [true, true],
                _ => return Ok(Transformed::no(plan)),
            };
            let sides = plan.children().into_iter().cloned().zip(optional);
            let sides = sides.map(|(side, is_optional)| {
                match is_optional && !side.equivalence_properties().constants().is_empty() {
                    true => Arc::new(OptionalSideExec::new(side)) as _,
                    false => side,
                }
            });
            replace_children_if_necessary(Arc::clone(&plan), sides.collect()).map(Transformed::yes)
        })
        .data()
    }

    fn name(&self) -> &str {
        "ForgetOptionalConstants"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Passes its input on, and of its properties only the order and the partitioning.
#[derive(Debug)]
pub(crate) struct OptionalSideExec {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl OptionalSideExec {
    pub fn new(input: Plan) -> Self {
        let orders = input.equivalence_properties().oeq_class().clone();
        let known = EquivalenceProperties::new_with_orderings(input.schema(), orders);
        let properties = PlanProperties::clone(input.properties()).with_eq_properties(known);
        Self {
            input,
            properties: Arc::new(properties),
        }
    }
}

impl DisplayAs for OptionalSideExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for OptionalSideExec {
    fn name(&self) -> &str {
        "OptionalSideExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(children.swap_remove(0))))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(&inputs[0]))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
