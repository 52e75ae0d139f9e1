//! What `SET` changes and `SHOW` shows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::timezone::Tz;
use itertools::Itertools;
use tine_engine::postgres::{parse_switch, parse_time_zone};
use tine_engine::{ErrorKind, Session};

use crate::OWNER;
use crate::error::{Error, Result, code};

/// The PostgreSQL whose catalog and protocol clients should expect.
pub const SERVER_VERSION: &str = concat!("15.0 (Tine ", env!("CARGO_PKG_VERSION"), ")");

#[derive(Clone, Copy)]
enum Kind {
    Fixed,
    /// Kept and shown. Clients set these as a matter of course, and none changes a result.
    Free,
    Switch,
    Milliseconds,
    TimeZone,
    /// Takes only values that start with one of these, which all mean the default.
    Only(&'static [&'static str]),
}

pub struct Setting {
    pub name: &'static str,
    default: &'static str,
    kind: Kind,
    pub description: &'static str,
}

const fn setting(
    name: &'static str,
    default: &'static str,
    kind: Kind,
    description: &'static str,
) -> Setting {
    Setting {
        name,
        default,
        kind,
        description,
    }
}

const NO_EFFECT: &str = "Accepted for PostgreSQL's clients; it has no effect";
const ON: Kind = Kind::Only(&["on", "true", "yes", "1"]);

#[rustfmt::skip]
pub const ALL: &[Setting] = &[
    setting("application_name", "", Kind::Free, "The client's name for itself"),
    setting("bytea_output", "hex", Kind::Only(&["hex"]), "How bytes are written as text"),
    setting("client_encoding", "UTF8", Kind::Only(&["utf8", "utf-8", "unicode", "sql_ascii", "auto"]), "The client's character set"),
    setting("client_min_messages", "notice", Kind::Free, "With error, warnings are not sent"),
    setting("DateStyle", "ISO, MDY", Kind::Only(&["iso"]), "How dates and times are written"),
    setting("default_table_access_method", "parquet", Kind::Fixed, "How tables are stored"),
    setting("default_transaction_deferrable", "off", Kind::Switch, NO_EFFECT),
    setting("default_transaction_isolation", "repeatable read", Kind::Only(&["read", "repeatable", "serializable"]), "Every transaction reads one snapshot"),
    setting("default_transaction_read_only", "off", Kind::Switch, "Whether statements may not change the store"),
    setting("enable_seqscan", "on", Kind::Switch, NO_EFFECT),
    setting("escape_string_warning", "on", Kind::Switch, NO_EFFECT),
    setting("extra_float_digits", "1", Kind::Free, "No effect: floats always keep every digit"),
    setting("geqo", "off", Kind::Switch, NO_EFFECT),
    setting("idle_in_transaction_session_timeout", "0", Kind::Milliseconds, "Ends a connection that waits this long inside a transaction"),
    setting("in_hot_standby", "off", Kind::Fixed, "Whether this is a replica"),
    setting("integer_datetimes", "on", Kind::Fixed, "Whether times are sent as integers"),
    setting("IntervalStyle", "postgres", Kind::Only(&["postgres"]), "How intervals are written"),
    setting("is_superuser", "off", Kind::Fixed, "No login may touch the server's files"),
    setting("jit", "off", Kind::Switch, NO_EFFECT),
    setting("lc_collate", "C", Kind::Fixed, "Text sorts by its bytes"),
    setting("lc_ctype", "C", Kind::Fixed, "The locale of characters"),
    setting("lc_messages", "C", Kind::Free, NO_EFFECT),
    setting("lc_monetary", "C", Kind::Free, NO_EFFECT),
    setting("lock_timeout", "0", Kind::Milliseconds, "No effect: there are no locks"),
    setting("max_connections", "", Kind::Fixed, "The most clients at once"),
    setting("max_identifier_length", "63", Kind::Fixed, "The longest name that clients should make"),
    setting("max_index_keys", "32", Kind::Fixed, NO_EFFECT),
    setting("row_security", "on", Kind::Switch, NO_EFFECT),
    setting("search_path", "public", Kind::Free, "No effect: every table is in public"),
    setting("server_encoding", "UTF8", Kind::Fixed, "The server's character set"),
    setting("server_version", SERVER_VERSION, Kind::Fixed, "The PostgreSQL that clients should expect, and Tine's version"),
    setting("server_version_num", "150000", Kind::Fixed, "The PostgreSQL that clients should expect"),
    setting("session_authorization", OWNER, Kind::Fixed, "The login"),
    setting("standard_conforming_strings", "on", ON, "A backslash in a string is only a backslash"),
    setting("statement_timeout", "0", Kind::Milliseconds, "Stops a statement that runs this long"),
    setting("synchronous_commit", "on", Kind::Free, "No effect: every write is durable"),
    setting("TimeZone", "UTC", Kind::TimeZone, "The zone in which times are read and shown"),
    setting("transaction_isolation", "repeatable read", Kind::Only(&["read", "repeatable", "serializable"]), "Every transaction reads one snapshot"),
    setting("transaction_read_only", "off", Kind::Switch, "Whether this transaction may not change the store"),
    setting("work_mem", "4MB", Kind::Free, "No effect: tine serve --memory bounds all queries"),
];

/// The client is told of these at login and whenever they change.
pub const REPORTED: [&str; 13] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "default_transaction_read_only",
    "in_hot_standby",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
];

const MOST_VALUE_BYTES: usize = 4096;
const MOST_VALUES: usize = 256;

type Values = Arc<BTreeMap<String, String>>;

/// Cheap to clone, which is how a transaction undoes changes.
#[derive(Clone, Default)]
pub struct Settings {
    /// What `RESET` goes back to.
    at_login: Values,
    session: Values,
    /// Until the transaction ends.
    local: Values,
}

fn find(name: &str) -> Option<&'static Setting> {
    ALL.iter()
        .find(|setting| setting.name.eq_ignore_ascii_case(name))
}

/// The name as it is spelt in the list. One with a dot is the engine's or the user's own.
pub fn proper_name(name: &str) -> Result<String> {
    match find(name) {
        Some(setting) => Ok(setting.name.to_owned()),
        None if name.contains('.') => Ok(name.to_lowercase()),
        None => Err(unknown(name)),
    }
}

fn unknown(name: &str) -> Error {
    let known = ALL.iter().map(|setting| setting.name);
    tine_engine::Error::unknown(ErrorKind::UndefinedObject, "setting", name, known).into()
}

impl Settings {
    pub fn at_login(
        user: &str,
        max_connections: usize,
        parameters: &[(String, String)],
    ) -> Result<Self> {
        let mut settings = Self::default();
        for (name, value) in parameters {
            match name.as_str() {
                "user" | "database" => {}
                "options" => {
                    for (name, value) in command_line_options(value)? {
                        settings.set(&name, Some(&value), false)?;
                    }
                }
                _ => settings.set(name, Some(value), false)?,
            }
        }
        let mut values = Arc::unwrap_or_clone(settings.session);
        values.insert("session_authorization".into(), user.into());
        values.insert("max_connections".into(), max_connections.to_string());
        Ok(Self {
            at_login: Arc::new(values),
            ..Self::default()
        })
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        let setting = find(name);
        let key = setting.map_or(name, |setting| setting.name);
        let layers = [&self.local, &self.session, &self.at_login];
        match (layers.into_iter().find_map(|layer| layer.get(key)), setting) {
            (Some(value), _) => Ok(value),
            (None, _) if key == "transaction_read_only" => {
                self.get("default_transaction_read_only")
            }
            (None, Some(setting)) => Ok(setting.default),
            (None, None) => Err(unknown(name)),
        }
    }

    /// `None` is `RESET`.
    pub fn set(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        let name = proper_name(name)?;
        let local = local || name == "transaction_read_only";
        let value = match (value, find(&name)) {
            (Some(value), _)
                if value.len() > MOST_VALUE_BYTES
                    || self.session.len() + self.local.len() > MOST_VALUES =>
            {
                return Err(Error::new(
                    code::OVER_LIMIT,
                    format!(
                        "a session holds at most {MOST_VALUES} settings of {MOST_VALUE_BYTES} bytes"
                    ),
                ));
            }
            (Some(value), Some(setting)) => Some(setting.check(value)?),
            (Some(value), None) => Some(value.to_owned()),
            (None, setting) if local => {
                let default = setting.map(|setting| setting.default.to_owned());
                self.at_login.get(&name).cloned().or(default)
            }
            (None, _) => None,
        };
        Arc::make_mut(&mut self.local).remove(&name);
        let layer = Arc::make_mut(if local {
            &mut self.local
        } else {
            &mut self.session
        });
        match value {
            Some(value) => layer.insert(name, value),
            None => layer.remove(&name),
        };
        Ok(())
    }

    pub fn reset_all(&mut self) {
        (self.session, self.local) = Default::default();
    }

    pub fn end_transaction(&mut self) {
        if !self.local.is_empty() {
            self.local = Values::default();
        }
    }

    /// The settings that the engine must follow, and that have been given a value.
    pub fn for_engine(&self, session: &Session) -> BTreeMap<String, String> {
        let layers = self
            .at_login
            .iter()
            .chain(&*self.session)
            .chain(&*self.local);
        layers
            .filter(|(name, _)| session.takes_setting(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_ok_and(|value| value == "on")
    }

    pub fn timeout(&self, name: &str) -> Option<Duration> {
        parse_timeout(self.get(name).ok()?).filter(|timeout| !timeout.is_zero())
    }

    pub fn time_zone(&self) -> Result<Tz> {
        Ok(self.get("TimeZone")?.parse()?)
    }
}

impl Setting {
    /// The value as `SHOW` will spell it.
    fn check(&self, value: &str) -> Result<String> {
        let lower = value.trim().trim_matches('\'').to_lowercase();
        let (checked, hint) = match self.kind {
            Kind::Fixed => {
                let message = format!("parameter \"{}\" cannot be changed", self.name);
                return Err(Error::new(code::FIXED_SETTING, message));
            }
            Kind::Free => return Ok(value.to_owned()),
            Kind::Switch => (
                parse_switch(&lower).map(|on| if on { "on" } else { "off" }.to_owned()),
                "write on or off".into(),
            ),
            Kind::Milliseconds => (
                parse_timeout(&lower).map(timeout_text),
                "write milliseconds, or a duration such as '30s'".into(),
            ),
            Kind::TimeZone => (
                parse_time_zone(&lower),
                "write a name such as 'Europe/Paris'".into(),
            ),
            Kind::Only(starts) => (
                starts
                    .iter()
                    .any(|start| lower.starts_with(start))
                    .then(|| self.default.to_owned()),
                format!("Tine has only {}", self.default),
            ),
        };
        checked.ok_or_else(|| {
            let message = format!("invalid value for parameter \"{}\": \"{value}\"", self.name);
            Error::new(code::BAD_VALUE, message).hint(hint)
        })
    }
}

const UNITS: [(&str, u64); 5] = [
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("min", 60_000),
    ("s", 1000),
    ("ms", 1),
];

fn parse_timeout(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = match unit {
        "" => 1.0,
        "us" => 1e-3,
        _ => UNITS.iter().find(|(name, _)| *name == unit)?.1 as f64,
    };
    let milliseconds = (number.trim().parse::<f64>().ok()? * scale).ceil();
    (0.0..=f64::from(i32::MAX))
        .contains(&milliseconds)
        .then(|| Duration::from_millis(milliseconds as u64))
}

fn timeout_text(timeout: Duration) -> String {
    let milliseconds = timeout.as_millis() as u64;
    match UNITS
        .iter()
        .find(|(_, size)| milliseconds.is_multiple_of(*size))
    {
        Some((unit, size)) if milliseconds > 0 => format!("{}{unit}", milliseconds / size),
        _ => "0".into(),
    }
}

/// libpq's `options`: `-c name=value --other=value`, with a backslash before a space in a value.
fn command_line_options(text: &str) -> Result<Vec<(String, String)>> {
    text.replace("\\ ", "\0")
        .split_whitespace()
        .filter(|&word| word != "-c")
        .map(|word| {
            let option = word
                .strip_prefix("--")
                .or(word.strip_prefix("-c"))
                .unwrap_or(word);
            let (name, value) = option.split_once('=').ok_or_else(|| {
                Error::new(code::SYNTAX, format!("invalid option {word}"))
                    .hint("write -c name=value")
            })?;
            Ok((name.replace('-', "_"), value.replace('\0', " ")))
        })
        .try_collect()
}
