//! Splits SQL text into statements of tokens, and refuses those that would overflow a stack.

use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use tine_schema::parse_duration;

use crate::{Error, ErrorKind, Result};

const MOST_BYTES: usize = 16 << 20;

/// `a + b + c …` parses in a loop, but into a tree that every later pass walks recursively.
const MOST_CHAINED: usize = 2000;

/// Planning takes time quadratic in the relations of one query.
const RELATION_WEIGHT: usize = 4;

/// The tokens of one statement.
pub struct Lexed<'a> {
    pub tokens: Vec<TokenWithSpan>,
    /// The text from each token to the end of the statement.
    pub rest: Vec<&'a str>,
}

fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>, ParserError> {
    Ok(Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location()?)
}

fn is_blank(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

/// Whether a prompt has read enough: the text is blank, or ends in a semicolon outside quotes.
pub fn is_complete(sql: &str) -> bool {
    tokenize(sql).is_ok_and(|tokens| {
        tokens
            .iter()
            .rfind(|token| !is_blank(token))
            .is_none_or(|last| last.token == Token::SemiColon)
    })
}

pub fn check_length(sql: &str) -> Result<()> {
    if sql.len() > MOST_BYTES {
        return Err(Error::new(
            ErrorKind::TooComplex,
            format!("the SQL is longer than {} MB", MOST_BYTES >> 20),
        )
        .with_help("send it in parts"));
    }
    Ok(())
}

pub fn split(sql: &str) -> Result<Vec<Lexed<'_>>> {
    check_length(sql)?;
    let tokens = with_durations(tokenize(sql)?)?;
    let mut offsets = Offsets {
        sql,
        offset: 0,
        location: Location::new(1, 1),
    };
    let mut statements = Vec::new();
    for tokens in tokens.split(|token| token.token == Token::SemiColon) {
        let Some(last) = tokens.last() else { continue };
        check_depth(tokens)?;
        let starts: Vec<_> = tokens
            .iter()
            .map(|token| offsets.of(token.span.start))
            .collect();
        let end = offsets.of(last.span.end);
        let rest = starts.into_iter().map(|start| &sql[start..end]).collect();
        statements.push(Lexed {
            tokens: tokens.to_vec(),
            rest,
        });
    }
    Ok(statements)
}

/// Finds the byte offsets of locations that are asked for in order.
struct Offsets<'a> {
    sql: &'a str,
    offset: usize,
    location: Location,
}

impl Offsets<'_> {
    fn of(&mut self, wanted: Location) -> usize {
        let mut rest = self.sql[self.offset..].chars();
        while self.location < wanted
            && let Some(character) = rest.next()
        {
            self.offset += character.len_utf8();
            self.location = match character {
                '\n' => Location::new(self.location.line + 1, 1),
                _ => Location::new(self.location.line, self.location.column + 1),
            };
        }
        self.offset
    }
}

/// Drops blanks, and reads `45ms` as a duration: it would otherwise be 45 with the alias `ms`.
fn with_durations(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut kept: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for token in tokens.into_iter().filter(|token| !is_blank(token)) {
        match (kept.last_mut(), &token.token) {
            (
                Some(TokenWithSpan {
                    token: Token::Number(number, _),
                    span,
                }),
                Token::Word(unit),
            ) if span.end == token.span.start && unit.quote_style.is_none() => {
                let ns = parse_duration(&format!("{number}{unit}")).map_err(|error| Error {
                    position: Some((span.start.line, span.start.column)),
                    ..Error::new(ErrorKind::Syntax, error)
                })?;
                (*number, span.end) = (ns.to_string(), token.span.end);
            }
            _ => kept.push(token),
        }
    }
    Ok(kept)
}

/// What one pair of brackets adds to the depth of the tree, at most.
#[derive(Default)]
struct Level {
    /// Since the last comma.
    operators: usize,
    relations: usize,
    deepest_inside: usize,
    deepest_item: usize,
    in_from: bool,
}

impl Level {
    fn end_item(&mut self) {
        self.deepest_item = self.deepest_item.max(self.operators + self.deepest_inside);
        (self.operators, self.deepest_inside) = (0, 0);
    }

    fn depth(&self) -> usize {
        self.deepest_item.max(self.operators + self.deepest_inside)
            + self.relations * RELATION_WEIGHT
    }
}

fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut outer, mut level) = (Vec::new(), Level::default());
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket => {
                level.operators += usize::from(token.token == Token::LBracket);
                outer.push(std::mem::take(&mut level));
            }
            Token::RParen | Token::RBracket => {
                let inside = level.depth() + 1;
                level = outer.pop().unwrap_or(level);
                level.deepest_inside = level.deepest_inside.max(inside);
            }
            Token::Comma => {
                level.relations += usize::from(level.in_from);
                level.end_item();
            }
            Token::Word(word) => match word.keyword {
                Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::JOIN => {
                    level.relations += 1
                }
                Keyword::FROM | Keyword::WITH => level.in_from = true,
                Keyword::SELECT
                | Keyword::WHERE
                | Keyword::BY
                | Keyword::VALUES
                | Keyword::WHEN => {
                    level.in_from &= word.keyword == Keyword::WHEN;
                    level.end_item();
                }
                Keyword::NoKeyword => {}
                _ => level.operators += 1,
            },
            Token::Number(..)
            | Token::SingleQuotedString(_)
            | Token::Period
            | Token::Placeholder(_) => {}
            _ => level.operators += 1,
        }
        if level.depth() + outer.len() > MOST_CHAINED {
            return Err(Error {
                position: Some((token.span.start.line, token.span.start.column)),
                ..Error::new(
                    ErrorKind::TooComplex,
                    format!(
                        "the statement chains more than {MOST_CHAINED} operators or {} relations",
                        MOST_CHAINED / RELATION_WEIGHT
                    ),
                )
                .with_help("use IN (…) or VALUES for a long list")
            });
        }
    }
    Ok(())
}
