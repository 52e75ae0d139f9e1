//! Gives the columns of `JOIN … USING` their meaning.
//!
//! A bare `feed` after `USING (feed)` is the side that is never padded with NULLs, and for a full
//! join whichever side has a row. DataFusion takes any one side, so each use is spelt out here.

use datafusion::sql::sqlparser::ast::{
    ExceptSelectItem, Expr, Ident, JoinConstraint, JoinOperator, OrderBy, Select, SelectItem,
    SelectItemQualifiedWildcardKind, TableFactor, TableWithJoins, WildcardAdditionalOptions,
};
use itertools::Itertools;

use super::identifier;
use super::template::{self, for_own_expressions, last_name, template};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Both,
    Left,
    Right,
    Either,
}

struct Merged {
    name: String,
    /// `None` if it is the column of an earlier relation, and we cannot tell which.
    value: Option<Expr>,
    /// What a bare name then means, if that is known all the same.
    equal: Option<Expr>,
    /// Whether the value is no longer the leftmost column of the name.
    has_moved: bool,
}

/// The relations of a `FROM`, each with the columns that it has given up to merged ones.
type Relations = Vec<(Option<Ident>, Vec<Ident>)>;

pub(super) fn merge_columns(select: &mut Select, order: Option<&mut OrderBy>) -> Result<()> {
    let mut joins = select.from.iter_mut().flat_map(|from| &mut from.joins);
    let by_name = |(_, constraint): (Kept, &mut JoinConstraint)| {
        matches!(
            constraint,
            JoinConstraint::Using(_) | JoinConstraint::Natural
        )
    };
    if !joins.any(|join| parts(&mut join.join_operator).is_some_and(by_name)) {
        return Ok(());
    }
    let (mut merged, mut relations) = (Vec::new(), Vec::new());
    for from in &mut select.from {
        merged.append(&mut follow_joins(from, &mut relations)?);
    }
    if merged.is_empty() {
        return Ok(());
    }
    let mut projection = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) if options.to_string().is_empty() => {
                projection.extend(all_columns(&merged, &relations)?);
            }
            SelectItem::UnnamedExpr(Expr::Identifier(alias))
                if merged.iter().any(|it| it.name == identifier(&alias)) =>
            {
                let expr = Expr::Identifier(alias.clone());
                projection.push(SelectItem::ExprWithAlias { expr, alias });
            }
            other => projection.push(other),
        }
    }
    select.projection = projection;
    let spell = |expr: &mut Expr| spell_out(expr, &merged);
    for_own_expressions(&mut select.projection, spell);
    for_own_expressions(&mut select.selection, spell);
    for_own_expressions(&mut select.group_by, spell);
    for_own_expressions(&mut select.having, spell);
    for_own_expressions(&mut select.named_window, spell);
    for_own_expressions(&mut select.distinct, spell);
    // In `ORDER BY`, the name of an output comes first.
    merged.retain(|it| {
        !select.projection.iter().any(
            |item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if identifier(alias) == it.name),
        )
    });
    if let Some(order) = order {
        for_own_expressions(order, |expr| spell_out(expr, &merged));
    }
    Ok(())
}

fn spell_out(expr: &mut Expr, merged: &[Merged]) {
    if let Expr::Identifier(name) = expr
        && let Some(found) = merged.iter().find(|it| it.name == identifier(name))
        && let Some(value) = found.value.as_ref().or(found.equal.as_ref())
    {
        *expr = value.clone();
    }
}

fn parts(join: &mut JoinOperator) -> Option<(Kept, &mut JoinConstraint)> {
    Some(match join {
        JoinOperator::Join(on) | JoinOperator::Inner(on) => (Kept::Both, on),
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (Kept::Left, on),
        JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (Kept::Right, on),
        JoinOperator::FullOuter(on) => (Kept::Either, on),
        _ => return None,
    })
}

fn spell_with_on() -> Error {
    Error::new(
        ErrorKind::Unsupported,
        "this join's shared columns cannot be merged",
    )
    .with_help("write its condition with ON, and name the columns to select")
}

/// Gives a relation that has no name one.
fn name_of(table: &mut TableFactor, number: usize) -> Option<Ident> {
    let alias = match table {
        TableFactor::Table {
            name,
            args: None,
            alias: None,
            ..
        } => {
            return name.0.last()?.as_ident().cloned();
        }
        TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } => alias,
        TableFactor::NestedJoin { alias, .. } | TableFactor::UNNEST { alias, .. } => {
            return Some(alias.as_ref()?.name.clone());
        }
        _ => return None,
    };
    let name = Ident::with_quote('"', format!("relation {number}"));
    let alias = alias.get_or_insert(template::alias(name));
    Some(alias.name.clone())
}

fn follow_joins(from: &mut TableWithJoins, relations: &mut Relations) -> Result<Vec<Merged>> {
    let first = relations.len();
    relations.push((name_of(&mut from.relation, first), Vec::new()));
    let mut merged: Vec<Merged> = Vec::new();
    for join in &mut from.joins {
        let own = relations.len();
        relations.push((name_of(&mut join.relation, own), Vec::new()));
        let Some((kept, constraint)) = parts(&mut join.join_operator) else {
            continue;
        };
        let names = match constraint {
            JoinConstraint::Using(names) => names.iter().map(last_name).collect_vec(),
            JoinConstraint::Natural if kept != Kept::Both => return Err(spell_with_on()),
            other => {
                for_own_expressions(other, |expr| spell_out(expr, &merged));
                continue;
            }
        };
        let (mut joined, mut conditions, mut needs_on) = (Vec::new(), Vec::new(), false);
        for name in names {
            let column = Ident::with_quote('"', &name);
            let mut take = |relation: usize| {
                let (table, given_up) = &mut relations[relation];
                given_up.push(column.clone());
                Some(Expr::CompoundIdentifier(vec![
                    table.clone()?,
                    column.clone(),
                ]))
            };
            let earlier = merged.extract_if(.., |it| it.name == name).next();
            let has_moved = earlier.as_ref().is_some_and(|it| it.has_moved);
            let left = match earlier {
                Some(earlier) => earlier.value,
                None if own == first + 1 => take(first),
                None => None,
            };
            let right = take(own).ok_or_else(spell_with_on)?;
            let bare = Expr::Identifier(column);
            conditions.push(template(
                "$1 = $2",
                [left.as_ref().unwrap_or(&bare), &right],
            ));
            needs_on |= has_moved;
            let equal = (kept == Kept::Both).then(|| right.clone());
            let value = match (kept, left) {
                (Kept::Both | Kept::Left, left) => left,
                (Kept::Right, Some(_)) => Some(right),
                (Kept::Either, Some(left)) => Some(template("coalesce($1, $2)", [&left, &right])),
                (_, None) => return Err(spell_with_on()),
            };
            let has_moved = has_moved || matches!(kept, Kept::Right | Kept::Either);
            joined.push(Merged {
                name,
                value,
                equal,
                has_moved,
            });
        }
        let all = conditions
            .into_iter()
            .reduce(|a, b| template("$1 AND $2", [&a, &b]));
        if let Some(all) = all.filter(|_| needs_on) {
            *constraint = JoinConstraint::On(all);
        }
        merged.splice(0..0, joined);
    }
    Ok(merged)
}

/// What `*` stands for: the merged columns, then the others.
fn all_columns(merged: &[Merged], relations: &Relations) -> Result<Vec<SelectItem>> {
    let shared = merged.iter().filter_map(|it| {
        let (expr, alias) = (it.value.clone()?, Ident::with_quote('"', &it.name));
        Some(Ok(SelectItem::ExprWithAlias { expr, alias }))
    });
    let others = relations.iter().map(|(name, given_up)| {
        let options = WildcardAdditionalOptions {
            opt_except: given_up
                .split_first()
                .map(|(first, rest)| ExceptSelectItem {
                    first_element: first.clone(),
                    additional_elements: rest.to_vec(),
                }),
            ..Default::default()
        };
        let name = vec![name.clone().ok_or_else(spell_with_on)?].into();
        Ok(SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(name),
            options,
        ))
    });
    shared.chain(others).collect()
}
