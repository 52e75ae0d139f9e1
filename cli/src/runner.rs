//! Reads statements, runs them, and prints what they give.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tine_engine::output::{RowFormat, write_rows};
use tine_engine::{
    Command, Error, ErrorKind, Outcome, Session, Statement, read_text, read_text_file,
};

use crate::failure::{Failure, Result};
use crate::outputs::extension;
use crate::sources::is_stdin;
use crate::terminal::say;

pub const SCRIPT_HELP: &str = "write tine sql -f FILE.sql [TRACE], or tine run FILE.sql [TRACE]";

pub fn read_script(path: &Path, traces: &[PathBuf]) -> Result<String> {
    if let Some(script) = traces.iter().find(|trace| extension(trace) == "sql") {
        let problem = format!("{} stands where a trace should", script.display());
        return Err(Failure::usage(problem, SCRIPT_HELP));
    }
    match is_stdin(path) {
        true if traces.iter().any(|trace| is_stdin(trace)) => Err(Failure::usage(
            "standard input cannot hold both the SQL and a trace",
            "give the SQL as an argument",
        )),
        true => Ok(read_text(io::stdin(), path)?),
        false => Ok(read_text_file(path)?),
    }
}

pub fn warn_of(session: &Session, statement: &Statement) {
    for warning in session.warnings(statement) {
        say(format_args!("warning: {warning}"));
    }
}

pub struct Runner {
    pub session: Session,
    format: RowFormat,
    /// Whether the output already holds a result.
    printed: bool,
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
                Outcome::Done(tag) => say(tag),
                outcome => match self.print(statement, outcome, out).await {
                    // No more rows are wanted, but later statements may write or assert.
                    Err(error) if error.kind == ErrorKind::ClosedPipe => {}
                    printed => printed?,
                },
            }
            warn_of(&self.session, statement);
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
