//! `tine compact`.

use crate::Global;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Compact {}

impl Compact {
    pub async fn run(self, _global: &Global) -> Result<()> {
        todo!()
    }
}
