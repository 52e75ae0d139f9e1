//! Remedies for a name that planning did not find, from the names that the session has.

use datafusion::catalog::SchemaProvider;
use tine_udfs::FilterKind;

use super::perfetto::with_equivalent;
use super::{Error, ErrorKind};
use crate::planning::Planning;

impl Planning {
    pub fn with_hint(&self, error: Error) -> Error {
        let named = |before: &str, after: &str| {
            let rest = error.message.strip_prefix(before)?;
            Some(rest.split_once(after)?.0)
        };
        let hinted = if let Some(name) = named("table 'tine.public.", "' not found") {
            self.no_table(name)
        } else if let Some(name) = named("table function '", "' not found") {
            self.no_table_function(name)
        } else if let Some(name) = named("Invalid function '", "'.") {
            self.no_function(name)
        } else {
            return with_equivalent(error);
        };
        with_equivalent(Error {
            position: error.position,
            ..hinted
        })
    }

    fn no_table(&self, name: &str) -> Error {
        let tables = self.catalog.table_names();
        let known = tables.iter().map(String::as_str);
        let error = Error::unknown(ErrorKind::UndefinedTable, "table", name, known);
        match self.catalog.reading.snapshot().feeds.contains_key(name) {
            true => error.with_help(format!(
                "that is a feed: select FROM intervals, samples or events WHERE feed = '{name}'"
            )),
            false => error,
        }
    }

    fn table_functions(&self) -> Vec<String> {
        let filters = tine_udfs::catalog().iter();
        let filters = filters.filter(|filter| filter.kind == FilterKind::Table);
        let mut names = self.catalog.function_names();
        names.extend(filters.map(|filter| filter.name.to_owned()));
        names
    }

    fn no_table_function(&self, name: &str) -> Error {
        let known = self.table_functions();
        if name == "unnest" || known.iter().any(|known| known == name) {
            let message = format!("{name} cannot be called with LATERAL");
            let help = match name {
                "unnest" => "call it in the select list",
                _ => "give it a table of all the rows, or call it once for each",
            };
            return Error::new(ErrorKind::Unsupported, message).with_help(help);
        }
        let known = known.iter().map(String::as_str);
        (self.needs_window(name)).unwrap_or_else(|| {
            Error::unknown(ErrorKind::UndefinedFunction, "table function", name, known)
        })
    }

    fn no_function(&self, name: &str) -> Error {
        if self.table_functions().iter().any(|known| known == name) {
            return Error::new(
                ErrorKind::UndefinedFunction,
                format!("{name} gives a table"),
            )
            .with_help(format!("write SELECT * FROM {name}(…)"));
        }
        let known = (self.state.scalar_functions().keys())
            .chain(self.state.aggregate_functions().keys())
            .chain(self.state.window_functions().keys())
            .map(String::as_str);
        (self.needs_window(name)).unwrap_or_else(|| {
            Error::unknown(ErrorKind::UndefinedFunction, "function", name, known)
        })
    }

    fn needs_window(&self, name: &str) -> Option<Error> {
        self.state.window_functions().contains_key(name).then(|| {
            Error::new(
                ErrorKind::UndefinedFunction,
                format!("{name} is a window function"),
            )
            .with_help(format!("write SELECT {name}(…) OVER (ORDER BY ts) FROM …"))
        })
    }
}
