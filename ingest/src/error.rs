//! Why a source could not be read, and what to do about it.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "not a trace: {found}\n  help: the formats that Tine reads, plain or compressed with \
         gzip or zstd, are {}",
        crate::Format::names()
    )]
    NotATrace { found: String },

    /// A table that may be no trace at all.
    #[error("{problem}\n  help: {help}")]
    NoTime { problem: String, help: String },

    /// The format is known, but the content cannot be read as it is.
    #[error("{problem}\n  help: {help}")]
    Invalid { problem: String, help: String },

    #[error(
        "byte {position}: the trace needs repair ({kind}): {explanation}\n  \
         help: leave out --strict to have it repaired and counted in `anomalies`"
    )]
    NeedsRepair {
        position: u64,
        kind: &'static str,
        explanation: &'static str,
    },

    #[error(
        "byte {position}: {what} more than {limit} bytes\n  \
         help: the limit is a share of the memory budget; raise it with --memory"
    )]
    TooLarge {
        position: u64,
        what: &'static str,
        limit: usize,
    },

    #[error("cannot open it: {0}\n  help: check the path and its permissions")]
    Open(io::Error),

    #[error(
        "byte {position}: cannot read on: {cause}\n  \
         help: check that the source is a readable file and, if compressed, undamaged"
    )]
    Read { position: u64, cause: io::Error },

    #[error(
        "cannot keep temporary rows in {folder}: {0}\n  \
         help: make room there, name another folder with $TMPDIR, or raise --memory",
        folder = std::env::temp_dir().display()
    )]
    Spill(io::Error),

    #[error("cannot store the rows: {0}\n  help: check that the store is writable and has room")]
    Sink(io::Error),
}

impl Error {
    pub fn is_not_a_trace(&self) -> bool {
        matches!(self, Self::NotATrace { .. } | Self::NoTime { .. })
    }

    pub fn invalid(problem: impl ToString, help: impl Into<String>) -> Self {
        Self::Invalid {
            problem: problem.to_string(),
            help: help.into(),
        }
    }

    pub(crate) fn damaged(position: u64, problem: impl std::fmt::Display) -> Self {
        Self::invalid(
            format!("byte {position}: {problem}"),
            "the file is damaged; copy or record it again",
        )
    }

    pub fn not_a_trace(found: impl Into<String>) -> Self {
        Self::NotATrace {
            found: found.into(),
        }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Fails if something that must stay in memory has outgrown its share of the budget.
#[inline]
pub fn check_size(what: &'static str, bytes: usize, limit: usize, position: u64) -> Result<()> {
    if bytes > limit {
        return Err(Error::TooLarge {
            position,
            what,
            limit,
        });
    }
    Ok(())
}
