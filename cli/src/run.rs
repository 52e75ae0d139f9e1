//! `tine run`: runs a score, and says how each of its assertions fared.

mod junit;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use tine_engine::output::{RowFormat, printable};
use tine_engine::{Access, Error, ErrorKind, Folders, Score, Step, Value, Variables, Verdict};

use crate::failure::{Failure, Result};
use crate::runner::{Runner, read_script};
use crate::terminal::Output;
use crate::{Global, outputs, sources};

#[derive(clap::Args)]
#[command(after_help = "The exit status is 1 if an assertion failed, and 2 after any other error.")]
pub struct Run {
    /// A file of SQL statements, or - for standard input
    #[arg(value_name = "SCORE.sql")]
    score: PathBuf,
    /// Use just these files, in place of the store. With one, :feed is its feed
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Give the variable :NAME a value
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, Value)>,
    /// The folder for the score's files, and for the evidence of failures [default: this one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also write the verdicts as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Save each result that MATCHES holds against a file, in place of the earlier one
    #[arg(long)]
    update: bool,
}

fn assignment(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    let name = name.to_lowercase();
    // A feed may well be named after a build's number.
    let value = if name == "feed" {
        Value::Text(value.into())
    } else {
        Value::guess(value)
    };
    Ok((name, value))
}

/// How many assertions held, failed, and could not be checked.
fn tally(verdicts: &[Verdict]) -> [usize; 3] {
    let found = verdicts.iter().flat_map(|verdict| &verdict.findings);
    let (checked, held) = (
        found.clone().count(),
        found.filter(|it| it.is_empty()).count(),
    );
    [held, checked - held, verdicts.len() - checked]
}

impl Run {
    pub async fn run(self, global: &Global) -> Result<()> {
        if let Some(junit) = &self.junit {
            outputs::check_not_among(junit, self.traces.iter().chain([&self.score]))?;
        }
        let sql = read_script(&self.score, &self.traces)?;
        let mut verdicts = Vec::new();
        let ended = self.perform(global, &sql, &mut verdicts).await;
        if let Some(path) = &self.junit {
            let stopped_by = match &ended {
                Err(Failure::Error(error, _)) => Some(error),
                _ => None,
            };
            let xml = junit::write(&self.score.to_string_lossy(), &verdicts, stopped_by);
            path.parent().map(outputs::make_folder).transpose()?;
            outputs::write(path, xml).await?;
        }
        ended?;
        let [passed, failed, unchecked] = tally(&verdicts);
        if !verdicts.is_empty() {
            let rest = (unchecked > 0).then(|| format!(", {unchecked} could not be checked"));
            writeln!(
                Output,
                "{passed} passed, {failed} failed{}",
                rest.unwrap_or_default()
            )?;
        }
        match (failed, unchecked) {
            (0, 0) => Ok(()),
            (_, 0) => Err(Failure::AssertionsFailed),
            _ => Err(Failure::Reported),
        }
    }

    async fn perform(&self, global: &Global, sql: &str, verdicts: &mut Vec<Verdict>) -> Result<()> {
        let in_score = |error: Error| Failure::in_sql(error.about(self.score.display()), sql);
        let only_trace = sources::find(&self.traces)?.into_iter().exactly_one().ok();
        let mut variables =
            Variables::from_iter(only_trace.map(|file| ("feed".into(), Value::Text(file.feed))));
        variables.extend(self.set.iter().cloned());
        let folders = Folders {
            inputs: self.score.parent().map(Path::to_owned),
            out: Some(self.out.clone().unwrap_or_default()),
            unconfined: true,
            update: self.update,
        };
        let mut score = Score::new(sql, variables, folders).map_err(in_score)?;
        if let Some((unused, _)) = self
            .set
            .iter()
            .find(|(name, _)| !score.variables().contains(name.as_str()))
        {
            return Err(in_score(Error::unknown(
                ErrorKind::UndefinedObject,
                "variable",
                unused,
                score.variables(),
            )));
        }
        let session = global
            .engine(&self.traces, true)
            .await?
            .session(Access::Local);
        let (mut runner, mut out) = (
            Runner::new(session, RowFormat::Table),
            io::BufWriter::new(Output),
        );
        while let Some(step) = score.step(&mut runner.session).await.map_err(in_score)? {
            match step {
                Step::Ran(statement, outcome) => runner
                    .print(&statement, outcome, &mut out)
                    .await
                    .map_err(in_score)?,
                Step::Wrote(path) => outputs::announce(&path),
                Step::Checked(verdict) => {
                    self.print(&verdict)?;
                    if let Err(error) = &verdict.findings {
                        in_score(error.clone()).report();
                    }
                    verdicts.push(verdict);
                }
            }
        }
        Ok(())
    }

    fn print(&self, verdict: &Verdict) -> io::Result<()> {
        let message = printable(&verdict.message);
        let (status, findings) = match &verdict.findings {
            Ok(findings) if findings.is_empty() => return writeln!(Output, "ok    {message}"),
            Ok(findings) => ("FAIL ", &findings[..]),
            Err(_) => ("ERROR", &[][..]),
        };
        writeln!(
            Output,
            "{status} {message} ({}:{})",
            self.score.display(),
            verdict.line
        )?;
        let evidence = verdict.evidence.first().and_then(|file| file.parent());
        let evidence = evidence.map(|folder| format!("evidence: {}", folder.display()));
        (findings.iter().chain(&evidence))
            .try_for_each(|line| writeln!(Output, "      {}", printable(line)))
    }
}
