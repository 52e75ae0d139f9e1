//! What it takes to run the operator elsewhere, on a share of its rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use serde::{Deserialize, Serialize};

use super::layout::is_constant;
use super::{Parameters, Residual, TimeFilterExec};
use crate::plan::spec::{JoinKind, JoinOperation, Operation, Source, Spec};

type Plan = Arc<dyn ExecutionPlan>;

/// The groups whose keys hash to `index`. The guards still see every row.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KeyShare {
    pub index: u64,
    pub of: u64,
}

impl KeyShare {
    pub(super) fn keep(self, batch: &RecordBatch, keys: &[ArrayRef]) -> Result<RecordBatch> {
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(keys, &RandomState::with_seed(1), &mut hashes)?;
        let is_own = |hash: &u64| ((hash >> 32) * self.of) >> 32 == self.index;
        let own = BooleanArray::new(hashes.iter().map(is_own).collect(), None);
        Ok(filter_record_batch(batch, &own)?)
    }
}

/// The operator but for its expressions and schemas.
#[derive(Serialize, Deserialize)]
pub struct PackedFilter {
    spec: Spec<usize>,
    probing: Option<usize>,
    share: Option<KeyShare>,
    residual: Option<Vec<Source<usize>>>,
}

/// A plan that only holds expressions, since DataFusion knows how to send plans.
fn carrier(schema: SchemaRef, exprs: &[PhysicalExprRef]) -> Result<Plan> {
    let named = (exprs.iter().enumerate()).map(|(at, expr)| (Arc::clone(expr), at.to_string()));
    let input = Arc::new(EmptyExec::new(schema));
    Ok(Arc::new(ProjectionExec::try_new(named, input)?))
}

fn carried(plan: Option<&Plan>) -> Result<(SchemaRef, Vec<PhysicalExprRef>)> {
    let carrier = plan.and_then(|plan| plan.downcast_ref::<ProjectionExec>());
    let carrier = carrier.ok_or_else(|| internal_datafusion_err!("a filter came in part"))?;
    let exprs = carrier.expr().iter().map(|it| Arc::clone(&it.expr));
    Ok((carrier.input().schema(), exprs.collect()))
}

impl TimeFilterExec {
    pub fn pack(&self) -> Result<(PackedFilter, Vec<Plan>)> {
        let parameters = &self.setup.parameters;
        let mut carriers = vec![
            carrier(self.schema(), &[])?,
            carrier(Arc::new(Schema::empty()), &parameters.options)?,
        ];
        if let Some(Residual { expr, schema, .. }) = &parameters.residual {
            carriers.push(carrier(Arc::clone(schema), std::slice::from_ref(expr))?);
        }
        let packed = PackedFilter {
            spec: parameters.spec.clone(),
            probing: self.probing,
            share: parameters.share,
            residual: parameters.residual.as_ref().map(|it| it.columns.clone()),
        };
        Ok((packed, carriers))
    }

    pub fn unpack(packed: PackedFilter, carriers: &[Plan], children: Vec<Plan>) -> Result<Self> {
        let residual = |columns| -> Result<_> {
            let (schema, mut exprs) = carried(carriers.get(2))?;
            Ok(Residual {
                expr: exprs.remove(0),
                schema,
                columns,
            })
        };
        let parameters = Parameters {
            spec: packed.spec,
            schema: carried(carriers.first())?.0,
            options: carried(carriers.get(1))?.1,
            residual: packed.residual.map(residual).transpose()?,
            share: packed.share,
        };
        Self::try_new(parameters, children, packed.probing)
    }

    pub fn with_share(&self, share: KeyShare) -> Result<Self> {
        let parameters = Parameters {
            share: Some(share),
            ..self.setup.parameters.clone()
        };
        Self::try_new(parameters, self.setup.children.clone(), self.probing)
    }

    /// For each stream, the columns of `by`. None where the groups cannot be run apart.
    pub fn keys(&self) -> Vec<&[usize]> {
        let spec = &self.setup.parameters.spec;
        let streams = spec.inputs.iter().map(|roles| &roles.keys[..]);
        (streams.filter(|_| !matches!(spec.operation, Operation::Runs(_)))).collect()
    }

    /// Whether it must see all of a stream, to know that no runs are mixed.
    pub fn guards_whole_streams(&self) -> bool {
        let mut layouts = self.setup.layouts.iter();
        layouts.any(|layout| !layout.source_guards.is_empty())
    }

    /// Whether each row of this stream has the same result, whatever others come with it.
    pub fn takes_rows_singly(&self, input: usize) -> bool {
        use JoinOperation::{Asof, Intervals, Pair, Snip, Sql};
        let is_unguarded = |layout: &Arc<super::Layout>| {
            layout.source_guards.is_empty() && layout.group_guards.is_empty()
        };
        self.setup.layouts.get(input).is_some_and(is_unguarded)
            && match self.setup.parameters.spec.operation {
                Operation::Join(Intervals(JoinKind::Inner) | Sql(JoinKind::Inner)) => true,
                Operation::Join(Intervals(JoinKind::Full) | Sql(JoinKind::Full) | Pair(_)) => false,
                Operation::Join(Intervals(_) | Sql(_) | Snip | Asof) => input == 0,
                _ => false,
            }
    }

    /// The output columns that, in every row, hold this column of this stream.
    pub fn outputs_of(&self, input: usize, column: usize) -> Vec<usize> {
        let spec = &self.setup.parameters.spec;
        let holds = |source: &Source<usize>| match *source {
            Source::Key(key) => spec.inputs[input].keys[key] == column,
            Source::Input(from, own) => {
                (from, own) == (input, column) && !spec.operation.may_lack(input)
            }
            _ => false,
        };
        itertools::Itertools::positions(spec.outputs.iter(), holds).collect()
    }

    /// The columns of the first stream by which groups leave, if a plan may rely on their order.
    /// Those that are constant are left out.
    pub fn order_of_groups(&self) -> Option<Vec<usize>> {
        let (layout, child) = (&self.setup.layouts[0], &self.setup.children[0]);
        let is_series = matches!(self.setup.parameters.spec.operation, Operation::Series(_));
        let order = layout.source_order().filter(|_| is_series)?;
        let keys = order[..layout.keys.len()].iter().map(|&(column, _)| column);
        Some(keys.filter(|&key| !is_constant(&**child, key)).collect())
    }
}
