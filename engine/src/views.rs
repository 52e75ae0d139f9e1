//! Views: named queries, kept as their text in the store or the session and planned on each use.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
use datafusion::catalog::view::ViewTable;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::CreateView;
use itertools::Itertools;
use tine_store::{Change, Snapshot, View};

use crate::catalog::{DATABASE, SCHEMA, Temporary};
use crate::planning::{Planning, query_statement};
use crate::sql::{bare_name, identifier, parse_query, visible_name};
use crate::{Error, ErrorKind, Result};

const MOST_NESTED: usize = 64;

pub(crate) fn name_taken(name: &str) -> Error {
    Error::new(
        ErrorKind::AlreadyExists,
        format!("a table or view \"{name}\" already exists"),
    )
}

impl Planning {
    /// Makes the view known to the catalog for this statement.
    pub async fn plan_view(&self, view: &View, within: &[&str]) -> Result<()> {
        if !self.catalog.planned_views.lock().contains_key(&view.name) {
            let about = |error: Error| Error {
                position: None,
                ..error.about(format_args!("view \"{}\"", view.name))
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

    /// The tables and views that a view names.
    async fn references(&self, view: &View) -> Result<Vec<String>> {
        let mut statement = query_statement(parse_query(&view.sql)?);
        self.prepare(&mut statement, false).await?;
        let tables = self
            .state
            .resolve_table_references(&statement)?
            .into_iter()
            .map(|table| table.resolve(DATABASE, SCHEMA));
        Ok(tables
            .filter(|table| *table.schema == *SCHEMA)
            .map(|table| table.table.to_string())
            .collect())
    }

    pub async fn create_view(&self, statement: &CreateView, sql: &str) -> Result<()> {
        if statement.materialized {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "materialized views are not supported",
            )
            .with_help("keep a stream's rows with CREATE FEED … AS"));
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
        let plan = self.definition(&view, &[]).await.map_err(|error| Error {
            position: None,
            ..error
        })?;
        if !plan.get_parameter_names()?.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidQuery,
                "a view cannot have parameters",
            ));
        }
        self.state.optimize(&plan)?;
        let should_write =
            |exists: bool| match (exists, statement.or_replace, statement.if_not_exists) {
                (false, ..) | (_, true, _) => Ok(true),
                (_, _, true) => Ok(false),
                _ => Err(name_taken(&view.name).with_help("use CREATE OR REPLACE VIEW")),
            };
        if statement.temporary {
            let mut temporary = self.catalog.temporary.lock();
            if should_write(temporary.contains_key(&view.name))? {
                temporary.insert(view.name.clone(), Temporary::View(Arc::clone(&view)));
            }
            return Ok(());
        }
        let references = self.references(&view).await?;
        if let Some(fleeting) = references
            .iter()
            .find(|name| self.catalog.temporary.lock().contains_key(*name))
        {
            return Err(Error::new(
                ErrorKind::InvalidQuery,
                format!("a stored view cannot read the temporary \"{fleeting}\""),
            )
            .with_help("use CREATE TEMP VIEW"));
        }
        let put = |snapshot: &Snapshot| {
            let write = should_write(snapshot.views.contains_key(&view.name))?;
            Ok(write
                .then(|| Change::PutView(Arc::clone(&view)))
                .into_iter()
                .collect())
        };
        self.catalog.reading.store.commit(put).await
    }

    pub async fn drop_views(&self, names: &[String], if_exists: bool, cascade: bool) -> Result<()> {
        let views = self
            .catalog
            .table_names()
            .iter()
            .filter_map(|name| self.catalog.view(name))
            .collect_vec();
        if let Some(missing) = names
            .iter()
            .find(|name| !if_exists && self.catalog.view(name).is_none())
        {
            return Err(Error::unknown(
                ErrorKind::UndefinedTable,
                "view",
                missing,
                views.iter().map(|view| view.name.as_str()),
            ));
        }
        let is_temporary = |name: &String| self.catalog.temporary.lock().contains_key(name);
        let mut uses = Vec::new();
        for view in &views {
            let mut used = self.references(view).await.unwrap_or_default();
            // A stored view was made on the stored one that a temporary name hides.
            used.retain(|name| is_temporary(&view.name) || !is_temporary(name));
            uses.push((&view.name, used));
        }
        let mut dropped: BTreeSet<_> = names
            .iter()
            .filter(|name| self.catalog.view(name).is_some())
            .collect();
        while let Some((user, _)) = uses.iter().find(|(user, used)| {
            !dropped.contains(user) && used.iter().any(|name| dropped.contains(name))
        }) {
            if !cascade {
                return Err(
                    Error::new(ErrorKind::InUse, format!("view \"{user}\" needs it"))
                        .with_help("drop that too, or add CASCADE"),
                );
            }
            dropped.insert(user);
        }
        dropped.retain(|name| self.catalog.temporary.lock().remove(*name).is_none());
        let changes = dropped
            .into_iter()
            .map(|name| Change::DropView(name.clone()))
            .collect_vec();
        self.catalog
            .reading
            .store
            .commit(|_| Ok(changes.clone()))
            .await
    }
}
