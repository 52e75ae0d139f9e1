//! The types of a statement's parameters and columns, found without running it.

use std::collections::HashMap;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast;
use futures::future::BoxFuture;
use itertools::Itertools;

use super::execute::gives_rows;
use super::{Session, bind};
use crate::planning::query_statement;
use crate::{Command, Error, ErrorKind, Result, Statement};

pub struct Description {
    /// The type of `$1`, `$2`, …, where the statement implies one.
    pub parameters: Vec<Option<DataType>>,
    /// `None` if it gives no rows.
    pub columns: Option<SchemaRef>,
}

impl Session {
    /// `known` holds the types that the client gave for parameters.
    pub fn describe<'a>(
        &'a mut self,
        statement: &'a Statement,
        known: &'a [Option<DataType>],
    ) -> BoxFuture<'a, Result<Description>> {
        Box::pin(self.find_types(statement, known))
    }

    async fn find_types(
        &self,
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
}

/// The type of each of a client's parameters that is cast, as a function's arguments are.
fn cast_parameters(plan: &LogicalPlan) -> Result<HashMap<String, DataType>> {
    let mut types = HashMap::new();
    let mut note = |expr: &Expr| {
        if let Expr::Cast(cast) = expr
            && let Expr::Placeholder(parameter) = &*cast.expr
        {
            types.insert(parameter.id.clone(), cast.field.data_type().clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))?;
    Ok(types)
}
