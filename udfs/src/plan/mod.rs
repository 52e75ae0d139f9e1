//! Where the filters stand in DataFusion's logical and physical plans.

mod calls;
mod node;
mod pushdown;
pub mod spec;
mod sweep_joins;

pub use calls::{CallsNode, CallsOperation};
pub use node::{FilterNode, FilterPlanner};
pub use pushdown::PushDownPredicates;
pub use sweep_joins::SweepJoins;
