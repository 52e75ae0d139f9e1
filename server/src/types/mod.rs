//! PostgreSQL's types and Arrow's, and values in their text and binary forms.
//!
//! Tine's sums have 38 digits, more than the crates for these forms can carry.

mod decode;
mod encode;
mod infer;
mod numeric;
mod time;

use std::sync::LazyLock;

use arrow::datatypes::{DataType, Field, IntervalUnit, Schema, TimeUnit};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef};
use postgres_types::{Kind, Type};

pub use decode::{convert, decode};
pub use encode::{Encoder, cast};
pub use infer::{infer, stated};

use crate::error::{Error, Result};
use crate::wire::Body;

/// The key of a field's metadata that gives its type's number, where Arrow's type does not tell.
pub const TYPE_KEY: &str = "pg_type";

pub struct TypeInfo {
    pub ty: Type,
    /// Its name in SQL first, then other spellings. `ty.name()` is one too.
    pub names: &'static [&'static str],
    /// Bytes, or -1 if that varies.
    pub length: i16,
    /// `pg_type.typcategory`.
    pub category: char,
}

#[rustfmt::skip]
pub static TYPES: LazyLock<Vec<TypeInfo>> = LazyLock::new(|| {
    let info = |ty, names, length, category| TypeInfo { ty, names, length, category };
    vec![
        info(Type::BOOL, &["boolean"], 1, 'B'),
        info(Type::BYTEA, &["bytea"], -1, 'U'),
        info(Type::CHAR, &["\"char\""], 1, 'Z'),
        info(Type::NAME, &["name"], 64, 'S'),
        info(Type::INT8, &["bigint"], 8, 'N'),
        info(Type::INT2, &["smallint"], 2, 'N'),
        info(Type::INT4, &["integer", "int"], 4, 'N'),
        info(Type::REGPROC, &["regproc"], 4, 'N'),
        info(Type::TEXT, &["text"], -1, 'S'),
        info(Type::OID, &["oid"], 4, 'N'),
        info(Type::JSON, &["json"], -1, 'U'),
        info(Type::FLOAT4, &["real"], 4, 'N'),
        info(Type::FLOAT8, &["double precision", "double", "float"], 8, 'N'),
        info(Type::BPCHAR, &["character", "char"], -1, 'S'),
        info(Type::VARCHAR, &["character varying"], -1, 'S'),
        info(Type::DATE, &["date"], 4, 'D'),
        info(Type::TIME, &["time without time zone"], 8, 'D'),
        info(Type::TIMESTAMP, &["timestamp without time zone"], 8, 'D'),
        info(Type::TIMESTAMPTZ, &["timestamp with time zone"], 8, 'D'),
        info(Type::INTERVAL, &["interval"], 16, 'T'),
        info(Type::NUMERIC, &["numeric", "decimal"], -1, 'N'),
        info(Type::REGPROCEDURE, &["regprocedure"], 4, 'N'),
        info(Type::REGCLASS, &["regclass"], 4, 'N'),
        info(Type::REGTYPE, &["regtype"], 4, 'N'),
        info(Type::RECORD, &["record"], -1, 'P'),
        info(Type::UUID, &["uuid"], 16, 'U'),
        info(Type::JSONB, &["jsonb"], -1, 'U'),
        info(Type::REGNAMESPACE, &["regnamespace"], 4, 'N'),
        info(Type::REGROLE, &["regrole"], 4, 'N'),
    ]
});

fn info(ty: &Type) -> Option<&'static TypeInfo> {
    TYPES.iter().find(|info| info.ty == *ty)
}

pub fn length(ty: &Type) -> i16 {
    info(ty).map_or(-1, |info| info.length)
}

/// As `\d` shows it.
pub fn sql_name(ty: &Type) -> String {
    match element(ty) {
        Some(element) => format!("{}[]", sql_name(element)),
        None => info(ty).map_or(ty.name(), |info| info.names[0]).to_owned(),
    }
}

pub fn named(name: &str) -> Option<Type> {
    if let Some(element) = name.strip_suffix("[]").or(name.strip_prefix('_')) {
        return named(element).map(|element| array_of(&element));
    }
    let name = name.strip_prefix("pg_catalog.").unwrap_or(name);
    let mut spelt = TYPES.iter().filter(|info| info.names.contains(&name));
    let found = spelt.next().or_else(|| {
        TYPES
            .iter()
            .find(|info| info.ty.name() == name.trim_matches('"'))
    });
    found.map(|info| info.ty.clone())
}

pub fn from_sql(written: &ast::DataType) -> Option<Type> {
    if let ast::DataType::Array(
        ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::AngleBracket(element),
    ) = written
    {
        return from_sql(element).map(|element| array_of(&element));
    }
    let text = written.to_string().to_lowercase();
    match (text.split_once('('), text.split_once(')')) {
        (Some((before, _)), Some((_, after))) => named(&format!("{before}{after}")),
        _ => named(&text),
    }
}

pub fn element(ty: &Type) -> Option<&Type> {
    match ty.kind() {
        Kind::Array(element) => Some(element),
        _ => None,
    }
}

pub fn array_of(ty: &Type) -> Type {
    static ARRAYS: LazyLock<Vec<Type>> = LazyLock::new(|| {
        let built_in = (0..10_000).filter_map(Type::from_oid);
        built_in.filter(|ty| ty.name().starts_with('_')).collect()
    });
    let found = ARRAYS
        .iter()
        .find(|array| *array == ty || element(array) == Some(ty));
    found.cloned().unwrap_or(Type::TEXT_ARRAY)
}

pub fn known_or_text(ty: &Type) -> Type {
    if *ty == Type::UNKNOWN {
        Type::TEXT
    } else {
        ty.clone()
    }
}

pub fn from_arrow(data_type: &DataType) -> Type {
    use DataType::*;
    match data_type {
        Boolean => Type::BOOL,
        Int8 | UInt8 | Int16 => Type::INT2,
        UInt16 | Int32 => Type::INT4,
        UInt32 | Int64 => Type::INT8,
        Float16 | Float32 => Type::FLOAT4,
        Float64 => Type::FLOAT8,
        UInt64 | Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Type::NUMERIC,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::BYTEA,
        Date32 | Date64 => Type::DATE,
        Time32(_) | Time64(_) => Type::TIME,
        Timestamp(_, None) => Type::TIMESTAMP,
        Timestamp(_, Some(_)) => Type::TIMESTAMPTZ,
        Duration(_) | Interval(_) => Type::INTERVAL,
        Dictionary(_, values) => from_arrow(values),
        RunEndEncoded(_, values) => from_arrow(values.data_type()),
        // PostgreSQL's arrays of arrays must be rectangular, so those go as JSON.
        List(item) | LargeList(item) | FixedSizeList(item, _) if !item.data_type().is_nested() => {
            array_of(&from_arrow(item.data_type()))
        }
        nested if nested.is_nested() => Type::JSON,
        _ => Type::TEXT,
    }
}

/// The type in which the engine takes a value of `ty`. What it has no type for is text.
pub fn to_arrow(ty: &Type) -> DataType {
    if let Some(element) = element(ty) {
        return DataType::new_list(to_arrow(element), true);
    }
    match *ty {
        Type::BOOL => DataType::Boolean,
        Type::INT2 => DataType::Int16,
        Type::INT4 => DataType::Int32,
        Type::INT8 | Type::OID => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        Type::NUMERIC => DataType::Decimal128(38, 9),
        Type::BYTEA => DataType::Binary,
        Type::DATE => DataType::Date32,
        Type::TIME => DataType::Time64(TimeUnit::Nanosecond),
        Type::TIMESTAMP => DataType::Timestamp(TimeUnit::Nanosecond, None),
        Type::TIMESTAMPTZ => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
        Type::INTERVAL => DataType::Interval(IntervalUnit::MonthDayNano),
        _ => DataType::Utf8,
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    /// A numeric's precision and scale, or -1.
    pub modifier: i32,
}

impl Column {
    pub fn of(field: &Field) -> Self {
        let stated = field
            .metadata()
            .get(TYPE_KEY)
            .and_then(|oid| Type::from_oid(oid.parse().ok()?));
        Self {
            name: field.name().clone(),
            ty: stated.unwrap_or_else(|| from_arrow(field.data_type())),
            modifier: match *field.data_type() {
                DataType::Decimal128(digits, scale @ 0..) => {
                    (i32::from(digits) << 16 | i32::from(scale)) + 4
                }
                _ => -1,
            },
        }
    }

    pub fn all_of(schema: &Schema) -> Vec<Self> {
        schema
            .fields()
            .iter()
            .map(|field| Self::of(field))
            .collect()
    }
}

/// Which values are in binary. One entry stands for all, and none for text.
#[derive(Clone)]
pub struct Formats(Vec<bool>);

impl Formats {
    pub fn all(binary: bool) -> Self {
        Self(vec![binary])
    }

    pub fn read(body: &mut Body) -> Result<Self> {
        let binary = body.list(|body| match body.u16()? {
            format @ (0 | 1) => Ok(format == 1),
            other => Err(Error::protocol(format!("unsupported format code: {other}"))),
        });
        binary.map(Self)
    }

    pub fn suits(&self, count: usize) -> bool {
        self.0.len() <= 1 || self.0.len() == count
    }

    pub fn is_binary(&self, index: usize) -> bool {
        self.0.get(index).or(self.0.first()) == Some(&true)
    }
}
