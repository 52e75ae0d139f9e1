//! `tine sql`: runs statements from an argument, a file, standard input or a prompt.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use tine_engine::output::{RowFormat, write_file, write_rows};
use tine_engine::{
    Access, Command, Error, ErrorKind, Outcome, Session, Statement, parse, read_text,
    read_text_file,
};

use crate::failure::{Failure, Result};
use crate::sources::is_stdin;
use crate::{Global, interruptible, prompt};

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
    /// [default: as -o's extension says, else table]
    #[arg(long)]
    format: Option<Format>,
    /// Write the results to a file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// In CSV, do not put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    raw: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    Tsv,
    Json,
    Parquet,
    Arrow,
}

/// Runs statements and prints what they give.
pub struct Runner {
    pub session: Session,
    format: RowFormat,
    /// Whether the output already holds a result.
    printed: bool,
}

impl Sql {
    pub async fn run(mut self, global: &Global) -> Result<()> {
        if let Some(trace) = self
            .sql
            .take_if(|first| self.file.is_some() || Path::new(first).exists() || first == "-")
        {
            self.traces.insert(0, trace.into());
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
            return prompt::run(self.runner(engine.session(Access::Local))).await;
        };
        let statements = parse(&script).map_err(|error| Failure::in_sql(error, &script))?;
        interruptible(async {
            let engine = global.engine(&self.traces, statements.len() > 1).await?;
            let mut runner = self.runner(engine.session(Access::Local));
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
            result.map_err(|error| Failure::in_sql(error, &script))
        })
        .await
    }

    fn runner(&self, session: Session) -> Runner {
        let chosen = self
            .format
            .and_then(|format| Some(format.to_possible_value()?.get_name().to_owned()));
        let name =
            chosen.or_else(|| Some(self.output.as_ref()?.extension()?.to_str()?.to_lowercase()));
        let mut format = name.as_deref().and_then(RowFormat::named);
        if let Some(RowFormat::Csv(csv)) = &mut format {
            csv.raw = self.raw;
        }
        Runner::new(session, format.unwrap_or(RowFormat::Table))
    }
}

pub fn read_script(path: &Path, traces: &[PathBuf]) -> Result<String> {
    match is_stdin(path) {
        true if traces.iter().any(|trace| is_stdin(trace)) => Err(Failure::usage(
            "standard input cannot hold both the SQL and a trace",
            "give the SQL as an argument",
        )),
        true => Ok(read_text(io::stdin(), path)?),
        false => Ok(read_text_file(path)?),
    }
}

impl Runner {
    pub fn new(session: Session, format: RowFormat) -> Self {
        Self {
            session,
            format,
            printed: false,
        }
    }

    /// Stops at the first error.
    pub async fn run(
        &mut self,
        statements: &[Statement],
        out: &mut (dyn Write + Send),
    ) -> Result<(), Error> {
        self.printed = false;
        for statement in statements {
            match self.session.execute(statement, Vec::new()).await? {
                Outcome::Done(tag) => eprintln!("{tag}"),
                outcome => self.print(statement, outcome, out).await?,
            }
        }
        Ok(())
    }

    pub async fn print(
        &mut self,
        statement: &Statement,
        outcome: Outcome,
        out: &mut (dyn Write + Send),
    ) -> Result<(), Error> {
        match (outcome, &statement.command) {
            (Outcome::CopyRows(rows), Command::Copy(copy)) => {
                write_rows(&RowFormat::for_copy(copy)?, rows, out).await?;
            }
            (Outcome::Rows(rows) | Outcome::CopyRows(rows), _) => {
                match (&self.format, std::mem::replace(&mut self.printed, true)) {
                    (RowFormat::Parquet | RowFormat::Arrow, true) => {
                        return Err(Error::new(
                            ErrorKind::InvalidQuery,
                            "this format holds only one result",
                        )
                        .with_help("write each with COPY (…) TO 'file'"));
                    }
                    (RowFormat::Table, true) => out.write_all(b"\n")?,
                    _ => {}
                }
                write_rows(&self.format, rows, out).await?;
            }
            (Outcome::CopyBytes(bytes), _) => out.write_all(&bytes)?,
            (Outcome::CopyIn(_), _) => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "COPY FROM STDIN needs a client such as psql",
                )
                .with_help("start tine serve"));
            }
            (Outcome::Done(_), _) => {}
        }
        Ok(out.flush()?)
    }
}
