//! One client's view of the database: its settings, its temporary objects and what it may do.

mod copy;
mod describe;
mod execute;
mod settings;
mod warnings;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, MemoryCatalogProviderList};
use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use tine_figures::Scene;

pub use describe::Description;
pub use execute::Outcome;

use crate::catalog::{Catalog, DATABASE, SCHEMA, Temporary};
use crate::planning::Planning;
use crate::sql::{Function, parse_query};
use crate::{Engine, Figure, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The owner of the process, who may also write its files and tune DataFusion.
    Local,
    /// May change the store, but touch no other file.
    Network,
    ReadOnly,
}

/// A session's temporary tables, views and functions at one moment.
#[derive(Clone, Default)]
pub struct Temporaries(BTreeMap<String, Temporary>, BTreeMap<String, Arc<Function>>);

pub struct Session {
    pub(crate) engine: Arc<Engine>,
    context: SessionContext,
    pub(crate) catalog: Arc<Catalog>,
    access: Access,
    snapshot_held: bool,
}

impl Session {
    pub(crate) fn new(engine: Arc<Engine>, template: &SessionState, access: Access) -> Self {
        let context = SessionContext::new_with_state(template.clone());
        let catalog = Arc::new(Catalog::new(
            Arc::clone(&engine.store),
            Arc::clone(&engine.packs),
        ));
        let database = MemoryCatalogProvider::new();
        database
            .register_schema(SCHEMA, Arc::clone(&catalog) as _)
            .expect("it takes any schema");
        context.register_catalog_list(Arc::new(MemoryCatalogProviderList::new()));
        context.register_catalog(DATABASE, Arc::new(database));
        Self {
            engine,
            context,
            catalog,
            access,
            snapshot_held: false,
        }
    }

    /// For adding schemas and functions to this session. SQL goes through [`Self::execute`].
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Has every statement read the store as it is now, until [`Self::release_snapshot`].
    pub async fn hold_snapshot(&mut self) -> Result<()> {
        self.catalog.reading.refresh().await?;
        self.snapshot_held = true;
        Ok(())
    }

    pub fn release_snapshot(&mut self) {
        self.snapshot_held = false;
    }

    pub(crate) async fn planning(&self) -> Result<Planning> {
        if !self.snapshot_held {
            self.catalog.reading.refresh().await?;
        }
        self.catalog.planned_views.lock().clear();
        Ok(Planning {
            state: self.context.state(),
            catalog: Arc::clone(&self.catalog),
        })
    }

    pub async fn draw(&mut self, figure: &Figure, query: &str) -> Result<Scene> {
        let planning = self.planning().await?;
        let plan = planning.plan_query(parse_query(query)?).await?;
        figure.draw(planning.state, plan).await
    }

    pub fn temporaries(&self) -> Temporaries {
        let functions = self.catalog.temporary_functions.lock().clone();
        Temporaries(self.catalog.temporary.lock().clone(), functions)
    }

    pub fn restore_temporaries(&self, saved: Temporaries) {
        *self.catalog.temporary.lock() = saved.0;
        *self.catalog.temporary_functions.lock() = saved.1;
    }
}

pub(crate) fn bind(plan: LogicalPlan, parameters: Vec<ScalarValue>) -> Result<LogicalPlan> {
    Ok(if parameters.is_empty() {
        plan
    } else {
        plan.with_param_values(parameters)?
    })
}
