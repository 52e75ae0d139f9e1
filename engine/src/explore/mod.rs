//! What the explorer asks of a session: frames of figures, and what there is to draw.
//!
//! A frame of a large feed's base table comes from [thinned](stored) rows. One of any other
//! query that does more than select comes from a [kept copy](results) of its result.

mod blocks;
mod outline;
mod predefined;
mod results;
mod stored;

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use tine_figures::view::View;
use tine_figures::{Kind, Scene};

pub use outline::{FeedOutline, FeedSummary};
pub use predefined::Predefined;
pub use results::KeptResults;

use self::stored::BaseStream;
use crate::figure::{column_named, draw};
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
        let mut planning = self.planning().await?;
        let plan = planning
            .plan_read(query_statement(parse_query(&frame.sql)?))
            .await?;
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
        options.view = Some(frame.view);
        options.check(kind)?;

        // A curve needs the samples beyond the window too, and an alignment all of them.
        let window = frame.window.filter(|_| match kind {
            Kind::Timeseries => is_over_time && !has("value") && has("name"),
            Kind::Alignment | Kind::Runs => false,
            _ => true,
        });
        let base = BaseStream::of(&planning, &plan, kind, &options).await?;
        let plan = match base {
            Some(base) => {
                let plan = base.thinned(&planning, kind, &mut options).await?;
                // Dealing so few rows out would cost more than it saves, and lose their order.
                planning
                    .state
                    .config_mut()
                    .options_mut()
                    .execution
                    .target_partitions = 1;
                plan
            }
            None if kind == Kind::Alignment => plan,
            None => within(kept.reuse(&planning, &frame.sql, plan).await?, window)?,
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
