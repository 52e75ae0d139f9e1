//! Says why a condition failed: the condition again, with the values in place of what it compared.

use arrow::array::RecordBatch;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator as Op, Expr, Ident, Query, SelectItem, SetExpr, UnaryOperator,
};

use itertools::Itertools;

use super::{Checking, MOST_SHOWN};
use crate::Result;
use crate::output::Cells;
use crate::sql::template::selected;

const LONGEST_VALUE: usize = 200;

/// Calls `visit` on each side of each comparison, and on each condition that compares nothing.
fn for_operands(condition: &mut Expr, visit: &mut impl FnMut(&mut Expr)) {
    let operands = match condition {
        Expr::Nested(inner)
        | Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: inner,
        } => {
            return for_operands(inner, visit);
        }
        Expr::BinaryOp {
            left,
            op: Op::And | Op::Or,
            right,
        } => {
            for_operands(left, visit);
            return for_operands(right, visit);
        }
        Expr::BinaryOp {
            left,
            op: Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq,
            right,
        }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right) => vec![left, right],
        Expr::Between {
            expr, low, high, ..
        } => vec![expr, low, high],
        Expr::InList { expr, .. }
        | Expr::Like { expr, .. }
        | Expr::IsNull(expr)
        | Expr::IsNotNull(expr) => vec![expr],
        other => return visit(other),
    };
    for operand in operands {
        if !matches!(&**operand, Expr::Value(value) if !value.to_string().starts_with('$')) {
            visit(operand);
        }
    }
}

/// The cells of a batch's first row, with text in quotes.
fn values(row: &RecordBatch) -> Result<Vec<String>> {
    let value = |column: &arrow::array::ArrayRef| {
        let (cells, mut buffer) = (Cells::new(column)?, String::new());
        let is_bare =
            cells.is_number() || *column.data_type() == arrow::datatypes::DataType::Boolean;
        Ok(match cells.get(0, &mut buffer)? {
            None => "NULL".into(),
            Some(text) if is_bare => text.into(),
            Some(text) => format!("'{text:.LONGEST_VALUE$}'"),
        })
    };
    row.columns().iter().map(value).collect()
}

fn named(row: &RecordBatch, columns: std::ops::Range<usize>) -> Result<String> {
    let values = values(row)?;
    let pair = |column: usize| {
        format!(
            "{} = {}",
            row.schema_ref().field(column).name(),
            values[column]
        )
    };
    Ok(columns.map(pair).join(", "))
}

impl Checking<'_> {
    /// `failed` holds the first rows of `query` whose first column is not true.
    pub(super) async fn explain(
        &self,
        mut query: Box<Query>,
        failed: &[RecordBatch],
    ) -> Result<Vec<String>> {
        let columns = failed[0].num_columns();
        let mut condition = None;
        let mut unwanted = Vec::new();
        if let SetExpr::Select(select) = &mut *query.body
            && let Some(mut first) = select.projection.first_mut().and_then(selected).cloned()
        {
            for_operands(&mut first, &mut |operand| {
                if let Expr::Exists {
                    subquery,
                    negated: true,
                } = operand
                {
                    unwanted.push(subquery.clone());
                }
                let alias = Ident::with_quote('"', format!("operand {}", select.projection.len()));
                select.projection.push(SelectItem::ExprWithAlias {
                    expr: operand.clone(),
                    alias,
                });
            });
            condition = Some(first);
        }
        // The verdict stands even where the operands cannot be had apart.
        let again = async { self.judge(self.plan(query).await?).await }.await;
        let (rows, condition) = match &again {
            Ok(again) if again.failed > 0 => (&again.first_failed[..], condition),
            _ => (failed, None),
        };
        let mut findings = Vec::new();
        for row in rows {
            let values = values(row)?;
            let compared = condition.clone().map(|mut condition| {
                let mut operands = values[columns..].iter();
                for_operands(&mut condition, &mut |operand| {
                    *operand =
                        Expr::Identifier(Ident::new(operands.next().map_or("", |value| value)));
                });
                condition.to_string()
            });
            let compared = compared.filter(|compared| *compared != values[0]);
            let context = match columns {
                1 => String::new(),
                _ => format!(", where {}", named(row, 1..columns)?),
            };
            findings.push(format!(
                "{} is {}{context}",
                compared.as_deref().unwrap_or("the condition"),
                values[0]
            ));
        }
        for query in unwanted {
            // One that refers to the outer query cannot run alone.
            findings.extend(self.first_rows(query).await.unwrap_or_default());
        }
        Ok(findings)
    }

    async fn first_rows(&self, query: Box<Query>) -> Result<Vec<String>> {
        let rows = self
            .planning
            .first_rows(self.plan(query).await?, MOST_SHOWN)
            .await?;
        let line = |row| {
            Ok(format!(
                "found {}",
                named(&rows.slice(row, 1), 0..rows.num_columns())?
            ))
        };
        (0..rows.num_rows()).map(line).collect()
    }
}
