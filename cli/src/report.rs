//! `tine report`: one page with all that the packs can say about a feed.

use std::io::Write;
use std::path::{Path, PathBuf};

use tine_engine::output::{printable, write_file};

use crate::failure::{Failure, Result, extension_among};
use crate::{Global, sources};

#[derive(clap::Args)]
pub struct Report {
    /// A feed of the store, or a trace file with its extension
    feed: String,
    /// The page to write
    #[arg(short, long, value_name = "FILE.html", default_value = "report.html")]
    output: PathBuf,
}

impl Report {
    pub async fn run(mut self, global: &Global) -> Result<()> {
        check_page_name(&self.output)?;
        let traces = sources::feed_or_trace(&mut self.feed, &self.output)?;
        let report = global
            .engine(&traces, true)
            .await?
            .report(&self.feed)
            .await?;
        write_page(&self.output, &report.html).await?;
        eprintln!(
            "Wrote {}: {}",
            self.output.display(),
            printable(&report.chapters.join("; "))
        );
        let mut ending = Ok(());
        for problem in report.problems {
            Failure::from(problem).report();
            ending = Err(Failure::Reported);
        }
        ending
    }
}

pub fn check_page_name(path: &Path) -> Result<()> {
    extension_among(path, &["html", "htm"], "a web page", ".html").map(drop)
}

pub async fn write_page(path: &Path, html: &str) -> Result<()> {
    Ok(write_file(path, async |file| Ok(file.write_all(html.as_bytes())?)).await?)
}
