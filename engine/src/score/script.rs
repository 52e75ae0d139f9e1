//! The statements of a score or a report, each parsed once its variables are known.

use std::collections::{BTreeSet, VecDeque};

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::Expr;

use crate::sql::template::select;
use crate::sql::{Value, Variables};
use crate::{Command, Error, ErrorKind, Lexed, Result, Session, Statement, split};

pub(crate) struct Script<'a> {
    sql: &'a str,
    waiting: VecDeque<Lexed<'a>>,
    variables: Variables,
    /// These came from outside, and `LET` leaves them alone.
    given: BTreeSet<String>,
    pub used: BTreeSet<String>,
}

pub(crate) struct Line<'a> {
    pub statement: Statement,
    pub number: u64,
    /// The lines of the comment right above it.
    pub comment: Vec<&'a str>,
}

impl<'a> Script<'a> {
    /// Refuses a syntax error or an unset variable anywhere, so that none of the script runs.
    pub fn new(sql: &'a str, variables: Variables) -> Result<Self> {
        let statements = split(sql)?;
        let (mut trial, mut used) = (variables.clone(), BTreeSet::new());
        for lexed in &statements {
            let names = lexed
                .variables()
                .into_iter()
                .map(|it| it.name)
                .collect::<Vec<_>>();
            let is_guess = names
                .iter()
                .any(|name| !variables.contains_key(name) && trial.contains_key(name));
            match lexed.bind(&trial) {
                Ok(Statement {
                    command: Command::Let { name, .. },
                    ..
                }) => {
                    trial.entry(name.clone()).or_insert(Value::Text("1".into()));
                    used.insert(name);
                }
                Err(error)
                    if !is_guess
                        || matches!(error.kind, ErrorKind::Syntax | ErrorKind::UndefinedObject) =>
                {
                    return Err(error);
                }
                _ => {}
            }
            used.extend(names);
        }
        Ok(Self {
            sql,
            waiting: statements.into(),
            given: variables.keys().cloned().collect(),
            variables,
            used,
        })
    }

    /// The next statement that is not a `LET`.
    pub async fn next(&mut self, session: &Session) -> Result<Option<Line<'a>>> {
        while let Some(line) = self.parse_next()? {
            match line.statement.command {
                Command::Let { name, .. } if self.given.contains(&name) => {}
                Command::Let { name, value } => {
                    let value = evaluate(session, *value).await;
                    self.variables
                        .insert(name, value.map_err(|error| at_line(error, line.number))?);
                }
                _ => return Ok(Some(line)),
            }
        }
        Ok(None)
    }

    /// The next `ASSERT`, with nothing before it run.
    pub fn skip_to_assertion(&mut self) -> Result<Option<Line<'a>>> {
        let is_other =
            |lexed: &mut Lexed| !lexed.tokens[0].to_string().eq_ignore_ascii_case("assert");
        while self.waiting.pop_front_if(is_other).is_some() {}
        self.parse_next()
    }

    fn parse_next(&mut self) -> Result<Option<Line<'a>>> {
        let Some(lexed) = self.waiting.pop_front() else {
            return Ok(None);
        };
        let number = lexed.tokens[0].span.start.line;
        let statement = lexed
            .bind(&self.variables)
            .map_err(|error| at_line(error, number))?;
        let before = &self.sql[..lexed.rest[0].as_ptr().addr() - self.sql.as_ptr().addr()];
        let above = before.trim_end_matches([' ', '\t']).lines().rev();
        let mut comment: Vec<_> = above
            .map_while(|line| Some(line.trim().strip_prefix("--")?.trim()))
            .collect();
        comment.reverse();
        Ok(Some(Line {
            statement,
            number,
            comment,
        }))
    }
}

/// An error without a place of its own gets its statement's.
pub(crate) fn at_line(error: Error, line: u64) -> Error {
    Error {
        position: error.position.or(Some((line, 1))),
        ..error
    }
}

async fn evaluate(session: &Session, value: Expr) -> Result<Value> {
    let planning = session.planning().await?;
    let row = planning
        .first_rows(planning.plan_query(select(value)).await?, 1)
        .await?;
    match row.num_rows() {
        0 => Ok(Value::Null),
        _ => Value::of(&ScalarValue::try_from_array(row.column(0), 0)?),
    }
}
