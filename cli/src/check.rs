//! `tine check`.

use std::io::Write;

use indicatif::{ProgressBar, ProgressStyle};

use crate::Global;
use crate::failure::{Result, report_all};
use crate::terminal::Output;
use crate::words::{counted, files};

#[derive(clap::Args)]
#[command(
    after_help = "It reads every file that the store needs and compares it with its checksums. \
    It changes nothing, and may run while others read and write. Damage gives exit status 2."
)]
pub struct Check {
    /// Check just these feeds
    #[arg(value_name = "FEED")]
    feeds: Vec<String>,
}

impl Check {
    pub async fn run(self, global: &Global) -> Result<()> {
        let engine = global.existing_store().await?;
        let style =
            ProgressStyle::with_template("checking {wide_bar} {human_pos}/{human_len} feeds");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        let progress = |done: usize, all: usize| {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        };
        let checked = engine.check(&self.feeds, progress).await;
        bar.finish_and_clear();
        let checked = checked?;
        let verdict = match checked.damage.len() {
            0 => "no damage".to_owned(),
            damaged => format!("{} damaged or missing", counted(damaged as u64, "files")),
        };
        let ending = report_all(checked.damage);
        writeln!(
            Output,
            "Checked {} and {}: {} sound, {verdict}",
            counted(checked.feeds as u64, "feeds"),
            counted(checked.tables as u64, "tables"),
            files(checked.verified),
        )?;
        ending
    }
}
