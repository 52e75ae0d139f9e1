//! One error for all of the engine: a kind for programs, and a message and a remedy for people.

mod foreign;
mod hints;
mod perfetto;
mod wording;

use std::fmt;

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

    /// For an error in SQL that the user does not have before them.
    pub(crate) fn unplaced(self) -> Self {
        Self {
            position: None,
            ..self
        }
    }

    /// Puts the file or function that holds the SQL, and the line in it, in place of the position.
    pub(crate) fn within(self, holder: impl fmt::Display) -> Self {
        match self.position {
            Some((line, _)) => self.unplaced().about(format_args!("{holder}, line {line}")),
            None => self.about(holder),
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

impl std::error::Error for Error {}

pub(crate) fn in_feed(feed: &str, error: tine_store::Error) -> Error {
    Error::from(error).about(format_args!("feed \"{feed}\""))
}
