//! Spreads queries over workers, on `datafusion-distributed`.
//!
//! | Module | Job |
//! |---|---|
//! | `divide` | Whether a part of a plan gives the same rows when run on shares of its input |
//! | `shares` | Which blocks or keys each task gets |
//! | `place` | The rule that sends the largest such parts to workers |
//! | `remote` | The operator that runs their tasks, and retries them |
//! | `task` | The worker's end of that |
//! | `codec` | Our operators as bytes |
//! | `cluster`, `worker` | The client and the server |
//!
//! The library's own planner is not used. It takes any operator that it does not know to work on
//! any share of the rows, its shuffles lose the order of ties, and one lost worker fails them all.
//! Here tasks share nothing but the store, so any worker can repeat any task.

mod cluster;
mod codec;
mod divide;
mod place;
mod remote;
mod shares;
mod task;
mod worker;

use std::sync::Arc;

use datafusion::common::config::ConfigExtension;
use datafusion::common::extensions_options;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

pub(crate) use cluster::Cluster;
pub use cluster::ClusterOptions;
pub(crate) use place::install;
pub use worker::{WorkerOptions, WorkerServer};

type Plan = Arc<dyn ExecutionPlan>;

const PASSWORD_HEADER: &str = "authorization";
const VERSION_HEADER: &str = "tine-version";
const ZONE_HEADER: &str = "tine-time-zone";

/// Plans, and the hashes that share out keys, mean the same only to builds that agree on this.
fn version() -> String {
    let (tine, processor) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    format!("Tine {tine} on {processor}")
}

/// In hexadecimal, since a header holds only some characters.
fn credential(password: &str) -> String {
    format!("Bearer {:02x}", password.bytes().format(""))
}

extensions_options! {
    /// What `SET workers.…` changes.
    pub(crate) struct WorkerSettings {
        /// Run scans and filters on the workers, if the server has any
        pub spread: bool, default = true
    }
}

impl ConfigExtension for WorkerSettings {
    const PREFIX: &'static str = "workers";
}
