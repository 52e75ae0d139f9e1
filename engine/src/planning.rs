//! From a parse tree to a logical plan, and from that to a stream of rows as a client sees them.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema, SchemaRef};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{FunctionRegistry, SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::sql::parser::Statement as DfStatement;
use datafusion::sql::sqlparser::ast::{self, Query};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};

use crate::catalog::{Catalog, DATABASE, SCHEMA};
use crate::functions::expand_calls;

use crate::sql::{self, visible_name};
use crate::{Error, ErrorKind, Result};

/// Plans one statement against one snapshot.
pub(crate) struct Planning {
    pub state: SessionState,
    pub catalog: Arc<Catalog>,
}

pub(crate) fn query_statement(query: Box<Query>) -> DfStatement {
    DfStatement::Statement(Box::new(ast::Statement::Query(query)))
}

fn tree_of(mut statement: &mut DfStatement) -> Result<&mut ast::Statement> {
    while let DfStatement::Explain(explain) = statement {
        statement = &mut explain.statement;
    }
    let DfStatement::Statement(statement) = statement else {
        return Err(
            Error::new(ErrorKind::Unsupported, "this statement is not supported")
                .with_help("load files with tine ingest"),
        );
    };
    Ok(statement)
}

impl Planning {
    pub async fn plan(&self, statement: DfStatement) -> Result<LogicalPlan> {
        self.plan_within(statement, &[]).await
    }

    pub async fn plan_query(&self, query: Box<Query>) -> Result<LogicalPlan> {
        self.plan_read(query_statement(query)).await
    }

    /// Plans something that must only read.
    pub async fn plan_read(&self, statement: DfStatement) -> Result<LogicalPlan> {
        let plan = self.plan(statement).await?;
        plan.apply_with_subqueries(|node| match node {
            LogicalPlan::Ddl(_)
            | LogicalPlan::Dml(_)
            | LogicalPlan::Copy(_)
            | LogicalPlan::Statement(_) => {
                Err(Error::new(ErrorKind::Unsupported, "only a query can stand here").into())
            }
            _ => Ok(TreeNodeRecursion::Continue),
        })?;
        Ok(plan)
    }

    /// `views` are those whose definitions are being planned, outermost first.
    pub fn plan_within<'a>(
        &'a self,
        mut statement: DfStatement,
        views: &'a [&'a str],
    ) -> BoxFuture<'a, Result<LogicalPlan>> {
        Box::pin(async move {
            self.prepare(&mut statement, views.is_empty()).await?;
            for table in self.state.resolve_table_references(&statement)? {
                let table = table.resolve(DATABASE, SCHEMA);
                if *table.schema == *SCHEMA
                    && let Some(view) = self.catalog.view(&table.table)
                {
                    self.plan_view(&view, views).await?;
                } else if *table.schema == *"information_schema" {
                    self.plan_all_views().await;
                }
            }
            sql::check_size(tree_of(&mut statement)?, |view| {
                self.catalog.relations_in(view)
            })?;
            self.state
                .statement_to_plan(statement)
                .await
                .map_err(|error| self.with_hint(error.into()))
        })
    }

    /// Everything that happens to a parse tree before DataFusion sees it.
    pub async fn prepare(&self, statement: &mut DfStatement, outermost: bool) -> Result<()> {
        let statement = tree_of(statement)?;
        let of_packs = expand_calls(&self.catalog, statement)?.feeds;
        for feed in tine_udfs::named_feeds(statement)
            .into_iter()
            .chain(of_packs)
        {
            crate::feeds::find(&self.catalog.reading.snapshot(), &feed)?;
        }
        self.expand_typed_events(statement).await?;
        sql::rewrite(statement, outermost)
    }

    /// The columns that [`Self::run`] will give.
    pub fn columns(&self, plan: LogicalPlan) -> Result<SchemaRef> {
        let plan = self.for_clients(plan)?;
        // Some rules need the values of parameters. No rule changes the type of a plain column.
        let analyzed = self.state.analyzer().execute_and_check(
            plan.clone(),
            self.state.config_options(),
            |_, _| (),
        );
        Ok(visible_schema(analyzed.unwrap_or(plan).schema().as_arrow()))
    }

    pub async fn run(&self, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
        let physical = self
            .state
            .create_physical_plan(&self.for_clients(plan)?)
            .await?;
        let schema = visible_schema(&physical.schema());
        let batches = execute_stream(physical, self.state.task_ctx())?;
        let renamed = Arc::clone(&schema);
        let batches = batches.map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(
                Arc::clone(&renamed),
                columns,
                &options,
            )?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    pub async fn first_rows(&self, plan: LogicalPlan, most: usize) -> Result<RecordBatch> {
        let plan = LogicalPlanBuilder::new(plan).limit(0, Some(most))?;
        let rows = self.run(plan.build()?).await?;
        let (schema, batches): (_, Vec<_>) = (rows.schema(), rows.try_collect().await?);
        Ok(arrow::compute::concat_batches(&schema, &batches)?)
    }

    /// `args -> 'key'` is a union, which no client reads; it leaves as JSON text.
    fn for_clients(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let schema = Arc::clone(plan.schema());
        let is_union = |data_type: &DataType| matches!(data_type, DataType::Union(..));
        if !schema
            .fields()
            .iter()
            .any(|field| is_union(field.data_type()))
        {
            return Ok(plan);
        }
        let to_text = self.state.udf("json_union_to_text")?;
        let columns = schema
            .iter()
            .map(|(table, field)| match Expr::from((table, field)) {
                column if is_union(field.data_type()) => {
                    to_text.call(vec![column]).alias(field.name())
                }
                column => column,
            });
        Ok(LogicalPlanBuilder::new(plan).project(columns)?.build()?)
    }
}

pub(crate) fn visible_schema(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| {
        field
            .as_ref()
            .clone()
            .with_name(visible_name(field.name()))
            .with_nullable(true)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
