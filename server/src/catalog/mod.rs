//! `pg_catalog` and `information_schema`, made for each statement that asks for them.
//!
//! Clients' catalog queries use much that DataFusion cannot plan, but mostly to ask about what
//! Tine lacks: keys, defaults, policies. [`fold`] removes the parts that can give no rows, and
//! what is left runs as any query does. No query is recognised by its text.

mod contents;
mod fold;
mod functions;
mod layout;
mod resolve;

use std::borrow::Cow;

use std::sync::Arc;

use datafusion::sql::parser::Statement as DfStatement;
use tine_engine::template::Tree;
use tine_engine::{Command, Statement};

use self::contents::Contents;
use self::resolve::Uses;
use crate::OWNER;
use crate::backend::Backend;
use crate::error::Result;

impl Backend {
    /// The statement as the engine should run it. The session now has what that needs.
    pub async fn with_catalog<'a>(
        &mut self,
        statement: &'a Statement,
    ) -> Result<Cow<'a, Statement>> {
        let mut changed = statement.clone();
        let tree: &mut dyn Tree = match &mut changed.command {
            Command::Sql(DfStatement::Statement(tree)) => &mut **tree,
            Command::Copy(copy) => &mut copy.query,
            _ => return Ok(Cow::Borrowed(statement)),
        };
        let uses = Uses::of(tree);
        if !uses.functions && !uses.tables {
            return Ok(Cow::Borrowed(statement));
        }
        resolve::resolve(tree);
        // Folding goes by the names of columns, which a user's table could have too.
        if uses.tables && !uses.other_tables() {
            fold::fold(tree);
        }
        let contents = Arc::new(Contents::of(&mut self.session, &self.settings).await?);
        let context = self.session.context();
        for function in [
            functions::of_session(self),
            functions::of_catalog(&contents),
        ]
        .concat()
        {
            context.register_udf(function);
        }
        if let Some(database) = context.catalog(OWNER) {
            database.register_schema("pg_catalog", contents)?;
        }
        Ok(Cow::Owned(changed))
    }
}
