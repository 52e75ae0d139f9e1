//! The `tine` program: arguments in, a command of the engine, an exit status out.
//!
//! It is a library so that a program can register plug-ins and then call [`main`].

mod allocator;
mod check;
mod compact;
mod demo;
mod diff;
mod export;
mod failure;
mod ingest;
mod junit;
mod manual;
mod plot;
mod prompt;
mod record;
mod report;
mod run;
mod schedules;
mod serve;
mod sources;
mod sql;
mod worker;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use itertools::Itertools;
use tine_engine::{Config, Engine};

use crate::failure::{Failure, Result};

/// A columnar database for execution traces, with time-aware SQL and figures.
#[derive(Parser)]
#[command(name = "tine", version, after_help = "New here? Try: tine demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Load bundled traces, draw the classic figures, and suggest what to try next
    Demo(demo::Demo),
    /// Store trace files as feeds
    Ingest(ingest::Ingest),
    /// Run SQL on the store or straight on trace files
    Sql(sql::Sql),
    /// Draw the result of a query
    Plot(plot::Plot),
    /// Write a feed, or a window of it, as Chrome JSON for other viewers
    Export(export::Export),
    /// Run a score: SQL that writes results and figures, and asserts things about them
    Run(run::Run),
    /// Write one page with all that the packs can say about a feed
    Report(report::Report),
    /// Serve the explorer, Postgres clients and senders of traces, and run schedules
    Serve(serve::Serve),
    /// Say where two runs differ, ranked
    Diff(diff::Diff),
    /// Follow a Linux command or process: thread states, memory and stacks
    Record(record::Record),
    /// Run parts of queries for a server
    Worker(worker::Worker),
    /// Verify every file of the store
    Check(check::Check),
    /// Merge small files and free dropped ones
    Compact(compact::Compact),
    /// Print a script that completes tine's commands in a shell
    Completions(manual::Completions),
    /// Print the manual page
    Man(manual::ManualPage),
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
struct Global {
    /// The store: a folder or an s3:// URL
    #[arg(
        long,
        global = true,
        env = "TINE_STORE",
        default_value = "./tine-store",
        value_name = "PATH"
    )]
    store: String,
    /// The most memory to use, such as 512MB [default: half of the machine's]
    #[arg(long, global = true, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Add the pack of analyses in this folder, as $TINE_PACKS does for a list of them
    #[arg(long = "pack", global = true, value_name = "DIR")]
    packs: Vec<PathBuf>,
}

/// Kept where an interrupt can reach it, to remove a temporary store.
static ENGINE: OnceLock<Arc<Engine>> = OnceLock::new();

impl Global {
    /// Opens the store or, given traces, a temporary one that holds just those.
    async fn engine(&self, traces: &[PathBuf], long_lived: bool) -> Result<Arc<Engine>> {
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
}

/// Gives up on `work` at Ctrl-C.
async fn interruptible<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        result = work => result,
        Ok(()) = tokio::signal::ctrl_c() => Err(Failure::Interrupted),
    }
}

async fn run(Cli { command, global }: Cli) -> Result<()> {
    match command {
        Command::Demo(demo) => interruptible(demo.run(&global)).await,
        Command::Ingest(ingest) => ingest.run(&global).await,
        Command::Sql(sql) => sql.run(&global).await,
        Command::Plot(plot) => interruptible(plot.run(&global)).await,
        Command::Export(export) => interruptible(export.run(&global)).await,
        Command::Run(run) => interruptible(run.run(&global)).await,
        Command::Report(report) => interruptible(report.run(&global)).await,
        Command::Diff(diff) => interruptible(diff.run(&global)).await,
        Command::Record(record) => record.run(&global).await,
        Command::Worker(worker) => worker.run(&global).await,
        Command::Check(check) => interruptible(check.run(&global)).await,
        Command::Compact(compact) => interruptible(compact.run(&global)).await,
        Command::Completions(completions) => completions.run(),
        Command::Man(page) => page.run(),
        Command::Serve(serve) => serve.run(&global).await,
    }
}

/// Runs the command that the process's arguments give.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    if matches!(cli.command, Command::Serve(_) | Command::Worker(_)) {
        allocator::keep_freed_memory();
    }
    let result = tine_engine::runtime()
        .map_err(Failure::from)
        .and_then(|runtime| {
            // Planning needs the runtime's large stacks.
            let handle = runtime.handle().clone();
            let result =
                runtime.block_on(runtime.spawn_blocking(move || handle.block_on(run(cli))));
            runtime.shutdown_background();
            result.map_err(tine_engine::Error::from)?
        });
    if let Some(engine) = ENGINE.get() {
        engine.remove_temporary_store();
    }
    result.map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS)
}
