//! The logical node of every filter, and its translation to the operator.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Column, DFSchema, DFSchemaRef, ExprSchema, Result};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use itertools::Itertools;

use super::spec::{Source, Spec};
use crate::exec::{Parameters, TimeFilterExec, common_key_type};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FilterNode {
    pub(crate) spec: Spec<Column>,
    pub(super) inputs: Vec<LogicalPlan>,
    options: Vec<Expr>,
    schema: DFSchemaRef,
    /// Predicates above this node whose consequences the inputs already have.
    pub(super) pushed: Vec<Expr>,
}

impl FilterNode {
    /// `names` go with the spec's outputs. An output whose input column is gone, because nothing
    /// above uses it, is left out.
    pub fn try_new(
        mut spec: Spec<Column>,
        names: Vec<Column>,
        inputs: Vec<LogicalPlan>,
        options: Vec<Expr>,
    ) -> Result<Self> {
        let mut fields = Vec::new();
        for (name, source) in names.into_iter().zip(std::mem::take(&mut spec.outputs)) {
            let computed = |data_type, nullable| Field::new(&name.name, data_type, nullable);
            let field = match &source {
                Source::Input(input, column) => {
                    let schema = inputs[*input].schema();
                    let Some(index) = schema.maybe_index_of_column(column) else {
                        continue;
                    };
                    let field = schema.field(index).as_ref().clone().with_name(&name.name);
                    let nullable = field.is_nullable() || spec.operation.may_lack(*input);
                    field.with_nullable(nullable)
                }
                Source::Key(key) => {
                    let sides = spec.inputs.iter().zip(&inputs);
                    let fields = sides
                        .map(|(roles, plan)| plan.schema().field_from_column(&roles.keys[*key]));
                    let fields: Vec<_> = fields.map_ok(AsRef::as_ref).try_collect()?;
                    computed(common_key_type(&spec.name, &fields)?, true)
                }
                Source::Integer(slot) => computed(DataType::Int64, spec.operation.may_omit(*slot)),
                Source::Float(_) => computed(DataType::Float64, true),
                Source::Matched => computed(DataType::Boolean, false),
            };
            fields.push((name.relation, Arc::new(field)));
            spec.outputs.push(source);
        }
        let schema = Arc::new(DFSchema::new_with_metadata(fields, HashMap::new())?);
        Ok(Self {
            spec,
            inputs,
            options,
            schema,
            pushed: Vec::new(),
        })
    }

    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension {
            node: Arc::new(self),
        })
    }

    pub(crate) fn source(&self, column: &Column) -> Option<&Source<Column>> {
        Some(&self.spec.outputs[self.schema.maybe_index_of_column(column)?])
    }
}

impl PartialOrd for FilterNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.spec, &self.inputs, &self.options)
            .partial_cmp(&(&other.spec, &other.inputs, &other.options))
            .filter(|order| order.is_ne() || self == other)
    }
}

impl UserDefinedLogicalNodeCore for FilterNode {
    fn name(&self) -> &str {
        "TimeFilter"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.options.clone()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let keys = self.spec.inputs[0]
            .keys
            .iter()
            .map(|key| &key.name)
            .join(", ");
        let options = self.options.iter().join(", ");
        write!(f, "TimeFilter: {}({options}), by=[{keys}]", self.spec.name)
    }

    fn with_exprs_and_inputs(&self, options: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let node = Self::try_new(self.spec.clone(), self.schema.columns(), inputs, options)?;
        Ok(Self {
            pushed: self.pushed.clone(),
            ..node
        })
    }

    fn necessary_children_exprs(&self, outputs: &[usize]) -> Option<Vec<Vec<usize>>> {
        let needed =
            self.inputs.iter().enumerate().map(|(input, plan)| {
                let mut columns = match self.spec.inputs.get(input) {
                    Some(roles) => roles.columns(),
                    None => plan.schema().columns(),
                };
                columns.extend(outputs.iter().filter_map(|&output| {
                    match &self.spec.outputs[output] {
                        Source::Input(from, column) if *from == input => Some(column.clone()),
                        _ => None,
                    }
                }));
                let indexes = columns
                    .iter()
                    .filter_map(|c| plan.schema().maybe_index_of_column(c));
                indexes.sorted().dedup().collect()
            });
        Some(needed.collect())
    }
}

pub struct FilterPlanner;

#[async_trait]
impl ExtensionPlanner for FilterPlanner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        logical_inputs: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        if let Some(calls) = node.as_any().downcast_ref() {
            return crate::exec::calls::plan(calls, session).map(Some);
        }
        let Some(FilterNode {
            spec,
            options,
            schema,
            ..
        }) = node.as_any().downcast_ref()
        else {
            return Ok(None);
        };
        let index =
            |input: usize, column: &Column| logical_inputs[input].schema().index_of_column(column);
        let roles = spec.inputs.iter().enumerate();
        let spec = Spec {
            name: spec.name.clone(),
            operation: spec.operation,
            inputs: roles
                .map(|(input, roles)| roles.try_map(|c| index(input, c)))
                .try_collect()?,
            outputs: spec
                .outputs
                .iter()
                .map(|source| source.try_map(index))
                .try_collect()?,
        };
        let options = options.iter().map(|option| {
            planner.create_physical_expr(option, &DFSchema::empty(), session, context)
        });
        let parameters = Parameters {
            spec,
            schema: Arc::clone(schema.inner()),
            options: options.try_collect()?,
            residual: None,
            share: None,
        };
        Ok(Some(Arc::new(TimeFilterExec::plan(
            parameters,
            inputs.to_vec(),
        )?)))
    }
}
