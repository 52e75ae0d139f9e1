//! The figures of a feed's report, as queries that the explorer can draw one at a time.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::tokenizer::Token;
use futures::TryStreamExt;
use serde::Serialize;
use tine_store::FeedEntry;

use crate::assert::Checking;
use crate::planning::{Planning, query_statement};
use crate::report::predefined;
use crate::score::{Folders, Script};
use crate::sql::{Value, Variables};
use crate::{Access, Command, Engine, Result, feeds, split};

#[derive(Serialize)]
pub struct Predefined {
    title: String,
    kind: String,
    sql: String,
    options: Vec<(String, Option<String>)>,
}

impl Engine {
    /// Those of the chapters that apply, less any that needs a statement before it to have run.
    pub async fn predefined_figures(self: &Arc<Self>, feed: &str) -> Result<Vec<Predefined>> {
        let snapshot = self.store.snapshot().await?;
        let entry = feeds::find(&snapshot, feed)?;
        let manifest = self.store.manifest(entry).await?;
        let mut variables = Variables::from([("feed".into(), Value::Text(feed.into()))]);
        let own = predefined::script(&manifest.description.properties, &mut variables);
        let (packs, session) = (self.packs.all(), self.session(Access::ReadOnly));
        let planning = session.planning().await?;
        let mut found = Vec::new();
        for report in packs.iter().map(|pack| &pack.report).chain([&own]) {
            let (mut script, mut chapter) =
                (Script::new(report, variables.clone())?, String::new());
            let mut next = script.next(&session).await?;
            while let Some(line) = next {
                let mut applies = true;
                if let Command::Assert(assertion) = &line.statement.command {
                    let checking = Checking {
                        planning: &planning,
                        parameters: Vec::new(),
                        folders: &Folders::default(),
                    };
                    applies = checking
                        .findings(assertion)
                        .await
                        .is_ok_and(|it| it.is_empty());
                    chapter.clone_from(&assertion.message);
                } else if let Some(heading) = line.comment.first() {
                    chapter = (*heading).to_owned();
                }
                if let Command::Copy(copy) = line.statement.command {
                    for ((figure, query), sql) in copy
                        .figures
                        .into_iter()
                        .zip(queries_in(&line.statement.text)?)
                    {
                        let plan = planning.plan_read(query_statement(query)).await;
                        let Some(plan) = plan.ok().filter(|plan| may_have_rows(plan, entry)) else {
                            continue;
                        };
                        // A feed's own figures only select rows, so asking for one costs little.
                        if *report == own && !has_rows(&planning, plan).await? {
                            continue;
                        }
                        let (kind, mut options) = figure.into_parts();
                        let title = options
                            .iter()
                            .find(|it| it.0 == "title")
                            .and_then(|it| it.1.clone());
                        options.retain(|it| !["title", "width", "height"].contains(&&*it.0));
                        found.push(Predefined {
                            title: title.unwrap_or_else(|| chapter.clone()),
                            kind,
                            sql,
                            options,
                        });
                    }
                }
                next = if applies {
                    script.next(&session).await?
                } else {
                    script.skip_to_assertion()?
                };
            }
        }
        Ok(found)
    }
}

async fn has_rows(planning: &Planning, plan: LogicalPlan) -> Result<bool> {
    let first = planning
        .run(LogicalPlanBuilder::new(plan).limit(0, Some(1))?.build()?)
        .await?;
    Ok(first.try_any(async |batch| batch.num_rows() > 0).await?)
}

/// Whether the feed has rows in any table that the query reads.
fn may_have_rows(plan: &LogicalPlan, feed: &FeedEntry) -> bool {
    let is_filled = |name: &str| feed.rows.keys().any(|table| table.name() == name);
    let reads_rows = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::TableScan(scan) if is_filled(scan.table_name.table())))
    };
    plan.exists(reads_rows).unwrap_or(true)
}

/// The text in the parentheses after `COPY` and after each `BESIDE`.
fn queries_in(copy: &str) -> Result<Vec<String>> {
    let (mut queries, mut depth, mut opening) = (Vec::new(), 0, None);
    for lexed in split(copy)? {
        for (index, token) in lexed.tokens.iter().enumerate() {
            depth +=
                i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
            let follows = |word: &str| {
                lexed.tokens[index - 1]
                    .to_string()
                    .eq_ignore_ascii_case(word)
            };
            match (&token.token, depth) {
                (Token::LParen, 1) if follows("copy") || follows("beside") => {
                    opening = Some(lexed.rest[index])
                }
                (Token::RParen, 0) => queries.extend(opening.take().map(|from: &str| {
                    let inside = &from[1..from.len() - lexed.rest[index].len()];
                    inside.trim().to_owned()
                })),
                _ => {}
            }
        }
    }
    Ok(queries)
}
