//! `tine completions` and `tine man`, which are made from the same definitions as `--help`.

use std::io::Write;
use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::failure::Result;
use crate::{Cli, outputs};

#[derive(clap::Args)]
#[command(after_help = "For bash, put this in ~/.bashrc:  source <(tine completions bash)")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "tine", &mut script);
        Ok(std::io::stdout().write_all(&script)?)
    }
}

#[derive(clap::Args)]
#[command(after_help = "To read it:  tine man | man -l -")]
pub struct ManualPage {
    /// Write a page for each command into this folder, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl ManualPage {
    pub fn run(self) -> Result<()> {
        let Some(folder) = self.out else {
            return Ok(Man::new(Cli::command()).render(&mut std::io::stdout())?);
        };
        outputs::make_folder(&folder)?;
        let written = clap_mangen::generate_to(Cli::command(), &folder);
        Ok(written.map_err(|error| tine_engine::Error::from(error).about(folder.display()))?)
    }
}
