//! The part of `tine serve` that runs schedules.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tine_engine::{Engine, Folders, Run, Scheduler};

use crate::failure::{Failure, Result};
use crate::terminal::say;

/// How late a run may start. Each look at the store is a request, which S3 charges for.
const POLL: Duration = Duration::from_millis(100);
const POLL_S3: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(next_help_heading = "Schedules")]
pub struct Schedules {
    /// The folder of the scores that schedules may run, and of their saved results
    #[arg(long, value_name = "DIR")]
    scores: Option<PathBuf>,
    /// The folder under which schedules may write files
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Leave the schedules to another server
    #[arg(long, conflicts_with_all = ["scores", "out", "once"])]
    no_schedules: bool,
    /// Do the runs that are due and exit, without listening for clients
    #[arg(long)]
    pub once: bool,
}

impl Schedules {
    pub fn scheduler(&self, engine: &Arc<Engine>) -> Result<Scheduler> {
        if let Some(scores) = self.scores.as_ref().filter(|folder| !folder.is_dir()) {
            let problem = format!("{} is not a folder", scores.display());
            return Err(Failure::usage(
                problem,
                "give --scores the folder that holds the scores",
            ));
        }
        let folders = Folders {
            inputs: self.scores.clone(),
            out: self.out.clone(),
            ..Folders::default()
        };
        Ok(Scheduler::new(Arc::clone(engine), folders))
    }

    /// Until `stop`, or with `--once` until nothing is due. `store` is its location.
    pub async fn run(
        &self,
        mut scheduler: Scheduler,
        store: &str,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        if self.no_schedules {
            return Ok(());
        }
        let poll = if store.starts_with("s3://") {
            POLL_S3
        } else {
            POLL
        };
        let (mut stop, mut ending, mut last_error) = (pin!(stop), Ok(()), None);
        loop {
            for news in scheduler.tick().await {
                match news {
                    Ok(run) if self.once || run.error.is_some() => {
                        tell(&run);
                        if self.once && run.error.is_some() {
                            ending = Err(Failure::AssertionsFailed);
                        }
                    }
                    Ok(_) => {}
                    Err(error) if self.once => return Err(error.into()),
                    Err(error) if last_error.as_ref() == Some(&error.message) => {}
                    Err(error) => {
                        last_error = Some(error.message.clone());
                        Failure::from(error.about("schedules")).report();
                    }
                }
            }
            if self.once && scheduler.is_idle() {
                return ending;
            } else if tokio::time::timeout(poll, &mut stop).await.is_ok() {
                scheduler.shut_down().await?;
                return if self.once {
                    Err(Failure::Interrupted)
                } else {
                    Ok(())
                };
            }
        }
    }
}

fn tell(run: &Run) {
    let feed = run.feed.as_ref().map(|feed| format!(" on {feed}"));
    let status = (run.error.as_ref()).map_or("ok".into(), |error| format!("failed: {error}"));
    let (schedule, number, feed) = (&run.schedule, run.number, feed.unwrap_or_default());
    say(format_args!("{schedule}, run {number}{feed}: {status}"));
    if let Some(folder) = &run.files {
        say(format_args!("  files: {}", folder.display()));
    }
}
