//! `tine serve`.

use std::path::PathBuf;

use crate::Global;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct Serve {
    /// Serve just these files, in place of the store
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
}

impl Serve {
    pub async fn run(self, global: &Global) -> Result<()> {
        crate::interruptible(global.engine(&self.traces, true)).await?;
        Err(Failure::usage("this build has no server", "use tine sql"))
    }
}
