//! The options of every command, and the engine that they open.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytesize::ByteSize;
use itertools::Itertools;
use tine_engine::{Config, Engine};

use crate::failure::{Failure, Result};
use crate::{ingest, outputs, sources};

pub const DEFAULT_STORE: &str = "./tine-store";

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// The store: a folder or an s3:// URL
    #[arg(
        long,
        global = true,
        env = "TINE_STORE",
        default_value = DEFAULT_STORE,
        value_name = "PATH"
    )]
    pub store: String,
    /// The most memory to use, such as 512MB [default: half of the machine's]
    #[arg(long, global = true, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// Add the pack of analyses in this folder. $TINE_PACKS may list others
    #[arg(long = "pack", global = true, value_name = "DIR")]
    packs: Vec<PathBuf>,
}

/// Kept where an interrupt can reach it, to remove a temporary store.
static ENGINE: OnceLock<Arc<Engine>> = OnceLock::new();

pub fn remove_temporary_store() {
    if let Some(engine) = ENGINE.get() {
        engine.remove_temporary_store();
    }
}

impl Global {
    /// Opens the store or, given traces, a temporary one that holds just those.
    pub async fn engine(&self, traces: &[PathBuf], long_lived: bool) -> Result<Arc<Engine>> {
        for trace in traces
            .iter()
            .filter(|trace| !trace.exists() && !sources::is_stdin(trace))
        {
            let name = trace.to_string_lossy();
            if self.has_feeds(&name).await {
                let help = "leave it out to use the store; in SQL, WHERE feed = '…' chooses it";
                return Err(Failure::usage(
                    format!("{name} is a feed, not a file"),
                    help,
                ));
            }
        }
        let engine = Engine::open(Config {
            store: traces.is_empty().then(|| self.store.clone()),
            memory: self
                .memory
                .map(|size| size.as_u64().try_into().unwrap_or(usize::MAX)),
            long_lived,
        })?;
        let engine = ENGINE.get_or_init(|| engine);
        let listed = std::env::var_os("TINE_PACKS").unwrap_or_default();
        let listed = std::env::split_paths(&listed).filter(|folder| !folder.as_os_str().is_empty());
        for folder in listed.chain(self.packs.iter().cloned()).unique() {
            engine.add_pack(&folder)?;
        }
        ingest::load_quietly(engine, traces).await?;
        Ok(Arc::clone(engine))
    }

    /// For commands to which a mistyped `--store` must not pass for an empty store.
    pub async fn existing_store(&self) -> Result<Arc<Engine>> {
        let engine = self.engine(&[], false).await?;
        match engine.store_exists().await {
            Ok(false) => Err(Failure::usage(
                format!("there is no store at {}", self.store),
                "name one with --store or $TINE_STORE",
            )),
            _ => Ok(engine),
        }
    }

    /// Whether an argument means a file or folder, rather than feeds of the store. A file may
    /// well have the name of the feed that was made from it, but not with an extension.
    pub async fn is_trace(&self, argument: &str) -> bool {
        let path = Path::new(argument);
        match (sources::has_known_extension(path), path.exists()) {
            (true, true) if path.is_file() => true,
            (false, false) => false,
            _ => !self.has_feeds(argument).await,
        }
    }

    async fn has_feeds(&self, choice: &str) -> bool {
        let config = Config {
            store: Some(self.store.clone()),
            ..Config::default()
        };
        match Engine::open(config) {
            Ok(engine) => engine.feeds_like(choice).await.is_ok(),
            Err(_) => false,
        }
    }

    /// The engine that holds a feed or a trace file, and the feed's name there.
    pub async fn feed(
        &self,
        argument: &str,
        output: &Path,
        long_lived: bool,
    ) -> Result<(Arc<Engine>, String)> {
        if !self.is_trace(argument).await {
            return Ok((self.engine(&[], long_lived).await?, argument.into()));
        }
        let trace = PathBuf::from(argument);
        if trace.is_dir() {
            let problem = format!("{argument} is a folder");
            return Err(Failure::usage(problem, "name one trace in it, or a feed"));
        }
        outputs::check_not_among(output, [&trace])?;
        let feed = sources::feed_name(&trace);
        Ok((self.engine(&[trace], long_lived).await?, feed))
    }
}
