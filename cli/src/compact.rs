//! `tine compact`.

use std::io::Write;
use std::time::Duration;

use tine_engine::Error;
use tine_engine::upkeep::Grace;
use tine_schema::format_duration;

use crate::Global;
use crate::failure::{Result, report_all};
use crate::terminal::Output;
use crate::words::{counted, files};

#[derive(clap::Args)]
#[command(after_help = "It may run while others read and write.")]
pub struct Compact {
    /// Keep what was dropped, replaced or merged for this long, for the queries that still read
    /// it [default: $TINE_GRACE, or 10min]
    #[arg(long, value_name = "DURATION", value_parser = Grace::parse)]
    grace: Option<Duration>,
    /// Free the files of writes that began this long ago and never finished. One that is still
    /// running then fails [default: 24h]
    #[arg(long, value_name = "DURATION", value_parser = Grace::parse)]
    abandon_after: Option<Duration>,
}

impl Compact {
    pub async fn run(self, global: &Global) -> Result<()> {
        let usual = Grace::from_environment().map_err(Error::from)?;
        let grace = Grace {
            readers: self.grace.unwrap_or(usual.readers),
            writers: self.abandon_after.unwrap_or(usual.writers),
        };
        // Were only the log lost, every file would look unused.
        let engine = global.existing_store().await?;
        let compacted = engine.compact(grace).await?;
        let freed = compacted.freed;
        let ending = report_all(compacted.problems);
        if compacted.parts_merged > 0 {
            let merged = counted(compacted.parts_merged as u64, "small files");
            writeln!(Output, "Merged away {merged} of tables")?;
        }
        writeln!(
            Output,
            "Freed {} and trimmed {} from the log",
            files(freed.freed),
            counted(freed.commits_trimmed as u64, "commits")
        )?;
        for (kept, period, why, option) in [
            (
                freed.kept_for_readers,
                grace.readers,
                "that queries may still read",
                "--grace",
            ),
            (
                freed.kept_for_writers,
                grace.writers,
                "of unfinished writes",
                "--abandon-after",
            ),
        ] {
            if kept.files > 0 {
                let (kept, period) = (files(kept), format_duration(period.as_nanos() as i128));
                writeln!(
                    Output,
                    "Kept {kept} {why}, for up to {period}; see {option}"
                )?;
            }
        }
        ending
    }
}
