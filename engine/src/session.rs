//! One client's view of the database: its settings, its temporary objects and what it may do.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, MemoryCatalogProviderList};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::execution::{FunctionRegistry, SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, WriteOp};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::{ResetStatement, Statement as DfStatement};
use datafusion::sql::sqlparser::ast::{self, Set};
use futures::StreamExt;
use itertools::Itertools;
use tine_figures::Scene;

use crate::assert::{self, Checking};
use crate::catalog::{Catalog, DATABASE, SCHEMA, Temporary};
use crate::dependencies::Dropping;
use crate::functions::cast_parameters;
use crate::planning::{Planning, query_statement};
use crate::sql::{Function, bare_name, constant_text, parse_query};
use crate::{
    Command, Copy, CopyTarget, Engine, Error, ErrorKind, FeedChange, Figure, Folders, Landing,
    Result, Statement, feeds,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The owner of the process, who may also write its files and tune DataFusion.
    Local,
    /// May change the store, but touch no other file.
    Network,
    ReadOnly,
}

pub enum Outcome {
    /// The query runs as this is polled, and stops when it is dropped.
    Rows(SendableRecordBatchStream),
    /// `COPY … TO STDOUT`: the caller encodes these as the statement's options say.
    CopyRows(SendableRecordBatchStream),
    /// `COPY … TO STDOUT (FIGURE …)`.
    CopyBytes(Vec<u8>),
    /// `COPY … FROM STDIN`: the caller reads rows of these columns into [`Session::insert`].
    CopyIn(SchemaRef),
    /// PostgreSQL's command tag, such as `CREATE VIEW` or `COPY 12`.
    Done(String),
}

pub struct Description {
    /// The type of `$1`, `$2`, …, where the statement implies one.
    pub parameters: Vec<Option<DataType>>,
    /// `None` if it gives no rows.
    pub columns: Option<SchemaRef>,
}

/// A session's temporary tables, views and functions at one moment.
#[derive(Clone, Default)]
pub struct Temporaries(BTreeMap<String, Temporary>, BTreeMap<String, Arc<Function>>);

pub struct Session {
    pub(crate) engine: Arc<Engine>,
    context: SessionContext,
    pub(crate) catalog: Arc<Catalog>,
    access: Access,
    snapshot_held: bool,
}

impl Session {
    pub(crate) fn new(engine: Arc<Engine>, template: &SessionState, access: Access) -> Self {
        let context = SessionContext::new_with_state(template.clone());
        let catalog = Arc::new(Catalog::new(
            Arc::clone(&engine.store),
            Arc::clone(&engine.packs),
        ));
        let database = MemoryCatalogProvider::new();
        database
            .register_schema(SCHEMA, Arc::clone(&catalog) as _)
            .expect("it takes any schema");
        context.register_catalog_list(Arc::new(MemoryCatalogProviderList::new()));
        context.register_catalog(DATABASE, Arc::new(database));
        Self {
            engine,
            context,
            catalog,
            access,
            snapshot_held: false,
        }
    }

    /// For adding schemas and functions to this session. SQL goes through [`Self::execute`].
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Has every statement read the store as it is now, until [`Self::release_snapshot`].
    pub async fn hold_snapshot(&mut self) -> Result<()> {
        self.catalog.reading.refresh().await?;
        self.snapshot_held = true;
        Ok(())
    }

    pub fn release_snapshot(&mut self) {
        self.snapshot_held = false;
    }

    pub(crate) async fn planning(&self) -> Result<Planning> {
        if !self.snapshot_held {
            self.catalog.reading.refresh().await?;
        }
        self.catalog.planned_views.lock().clear();
        Ok(Planning {
            state: self.context.state(),
            catalog: Arc::clone(&self.catalog),
        })
    }

    /// `known` holds the types that the client gave for parameters.
    pub async fn describe(
        &mut self,
        statement: &Statement,
        known: &[Option<DataType>],
    ) -> Result<Description> {
        let planned = match &statement.command {
            Command::Sql(sql)
                if gives_rows(sql)
                    || matches!(statement.standard(), Some(ast::Statement::Insert(_))) =>
            {
                sql.clone()
            }
            Command::CreateFeed { query, .. } => query_statement(query.clone()),
            Command::Assert(assertion) => query_statement(assertion.query()),
            _ => {
                return Ok(Description {
                    parameters: known.to_vec(),
                    columns: None,
                });
            }
        };
        let planning = self.planning().await?;
        let plan = planning.plan(planned).await?;
        let (mut parameters, mut casts) = (known.to_vec(), cast_parameters(&plan)?);
        for (name, inferred) in plan.get_parameter_types()? {
            let index = name[1..]
                .parse::<u16>()
                .ok()
                .and_then(|number| number.checked_sub(1));
            let index = usize::from(index.ok_or_else(|| {
                Error::new(ErrorKind::Syntax, format!("there is no parameter {name}"))
            })?);
            parameters.resize(parameters.len().max(index + 1), None);
            parameters[index] = parameters[index]
                .take()
                .or(inferred)
                .or(casts.remove(&name));
        }
        let stand_ins = parameters
            .iter()
            .map(|known| ScalarValue::try_new_null(known.as_ref().unwrap_or(&DataType::Utf8)));
        let columns = match &statement.command {
            Command::Sql(sql) if gives_rows(sql) => {
                Some(planning.columns(bind(plan, stand_ins.try_collect()?)?)?)
            }
            _ => None,
        };
        Ok(Description {
            parameters,
            columns,
        })
    }

    pub async fn execute(
        &mut self,
        statement: &Statement,
        parameters: Vec<ScalarValue>,
    ) -> Result<Outcome> {
        if self.access == Access::ReadOnly && self.writes_store(statement) {
            return Err(Error::new(ErrorKind::Denied, "this login may only read"));
        }
        let planning = self.planning().await?;
        let store = &self.engine.store;
        let tag = match &statement.command {
            Command::Sql(sql) if gives_rows(sql) => {
                let plan = bind(planning.plan_read(sql.clone()).await?, parameters)?;
                return Ok(Outcome::Rows(planning.run(plan).await?));
            }
            Command::Sql(DfStatement::Statement(standard)) => {
                self.execute_standard(&planning, standard, parameters)
                    .await?
            }
            Command::Sql(DfStatement::Reset(ResetStatement::Variable(name))) => {
                self.set(&name.to_string(), None)?;
                "RESET".into()
            }
            Command::Sql(_) => {
                return Err(unsupported(&statement.text).with_help("load files with tine ingest"));
            }
            Command::Copy(copy) => return self.copy(&planning, copy).await,
            Command::CreateView(view, sql) => {
                planning.create_view(view, sql).await?;
                "CREATE VIEW".into()
            }
            Command::CreateFeed {
                name,
                replace,
                query,
            } => {
                let plan = bind(
                    planning.plan_read(query_statement(query.clone())).await?,
                    parameters,
                )?;
                let landing = Landing {
                    feed: name.clone(),
                    source: statement.text.clone(),
                    replace: *replace,
                    ..Landing::default()
                };
                // Another thread reads the rows, and must stop if this statement is dropped.
                let (wanted, rows) = (Arc::new(()), planning.run(plan).await?);
                let (schema, watch) = (rows.schema(), Arc::downgrade(&wanted));
                let rows = rows.map(move |batch| match watch.strong_count() {
                    0 => exec_err!("the feed is no longer wanted"),
                    _ => batch,
                });
                let rows = RecordBatchStreamAdapter::new(schema, rows);
                self.engine.create_feed(landing, Box::pin(rows)).await?;
                "CREATE FEED".into()
            }
            Command::AlterFeed {
                name,
                change: FeedChange::Close,
            } => {
                self.engine.close_feed(name).await?;
                "ALTER FEED".into()
            }
            Command::AlterFeed { name, change } => {
                store
                    .commit(|snapshot| feeds::alter_feed(snapshot, name, change))
                    .await?;
                if let FeedChange::Retention(_) = change {
                    self.engine.apply_retention(name).await?;
                }
                "ALTER FEED".into()
            }
            Command::DropFeed { names, if_exists } => {
                store
                    .commit(|snapshot| feeds::drop_feeds(snapshot, names, *if_exists))
                    .await?;
                "DROP FEED".into()
            }
            Command::CreateFunction {
                function,
                temporary,
                if_exists,
            } => {
                planning
                    .create_function(function, *temporary, *if_exists)
                    .await?;
                "CREATE FUNCTION".into()
            }
            Command::Assert(assertion) => {
                let folders = &Folders {
                    inputs: (self.access == Access::Local).then(Default::default),
                    unconfined: true,
                    ..Folders::default()
                };
                let checking = Checking {
                    planning: &planning,
                    parameters,
                    folders,
                };
                match &checking.findings(assertion).await?[..] {
                    [] => "ASSERT".into(),
                    findings => return Err(assert::failure(&assertion.message, findings)),
                }
            }
            Command::Let { .. } => {
                return Err(
                    Error::new(ErrorKind::Unsupported, "only a score has variables")
                        .with_help("run the script with tine run"),
                );
            }
            Command::Schedule { .. } if store.is_staged() => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "a schedule cannot change schedules",
                ));
            }
            Command::Schedule { name, change } => {
                store
                    .commit(|snapshot| change.apply(name, snapshot))
                    .await?;
                change.tag().into()
            }
        };
        Ok(Outcome::Done(tag))
    }

    async fn execute_standard(
        &self,
        planning: &Planning,
        statement: &ast::Statement,
        parameters: Vec<ScalarValue>,
    ) -> Result<String> {
        if let Some(dropping) = Dropping::of(statement).transpose()? {
            let tag = dropping.tag;
            return planning.drop(dropping).await.map(|()| tag.into());
        }
        let (mut statement, mut temporary) = (statement.clone(), false);
        match &mut statement {
            ast::Statement::Set(Set::SingleAssignment {
                variable, values, ..
            }) => {
                let value = values.iter().exactly_one().ok().and_then(constant_text);
                let value =
                    value.ok_or_else(|| Error::new(ErrorKind::Syntax, "SET takes one constant"))?;
                self.set(
                    &variable.to_string(),
                    Some(&*value).filter(|value| *value != "default"),
                )?;
                return Ok("SET".into());
            }
            ast::Statement::Set(Set::SetTimeZone { value, .. }) => {
                self.set("timezone", constant_text(value).as_deref())?;
                return Ok("SET".into());
            }
            ast::Statement::CreateTable(table) => {
                bare_name(&table.name)?;
                temporary = std::mem::take(&mut table.temporary);
            }
            ast::Statement::Insert(_) => {}
            other => return Err(unsupported(&other.to_string())),
        }
        match bind(
            planning
                .plan(DfStatement::Statement(Box::new(statement)))
                .await?,
            parameters,
        )? {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => {
                Ok(match planning.create_table(create, temporary).await? {
                    0 => "CREATE TABLE".into(),
                    rows => format!("SELECT {rows}"),
                })
            }
            LogicalPlan::Dml(insert) if insert.op == WriteOp::Insert(InsertOp::Append) => {
                let mut input = Arc::unwrap_or_clone(insert.input);
                if crate::live::takes_rows(insert.table_name.table()).is_some() {
                    input = crate::live::allow_nulls(input)?;
                }
                let rows = planning.run(input).await?;
                Ok(format!(
                    "INSERT 0 {}",
                    self.add_rows(planning, insert.table_name.table(), rows)
                        .await?
                ))
            }
            other => Err(unsupported(&other.display().to_string())),
        }
    }

    async fn copy(&self, planning: &Planning, copy: &Copy) -> Result<Outcome> {
        if self.access != Access::Local && matches!(copy.target, CopyTarget::ToFile(_)) {
            return Err(Error::new(
                ErrorKind::Denied,
                "SQL from the network cannot write the server's files",
            )
            .with_help("use COPY … TO STDOUT, or psql's \\copy"));
        }
        planning.copy(copy).await
    }

    /// Adds rows to a table, all or none. Columns that they lack are NULL.
    pub async fn insert(&mut self, table: &str, rows: SendableRecordBatchStream) -> Result<u64> {
        self.add_rows(&self.planning().await?, table, rows).await
    }

    async fn add_rows(
        &self,
        planning: &Planning,
        table: &str,
        rows: SendableRecordBatchStream,
    ) -> Result<u64> {
        match crate::live::takes_rows(table) {
            Some(table) => self.engine.insert_into_feed(table, rows).await,
            None => planning.insert(table, rows).await,
        }
    }

    pub async fn draw(&mut self, figure: &Figure, query: &str) -> Result<Scene> {
        let planning = self.planning().await?;
        let plan = planning
            .plan_read(query_statement(parse_query(query)?))
            .await?;
        figure.draw(planning.state, plan).await
    }

    /// Changes `timezone` or an option with a dotted name. `None` restores the default.
    pub fn set(&self, name: &str, value: Option<&str>) -> Result<()> {
        const TIME_ZONE: &str = "datafusion.execution.time_zone";
        let name = match name.to_lowercase() {
            name if name == "timezone" => {
                value
                    .map(str::parse::<arrow::array::timezone::Tz>)
                    .transpose()?;
                TIME_ZONE.to_owned()
            }
            name if self.access != Access::Local && name.starts_with("datafusion.") => {
                return Err(Error::new(
                    ErrorKind::Denied,
                    format!("{name} cannot be set from the network"),
                ));
            }
            name if !name.contains('.') => {
                return Err(Error::unknown(
                    ErrorKind::UndefinedObject,
                    "setting",
                    &name,
                    [],
                ));
            }
            name => name,
        };
        let default = || {
            let defaults = self
                .engine
                .session(self.access)
                .context
                .copied_config()
                .options()
                .entries();
            defaults
                .into_iter()
                .find(|entry| name.ends_with(&entry.key))?
                .value
        };
        let value = value
            .map(str::to_owned)
            .or_else(default)
            .unwrap_or_default();
        let state = self.context.state_ref();
        let mut state = state.write();
        state.config_mut().options_mut().set(&name, &value)?;
        // Some functions keep a copy of the time zone.
        let functions = state.scalar_functions().values();
        let updated = functions
            .filter_map(|function| function.inner().with_updated_config(state.config_options()));
        for function in updated.collect_vec() {
            state.register_udf(function.into())?;
        }
        Ok(())
    }

    pub fn temporaries(&self) -> Temporaries {
        let functions = self.catalog.temporary_functions.lock().clone();
        Temporaries(self.catalog.temporary.lock().clone(), functions)
    }

    pub fn restore_temporaries(&self, saved: Temporaries) {
        *self.catalog.temporary.lock() = saved.0;
        *self.catalog.temporary_functions.lock() = saved.1;
    }
}

fn gives_rows(statement: &DfStatement) -> bool {
    use ast::Statement::{
        Explain, ExplainTable, Query, ShowColumns, ShowFunctions, ShowTables, ShowVariable,
    };
    match statement {
        DfStatement::Explain(_) => true,
        DfStatement::Statement(statement) => matches!(
            **statement,
            Query(_)
                | Explain { .. }
                | ExplainTable { .. }
                | ShowColumns { .. }
                | ShowFunctions { .. }
                | ShowTables { .. }
                | ShowVariable { .. }
        ),
        _ => false,
    }
}

pub(crate) fn bind(plan: LogicalPlan, parameters: Vec<ScalarValue>) -> Result<LogicalPlan> {
    Ok(if parameters.is_empty() {
        plan
    } else {
        plan.with_param_values(parameters)?
    })
}

fn unsupported(statement: &str) -> Error {
    let opening = statement.split_whitespace().take(2).join(" ");
    Error::new(
        ErrorKind::Unsupported,
        format!("the statement \"{opening} …\" is not supported"),
    )
}
