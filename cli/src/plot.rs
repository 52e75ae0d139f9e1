//! `tine plot`: draws a query's result.

use std::io::Write;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, FromArgMatches};
use itertools::Itertools;
use tine_engine::output::write_file;
use tine_engine::{Access, Error, Figure};
use tine_figures::{Format, Kind, OPTIONS};

use crate::Global;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct Plot {
    #[arg(help = Kind::known().iter().join(", "))]
    kind: String,
    /// A query. The figure finds its columns by name: ts, dur, value and name
    sql: String,
    /// Query just these files, in place of the store
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// The file to write: .svg, .png, .pdf or .html
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: FigureOptions,
}

impl Plot {
    pub async fn run(self, global: &Global) -> Result<()> {
        let extension = self
            .output
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let format = Format::from_extension(&extension).ok_or_else(|| {
            Failure::usage(
                format!(
                    "cannot tell what format {} should have",
                    self.output.display()
                ),
                "end its name in .svg, .png, .pdf or .html",
            )
        })?;
        let figure = Figure::new(&self.kind, self.options.0)?;
        let mut session = global
            .engine(&self.traces, false)
            .await?
            .session(Access::Local);
        let scene = session
            .draw(&figure, &self.sql)
            .await
            .map_err(|error| Failure::in_sql(error, &self.sql))?;
        let bytes = scene.render(format).map_err(Error::from)?;
        Ok(write_file(&self.output, async |file| Ok(file.write_all(&bytes)?)).await?)
    }
}

/// A flag for each of the figures' options.
struct FigureOptions(Vec<(String, Option<String>)>);

impl clap::Args for FigureOptions {
    fn augment_args(command: clap::Command) -> clap::Command {
        command
            .next_help_heading("Options of the figure")
            .args(OPTIONS.iter().map(|option| {
                let flag = Arg::new(option.name)
                    .long(option.name.replace('_', "-"))
                    .help(option.help)
                    .action(ArgAction::Set);
                match option.value {
                    Some(placeholder) => flag.value_name(placeholder).allow_hyphen_values(true),
                    None => flag
                        .value_name("BOOL")
                        .num_args(0..=1)
                        .require_equals(true)
                        .default_missing_value("true"),
                }
            }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for FigureOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = OPTIONS.iter().filter_map(|option| {
            Some((
                option.name.to_owned(),
                Some(matches.get_one::<String>(option.name)?.clone()),
            ))
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|options| *self = options)
    }
}
