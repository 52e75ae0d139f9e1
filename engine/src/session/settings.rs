//! `SET` and `RESET`, for the settings that change how a query is planned or run.

use std::collections::BTreeMap;

use datafusion::config::ConfigOptions;
use datafusion::execution::FunctionRegistry;
use datafusion::sql::sqlparser::ast::Set;
use itertools::Itertools;

use super::execute::unsupported;
use super::{Access, Session};
use crate::postgres::{checked_zone, parse_time_zone};
use crate::sql::constant_text;
use crate::{Error, ErrorKind, Result};

const TIME_ZONE: &str = "timezone";
const DATAFUSION: &str = "datafusion";

/// Tine's own settings, by their whole names.
fn own_settings(options: &ConfigOptions) -> BTreeMap<String, Option<String>> {
    let dotted = options.extensions.iter().flat_map(|(prefix, extension)| {
        let entries = extension.entries().into_iter();
        entries.map(move |entry| (format!("{prefix}.{}", entry.key), entry.value))
    });
    let zone = (TIME_ZONE.to_owned(), options.execution.time_zone.clone());
    dotted.chain([zone]).collect()
}

impl Session {
    /// Whether the name is for [`Self::set`], rather than for a client's own use.
    pub fn takes_setting(&self, name: &str) -> bool {
        let extensions = &self.engine.template().config_options().extensions;
        let mut prefixes = extensions.iter().map(|it| it.0).chain([DATAFUSION]);
        match name.split_once('.') {
            Some((prefix, _)) => prefixes.any(|known| known == prefix),
            None => name.eq_ignore_ascii_case(TIME_ZONE),
        }
    }

    pub(super) fn execute_set(&self, set: &Set) -> Result<()> {
        let (name, value) = match set {
            Set::SingleAssignment {
                variable, values, ..
            } => (variable.to_string(), values.iter().exactly_one().ok()),
            Set::SetTimeZone { value, .. } => (TIME_ZONE.into(), Some(value)),
            other => return Err(unsupported(&other.to_string())),
        };
        match value.and_then(constant_text).as_deref() {
            None => Err(Error::new(ErrorKind::Syntax, "SET takes one constant")),
            Some("default" | "local") => self.set(&name, None),
            Some(zone) if name.eq_ignore_ascii_case(TIME_ZONE) => {
                self.set(&name, parse_time_zone(zone).as_deref().or(Some(zone)))
            }
            value => self.set(&name, value),
        }
    }

    /// Changes `timezone` or an option with a dotted name. `None` restores the default.
    pub fn set(&self, name: &str, value: Option<&str>) -> Result<()> {
        let name = name.to_lowercase();
        let default = self.default_of(&name)?.unwrap_or_default();
        let (name, value) = match (&*name, value.unwrap_or(&default)) {
            (TIME_ZONE, zone) => ("datafusion.execution.time_zone", checked_zone(zone)?),
            other => other,
        };
        let state = self.context.state_ref();
        let mut state = state.write();
        state.config_mut().options_mut().set(name, value)?;
        // Some functions keep a copy of the time zone.
        let functions = state.scalar_functions().values();
        let updated = functions
            .filter_map(|function| function.inner().with_updated_config(state.config_options()));
        for function in updated.collect_vec() {
            state.register_udf(function.into())?;
        }
        Ok(())
    }

    /// Refuses a setting that this session does not have.
    fn default_of(&self, name: &str) -> Result<Option<String>> {
        let options = self.engine.template().config_options();
        let mut known = own_settings(options);
        if name.starts_with(DATAFUSION) {
            if self.access != Access::Local {
                let message = format!("{name} cannot be set from the network");
                return Err(Error::new(ErrorKind::Denied, message));
            }
            known.extend(options.entries().into_iter().map(|it| (it.key, it.value)));
        }
        known.remove(name).ok_or_else(|| {
            let names = known.keys().map(String::as_str);
            Error::unknown(ErrorKind::UndefinedObject, "setting", name, names)
        })
    }
}
