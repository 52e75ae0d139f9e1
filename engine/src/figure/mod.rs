//! Draws a query. `tine plot`, `COPY … (FIGURE …)` and `figure()` all end in [`Figure::draw`].

mod function;
mod rows;

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use tine_figures::{Kind, Options, Rows, Scene};

pub(crate) use function::{FigurePlanner, expand_query};

use self::rows::Query;
use crate::sql::visible_name;
use crate::{Error, ErrorKind, Result};

/// What to draw, and how.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Figure {
    kind: String,
    options: Vec<(String, Option<String>)>,
}

impl Figure {
    /// A switch has no value.
    pub fn new(kind: &str, options: Vec<(String, Option<String>)>) -> Result<Self> {
        let figure = Self {
            kind: kind.to_owned(),
            options,
        };
        figure.parsed(&[]).map(|_| figure)
    }

    /// The option `figure` gives the kind.
    pub(crate) fn from_options(mut options: Vec<(String, Option<String>)>) -> Result<Self> {
        let kind = options
            .extract_if(.., |(name, _)| name == "figure")
            .last()
            .and_then(|(_, kind)| kind);
        let kind = kind.ok_or_else(|| {
            Error::new(ErrorKind::Syntax, "the kind of figure is missing")
                .with_help("write (FIGURE timeseries)")
        })?;
        Self::new(&kind, options)
    }

    /// `defaults` apply to a time series, unless the user says otherwise.
    fn parsed(&self, defaults: &[(&str, &str)]) -> Result<(Kind, Options)> {
        let (kind, mut options) = (self.kind.parse()?, Options::default());
        for (name, value) in defaults.iter().filter(|_| kind == Kind::Timeseries) {
            options.set(name, Some(value))?;
        }
        for (name, value) in &self.options {
            options.set(name, value.as_deref())?;
        }
        Ok((kind, options))
    }

    pub(crate) fn parsed_for(&self, plan: &LogicalPlan) -> Result<(Kind, Options)> {
        self.parsed(defaults_for(plan))
    }

    pub(crate) fn has_option(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.0 == name)
    }

    /// The kind, and the options as they were given.
    pub(crate) fn into_parts(self) -> (String, Vec<(String, Option<String>)>) {
        (self.kind, self.options)
    }

    pub(crate) async fn draw(&self, state: SessionState, plan: LogicalPlan) -> Result<Scene> {
        let (kind, options) = self.parsed_for(&plan)?;
        draw(state, plan, kind, options).await
    }
}

pub(crate) async fn draw(
    state: SessionState,
    plan: LogicalPlan,
    kind: Kind,
    mut options: Options,
) -> Result<Scene> {
    let plan = match kind {
        Kind::Alignment | Kind::Runs if let Some(aligned) = tine_udfs::aligned(&plan)? => {
            for (name, value) in &aligned.options {
                options.set(name, Some(value))?;
            }
            aligned.samples
        }
        _ => plan,
    };
    let wanted = Arc::new(());
    draw_rows(kind, options, Query::new(state, plan, &wanted)?).await
}

pub(crate) async fn draw_rows(
    kind: Kind,
    options: Options,
    rows: impl Rows + Send + 'static,
) -> Result<Scene> {
    Ok(tokio::task::spawn_blocking(move || tine_figures::draw(kind, &options, &rows)).await??)
}

/// By the name that a client sees.
pub(crate) fn column_named<'a>(plan: &'a LogicalPlan, name: &str) -> Option<(Expr, &'a FieldRef)> {
    let found = (plan.schema().iter()).find(|(_, field)| visible_name(field.name()) == name)?;
    Some((Expr::from(found), found.1))
}

/// Utilization is a share, and runs straight between its rows rather than holding.
fn defaults_for(plan: &LogicalPlan) -> &'static [(&'static str, &'static str)] {
    let value = plan.schema().index_of_column_by_name(None, "value");
    match value.and_then(|value| tine_udfs::computed_by(plan, value)) {
        Some("utilization" | "mmu") => &[("style", "lines"), ("unit", "%")],
        _ => &[],
    }
}
