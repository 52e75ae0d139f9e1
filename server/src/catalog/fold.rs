//! Removes the parts of a catalog query that can give no rows, whatever the store holds.

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArguments, GroupByExpr, Ident, JoinOperator, Query, Select,
    SelectItem, SetExpr, SetOperator, TableFactor, TableWithJoins, Value,
};
use tine_engine::template::{
    Step, Tree, for_own_expressions, last_name, literal_text, positional, selected, template, walk,
};
use tine_engine::{column_name, identifier, implied_name};

use super::layout::LAYOUTS;
use super::resolve::catalog_table;

/// Columns that are NULL, false, 0 or empty in every row.
const UNSET: [&str; 5] = [
    "reloptions",
    "attacl",
    "atthasdef",
    "attidentity",
    "attcollation",
];

const AGGREGATES: [&str; 9] = [
    "count",
    "sum",
    "min",
    "max",
    "avg",
    "array_agg",
    "string_agg",
    "bool_and",
    "bool_or",
];

pub fn fold(tree: &mut dyn Tree) {
    let mut fold = Fold::default();
    walk(tree, |step| match step {
        Step::EnterQuery(query) => fold.enter(query),
        Step::LeaveQuery(query) => fold.leave(query),
        Step::LeaveSelect(select) => fold.select(select),
        Step::LeaveExpr(expr) => fold_expr(expr),
        _ => {}
    });
}

#[derive(Default)]
struct Fold {
    /// For each query that is being visited, the names of its `WITH` tables.
    scopes: Vec<Vec<String>>,
    empty_ctes: BTreeSet<String>,
    /// For each query that is being visited, how many of its `WITH` tables have been.
    visited: Vec<usize>,
}

impl Fold {
    fn enter(&mut self, query: &Query) {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.scopes
            .push(ctes.map(|cte| identifier(&cte.alias.name)).collect());
        self.visited.push(0);
    }

    fn leave(&mut self, query: &mut Query) {
        let is_empty = gives_nothing(&query.body);
        if is_empty {
            query.order_by = None;
        }
        for name in self.scopes.pop().unwrap_or_default() {
            self.empty_ctes.remove(&name);
        }
        self.visited.pop();
        // A query's `WITH` tables are the first queries inside it.
        if let Some((names, visited)) = self.scopes.last().zip(self.visited.last_mut()) {
            self.empty_ctes
                .extend(names.get(*visited).filter(|_| is_empty).cloned());
            *visited += 1;
        }
    }

    fn select(&self, select: &mut Select) {
        let has_no_input = select.from.iter().any(|from| self.joins_nothing(from))
            || select.selection.as_ref().is_some_and(never_holds);
        if has_no_input && (is_grouped(select) || !aggregates(select)) {
            empty(select);
        }
    }

    fn joins_nothing(&self, from: &TableWithJoins) -> bool {
        use JoinOperator::{CrossJoin, Inner, Join, Left, LeftOuter};
        from.joins
            .iter()
            .fold(self.is_empty(&from.relation), |so_far, join| {
                match join.join_operator {
                    Join(_) | Inner(_) | CrossJoin(_) => so_far || self.is_empty(&join.relation),
                    Left(_) | LeftOuter(_) => so_far,
                    _ => false,
                }
            })
    }

    fn is_empty(&self, table: &TableFactor) -> bool {
        match table {
            TableFactor::Table {
                name,
                args: Some(args),
                ..
            } => last_name(name) == "unnest" && positional(&args.args).into_iter().all(is_unset),
            TableFactor::UNNEST { array_exprs, .. } => array_exprs.iter().all(is_unset),
            TableFactor::Table { name, .. } => match catalog_table(name) {
                Some(table) => LAYOUTS[table].is_always_empty,
                None => self.empty_ctes.contains(&last_name(name)),
            },
            TableFactor::Derived { subquery, .. } => gives_nothing(&subquery.body),
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => self.joins_nothing(table_with_joins),
            _ => false,
        }
    }
}

fn fold_expr(expr: &mut Expr) {
    match expr {
        Expr::Subquery(query) if gives_nothing(&query.body) => *expr = Expr::value(Value::Null),
        Expr::Subquery(query) => aggregate_lone_row(query),
        Expr::Exists { subquery, negated }
        | Expr::InSubquery {
            subquery, negated, ..
        } if gives_nothing(&subquery.body) => {
            *expr = Expr::value(Value::Boolean(*negated));
        }
        Expr::Function(call) if matches!(&call.args, FunctionArguments::Subquery(query) if gives_nothing(&query.body)) =>
        {
            *expr = template("ARRAY[]::text[]", []);
        }
        Expr::Case {
            operand: None,
            conditions,
            else_result,
            ..
        } => {
            conditions.retain(|when| !never_holds(&when.condition));
            if conditions.is_empty() {
                *expr = else_result
                    .take()
                    .map_or(Expr::value(Value::Null), |result| *result);
            }
        }
        _ => {}
    }
}

fn is_unset(expr: &Expr) -> bool {
    column_name(expr).is_some_and(|name| UNSET.contains(&&*name))
}

fn never_holds(condition: &Expr) -> bool {
    match condition {
        Expr::Nested(inner) => never_holds(inner),
        Expr::IsNotNull(value) => column_name(value).is_some_and(|name| name == "attacl"),
        Expr::BinaryOp { left, op, right } => match op {
            BinaryOperator::And => never_holds(left) || never_holds(right),
            BinaryOperator::Or => never_holds(left) && never_holds(right),
            BinaryOperator::NotEq => is_unset(left) && matches!(&*right.to_string(), "0" | "''"),
            // All types are base types or pseudo-types.
            BinaryOperator::Eq => {
                column_name(left).is_some_and(|name| name == "typtype")
                    && literal_text(right).is_some_and(|kind| kind != "b" && kind != "p")
            }
            _ => false,
        },
        other => is_unset(other),
    }
}

fn is_grouped(select: &Select) -> bool {
    !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
}

fn aggregates(select: &Select) -> bool {
    let mut found = false;
    for_own_expressions(&mut select.projection.clone(), |expr| {
        found |=
            matches!(expr, Expr::Function(call) if AGGREGATES.contains(&&*last_name(&call.name)));
    });
    found
}

/// Leaves `SELECT NULL AS a, NULL AS b WHERE false`. A `*` needs its tables, so that is left alone.
fn empty(select: &mut Select) {
    let null = |item: &SelectItem| {
        let alias = match item {
            SelectItem::ExprWithAlias { alias, .. } => alias.clone(),
            SelectItem::UnnamedExpr(expr) => {
                Ident::with_quote('"', implied_name(expr).unwrap_or_else(|| "?column?".into()))
            }
            _ => return None,
        };
        Some(SelectItem::ExprWithAlias {
            expr: Expr::value(Value::Null),
            alias,
        })
    };
    if let Some(nulls) = select.projection.iter().map(null).collect() {
        select.projection = nulls;
        select.from.clear();
        select.selection = Some(Expr::value(Value::Boolean(false)));
        select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
        (select.having, select.distinct) = (None, None);
    }
}

/// Whether [`empty`] has emptied it.
fn gives_nothing(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => {
            matches!(&select.selection, Some(Expr::Value(it)) if matches!(it.value, Value::Boolean(false)))
                && !aggregates(select)
        }
        SetExpr::Query(query) => gives_nothing(&query.body),
        SetExpr::SetOperation {
            op, left, right, ..
        } => gives_nothing(left) && (*op != SetOperator::Union || gives_nothing(right)),
        _ => false,
    }
}

/// DataFusion takes a correlated subquery only if it aggregates. The largest of one row is that row.
fn aggregate_lone_row(query: &mut Query) {
    if let SetExpr::Select(select) = &mut *query.body
        && !aggregates(select)
        && !is_grouped(select)
        && select.selection.is_some()
        && query.limit_clause.is_none()
        && let [item] = select.projection.as_mut_slice()
        && let Some(value) = selected(item)
    {
        *value = template("max($1)", [value]);
        query.order_by = None;
    }
}
