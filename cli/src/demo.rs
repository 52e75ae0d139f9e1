//! `tine demo`: loads the bundled traces and draws the classic figures from `queries/`.

use std::path::PathBuf;
use std::time::Instant;

use tine_engine::{Access, Command, CopyTarget, IngestRequest, Landing, parse};
use tine_ingest::Source;

use crate::Global;
use crate::failure::Result;
use crate::ingest::summarise;

const TRACES: [(&str, &str, &[u8]); 2] = [
    (
        "metronome",
        "a modelled trace of a real-time garbage collector",
        include_bytes!("../demo/metronome.trace.zst"),
    ),
    (
        "audio",
        "a recorded trace of a 22.05 kHz audio task",
        include_bytes!("../demo/audio.trace.zst"),
    ),
];

const NEXT: &str = r#"
Try next:
  tine sql "SELECT name, count(*), format_duration(max(dur)) AS worst FROM intervals GROUP BY name"
  tine plot timeseries "SELECT * FROM samples WHERE name = 'Allocated Memory'" -o memory.png
  tine report metronome -o metronome.html
  tine ingest your-trace.json
  tine sql      # a prompt
  tine serve    # for psql, notebooks and BI tools"#;

#[derive(clap::Args)]
pub struct Demo {
    /// The folder for the figures
    #[arg(long, value_name = "DIR", default_value = "tine-demo")]
    out: PathBuf,
    /// The format of the figures
    #[arg(long, default_value = "svg", value_parser = ["svg", "png", "pdf", "html"])]
    format: String,
}

impl Demo {
    pub async fn run(self, global: &Global) -> Result<()> {
        let engine = global.engine(&[], true).await?;
        for (feed, about, bytes) in TRACES {
            println!("Loading {feed}.trace, {about}.");
            let started = Instant::now();
            let request = IngestRequest {
                source: Source::Stream(Box::new(bytes)),
                landing: Landing {
                    feed: feed.into(),
                    source: format!("bundled {feed}.trace"),
                    ..Landing::default()
                },
                options: Default::default(),
            };
            let ingested = engine.ingest(request, |_| ()).await;
            summarise(
                &ingested.map_err(|error| {
                    error.with_help("give the demo a store of its own with --store")
                })?,
                started,
            )?;
        }

        std::fs::create_dir_all(&self.out)?;
        let mut session = engine.session(Access::Local);
        for sql in tine_queries::tuningfork_figures() {
            for mut statement in parse(sql)? {
                let written = match &mut statement.command {
                    Command::Copy(tine_engine::Copy {
                        target: CopyTarget::ToFile(path),
                        ..
                    }) => {
                        let file = self.out.join(&path).with_extension(&self.format);
                        *path = file.display().to_string();
                        Some(path.clone())
                    }
                    _ => None,
                };
                session.execute(&statement, Vec::new()).await?;
                written.iter().for_each(|path| println!("Wrote {path}"));
            }
        }
        println!("{NEXT}");
        Ok(())
    }
}
