//! Finds the catalog's names in a statement, and points them at our tables and functions.

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::ast::{DataType, Expr, Ident, ObjectName, TableFactor};
use itertools::Itertools;
use tine_engine::identifier;
use tine_engine::template::{
    self, Step, Tree, alias_column, arguments, derived, last_name, literal_text, parameter_index,
    positional, template, text_literal, walk,
};

use super::functions::may_be_ours;
use super::layout::LAYOUTS;

/// The table's name in [`LAYOUTS`].
pub fn catalog_table(name: &ObjectName) -> Option<&'static str> {
    let parts = name
        .0
        .iter()
        .filter_map(|part| part.as_ident().map(identifier));
    let name = parts
        .skip_while(|part| part == "tine" || part == "pg_catalog")
        .join(".");
    LAYOUTS.get_key_value(&*name).map(|(name, _)| *name)
}

fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Custom(name, _) => last_name(name),
        DataType::Regclass => "regclass".into(),
        _ => String::new(),
    }
}

/// `current_schema` and `current_role` are called without brackets.
fn is_bare_call(name: &Ident) -> bool {
    name.quote_style.is_none() && matches!(&*identifier(name), "current_schema" | "current_role")
}

#[derive(Default)]
pub struct Uses {
    pub functions: bool,
    pub tables: bool,
    other_names: BTreeSet<String>,
    ctes: BTreeSet<String>,
}

impl Uses {
    pub fn of(tree: &mut dyn Tree) -> Self {
        let mut uses = Self::default();
        walk(tree, |step| match step {
            Step::EnterQuery(query) => {
                let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
                uses.ctes
                    .extend(ctes.map(|cte| identifier(&cte.alias.name)));
            }
            Step::EnterTable(TableFactor::Table { name, args, .. }) => {
                if catalog_table(name).is_some() {
                    uses.tables = true;
                } else if args.is_none() {
                    uses.other_names.insert(last_name(name));
                }
            }
            Step::EnterExpr(expr) => {
                uses.functions |= match expr {
                    Expr::Function(call) => may_be_ours(&last_name(&call.name)),
                    Expr::Identifier(name) => is_bare_call(name),
                    Expr::Cast { data_type, .. } => type_name(data_type).starts_with("reg"),
                    _ => false,
                }
            }
            _ => {}
        });
        uses
    }

    pub fn other_tables(&self) -> bool {
        !self.other_names.is_subset(&self.ctes)
    }
}

pub fn resolve(tree: &mut dyn Tree) {
    walk(tree, |step| match step {
        Step::EnterTable(table) => resolve_table(table),
        Step::LeaveExpr(expr) => resolve_expr(expr),
        _ => {}
    });
}

fn resolve_table(table: &mut TableFactor) {
    let TableFactor::Table {
        name, alias, args, ..
    } = table
    else {
        return;
    };
    if let Some(found) = catalog_table(name) {
        alias.get_or_insert_with(|| template::alias(Ident::new(last_name(name))));
        *name = vec![Ident::new("pg_catalog"), Ident::with_quote('"', found)].into();
        *args = None;
    } else if let (Some(args), Some(alias), "string_to_array") = (args, alias, &*last_name(name))
        && let &[text, between] = &*positional(&args.args)
        && let Expr::Subquery(subquery) =
            template("(SELECT string_to_array($1, $2))", [text, between])
    {
        // A function that gives one value is a table of one row.
        let mut alias = alias.clone();
        alias.columns = vec![alias_column(alias.name.clone())];
        *table = derived(subquery, Some(alias));
    }
}

fn resolve_expr(expr: &mut Expr) {
    match expr {
        Expr::CompoundIdentifier(parts) if parts.len() == 3 => {
            if matches!(&*identifier(&parts[0]), "pg_catalog" | "information_schema") {
                parts.remove(0);
            }
        }
        Expr::Identifier(name) if is_bare_call(name) => {
            *expr = match &*identifier(name) {
                "current_role" => template("current_user", []),
                _ => template("current_schema()", []),
            };
        }
        Expr::Cast {
            expr: value,
            data_type,
            ..
        } => {
            if let Some(lookup) = cast_as_lookup(value, &type_name(data_type)) {
                *expr = lookup;
            }
        }
        // These columns hold the names of functions, and 0 is no function.
        Expr::BinaryOp { left, right, .. }
            if matches!(&**left, Expr::Identifier(name) if matches!(&*identifier(name), "typreceive" | "typsend"))
                && right.to_string() == "0" =>
        {
            **right = text_literal("-");
        }
        Expr::Function(call) if last_name(&call.name) == "pg_typeof" => {
            if let &[value] = &*arguments(call) {
                *expr = template("pg_type_name(arrow_typeof($1))", [value]);
            }
        }
        _ => {}
    }
}

/// A cast such as `::regclass` turns a name into its number, and a number into its name.
fn cast_as_lookup(value: &Expr, to: &str) -> Option<Expr> {
    let is_name = match value {
        Expr::Function(_) | Expr::BinaryOp { .. } | Expr::Nested(_) => true,
        Expr::Cast { data_type, .. } => type_name(data_type) != "oid",
        other => literal_text(other).is_some() || parameter_index(other).is_some(),
    };
    let sql = match (to, is_name) {
        ("regclass", true) => "pg_regclass_oid($1)",
        ("regclass", false) => "pg_regclass_name($1)",
        ("regtype", true) => "to_regtype($1)",
        ("regtype", false) => "format_type($1)",
        ("regnamespace", true) => "to_regnamespace($1)",
        ("regnamespace", false) => "pg_regnamespace_name($1)",
        ("regproc", _) => "pg_regproc_name($1)",
        ("regprocedure", true) => "pg_regproc_name(split_part($1, '(', 1))",
        ("oid", _) => match value {
            Expr::Function(call) if last_name(&call.name) == "pg_regclass_name" => {
                return arguments(call).first().copied().cloned();
            }
            Expr::Function(call) if last_name(&call.name) == "pg_regproc_name" => {
                "pg_regproc_oid($1)"
            }
            _ => return None,
        },
        _ => return None,
    };
    Some(template(sql, [value]))
}
