//! Scores: scripts that write results and figures, and assert things about them.

mod evidence;
mod files;
mod script;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;

pub use files::{Folders, read_text, read_text_file};
pub(crate) use files::{check_confined, make_parent};
pub(crate) use script::{Line, Script, at_line};

use crate::assert::Checking;
use crate::sql::{Assertion, Variables};
use crate::{Command, CopyTarget, Outcome, Result, Session, Statement};

/// A score under way. An assertion that fails, or cannot be checked, does not stop it.
pub struct Score<'a> {
    script: Script<'a>,
    folders: Folders,
    /// The statements that made the session what it is, which evidence needs to run again.
    setup: String,
    assertions: usize,
}

pub enum Step {
    Ran(Box<Statement>, Outcome),
    Wrote(PathBuf),
    Checked(Verdict),
}

pub struct Verdict {
    pub message: String,
    pub line: u64,
    pub took: Duration,
    /// What is wrong, a line each; none if the assertion holds.
    pub findings: Result<Vec<String>>,
    pub evidence: Vec<PathBuf>,
}

impl<'a> Score<'a> {
    pub fn new(sql: &'a str, variables: Variables, folders: Folders) -> Result<Self> {
        Ok(Self {
            script: Script::new(sql, variables)?,
            folders,
            setup: String::new(),
            assertions: 0,
        })
    }

    /// The variables that it uses or sets.
    pub fn variables(&self) -> impl Iterator<Item = &str> + Clone {
        self.script.used.iter().map(String::as_str)
    }

    /// Runs the next statement. The caller must read any rows before the step after.
    pub fn step<'b>(
        &'b mut self,
        session: &'b mut Session,
    ) -> LocalBoxFuture<'b, Result<Option<Step>>> {
        Box::pin(async move {
            let Some(line) = self.script.next(session).await? else {
                return Ok(None);
            };
            let number = line.number;
            let step = self.run(session, line).await;
            step.map(Some).map_err(|error| at_line(error, number))
        })
    }

    async fn run(&mut self, session: &mut Session, line: Line<'_>) -> Result<Step> {
        match &line.statement.command {
            Command::Assert(assertion) => self
                .check(session, assertion, &line)
                .await
                .map(Step::Checked),
            Command::Copy(copy) if let CopyTarget::ToFile(name) = &copy.target => {
                let path = self.folders.output(name)?;
                session.planning().await?.copy_to_file(copy, &path).await?;
                Ok(Step::Wrote(path))
            }
            _ => {
                let is_setup = !session.writes_store(&line.statement);
                let outcome = session.execute(&line.statement, Vec::new()).await?;
                if is_setup && matches!(outcome, Outcome::Done(_)) {
                    self.setup += &format!("{};\n\n", line.statement.text);
                }
                Ok(Step::Ran(Box::new(line.statement), outcome))
            }
        }
    }

    async fn check(
        &mut self,
        session: &Session,
        assertion: &Assertion,
        line: &Line<'_>,
    ) -> Result<Verdict> {
        self.assertions += 1;
        let (started, planning) = (Instant::now(), session.planning().await?);
        let checking = Checking {
            planning: &planning,
            parameters: Vec::new(),
            folders: &self.folders,
        };
        let mut findings = checking
            .findings(assertion)
            .await
            .map_err(|error| at_line(error, line.number));
        let mut evidence = Vec::new();
        if let Some(out) = &self.folders.out {
            let folder = evidence::clear_folder(out, self.assertions, &assertion.message)?;
            if let Ok(findings) = &mut findings
                && !findings.is_empty()
            {
                let sql = format!("{}{};\n", self.setup, line.statement.text);
                evidence =
                    evidence::leave(session, &planning, assertion, &sql, findings, &folder).await?;
            }
        }
        Ok(Verdict {
            message: assertion.message.clone(),
            line: line.number,
            took: started.elapsed(),
            findings,
            evidence,
        })
    }
}
