//! A score's variables. `:name` becomes one literal token, so no value can change the statement.

use std::collections::BTreeMap;

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::parse::parse_tokens;
use super::{Lexed, Statement, identifier};
use crate::postgres::quote_literal;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Null,
    Boolean(bool),
    Number(String),
    Text(String),
}

pub type Variables = BTreeMap<String, Value>;

impl Value {
    /// A number if it is written as one, without leading zeros; else text.
    pub fn guess(text: &str) -> Self {
        let is_plain = text.bytes().all(|byte| b"0123456789.-".contains(&byte));
        match is_plain && text.parse::<serde_json::Number>().is_ok() {
            true => Self::Number(text.to_owned()),
            false => Self::Text(text.to_owned()),
        }
    }

    pub(crate) fn of(value: &ScalarValue) -> Result<Self> {
        let column = value.to_array()?;
        let (cells, mut buffer) = (crate::output::Cells::new(&column)?, String::new());
        Ok(match (value, cells.get(0, &mut buffer)?) {
            (_, None) => Self::Null,
            (ScalarValue::Boolean(Some(truth)), _) => Self::Boolean(*truth),
            (_, Some(text)) if cells.is_number() && text.parse().is_ok_and(f64::is_finite) => {
                Self::Number(text.to_owned())
            }
            (_, Some(text)) => Self::Text(text.to_owned()),
        })
    }

    /// Its token, and SQL that reads as that token.
    fn literal(&self, as_text: bool) -> (Token, String) {
        let keyword = |word: &str| (Token::make_keyword(word), word.to_owned());
        match self {
            Self::Null => keyword("NULL"),
            Self::Boolean(truth) if as_text => Self::Text(truth.to_string()).literal(true),
            Self::Boolean(truth) => keyword(if *truth { "TRUE" } else { "FALSE" }),
            Self::Number(number) if !as_text => {
                (Token::Number(number.clone(), false), number.clone())
            }
            Self::Number(text) | Self::Text(text) => {
                (Token::SingleQuotedString(text.clone()), quote_literal(text))
            }
        }
    }
}

/// Where a statement uses a variable.
pub(crate) struct Use {
    pub name: String,
    first_token: usize,
    tokens: usize,
    as_text: bool,
}

impl Lexed<'_> {
    /// Each `:name`, `:'name'` and `$name`. A schedule's own are left for its runs.
    pub(crate) fn variables(&self) -> Vec<Use> {
        let tokens = &self.tokens;
        let is_word = |token: &TokenWithSpan, wanted: &str| matches!(&token.token, Token::Word(word) if word.value.eq_ignore_ascii_case(wanted));
        let makes_schedule = is_word(&tokens[0], "create")
            && (tokens.iter().skip(1))
                .find(|token| !is_word(token, "or") && !is_word(token, "replace"))
                .is_some_and(|token| is_word(token, "schedule"));
        let touch = |a: &TokenWithSpan, b: &TokenWithSpan| a.span.end == b.span.start;
        let at = |index: usize| {
            let token = &tokens[index];
            let next = tokens.get(index + 1).filter(|next| touch(token, next));
            // As in the slice a[1:n].
            let follows_operand = index.checked_sub(1).is_some_and(|before| {
                let before = &tokens[before];
                touch(before, token)
                    && matches!(
                        before.token,
                        Token::Word(_) | Token::Number(..) | Token::RParen
                    )
            });
            let (name, tokens, as_text) = match (&token.token, next.map(|next| &next.token)) {
                (Token::Placeholder(name), _) => (name.strip_prefix('$')?.to_lowercase(), 1, false),
                _ if follows_operand => return None,
                (Token::Colon, Some(Token::Word(word))) => {
                    (identifier(&word.to_ident(token.span)), 2, false)
                }
                (Token::Colon, Some(Token::SingleQuotedString(name))) => (name.clone(), 2, true),
                _ => return None,
            };
            Some(Use {
                name,
                first_token: index,
                tokens,
                as_text,
            })
        };
        let mut uses: Vec<_> = (0..tokens.len()).filter_map(at).collect();
        uses.retain(|used| !makes_schedule || !["feed", "due", "1"].contains(&&*used.name));
        uses
    }

    pub(crate) fn bind(&self, variables: &Variables) -> Result<Statement> {
        // Each token with the text up to the next, from which a view's text is put together.
        let piece = |index: usize| {
            let after = self.rest.get(index + 1).map_or(0, |rest| rest.len());
            &self.rest[index][..self.rest[index].len() - after]
        };
        let (mut tokens, mut pieces) = (Vec::new(), Vec::new());
        let mut uses = self.variables().into_iter().peekable();
        let mut index = 0;
        while let Some(token) = self.tokens.get(index) {
            let Some(used) = uses.next_if(|used| used.first_token == index) else {
                tokens.push(token.clone());
                pieces.push(piece(index).to_owned());
                index += 1;
                continue;
            };
            let value = variables.get(&used.name).ok_or_else(|| Error {
                position: Some((token.span.start.line, token.span.start.column)),
                ..unset(&used.name)
            })?;
            index += used.tokens;
            let (literal, sql) = value.literal(used.as_text);
            let span = Span::new(token.span.start, self.tokens[index - 1].span.end);
            tokens.push(TokenWithSpan::new(literal, span));
            let joins_previous = pieces
                .last()
                .is_some_and(|last: &String| !last.ends_with([' ', '\n', '(']));
            let ends = matches!(
                self.tokens.get(index).map(|next| &next.token),
                None | Some(Token::Comma | Token::RParen)
            );
            pieces.push(
                [
                    if joins_previous { " " } else { "" },
                    &sql,
                    if ends { "" } else { " " },
                ]
                .concat(),
            );
        }
        parse_tokens(tokens, &|index| {
            pieces.get(index..).unwrap_or_default().concat()
        })
    }
}

fn unset(name: &str) -> Error {
    let message = format!("the variable \"{name}\" has no value");
    Error::new(ErrorKind::UndefinedObject, message).with_help(format!(
        "give it one with --set {name}=…, or in the score with LET {name} = …"
    ))
}
