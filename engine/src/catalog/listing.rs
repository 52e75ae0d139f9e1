//! What a session can name, for clients' catalogs and for completion.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::SchemaProvider;
use itertools::Itertools;

use crate::{Result, Session};

/// A table or a view.
pub struct Relation {
    pub name: String,
    pub description: Option<&'static str>,
    pub temporary: bool,
    pub view_sql: Option<String>,
    /// Empty for a view that no longer plans.
    pub columns: SchemaRef,
}

/// A function written in SQL, from the store or a pack.
pub struct FunctionDoc {
    pub name: String,
    pub arguments: String,
    pub description: String,
    /// The body, and the whole `CREATE FUNCTION`.
    pub sql: String,
    pub definition: String,
}

fn description(table: &str) -> Option<&'static str> {
    Some(match table {
        "intervals" => "Calls, pauses and whatever else lasts a while",
        "samples" => "Values of counters, each of which holds until the next",
        "events" => "What happens at a moment",
        "states" => "Whether each thread was running, waiting, blocked or sleeping",
        "stacks" => "Sampled call stacks",
        "flows" => "Causal links between intervals",
        "feeds" => "The traces in the store",
        "feedlets" => "The threads, processors and tracks of each feed",
        "event_types" => "The kinds of event that each feed declares",
        "anomalies" => "What was odd in each source, and how often",
        "schedules" => "What runs by the clock or on each new feed",
        "schedule_runs" => "Each run of a schedule, and how it ended",
        _ => return None,
    })
}

impl Session {
    pub async fn relations(&mut self) -> Result<Vec<Relation>> {
        self.planning().await?.plan_all_views().await;
        let mut relations = Vec::new();
        for name in self.catalog.table_names() {
            let table = self.catalog.table(&name).await?;
            let temporary = self.catalog.temporary.lock().contains_key(&name);
            relations.push(Relation {
                description: description(&name),
                temporary,
                view_sql: self.catalog.view(&name).map(|view| view.sql.clone()),
                columns: table.map_or_else(|| Arc::new(Schema::empty()), |table| table.schema()),
                name,
            });
        }
        Ok(relations)
    }

    /// As of the session's last statement.
    pub fn functions(&self) -> Vec<FunctionDoc> {
        let names = self.catalog.function_names();
        let functions = names
            .iter()
            .filter_map(|name| self.catalog.function(name).ok()?);
        functions.map(|function| function.doc()).collect()
    }

    /// The names of tables, columns, functions and feeds, for completion.
    pub async fn vocabulary(&mut self) -> Result<Vec<String>> {
        let mut words = Vec::new();
        for relation in self.relations().await? {
            words.extend(
                relation
                    .columns
                    .fields()
                    .iter()
                    .map(|field| field.name().clone()),
            );
            words.push(relation.name);
        }
        let state = self.context().state();
        words.extend(
            state
                .scalar_functions()
                .keys()
                .chain(state.aggregate_functions().keys())
                .chain(state.window_functions().keys())
                .cloned(),
        );
        words.extend(
            tine_udfs::catalog()
                .iter()
                .map(|filter| filter.name)
                .chain(["figure", "typed_events"])
                .map(str::to_owned),
        );
        words.extend(self.functions().into_iter().map(|function| function.name));
        words.extend(self.catalog.reading.snapshot().feeds.keys().cloned());
        Ok(words.into_iter().sorted().dedup().collect())
    }
}
