//! What is probably a slip in a query, though it runs.

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr};

use crate::sql::column_name;
use crate::sql::template::{Step, literal_text, walk};
use crate::{Command, Error, Session, Statement, feeds};

const MOST_WARNINGS: usize = 5;

impl Session {
    /// For a query that has just been run: the feeds that it picks by name and the store lacks,
    /// which would otherwise just give no rows.
    pub fn warnings(&self, statement: &Statement) -> Vec<Error> {
        let mut query = match (&statement.command, statement.standard()) {
            (Command::Copy(copy), _) => copy.query.clone(),
            (_, Some(ast::Statement::Query(query))) => query.clone(),
            _ => return Vec::new(),
        };
        let is_feed = |expr: &Expr| column_name(expr).is_some_and(|name| name == "feed");
        let mut names = BTreeSet::new();
        walk(&mut query, |step| match step {
            Step::EnterExpr(Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            }) if is_feed(left) => names.extend(literal_text(right)),
            Step::EnterExpr(Expr::InList {
                expr,
                list,
                negated: false,
            }) if is_feed(expr) => names.extend(list.iter().filter_map(literal_text)),
            _ => {}
        });
        let snapshot = self.catalog.reading.snapshot();
        let unknown = names
            .iter()
            .filter_map(|name| feeds::find(&snapshot, name).err());
        unknown.take(MOST_WARNINGS).collect()
    }
}
