//! The first phase of a `GROUP BY` straight over a trace table.
//!
//! It stands for DataFusion's partial aggregate and uses the same accumulators, but has the scan
//! leave text keys interned and finds groups by their [`stretches`] or their [`Codes`]. It holds a
//! bounded number of groups; the final phase, which can spill, merges what it lets go.

use std::fmt;
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties, StatisticsArgs,
};
use futures::StreamExt;
use itertools::{Itertools, izip};

use super::code_totals::{CodeTotals, Simple};
use super::exec::TraceScanExec;
use super::group_codes::{Codes, KnownNames};
use super::stretches::{states, stretches};
use super::text::expand;

/// More would leave the final phase less to merge, and fall out of the CPU's cache.
const MOST_GROUPS: usize = 1 << 16;

/// For guessing the number of groups: the rows in each, and the columns that have few values.
const USUAL_GROUP: usize = 8;
const FEW_VALUES: [&str; 7] = [
    "feed", "feedlet", "thread", "name", "category", "depth", "state",
];

type Expression = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
pub(crate) struct AggregateOnCodes;

impl PhysicalOptimizerRule for AggregateOnCodes {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let rewritten = plan.transform_up(|plan| {
            Ok(
                match plan
                    .downcast_ref()
                    .and_then(TraceAggregateExec::standing_for)
                {
                    Some(ours) => Transformed::yes(Arc::new(ours) as _),
                    None => Transformed::no(plan),
                },
            )
        })?;
        Ok(rewritten.data)
    }

    fn name(&self) -> &str {
        "AggregateOnCodes"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Clone, Debug)]
pub(crate) struct TraceAggregateExec {
    /// What it stands for.
    partial: AggregateExec,
    input: Arc<dyn ExecutionPlan>,
    keys: Vec<Expression>,
    aggregates: Vec<(Arc<AggregateFunctionExpr>, Option<Expression>)>,
    properties: Arc<PlanProperties>,
}

impl TraceAggregateExec {
    fn standing_for(partial: &AggregateExec) -> Option<Self> {
        let scan = partial.input().downcast_ref::<TraceScanExec>()?;
        let is_plain = |aggregate: &Arc<AggregateFunctionExpr>| {
            aggregate.groups_accumulator_supported() && aggregate.order_bys().is_empty()
        };
        let keys = partial.group_expr().input_exprs();
        if *partial.mode() != AggregateMode::Partial
            || keys.is_empty()
            || partial.group_expr().has_grouping_set()
            || partial.limit_options().is_some()
            || !partial.aggr_expr().iter().all(is_plain)
        {
            return None;
        }
        // Only a column that is a key and nothing else may change its type.
        let computed_keys = keys.iter().filter(|key| !key.is::<Column>()).cloned();
        let arguments = partial
            .aggr_expr()
            .iter()
            .flat_map(|aggregate| aggregate.expressions());
        let others = computed_keys
            .chain(arguments)
            .chain(partial.filter_expr().iter().flatten().cloned());
        let used_otherwise = others.flat_map(|expr| collect_columns(&expr)).collect_vec();
        let bare_keys = keys.iter().filter_map(|key| key.downcast_ref::<Column>());
        let interned = bare_keys
            .filter(|key| !used_otherwise.contains(key))
            .map(Column::index)
            .collect_vec();

        Some(Self::over(
            partial,
            Arc::new(scan.keeping_interned(&interned)),
        ))
    }

    fn over(partial: &AggregateExec, input: Arc<dyn ExecutionPlan>) -> Self {
        let aggregates = partial.aggr_expr().iter().cloned();
        Self {
            partial: partial.clone(),
            properties: properties(partial.schema(), &input),
            input,
            keys: partial.group_expr().input_exprs(),
            aggregates: aggregates
                .zip(partial.filter_expr().iter().cloned())
                .collect(),
        }
    }

    pub fn keys(&self) -> &[Expression] {
        &self.keys
    }

    /// What it stands for, with no input, which DataFusion can send to a worker.
    pub fn pack(&self) -> Result<Arc<dyn ExecutionPlan>> {
        let nothing = Arc::new(EmptyExec::new(self.partial.input().schema()));
        replace_children_if_necessary(Arc::new(self.partial.clone()), vec![nothing])
    }

    pub fn unpack(packed: &Arc<dyn ExecutionPlan>, input: Arc<dyn ExecutionPlan>) -> Result<Self> {
        let partial = packed.downcast_ref();
        let partial = partial.ok_or_else(|| internal_datafusion_err!("not an aggregate"))?;
        Ok(Self::over(partial, input))
    }

    fn start(&self) -> Result<Groups> {
        let keys = self.schema().project(&(0..self.keys.len()).collect_vec())?;
        let accumulators = self
            .aggregates
            .iter()
            .map(|(aggregate, _)| aggregate.create_groups_accumulator());
        Ok(Groups {
            keys: new_group_values(Arc::new(keys), &GroupOrdering::None)?,
            accumulators: accumulators.try_collect()?,
            row_groups: Vec::new(),
            names: KnownNames::default(),
        })
    }

    /// Those that need no accumulator to see each row, by their place among the aggregates.
    fn simple(&self, batch: &RecordBatch) -> Result<Vec<(usize, Simple, ScalarBuffer<i64>)>> {
        let mut found = Vec::new();
        for (index, (aggregate, filter)) in self.aggregates.iter().enumerate() {
            if filter.is_none()
                && let Some((kind, values)) = Simple::of(aggregate, batch)?
            {
                found.push((index, kind, values));
            }
        }
        Ok(found)
    }

    /// Does the simple aggregates, and returns which those are. For the sake of any others it
    /// finds each row's group.
    fn update_by_stretches(
        &self,
        groups: &mut Groups,
        batch: &RecordBatch,
        keys: &[ArrayRef],
        stretches: &[Range<usize>],
    ) -> Result<Vec<bool>> {
        let first_rows = tine_udfs::first_rows(stretches);
        let heads = keys
            .iter()
            .map(|key| expand(&take(key, &first_rows, None)?));
        let mut found = Vec::new();
        groups
            .keys
            .intern(&heads.collect::<Result<Vec<_>>>()?, &mut found)?;
        let mut is_done = vec![false; self.aggregates.len()];
        for (index, kind, values) in self.simple(batch)? {
            let states = states(kind, &values, stretches);
            groups.accumulators[index].merge_batch(&states, &found, groups.keys.len())?;
            is_done[index] = true;
        }
        if is_done.contains(&false) {
            groups.row_groups.clear();
            for (group, rows) in found.into_iter().zip(stretches) {
                groups.row_groups.extend(repeat_n(group, rows.len()));
            }
        }
        Ok(is_done)
    }

    /// Likewise, but only for the counts and sums.
    fn update_by_codes(
        &self,
        groups: &mut Groups,
        batch: &RecordBatch,
        keys: &[ArrayRef],
        codes: &Codes,
    ) -> Result<Vec<bool>> {
        let (mut additive, mut totals) = (Vec::new(), Vec::new());
        for (index, kind, values) in self.simple(batch)? {
            if kind == Simple::Count {
                additive.push((index, kind, 0));
            } else if kind == Simple::SumOrMean {
                additive.push((index, kind, totals.len()));
                totals.push(CodeTotals::new(&codes.of_rows, codes.count, Some(&values)));
            }
        }
        if totals.is_empty() {
            totals.push(CodeTotals::new(&codes.of_rows, codes.count, None));
        }
        let used = totals[0].used_codes();
        let found = groups
            .names
            .groups(codes, keys, &used, groups.keys.as_mut())?;
        let mut is_done = vec![false; self.aggregates.len()];
        for (index, kind, own) in additive {
            groups.accumulators[index].merge_batch(
                &totals[own].states(kind, &used),
                &found,
                groups.keys.len(),
            )?;
            is_done[index] = true;
        }
        if is_done.contains(&false) {
            codes.spread(&used, &found, &mut groups.row_groups);
        }
        Ok(is_done)
    }

    fn update(&self, groups: &mut Groups, batch: &RecordBatch) -> Result<()> {
        let evaluate = |expr: &Expression| expr.evaluate(batch)?.into_array(batch.num_rows());
        let keys: Vec<_> = self.keys.iter().map(evaluate).try_collect()?;
        let is_done = if let Some(stretches) = stretches(&keys)? {
            self.update_by_stretches(groups, batch, &keys, &stretches)?
        } else if let Some(codes) = Codes::of(&keys) {
            self.update_by_codes(groups, batch, &keys, &codes)?
        } else {
            let keys: Vec<_> = keys.iter().map(expand).try_collect()?;
            groups.keys.intern(&keys, &mut groups.row_groups)?;
            vec![false; self.aggregates.len()]
        };
        let all = izip!(&self.aggregates, &mut groups.accumulators, is_done);
        for ((aggregate, filter), accumulator, _) in all.filter(|(.., is_done)| !is_done) {
            let filter = filter.as_ref().map(evaluate).transpose()?;
            let filter = filter.as_ref().map(|filter| filter.as_boolean());
            // An argument must not fail on rows that its FILTER leaves out.
            let argument = |expr: &Expression| match filter {
                Some(filter) => expr
                    .evaluate_selection(batch, filter)?
                    .into_array(batch.num_rows()),
                None => evaluate(expr),
            };
            let arguments: Vec<_> = aggregate.expressions().iter().map(argument).try_collect()?;
            accumulator.update_batch(&arguments, &groups.row_groups, filter, groups.keys.len())?;
        }
        Ok(())
    }
}

struct Groups {
    keys: Box<dyn GroupValues>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    row_groups: Vec<usize>,
    names: KnownNames,
}

impl Groups {
    fn bytes(&self) -> usize {
        self.keys.size()
            + self
                .accumulators
                .iter()
                .map(|accumulator| accumulator.size())
                .sum::<usize>()
    }

    fn into_states(mut self, schema: SchemaRef) -> Result<RecordBatch> {
        let mut columns: Vec<ArrayRef> = self.keys.emit(EmitTo::All)?;
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

fn properties(schema: SchemaRef, input: &Arc<dyn ExecutionPlan>) -> Arc<PlanProperties> {
    let partitioning =
        Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
    let equivalences = EquivalenceProperties::new(schema);
    Arc::new(PlanProperties::new(
        equivalences,
        partitioning,
        EmissionType::Final,
        Boundedness::Bounded,
    ))
}

impl DisplayAs for TraceAggregateExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let aggregates = self
            .aggregates
            .iter()
            .map(|(aggregate, _)| aggregate.name())
            .join(", ");
        write!(
            f,
            "TraceAggregateExec: gby=[{}], aggr=[{aggregates}]",
            self.keys.iter().join(", ")
        )
    }
}

impl ExecutionPlan for TraceAggregateExec {
    fn name(&self) -> &str {
        "TraceAggregateExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Expression) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let used = self.aggregates.iter().flat_map(|(aggregate, filter)| {
            aggregate.expressions().into_iter().chain(filter.clone())
        });
        for expr in self.keys.iter().cloned().chain(used) {
            if visit(&expr)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let input = children.swap_remove(0);
        let properties = properties(self.schema(), &input);
        Ok(Arc::new(Self {
            input,
            properties,
            ..Self::clone(&self)
        }))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    /// A guess, but enough for a join to index the groups and not the rows.
    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let takes_few_values = |key: &Expression| {
            let name = key.downcast_ref().map(Column::name);
            name.is_some_and(|name| FEW_VALUES.contains(&name))
        };
        let most = match self.keys.iter().all(takes_few_values) {
            true => MOST_GROUPS,
            false => usize::MAX,
        };
        let rows = inputs[0]
            .num_rows
            .map(|rows| rows.div_ceil(USUAL_GROUP).min(most));
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema()).with_num_rows(rows.to_inexact()),
        ))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let memory = MemoryConsumer::new("GROUP BY")
            .with_can_spill(true)
            .register(context.memory_pool());
        let mut input = self.input.execute(partition, context)?;
        let node = self.clone();
        let states = async_stream::try_stream! {
            let mut groups = node.start()?;
            while let Some(batch) = input.next().await {
                node.update(&mut groups, &batch?)?;
                if groups.keys.len() >= MOST_GROUPS || memory.try_resize(groups.bytes()).is_err() {
                    let full = std::mem::replace(&mut groups, node.start()?);
                    memory.free();
                    yield full.into_states(node.schema())?;
                }
            }
            if !groups.keys.is_empty() {
                yield groups.into_states(node.schema())?;
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            states,
        )))
    }
}
