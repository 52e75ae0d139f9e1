//! `tine plot`: draws a query's result.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, FromArgMatches};
use itertools::Itertools;
use tine_engine::{Access, Error, Figure, parse};
use tine_figures::{Format, Kind, OPTIONS};

use crate::failure::{Failure, Result};
use crate::runner::warn_of;
use crate::terminal::say;
use crate::{Global, outputs};

#[derive(clap::Args)]
pub struct Plot {
    #[arg(help = format!("One of {}", Kind::known().iter().join(", ")))]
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
        let format =
            Format::from_extension(&outputs::extension(&self.output)).ok_or_else(|| {
                outputs::unknown_format(&self.output, "end its name in .svg, .png, .pdf or .html")
            })?;
        outputs::check_not_among(&self.output, &self.traces)?;
        let figure = Figure::new(&self.kind, self.options.0)?;
        let mut session = global
            .engine(&self.traces, false)
            .await?
            .session(Access::Local);
        let scene = session
            .draw(&figure, &self.sql)
            .await
            .map_err(|error| Failure::in_sql(error, &self.sql))?;
        outputs::write(&self.output, scene.render(format).map_err(Error::from)?).await?;
        outputs::announce(&self.output);
        for statement in parse(&self.sql)? {
            warn_of(&session, &statement);
        }
        if scene.is_blank() {
            say("warning: the query gave nothing to draw");
        }
        Ok(())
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
