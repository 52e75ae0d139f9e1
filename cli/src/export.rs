//! `tine export`: writes a feed, or a window of it, for other viewers.

use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;
use tine_engine::Moment;
use tine_engine::output::write_file;

use crate::failure::Result;
use crate::sources::is_stdin;
use crate::terminal::say;
use crate::{Global, outputs, words};

#[derive(clap::Args)]
pub struct Export {
    /// A feed of the store, or a trace file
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
    pub async fn run(self, global: &Global) -> Result<()> {
        outputs::check_name(
            &self.output,
            &["json", "gz"],
            "Chrome's JSON",
            ".json or .json.gz",
        )?;
        let (engine, feed) = global.feed(&self.feed, &self.output, false).await?;
        let window = [self.from, self.to];
        if is_stdin(&self.output) {
            engine.export(&feed, window, &mut std::io::stdout()).await?;
            return Ok(());
        }
        let rows = write_file(&self.output, async |file| {
            if outputs::extension(&self.output) != "gz" {
                return engine.export(&feed, window, file).await;
            }
            let mut compressed = GzEncoder::new(file, Compression::new(3));
            let rows = engine.export(&feed, window, &mut compressed).await?;
            compressed.finish()?;
            Ok(rows)
        });
        let rows = words::rows(&rows.await?);
        say(format_args!("Wrote {rows} to {}", self.output.display()));
        Ok(())
    }
}
