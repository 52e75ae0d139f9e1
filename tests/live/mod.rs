//! Live feeds through the real program: following, receiving and recording.

#![cfg(unix)]

mod follow;
mod receive;
#[cfg(target_os = "linux")]
mod record;

use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::support::Tine;

/// A process that is killed if the test ends first.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        Self(command.stderr(Stdio::null()).spawn().unwrap())
    }

    fn of(tine: &Tine, args: &[&str]) -> Self {
        Self::start(
            tine.command(args)
                .stdin(Stdio::piped())
                .stdout(Stdio::null()),
        )
    }

    fn signal(&mut self, name: &str) -> ExitStatus {
        let kill = format!("kill -{name} {}", self.0.id());
        Command::new("sh").args(["-c", &kill]).status().unwrap();
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[track_caller]
fn await_rows(tine: &Tine, sql: &str, expected: &[&str]) {
    let started = Instant::now();
    while tine.rows(sql) != expected {
        assert!(
            started.elapsed() < Duration::from_mins(1),
            "{sql}: {:?}",
            tine.rows(sql)
        );
        std::thread::sleep(Duration::from_millis(30));
    }
}

/// Every row of every table, and all that describes it.
fn contents(tine: &Tine, feed: &str) -> String {
    let tables = [
        "intervals",
        "samples",
        "events",
        "feedlets",
        "anomalies",
        "event_types",
    ];
    let queries = tables.map(|it| format!("SELECT * FROM {it} WHERE feed = '{feed}';"));
    let described = "format, type_space, start_ts, end_ts, live, properties, clock";
    let sql = format!(
        "{} SELECT {described} FROM feeds WHERE feed = '{feed}'",
        queries.concat()
    );
    let text = tine.ok(&["sql", "--format", "csv", &sql]);
    text.replace(&format!("\n{feed},"), "\n")
}
