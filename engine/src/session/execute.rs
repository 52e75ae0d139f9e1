//! Runs a statement.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{ScalarValue, exec_err};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, WriteOp};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::sql::parser::{ResetStatement, Statement as DfStatement};
use datafusion::sql::sqlparser::ast;
use futures::StreamExt;
use futures::future::BoxFuture;
use itertools::Itertools;

use super::{Access, Session, bind};
use crate::assert::{self, Checking};
use crate::catalog::dependencies::Dropping;
use crate::planning::Planning;
use crate::sql::{FeedChange, bare_name};
use crate::{
    Command, Copy, CopyTarget, Error, ErrorKind, Folders, Landing, Result, RowStream, Statement,
    feeds,
};

pub enum Outcome {
    /// The query runs as this is polled, and stops when it is dropped.
    Rows(RowStream),
    /// `COPY … TO STDOUT`: the caller encodes these as the statement's options say.
    CopyRows(RowStream),
    /// `COPY … TO STDOUT (FIGURE …)`.
    CopyBytes(Vec<u8>),
    /// `COPY … FROM STDIN`: the caller reads rows of these columns into [`Session::insert`].
    CopyIn(SchemaRef),
    /// PostgreSQL's command tag, such as `CREATE VIEW` or `COPY 12`.
    Done(String),
}

impl Session {
    /// Boxed, so that it is compiled here and not in each crate that calls it.
    pub fn execute<'a>(
        &'a mut self,
        statement: &'a Statement,
        parameters: Vec<ScalarValue>,
    ) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.execute_command(statement, parameters))
    }

    async fn execute_command(
        &self,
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
                let plan = bind(planning.plan_query(query.clone()).await?, parameters)?;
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
            ast::Statement::Set(set) => return self.execute_set(set).map(|()| "SET".into()),
            ast::Statement::CreateTable(table) => {
                bare_name(&table.name)?;
                temporary = std::mem::take(&mut table.temporary);
            }
            ast::Statement::Insert(_) => {}
            other @ (ast::Statement::Update(_) | ast::Statement::Delete(_)) => {
                let help =
                    "stored rows never change; use CREATE OR REPLACE TABLE … AS, or FEED … AS";
                return Err(unsupported(&other.to_string()).with_help(help));
            }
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
    pub async fn insert(&mut self, table: &str, rows: RowStream) -> Result<u64> {
        self.add_rows(&self.planning().await?, table, rows).await
    }

    async fn add_rows(&self, planning: &Planning, table: &str, rows: RowStream) -> Result<u64> {
        match crate::live::takes_rows(table) {
            Some(table) => self.engine.insert_into_feed(table, rows).await,
            None => planning.insert(table, rows).await,
        }
    }
}

pub(super) fn gives_rows(statement: &DfStatement) -> bool {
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

pub(super) fn unsupported(statement: &str) -> Error {
    let opening = statement.split_whitespace().take(2).join(" ");
    Error::new(
        ErrorKind::Unsupported,
        format!("the statement \"{opening} …\" is not supported"),
    )
}
