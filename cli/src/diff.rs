//! `tine diff`.

use crate::Global;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Diff {}

impl Diff {
    pub async fn run(self, _global: &Global) -> Result<()> {
        todo!()
    }
}
