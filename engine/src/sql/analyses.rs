//! Parses the statements of stored analyses: functions, assertions and schedules.

use datafusion::sql::sqlparser::ast::{DataType, Expr, Query};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;
use tine_schema::parse_duration;
use tine_store::{Action, Trigger};

use super::parse::{constant, copy_options, expected, name, subquery, words};
use super::template::select_all;
use super::{Command, bare_name, identifier};
use crate::{Error, ErrorKind, Figure, Result};

/// What to do where the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Replace,
    Keep,
}

impl IfExists {
    pub fn of(or_replace: bool, if_not_exists: bool) -> Self {
        match (or_replace, if_not_exists) {
            (true, _) => Self::Replace,
            (_, true) => Self::Keep,
            _ => Self::Fail,
        }
    }

    /// `kind` is the word after `CREATE`.
    pub fn should_write(self, exists: bool, kind: &str, name: &str) -> Result<bool> {
        if exists && self == Self::Fail {
            let message = format!("{} \"{name}\" already exists", kind.to_lowercase());
            return Err(Error::new(ErrorKind::AlreadyExists, message)
                .with_help(format!("use CREATE OR REPLACE {kind}")));
        }
        Ok(!exists || self == Self::Replace)
    }
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// What `RETURNS TABLE (…)` lists, if anything.
    pub columns: Vec<(String, DataType)>,
    pub body: String,
    /// The whole statement, which is what the store keeps.
    pub sql: String,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    /// `None` is a table.
    pub data_type: Option<DataType>,
    pub default: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Assertion {
    pub check: Check,
    pub message: String,
    pub allow_empty: bool,
    /// Rows, or a figure of them, to leave if it fails.
    pub shows: Vec<(Box<Query>, Option<Figure>)>,
    pub window: Option<Box<Query>>,
}

#[derive(Clone, Debug)]
pub enum Check {
    Holds(Box<Expr>),
    Matches {
        query: Box<Query>,
        saved: Saved,
        tolerance: Option<Tolerance>,
    },
}

#[derive(Clone, Debug)]
pub enum Saved {
    File(String),
    Rows(Box<Query>),
}

#[derive(Clone, Copy, Debug)]
pub enum Tolerance {
    Absolute(f64),
    Relative(f64),
}

#[derive(Clone, Debug)]
pub enum ScheduleChange {
    Create {
        trigger: Trigger,
        timeout: Option<i64>,
        action: Action,
        if_exists: IfExists,
    },
    Pause,
    Resume,
    Run {
        feed: Option<String>,
    },
    Drop {
        if_exists: bool,
    },
}

/// `text` gives the statement's text from a token on. `None` if it is none of these statements.
pub(super) fn command(
    parser: &mut Parser,
    text: &dyn Fn(usize) -> String,
) -> Result<Option<Command>> {
    if words(parser, "assert") {
        return Ok(Some(Command::Assert(Box::new(assertion(parser, text)?))));
    } else if words(parser, "let") {
        let name = name(parser)?;
        parser.expect_token(&Token::Eq)?;
        let value = Box::new(parser.parse_expr()?);
        return Ok(Some(Command::Let { name, value }));
    } else if words(parser, "alter schedule") {
        let (name, change) = (name(parser)?, schedule_change(parser)?);
        return Ok(Some(Command::Schedule { name, change }));
    } else if words(parser, "drop schedule") {
        let change = ScheduleChange::Drop {
            if_exists: words(parser, "if exists"),
        };
        let name = name(parser)?;
        return Ok(Some(Command::Schedule { name, change }));
    } else if !words(parser, "create") {
        return Ok(None);
    }
    let or_replace = words(parser, "or replace");
    let temporary = words(parser, "temp") || words(parser, "temporary");
    if words(parser, "function") {
        let if_exists = IfExists::of(or_replace, words(parser, "if not exists"));
        Ok(Some(Command::CreateFunction {
            function: function(parser, text(0))?.into(),
            temporary,
            if_exists,
        }))
    } else if !temporary && words(parser, "schedule") {
        let if_exists = IfExists::of(or_replace, words(parser, "if not exists"));
        let (name, change) = (name(parser)?, schedule(parser, if_exists, text)?);
        Ok(Some(Command::Schedule { name, change }))
    } else {
        (0..parser.index()).for_each(|_| parser.prev_token());
        Ok(None)
    }
}

/// The items before a closing bracket.
fn list<T>(parser: &mut Parser, item: impl Fn(&mut Parser) -> Result<T>) -> Result<Vec<T>> {
    let mut items = Vec::new();
    while !parser.consume_token(&Token::RParen) {
        if !items.is_empty() && !parser.consume_token(&Token::Comma) {
            return expected(parser, "a comma or )");
        }
        items.push(item(parser)?);
    }
    Ok(items)
}

fn data_type(parser: &mut Parser) -> Result<DataType> {
    Ok(match words(parser, "duration") {
        true => DataType::BigInt(None),
        false => parser.parse_data_type()?,
    })
}

fn parameter(parser: &mut Parser) -> Result<Parameter> {
    let name = identifier(&parser.parse_identifier()?);
    let data_type = match words(parser, "table") {
        true => None,
        false => Some(data_type(parser)?),
    };
    let has_default = words(parser, "default") || parser.consume_token(&Token::Eq);
    Ok(Parameter {
        name,
        data_type,
        default: has_default.then(|| parser.parse_expr()).transpose()?,
    })
}

fn string(parser: &mut Parser) -> Option<String> {
    let text = match parser.peek_token().token {
        Token::SingleQuotedString(text) => text,
        Token::DollarQuotedString(text) => text.value,
        _ => return None,
    };
    parser.advance_token();
    Some(text)
}

fn function(parser: &mut Parser, sql: String) -> Result<Function> {
    let name = bare_name(&parser.parse_object_name(false)?)?;
    parser.expect_token(&Token::LParen)?;
    let parameters = list(parser, parameter)?;
    if let Some(twice) = parameters.iter().map(|p| &p.name).duplicates().next() {
        let message = format!("two arguments are named \"{twice}\"");
        return Err(Error::new(ErrorKind::InvalidQuery, message));
    }
    if !words(parser, "returns table") {
        return expected(parser, "RETURNS TABLE");
    }
    let column = |parser: &mut Parser| Ok((self::name(parser)?, data_type(parser)?));
    let columns = match parser.consume_token(&Token::LParen) {
        true => list(parser, column)?,
        false => Vec::new(),
    };
    let skip_attributes = |parser: &mut Parser| {
        let attributes = ["language sql", "stable", "immutable", "volatile"];
        while attributes.iter().any(|known| words(parser, known)) {}
    };
    skip_attributes(parser);
    parser.expect_keyword_is(Keyword::AS)?;
    let body = string(parser).map_or_else(|| expected(parser, "$$ SELECT … $$"), Ok)?;
    skip_attributes(parser);
    Ok(Function {
        name,
        parameters,
        columns,
        body,
        sql,
    })
}

/// A subquery, or the name of a table or view.
fn relation(parser: &mut Parser) -> Result<Box<Query>> {
    match parser.peek_token_ref().token {
        Token::LParen => subquery(parser),
        _ => Ok(select_all(parser.parse_object_name(false)?, None)),
    }
}

fn assertion(parser: &mut Parser, text: &dyn Fn(usize) -> String) -> Result<Assertion> {
    let from_condition = text(parser.index());
    let check = match (parser.parse_expr()?, words(parser, "matches")) {
        (condition, false) => Check::Holds(Box::new(condition)),
        (Expr::Subquery(query), true) => Check::Matches {
            query,
            saved: match string(parser) {
                Some(path) => Saved::File(path),
                None => Saved::Rows(relation(parser)?),
            },
            tolerance: (words(parser, "within").then(|| tolerance(parser))).transpose()?,
        },
        _ => {
            let message = "MATCHES needs a query in parentheses before it";
            return Err(Error::new(ErrorKind::Syntax, message));
        }
    };
    let condition = &from_condition[..from_condition.len() - text(parser.index()).len()];
    let mut assertion = Assertion {
        check,
        message: condition.split_whitespace().join(" "),
        allow_empty: false,
        shows: Vec::new(),
        window: None,
    };
    loop {
        if words(parser, "as") {
            assertion.message = constant(parser)?;
        } else if words(parser, "allow empty") {
            assertion.allow_empty = true;
        } else if words(parser, "window") {
            assertion.window = Some(relation(parser)?);
        } else if words(parser, "show") {
            let query = relation(parser)?;
            let figure = (parser.peek_token_ref().token == Token::LParen)
                .then(|| Figure::from_options(copy_options(parser)?));
            assertion.shows.push((query, figure.transpose()?));
        } else {
            return Ok(assertion);
        }
    }
}

fn tolerance(parser: &mut Parser) -> Result<Tolerance> {
    let start = parser.next_token();
    let (Token::Number(text, _) | Token::SingleQuotedString(text)) = &start.token else {
        return Ok(parser.expected("a tolerance, such as 5%, 0.1 or '2ms'", start)?);
    };
    let is_share = text.ends_with('%') || parser.consume_token(&Token::Mod);
    let number = text.trim_end_matches('%').parse::<f64>().ok();
    match number.or_else(|| Some(parse_duration(text).ok()? as f64)) {
        Some(percent @ 0.0..) if is_share => Ok(Tolerance::Relative(percent / 100.0)),
        Some(amount @ 0.0..) => Ok(Tolerance::Absolute(amount)),
        _ => Ok(parser.expected("a tolerance, such as 5%, 0.1 or '2ms'", start)?),
    }
}

fn duration(parser: &mut Parser) -> Result<i64> {
    parse_duration(&constant(parser)?).map_err(|error| Error::new(ErrorKind::InvalidText, error))
}

fn schedule(
    parser: &mut Parser,
    if_exists: IfExists,
    text: &dyn Fn(usize) -> String,
) -> Result<ScheduleChange> {
    let quoted =
        |parser: &mut Parser, what| string(parser).map_or_else(|| expected(parser, what), Ok);
    let trigger = if words(parser, "every") {
        Trigger::Every(duration(parser)?)
    } else if words(parser, "cron") {
        let pattern = quoted(parser, "a pattern, such as '0 6 * * *'")?;
        let spellings = ["at time zone", "time zone", "timezone"];
        let zone = match spellings.iter().any(|spelling| words(parser, spelling)) {
            true => quoted(parser, "a time zone, such as 'Europe/Berlin'")?,
            false => "UTC".into(),
        };
        Trigger::Cron { pattern, zone }
    } else if words(parser, "on ingest") {
        Trigger::Ingest
    } else {
        return expected(parser, "EVERY, CRON or ON INGEST");
    };
    let timeout = (words(parser, "timeout").then(|| duration(parser))).transpose()?;
    parser.expect_keyword_is(Keyword::AS)?;
    let action = if words(parser, "run") {
        let _ = words(parser, "score");
        let path = quoted(parser, "a score, such as 'nightly.sql'")?;
        let mut variables = Vec::new();
        while words(parser, "set") || parser.consume_token(&Token::Comma) {
            let name = name(parser)?;
            parser.expect_token(&Token::Eq)?;
            variables.push((name, constant(parser)?));
        }
        Action::Score { path, variables }
    } else if let Some(statements) = string(parser) {
        Action::Sql(statements)
    } else {
        let statement = text(parser.index());
        while parser.next_token().token != Token::EOF {}
        Action::Sql(statement)
    };
    Ok(ScheduleChange::Create {
        trigger,
        timeout,
        action,
        if_exists,
    })
}

fn schedule_change(parser: &mut Parser) -> Result<ScheduleChange> {
    if words(parser, "pause") {
        Ok(ScheduleChange::Pause)
    } else if words(parser, "resume") {
        Ok(ScheduleChange::Resume)
    } else if words(parser, "run now") || words(parser, "run") {
        let feed = (words(parser, "for").then(|| name(parser))).transpose()?;
        Ok(ScheduleChange::Run { feed })
    } else {
        expected(parser, "PAUSE, RESUME or RUN NOW")
    }
}
