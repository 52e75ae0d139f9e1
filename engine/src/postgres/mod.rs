//! Functions and rules of PostgreSQL's that DataFusion lacks.

mod empty_subquery;
mod row_function;
mod text;
mod time;

use datafusion::common::Result;
use datafusion::execution::FunctionRegistry;

pub(crate) use empty_subquery::EmptySubqueryIsNull;
pub use row_function::{Arguments, row_function};
pub(crate) use text::quote_literal;
pub use text::{name_parts, parse_switch, quote_identifier, reserved_words};
pub use time::parse_time_zone;
pub(crate) use time::{SessionZone, checked_zone, strftime_pattern};

pub(crate) fn register_functions(registry: &mut dyn FunctionRegistry) -> Result<()> {
    for function in text::functions().into_iter().chain([time::timezone()]) {
        registry.register_udf(function.into())?;
    }
    Ok(())
}
