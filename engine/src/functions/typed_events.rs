//! `typed_events('Order' [, feed => 'run'])`: the events of one type, with a typed column for
//! each attribute. It stands for a `SELECT` from `events` that casts each key of `args`.

use std::collections::VecDeque;

use std::sync::Arc;

use arrow::array::AsArray;
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Query, TableFactor};

use serde_json::Value;

use crate::planning::Planning;
use crate::postgres::quote_literal;
use crate::sql::template::{Step, derived, walk};
use crate::sql::{constant_text, parse_query, table_call};
use crate::{Error, ErrorKind, Result, feeds};

/// Where a trace declares no attributes, they are read off this many events.
const EVENTS_TO_INFER_FROM: usize = 10_000;

const MOST_ATTRIBUTES: usize = 1000;
const MOST_SUGGESTED: usize = 10_000;

fn for_calls(
    statement: &mut ast::Statement,
    mut visit: impl FnMut(&mut TableFactor, Vec<FunctionArg>),
) {
    walk(statement, |step| {
        if let Step::LeaveTable(table) = step
            && let Some(args) = table_call(table, "typed_events").cloned()
        {
            visit(table, args);
        }
    });
}

/// A table and a `WHERE`.
fn events_of(feed: Option<&String>) -> String {
    let condition = feed.map_or("true".into(), |feed| {
        format!("feed = {}", quote_literal(feed))
    });
    format!("public.events WHERE {condition}")
}

/// Attributes by name, in order of appearance, each with a type that holds all its values.
#[derive(Default)]
struct Attributes(Vec<(String, String)>);

impl Attributes {
    fn add(&mut self, name: &str, sql_type: &str) {
        const WIDENING: [&str; 3] = ["integer", "bigint", "double precision"];
        let rank = |sql_type: &str| WIDENING.iter().position(|known| *known == sql_type);
        match self.0.iter().position(|(known, _)| known == name) {
            None if self.0.len() < MOST_ATTRIBUTES => {
                self.0.push((name.to_owned(), sql_type.to_owned()))
            }
            Some(index) if self.0[index].1 != sql_type => {
                let ranks = rank(&self.0[index].1).zip(rank(sql_type));
                self.0[index].1 = ranks.map_or("text", |(a, b)| WIDENING[a.max(b)]).to_owned();
            }
            _ => {}
        }
    }
}

impl Planning {
    pub async fn expand_typed_events(&self, statement: &mut ast::Statement) -> Result<()> {
        let mut calls = Vec::new();
        for_calls(statement, |_, args| calls.push(args));
        if calls.is_empty() {
            return Ok(());
        }
        let mut queries = VecDeque::new();
        for args in calls {
            queries.push_back(self.typed_events(&args).await?);
        }
        for_calls(statement, |table, _| {
            if let (TableFactor::Table { alias, .. }, Some(subquery)) =
                (&mut *table, queries.pop_front())
            {
                *table = derived(subquery, alias.take());
            }
        });
        Ok(())
    }

    async fn typed_events(&self, args: &[FunctionArg]) -> Result<Box<Query>> {
        let texts = args.iter().enumerate().map(|(index, arg)| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => constant_text(value),
            FunctionArg::Named {
                name,
                arg: FunctionArgExpr::Expr(value),
                ..
            } if index == 1 && crate::identifier(name) == "feed" => constant_text(value),
            _ => None,
        });
        let texts = texts
            .collect::<Option<Vec<_>>>()
            .filter(|texts| matches!(texts.len(), 1 | 2))
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidQuery,
                    "typed_events takes the name of an event type, and perhaps a feed",
                )
                .with_help("write typed_events('Order', feed => 'run')")
            })?;
        let (name, feed) = (&texts[0], texts.get(1));
        let rows = format!("{} AND name = {}", events_of(feed), quote_literal(name));

        let attributes = self.attributes(name, feed, &rows).await?;
        let mut columns = ["feed", "feedlet", "thread", "ts", "time", "seq", "name"]
            .map(str::to_owned)
            .to_vec();
        let mut list = columns.join(", ");
        for (key, sql_type) in attributes.0 {
            let mut column = key
                .to_lowercase()
                .replace(|c: char| !c.is_alphanumeric(), "_");
            while column.is_empty() || columns.contains(&column) {
                column.push('_');
            }
            list += &format!(
                ", (args ->> {})::{sql_type} AS \"{column}\"",
                quote_literal(&key)
            );
            columns.push(column);
        }
        parse_query(&format!("SELECT {list} FROM {rows}"))
    }

    async fn attributes(
        &self,
        name: &str,
        feed: Option<&String>,
        rows: &str,
    ) -> Result<Attributes> {
        let snapshot = self.catalog.reading.snapshot();
        let feeds: Vec<_> = match feed {
            Some(feed) => vec![Arc::new(feeds::find(&snapshot, feed)?.clone())],
            None => snapshot.feeds.values().cloned().collect(),
        };
        let manifests = self.catalog.reading.manifests(&feeds).await?;
        let declared = manifests
            .iter()
            .flat_map(|manifest| &manifest.description.event_types);
        let declared: Vec<_> = declared.filter(|declared| declared.name == name).collect();
        let mut attributes = Attributes::default();
        for attribute in declared.iter().flat_map(|declared| &declared.attributes) {
            attributes.add(&attribute.name, &attribute.sql_type);
        }
        if !attributes.0.is_empty() {
            return Ok(attributes);
        }

        let plan = self
            .plan_query(parse_query(&format!("SELECT args FROM {rows}"))?)
            .await?;
        let sample = self.first_rows(plan, EVENTS_TO_INFER_FROM).await?;
        if declared.is_empty() && sample.num_rows() == 0 {
            return Err(self.no_such_type(name, feed).await?);
        }
        let objects = sample.column(0).as_string_view().iter().flatten();
        for object in
            objects.filter_map(|json| serde_json::from_str::<serde_json::Map<_, _>>(json).ok())
        {
            for (key, value) in object {
                match value {
                    Value::Null => {}
                    Value::Bool(_) => attributes.add(&key, "boolean"),
                    Value::Number(number) if number.is_i64() => attributes.add(&key, "bigint"),
                    Value::Number(number) if number.is_f64() => {
                        attributes.add(&key, "double precision")
                    }
                    _ => attributes.add(&key, "text"),
                }
            }
        }
        Ok(attributes)
    }

    async fn no_such_type(&self, name: &str, feed: Option<&String>) -> Result<Error> {
        let names = parse_query(&format!(
            "SELECT DISTINCT name FROM {} ORDER BY 1",
            events_of(feed)
        ))?;
        let names = self
            .first_rows(self.plan_query(names).await?, MOST_SUGGESTED)
            .await?;
        let known = names.column(0).as_string_view().iter().flatten();
        Ok(Error::unknown(
            ErrorKind::UndefinedObject,
            "event type",
            name,
            known,
        ))
    }
}
