//! Recognises the queries that can be drawn from [thinned](super::thinned) rows.

use std::sync::Arc;

use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, TableScan};
use datafusion::sql::sqlparser::ast::{
    FunctionArg, FunctionArgExpr, Ident, ObjectName, Query, SetExpr, TableFactor,
};
use itertools::Itertools;
use tine_figures::Kind;
use tine_schema::Table;
use tine_store::{FeedEntry, Snapshot};

use crate::Result;
use crate::planning::Planning;
use crate::scan::TraceTable;
use crate::sql::{constant_text, table_call};

/// A smaller table is drawn from all of its rows about as quickly, and with their counts.
const LEAST_ROWS: u64 = 100_000;

/// Some columns of one feed's table, and perhaps of just one feedlet, counter or kind of event.
pub(super) struct BaseStream {
    pub table: Table,
    pub feed: Arc<FeedEntry>,
    pub feedlet: Option<i64>,
    pub name: Option<String>,
    selected: Vec<String>,
    /// The query that names its threads, unless they keep their recorded names.
    pub naming: Option<Box<Query>>,
}

fn tables_drawn_by(kind: Kind) -> &'static [Table] {
    match kind {
        Kind::Timeline => &[Table::Intervals, Table::Events, Table::Flows],
        Kind::Execution => &[Table::Intervals, Table::Events],
        Kind::Threadmap => &[Table::States],
        Kind::Timeseries => &[Table::Samples],
        _ => &[],
    }
}

/// Without these, rows that thinning kept apart would be drawn as one stream.
fn needed_columns(table: Table) -> &'static [&'static str] {
    match table {
        Table::Intervals => &["feed", "feedlet", "thread", "ts", "dur", "name"],
        Table::States => &["feed", "feedlet", "thread", "ts", "dur", "state"],
        Table::Events | Table::Stacks => &["feed", "feedlet", "thread", "ts", "name"],
        Table::Samples => &["ts", "name", "value"],
        Table::Flows => &["feed", "from_id", "to_id"],
    }
}

/// The streams that the query puts together, if it does no more than that and one is large.
pub(super) fn base_streams(
    planning: &Planning,
    (query, plan): (&Query, &LogicalPlan),
    kind: Kind,
) -> Result<Option<Vec<BaseStream>>> {
    let (tables, snapshot) = (tables_drawn_by(kind), planning.catalog.reading.snapshot());
    if tables.is_empty() {
        return Ok(None);
    }
    let streams = match BaseStream::of_thread_states(query, &snapshot) {
        Some(states) => Some(vec![states]),
        None => scans_in(&planning.state.optimize(plan)?).and_then(|scans| {
            let stream = |scan| BaseStream::of_scan(scan, &snapshot);
            scans.into_iter().map(stream).collect()
        }),
    };
    let mut streams: Vec<_> = streams.unwrap_or_default();
    // A timeline's query may be shown as an execution, which has no arrows.
    streams.retain(|it| (it.table, kind) != (Table::Flows, Kind::Execution));
    // Two streams of one thread's calls would have to be merged.
    let calls = streams.iter().filter(|it| it.table == Table::Intervals);
    let can_be_thinned = streams.iter().all(|it| tables.contains(&it.table))
        && streams.iter().any(BaseStream::is_large)
        && calls.map(|it| &it.feed.name).all_unique();
    Ok(can_be_thinned.then_some(streams))
}

/// The scans, if the plan only selects their columns and unites them by name.
fn scans_in(plan: &LogicalPlan) -> Option<Vec<&TableScan>> {
    let names = |plan: &LogicalPlan| {
        plan.schema()
            .fields()
            .iter()
            .map(|it| it.name().clone())
            .collect_vec()
    };
    let is_plain = match plan {
        LogicalPlan::TableScan(scan) => return scan.fetch.is_none().then(|| vec![scan]),
        LogicalPlan::SubqueryAlias(_) => true,
        LogicalPlan::Union(union) => union.inputs.iter().all(|it| names(it) == names(plan)),
        LogicalPlan::Projection(projection) => {
            let mut columns = projection.expr.iter().zip(names(plan));
            columns.all(|(expr, name)| match expr.clone().unalias() {
                Expr::Column(column) => column.name == name,
                other => other.as_literal().is_some_and(|value| value.is_null()),
            })
        }
        _ => false,
    };
    let inputs = is_plain.then(|| plan.inputs())?.into_iter();
    inputs
        .map(scans_in)
        .collect::<Option<Vec<_>>>()
        .map(|scans| scans.concat())
}

impl BaseStream {
    pub fn selects(&self, column: &str) -> bool {
        self.selected.iter().any(|own| own == column)
    }

    fn is_large(&self) -> bool {
        (self.feed.rows.get(&self.table)).is_some_and(|&rows| rows >= LEAST_ROWS)
    }

    fn of_scan(scan: &TableScan, snapshot: &Snapshot) -> Option<Self> {
        let provider = source_as_provider(&scan.source).ok()?;
        let table = provider.downcast_ref::<TraceTable>()?.table;
        let (mut feed, mut feedlet, mut name) = (None, None, None);
        for filter in &scan.filters {
            let Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Eq,
                right,
            }) = filter
            else {
                return None;
            };
            let value = right.as_literal()?;
            let text = || value.try_as_str().flatten();
            match &*left.try_as_col()?.name {
                "feed" if feed.is_none() => feed = Some(text()?),
                "feedlet" if feedlet.is_none() => feedlet = Some(value.clone().try_into().ok()?),
                "name" if name.is_none() && matches!(table, Table::Samples | Table::Events) => {
                    name = Some(text()?.to_owned());
                }
                _ => return None,
            }
        }
        let selected = scan.projected_schema.fields().iter();
        let stream = Self {
            table,
            feed: Arc::clone(snapshot.feeds.get(feed?)?),
            feedlet,
            name,
            selected: selected.map(|field| field.name().clone()).collect(),
            naming: None,
        };
        let mut needed = needed_columns(table).iter();
        needed.all(|name| stream.selects(name)).then_some(stream)
    }

    /// `SELECT * FROM thread_states(feed)` is the feed's states, with the names of `thread_names`.
    fn of_thread_states(query: &Query, snapshot: &Snapshot) -> Option<Self> {
        let mut naming = Box::new(query.clone());
        let SetExpr::Select(select) = &mut *naming.body else {
            return None;
        };
        let relation = &mut select.from.first_mut()?.relation;
        let [FunctionArg::Unnamed(FunctionArgExpr::Expr(feed))] =
            &table_call(relation, "thread_states")?[..]
        else {
            return None;
        };
        if query.to_string() != format!("SELECT * FROM thread_states({feed})") {
            return None;
        }
        let feed = Arc::clone(snapshot.feeds.get(&constant_text(feed)?)?);
        if let TableFactor::Table { name, .. } = relation {
            *name = ObjectName::from(vec![Ident::new("thread_names")]);
        }
        Some(Self {
            table: Table::States,
            feed,
            feedlet: None,
            name: None,
            selected: needed_columns(Table::States)
                .iter()
                .map(|&it| it.into())
                .collect(),
            naming: Some(naming),
        })
    }
}
