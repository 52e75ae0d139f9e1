//! Other crates' errors as ours.

use std::error::Error as StdError;

use arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use parquet::errors::ParquetError;

use super::{Error, ErrorKind, HELP, wording};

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
        wording::syntax(&error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        from_arrow(&error)
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(source) => match source.downcast::<std::io::Error>() {
                Ok(source) => Self::from(*source),
                Err(source) => foreign(source.as_ref()),
            },
            other => Self::new(ErrorKind::InvalidData, other),
        }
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
        ArrowError::CastError(detail) | ArrowError::ParseError(detail) => wording::bad_text(detail),
        ArrowError::IoError(_, source) => Error::new(ErrorKind::Io, source),
        other => Error::new(ErrorKind::InvalidData, other),
    }
}

fn bare(text: &str) -> &str {
    text.split(DataFusionError::BACK_TRACE_SEP)
        .next()
        .unwrap_or(text)
}

fn from_datafusion(error: &DataFusionError) -> Error {
    let message = |kind, text: &str| Error::new(kind, bare(text));

    match error {
        DataFusionError::Context(_, inner) => from_datafusion(inner),
        DataFusionError::Shared(inner) => from_datafusion(inner),
        DataFusionError::Collection(errors) if !errors.is_empty() => from_datafusion(&errors[0]),
        DataFusionError::Diagnostic(diagnostic, inner) => {
            let error = match &**inner {
                DataFusionError::SchemaError(source, _) => wording::column(source, diagnostic.span),
                other => from_datafusion(other),
            };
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
        DataFusionError::SQL(source, _) => wording::syntax(source),
        DataFusionError::SchemaError(source, _) => wording::column(source, None),
        DataFusionError::Plan(text) => wording::planning(bare(text)),
        DataFusionError::Configuration(text) => message(ErrorKind::UndefinedObject, text),
        DataFusionError::Execution(text) => wording::execution(bare(text)),
        DataFusionError::NotImplemented(text) => wording::unsupported(bare(text)),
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
