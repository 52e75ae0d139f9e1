//! One error for all of the engine: a kind for programs, and a message and a remedy for people.

use std::error::Error as StdError;
use std::fmt;

use arrow::error::ArrowError;
use datafusion::common::{DataFusionError, SchemaError};
use datafusion::sql::sqlparser::parser::ParserError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ErrorKind {
    Syntax,
    UndefinedTable,
    UndefinedColumn,
    UndefinedFunction,
    /// A feed, an event type or a setting.
    UndefinedObject,
    AmbiguousColumn,
    AlreadyExists,
    /// Something else needs what was to be dropped or changed.
    InUse,
    /// The statement is well formed, but makes no sense.
    InvalidQuery,
    /// A column that is neither grouped nor aggregated.
    Ungrouped,
    /// The rows or arguments are not what an operation needs.
    InvalidData,
    InvalidText,
    InvalidTime,
    OutOfRange,
    DivisionByZero,
    AssertionFailed,
    NotATrace,
    Unsupported,
    Denied,
    TooComplex,
    OutOfMemory,
    Io,
    /// Whoever was reading the output has gone.
    ClosedPipe,
    Damaged,
    Internal,
}

impl ErrorKind {
    /// PostgreSQL's code for the same condition.
    pub fn sqlstate(self) -> &'static str {
        match self {
            Self::Syntax => "42601",
            Self::UndefinedTable => "42P01",
            Self::UndefinedColumn => "42703",
            Self::UndefinedFunction => "42883",
            Self::UndefinedObject => "42704",
            Self::AmbiguousColumn => "42702",
            Self::AlreadyExists => "42P07",
            Self::InUse => "2BP01",
            Self::InvalidQuery => "42000",
            Self::Ungrouped => "42803",
            Self::InvalidData | Self::NotATrace => "22000",
            Self::InvalidText => "22P02",
            Self::InvalidTime => "22007",
            Self::OutOfRange => "22003",
            Self::DivisionByZero => "22012",
            Self::AssertionFailed => "P0004",
            Self::Unsupported => "0A000",
            Self::Denied => "42501",
            Self::TooComplex => "54001",
            Self::OutOfMemory => "53200",
            Self::Io | Self::ClosedPipe => "58030",
            Self::Damaged => "XX001",
            Self::Internal => "XX000",
        }
    }
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub help: Option<String>,
    /// Line and column in the SQL text, from 1.
    pub position: Option<(u64, u64)>,
}

const HELP: &str = "\n  help: ";

impl Error {
    /// A last line of the form `  help: …` becomes the remedy.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        let (message, help) = message
            .split_once(HELP)
            .map_or((&*message, None), |(a, b)| (a, Some(b)));
        Self {
            kind,
            message: message.trim_end().to_owned(),
            help: help.map(str::to_owned),
            position: None,
        }
    }

    pub fn with_help(self, help: impl fmt::Display) -> Self {
        Self {
            help: Some(help.to_string()),
            ..self
        }
    }

    /// Says where it happened, as in `runs.json: …`.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self {
            message: format!("{subject}: {}", self.message),
            ..self
        }
    }

    pub(crate) fn too_complex(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::TooComplex, message)
            .with_help("keep a part with CREATE TEMP TABLE … AS")
    }

    /// `{what} "{name}" does not exist`, with the nearest of `known` as the remedy.
    pub fn unknown<'a>(
        kind: ErrorKind,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        let likeness =
            |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
        let nearest = known
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let error = Self::new(kind, format!("{what} \"{name}\" does not exist"));
        match nearest {
            Some(nearest) if likeness(nearest) > 0.85 => {
                error.with_help(format!("did you mean \"{nearest}\"?"))
            }
            Some(_) if known.len() <= 30 => {
                error.with_help(format!("the choices are {}", known.join(", ")))
            }
            _ => error,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help
            .iter()
            .try_for_each(|help| write!(f, "{HELP}{help}"))
    }
}

impl StdError for Error {}

pub(crate) fn in_feed(feed: &str, error: tine_store::Error) -> Error {
    Error::from(error).about(format_args!("feed \"{feed}\""))
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let closed = error.kind() == std::io::ErrorKind::BrokenPipe;
        Self::new(
            if closed {
                ErrorKind::ClosedPipe
            } else {
                ErrorKind::Io
            },
            error,
        )
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::new(ErrorKind::Internal, error)
    }
}

impl From<tine_store::Error> for Error {
    fn from(error: tine_store::Error) -> Self {
        Self::new(
            if error.is_damage() {
                ErrorKind::Damaged
            } else {
                ErrorKind::Io
            },
            error,
        )
    }
}

impl From<tine_ingest::Error> for Error {
    fn from(error: tine_ingest::Error) -> Self {
        Self::new(
            if error.is_not_a_trace() {
                ErrorKind::NotATrace
            } else {
                ErrorKind::InvalidData
            },
            error,
        )
    }
}

impl From<tine_figures::Error> for Error {
    fn from(error: tine_figures::Error) -> Self {
        match &error {
            tine_figures::Error::Source(source) => foreign(source.as_ref()),
            _ => Self::new(ErrorKind::InvalidQuery, error),
        }
    }
}

impl From<tine_udfs::TooLarge> for Error {
    fn from(_: tine_udfs::TooLarge) -> Self {
        Self::too_complex("the statement is too large once its functions are expanded")
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        syntax(&error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        from_arrow(&error)
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        from_datafusion(&error)
    }
}

fn foreign(error: &(dyn StdError + 'static)) -> Error {
    let ours = error.downcast_ref().cloned();
    let known = ours.or_else(|| error.downcast_ref().map(from_datafusion));
    known.unwrap_or_else(|| Error::new(ErrorKind::InvalidData, error))
}

fn syntax(error: &ParserError) -> Error {
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
        return Error::new(ErrorKind::TooComplex, "the statement is nested too deeply")
            .with_help("name its parts with WITH");
    };
    let place = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, (line.parse().ok()?, column.parse().ok()?)))
    });
    let message = place
        .map_or(text.as_str(), |(message, _)| message)
        .replacen("Expected: ", "expected ", 1);
    Error {
        position: place.map(|(_, position)| position),
        ..Error::new(
            ErrorKind::Syntax,
            format!("syntax error: {}", message.replacen("found: ", "found ", 1)),
        )
    }
}

fn from_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::ExternalError(source) => foreign(source.as_ref()),
        ArrowError::DivideByZero => Error::new(ErrorKind::DivisionByZero, "division by zero"),
        ArrowError::ArithmeticOverflow(detail) => {
            let operation = detail.trim_start_matches("Overflow happened on: ");
            Error::new(
                ErrorKind::OutOfRange,
                format!("integer overflow: {operation} is out of range"),
            )
            .with_help("cast an operand to numeric(38, 0) or double precision first")
        }
        ArrowError::CastError(detail) if detail.starts_with("Can't cast value") => {
            Error::new(ErrorKind::OutOfRange, detail)
        }
        ArrowError::CastError(detail) | ArrowError::ParseError(detail) => {
            Error::new(ErrorKind::InvalidText, detail)
        }
        ArrowError::IoError(_, source) => Error::new(ErrorKind::Io, source),
        other => Error::new(ErrorKind::InvalidData, other),
    }
}

fn from_datafusion(error: &DataFusionError) -> Error {
    let message = |kind, text: &str| {
        Error::new(
            kind,
            text.split(DataFusionError::BACK_TRACE_SEP)
                .next()
                .unwrap_or(text),
        )
    };
    match error {
        DataFusionError::Context(_, inner) => from_datafusion(inner),
        DataFusionError::Shared(inner) => from_datafusion(inner),
        DataFusionError::Collection(errors) if !errors.is_empty() => from_datafusion(&errors[0]),
        DataFusionError::Diagnostic(diagnostic, inner) => {
            let error = from_datafusion(inner);
            let position = diagnostic
                .span
                .map(|span| (span.start.line, span.start.column));
            Error {
                position: error.position.or(position),
                ..error
            }
        }
        DataFusionError::External(source) => foreign(source.as_ref()),
        DataFusionError::ArrowError(source, _) => from_arrow(source),
        DataFusionError::SQL(source, _) => syntax(source),
        DataFusionError::SchemaError(source, _) => match &**source {
            SchemaError::FieldNotFound {
                field,
                valid_fields,
            } => {
                let names =
                    itertools::Itertools::unique(valid_fields.iter().map(|column| column.name()));
                let mut error =
                    Error::unknown(ErrorKind::UndefinedColumn, "column", field.name(), names);
                if valid_fields.iter().any(|column| column.name == field.name) {
                    error = Error::new(error.kind, format!("column {field} does not exist"))
                        .with_help("check the table name before it");
                }
                error
            }
            other => Error::new(ErrorKind::AmbiguousColumn, other),
        },
        DataFusionError::Plan(text)
            if text.starts_with("Invalid function") || text.starts_with("table function") =>
        {
            message(
                ErrorKind::UndefinedFunction,
                &text.replacen("\nDid you mean", "\n  help: did you mean", 1),
            )
        }
        DataFusionError::Plan(text) if text.starts_with("table '") => {
            message(ErrorKind::UndefinedTable, text)
        }
        DataFusionError::Plan(text)
            if text.contains("must appear in the GROUP BY")
                || text.contains("must be in GROUP BY") =>
        {
            message(ErrorKind::Ungrouped, text)
        }
        DataFusionError::Plan(text) => message(ErrorKind::InvalidQuery, text),
        DataFusionError::Configuration(text) => message(ErrorKind::UndefinedObject, text),
        DataFusionError::Execution(text) => message(ErrorKind::InvalidData, text),
        DataFusionError::NotImplemented(text) => {
            message(ErrorKind::Unsupported, &format!("not supported: {text}"))
        }
        DataFusionError::ResourcesExhausted(text) if text.contains(HELP) => {
            message(ErrorKind::OutOfMemory, text)
        }
        DataFusionError::ResourcesExhausted(text) => {
            let detail = text
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("Error: ");
            message(
                ErrorKind::OutOfMemory,
                &format!("the query needs more memory than it may use ({detail})"),
            )
            .with_help("narrow the query, or raise --memory")
        }
        DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => {
            message(ErrorKind::Io, &error.message())
        }
        other => message(ErrorKind::Internal, &other.message()),
    }
}
