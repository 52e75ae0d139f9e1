//! SQL text to statements, and the passes that give them PostgreSQL's meaning.

mod analyses;
mod array_text;
mod dialect;
mod grammar;
mod idioms;
mod names;
mod parse;
mod size;
pub mod template;
mod tokens;
mod using;
mod variables;

use std::sync::Arc;

use datafusion::sql::parser::Statement as DfStatement;
use datafusion::sql::sqlparser::ast::{self, Query};

pub(crate) use analyses::{Assertion, Check, Function, IfExists, Saved, ScheduleChange, Tolerance};
pub use array_text::array_items;
pub(crate) use dialect::{bare_name, rewrite, table_call};
pub use dialect::{constant_text, identifier};
pub use grammar::Grammar;
pub(crate) use names::visible_name;
pub use names::{column_name, implied_name};
pub(crate) use parse::parse_query;
pub use parse::{constant, parse, parse_lexed, words};
pub(crate) use size::check_size;
pub use tokens::{Lexed, check_length, is_complete, split};
pub use variables::{Value, Variables};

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
    CreateFunction {
        function: Arc<Function>,
        temporary: bool,
        if_exists: IfExists,
    },
    Assert(Box<Assertion>),
    Let {
        name: String,
        value: Box<ast::Expr>,
    },
    Schedule {
        name: String,
        change: ScheduleChange,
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
    Close,
    Retention(crate::live::Retention),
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
}
