//! What can go wrong with a store, sorted by what the user should do next.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot use the store at {location}: {reason}\n  help: name a folder or an s3:// URL with --store"
    )]
    Location { location: String, reason: String },
    #[error("{problem}\n  help: {help}")]
    Setting { problem: String, help: &'static str },
    #[error("cannot {verb} {file}: {source}")]
    Io {
        verb: &'static str,
        file: String,
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    #[error("cannot write {file}: {source}\n  help: {help}")]
    Unwritable {
        file: String,
        source: std::io::Error,
        help: &'static str,
    },
    #[error(
        "{file} is damaged: {reason}\n  help: restore it from a backup; if it is one feed's file, ingest that feed again with --replace"
    )]
    Damaged { file: String, reason: String },
    #[error(
        "{file} is missing\n  help: if it was dropped and freed while this ran, try again; else restore it from a backup, or ingest its feed again with --replace"
    )]
    Missing { file: String },
    #[error(
        "{file} has store format {format}, written by a newer Tine\n  help: upgrade Tine to open this store"
    )]
    TooNew { file: String, format: u32 },
    #[error(
        "{file} took so long to commit that tine compact may have freed it\n  help: nothing was stored; try again, and check this machine's clock"
    )]
    Abandoned { file: String },
    #[error(
        "{file} was held up while other writers went far ahead, so it may or may not count\n  help: look whether the change is there, and repeat it if not"
    )]
    Overtaken { file: String },
}

impl Error {
    /// Whether a file is not as it was written.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. } | Self::Missing { .. })
    }
}
