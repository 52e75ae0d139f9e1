//! Runs SQL's overlap joins as our sweep.
//!
//! A join qualifies if its condition says both `l1 <= r1` and `r2 <= l2`, strictly or not, where
//! each `l` comes from the left row and each `r` from the right. That is exactly the test for
//! whether the closed ranges `l1..=l2` and `r2..=r1` meet, so the meaning is kept for empty and
//! negative durations too. Equalities become groups, and the rest of the condition is checked on
//! each pair found.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::{Itertools, iproduct};

use super::spec::{Extent, JoinKind, JoinOperation, Operation, Roles, Source, Spec};
use crate::FilterOptions;
use crate::exec::{Parameters, Residual, TimeFilterExec};

#[derive(Debug)]
pub struct SweepJoins;

impl PhysicalOptimizerRule for SweepJoins {
    fn name(&self) -> &str {
        "sweep_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if config
            .extensions
            .get::<FilterOptions>()
            .is_some_and(|options| !options.sweep_joins)
        {
            return Ok(plan);
        }
        plan.transform_up(|plan| {
            Ok(
                match Join::of(&*plan)
                    .map(|join| join.sweep())
                    .transpose()?
                    .flatten()
                {
                    Some(sweep) => Transformed::yes(Arc::new(sweep) as _),
                    None => Transformed::no(plan),
                },
            )
        })
        .data()
    }
}

struct Join<'a> {
    plan: &'a dyn ExecutionPlan,
    join_type: JoinType,
    keys: &'a [(PhysicalExprRef, PhysicalExprRef)],
    null_keys_match: bool,
    filter: &'a JoinFilter,
    projection: Option<&'a [usize]>,
}

/// `lower <= upper`, or `<`, between the two sides.
struct Inequality<'a> {
    conjunct: &'a PhysicalExprRef,
    lower: &'a PhysicalExprRef,
    upper: &'a PhysicalExprRef,
    lower_side: usize,
    strict: bool,
    /// Whether both ends keep their order exactly as bigints. Otherwise close values may
    /// become equal, so the sweep finds a few pairs too many and the conjunct is checked again.
    exact: bool,
}

impl<'a> Join<'a> {
    fn of(plan: &'a dyn ExecutionPlan) -> Option<Self> {
        if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            return (!join.null_aware).then_some(Self {
                plan,
                join_type: join.join_type,
                keys: join.on(),
                null_keys_match: join.null_equality == NullEquality::NullEqualsNull,
                filter: join.filter()?,
                projection: join.projection.as_deref(),
            });
        }
        let join = plan.downcast_ref::<NestedLoopJoinExec>()?;
        Some(Self {
            plan,
            join_type: *join.join_type(),
            keys: &[],
            null_keys_match: false,
            filter: join.filter()?,
            projection: join.projection().as_deref(),
        })
    }

    /// The side, 0 or 1, and the index there of a column of the condition.
    fn origin(&self, column: &Column) -> (usize, usize) {
        let origin = &self.filter.column_indices()[column.index()];
        (usize::from(origin.side == JoinSide::Right), origin.index)
    }

    fn inequality(&self, conjunct: &'a PhysicalExprRef) -> Option<Inequality<'a>> {
        let comparison = conjunct
            .downcast_ref::<BinaryExpr>()
            .filter(|_| !is_volatile(conjunct))?;
        let (lower, upper) = match comparison.op() {
            Operator::Lt | Operator::LtEq => (comparison.left(), comparison.right()),
            Operator::Gt | Operator::GtEq => (comparison.right(), comparison.left()),
            _ => return None,
        };
        let side = |expr| {
            collect_columns(expr)
                .iter()
                .map(|c| self.origin(c).0)
                .all_equal_value()
                .ok()
        };
        let data_type = lower.data_type(self.filter.schema()).ok()?;
        let exact = match data_type {
            DataType::UInt64 | DataType::Decimal128(..) | DataType::Float32 | DataType::Float64 => {
                false
            }
            DataType::Timestamp(..) | DataType::Date32 | DataType::Duration(_) => true,
            _ => data_type.is_integer().then_some(true)?,
        };
        let comparable = side(lower)? != side(upper)?
            && upper.data_type(self.filter.schema()).ok()? == data_type;
        comparable.then_some(Inequality {
            conjunct,
            lower,
            upper,
            lower_side: side(lower)?,
            strict: exact && matches!(comparison.op(), Operator::Lt | Operator::Gt),
            exact,
        })
    }

    fn sweep(&self) -> Result<Option<TimeFilterExec>> {
        let mut conjuncts = split_conjunction(self.filter.expression());
        let inequalities = conjuncts
            .iter()
            .filter_map(|c| self.inequality(c))
            .collect_vec();
        let with_lower = |side| inequalities.iter().filter(move |i| i.lower_side == side);
        let Some(chosen) =
            iproduct!(with_lower(0), with_lower(1)).max_by_key(|&(a, b)| likeness(a, b))
        else {
            return Ok(None);
        };
        let bounds = [chosen.0, chosen.1];
        conjuncts.retain(|c| !bounds.iter().any(|b| b.exact && Arc::ptr_eq(b.conjunct, c)));

        // The side whose rows are kept becomes the first input.
        let (kind, first) = match self.join_type {
            JoinType::Inner => (JoinKind::Inner, 0),
            JoinType::Full => (JoinKind::Full, 0),
            JoinType::Left => (JoinKind::Left, 0),
            JoinType::Right => (JoinKind::Left, 1),
            JoinType::LeftSemi => (JoinKind::Semi, 0),
            JoinType::RightSemi => (JoinKind::Semi, 1),
            JoinType::LeftAnti => (JoinKind::Anti, 0),
            JoinType::RightAnti => (JoinKind::Anti, 1),
            JoinType::LeftMark => (JoinKind::Mark, 0),
            JoinType::RightMark => (JoinKind::Mark, 1),
        };
        let (mut children, mut inputs) = (Vec::new(), Vec::new());
        for side in [first, 1 - first] {
            let (child, mut roles) = self.input(side, bounds[side], bounds[1 - side])?;
            roles.keeps_nulls = kind == JoinKind::Full
                || (side == first && !matches!(kind, JoinKind::Inner | JoinKind::Semi));
            children.push(child);
            inputs.push(roles);
        }
        let columns_of = |side: usize| {
            let count = self.plan.children()[side].schema().fields().len();
            (0..count).map(move |column| Source::Input(side ^ first, column))
        };
        let mut outputs = match kind {
            JoinKind::Semi | JoinKind::Anti => columns_of(first).collect_vec(),
            JoinKind::Mark => columns_of(first).chain([Source::Matched]).collect(),
            _ => columns_of(0).chain(columns_of(1)).collect(),
        };
        if let Some(projection) = self.projection {
            outputs = projection.iter().map(|&i| outputs[i].clone()).collect();
        }
        let operation = Operation::Join(JoinOperation::Sql(kind));
        let residual = conjunction_opt(conjuncts.into_iter().cloned());
        let parameters = Parameters {
            share: None,
            spec: Spec {
                name: format!("{kind:?} join").to_lowercase(),
                operation,
                inputs,
                outputs,
            },
            schema: self.plan.schema(),
            options: Vec::new(),
            residual: residual
                .map(|expr| self.residual(expr, first))
                .transpose()?,
        };
        TimeFilterExec::plan(parameters, children).map(Some)
    }

    /// One side, with its keys and the ends of its range as columns.
    fn input(
        &self,
        side: usize,
        below: &Inequality,
        above: &Inequality,
    ) -> Result<(Arc<dyn ExecutionPlan>, Roles<usize>)> {
        let mut child = Arc::clone(self.plan.children()[side]);
        let schema = child.schema();
        let own = |index: usize| {
            Arc::new(Column::new(schema.field(index).name(), index)) as PhysicalExprRef
        };
        let mut exprs = (0..schema.fields().len())
            .map(|i| (own(i), schema.field(i).name().clone()))
            .collect_vec();
        let mut column = |expr: PhysicalExprRef| match expr.downcast_ref::<Column>() {
            Some(column) => column.index(),
            None => {
                let name = format!("({expr})");
                exprs.push((expr, name));
                exprs.len() - 1
            }
        };
        let keys = self
            .keys
            .iter()
            .map(|(left, right)| column(Arc::clone([left, right][side])));
        let keys = keys.collect();
        let localised = |expr| map_columns(expr, |c| own(self.origin(c).1));
        let mut roles = Roles::new("the join", keys, column(localised(below.lower)?));
        roles.extent = Extent::Compared {
            last: column(localised(above.upper)?),
            strict: below.strict,
            null_keys_match: self.null_keys_match,
        };
        if exprs.len() > schema.fields().len() {
            child = Arc::new(ProjectionExec::try_new(exprs, child)?);
        }
        Ok((child, roles))
    }

    /// The rest of the condition, over just the columns that it reads.
    fn residual(&self, expr: PhysicalExprRef, first: usize) -> Result<Residual> {
        let used = collect_columns(&expr)
            .into_iter()
            .sorted_by_key(Column::index)
            .collect_vec();
        let fields = used.iter().map(|c| {
            self.filter
                .schema()
                .field(c.index())
                .clone()
                .with_nullable(true)
        });
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let expr = map_columns(&expr, |column| {
            Arc::new(Column::new(
                column.name(),
                used.partition_point(|c| c.index() < column.index()),
            ))
        })?;
        // No later rule looks inside our operator to make its arithmetic checked.
        let checked = expr.transform_up(|expr| {
            Ok(match expr.downcast_ref::<BinaryExpr>() {
                Some(binary) => {
                    Transformed::yes(Arc::new(binary.clone().with_fail_on_overflow(true)) as _)
                }
                None => Transformed::no(expr),
            })
        });
        let origins = used.iter().map(|column| self.origin(column));
        let columns = origins
            .map(|(side, index)| Source::Input(side ^ first, index))
            .collect();
        Ok(Residual {
            expr: checked.data()?,
            schema,
            columns,
        })
    }
}

/// How much two inequalities look like the ends of the same intervals: `ts` and `ts + dur`
/// share a column, where `ts` and `depth` do not.
fn likeness(a: &Inequality, b: &Inequality) -> (usize, usize) {
    let shared = |x, y| usize::from(!collect_columns(x).is_disjoint(&collect_columns(y)));
    let columns = &collect_columns(a.conjunct) | &collect_columns(b.conjunct);
    let times = columns
        .iter()
        .filter(|column| column.name() == "ts")
        .count();
    (shared(a.lower, b.upper) + shared(a.upper, b.lower), times)
}

fn map_columns(
    expr: &PhysicalExprRef,
    map: impl Fn(&Column) -> PhysicalExprRef,
) -> Result<PhysicalExprRef> {
    let mapped = Arc::clone(expr).transform_up(|expr| {
        Ok(match expr.downcast_ref::<Column>() {
            Some(column) => Transformed::yes(map(column)),
            None => Transformed::no(expr),
        })
    });
    mapped.data()
}
