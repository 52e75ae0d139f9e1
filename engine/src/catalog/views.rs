//! Views: named queries, kept as their text in the store or the session and planned on each use.

use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
use datafusion::catalog::view::ViewTable;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::CreateView;
use itertools::Itertools;
use tine_store::{Change, Snapshot, View};

use super::{Catalog, Temporary};
use crate::planning::{Planning, query_statement};
use crate::sql::{IfExists, bare_name, identifier, parse_query, visible_name};
use crate::{Error, ErrorKind, Result};

const MOST_NESTED: usize = 64;

pub(crate) fn name_taken(name: &str) -> Error {
    Error::new(
        ErrorKind::AlreadyExists,
        format!("a table or view \"{name}\" already exists"),
    )
}

impl Catalog {
    /// How many relations a view of the current statement reads in the end.
    pub fn relations_in(&self, view: &str) -> usize {
        let mut count = 0;
        if let Some(plan) =
            (self.planned_views.lock().get(view)).and_then(|it| it.get_logical_plan())
        {
            let _ = plan.apply_with_subqueries(|node| {
                count += usize::from(node.inputs().is_empty());
                Ok(TreeNodeRecursion::Continue)
            });
        }
        count
    }
}

impl Planning {
    /// Makes the view known to the catalog for this statement.
    pub async fn plan_view(&self, view: &View, within: &[&str]) -> Result<()> {
        if !self.catalog.planned_views.lock().contains_key(&view.name) {
            let about = |error: Error| {
                error
                    .unplaced()
                    .about(format_args!("view \"{}\"", view.name))
            };
            let plan = self.definition(view, within).await.map_err(about)?;
            let table = Arc::new(ViewTable::new(plan, Some(view.sql.clone())));
            self.catalog
                .planned_views
                .lock()
                .insert(view.name.clone(), table);
        }
        Ok(())
    }

    /// For listings. A view that no longer plans has no columns to list, and is left out.
    pub async fn plan_all_views(&self) {
        for view in self
            .catalog
            .table_names()
            .iter()
            .filter_map(|name| self.catalog.view(name))
        {
            let _ = self.plan_view(&view, &[]).await;
        }
    }

    async fn definition(&self, view: &View, within: &[&str]) -> Result<LogicalPlan> {
        if within.contains(&view.name.as_str()) {
            return Err(Error::new(
                ErrorKind::InvalidQuery,
                "it is defined by itself",
            ));
        } else if within.len() >= MOST_NESTED {
            return Err(Error::new(
                ErrorKind::TooComplex,
                format!("views nest more than {MOST_NESTED} deep"),
            ));
        }
        let within = [within, &[view.name.as_str()]].concat();
        let plan = self
            .plan_within(query_statement(parse_query(&view.sql)?), &within)
            .await?;
        let columns = plan.schema().columns();
        if view.columns.len() > columns.len() {
            return Err(Error::new(
                ErrorKind::InvalidQuery,
                "it has more column names than columns",
            ));
        }
        let stated = view.columns.iter().map(String::as_str);
        let names = stated
            .chain(
                columns[view.columns.len()..]
                    .iter()
                    .map(|column| visible_name(&column.name)),
            )
            .collect_vec();
        if let Some(repeated) = names.iter().duplicates().next() {
            return Err(Error::new(
                ErrorKind::AmbiguousColumn,
                format!("two columns are named \"{repeated}\""),
            )
            .with_help("rename one with AS"));
        }
        let renamed = columns
            .iter()
            .zip(names)
            .map(|(column, name)| match column.name == name {
                true => Expr::from(column.clone()),
                false => Expr::from(column.clone()).alias(name),
            });
        Ok(LogicalPlanBuilder::new(plan).project(renamed)?.build()?)
    }

    pub async fn create_view(&self, statement: &CreateView, sql: &str) -> Result<()> {
        if statement.materialized {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "materialized views are not supported",
            )
            .with_help("keep the rows with CREATE TABLE … AS or CREATE FEED … AS"));
        }
        let view = Arc::new(View {
            name: bare_name(&statement.name)?,
            sql: sql.to_owned(),
            columns: statement
                .columns
                .iter()
                .map(|column| identifier(&column.name))
                .collect(),
        });
        if self.catalog.built_in(&view.name).is_some()
            || self.catalog.temporary_table(&view.name).is_some()
        {
            return Err(name_taken(&view.name));
        }
        let plan = self.definition(&view, &[]).await.map_err(Error::unplaced)?;
        if !plan.get_parameter_names()?.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidQuery,
                "a view cannot have parameters",
            ));
        }
        self.state.optimize(&plan)?;
        let if_exists = IfExists::of(statement.or_replace, statement.if_not_exists);
        let should_write = |exists| if_exists.should_write(exists, "VIEW", &view.name);
        if statement.temporary {
            let mut temporary = self.catalog.temporary.lock();
            if should_write(temporary.contains_key(&view.name))? {
                temporary.insert(view.name.clone(), Temporary::View(Arc::clone(&view)));
            }
            return Ok(());
        }
        self.refuse_temporaries("view", &self.uses(parse_query(sql)?)?)?;
        let put = |snapshot: &Snapshot| {
            if snapshot.tables.contains_key(&view.name) {
                return Err(name_taken(&view.name));
            }
            let write = should_write(snapshot.views.contains_key(&view.name))?;
            Ok(write
                .then(|| Change::PutView(Arc::clone(&view)))
                .into_iter()
                .collect())
        };
        self.catalog.reading.store.commit(put).await
    }
}
