//! Errors and warnings as the protocol carries them.

use std::fmt::Display;

use arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

use crate::wire::Outbox;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The SQLSTATEs that the engine has no kind for.
pub mod code {
    pub const WARNING: &str = "01000";
    pub const CONNECTION_LOST: &str = "08006";
    pub const PROTOCOL_VIOLATION: &str = "08P01";
    pub const UNSUPPORTED: &str = "0A000";
    pub const BAD_ENCODING: &str = "22021";
    pub const BAD_VALUE: &str = "22023";
    pub const BAD_TEXT: &str = "22P02";
    pub const BAD_BINARY: &str = "22P03";
    pub const BAD_COPY_DATA: &str = "22P04";
    pub const IN_TRANSACTION: &str = "25001";
    pub const READ_ONLY: &str = "25006";
    pub const NO_TRANSACTION: &str = "25P01";
    pub const FAILED_TRANSACTION: &str = "25P02";
    pub const IDLE_IN_TRANSACTION: &str = "25P03";
    pub const NO_SUCH_STATEMENT: &str = "26000";
    pub const LOGIN_REFUSED: &str = "28000";
    pub const WRONG_PASSWORD: &str = "28P01";
    pub const NO_SUCH_CURSOR: &str = "34000";
    pub const NO_SUCH_SAVEPOINT: &str = "3B001";
    pub const NO_SUCH_DATABASE: &str = "3D000";
    pub const SYNTAX: &str = "42601";
    pub const DUPLICATE_CURSOR: &str = "42P03";
    pub const DUPLICATE_STATEMENT: &str = "42P05";
    pub const TOO_MANY_CONNECTIONS: &str = "53300";
    pub const OVER_LIMIT: &str = "54000";
    pub const WRONG_STATE: &str = "55000";
    pub const FIXED_SETTING: &str = "55P02";
    pub const CANCELLED: &str = "57014";
    pub const SHUTDOWN: &str = "57P01";
    pub const INTERNAL: &str = "XX000";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Warning,
    Error,
    /// Ends the connection.
    Fatal,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub severity: Severity,
    pub code: &'static str,
    pub message: String,
    pub hint: Option<String>,
    /// Line and column, from 1.
    pub position: Option<(u64, u64)>,
}

const STALE_PLAN: &str = "cached plan must not change result type";

impl Error {
    pub fn new(code: &'static str, message: impl Display) -> Self {
        Self {
            severity: Severity::Error,
            code,
            message: message.to_string(),
            hint: None,
            position: None,
        }
    }

    pub fn unsupported(message: impl Display) -> Self {
        Self::new(code::UNSUPPORTED, message)
    }

    pub fn protocol(message: impl Display) -> Self {
        Self::new(code::PROTOCOL_VIOLATION, message)
    }

    /// The columns of a prepared statement are no longer those that the client was told.
    pub fn stale_plan() -> Self {
        Self::unsupported(STALE_PLAN).hint("prepare the statement again")
    }

    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    pub fn about(mut self, subject: impl Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    pub fn fatal(mut self) -> Self {
        self.severity = Severity::Fatal;
        self
    }

    pub fn warning(mut self) -> Self {
        self.severity = Severity::Warning;
        self
    }

    /// `sql` is the text that the position lies in.
    pub fn send(&self, sql: &str, out: &mut Outbox) {
        let (tag, severity) = match self.severity {
            Severity::Warning => (b'N', "WARNING"),
            Severity::Error => (b'E', "ERROR"),
            Severity::Fatal => (b'E', "FATAL"),
        };
        let position = self
            .position
            .filter(|&(line, _)| line > 0 && !sql.is_empty());
        let position = position.map(|(line, column)| {
            let before = sql.split_inclusive('\n').take(line as usize - 1);
            (before.flat_map(str::chars).count() as u64 + column).to_string()
        });
        // asyncpg and JDBC prepare a statement again when the error names this routine.
        let routine = (self.message == STALE_PLAN).then_some("RevalidateCachedQuery");
        let fields = [
            (b'S', Some(severity)),
            (b'V', Some(severity)),
            (b'C', Some(self.code)),
            (b'M', Some(&self.message)),
            (b'H', self.hint.as_deref()),
            (b'P', position.as_deref()),
            (b'R', routine),
        ];
        out.message(tag, |body| {
            for (field, text) in fields {
                if let Some(text) = text {
                    body.push(field);
                    crate::wire::put_text(body, text);
                }
            }
            body.push(0);
        });
    }
}

impl From<tine_engine::Error> for Error {
    fn from(error: tine_engine::Error) -> Self {
        Self {
            hint: error.help,
            position: error.position,
            ..Self::new(error.kind.sqlstate(), error.message)
        }
    }
}

/// Only the socket's errors come this way.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(code::CONNECTION_LOST, error).fatal()
    }
}

macro_rules! through_the_engine {
    ($($foreign:ty),*) => {$(
        impl From<$foreign> for Error {
            fn from(error: $foreign) -> Self {
                tine_engine::Error::from(error).into()
            }
        }
    )*};
}

through_the_engine!(ArrowError, DataFusionError, ParserError);
