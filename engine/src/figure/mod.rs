//! Draws a query. `tine plot`, `COPY … (FIGURE …)` and `figure()` all end in [`Figure::draw`].

mod function;

use std::sync::{Arc, Weak};

use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::Result as DfResult;
use datafusion::execution::{FunctionRegistry, SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::physical_plan::{ExecutionPlan, execute_stream, execute_stream_partitioned};
use futures::StreamExt;
use tine_figures::{Batches, Kind, Options, Order, Rows, Scene};
use tokio::runtime::Handle;

pub(crate) use function::{FigurePlanner, expand_query};

use crate::planning::visible_schema;
use crate::sql::visible_name;
use crate::{Error, ErrorKind, Result};

/// What to draw, and how.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Figure {
    kind: String,
    options: Vec<(String, Option<String>)>,
}

impl Figure {
    /// A switch has no value.
    pub fn new(kind: &str, options: Vec<(String, Option<String>)>) -> Result<Self> {
        let figure = Self {
            kind: kind.to_owned(),
            options,
        };
        figure.parsed(&[]).map(|_| figure)
    }

    /// The option `figure` gives the kind.
    pub(crate) fn from_options(mut options: Vec<(String, Option<String>)>) -> Result<Self> {
        let kind = options
            .extract_if(.., |(name, _)| name == "figure")
            .last()
            .and_then(|(_, kind)| kind);
        let kind = kind.ok_or_else(|| {
            Error::new(ErrorKind::Syntax, "the kind of figure is missing")
                .with_help("write (FIGURE timeseries)")
        })?;
        Self::new(&kind, options)
    }

    /// `defaults` apply to a time series, unless the user says otherwise.
    fn parsed(&self, defaults: &[(&str, &str)]) -> Result<(Kind, Options)> {
        let (kind, mut options) = (self.kind.parse()?, Options::default());
        for (name, value) in defaults.iter().filter(|_| kind == Kind::Timeseries) {
            options.set(name, Some(value))?;
        }
        for (name, value) in &self.options {
            options.set(name, value.as_deref())?;
        }
        Ok((kind, options))
    }

    pub(crate) fn parsed_for(&self, plan: &LogicalPlan) -> Result<(Kind, Options)> {
        self.parsed(defaults_for(plan))
    }

    pub(crate) fn has_option(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.0 == name)
    }

    /// The kind, and the options as they were given.
    pub(crate) fn into_parts(self) -> (String, Vec<(String, Option<String>)>) {
        (self.kind, self.options)
    }

    pub(crate) async fn draw(&self, state: SessionState, plan: LogicalPlan) -> Result<Scene> {
        let (kind, options) = self.parsed_for(&plan)?;
        draw(state, plan, kind, options).await
    }
}

pub(crate) async fn draw(
    state: SessionState,
    plan: LogicalPlan,
    kind: Kind,
    mut options: Options,
) -> Result<Scene> {
    let plan = match kind {
        Kind::Execution | Kind::Timeline => with_objects(&state, plan)?,
        Kind::Alignment | Kind::Runs if let Some(aligned) = tine_udfs::aligned(&plan)? => {
            for (name, value) in &aligned.options {
                options.set(name, Some(value))?;
            }
            aligned.samples
        }
        _ => plan,
    };
    let analyzed =
        state
            .analyzer()
            .execute_and_check(plan.clone(), state.config_options(), |_, _| ())?;
    let wanted = Arc::new(());
    let query = Query {
        schema: visible_schema(analyzed.schema().as_arrow()),
        state,
        plan,
        runtime: Handle::current(),
        wanted: Arc::downgrade(&wanted),
    };
    Ok(tokio::task::spawn_blocking(move || tine_figures::draw(kind, &options, &query)).await??)
}

/// By the name that a client sees.
pub(crate) fn column_named<'a>(plan: &'a LogicalPlan, name: &str) -> Option<(Expr, &'a FieldRef)> {
    let found = (plan.schema().iter()).find(|(_, field)| visible_name(field.name()) == name)?;
    Some((Expr::from(found), found.1))
}

/// Utilization is a share, and runs straight between its rows rather than holding.
fn defaults_for(plan: &LogicalPlan) -> &'static [(&'static str, &'static str)] {
    let value = plan.schema().index_of_column_by_name(None, "value");
    match value.and_then(|value| tine_udfs::computed_by(plan, value)) {
        Some("utilization" | "mmu") => &[("style", "lines"), ("unit", "%")],
        _ => &[],
    }
}

/// Adds the columns `class` and `object` from `args`, unless the query has its own.
fn with_objects(state: &SessionState, plan: LogicalPlan) -> DfResult<LogicalPlan> {
    let schema = Arc::clone(plan.schema());
    let args = column_named(&plan, "args").filter(|(_, field)| field.data_type().is_string());
    let Some((args, _)) = args else {
        return Ok(plan);
    };
    let member = state.udf("json_as_text")?;
    let missing = ["class", "object"]
        .into_iter()
        .filter(|key| column_named(&plan, key).is_none());
    let added = missing.map(|key| member.call(vec![args.clone(), lit(key)]).alias(key));
    let columns: Vec<_> = schema.iter().map(Expr::from).chain(added).collect();
    LogicalPlanBuilder::new(plan).project(columns)?.build()
}

struct Query {
    state: SessionState,
    plan: LogicalPlan,
    schema: SchemaRef,
    runtime: Handle,
    /// Dead once the statement is cancelled, which the drawing threads cannot otherwise tell.
    wanted: Weak<()>,
}

fn failed(error: impl Into<Error>) -> tine_figures::Error {
    tine_figures::Error::Source(Box::new(error.into()))
}

impl Query {
    fn physical(&self, columns: &[usize], order: &Order) -> DfResult<Arc<dyn ExecutionPlan>> {
        let all = self.plan.schema().columns();
        let column = |index: usize| Expr::from(all[index].clone());
        let mut plan = LogicalPlanBuilder::new(self.plan.clone());
        for &required in &order.required {
            plan = plan.filter(column(required).is_not_null())?;
        }
        if !order.keys.is_empty() {
            let keys = order.keys.iter();
            plan =
                plan.sort(keys.map(|&(key, descending)| column(key).sort(!descending, false)))?;
        }
        let wanted = columns.iter().enumerate();
        let wanted = wanted.map(|(index, &own)| column(own).alias(format!("column {index}")));
        let plan = plan.project(wanted)?.build()?;
        self.runtime
            .block_on(self.state.create_physical_plan(&plan))
    }

    fn blocking(&self, mut stream: SendableRecordBatchStream) -> Batches<'_> {
        Box::new(std::iter::from_fn(move || {
            match self.wanted.strong_count() {
                0 => Some(Err(failed(Error::new(
                    ErrorKind::Internal,
                    "the figure is no longer wanted",
                )))),
                _ => Some(self.runtime.block_on(stream.next())?.map_err(failed)),
            }
        }))
    }
}

impl Rows for Query {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn scan(&self, columns: &[usize]) -> Result<Vec<Batches<'_>>, tine_figures::Error> {
        let plan = self.physical(columns, &Order::default()).map_err(failed)?;
        let partitions = execute_stream_partitioned(plan, self.state.task_ctx()).map_err(failed)?;
        Ok(partitions
            .into_iter()
            .map(|stream| self.blocking(stream))
            .collect())
    }

    fn scan_in_order(
        &self,
        columns: &[usize],
        order: &Order,
    ) -> Result<Batches<'_>, tine_figures::Error> {
        let plan = self.physical(columns, order).map_err(failed)?;
        Ok(self.blocking(execute_stream(plan, self.state.task_ctx()).map_err(failed)?))
    }
}
