//! Keeping a store: damage, faults, compaction, S3 and workers, through the real program.

mod compact;
mod damage;
mod faults;
mod s3;
mod spread;
mod workers;

use std::fmt::Write;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tine_engine::distributed::ClusterOptions;

use crate::support::Tine;

const PASSWORD: &str = "correct horsé";

/// A process that ends when this is dropped.
struct Running {
    process: Child,
    /// The first line that it printed.
    greeting: String,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let command = command.env("TINE_PASSWORD", PASSWORD);
        let mut running = Self {
            process: command
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
            greeting: String::new(),
        };
        let mut output = BufReader::new(running.process.stdout.take().unwrap());
        output.read_line(&mut running.greeting).unwrap();
        running.greeting.pop().expect("it ended without a word");
        running
    }

    fn worker(tine: &Tine) -> Self {
        Self::start(&mut tine.command(&["worker", "--listen", "0"]))
    }

    fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

fn cluster<'a>(workers: impl IntoIterator<Item = &'a Running>) -> ClusterOptions {
    ClusterOptions {
        workers: workers.into_iter().map(|it| it.greeting.clone()).collect(),
        password: PASSWORD.into(),
        authority: None,
    }
}

/// Chrome JSON with this many intervals on three threads, a few pauses, and two counters.
/// Times tie often.
fn trace(seed: u64, intervals: usize) -> String {
    let (mut random, mut json) = (StdRng::seed_from_u64(seed), "[".to_owned());
    for number in 0..intervals {
        let (ts, dur) = (random.random_range(0..intervals), random.random_range(0..9));
        let (tid, name) = match number % 40 {
            0 => (3, "pause"),
            _ => (
                number % 3,
                ["read", "write", "a rather long name"][random.random_range(0..3)],
            ),
        };
        write!(
            json,
            r#"{{"ph":"X","name":"{name}","pid":1,"tid":{tid},"ts":{ts},"dur":{dur},"args":{{"n":{}}}}},"#,
            number % 7
        )
        .unwrap();
        if number % 20 == 0 {
            let (name, value) = (
                ["heap", "queue"][number / 20 % 2],
                random.random_range(0..99),
            );
            write!(
                json,
                r#"{{"ph":"C","name":"{name}","pid":1,"ts":{ts},"args":{{"v":{value}}}}},"#
            )
            .unwrap();
        }
    }
    json.pop();
    json + "]"
}

/// With the feeds `run0`, `run1`, …, of these numbers of intervals.
fn with_runs(sizes: &[usize]) -> Tine {
    let tine = Tine::new();
    for (run, &size) in sizes.iter().enumerate() {
        tine.write(format!("runs/run{run}.json"), trace(run as u64, size));
    }
    tine.ok(&["ingest", "runs", "--label", "branch=main"]);
    tine
}

/// Reads every row, where a bare count would come from the manifest.
const CENSUS: &str = "SELECT feed, count(args), sum(ts + dur) FROM intervals GROUP BY 1 ORDER BY 1";
