//! `tine demo`: loads the bundled traces and draws the classic figures from `queries/`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use tine_engine::{Access, Command, CopyTarget, IngestRequest, Landing, parse};
use tine_ingest::Source;

use crate::failure::Result;
use crate::ingest::summary::summary;
use crate::terminal::Output;
use crate::{Global, outputs};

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

/// Made-up runs for trying `align`: a name, how many samples, and how far through one signal the
/// run is at each share of its length. Uniform scaling suffices for the second, but not the third.
type Wave = (&'static str, u32, fn(f64) -> f64);
const WAVES: [Wave; 3] = [
    ("wave-even", 60, |share| share),
    ("wave-slow", 80, |share| share),
    ("wave-uneven", 70, |share| {
        share * share * (3.0 - 2.0 * share)
    }),
];

/// A spike, a plateau and a swell, as CSV with a sample each 10 ms.
fn wave(samples: u32, progress: fn(f64) -> f64) -> String {
    let rows = (0..samples).map(|sample| {
        let at = progress(f64::from(sample) / f64::from(samples - 1));
        let hump = |center: f64, width: f64| (1.0 - ((at - center) / width).powi(2)).max(0.0);
        let plateau = (4.0 * hump(0.45, 0.14)).min(1.0);
        let load = 10.0 + 80.0 * hump(0.15, 0.06) + 40.0 * plateau + 60.0 * hump(0.8, 0.12);
        format!("{},{load:.1}\n", sample * 10)
    });
    format!("time_ms,load\n{}", String::from_iter(rows))
}

const NEXT: &str = r#"
Try next:
  tine sql "SELECT name, count(*), format_duration(max(dur)) AS worst FROM intervals GROUP BY name"
  tine plot timeseries "SELECT * FROM samples WHERE name = 'Allocated Memory'" -o memory.png
  tine plot alignment "SELECT * FROM samples WHERE feed IN ('wave-even', 'wave-uneven')" -o waves.png
  tine report metronome -o metronome.html
  tine ingest your-trace.json
  tine sql      # a prompt
  tine serve    # the explorer, and a server for psql and notebooks"#;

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
        outputs::make_folder(&self.out)?;
        let traces = TRACES.map(|(feed, about, bytes)| (feed, "trace", about, bytes.to_vec()));
        let waves = WAVES.map(|(feed, samples, progress)| {
            let about = "a synthetic run for trying align";
            (feed, "csv", about, wave(samples, progress).into_bytes())
        });
        for (feed, extension, about, bytes) in traces.into_iter().chain(waves) {
            writeln!(Output, "Loading {feed}.{extension}, {about}.")?;
            let started = Instant::now();
            let request = IngestRequest {
                source: Source::Stream(Box::new(std::io::Cursor::new(bytes))),
                landing: Landing {
                    feed: feed.into(),
                    source: format!("bundled {feed}.{extension}"),
                    ..Landing::default()
                },
                options: Default::default(),
            };
            let ingested = engine.ingest(request, |_| ()).await;
            let help = "give the demo a store of its own with --store";
            let ingested = ingested.map_err(|error| error.with_help(help))?;
            writeln!(Output, "{}", summary(&ingested, started))?;
        }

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
                if let Some(path) = written {
                    writeln!(Output, "Wrote {path}")?;
                }
            }
        }
        Ok(writeln!(Output, "{NEXT}")?)
    }
}
