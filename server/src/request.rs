//! Parses the statements that concern the connection, and leaves the rest to the engine.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use postgres_types::Type;
use tine_engine::{Grammar, Lexed, Statement, constant, identifier, parse_lexed, split, words};

use crate::error::{Error, Result, code};
use crate::types;

#[derive(Clone)]
pub enum Request {
    Empty,
    Engine(Box<Statement>),
    Transaction(Step),
    /// A value of `None` restores the default.
    Set {
        tag: &'static str,
        changes: Vec<(String, Option<String>)>,
        local: bool,
    },
    ResetAll,
    /// `None` is `ALL`, here and below.
    Show(Option<String>),
    DiscardAll,
    DiscardTemporary,
    Declare {
        name: String,
        binary: bool,
        hold: bool,
        query: Box<Request>,
    },
    Fetch {
        cursor: String,
        rows: Rows,
        send: bool,
    },
    Close(Option<String>),
    Prepare {
        name: String,
        types: Vec<Type>,
        request: Box<Request>,
    },
    /// The arguments are a query of one row.
    Execute {
        name: String,
        arguments: Option<Box<Statement>>,
    },
    Deallocate(Option<String>),
    /// Undoes something that Tine never does. Pools send these.
    Nothing(&'static str),
}

#[derive(Clone)]
pub enum Step {
    Begin {
        tag: &'static str,
        read_only: Option<bool>,
    },
    End {
        commit: bool,
        chain: bool,
    },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

#[derive(Clone, Copy)]
pub enum Rows {
    Next(u64),
    /// Only the row this far ahead.
    Relative(u64),
    /// Only the row of this number, from 1.
    Absolute(u64),
}

pub fn parse(sql: &str) -> Result<Vec<Request>> {
    split(sql)?.into_iter().map(request).collect()
}

const OUR_VERBS: [&str; 20] = [
    "abort",
    "begin",
    "close",
    "commit",
    "deallocate",
    "declare",
    "discard",
    "end",
    "execute",
    "fetch",
    "move",
    "prepare",
    "release",
    "reset",
    "rollback",
    "savepoint",
    "set",
    "show",
    "start",
    "unlisten",
];

fn request(lexed: Lexed) -> Result<Request> {
    let verb = match lexed.tokens.first().map(|first| &first.token) {
        Some(Token::Word(word)) => OUR_VERBS
            .iter()
            .find(|verb| verb.eq_ignore_ascii_case(&word.value)),
        _ => None,
    };
    if let Some(verb) = verb {
        let grammar = Grammar::new(lexed.tokens.len());
        let mut parser = Parser::new(&grammar).with_tokens_with_locations(lexed.tokens.clone());
        parser.advance_token();
        if let Some(request) = (Reader {
            parser,
            lexed: &lexed,
        })
        .request(verb)?
        {
            return Ok(request);
        }
    }
    Ok(Request::Engine(Box::new(parse_lexed(lexed)?)))
}

pub fn forward_only() -> Error {
    Error::new(code::WRONG_STATE, "cursor can only scan forward")
        .hint("declare it again, or keep the rows with CREATE TEMP TABLE")
}

struct Reader<'a> {
    parser: Parser<'a>,
    lexed: &'a Lexed<'a>,
}

impl<'a> Reader<'a> {
    fn take(&mut self, wanted: &str) -> bool {
        words(&mut self.parser, wanted)
    }

    fn take_any(&mut self, wanted: &[&str]) -> bool {
        wanted.iter().any(|wanted| self.take(wanted))
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        Ok(self.parser.expected(what, self.parser.peek_token())?)
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        match self.take(wanted) {
            true => Ok(()),
            false => self.expected(&wanted.to_uppercase()),
        }
    }

    fn at_end(&self) -> bool {
        self.parser.peek_token_ref().token == Token::EOF
    }

    fn name(&mut self) -> Result<String> {
        Ok(identifier(&self.parser.parse_identifier()?))
    }

    fn name_or_all(&mut self) -> Result<Option<String>> {
        (!self.take("all")).then(|| self.name()).transpose()
    }

    fn rest(&self) -> Result<Lexed<'a>> {
        if self.at_end() {
            return self.expected("more");
        }
        let start = self.parser.index();
        Ok(Lexed {
            tokens: self.lexed.tokens[start..].to_vec(),
            rest: self.lexed.rest[start..].to_vec(),
        })
    }

    /// The statement inside `DECLARE` or `PREPARE`.
    fn inner(&self) -> Result<Box<Request>> {
        Ok(Box::new(Request::Engine(Box::new(parse_lexed(
            self.rest()?,
        )?))))
    }

    /// `None` if it is the engine's after all.
    fn request(mut self, verb: &str) -> Result<Option<Request>> {
        let request = match verb {
            "declare" => return self.declare().map(Some),
            "prepare" => return self.prepare().map(Some),
            "execute" => return self.execute().map(Some),
            "show"
                if self.take_any(&[
                    "tables",
                    "columns",
                    "full",
                    "extended",
                    "functions",
                    "create",
                ]) =>
            {
                return Ok(None);
            }
            "show" => Request::Show(
                (!self.take("all"))
                    .then(|| self.setting_name())
                    .transpose()?,
            ),
            "set" => self.set()?,
            "reset" if self.take("all") => Request::ResetAll,
            "reset" if self.take_any(&["role", "session authorization"]) => {
                Request::Nothing("RESET")
            }
            "reset" => Request::Set {
                tag: "RESET",
                changes: vec![(self.setting_name()?, None)],
                local: false,
            },
            "discard" if self.take("all") => Request::DiscardAll,
            "discard" if self.take_any(&["temp", "temporary"]) => Request::DiscardTemporary,
            "discard" if self.take("plans") => Request::Nothing("DISCARD PLANS"),
            "discard" if self.take("sequences") => Request::Nothing("DISCARD SEQUENCES"),
            "discard" => return self.expected("ALL, TEMP, PLANS or SEQUENCES"),
            "fetch" | "move" => self.fetch(verb == "fetch")?,
            "close" => Request::Close(self.name_or_all()?),
            "deallocate" => {
                self.take("prepare");
                Request::Deallocate(self.name_or_all()?)
            }
            "unlisten" => {
                self.parser.advance_token();
                Request::Nothing("UNLISTEN")
            }
            _ => Request::Transaction(self.step(verb)?),
        };
        match self.at_end() {
            true => Ok(Some(request)),
            false => self.expected("the end of the statement"),
        }
    }

    fn step(&mut self, verb: &str) -> Result<Step> {
        self.take_any(&["work", "transaction"]);
        Ok(match verb {
            "begin" | "start" => Step::Begin {
                tag: if verb == "begin" {
                    "BEGIN"
                } else {
                    "START TRANSACTION"
                },
                read_only: self.transaction_modes(),
            },
            "savepoint" => Step::Savepoint(self.name()?),
            "release" => {
                self.take("savepoint");
                Step::Release(self.name()?)
            }
            "rollback" if self.take_any(&["to savepoint", "to"]) => Step::RollbackTo(self.name()?),
            _ => Step::End {
                commit: matches!(verb, "commit" | "end"),
                chain: !self.take("and no chain") && self.take("and chain"),
            },
        })
    }

    /// Whether they say READ ONLY. A snapshot that no transaction writes to meets every level.
    fn transaction_modes(&mut self) -> Option<bool> {
        const MET: [&str; 6] = [
            "isolation level serializable",
            "isolation level repeatable read",
            "isolation level read committed",
            "isolation level read uncommitted",
            "deferrable",
            "not deferrable",
        ];
        let mut read_only = None;
        loop {
            if self.take("read only") {
                read_only = Some(true);
            } else if self.take("read write") {
                read_only = Some(false);
            } else if !self.take_any(&MET) && !self.parser.consume_token(&Token::Comma) {
                return read_only;
            }
        }
    }

    fn setting_name(&mut self) -> Result<String> {
        for (phrase, name) in [
            ("time zone", "timezone"),
            ("transaction isolation level", "transaction_isolation"),
            ("session authorization", "session_authorization"),
            ("names", "client_encoding"),
            ("schema", "search_path"),
        ] {
            if self.take(phrase) {
                return Ok(name.into());
            }
        }
        let mut name = self.name()?;
        while self.parser.consume_token(&Token::Period) {
            name = format!("{name}.{}", self.name()?);
        }
        Ok(name.to_lowercase())
    }

    fn set(&mut self) -> Result<Request> {
        let set = |changes, local| Request::Set {
            tag: "SET",
            changes,
            local,
        };
        if self.take("session authorization default") {
            return Ok(Request::Nothing("SET"));
        }
        for (phrase, name) in [
            (
                "session characteristics as transaction",
                "default_transaction_read_only",
            ),
            ("transaction", "transaction_read_only"),
        ] {
            if self.take(phrase) {
                let change = self
                    .transaction_modes()
                    .map(|on| (name.into(), Some(on.to_string())));
                return Ok(set(change.into_iter().collect(), false));
            }
        }
        let local = !self.take("session") && self.take("local");
        let name = self.setting_name()?;
        let _ = self.take("to") || self.parser.consume_token(&Token::Eq);
        if self.take_any(&["default", "local"]) {
            return Ok(set(vec![(name, None)], local));
        }
        let mut values = vec![constant(&mut self.parser)?];
        while self.parser.consume_token(&Token::Comma) {
            values.push(constant(&mut self.parser)?);
        }
        Ok(set(vec![(name, Some(values.join(", ")))], local))
    }

    fn declare(&mut self) -> Result<Request> {
        let (name, mut binary) = (self.name()?, false);
        loop {
            if self.take("binary") {
                binary = true;
            } else if !self.take_any(&["no scroll", "scroll", "insensitive", "asensitive"]) {
                break;
            }
        }
        self.expect("cursor")?;
        let hold = !self.take("without hold") && self.take("with hold");
        self.expect("for")?;
        Ok(Request::Declare {
            name,
            binary,
            hold,
            query: self.inner()?,
        })
    }

    fn count(&mut self) -> Result<Option<u64>> {
        match self.parser.peek_token_ref().token {
            Token::Minus => Err(forward_only()),
            Token::Number(..) => Ok(Some(self.parser.parse_literal_uint()?)),
            _ => Ok(self.take("all").then_some(u64::MAX)),
        }
    }

    fn fetch(&mut self, send: bool) -> Result<Request> {
        let rows = if self.take_any(&["backward", "prior", "last"]) {
            return Err(forward_only());
        } else if self.take("first") {
            Rows::Absolute(1)
        } else {
            let kind = if self.take("absolute") {
                Rows::Absolute
            } else if self.take("relative") {
                Rows::Relative
            } else {
                self.take_any(&["next", "forward"]);
                Rows::Next
            };
            kind(self.count()?.unwrap_or(1))
        };
        self.take_any(&["from", "in"]);
        Ok(Request::Fetch {
            cursor: self.name()?,
            rows,
            send,
        })
    }

    fn prepare(&mut self) -> Result<Request> {
        let (name, mut types) = (self.name()?, Vec::new());
        if self.parser.consume_token(&Token::LParen) {
            let written = self.parser.parse_comma_separated(Parser::parse_data_type)?;
            types.extend(
                written
                    .iter()
                    .map(|sql| types::from_sql(sql).unwrap_or(Type::UNKNOWN)),
            );
            self.parser.expect_token(&Token::RParen)?;
        }
        self.expect("as")?;
        Ok(Request::Prepare {
            name,
            types,
            request: self.inner()?,
        })
    }

    fn execute(&mut self) -> Result<Request> {
        let name = self.name()?;
        if self.at_end() {
            return Ok(Request::Execute {
                name,
                arguments: None,
            });
        }
        self.parser.expect_token(&Token::LParen)?;
        let Lexed {
            mut tokens,
            mut rest,
        } = self.rest()?;
        if tokens.pop().is_none_or(|last| last.token != Token::RParen) {
            return self.expected("arguments in parentheses");
        }
        tokens.insert(0, TokenWithSpan::wrap(Token::make_keyword("SELECT")));
        rest.rotate_right(1);
        let arguments = Some(Box::new(parse_lexed(Lexed { tokens, rest })?));
        Ok(Request::Execute { name, arguments })
    }
}
