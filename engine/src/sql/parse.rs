//! Parses Tine's own statements, and leaves the rest to DataFusion.

use datafusion::sql::parser::{DFParserBuilder, Statement as DfStatement};
use datafusion::sql::sqlparser::ast::{self, Expr, Query, SelectItem, SetExpr};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{IsOptional, Parser};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;
use tine_schema::parse_duration;

use super::grammar::Grammar;
use super::template::select_all;
use super::tokens::{Lexed, split};
use super::{
    Command, Copy, CopyTarget, FeedChange, Statement, analyses, bare_name, constant_text,
    identifier,
};
use crate::live::Retention;
use crate::{Error, ErrorKind, Figure, Result};

const MOST_NESTED: usize = 200;

/// Parses every statement of the text, so that a syntax error anywhere runs none of them.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    split(sql)?.into_iter().map(parse_lexed).collect()
}

pub(crate) fn parse_query(sql: &str) -> Result<Box<Query>> {
    match parse(sql)?.as_slice() {
        [only] if let Some(ast::Statement::Query(query)) = only.standard() => Ok(query.clone()),
        _ => Err(Error::new(
            ErrorKind::Syntax,
            "expected one query, such as SELECT …",
        )),
    }
}

pub fn parse_lexed(Lexed { tokens, rest }: Lexed) -> Result<Statement> {
    parse_tokens(tokens, &|index| {
        rest.get(index).copied().unwrap_or_default().to_owned()
    })
}

/// `text` gives the statement's text from a token on.
pub(super) fn parse_tokens(
    tokens: Vec<TokenWithSpan>,
    text: &dyn Fn(usize) -> String,
) -> Result<Statement> {
    let after_first_as = tokens
        .iter()
        .position(|token| matches!(&token.token, Token::Word(word) if word.keyword == Keyword::AS));
    let grammar = Grammar::new(tokens.len());
    let mut standard = DFParserBuilder::new(tokens)
        .with_dialect(&grammar)
        .with_recursion_limit(MOST_NESTED)
        .build()?;
    let parser = &mut standard.parser;
    let command = if words(parser, "copy") {
        Command::Copy(copy(parser)?)
    } else if words(parser, "create feed") {
        create_feed(parser, false)?
    } else if words(parser, "create or replace feed") {
        create_feed(parser, true)?
    } else if words(parser, "alter feed") {
        Command::AlterFeed {
            name: name(parser)?,
            change: feed_change(parser)?,
        }
    } else if words(parser, "drop feed") {
        let if_exists = words(parser, "if exists");
        let mut names = vec![name(parser)?];
        while parser.consume_token(&Token::Comma) {
            names.push(name(parser)?);
        }
        Command::DropFeed { names, if_exists }
    } else if let Some(command) = analyses::command(parser, text)? {
        command
    } else {
        let parsed = standard.parse_statement()?;
        match (&parsed, after_first_as) {
            (DfStatement::Statement(inner), Some(index))
                if let ast::Statement::CreateView(view) = &**inner =>
            {
                Command::CreateView(Box::new(view.clone()), text(index + 1))
            }
            _ => Command::Sql(parsed),
        }
    };
    if standard.parser.peek_token_ref().token != Token::EOF {
        return expected(&standard.parser, "the end of the statement");
    }
    Ok(Statement {
        text: text(0),
        command,
    })
}

pub(super) fn expected<T>(parser: &Parser, what: &str) -> Result<T> {
    Ok(parser.expected(what, parser.peek_token())?)
}

/// Consumes these unquoted words if they all come next. Most are not keywords to the parser.
pub fn words(parser: &mut Parser, wanted: &str) -> bool {
    let found = wanted.split(' ').enumerate().all(|(index, wanted)| {
        let token = &parser.peek_nth_token_ref(index).token;
        matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
    });
    if found {
        wanted.split(' ').for_each(|_| parser.advance_token());
    }
    found
}

/// An identifier, or a string, since feeds are named after files.
pub(super) fn name(parser: &mut Parser) -> Result<String> {
    let name = identifier(&parser.parse_identifier()?);
    if matches!(
        parser.peek_token_ref().token,
        Token::Minus | Token::Period | Token::Div
    ) {
        let error = expected::<()>(parser, "the end of the name").unwrap_err();
        return Err(error.with_help("put a name with punctuation in double quotes"));
    }
    Ok(name)
}

/// The text of a literal or a bare word.
pub fn constant(parser: &mut Parser) -> Result<String> {
    let start = parser.peek_token();
    Ok(constant_text(&parser.parse_expr()?)
        .map_or_else(|| parser.expected("a constant", start), Ok)?)
}

fn create_feed(parser: &mut Parser, replace: bool) -> Result<Command> {
    let name = name(parser)?;
    parser.expect_keyword_is(Keyword::AS)?;
    Ok(Command::CreateFeed {
        name,
        replace,
        query: parser.parse_query()?,
    })
}

fn feed_change(parser: &mut Parser) -> Result<FeedChange> {
    Ok(if words(parser, "rename to") {
        FeedChange::Rename(name(parser)?)
    } else if words(parser, "set label") {
        let key = name(parser)?;
        parser.expect_token(&Token::Eq)?;
        FeedChange::Label(
            key,
            if words(parser, "null") {
                None
            } else {
                Some(constant(parser)?)
            },
        )
    } else if words(parser, "set group") {
        FeedChange::Group(if words(parser, "default") {
            None
        } else {
            Some(name(parser)?)
        })
    } else if words(parser, "shift") {
        let _ = words(parser, "by");
        FeedChange::Shift(
            parse_duration(&constant(parser)?)
                .map_err(|error| Error::new(ErrorKind::InvalidText, error))?,
        )
    } else if words(parser, "sync to") {
        FeedChange::Sync(name(parser)?)
    } else if words(parser, "close") {
        FeedChange::Close
    } else if words(parser, "set retention") {
        FeedChange::Retention(retention(parser)?)
    } else {
        let changes = "RENAME TO, SET LABEL, SET GROUP, SET RETENTION, SHIFT, SYNC TO or CLOSE";
        return expected(parser, changes);
    })
}

/// `NONE`, or `AGE '2h'`, `SIZE '10GB'` or both.
fn retention(parser: &mut Parser) -> Result<Retention> {
    let invalid = |error: String| Error::new(ErrorKind::InvalidText, error);
    let mut retention = Retention::default();
    if words(parser, "none") {
        return Ok(retention);
    }
    if words(parser, "age") {
        retention.age = Some(Retention::parse_age(&constant(parser)?).map_err(invalid)?);
    }
    if words(parser, "size") {
        retention.bytes = Some(Retention::parse_size(&constant(parser)?).map_err(invalid)?);
    }
    match retention == Retention::default() {
        true => expected(parser, "AGE, SIZE or NONE"),
        false => Ok(retention),
    }
}

pub(super) fn subquery(parser: &mut Parser) -> Result<Box<Query>> {
    parser.expect_token(&Token::LParen)?;
    let query = parser.parse_query()?;
    parser.expect_token(&Token::RParen)?;
    Ok(query)
}

fn copy(parser: &mut Parser) -> Result<Copy> {
    let (query, table) = if parser.peek_token_ref().token == Token::LParen {
        (subquery(parser)?, None)
    } else {
        let table = parser.parse_object_name(false)?;
        let columns = parser.parse_parenthesized_column_list(IsOptional::Optional, false)?;
        let mut query = select_all(table.clone(), None);
        if let SetExpr::Select(select) = &mut *query.body
            && !columns.is_empty()
        {
            let columns = columns.into_iter().map(Expr::Identifier);
            select.projection = columns.map(SelectItem::UnnamedExpr).collect();
        }
        (query, Some(table))
    };
    let target = match table {
        Some(table) if words(parser, "from stdin") => CopyTarget::FromStdin {
            table: bare_name(&table)?,
        },
        _ if words(parser, "from") => {
            return Err(
                Error::new(ErrorKind::Unsupported, "COPY does not read files")
                    .with_help("use tine ingest, or psql's \\copy"),
            );
        }
        _ if words(parser, "to stdout") => CopyTarget::ToStdout,
        _ if words(parser, "to")
            && let Token::SingleQuotedString(path) = parser.peek_token().token =>
        {
            parser.advance_token();
            CopyTarget::ToFile(path)
        }
        _ => return expected(parser, "TO 'file' or TO STDOUT"),
    };
    let mut options = copy_options(parser)?;
    let mut figures = Vec::new();
    if options.iter().any(|(name, _)| name == "figure") {
        let drawing = options
            .extract_if(.., |(name, _)| name != "format")
            .collect();
        figures.push((Figure::from_options(drawing)?, query.clone()));
        while words(parser, "beside") {
            let query = subquery(parser)?;
            figures.push((Figure::from_options(copy_options(parser)?)?, query));
        }
    }
    Ok(Copy {
        query,
        target,
        options,
        figures,
    })
}

pub(super) fn copy_options(parser: &mut Parser) -> Result<Vec<(String, Option<String>)>> {
    let mut options = Vec::new();
    let _ = words(parser, "with");
    if !parser.consume_token(&Token::LParen) {
        // PostgreSQL's older spelling, which psql's \copy passes on: CSV HEADER DELIMITER ';'.
        while matches!(parser.peek_token_ref().token, Token::Word(_)) {
            let name = identifier(&parser.parse_identifier()?);
            options.push(match name.as_str() {
                "csv" | "binary" => ("format".into(), Some(name)),
                "header" => (name, None),
                _ => {
                    let _ = words(parser, "as");
                    (name, Some(constant(parser)?))
                }
            });
        }
        return Ok(options);
    }
    loop {
        let name = identifier(&parser.parse_identifier()?).to_lowercase();
        let value = match parser.peek_token().token {
            Token::Comma | Token::RParen => None,
            Token::LParen => Some(
                parser
                    .parse_parenthesized_column_list(IsOptional::Mandatory, false)?
                    .iter()
                    .map(identifier)
                    .join(","),
            ),
            Token::Mul => Some(parser.next_token().to_string()),
            _ => Some(constant(parser)?),
        };
        options.push((name, value));
        if !parser.consume_token(&Token::Comma) {
            parser.expect_token(&Token::RParen)?;
            return Ok(options);
        }
    }
}
