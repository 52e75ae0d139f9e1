//! `ASSERT`: whether a condition holds, and if not, what was found instead.

mod explain;
mod saved;
mod unmatched;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{Expr, Query};
use futures::TryStreamExt;

use crate::planning::Planning;
use crate::score::Folders;
use crate::session::bind;
use crate::sql::template::select;
use crate::sql::{Assertion, Check};
use crate::{Error, ErrorKind, Result};

/// How many rows or differences a failure lists.
const MOST_SHOWN: usize = 10;

impl Assertion {
    pub(crate) fn query(&self) -> Box<Query> {
        match &self.check {
            Check::Holds(condition) => as_query(condition),
            Check::Matches { query, .. } => query.clone(),
        }
    }
}

/// Checks one assertion against one snapshot.
pub(crate) struct Checking<'a> {
    pub planning: &'a Planning,
    pub parameters: Vec<ScalarValue>,
    pub folders: &'a Folders,
}

impl Checking<'_> {
    /// What is wrong, a line each. None if the assertion holds.
    pub async fn findings(&self, assertion: &Assertion) -> Result<Vec<String>> {
        let query = assertion.query();
        let plan = match self.plan(query.clone()).await {
            // A function was given a feed or an event type that matches nothing.
            Err(error) if error.kind == ErrorKind::UndefinedObject => {
                return Ok(error
                    .to_string()
                    .lines()
                    .map(|line| line.trim().to_owned())
                    .collect());
            }
            plan => plan?,
        };
        if !assertion.allow_empty
            && let Some(unmatched) = self.planning.unmatched(&plan).await?
        {
            let help = "help: check the spelling; if nothing need match, add ALLOW EMPTY";
            return Ok(vec![unmatched, help.into()]);
        }
        let (rows, findings) = match &assertion.check {
            Check::Holds(_) => self.check_rows(query, plan).await?,
            Check::Matches {
                saved, tolerance, ..
            } => self.compare(plan, saved, *tolerance).await?,
        };
        Ok(
            match rows == 0 && findings.is_empty() && !assertion.allow_empty {
                true => vec!["the query gives no rows".into()],
                false => findings,
            },
        )
    }

    async fn plan(&self, query: Box<Query>) -> Result<LogicalPlan> {
        let plan = self.planning.plan_query(query).await?;
        bind(plan, self.parameters.clone())
    }

    /// Returns the number of rows, and the findings.
    async fn check_rows(
        &self,
        query: Box<Query>,
        plan: LogicalPlan,
    ) -> Result<(usize, Vec<String>)> {
        let judged = self.judge(plan).await?;
        let mut findings = Vec::new();
        if judged.failed > 0 {
            findings = self.explain(query, &judged.first_failed).await?;
        }
        if judged.rows > 1 && judged.failed > 0 {
            findings.push(format!("{} of {} rows fail", judged.failed, judged.rows));
        }
        Ok((judged.rows, findings))
    }

    async fn judge(&self, plan: LogicalPlan) -> Result<Judged> {
        let mut rows = self.planning.run(plan).await?;
        let first = rows
            .schema()
            .fields()
            .first()
            .map(|field| field.data_type().clone());
        if !matches!(first, Some(DataType::Boolean | DataType::Null)) {
            return Err(
                Error::new(ErrorKind::InvalidQuery, "ASSERT needs a condition")
                    .with_help("compare the value with something, as in ASSERT (SELECT …) < 5"),
            );
        }
        let mut judged = Judged::default();
        while let Some(batch) = rows.try_next().await? {
            let truths = arrow::compute::cast(batch.column(0), &DataType::Boolean)?;
            judged.rows += batch.num_rows();
            judged.failed += batch.num_rows() - truths.as_boolean().true_count();
            let failed = truths
                .as_boolean()
                .iter()
                .enumerate()
                .filter(|(_, truth)| *truth != Some(true));
            let room = MOST_SHOWN - judged.first_failed.len();
            judged
                .first_failed
                .extend(failed.take(room).map(|(row, _)| batch.slice(row, 1)));
        }
        Ok(judged)
    }
}

#[derive(Default)]
struct Judged {
    rows: usize,
    failed: usize,
    /// One row each.
    first_failed: Vec<RecordBatch>,
}

/// A condition that is a whole subquery may have many rows, and further columns to show.
fn as_query(condition: &Expr) -> Box<Query> {
    match condition {
        Expr::Nested(inner) => as_query(inner),
        Expr::Subquery(query) => query.clone(),
        other => select(other.clone()),
    }
}

pub(crate) fn failure(message: &str, findings: &[String]) -> Error {
    let message = format!("assertion failed: {message}\n  {}", findings.join("\n  "));
    Error::new(ErrorKind::AssertionFailed, message)
}
