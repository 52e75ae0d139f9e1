//! Walks and builds parse trees.
//!
//! The parser's own walk is compiled anew for each type of visitor, at about a megabyte each.
//! Every pass goes through the one visitor here, so that it is compiled once.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArguments, Ident, ObjectName, Query, Select, SetExpr,
    TableAlias, TableAliasColumnDef, TableFactor, TableFunctionArgs, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;

/// What is put into a node on entering it is walked next. What is put in on leaving is not.
pub enum Step<'a> {
    EnterQuery(&'a mut Query),
    LeaveQuery(&'a mut Query),
    EnterSelect(&'a mut Select),
    LeaveSelect(&'a mut Select),
    EnterTable(&'a mut TableFactor),
    LeaveTable(&'a mut TableFactor),
    EnterExpr(&'a mut Expr),
    LeaveExpr(&'a mut Expr),
}

pub fn walk(tree: &mut dyn Tree, mut visit: impl FnMut(Step)) {
    let _ = tree.accept(&mut Visitor(&mut |step| {
        visit(step);
        ControlFlow::Continue(())
    }));
}

/// Stops at the first error.
pub fn try_walk<E>(
    tree: &mut dyn Tree,
    mut visit: impl FnMut(Step) -> Result<(), E>,
) -> Result<(), E> {
    let mut outcome = Ok(());
    let _ = tree.accept(&mut Visitor(&mut |step| {
        outcome = visit(step);
        match outcome {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    }));
    outcome
}

pub struct Visitor<'a>(&'a mut dyn FnMut(Step) -> ControlFlow<()>);

macro_rules! steps {
    ($($method:ident($node:ty) => $step:ident,)*) => {$(
        fn $method(&mut self, node: &mut $node) -> ControlFlow<()> {
            (self.0)(Step::$step(node))
        }
    )*};
}

impl VisitorMut for Visitor<'_> {
    type Break = ();

    steps! {
        pre_visit_query(Query) => EnterQuery,
        post_visit_query(Query) => LeaveQuery,
        pre_visit_select(Select) => EnterSelect,
        post_visit_select(Select) => LeaveSelect,
        pre_visit_table_factor(TableFactor) => EnterTable,
        post_visit_table_factor(TableFactor) => LeaveTable,
        pre_visit_expr(Expr) => EnterExpr,
        post_visit_expr(Expr) => LeaveExpr,
    }
}

/// Where a walk can start.
pub trait Tree {
    fn accept(&mut self, visitor: &mut Visitor) -> ControlFlow<()>;
}

/// One impl over all types would be compiled in each crate that uses it.
macro_rules! trees {
    ($($tree:ty,)*) => {$(
        impl Tree for $tree {
            #[inline(never)]
            fn accept(&mut self, visitor: &mut Visitor) -> ControlFlow<()> {
                self.visit(visitor)
            }
        }
    )*};
}

trees! {
    ast::Statement,
    Query,
    Box<Query>,
    Expr,
    Option<Expr>,
    Vec<ast::SelectItem>,
    Vec<ast::NamedWindowDefinition>,
    Option<ast::Distinct>,
    Option<ast::LimitClause>,
    ast::FunctionArgExpr,
    ast::GroupByExpr,
    ast::JoinConstraint,
    ast::OrderBy,
    ast::Values,
}

pub fn alias(name: Ident) -> TableAlias {
    TableAlias {
        explicit: true,
        name,
        columns: Vec::new(),
        at: None,
    }
}

pub fn alias_column(name: Ident) -> TableAliasColumnDef {
    TableAliasColumnDef {
        name,
        data_type: None,
    }
}

/// A subquery in a `FROM`.
pub fn derived(subquery: Box<Query>, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived {
        lateral: false,
        subquery,
        alias,
        sample: None,
    }
}

/// `SELECT * FROM table`, or `SELECT * FROM table(arguments)`.
pub fn select_all(table: ObjectName, arguments: Option<Vec<FunctionArg>>) -> Box<Query> {
    let mut query = Parser::new(&PostgreSqlDialect {})
        .try_with_sql("SELECT * FROM t")
        .and_then(|mut parser| parser.parse_query())
        .expect("the template is valid SQL");
    if let SetExpr::Select(select) = &mut *query.body
        && let TableFactor::Table { name, args, .. } = &mut select.from[0].relation
    {
        *name = table;
        *args = arguments.map(|args| TableFunctionArgs {
            args,
            settings: None,
        });
    }
    query
}

/// Makes a subquery of a table's name or a call.
pub fn wrap_in_subquery(table: &mut Expr) {
    let subquery = match table {
        Expr::Nested(inner) => {
            wrap_in_subquery(inner);
            *table = (**inner).clone();
            return;
        }
        Expr::Identifier(name) => select_all(name.clone().into(), None),
        Expr::CompoundIdentifier(parts) => select_all(parts.clone().into(), None),
        Expr::Function(ast::Function {
            name,
            args: FunctionArguments::List(list),
            ..
        }) => select_all(name.clone(), Some(std::mem::take(&mut list.args))),
        _ => return,
    };
    *table = Expr::Subquery(subquery);
}
