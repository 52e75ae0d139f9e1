//! `tine diff`: where two runs differ, ranked.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tine_engine::diff::{Request, Subject};
use tine_engine::output::{RowFormat, write_rows};
use tine_engine::{Config, Engine};

use crate::failure::{Failure, Result};
use crate::report::{check_page_name, write_page};
use crate::{Global, sources};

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
        self.output.as_deref().map(check_page_name).transpose()?;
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
            write_page(path, &diff.page().await?).await?;
            eprintln!("Wrote {}", path.display());
        }
        let out = &mut std::io::stdout();
        match RowFormat::named(&self.format) {
            None | Some(RowFormat::Table) => diff.write(out).await?,
            Some(format) => drop(write_rows(&format, diff.rows().await?, out).await?),
        }
        match self.fail_on_regression && diff.has_regression().await? {
            true => Err(Failure::AssertionsFailed),
            false => Ok(()),
        }
    }

    /// A folder may well have the name of a feed, which then wins.
    async fn names_feeds(&self, global: &Global) -> bool {
        let config = Config {
            store: Some(global.store.clone()),
            ..Config::default()
        };
        let Ok(store) = Engine::open(config) else {
            return false;
        };
        store.feeds_like(&self.a).await.is_ok() && store.feeds_like(&self.b).await.is_ok()
    }

    /// The store, or else just the traces that are named; and the feeds of each side.
    async fn open(&self, global: &Global) -> Result<(Arc<Engine>, [Vec<String>; 2])> {
        let output = self.output.as_deref().unwrap_or(Path::new(""));
        let paths = [&self.a, &self.b].map(PathBuf::from);
        let traces = |side: &String| sources::feed_or_trace(&mut side.clone(), output);
        let are_traces = [traces(&self.a)?, traces(&self.b)?].map(|found| !found.is_empty());
        let are_paths = (0..2).all(|side| are_traces[side] || paths[side].is_dir());
        if !are_paths || (are_traces == [false; 2] && self.names_feeds(global).await) {
            if let Some(trace) = are_traces.iter().position(|&is_trace| is_trace) {
                return Err(Failure::usage(
                    format!(
                        "{} is a trace file, and {} is not",
                        paths[trace].display(),
                        paths[1 - trace].display()
                    ),
                    "give two files or folders, or ingest the file and give two feeds",
                ));
            }
            let engine = global.engine(&[], true).await?;
            let sides = [
                engine.feeds_like(&self.a).await?,
                engine.feeds_like(&self.b).await?,
            ];
            return Ok((engine, sides));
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
