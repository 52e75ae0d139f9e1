//! SQL text to statements, and the passes that give them PostgreSQL's meaning.

mod array_text;
mod dialect;
mod grammar;
mod idioms;
mod names;
mod parse;
pub mod template;
mod tokens;
mod using;

use datafusion::sql::parser::Statement as DfStatement;
use datafusion::sql::sqlparser::ast::{self, Query};

pub use array_text::array_items;
pub(crate) use dialect::{bare_name, rewrite, table_call};
pub use dialect::{constant_text, identifier};
pub use grammar::Grammar;
pub use names::implied_name;
pub(crate) use names::visible_name;
pub(crate) use parse::parse_query;
pub use parse::{parse, parse_lexed, words};
pub use tokens::{Lexed, check_length, is_complete, split};

use crate::Figure;

#[derive(Clone, Debug)]
pub struct Statement {
    /// As the user wrote it.
    pub text: String,
    pub command: Command,
}

#[derive(Clone, Debug)]
pub enum Command {
    /// Whatever DataFusion's parser reads.
    Sql(DfStatement),
    Copy(Copy),
    /// The statement, and the text of its query.
    CreateView(Box<ast::CreateView>, String),
    CreateFeed {
        name: String,
        replace: bool,
        query: Box<Query>,
    },
    AlterFeed {
        name: String,
        change: FeedChange,
    },
    DropFeed {
        names: Vec<String>,
        if_exists: bool,
    },
}

#[derive(Clone, Debug)]
pub enum FeedChange {
    Rename(String),
    Label(String, Option<String>),
    /// `None` goes back to the computed group.
    Group(Option<String>),
    Shift(i64),
    Sync(String),
}

#[derive(Clone, Debug)]
pub struct Copy {
    /// `COPY t (a, b)` is `SELECT a, b FROM t`.
    pub query: Box<Query>,
    pub target: CopyTarget,
    /// Names are lower case. A switch has no value; a list of columns is joined by commas.
    /// With `FIGURE`, only `format` is left here.
    pub options: Vec<(String, Option<String>)>,
    /// What `FIGURE` and each `BESIDE` ask for.
    pub figures: Vec<(Figure, Box<Query>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CopyTarget {
    ToFile(String),
    ToStdout,
    FromStdin { table: String },
}

impl Statement {
    /// The parse tree, unless this is one of Tine's or DataFusion's own statements.
    pub fn standard(&self) -> Option<&ast::Statement> {
        match &self.command {
            Command::Sql(DfStatement::Statement(statement)) => Some(statement),
            _ => None,
        }
    }

    /// Whether it would change the store, as opposed to reading it or changing the session.
    pub fn writes_store(&self) -> bool {
        match &self.command {
            Command::CreateView(view, _) => !view.temporary,
            Command::CreateFeed { .. } | Command::AlterFeed { .. } | Command::DropFeed { .. } => {
                true
            }
            Command::Copy(_) => false,
            Command::Sql(_) => matches!(
                self.standard(),
                Some(ast::Statement::Drop {
                    object_type: ast::ObjectType::View,
                    ..
                })
            ),
        }
    }
}
