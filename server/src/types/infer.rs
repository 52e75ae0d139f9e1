//! Finds the types of a statement's parameters, for clients that leave them to the server.

use std::collections::BTreeMap;

use datafusion::sql::parser::Statement as DfStatement;
use datafusion::sql::sqlparser::ast::{self, Expr};
use postgres_types::Type;
use tine_engine::template::{Step, parameter_index, walk};
use tine_engine::{Command, Session, Statement};

use super::{Column, array_of, from_arrow, from_sql, known_or_text, to_arrow};
use crate::error::Result;
use crate::extended::Description;

fn suggest(types: &mut Vec<Type>, index: usize, ty: Type) {
    types.resize(types.len().max(index + 1), Type::UNKNOWN);
    if types[index] == Type::UNKNOWN {
        types[index] = ty;
    }
}

/// The types of all parameters, as far as the client and their casts give them.
pub fn stated(statement: &Statement, declared: &[Type]) -> Vec<Type> {
    let mut types = declared.to_vec();
    let Some(mut tree) = with_parameters(statement) else {
        return types;
    };
    let mut note = |parameter: &Expr, ty: Option<Type>| {
        if let Some(index) = parameter_index(parameter) {
            suggest(&mut types, index, ty.unwrap_or(Type::UNKNOWN));
        }
    };
    walk(&mut tree, |step| match step {
        Step::EnterExpr(Expr::Cast {
            expr, data_type, ..
        }) => note(expr, from_sql(data_type)),
        Step::EnterExpr(other) => note(other, None),
        Step::LeaveQuery(query) => walk(&mut query.limit_clause, |step| {
            if let Step::EnterExpr(count) = step {
                note(count, Some(Type::INT8));
            }
        }),
        _ => {}
    });
    types
}

fn with_parameters(statement: &Statement) -> Option<ast::Statement> {
    statement
        .standard()
        .filter(|_| statement.text.contains('$'))
        .cloned()
}

/// Types the other parameters by what they are compared with.
pub async fn infer(
    session: &mut Session,
    statement: &Statement,
    mut types: Vec<Type>,
) -> Result<Description> {
    if let Some(standard) = with_parameters(statement) {
        for (index, item) in items_of_arrays(session, statement, standard).await {
            suggest(&mut types, index, array_of(&item));
        }
    }
    let known: Vec<_> = types
        .iter()
        .map(|ty| (*ty != Type::UNKNOWN).then(|| to_arrow(ty)))
        .collect();
    let description = session.describe(statement, &known).await?;
    for (index, inferred) in description.parameters.iter().enumerate() {
        suggest(
            &mut types,
            index,
            inferred.as_ref().map_or(Type::UNKNOWN, from_arrow),
        );
    }
    Ok(Description {
        parameters: types.iter().map(known_or_text).collect(),
        columns: description.columns.map(|schema| Column::all_of(&schema)),
    })
}

/// The items of `$1` in `x = ANY($1)` have the type that it would have in `x = $1`.
async fn items_of_arrays(
    session: &mut Session,
    statement: &Statement,
    mut tree: ast::Statement,
) -> BTreeMap<usize, Type> {
    let mut items = BTreeMap::new();
    walk(&mut tree, |step| {
        let Step::LeaveExpr(expr) = step else { return };
        if let Expr::AnyOp {
            left,
            compare_op,
            right,
            ..
        }
        | Expr::AllOp {
            left,
            compare_op,
            right,
        } = expr
            && let Some(index) = parameter_index(right)
        {
            items.insert(index, Type::TEXT);
            *expr = Expr::BinaryOp {
                left: left.clone(),
                op: compare_op.clone(),
                right: right.clone(),
            };
        }
    });
    if items.is_empty() {
        return items;
    }
    let mut compared = statement.clone();
    compared.command = Command::Sql(DfStatement::Statement(Box::new(tree)));
    if let Ok(description) = session.describe(&compared, &[]).await {
        for (&index, item) in &mut items {
            if let Some(Some(inferred)) = description.parameters.get(index) {
                *item = from_arrow(inferred);
            }
        }
    }
    items
}
