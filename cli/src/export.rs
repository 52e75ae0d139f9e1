//! `tine export`: writes a feed, or a window of it, for other viewers.

use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;
use tine_engine::Moment;
use tine_engine::output::write_file;

use crate::Global;
use crate::failure::{Result, extension_among};
use crate::ingest::count_rows;
use crate::sources::{self, is_stdin};

#[derive(clap::Args)]
pub struct Export {
    /// A feed of the store, or a trace file with its extension
    feed: String,
    /// The window's start: a ts, such as 1500000000 or 1.5s, or a time after the feed's start, such as +2s
    #[arg(long, value_name = "TS", allow_hyphen_values = true)]
    from: Option<Moment>,
    /// The window's end, which is not in it
    #[arg(long, value_name = "TS", allow_hyphen_values = true)]
    to: Option<Moment>,
    /// The file to write, .json or .json.gz, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Export {
    pub async fn run(mut self, global: &Global) -> Result<()> {
        let extension = extension_among(
            &self.output,
            &["json", "gz"],
            "Chrome's JSON",
            ".json or .json.gz",
        )?;
        let traces = sources::feed_or_trace(&mut self.feed, &self.output)?;
        let engine = global.engine(&traces, false).await?;
        let window = [self.from, self.to];
        if is_stdin(&self.output) {
            engine
                .export(&self.feed, window, &mut std::io::stdout())
                .await?;
            return Ok(());
        }
        let rows = write_file(&self.output, async |file| {
            if extension != "gz" {
                return engine.export(&self.feed, window, file).await;
            }
            let mut compressed = GzEncoder::new(file, Compression::new(3));
            let rows = engine.export(&self.feed, window, &mut compressed).await?;
            compressed.finish()?;
            Ok(rows)
        });
        let rows = rows.await?;
        eprintln!(
            "Wrote {} to {}",
            if rows.is_empty() {
                "no rows".into()
            } else {
                count_rows(&rows)
            },
            self.output.display()
        );
        Ok(())
    }
}
