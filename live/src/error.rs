//! What can go wrong with a live feed. One failed commit is told to every sender, so errors clone.

use std::io;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(Arc<tine_store::Error>),
    #[error(transparent)]
    Ingest(Arc<tine_ingest::Error>),
    #[error("{problem}\n  help: {help}")]
    Source { problem: String, help: &'static str },
    #[error(
        "feed \"{0}\" already exists\n  help: choose another name with --feed, or overwrite it with --replace"
    )]
    Exists(String),
    #[error(
        "feed \"{0}\" is not live, so it takes no more rows\n  help: send them to another feed, or drop this one first"
    )]
    NotLive(String),
    #[error("feed \"{0}\" was dropped or replaced\n  help: start again to make a new one")]
    Gone(String),
    #[error(
        "another process has taken over feed \"{0}\"\n  help: to have both go on, give each its own --feed"
    )]
    TakenOver(String),
    #[error(
        "another request with the same key is adding to feed \"{0}\"\n  help: send this one again once that has ended"
    )]
    SameKey(String),
    #[error("the feed's writer has stopped: {0}")]
    Stopped(String),
}

impl From<tine_store::Error> for Error {
    fn from(error: tine_store::Error) -> Self {
        Self::Store(Arc::new(error))
    }
}

impl From<tine_ingest::Error> for Error {
    /// One of ours that passed through a reader comes back as it was.
    fn from(error: tine_ingest::Error) -> Self {
        match &error {
            tine_ingest::Error::Sink(cause)
                if let Some(own) = cause.get_ref().and_then(|it| it.downcast_ref::<Self>()) =>
            {
                own.clone()
            }
            _ => Self::Ingest(Arc::new(error)),
        }
    }
}

impl From<Error> for tine_ingest::Error {
    fn from(error: Error) -> Self {
        Self::Sink(io::Error::other(error))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Stopped(error.to_string())
    }
}

impl Error {
    /// Why the source gave no more bytes, if that is what went wrong.
    pub(crate) fn cause_of_reading(&self) -> Option<String> {
        match self {
            Self::Ingest(error) if let tine_ingest::Error::Read { cause, .. } = &**error => {
                Some(cause.to_string())
            }
            _ => None,
        }
    }

    pub(crate) fn of_journal(cause: io::Error) -> Self {
        tine_ingest::Error::Sink(cause).into()
    }
}
