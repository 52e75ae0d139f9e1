//! What can go wrong with a store, sorted by what the user should do next.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot use the store at {location}: {reason}\n  help: name a folder or an s3:// URL with --store"
    )]
    Location { location: String, reason: String },
    #[error("cannot {verb} {file}: {source}")]
    Io {
        verb: &'static str,
        file: String,
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    #[error(
        "{file} is damaged: {reason}\n  help: restore it from a backup; if it is one feed's file, ingest that feed again with --replace"
    )]
    Damaged { file: String, reason: String },
    #[error(
        "{file} has store format {format}, written by a newer Tine\n  help: upgrade Tine to open this store"
    )]
    TooNew { file: String, format: u32 },
}
