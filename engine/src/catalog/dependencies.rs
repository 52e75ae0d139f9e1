//! Which views and functions need which objects, and `DROP`, which must not leave them broken.

use std::collections::BTreeSet;
use std::fmt;

use datafusion::catalog::SchemaProvider;
use datafusion::sql::sqlparser::ast::{self, Query};
use itertools::Itertools;
use tine_store::Change;

use super::{Catalog, DATABASE, SCHEMA};
use crate::functions::expand_calls;
use crate::planning::Planning;
use crate::sql::{bare_name, parse_query};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Object {
    Table(String),
    View(String),
    Function(String),
}

impl Object {
    fn kind_and_name(&self) -> (&'static str, &String) {
        match self {
            Self::Table(name) => ("table", name),
            Self::View(name) => ("view", name),
            Self::Function(name) => ("function", name),
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.kind_and_name();
        write!(f, "{kind} \"{name}\"")
    }
}

/// `DROP TABLE`, `DROP VIEW` or `DROP FUNCTION`.
pub(crate) struct Dropping {
    pub tag: &'static str,
    pub objects: Vec<Object>,
    if_exists: bool,
    cascade: bool,
}

impl Dropping {
    pub fn of(statement: &ast::Statement) -> Option<Result<Self>> {
        let (tag, object, names, if_exists, cascade): (_, fn(_) -> _, Vec<_>, _, _) =
            match statement {
                ast::Statement::Drop {
                    object_type,
                    names,
                    if_exists,
                    cascade,
                    ..
                } => {
                    let names = names.iter().collect();
                    match object_type {
                        ast::ObjectType::Table => {
                            ("DROP TABLE", Object::Table, names, *if_exists, *cascade)
                        }
                        ast::ObjectType::View => {
                            ("DROP VIEW", Object::View, names, *if_exists, *cascade)
                        }
                        _ => return None,
                    }
                }
                ast::Statement::DropFunction(drop) => {
                    let names = drop
                        .func_desc
                        .iter()
                        .map(|function| &function.name)
                        .collect();
                    let cascade = drop.drop_behavior == Some(ast::DropBehavior::Cascade);
                    (
                        "DROP FUNCTION",
                        Object::Function,
                        names,
                        drop.if_exists,
                        cascade,
                    )
                }
                _ => return None,
            };
        let objects = names
            .into_iter()
            .map(|name| bare_name(name).map(object))
            .try_collect();
        Some(objects.map(|objects| Self {
            tag,
            objects,
            if_exists,
            cascade,
        }))
    }
}

impl Catalog {
    pub fn is_temporary(&self, object: &Object) -> bool {
        match object {
            Object::Table(name) | Object::View(name) => self.temporary.lock().contains_key(name),
            Object::Function(name) => self.temporary_functions.lock().contains_key(name),
        }
    }

    fn relation(&self, name: String) -> Object {
        match self.view(&name) {
            Some(_) => Object::View(name),
            None => Object::Table(name),
        }
    }
}

impl Planning {
    /// The tables, views and functions that a query names, itself or through its functions.
    pub fn uses(&self, query: Box<Query>) -> Result<BTreeSet<Object>> {
        let mut statement = ast::Statement::Query(query);
        let functions = expand_calls(&self.catalog, &mut statement)?.functions;
        let statement = datafusion::sql::parser::Statement::Statement(Box::new(statement));
        let tables = self.state.resolve_table_references(&statement)?.into_iter();
        let tables = tables
            .map(|table| table.resolve(DATABASE, SCHEMA))
            .filter(|table| *table.schema == *SCHEMA && self.catalog.table_exist(&table.table))
            .map(|table| self.catalog.relation(table.table.to_string()));
        Ok(tables
            .chain(functions.into_iter().map(Object::Function))
            .collect())
    }

    /// `what` is about to be stored.
    pub fn refuse_temporaries(&self, what: &str, uses: &BTreeSet<Object>) -> Result<()> {
        match uses.iter().find(|used| self.catalog.is_temporary(used)) {
            Some(fleeting) => {
                let (_, name) = fleeting.kind_and_name();
                let message = format!("a stored {what} cannot read the temporary \"{name}\"");
                Err(Error::new(ErrorKind::InvalidQuery, message)
                    .with_help(format!("use CREATE TEMP {}", what.to_uppercase())))
            }
            None => Ok(()),
        }
    }

    /// All that `DROP` can remove, each with what it needs.
    fn droppable(&self) -> Vec<(Object, BTreeSet<Object>)> {
        let catalog = &self.catalog;
        let relations = catalog
            .table_names()
            .into_iter()
            .filter(|name| catalog.built_in(name).is_none());
        let relations = relations.map(|name| {
            let query = catalog
                .view(&name)
                .and_then(|view| parse_query(&view.sql).ok());
            (catalog.relation(name), query)
        });
        let functions = catalog.function_names().into_iter().filter_map(|name| {
            let function = catalog.function(&name).ok()??;
            (!catalog.packs.holds(&function))
                .then(|| (Object::Function(name), Some(function.trial_call())))
        });
        let with_needs = |(object, query): (Object, Option<Box<Query>>)| {
            let mut needs = query
                .and_then(|query| self.uses(query).ok())
                .unwrap_or_default();
            // What is stored was made on the stored object that a temporary name hides.
            needs.retain(|needed| catalog.is_temporary(&object) || !catalog.is_temporary(needed));
            (object, needs)
        };
        relations.chain(functions).map(with_needs).collect()
    }

    /// Why the object is not among those that can be dropped. `None` if there is nothing of its name.
    fn undroppable(&self, object: &Object) -> Result<Option<Error>> {
        let (kind, name) = object.kind_and_name();
        let refuse = |message: String| Error::new(ErrorKind::Unsupported, message);
        Ok(match object {
            Object::Function(_) => self
                .catalog
                .function(name)?
                .map(|_| refuse(format!("{object} belongs to a pack"))),
            _ if self.catalog.built_in(name).is_some() => Some(crate::tables::read_only(name)),
            _ => self.catalog.table_exist(name).then(|| {
                let (actual, _) = self.catalog.relation(name.clone()).kind_and_name();
                refuse(format!("\"{name}\" is not a {kind}"))
                    .with_help(format!("use DROP {}", actual.to_uppercase()))
            }),
        })
    }

    pub async fn drop(&self, dropping: Dropping) -> Result<()> {
        let known = self.droppable();
        let mut dropped = BTreeSet::new();
        for object in &dropping.objects {
            if known.iter().any(|(known, _)| known == object) {
                dropped.insert(object);
            } else if let Some(error) = self.undroppable(object)? {
                return Err(error);
            } else if !dropping.if_exists {
                let (kind, name) = object.kind_and_name();
                let others = known.iter().map(|(known, _)| known.kind_and_name());
                let others = others
                    .filter(|other| other.0 == kind)
                    .map(|other| other.1.as_str());
                let undefined = match object {
                    Object::Function(_) => ErrorKind::UndefinedFunction,
                    _ => ErrorKind::UndefinedTable,
                };
                return Err(Error::unknown(undefined, kind, name, others));
            }
        }
        while let Some((user, _)) = known.iter().find(|(user, needs)| {
            !dropped.contains(user) && needs.iter().any(|needed| dropped.contains(needed))
        }) {
            if !dropping.cascade {
                return Err(Error::new(ErrorKind::InUse, format!("{user} needs it"))
                    .with_help("drop that too, or add CASCADE"));
            }
            dropped.insert(user);
        }
        let mut changes = Vec::new();
        for object in dropped {
            match (object.clone(), self.catalog.is_temporary(object)) {
                (Object::Function(name), true) => {
                    drop(self.catalog.temporary_functions.lock().remove(&name))
                }
                (Object::Table(name) | Object::View(name), true) => {
                    drop(self.catalog.temporary.lock().remove(&name))
                }
                (Object::Function(name), false) => changes.push(Change::DropFunction(name)),
                (Object::Table(name), false) => changes.push(Change::DropTable(name)),
                (Object::View(name), false) => changes.push(Change::DropView(name)),
            }
        }
        self.catalog
            .reading
            .store
            .commit(|_| Ok(changes.clone()))
            .await
    }
}
