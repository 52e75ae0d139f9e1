//! The table function `figure(kind, query, option => value, …)`: one row with the column `svg`.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, DFSchemaRef, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableFactor};

use super::Figure;
use crate::sql::{constant_text, parse_query, table_call};
use crate::{Error, ErrorKind};

static SCHEMA: LazyLock<DFSchemaRef> = LazyLock::new(|| {
    let schema = Schema::new(vec![Field::new("svg", DataType::Utf8, false)]);
    Arc::new(DFSchema::try_from(schema).expect("one column cannot clash"))
});

/// Turns a table's name or a string of SQL, given as the query, into a subquery.
pub(crate) fn expand_query(table: &mut TableFactor) -> crate::Result<()> {
    if let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(query))) =
        table_call(table, "figure").and_then(|args| args.get_mut(1))
    {
        tine_udfs::tree::wrap_in_subquery(query);
        if let Some(sql) = constant_text(query) {
            *query = ast::Expr::Subquery(parse_query(&sql).map_err(Error::unplaced)?);
        }
    }
    Ok(())
}

#[derive(Debug)]
pub(crate) struct FigurePlanner;

impl RelationPlanner for FigurePlanner {
    fn plan_relation(
        &self,
        mut table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let Some(args) = table_call(&mut table, "figure") else {
            return Ok(RelationPlanning::Original(Box::new(table)));
        };
        let (kind, subquery, options) = arguments(args).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidQuery,
                "figure takes a kind, a query, and named constants",
            )
            .with_help("write figure('histogram', (SELECT dur FROM intervals), log_y => true)")
        })?;
        let node = FigureNode {
            figure: Figure::new(&kind, options)?,
            query: context.plan(TableFactor::Derived {
                lateral: false,
                subquery,
                alias: None,
                sample: None,
            })?,
        };
        let alias = if let TableFactor::Table { alias, .. } = table {
            alias
        } else {
            None
        };
        let plan = LogicalPlan::Extension(Extension {
            node: Arc::new(node),
        });
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
            plan, alias,
        ))))
    }
}

type Options = Vec<(String, Option<String>)>;

fn arguments(args: &[FunctionArg]) -> Option<(String, Box<ast::Query>, Options)> {
    use FunctionArg::{Named, Unnamed};
    let [
        Unnamed(FunctionArgExpr::Expr(kind)),
        Unnamed(FunctionArgExpr::Expr(ast::Expr::Subquery(query))),
        named @ ..,
    ] = args
    else {
        return None;
    };
    let options = named.iter().map(|option| match option {
        Named {
            name,
            arg: FunctionArgExpr::Expr(value),
            ..
        } => Some((crate::identifier(name), Some(constant_text(value)?))),
        _ => None,
    });
    Some((
        constant_text(kind)?,
        query.clone(),
        options.collect::<Option<_>>()?,
    ))
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct FigureNode {
    figure: Figure,
    query: LogicalPlan,
}

impl UserDefinedLogicalNodeCore for FigureNode {
    fn name(&self) -> &str {
        "Figure"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.query]
    }

    fn schema(&self) -> &DFSchemaRef {
        &SCHEMA
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Figure: {}", self.figure.kind)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self {
            figure: self.figure.clone(),
            query: inputs.swap_remove(0),
        })
    }
}

#[async_trait]
impl ExtensionPlanner for FigurePlanner {
    /// The figure plans its query again, for just the columns that it draws.
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        _: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(FigureNode { figure, query }) = node.as_any().downcast_ref() else {
            return Ok(None);
        };
        let state: &SessionState = session
            .as_any()
            .downcast_ref()
            .ok_or_else(|| internal_datafusion_err!("not a session state"))?;
        let drawing = Arc::new(Drawing {
            figure: figure.clone(),
            query: query.clone(),
            state: state.clone(),
        });
        let plan = StreamingTableExec::try_new(
            Arc::clone(SCHEMA.inner()),
            vec![drawing],
            None,
            [],
            false,
            None,
        )?;
        Ok(Some(Arc::new(plan)))
    }
}

#[derive(Clone, Debug)]
struct Drawing {
    figure: Figure,
    query: LogicalPlan,
    state: SessionState,
}

impl PartitionStream for Drawing {
    fn schema(&self) -> &SchemaRef {
        SCHEMA.inner()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let Self {
            figure,
            query,
            state,
        } = self.clone();
        let row = futures::stream::once(async move {
            let svg = figure
                .draw(state, query)
                .await?
                .render(tine_figures::Format::Svg)
                .map_err(Error::from)?;
            let column = StringArray::from_iter_values([String::from_utf8_lossy(&svg)]);
            Ok(RecordBatch::try_new(
                Arc::clone(SCHEMA.inner()),
                vec![Arc::new(column)],
            )?)
        });
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(SCHEMA.inner()),
            row,
        ))
    }
}
