//! `tine worker`.

use crate::Global;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Worker {}

impl Worker {
    pub async fn run(self, _global: &Global) -> Result<()> {
        todo!()
    }
}

/// The options of `tine serve` that name its workers.
#[derive(clap::Args)]
pub struct Workers {}

impl Workers {
    pub async fn attach(&self, engine: &std::sync::Arc<tine_engine::Engine>) -> Result<()> {
        Ok(engine.keep_tidy(|error| _ = crate::failure::Failure::from(error).report())?)
    }
}
