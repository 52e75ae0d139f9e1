//! The rows of the catalog: what a session can name, in PostgreSQL's terms.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::catalog::{MemTable, SchemaProvider, TableProvider};
use postgres_types::Type;
use serde_json::{Value, json};
use tine_engine::postgres::reserved_words;
use tine_engine::{FilterKind, Relation, Session};

use super::layout::LAYOUTS;
use crate::error::Result;
use crate::settings::{self, Settings};
use crate::types::{self, Column, TYPES};
use crate::{OWNER, READER};

pub const NAMESPACES: [(i32, &str); 3] = [
    (11, "pg_catalog"),
    (2200, "public"),
    (13000, "information_schema"),
];
pub const ROLES: [(i32, &str); 2] = [(10, OWNER), (13001, READER)];
const LANGUAGES: [(i32, &str); 2] = [(12, "internal"), (14, "sql")];
const PARQUET: i32 = 2;

/// An object's number follows from its name, so that it stays the same between statements.
pub fn oid(kind: &str, name: &str) -> i32 {
    const FIRST_FREE: u64 = 16384;
    let mut hasher = DefaultHasher::new();
    (kind, name).hash(&mut hasher);
    (FIRST_FREE + hasher.finish() % (i32::MAX as u64 - FIRST_FREE)) as i32
}

pub fn class_oid(name: &str) -> i32 {
    oid("class", name)
}

pub struct Routine {
    pub oid: i32,
    pub name: String,
    pub arguments: String,
    pub returns: String,
    pub description: String,
    is_window: bool,
    sql: Option<String>,
    /// Its `CREATE FUNCTION`.
    pub definition: Option<String>,
}

pub struct Contents {
    pub relations: Vec<Relation>,
    pub routines: Vec<Routine>,
    settings: Settings,
}

impl Contents {
    pub async fn of(session: &mut Session, settings: &Settings) -> Result<Self> {
        let relations = session.relations().await?;
        let filters = tine_engine::filters().iter().map(|filter| Routine {
            oid: oid("proc", filter.name),
            name: filter.name.into(),
            arguments: filter.arguments.into(),
            returns: filter.returns.into(),
            description: filter.description.into(),
            is_window: filter.kind == FilterKind::Window,
            sql: None,
            definition: None,
        });
        let stored = session.functions().into_iter().map(|function| Routine {
            oid: oid("proc", &function.name),
            name: function.name,
            arguments: function.arguments,
            returns: "TABLE".into(),
            description: function.description,
            is_window: false,
            sql: Some(function.sql),
            definition: Some(function.definition),
        });
        Ok(Self {
            relations,
            routines: filters.chain(stored).collect(),
            settings: settings.clone(),
        })
    }

    /// One kind of row serves every table that lists the same things.
    fn rows(&self, table: &str) -> Vec<Value> {
        let relations = || self.relations.iter();
        let views = |are| relations().filter(move |it| it.view_sql.is_some() == are);
        match table {
            "pg_class" | "information_schema.tables" => relations().map(relation).collect(),
            "pg_tables" => views(false).map(relation).collect(),
            "pg_views" | "information_schema.views" => views(true).map(relation).collect(),
            "pg_attribute" | "information_schema.columns" => relations().flat_map(columns).collect(),
            "pg_proc" | "information_schema.routines" => self.routines.iter().map(routine).collect(),
            "pg_description" => {
                let row = |oid, class, text| json!({"objoid": oid, "classoid": class_oid(class), "description": text});
                let tables = relations().filter_map(|it| Some(row(class_oid(&it.name), "pg_class", it.description?)));
                let routines = self.routines.iter().map(|it| row(it.oid, "pg_proc", &*it.description));
                tables.chain(routines).collect()
            }
            "pg_type" => TYPES.iter().flat_map(type_and_its_array).collect(),
            "pg_namespace" | "information_schema.schemata" => NAMESPACES
                .map(|(oid, name)| json!({"oid": oid, "nspname": name, "schema_name": name}))
                .into(),
            "pg_roles" | "pg_user" => ROLES
                .map(|(oid, name)| json!({"oid": oid, "usesysid": oid, "rolname": name, "usename": name}))
                .into(),
            "pg_language" => LANGUAGES.map(|(oid, name)| json!({"oid": oid, "lanname": name})).into(),
            "pg_settings" => (settings::ALL.iter())
                .map(|it| json!({"name": it.name, "setting": self.settings.get(it.name).ok(), "short_desc": it.description}))
                .collect(),
            "pg_get_keywords" => reserved_words().map(|word| json!({"word": word})).collect(),
            "pg_am" => vec![json!({"oid": PARQUET, "amname": "parquet"})],
            "pg_database" | "pg_tablespace" => vec![json!({})],
            _ => Vec::new(),
        }
    }
}

fn relation(relation: &Relation) -> Value {
    let Relation { name, view_sql, .. } = relation;
    let (kind, table_type, method) = match view_sql {
        Some(_) => ("v", "VIEW", 0),
        None if relation.temporary => ("r", "LOCAL TEMPORARY", 0),
        None => ("r", "BASE TABLE", PARQUET),
    };
    json!({
        "oid": class_oid(name),
        "relname": name, "tablename": name, "viewname": name, "table_name": name,
        "relkind": kind, "table_type": table_type, "relam": method,
        "relpersistence": if relation.temporary { "t" } else { "p" },
        "relnatts": relation.columns.fields().len(),
        "definition": view_sql, "view_definition": view_sql,
    })
}

fn columns(relation: &Relation) -> impl Iterator<Item = Value> {
    (1..).zip(relation.columns.fields()).map(|(number, field)| {
        let Column { name, ty, modifier } = Column::of(field);
        let (precision, scale) = match *field.data_type() {
            DataType::Decimal128(precision, scale) => (Some(precision), Some(scale)),
            _ => (None, None),
        };
        let is_array = types::element(&ty).is_some();
        let is_required = !field.is_nullable() && relation.view_sql.is_none();
        json!({
            "attrelid": class_oid(&relation.name), "table_name": relation.name,
            "attname": name, "column_name": name,
            "attnum": number, "ordinal_position": number,
            "atttypid": ty.oid(), "udt_name": ty.name(), "attlen": types::length(&ty),
            "data_type": if is_array { "ARRAY".into() } else { types::sql_name(&ty) },
            "attndims": i32::from(is_array),
            "atttypmod": modifier, "numeric_precision": precision, "numeric_scale": scale,
            "attnotnull": is_required, "is_nullable": if is_required { "NO" } else { "YES" },
        })
    })
}

fn routine(routine: &Routine) -> Value {
    let Routine { name, sql, .. } = routine;
    let (kind, returns) = match routine.is_window {
        true => ("w", Type::FLOAT8),
        false => ("f", Type::RECORD),
    };
    json!({
        "oid": routine.oid, "proname": name, "routine_name": name, "specific_name": name,
        "prokind": kind, "proretset": !routine.is_window,
        "prorettype": returns.oid(), "data_type": types::sql_name(&returns),
        "prolang": LANGUAGES[usize::from(sql.is_some())].0,
        "prosrc": sql.as_ref().unwrap_or(name), "routine_definition": sql,
    })
}

fn type_and_its_array(info: &types::TypeInfo) -> [Value; 2] {
    let (ty, array) = (&info.ty, types::array_of(&info.ty));
    // ADBC knows a type by the name of the function that would receive it.
    let prefix = match ty.name() {
        name @ ("date" | "time" | "timestamp" | "timestamptz" | "interval" | "numeric" | "json"
        | "jsonb" | "uuid" | "record") => format!("{name}_"),
        name => name.to_owned(),
    };
    let row = |ty: &Type, category: char, prefix: &str, (element, array): (u32, u32)| {
        json!({
            "oid": ty.oid(), "typname": ty.name(), "typlen": types::length(ty),
            "typcategory": category, "typelem": element, "typarray": array,
            "typtype": if category == 'P' { "p" } else { "b" },
            "typinput": format!("{prefix}in"), "typoutput": format!("{prefix}out"),
            "typreceive": format!("{prefix}recv"), "typsend": format!("{prefix}send"),
        })
    };
    [
        row(ty, info.category, &prefix, (0, array.oid())),
        row(&array, 'A', "array_", (ty.oid(), 0)),
    ]
}

impl fmt::Debug for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("pg_catalog")
    }
}

#[async_trait]
impl SchemaProvider for Contents {
    /// `SHOW TABLES` lists these, and users want only their own there.
    fn table_names(&self) -> Vec<String> {
        Vec::new()
    }

    async fn table(
        &self,
        name: &str,
    ) -> datafusion::common::Result<Option<Arc<dyn TableProvider>>> {
        let Some(layout) = LAYOUTS.get(name) else {
            return Ok(None);
        };
        let rows = layout.batch(self.rows(name))?;
        Ok(Some(Arc::new(MemTable::try_new(
            rows.schema(),
            vec![vec![rows]],
        )?)))
    }

    fn table_exist(&self, name: &str) -> bool {
        LAYOUTS.contains_key(name)
    }
}
