//! `tine diff`: where two runs differ, ranked.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tine_engine::Engine;
use tine_engine::diff::{Request, Subject};
use tine_engine::output::{RowFormat, write_rows};

use crate::failure::{Failure, Result};
use crate::terminal::Output;
use crate::{Global, outputs, sources};

#[derive(clap::Args)]
pub struct Diff {
    /// The runs before: a feed, wildcards such as 'base-*', a label KEY=VALUE, a trace file, or a
    /// folder of them
    #[arg(value_name = "FEED_A")]
    a: String,
    /// The runs after, likewise
    #[arg(value_name = "FEED_B")]
    b: String,
    /// Also write the answer as a page, with a differential flame graph
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// Compare calls, even if the feeds have more stacks
    #[arg(long, conflicts_with = "stacks")]
    calls: bool,
    /// Compare sampled stacks, of kind cpu unless another is given
    #[arg(long, value_name = "KIND", require_equals = true)]
    stacks: Option<Option<String>>,
    /// The most paths to list
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    limit: u32,
    /// The chance that all the intervals hold at once
    #[arg(long, value_name = "SHARE", default_value_t = 0.99, value_parser = share)]
    confidence: f64,
    /// A change of less than this share of a path's time is noise
    #[arg(long, value_name = "SHARE", default_value_t = 0.01, value_parser = share)]
    tolerance: f64,
    /// csv and json give the rows of compare
    #[arg(long, default_value = "table", value_parser = ["table", "csv", "json"])]
    format: String,
    /// End with status 1 if anything is slower
    #[arg(long)]
    fail_on_regression: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..1.0).contains(share));
    share.ok_or("give a number from 0 up to 1, such as 0.95")
}

impl Diff {
    pub async fn run(self, global: &Global) -> Result<()> {
        self.output
            .as_deref()
            .map(outputs::check_page_name)
            .transpose()?;
        let (engine, sides) = self.open(global).await?;
        let request = Request {
            sides,
            subject: (self.stacks.map(Subject::Stacks)).or(self.calls.then_some(Subject::Calls)),
            confidence: self.confidence,
            tolerance: self.tolerance,
            limit: self.limit.into(),
        };
        let mut diff = engine.diff(request).await?;
        if let Some(path) = &self.output {
            outputs::write(path, diff.page().await?).await?;
            outputs::announce(path);
        }
        let out = &mut Output;
        match RowFormat::named(&self.format) {
            None | Some(RowFormat::Table) => diff.write(out).await?,
            Some(format) => drop(write_rows(&format, diff.rows().await?, out).await?),
        }
        match self.fail_on_regression && diff.has_regression().await? {
            true => Err(Failure::AssertionsFailed),
            false => Ok(()),
        }
    }

    /// The store, or else just the traces that are named; and the feeds of each side.
    async fn open(&self, global: &Global) -> Result<(Arc<Engine>, [Vec<String>; 2])> {
        let (a, b) = (&self.a, &self.b);
        let are_traces = [global.is_trace(a).await, global.is_trace(b).await];
        if are_traces == [false; 2] {
            let engine = global.engine(&[], true).await?;
            let sides = [engine.feeds_like(a).await?, engine.feeds_like(b).await?];
            return Ok((engine, sides));
        }
        for (trace, other, is_trace) in [(a, b, are_traces[1]), (b, a, are_traces[0])] {
            if !is_trace && !Path::new(other).exists() {
                return Err(Failure::usage(
                    format!("{trace} is a trace file or folder, and {other} is not"),
                    "give two files or folders, or ingest them and give two feeds",
                ));
            }
        }
        let paths = [a, b].map(PathBuf::from);
        if let Some(output) = &self.output {
            outputs::check_not_among(output, &paths)?;
        }
        let (engine, mut sides) = (global.engine(&paths, true).await?, [Vec::new(), Vec::new()]);
        let (files, loaded) = (sources::find(&paths)?, engine.feeds_like("*").await?);
        for (path, feeds) in paths.iter().zip(&mut sides) {
            let own = sources::find(std::slice::from_ref(path))?;
            let own: Vec<_> = own
                .iter()
                .filter_map(|file| file.path.canonicalize().ok())
                .collect();
            let is_own = |path: &Path| path.canonicalize().is_ok_and(|path| own.contains(&path));
            let files = files
                .iter()
                .filter(|file| loaded.contains(&file.feed) && is_own(&file.path));
            feeds.extend(files.map(|file| file.feed.clone()));
            feeds.sort();
            if feeds.is_empty() {
                let problem = format!("{} holds no trace", path.display());
                return Err(Failure::usage(
                    problem,
                    "give a folder with a file for each run",
                ));
            }
        }
        Ok((engine, sides))
    }
}
