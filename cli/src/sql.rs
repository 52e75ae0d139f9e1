//! `tine sql`: runs statements from an argument, a file, standard input or a prompt.

use std::io::{self, BufWriter, IsTerminal};
use std::path::{Path, PathBuf};

use tine_engine::output::{RowFormat, write_file};
use tine_engine::{Access, parse};

use crate::failure::{Failure, Result};
use crate::runner::{Runner, SCRIPT_HELP, read_script};
use crate::signals::interruptible;
use crate::terminal::say;
use crate::{Global, outputs, prompt, sources};

#[derive(clap::Args)]
pub struct Sql {
    /// Statements, separated by semicolons. Without them or -f, a prompt opens
    sql: Option<String>,
    /// Query just these files, in place of the store
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Read the statements from a file, or from standard input with -
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// How to write the results [default: as -o's extension says, else table]
    #[arg(long, value_parser = ["table", "csv", "tsv", "json", "parquet", "arrow"])]
    format: Option<String>,
    /// Write the results to a file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// In CSV, do not put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    raw: bool,
}

impl Sql {
    pub async fn run(mut self, global: &Global) -> Result<()> {
        self.sort_arguments()?;
        let format = self.format()?;
        if let Some(output) = &self.output {
            outputs::check_not_among(output, self.traces.iter().chain(&self.file))?;
        }
        let script = match (self.sql.take(), &self.file) {
            (Some(sql), _) => Some(sql),
            (None, None) if io::stdin().is_terminal() && self.output.is_none() => None,
            (None, file) => Some(read_script(
                file.as_deref().unwrap_or(Path::new("-")),
                &self.traces,
            )?),
        };
        let Some(script) = script else {
            let engine = interruptible(global.engine(&self.traces, true)).await?;
            return prompt::run(Runner::new(engine.session(Access::Local), format)).await;
        };
        let statements = parse(&script).map_err(|error| Failure::in_sql(error, &script))?;
        interruptible(async {
            let engine = global.engine(&self.traces, statements.len() > 1).await?;
            let mut runner = Runner::new(engine.session(Access::Local), format);
            let result = match &self.output {
                Some(path) => {
                    write_file(path, async |file| runner.run(&statements, file).await).await
                }
                None => {
                    runner
                        .run(&statements, &mut BufWriter::new(io::stdout()))
                        .await
                }
            };
            result.map_err(|error| Failure::in_sql(error, &script))?;
            if self.traces.is_empty() && matches!(engine.store_exists().await, Ok(false)) {
                say(format_args!(
                    "warning: there is no store at {}, so the tables are empty\n  \
                     help: name a trace after the SQL, or store it with tine ingest",
                    global.store
                ));
            }
            Ok(())
        })
        .await
    }

    /// The first argument is a trace if the SQL comes from elsewhere.
    fn sort_arguments(&mut self) -> Result<()> {
        let is_word = |text: &str| !text.contains(char::is_whitespace);
        let is_trace = |first: &mut String| {
            let path = Path::new(first);
            self.file.is_some()
                || sources::is_stdin(path)
                || path.exists()
                || (is_word(first) && sources::has_known_extension(path))
        };
        let Some(first) = self.sql.take_if(is_trace) else {
            return Ok(());
        };
        let is_sql = |later: &PathBuf| !later.exists() && !is_word(&later.to_string_lossy());
        if outputs::extension(Path::new(&first)) == "sql" {
            return Err(Failure::usage(
                format!("{first} is a file of SQL"),
                SCRIPT_HELP,
            ));
        } else if self.file.is_none() && self.traces.iter().any(is_sql) {
            let help = format!("write tine sql \"SELECT …\" {first}");
            return Err(Failure::usage("the SQL goes before the traces", &help));
        }
        self.traces.insert(0, first.into());
        Ok(())
    }

    fn format(&self) -> Result<RowFormat> {
        let file = self.output.as_deref().unwrap_or(Path::new(""));
        let name = (self.format.clone()).unwrap_or_else(|| outputs::extension(file));
        match RowFormat::named(&name) {
            Some(RowFormat::Csv(mut csv)) => {
                csv.raw = self.raw;
                Ok(RowFormat::Csv(csv))
            }
            Some(RowFormat::Parquet | RowFormat::Arrow)
                if self.output.is_none() && io::stdout().is_terminal() =>
            {
                let problem = format!("{name} is not text, and would garble the terminal");
                Err(Failure::usage(problem, "write it to a file with -o"))
            }
            Some(format) => Ok(format),
            None if name.is_empty() => Ok(RowFormat::Table),
            None => Err(outputs::unknown_format(
                file,
                "end its name in .txt, .csv, .tsv, .json, .parquet or .arrow, or give --format; \
                 tine plot draws figures",
            )),
        }
    }
}
