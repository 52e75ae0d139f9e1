//! Sessions that read small random tables in awkward ways.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::util::display::array_value_to_string;
use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session as CatalogSession};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext, col};
use datafusion::sql::parser::Statement;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap()
});

/// `PROPTEST_CASES` asks for a longer run.
pub fn cases(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A row of the tables `a` and `b`. Its position there is its `id`.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub id: i64,
    pub k: Option<i64>,
    pub ts: Option<i64>,
    pub dur: Option<i64>,
    pub value: Option<f64>,
}

impl Row {
    pub fn span(&self) -> Option<(i64, i64)> {
        Some((self.ts?, self.ts? + self.dur?))
    }
}

/// The ranges are tiny so that ties, touching ends, nesting and instants are common.
pub fn rows_with(
    durs: impl Strategy<Value = i64>,
    values: impl Strategy<Value = f64>,
) -> impl Strategy<Value = Vec<Row>> {
    use proptest::option::weighted;
    let row = (
        weighted(0.9, 0..2_i64),
        weighted(0.95, -20..20_i64),
        weighted(0.95, durs),
        weighted(0.9, values),
    );
    proptest::collection::vec(row, 0..40).prop_map(|rows| {
        (0..)
            .zip(rows)
            .map(|(id, (k, ts, dur, value))| Row {
                id,
                k,
                ts,
                dur,
                value,
            })
            .collect()
    })
}

pub fn durs() -> impl Strategy<Value = i64> {
    prop_oneof![8 => 0..5_i64, 1 => 0..40_i64]
}

pub fn rows() -> impl Strategy<Value = Vec<Row>> {
    rows_with(durs(), (-9..9).prop_map(f64::from))
}

/// How a query is run, which must never change its answer.
#[derive(Clone, Debug)]
pub struct Conditions {
    pub batch_rows: usize,
    pub partitions: usize,
    pub memory: Option<usize>,
    /// The SQL type of `k`.
    pub key_type: DataType,
    /// Whether the filter groups by `k`.
    pub keyed: bool,
    /// Whether the tables are stored in the order that the filter needs, and say so.
    pub ordered: bool,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            batch_rows: 8192,
            partitions: 2,
            memory: None,
            key_type: DataType::Int64,
            keyed: false,
            ordered: false,
        }
    }
}

pub fn conditions() -> impl Strategy<Value = Conditions> {
    let dictionary = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
    let key_types = vec![
        DataType::Int64,
        DataType::Int16,
        DataType::Utf8View,
        DataType::Float64,
        dictionary,
    ];
    let memory = proptest::sample::select(vec![None, Some(1), Some(6000)]);
    (
        prop_oneof![1..8_usize, Just(64)],
        1..4_usize,
        memory,
        proptest::sample::select(key_types),
        any::<(bool, bool)>(),
    )
        .prop_map(
            |(batch_rows, partitions, memory, key_type, (keyed, ordered))| Conditions {
                batch_rows,
                partitions: if ordered { 1 } else { partitions },
                memory,
                key_type,
                keyed,
                ordered,
            },
        )
}

impl Conditions {
    pub fn by(&self) -> &'static str {
        if self.keyed { ", by => k" } else { "" }
    }

    /// The key as an item of a select list.
    pub fn key(&self) -> &'static str {
        if self.keyed { "k" } else { "NULL AS k" }
    }

    pub fn key_of(&self, row: &Row) -> Option<i64> {
        row.k.filter(|_| self.keyed)
    }

    /// Each group's rows, in time order and then input order.
    pub fn groups(&self, rows: &[Row]) -> Vec<(Option<i64>, Vec<Row>)> {
        let sorted = rows.iter().copied().sorted_by_key(|row| row.ts);
        sorted
            .into_group_map_by(|row| self.key_of(row))
            .into_iter()
            .collect()
    }

    pub fn session(&self, a: &[Row], b: &[Row]) -> Session {
        let session = Session::new(self);
        for (name, mut rows) in [("a", a.to_vec()), ("b", b.to_vec())] {
            if self.ordered {
                rows.sort_by_key(|row| [self.key_of(row), row.ts].map(|n| n.unwrap_or(i64::MAX)));
            }
            let integers = |get: fn(&Row) -> Option<i64>| {
                Arc::new(rows.iter().map(get).collect::<Int64Array>()) as ArrayRef
            };
            let table = RecordBatch::try_from_iter_with_nullable([
                ("id", integers(|row| Some(row.id)), false),
                (
                    "k",
                    cast(&integers(|row| row.k), &self.key_type).unwrap(),
                    true,
                ),
                ("ts", integers(|row| row.ts), true),
                ("dur", integers(|row| row.dur), true),
                (
                    "value",
                    Arc::new(rows.iter().map(|row| row.value).collect::<Float64Array>()),
                    true,
                ),
            ]);
            session.register(name, &table.unwrap(), self);
        }
        session
    }
}

#[derive(Debug)]
struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn CatalogSession,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let planner =
            DefaultPhysicalPlanner::with_extension_planners(vec![tine_udfs::extension_planner()]);
        planner.create_physical_plan(plan, session).await
    }
}

pub struct Session(pub SessionContext);

impl Session {
    pub fn new(conditions: &Conditions) -> Self {
        let config = SessionConfig::new()
            .with_batch_size(conditions.batch_rows)
            .with_target_partitions(conditions.partitions)
            .with_round_robin_repartition(false)
            .with_repartition_file_scans(false)
            .set_str("datafusion.sql_parser.dialect", "postgresql");
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(bytes) = conditions.memory {
            runtime = runtime.with_memory_limit(bytes, 1.0);
        }
        let builder = SessionStateBuilder::new_with_default_features()
            .with_config(config)
            .with_runtime_env(runtime.build_arc().unwrap())
            .with_query_planner(Arc::new(Planner));
        Self(tine_udfs::install(builder).build().into())
    }

    /// A session with the views that `definitions` has as `name(columns) AS query`.
    pub fn with_views(definitions: &[&str]) -> Self {
        let session = Self::new(&Conditions::default());
        for definition in definitions {
            session.lines(&format!("CREATE VIEW {definition}"));
        }
        session
    }

    pub fn register(&self, name: &str, table: &RecordBatch, conditions: &Conditions) {
        let rows = table.num_rows();
        let partitions = (0..conditions.partitions).map(|partition| {
            let [from, to] = [partition, partition + 1].map(|p| p * rows / conditions.partitions);
            let starts = (from..to).step_by(conditions.batch_rows);
            starts
                .map(|start| table.slice(start, conditions.batch_rows.min(to - start)))
                .collect()
        });
        let mut table = MemTable::try_new(table.schema(), partitions.collect()).unwrap();
        if conditions.ordered {
            let order = ["k", "ts"].map(|name| col(name).sort(true, false));
            table = table.with_sort_order(vec![order[usize::from(!conditions.keyed)..].to_vec()]);
        }
        self.0.register_table(name, Arc::new(table)).unwrap();
    }

    pub async fn plan(&self, sql: &str) -> Result<LogicalPlan> {
        let state = self.0.state();
        let mut statement =
            state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
        let mut inner = &mut statement;
        if let Statement::Explain(explain) = inner {
            inner = &mut explain.statement;
        }
        if let Statement::Statement(statement) = inner {
            tine_udfs::prepare_statement(statement).unwrap();
        }
        state.statement_to_plan(statement).await
    }

    pub fn run(&self, sql: &str, parameters: Vec<ScalarValue>) -> Result<Vec<RecordBatch>> {
        RUNTIME.block_on(async {
            let plan = self.plan(sql).await?.with_param_values(parameters)?;
            self.0.execute_logical_plan(plan).await?.collect().await
        })
    }

    fn cells<T>(&self, sql: &str, cell: impl Fn(&ArrayRef, usize) -> T) -> Vec<Vec<T>> {
        let batches = self
            .run(sql, Vec::new())
            .unwrap_or_else(|error| panic!("{sql}: {error}"));
        let row = |batch: &RecordBatch, row| {
            batch
                .columns()
                .iter()
                .map(|column| cell(column, row))
                .collect()
        };
        batches
            .iter()
            .flat_map(|batch| (0..batch.num_rows()).map(move |r| row(batch, r)))
            .collect()
    }

    /// Each row as text, in the order given.
    pub fn lines(&self, sql: &str) -> Vec<String> {
        let rows = self.cells(sql, |column, row| {
            match column.logical_nulls().is_some_and(|n| n.is_null(row)) {
                true => "NULL".to_owned(),
                false => array_value_to_string(column, row).unwrap(),
            }
        });
        rows.iter().map(|row| row.join(" ")).collect()
    }

    pub fn integers(&self, sql: &str) -> Vec<Vec<Option<i64>>> {
        let cell = |column: &ArrayRef, row| {
            let cell = cast(&column.slice(row, 1), &DataType::Int64).unwrap();
            cell.as_primitive::<Int64Type>().iter().next().unwrap()
        };
        sorted(self.cells(sql, cell))
    }

    pub fn floats(&self, sql: &str) -> Vec<Vec<Option<f64>>> {
        self.cells(sql, |column, row| {
            let cell = cast(&column.slice(row, 1), &DataType::Float64).unwrap();
            cell.as_primitive::<Float64Type>().iter().next().unwrap()
        })
    }

    pub fn error(&self, sql: &str) -> String {
        self.run(sql, Vec::new()).expect_err(sql).to_string()
    }

    pub fn explain(&self, sql: &str) -> String {
        self.lines(&format!("EXPLAIN {sql}")).join("\n")
    }
}

pub fn sorted<T: Ord>(rows: impl IntoIterator<Item = T>) -> Vec<T> {
    rows.into_iter().sorted().collect()
}

/// Compares rows in any order. Their first two cells must tell them apart.
pub fn assert_close(
    mut found: Vec<Vec<Option<f64>>>,
    mut expected: Vec<Vec<Option<f64>>>,
    tolerance: f64,
) {
    for rows in [&mut found, &mut expected] {
        rows.sort_by(|a, b| {
            a[..2]
                .partial_cmp(&b[..2])
                .unwrap_or(std::cmp::Ordering::Equal)
        });
    }
    assert_eq!(found.len(), expected.len(), "{found:?}\n{expected:?}");
    for (found, expected) in found.iter().zip(&expected) {
        let close = found.iter().zip_eq(expected).all(|cells| match cells {
            (Some(a), Some(b)) => {
                (a - b).abs() <= tolerance * b.abs().max(1.0) || (a.is_nan() && b.is_nan())
            }
            (a, b) => a == b,
        });
        assert!(close, "found {found:?}, expected {expected:?}");
    }
}

/// The maximal stretches of `range` whose every nanosecond is `inside`, as `(ts, dur)`.
pub fn stretches(range: std::ops::Range<i64>, inside: impl Fn(i64) -> bool) -> Vec<(i64, i64)> {
    let cells = range.filter(|&t| inside(t)).map(|t| (t, 1));
    cells
        .coalesce(|a, b| {
            if a.0 + a.1 == b.0 {
                Ok((a.0, a.1 + 1))
            } else {
                Err((a, b))
            }
        })
        .collect()
}

pub fn covers(rows: &[Row], time: i64) -> bool {
    rows.iter()
        .filter_map(Row::span)
        .any(|(ts, end)| (ts..end).contains(&time))
}

/// The sample in force, of rows in time order.
pub fn in_force(rows: &[Row], time: i64) -> Option<&Row> {
    rows.iter()
        .rfind(|row| row.value.is_some() && row.ts.is_some_and(|ts| ts <= time))
}

/// Every time that a random row can touch.
pub const ALL_TIME: std::ops::Range<i64> = -21..61;
