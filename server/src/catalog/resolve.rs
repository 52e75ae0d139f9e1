//! Finds the catalog's names in a statement, and points them at our tables and functions.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Ident, ObjectName, Query, TableAlias, TableAliasColumnDef, TableFactor,
    Visitor, VisitorMut,
};
use itertools::Itertools;
use tine_engine::identifier;
use tine_engine::template::{
    arguments, last_name, literal_text, parameter_index, positional, template, text_literal,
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
    pub fn other_tables(&self) -> bool {
        !self.other_names.is_subset(&self.ctes)
    }
}

impl Visitor for Uses {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.ctes
            .extend(ctes.map(|cte| identifier(&cte.alias.name)));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Infallible> {
        match table {
            TableFactor::Table { name, .. } if catalog_table(name).is_some() => self.tables = true,
            TableFactor::Table {
                name, args: None, ..
            } => drop(self.other_names.insert(last_name(name))),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        self.functions |= match expr {
            Expr::Function(call) => may_be_ours(&last_name(&call.name)),
            Expr::Identifier(name) => is_bare_call(name),
            Expr::Cast { data_type, .. } => type_name(data_type).starts_with("reg"),
            _ => false,
        };
        ControlFlow::Continue(())
    }
}

pub struct Resolve;

impl VisitorMut for Resolve {
    type Break = Infallible;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Infallible> {
        let TableFactor::Table {
            name, alias, args, ..
        } = table
        else {
            return ControlFlow::Continue(());
        };
        if let Some(found) = catalog_table(name) {
            alias.get_or_insert_with(|| TableAlias {
                explicit: true,
                name: Ident::new(last_name(name)),
                columns: Vec::new(),
                at: None,
            });
            *name = vec![Ident::new("pg_catalog"), Ident::with_quote('"', found)].into();
            *args = None;
        } else if let (Some(args), Some(alias), "string_to_array") =
            (args, alias, &*last_name(name))
            && let &[text, between] = &*positional(&args.args)
            && let Expr::Subquery(subquery) =
                template("(SELECT string_to_array($1, $2))", [text, between])
        {
            // A function that gives one value is a table of one row.
            let mut alias = alias.clone();
            alias.columns = vec![TableAliasColumnDef {
                name: alias.name.clone(),
                data_type: None,
            }];
            *table = TableFactor::Derived {
                lateral: false,
                subquery,
                alias: Some(alias),
                sample: None,
            };
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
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
        ControlFlow::Continue(())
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
        ("oid", _) => match value {
            Expr::Function(call) if last_name(&call.name) == "pg_regclass_name" => {
                return arguments(call).first().copied().cloned();
            }
            _ => return None,
        },
        _ => return None,
    };
    Some(template(sql, [value]))
}
