//! Functions written in SQL: kept as their `CREATE FUNCTION`, and expanded at each call.

mod body;
mod expand;
pub(crate) mod packs;
mod typed_events;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, Query, Value};
use itertools::Itertools;
use tine_store::{Change, Snapshot};

use crate::catalog::Catalog;
use crate::catalog::dependencies::Object;
use crate::planning::Planning;
use crate::sql::template::{select, select_all};
use crate::sql::{Function, IfExists, parse_query};
use crate::{Command, Error, ErrorKind, FunctionDoc, Result, parse};

pub(crate) use expand::expand_calls;

impl Function {
    /// Reads what the store keeps.
    pub(crate) fn parse(sql: &str) -> Result<Arc<Self>> {
        match parse(sql)?.pop().map(|statement| statement.command) {
            Some(Command::CreateFunction { function, .. }) => Ok(function),
            _ => Err(Error::new(
                ErrorKind::Damaged,
                "a stored function is no function",
            )),
        }
    }

    /// As `\df` shows them.
    pub(crate) fn arguments(&self) -> String {
        let mut arguments = self.parameters.iter().map(|parameter| {
            let data_type = parameter.data_type.as_ref().map(ToString::to_string);
            let data_type = data_type.map_or("table".into(), |name| name.to_lowercase());
            let default = parameter
                .default
                .iter()
                .map(|value| format!(" DEFAULT {value}"));
            format!("{} {data_type}{}", parameter.name, default.format(""))
        });
        arguments.join(", ")
    }

    pub(crate) fn doc(&self) -> FunctionDoc {
        let comment = self
            .body
            .trim_start()
            .lines()
            .map_while(|line| line.trim().strip_prefix("--"));
        FunctionDoc {
            name: self.name.clone(),
            arguments: self.arguments(),
            description: comment.map(str::trim).join(" "),
            sql: self.body.clone(),
            definition: self.sql.clone(),
        }
    }

    /// Refuses what is wrong whatever the store holds.
    pub(crate) fn check(&self) -> Result<()> {
        let filters = tine_udfs::catalog().iter().map(|filter| filter.name);
        let others = [
            "figure",
            "typed_events",
            "generate_series",
            "range",
            "unnest",
        ];
        if filters.chain(others).contains(&self.name.as_str()) {
            let message = format!("\"{}\" is a built-in function", self.name);
            return Err(
                Error::new(ErrorKind::AlreadyExists, message).with_help("choose another name")
            );
        }
        parse_query(&self.body)
            .map(drop)
            .map_err(|error| self.blame(error))
    }

    fn blame(&self, error: Error) -> Error {
        error.within(format_args!("function \"{}\"", self.name))
    }

    /// A call with NULL for each value, and a stand-in for each table.
    pub(crate) fn trial_call(&self) -> Box<Query> {
        let arguments = self
            .parameters
            .iter()
            .map(|parameter| match parameter.data_type {
                Some(_) => parameter
                    .default
                    .clone()
                    .unwrap_or(Expr::value(Value::Null)),
                None => Expr::Subquery(select(Expr::value(Value::Null))),
            });
        let arguments = arguments.map(|value| FunctionArg::Unnamed(value.into()));
        select_all(body::quoted(&self.name).into(), Some(arguments.collect()))
    }
}

impl Catalog {
    /// The session's function of that name, else the store's, else a pack's.
    pub fn function(&self, name: &str) -> Result<Option<Arc<Function>>> {
        if let Some(function) = self.temporary_functions.lock().get(name) {
            return Ok(Some(Arc::clone(function)));
        }
        match self.reading.snapshot().functions.get(name) {
            Some(stored) => Function::parse(&stored.sql).map(Some),
            None => Ok(self.packs.function(name)),
        }
    }

    pub fn function_names(&self) -> Vec<String> {
        let mut names = self.packs.function_names();
        names.extend(self.reading.snapshot().functions.keys().cloned());
        names.extend(self.temporary_functions.lock().keys().cloned());
        names.into_iter().sorted().dedup().collect()
    }
}

/// Has the session know a function until this is dropped, even by a cancelled statement.
struct Trial<'a>(&'a Catalog, BTreeMap<String, Arc<Function>>);

impl<'a> Trial<'a> {
    fn begin(catalog: &'a Catalog, function: &Arc<Function>) -> Self {
        let mut functions = catalog.temporary_functions.lock();
        let before = functions.clone();
        functions.insert(function.name.clone(), Arc::clone(function));
        Self(catalog, before)
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        *self.0.temporary_functions.lock() = std::mem::take(&mut self.1);
    }
}

impl Planning {
    pub async fn create_function(
        &self,
        function: &Arc<Function>,
        temporary: bool,
        if_exists: IfExists,
    ) -> Result<()> {
        let name = &function.name;
        function.check()?;
        self.try_out(function, temporary).await?;
        if temporary {
            let mut functions = self.catalog.temporary_functions.lock();
            if if_exists.should_write(functions.contains_key(name), "FUNCTION", name)? {
                functions.insert(name.clone(), Arc::clone(function));
            }
            return Ok(());
        }
        let stored = Arc::new(tine_store::Function {
            name: name.clone(),
            sql: function.sql.clone(),
        });
        let put = |snapshot: &Snapshot| {
            let write =
                if_exists.should_write(snapshot.functions.contains_key(name), "FUNCTION", name)?;
            Ok(Vec::from_iter(
                write.then(|| Change::PutFunction(Arc::clone(&stored))),
            ))
        };
        self.catalog.reading.store.commit(put).await
    }

    /// Finds the mistakes that do not depend on the arguments.
    async fn try_out(&self, function: &Arc<Function>, temporary: bool) -> Result<()> {
        use ErrorKind::{
            AmbiguousColumn, UndefinedColumn, UndefinedFunction, UndefinedTable, Ungrouped,
        };
        let _trial = Trial::begin(&self.catalog, function);
        let mut uses = self.uses(function.trial_call())?;
        uses.remove(&Object::Function(function.name.clone()));
        if !temporary {
            self.refuse_temporaries("function", &uses)?;
        }
        let takes_table = function.parameters.iter().any(|p| p.data_type.is_none());
        match self.plan_query(function.trial_call()).await {
            Err(error) => match error.kind {
                UndefinedColumn | AmbiguousColumn | Ungrouped if takes_table => Ok(()),
                UndefinedColumn
                | AmbiguousColumn
                | Ungrouped
                | UndefinedTable
                | UndefinedFunction
                | ErrorKind::Unsupported => Err(function.blame(error)),
                _ => Ok(()),
            },
            Ok(_) => Ok(()),
        }
    }
}
