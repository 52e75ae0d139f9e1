//! `tine check`.

use crate::Global;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Check {}

impl Check {
    pub async fn run(self, _global: &Global) -> Result<()> {
        todo!()
    }
}
