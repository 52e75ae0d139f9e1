//! `tine record`.

use std::ffi::OsString;

use crate::Global;
use crate::failure::{Failure, Result};
use crate::ingest::LandingFlags;
use crate::ingest::follow::RetentionFlags;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("subject").required(true),
    after_help = "Signals are passed on to the command, and its exit status is tine's. \
    With --pid, Ctrl-C ends the recording and leaves the process running."
)]
pub struct Record {
    /// The program to run, and its arguments
    #[arg(group = "subject", trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// A process that is running already
    #[arg(long, group = "subject", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// The feed's name [default: the program's, with a number if that is taken]
    #[arg(long, value_name = "NAME")]
    feed: Option<String>,
    #[command(flatten)]
    landing: LandingFlags,
    #[command(flatten)]
    retention: RetentionFlags,
}

impl Record {
    #[cfg(not(target_os = "linux"))]
    pub async fn run(self, _: &Global) -> Result<()> {
        let help = "ingest what this system's own profiler writes";
        Err(Failure::usage("tine record works only on Linux", help))
    }

    #[cfg(target_os = "linux")]
    pub async fn run(self, global: &Global) -> Result<()> {
        use tine_engine::live::{Stop, Target, produce};
        use tine_engine::{Error, ErrorKind};
        use tine_record::Subject;

        use crate::ingest::follow::conclude;
        use crate::signals::stop_signal;
        use crate::terminal::say;

        // Arguments may hold secrets, so the source has only the program.
        let (subject, source, program) = match self.pid {
            Some(pid) => {
                let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).map_err(|_| {
                    Failure::usage(tine_record::Error::NoProcess(pid), "ps lists the processes")
                })?;
                (
                    Subject::Process(pid),
                    format!("process {pid}"),
                    name.trim_end().into(),
                )
            }
            None => {
                let path = std::path::PathBuf::from(&self.command[0]);
                let name = path
                    .file_name()
                    .unwrap_or(path.as_os_str())
                    .to_string_lossy()
                    .into_owned();
                (
                    Subject::Command(self.command),
                    path.display().to_string(),
                    name,
                )
            }
        };
        let engine = global.engine(&[], false).await?;
        let name = match self.feed {
            Some(name) => name,
            None if self.landing.replace => program,
            None => engine.unused_feed_name(&program).await?,
        };
        let target = Target {
            source,
            retention: self.retention.retention(),
            ..self.landing.target(name)
        };
        let (stop, started) = (Stop::default(), std::time::Instant::now());
        let news = format!(
            "Recording {} as the live feed \"{}\".",
            target.source, target.name
        );
        let writer = engine.live_writer(target, Default::default())?;
        if self.pid.is_some() {
            let (signal, stop) = (stop_signal()?, stop.clone());
            say(format_args!("{news} Ctrl-C closes it."));
            let runtime = tokio::runtime::Handle::current();
            std::thread::spawn(move || {
                runtime.block_on(signal(1));
                stop.ask();
            });
        } else {
            say(news);
        }
        let own_stop = stop.clone();
        let produced = produce(writer, &stop, move |options, send| {
            let warn = |warning: &str| say(format_args!("warning: {warning}"));
            let recorded =
                tine_record::record(subject, options, send, || own_stop.is_asked(), warn);
            recorded.map_err(|error| Error::new(ErrorKind::Io, error))
        });
        let (stored, status) = conclude(produced.await.map_err(Error::from)?, started);
        // Standard output is the command's.
        stored.into_iter().for_each(say);
        match status? {
            Some(status) if !status.success() => tine_record::exit_as(status),
            _ => Ok(()),
        }
    }
}
