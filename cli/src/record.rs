//! `tine record`.

use crate::Global;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Record {}

impl Record {
    pub async fn run(self, _global: &Global) -> Result<()> {
        todo!()
    }
}
