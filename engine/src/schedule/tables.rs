//! The tables `schedules` and `schedule_runs`.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::physical_plan::memory::MemoryStream;
use itertools::Itertools;
use tine_store::{Action, Change, Part, Snapshot, Store, UserTable};
use uuid::Uuid;

use super::trigger;
use crate::Result;
use crate::catalog::Reading;
use crate::catalog::columns::{batch, bigint, boolean, optional_text, text, time};
use crate::postgres::quote_literal;
use crate::tables::{StoredRows, define, write_parts};

const RUNS: &str = "schedule_runs";
pub(crate) const TABLES: [&str; 2] = ["schedules", RUNS];

/// A stored table like any other, so that a row can share a commit with its run's writes.
static NO_RUNS: LazyLock<UserTable> = LazyLock::new(|| UserTable {
    id: Uuid::nil(),
    ..define(RUNS, &run_rows(&[]).schema()).expect("its types can be stored")
});

/// A run that has ended. Times are nanoseconds since 1970.
#[derive(Clone, Debug)]
pub struct Run {
    pub schedule: String,
    pub number: u64,
    pub due: i64,
    pub started: i64,
    pub finished: i64,
    pub attempts: u32,
    pub feed: Option<String>,
    /// The folder of its files, if it wrote any.
    pub files: Option<PathBuf>,
    pub error: Option<String>,
}

fn run_rows(runs: &[&Run]) -> RecordBatch {
    batch(vec![
        text("schedule", runs, |run| &run.schedule),
        time("started", runs, |run| Some(run.started)),
        text("status", runs, |run| {
            if run.error.is_some() { "failed" } else { "ok" }
        }),
        optional_text("error", runs, |run| run.error.as_ref()),
        bigint("run", runs, |run| run.number.try_into().ok()),
        time("due", runs, |run| Some(run.due)),
        time("finished", runs, |run| Some(run.finished)),
        bigint("attempts", runs, |run| Some(run.attempts.into())),
        optional_text("feed", runs, |run| run.feed.as_ref()),
        optional_text("files", runs, |run| {
            Some(run.files.as_ref()?.to_string_lossy())
        }),
    ])
}

impl Run {
    /// Makes its row durable, for [`Self::record`].
    pub(super) async fn write(&self, store: &Store) -> Result<Vec<Part>> {
        let row = run_rows(&[self]);
        let rows = MemoryStream::try_new(vec![row.clone()], row.schema(), None)?;
        write_parts(store, &NO_RUNS, Box::pin(rows)).await
    }

    pub(super) fn record(snapshot: &Snapshot, parts: Vec<Part>) -> Change {
        match snapshot.tables.contains_key(RUNS) {
            true => Change::AddRows {
                table: RUNS.into(),
                parts,
            },
            false => Change::PutTable(Arc::new(UserTable {
                parts,
                ..NO_RUNS.clone()
            })),
        }
    }
}

fn schedule_rows(snapshot: &Snapshot) -> RecordBatch {
    let rows = &snapshot.schedules.values().collect_vec();
    batch(vec![
        text("schedule", rows, |row| &row.name),
        text("trigger", rows, |row| trigger::describe(&row.trigger)),
        boolean("paused", rows, |row| row.paused),
        boolean("running", rows, |row| row.progress.claim.is_some()),
        time("next_run", rows, |row| row.progress.next),
        bigint("runs", rows, |row| row.progress.runs.try_into().ok()),
        bigint("timeout", rows, |row| Some(row.timeout)),
        text("statement", rows, |row| match &row.action {
            Action::Sql(sql) => sql.clone(),
            Action::Score { path, variables } => {
                let set = variables
                    .iter()
                    .map(|(name, value)| format!(" SET {name} = {}", quote_literal(value)));
                format!("RUN {}{}", quote_literal(path), set.format(""))
            }
        }),
    ])
}

pub(crate) fn table(name: &str, reading: &Reading) -> Option<Arc<dyn TableProvider>> {
    let snapshot = reading.snapshot();
    if name == RUNS {
        // The columns are today's, so that rows of an earlier version gain the new ones as NULL.
        let parts = snapshot
            .tables
            .get(RUNS)
            .map(|runs| runs.parts.clone())
            .unwrap_or_default();
        let runs = UserTable {
            parts,
            ..NO_RUNS.clone()
        };
        return Some(Arc::new(StoredRows::of(&reading.store, &runs).ok()?));
    }
    let rows = TABLES.contains(&name).then(|| schedule_rows(&snapshot))?;
    Some(Arc::new(
        MemTable::try_new(rows.schema(), vec![vec![rows]]).ok()?,
    ))
}
