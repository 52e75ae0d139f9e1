//! `tine check`.

use std::io::Write;

use bytesize::ByteSize;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use tine_engine::Engine;
use tine_engine::upkeep::Amount;

use crate::Global;
use crate::failure::{Failure, Result};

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

pub fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", HumanCount(count as u64))
}

pub fn files(amount: Amount) -> String {
    let size = ByteSize(amount.bytes).display().si();
    format!("{} ({size})", counted(amount.files as usize, "file"))
}

/// A mistyped `--store` must not pass for an empty store.
pub async fn require_store(engine: &Engine, global: &Global) -> Result<()> {
    match engine.store_exists().await {
        Ok(false) => Err(Failure::usage(
            format!("there is no store at {}", global.store),
            "name one with --store or $TINE_STORE",
        )),
        _ => Ok(()),
    }
}

impl Check {
    pub async fn run(self, global: &Global) -> Result<()> {
        let engine = global.engine(&[], false).await?;
        require_store(&engine, global).await?;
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
            damaged => format!("{} damaged or missing", counted(damaged, "file")),
        };
        let mut ending = Ok(());
        for error in checked.damage {
            Failure::from(error).report();
            ending = Err(Failure::Reported);
        }
        let written = writeln!(
            std::io::stdout(),
            "Checked {} and {}: {} sound, {verdict}",
            counted(checked.feeds, "feed"),
            counted(checked.tables, "table"),
            files(checked.verified),
        );
        ending.and(written.map_err(Failure::from))
    }
}
