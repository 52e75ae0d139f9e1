//! Replaces each call of a SQL function by its body, with the arguments' parse trees in place of
//! the parameters. The optimizer then sees one query, so a call skips blocks as plain SQL does.

use std::collections::{BTreeSet, HashMap};

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, Query, TableFactor,
};
use tine_udfs::Budget;
use tine_udfs::tree::wrap_in_subquery;

use super::body::{self, Argument, quoted};
use crate::catalog::Catalog;
use crate::sql::template::{self, Step, Tree, for_own_expressions, literal_text, try_walk};
use crate::sql::{Function, bare_name, identifier, parse_query};
use crate::{Error, ErrorKind, Result, figure};

const MOST_NESTED: usize = 32;

#[derive(Default)]
pub(crate) struct Called {
    /// Directly or not.
    pub functions: BTreeSet<String>,
    /// The literals that a pack's functions were given as `feed`.
    pub feeds: BTreeSet<String>,
}

pub(crate) fn expand_calls(catalog: &Catalog, statement: &mut ast::Statement) -> Result<Called> {
    let mut expander = Expander {
        catalog,
        within: Vec::new(),
        called: Called::default(),
        calls: 0,
        budget: Budget::default(),
    };
    expander.expand(statement)?;
    Ok(expander.called)
}

struct Expander<'a> {
    catalog: &'a Catalog,
    /// The functions whose bodies are being expanded, outermost first.
    within: Vec<Arc<Function>>,
    called: Called,
    calls: usize,
    budget: Budget,
}

impl Expander<'_> {
    /// First makes a subquery of every table argument, so that all names of tables stand in a `FROM`.
    fn expand(&mut self, tree: &mut dyn Tree) -> Result<()> {
        try_walk(tree, |step| match step {
            Step::EnterTable(table) => self.wrap_tables(table),
            Step::LeaveTable(table) => self.replace_call(table),
            _ => Ok(()),
        })
    }

    /// A pack's functions call one another, whatever else has their names.
    fn find(&self, table: &TableFactor) -> Result<Option<Arc<Function>>> {
        let TableFactor::Table {
            name,
            args: Some(_),
            ..
        } = table
        else {
            return Ok(None);
        };
        let Ok(name) = bare_name(name) else {
            return Ok(None);
        };
        let packs = &self.catalog.packs;
        let in_pack = self.within.last().is_some_and(|caller| packs.holds(caller));
        match packs.function(&name).filter(|_| in_pack) {
            Some(function) => Ok(Some(function)),
            None => self.catalog.function(&name),
        }
    }

    fn wrap_tables(&self, table: &mut TableFactor) -> Result<()> {
        tine_udfs::prepare_call(table);
        figure::expand_query(table)?;
        if let Some(function) = self.find(table)? {
            for (parameter, value) in function.parameters.iter().zip(given(&function, table)?) {
                if let (None, Some(value)) = (&parameter.data_type, value) {
                    wrap_in_subquery(value);
                }
            }
        }
        Ok(())
    }

    fn replace_call(&mut self, table: &mut TableFactor) -> Result<()> {
        let Some(function) = self.find(table)? else {
            return Ok(());
        };
        if self.within.iter().any(|outer| outer.sql == function.sql) {
            return Err(function.blame(Error::new(ErrorKind::InvalidQuery, "it calls itself")));
        } else if self.within.len() >= MOST_NESTED {
            let message = format!("functions nest more than {MOST_NESTED} deep");
            return Err(Error::too_complex(message));
        }
        self.called.functions.insert(function.name.clone());
        let mut arguments = HashMap::new();
        for (parameter, value) in function.parameters.iter().zip(given(&function, table)?) {
            let name = &parameter.name;
            let mut value = match (value, &parameter.default) {
                (Some(value), _) => value.clone(),
                (None, Some(default)) => {
                    self.default(&function, default, parameter.data_type.is_none())?
                }
                (None, None) => {
                    return Err(misuse(&function, format!("needs the argument \"{name}\"")));
                }
            };
            let argument = match (&parameter.data_type, &value) {
                (None, Expr::Subquery(query)) => Argument::Table(query.clone()),
                (None, _) => {
                    return Err(misuse(
                        &function,
                        format!("needs a table or a subquery as \"{name}\""),
                    ));
                }
                (Some(data_type), _) => {
                    refuse_columns(&function, &mut value)?;
                    if name == "feed" && self.catalog.packs.holds(&function) {
                        self.called.feeds.extend(literal_text(&value));
                    }
                    Argument::Value(Box::new(template::cast(value, data_type)))
                }
            };
            arguments.insert(name.as_str(), argument);
        }

        let mut query = parse_query(&function.body).map_err(|error| function.blame(error))?;
        body::forget_places(&mut query);
        body::mark_parameters(&function, &mut query).map_err(|error| function.blame(error))?;
        self.instantiate(&function, &mut query, arguments)?;
        self.budget.spend(&mut query)?;
        if let TableFactor::Table {
            alias,
            with_ordinality: false,
            sample: None,
            ..
        } = table
        {
            let alias = alias
                .take()
                .unwrap_or_else(|| template::alias(quoted(&function.name)));
            *table = body::keeping_order(body::with_declared_columns(&function, query), alias);
            return Ok(());
        }
        Err(misuse(
            &function,
            "takes neither WITH ORDINALITY nor TABLESAMPLE".into(),
        ))
    }

    /// Expands the calls in a query of the function's own, and puts the arguments in.
    fn instantiate(
        &mut self,
        function: &Arc<Function>,
        query: &mut Query,
        arguments: HashMap<&str, Argument>,
    ) -> Result<()> {
        self.within.push(Arc::clone(function));
        self.expand(query)?;
        self.within.pop();
        self.calls += 1;
        body::bind(function, query, arguments, self.calls, &mut self.budget)
    }

    /// A default belongs to the function, so the caller's `WITH` names do not reach it.
    fn default(
        &mut self,
        function: &Arc<Function>,
        default: &Expr,
        is_table: bool,
    ) -> Result<Expr> {
        let mut value = default.clone();
        if is_table {
            wrap_in_subquery(&mut value);
        }
        if let Expr::Subquery(query) = &mut value {
            body::forget_places(query);
            self.instantiate(function, query, HashMap::new())?;
        }
        Ok(value)
    }
}

/// Inside the body, a column of the caller's would be taken for one of the body's own.
fn refuse_columns(function: &Function, value: &mut Expr) -> Result<()> {
    let mut column = None;
    for_own_expressions(value, |expr| {
        if matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) {
            column = Some(expr.to_string());
        }
    });
    column.map_or(Ok(()), |column| {
        let message = format!(
            "{} cannot take the column {column} as an argument",
            function.name
        );
        Err(Error::new(ErrorKind::InvalidQuery, message)
            .with_help("give a constant, with text in single quotes, or a subquery"))
    })
}

fn misuse(function: &Function, what: String) -> Error {
    let name = &function.name;
    Error::new(ErrorKind::InvalidQuery, format!("{name} {what}"))
        .with_help(format!("call it as {name}({})", function.arguments()))
}

/// What the call gives for each parameter, by position or by name.
fn given<'a>(function: &Function, call: &'a mut TableFactor) -> Result<Vec<Option<&'a mut Expr>>> {
    let mut values: Vec<_> = function.parameters.iter().map(|_| None).collect();
    let TableFactor::Table {
        args: Some(call), ..
    } = call
    else {
        return Ok(values);
    };
    for (position, argument) in call.args.iter_mut().enumerate() {
        let (index, value) = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (position, value),
            FunctionArg::Named {
                name,
                arg: FunctionArgExpr::Expr(value),
                ..
            } => {
                let name = identifier(name);
                let index = function.parameters.iter().position(|p| p.name == name);
                (
                    index.ok_or_else(|| misuse(function, format!("has no argument \"{name}\"")))?,
                    value,
                )
            }
            other => {
                return Err(misuse(
                    function,
                    format!("cannot take {other} as an argument"),
                ));
            }
        };
        let slot = values
            .get_mut(index)
            .ok_or_else(|| misuse(function, "has too many arguments".into()))?;
        if slot.replace(value).is_some() {
            return Err(misuse(
                function,
                format!("is given \"{}\" twice", function.parameters[index].name),
            ));
        }
    }
    Ok(values)
}
