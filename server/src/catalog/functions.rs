//! The functions by which clients ask about their session and about the catalog's objects.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Utf8};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ScalarUDF;
use postgres_types::Type;
use tine_engine::postgres::{Arguments, name_parts, parse_switch, quote_identifier, row_function};
use tine_engine::{Access, Error, ErrorKind, Relation};

use super::contents::{Contents, NAMESPACES, ROLES, Routine, class_oid, oid};
use super::layout::LAYOUTS;
use crate::backend::Backend;
use crate::settings::SERVER_VERSION;
use crate::{OWNER, types};

/// Whether a call may be of one of these functions.
pub fn may_be_ours(name: &str) -> bool {
    let starts = ["pg_", "has_", "to_reg", "current_"];
    let whole = [
        "version",
        "user",
        "session_user",
        "set_config",
        "format_type",
    ];
    starts.iter().any(|start| name.starts_with(start))
        || name.ends_with("_description")
        || whole.contains(&name)
}

fn constants<const N: usize>(
    names: [&'static str; N],
    value: impl Into<ScalarValue>,
) -> [ScalarUDF; N] {
    let value = value.into();
    names.map(|name| {
        let value = value.clone();
        row_function(name, value.data_type(), move |_| Ok(Some(value.clone())))
    })
}

pub fn of_session(backend: &Backend) -> Vec<ScalarUDF> {
    let user = backend
        .settings
        .get("session_authorization")
        .unwrap_or(OWNER);
    let may_write = backend.access != Access::ReadOnly;
    let mut functions = Vec::new();
    functions.extend(constants(
        ["version"],
        format!("PostgreSQL {SERVER_VERSION}"),
    ));
    functions.extend(constants(
        ["user", "current_user", "session_user", "current_role"],
        user,
    ));
    functions.extend(constants(["current_database", "current_catalog"], OWNER));
    functions.extend(constants(["current_schema"], "public"));
    functions.extend(constants(["pg_backend_pid"], backend.process));
    functions.extend(constants(
        ["pg_encoding_to_char", "pg_client_encoding"],
        "UTF8",
    ));
    functions.extend(constants(["pg_advisory_unlock_all"], ""));
    functions.extend(constants(["pg_my_temp_schema"], 0));
    functions.extend(constants(
        [
            "pg_table_is_visible",
            "pg_type_is_visible",
            "pg_function_is_visible",
        ],
        true,
    ));
    functions.extend(constants(
        [
            "pg_is_in_recovery",
            "pg_is_other_temp_schema",
            "pg_has_role",
        ],
        false,
    ));
    // Each of these describes something that Tine does not have.
    functions.extend(constants(
        [
            "pg_get_expr",
            "pg_get_constraintdef",
            "pg_get_indexdef",
            "pg_get_partkeydef",
            "pg_get_serial_sequence",
            "pg_get_function_sqlbody",
            "pg_tablespace_location",
            "col_description",
            "shobj_description",
        ],
        None::<&str>,
    ));
    // Feeds have sizes, but adding them up by table would read every manifest.
    functions.extend(constants(
        [
            "pg_table_size",
            "pg_relation_size",
            "pg_total_relation_size",
            "pg_indexes_size",
            "pg_database_size",
        ],
        None::<i64>,
    ));
    let privileges = [
        "has_table_privilege",
        "has_column_privilege",
        "has_any_column_privilege",
        "has_schema_privilege",
        "has_database_privilege",
        "has_function_privilege",
    ];
    functions.extend(privileges.map(|name| {
        row_function(name, Boolean, move |row| {
            let wanted = row.0.last().copied().flatten().map(str::to_lowercase);
            Ok(wanted.map(|wanted| {
                let reads = ["select", "usage", "connect", "execute", "temp"];
                reads.iter().any(|read| wanted.contains(read)) || may_write && wanted == "create"
            }))
        })
    }));
    functions.push(row_function(
        "current_schemas",
        DataType::new_list(Utf8, true),
        |row| {
            let schemas = ["pg_catalog", "public"].map(ScalarValue::from);
            let first = usize::from(row.parsed(0) != Some(true));
            Ok(Some(ScalarValue::List(ScalarValue::new_list_nullable(
                &schemas[first..],
                &Utf8,
            ))))
        },
    ));
    functions.extend(of_settings(backend));
    functions
}

fn of_settings(backend: &Backend) -> [ScalarUDF; 2] {
    let refuse = |error: crate::error::Error| Error {
        help: error.hint,
        ..Error::new(ErrorKind::UndefinedObject, error.message)
    };
    let is_on = |row: &Arguments, index| row.text(index).and_then(parse_switch) == Some(true);
    let settings = backend.settings.clone();
    let get = row_function("current_setting", Utf8, move |row| {
        match row.text(0).map(|name| settings.get(name)).transpose() {
            Err(_) if is_on(&row, 1) => Ok(None),
            found => Ok(found.map_err(refuse)?.map(str::to_owned)),
        }
    });
    let (settings, changed) = (backend.settings.clone(), Arc::clone(&backend.set_config));
    let set = row_function("set_config", Utf8, move |row| {
        let name = row.text(0).unwrap_or_default();
        let mut changed = changed.lock();
        let settings = changed.get_or_insert_with(|| settings.clone());
        settings
            .set(name, row.text(1), is_on(&row, 2))
            .map_err(refuse)?;
        Ok(settings.get(name).ok().map(str::to_owned))
    });
    [get, set]
}

pub fn of_catalog(contents: &Arc<Contents>) -> Vec<ScalarUDF> {
    let lookup = |name, returns, find: fn(&Contents, &Arguments) -> Option<String>| {
        let contents = Arc::clone(contents);
        row_function(name, returns, move |row| Ok(find(&contents, &row)))
    };
    let arguments =
        |contents: &Contents, row: &Arguments| Some(routine(contents, row)?.arguments.clone());
    let (strict, routines) = (Arc::clone(contents), Arc::clone(contents));
    vec![
        lookup("format_type", Utf8, |_, row| {
            let ty = Type::from_oid(row.parsed(0)?)?;
            Some(match row.parsed::<i32>(1).map(|modifier| modifier - 4) {
                Some(both @ 0..) if ty == Type::NUMERIC => {
                    format!("numeric({},{})", both >> 16, both & 0xffff)
                }
                _ => types::sql_name(&ty),
            })
        }),
        lookup("obj_description", Utf8, |contents, row| {
            match relation(contents, row) {
                Some(relation) => relation.description.map(str::to_owned),
                None => Some(routine(contents, row)?.description.clone()),
            }
        }),
        lookup("pg_get_viewdef", Utf8, |contents, row| {
            relation(contents, row)?.view_sql.clone()
        }),
        lookup("pg_get_function_arguments", Utf8, arguments),
        lookup("pg_get_function_identity_arguments", Utf8, arguments),
        lookup("pg_get_function_result", Utf8, |contents, row| {
            Some(routine(contents, row)?.returns.clone())
        }),
        lookup("pg_get_functiondef", Utf8, |contents, row| {
            let routine = routine(contents, row)?;
            let Routine {
                name,
                arguments,
                description,
                ..
            } = routine;
            let built_in = || format!("-- {name}({arguments}) is built in.\n-- {description}");
            Some(routine.definition.clone().unwrap_or_else(built_in))
        }),
        row_function("pg_regproc_oid", Int32, move |row| {
            let Some(name) = row.text(0) else {
                return Ok(None);
            };
            let known = routines.routines.iter().map(|routine| &*routine.name);
            match known.clone().any(|known| known == name) {
                true => Ok(Some(oid("proc", name))),
                false => Err(Error::unknown(
                    ErrorKind::UndefinedFunction,
                    "function",
                    name,
                    known,
                )),
            }
        }),
        lookup("pg_get_userbyid", Utf8, |_, row| {
            Some(numbered(&ROLES, row)?.1.into())
        }),
        lookup("to_regclass", Int32, |contents, row| {
            Some(class(contents, row)?.to_string())
        }),
        row_function("pg_regclass_oid", Int32, move |row| {
            match (class(&strict, &row), row.text(0)) {
                (None, Some(name)) => Err(Error::unknown(
                    ErrorKind::UndefinedTable,
                    "relation",
                    name,
                    [],
                )),
                (found, _) => Ok(found),
            }
        }),
        lookup("pg_regclass_name", Utf8, |contents, row| {
            Some(quote_identifier(&relation(contents, row)?.name))
        }),
        lookup("to_regtype", Int64, |_, row| {
            Some(types::named(row.text(0)?)?.oid().to_string())
        }),
        lookup("to_regnamespace", Int32, |_, row| {
            Some(numbered(&NAMESPACES, row)?.0.to_string())
        }),
        lookup("pg_regnamespace_name", Utf8, |_, row| {
            Some(numbered(&NAMESPACES, row)?.1.into())
        }),
        lookup("pg_type_name", Utf8, |_, row| {
            Some(types::sql_name(&types::from_arrow(&row.parsed(0)?)))
        }),
        lookup("pg_regproc_name", Utf8, |_, row| {
            name_parts(row.text(0)?).ok()?.pop()
        }),
    ]
}

/// Found by the first argument, a number or a name.
fn numbered(all: &[(i32, &'static str)], row: &Arguments) -> Option<(i32, &'static str)> {
    let is_meant =
        |(oid, name): &(i32, &str)| row.parsed(0) == Some(*oid) || row.text(0) == Some(name);
    all.iter().copied().find(is_meant)
}

fn class(contents: &Contents, row: &Arguments) -> Option<i32> {
    row.parsed(0).or_else(|| {
        let name = name_parts(row.text(0)?).ok()?.pop()?;
        let exists =
            LAYOUTS.contains_key(&*name) || contents.relations.iter().any(|it| it.name == name);
        exists.then(|| class_oid(&name))
    })
}

fn relation<'a>(contents: &'a Contents, row: &Arguments) -> Option<&'a Relation> {
    let oid = class(contents, row)?;
    contents
        .relations
        .iter()
        .find(|relation| class_oid(&relation.name) == oid)
}

fn routine<'a>(contents: &'a Contents, row: &Arguments) -> Option<&'a Routine> {
    let oid: i32 = row.parsed(0)?;
    contents.routines.iter().find(|routine| routine.oid == oid)
}
