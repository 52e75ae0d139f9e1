//! Which statements change the store, and so are refused to a reader and inside a transaction.

use datafusion::sql::sqlparser::ast::{self, TableObject};

use crate::catalog::dependencies::Dropping;
use crate::sql::bare_name;
use crate::{Command, CopyTarget, Session, Statement};

impl Session {
    /// Whether the statement would change the store, as opposed to reading it or changing the
    /// session.
    pub fn writes_store(&self, statement: &Statement) -> bool {
        let is_stored = |table: &str| !self.catalog.temporary.lock().contains_key(table);
        match (&statement.command, statement.standard()) {
            (Command::CreateView(view, _), _) => !view.temporary,
            (Command::CreateFunction { temporary, .. }, _) => !temporary,
            (
                Command::CreateFeed { .. }
                | Command::AlterFeed { .. }
                | Command::DropFeed { .. }
                | Command::Schedule { .. },
                _,
            ) => true,
            (Command::Copy(copy), _) => {
                matches!(&copy.target, CopyTarget::FromStdin { table } if is_stored(table))
            }
            (_, Some(ast::Statement::CreateTable(table))) => !table.temporary,
            (_, Some(ast::Statement::Insert(insert))) => match &insert.table {
                TableObject::TableName(name) => {
                    bare_name(name).ok().is_none_or(|name| is_stored(&name))
                }
                _ => true,
            },
            (_, Some(other)) if let Some(Ok(dropping)) = Dropping::of(other) => !dropping
                .objects
                .iter()
                .all(|object| self.catalog.is_temporary(object)),
            (Command::Sql(_) | Command::Assert(_) | Command::Let { .. }, _) => false,
        }
    }
}
