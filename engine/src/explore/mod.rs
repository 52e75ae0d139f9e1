//! What the explorer asks of a session: frames of figures, and what there is to draw.
//!
//! A frame of a large feed's [base] streams comes from [thinned] rows. One of any other
//! query that does more than select comes from a [kept copy](results) of its result.

mod base;
mod blocks;
mod outline;
mod predefined;
mod results;
mod source;
mod thinned;

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use tine_figures::view::View;
use tine_figures::{Kind, Scene};

pub use outline::{FeedOutline, FeedSummary};
pub use predefined::Predefined;
pub use results::KeptResults;

use self::base::base_streams;
use self::thinned::Thinned;
use crate::figure::{column_named, draw, draw_rows};
use crate::planning::query_statement;
use crate::sql::parse_query;
use crate::{Engine, Figure, Result, Session};

/// One picture of a figure that someone is looking at.
pub struct Frame {
    pub figure: Figure,
    pub sql: String,
    /// The time to show. Without it, all of the rows'.
    pub window: Option<(i64, i64)>,
    pub view: View,
}

impl Engine {
    /// The most bytes to use, of which the explorer keeps a share.
    pub fn memory(&self) -> usize {
        self.memory
    }
}

impl Session {
    pub async fn draw_frame(&mut self, frame: Frame, kept: &KeptResults) -> Result<Scene> {
        let (planning, query) = (self.planning().await?, parse_query(&frame.sql)?);
        let plan = planning.plan_read(query_statement(query.clone())).await?;
        let (kind, mut options) = frame.figure.parsed_for(&plan)?;
        let has = |name| column_named(&plan, name).is_some();
        let is_over_time = match kind {
            Kind::Timeseries => !has("width") && !frame.figure.has_option("x"),
            Kind::Heatmap => !(has("x") && has("y")),
            Kind::Timeline | Kind::Threadmap | Kind::Execution | Kind::Alignment | Kind::Runs => {
                true
            }
            _ => false,
        };
        if let Some((start, end)) = frame.window.filter(|_| is_over_time) {
            options.set("start_ts", Some(&start.to_string()))?;
            options.set("end_ts", Some(&end.to_string()))?;
        }
        options.check(kind)?;
        let streams = match options.window().is_some() && !options.needs_every_row(kind) {
            true => base_streams(&planning, (&query, &plan), kind)?,
            false => None,
        };
        let steady = Arc::clone(&frame.view.steady);
        options.view = Some(View {
            is_thinned: streams.is_some(),
            ..frame.view
        });
        if let Some(streams) = streams {
            let rows = Thinned::read(&planning, &streams, (kind, &options), &steady).await?;
            return draw_rows(kind, options, rows).await;
        }

        // A curve needs the samples beyond the window too, and an alignment all of them.
        let window = frame.window.filter(|_| match kind {
            Kind::Timeseries => is_over_time && !has("value") && has("name"),
            Kind::Alignment | Kind::Runs => false,
            _ => true,
        });
        let plan = match kind {
            // It must still be seen to be a result of `align`.
            Kind::Alignment => plan,
            _ => within(kept.reuse(&planning, &frame.sql, plan).await?, window)?,
        };
        draw(planning.state, plan, kind, options).await
    }
}

/// The rows that meet the window, and those that have no time, such as flows.
fn within(plan: LogicalPlan, window: Option<(i64, i64)>) -> Result<LogicalPlan> {
    let bigint = |name| column_named(&plan, name).filter(|it| it.1.data_type().is_integer());
    let (Some((start, end)), Some((ts, field))) = (window, bigint("ts")) else {
        return Ok(plan);
    };
    let ends_late = match bigint("dur") {
        Some((dur, field)) if !field.is_nullable() => (ts.clone() + dur).gt_eq(lit(start)),
        Some((dur, _)) => (ts.clone() + dur)
            .gt_eq(lit(start))
            .or(ts.clone().gt_eq(lit(start))),
        None => ts.clone().gt_eq(lit(start)),
    };
    let meets = ends_late.and(ts.clone().lt(lit(end)));
    let wanted = if field.is_nullable() {
        meets.or(Expr::is_null(ts))
    } else {
        meets
    };
    Ok(LogicalPlanBuilder::new(plan).filter(wanted)?.build()?)
}
