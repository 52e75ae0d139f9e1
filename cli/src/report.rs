//! `tine report`: one page with all that the packs can say about a feed.

use std::path::PathBuf;

use crate::failure::{Result, report_all};
use crate::terminal::say;
use crate::{Global, outputs};

#[derive(clap::Args)]
pub struct Report {
    /// A feed of the store, or a trace file
    feed: String,
    /// The page to write
    #[arg(short, long, value_name = "FILE.html", default_value = "report.html")]
    output: PathBuf,
}

impl Report {
    pub async fn run(self, global: &Global) -> Result<()> {
        outputs::check_page_name(&self.output)?;
        let (engine, feed) = global.feed(&self.feed, &self.output, true).await?;
        let report = engine.report(&feed).await?;
        outputs::write(&self.output, &report.html).await?;
        let chapters = report.chapters.join("; ");
        say(format_args!("Wrote {}: {chapters}", self.output.display()));
        report_all(report.problems)
    }
}
