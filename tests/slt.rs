//! Runs every `.slt` file under `tests/slt`, each on its own copy of [`Tine::with_feeds`].
//! `SLT=snip` runs just the files whose paths contain `snip`.

use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use tine_engine::distributed::ClusterOptions;
use tine_engine::output::Cells;
use tine_engine::{Access, Config, Engine, Error, Outcome, Session, parse};

use crate::support::{Tine, files_in, in_checkout};

pub struct Database(pub Session);

fn engine(store: &str) -> Arc<Engine> {
    let config = Config {
        store: Some(store.to_owned()),
        memory: None,
        long_lived: true,
    };
    Engine::open(config).unwrap()
}

impl Database {
    pub fn open(tine: &Tine) -> Self {
        Self(engine(&tine.path("tine-store").to_string_lossy()).session(Access::Local))
    }

    pub async fn on_workers(store: &str, cluster: ClusterOptions) -> Self {
        let engine = engine(store);
        let absent = engine.use_workers(cluster).await.unwrap();
        assert!(absent.is_empty(), "{absent:?}");
        Self(engine.session(Access::Local))
    }

    /// The rows of the last statement, or `None` if it gives none.
    pub async fn rows(&mut self, sql: &str) -> Result<Option<Vec<Vec<String>>>, Error> {
        let mut last = None;
        for statement in parse(sql)? {
            let Outcome::Rows(mut batches) = self.0.execute(&statement, Vec::new()).await? else {
                last = None;
                continue;
            };
            // Clients are told the types before the query runs.
            let described = self.0.describe(&statement, &[]).await?.columns;
            assert_eq!(described, Some(batches.schema()), "{sql}");
            let rows = last.insert(Vec::new());
            while let Some(batch) = batches.try_next().await? {
                let columns = batch
                    .columns()
                    .iter()
                    .map(|column| Cells::new(column))
                    .collect::<Result<Vec<_>, _>>()?;
                for row in 0..batch.num_rows() {
                    let cell = |cells: &Cells| {
                        Ok(match cells.get(row, &mut String::new())? {
                            None => "NULL".to_owned(),
                            Some("") => "(empty)".to_owned(),
                            Some(text) => text.replace('\n', "\\n"),
                        })
                    };
                    rows.push(columns.iter().map(cell).collect::<Result<_, Error>>()?);
                }
            }
        }
        Ok(last)
    }
}

#[async_trait::async_trait]
impl AsyncDB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let rows = self.rows(sql).await?;
        Ok(
            rows.map_or(DBOutput::StatementComplete(0), |rows| DBOutput::Rows {
                types: Vec::new(),
                rows,
            }),
        )
    }

    async fn shutdown(&mut self) {}
}

/// Runs `test` where statements can be planned.
pub fn in_runtime(test: impl AsyncFnOnce() + Send + 'static) {
    let runtime = tine_engine::runtime().unwrap();
    let handle = runtime.handle().clone();
    if let Err(error) = runtime.block_on(runtime.spawn_blocking(move || handle.block_on(test()))) {
        std::panic::resume_unwind(error.into_panic());
    }
}

async fn failures_in(file: &Path, open: impl AsyncFn(&Tine) -> Database) -> Vec<String> {
    let tine = Tine::with_feeds();
    tine.ingest_named_in(&std::fs::read_to_string(file).unwrap());
    let mut runner = Runner::new(|| async { Ok(open(&tine).await) });
    let mut failures = Vec::new();
    for record in sqllogictest::parse_file(file).unwrap() {
        failures.extend(
            runner
                .run_async(record)
                .await
                .err()
                .map(|error| error.display(false).to_string()),
        );
    }
    failures
}

pub async fn run_suite(open: impl AsyncFn(&Tine) -> Database) {
    let wanted = std::env::var("SLT").unwrap_or_default();
    let mut files = files_in(&in_checkout("tests/slt"));
    files.retain(|file| file.to_string_lossy().contains(&wanted));
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for file in files {
        failures.extend(failures_in(&file, &open).await);
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn sql_logic() {
    in_runtime(async || run_suite(async |tine| Database::open(tine)).await);
}
