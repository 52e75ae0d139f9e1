//! Quoting, formatting and bucketing.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ScalarUDF;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::RESERVED_FOR_COLUMN_ALIAS;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::{Arguments, row_function};
use crate::{Error, ErrorKind, Result, identifier};

pub(super) fn functions() -> Vec<ScalarUDF> {
    let text = || DataType::Utf8;
    vec![
        row_function("quote_ident", text(), |row| {
            Ok(row.text(0).map(quote_identifier))
        }),
        row_function("quote_literal", text(), |row| {
            Ok(row.text(0).map(quote_literal))
        }),
        row_function("parse_ident", DataType::new_list(text(), true), |row| {
            let Some(name) = row.text(0) else {
                return Ok(None);
            };
            let parts = name_parts(name)?
                .into_iter()
                .map(ScalarValue::from)
                .collect_vec();
            let list = ScalarValue::new_list_nullable(&parts, &DataType::Utf8);
            Ok(Some(ScalarValue::List(list)))
        }),
        row_function("format", text(), |row| {
            row.text(0)
                .map(|pattern| format(pattern, &row.0[1..]))
                .transpose()
        }),
        row_function("like_escape", text(), |row| {
            Ok(row
                .text(0)
                .zip(row.text(1))
                .map(|(pattern, escape)| like_escape(pattern, escape)))
        }),
        row_function("similar_to_escape", text(), |row| {
            Ok(row
                .text(0)
                .zip(row.text(1))
                .map(|(pattern, escape)| similar_to_regex(pattern, escape)))
        }),
        row_function("pg_size_pretty", text(), |row| {
            Ok(row.parsed(0).map(pretty_size))
        }),
        row_function("width_bucket", DataType::Int32, width_bucket),
    ]
}

/// The words that cannot name a column without quotes.
pub fn reserved_words() -> impl Iterator<Item = String> {
    let words = RESERVED_FOR_COLUMN_ALIAS
        .iter()
        .map(|word| format!("{word:?}").to_lowercase());
    words.chain(["interval", "table", "user"].map(str::to_owned))
}

pub fn quote_identifier(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !reserved_words().contains(name);
    match is_plain {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

pub(crate) fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A boolean, in any of its spellings.
pub fn parse_switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "on" | "true" | "t" | "yes" | "y" | "1" => Some(true),
        "off" | "false" | "f" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}

/// The parts of a name such as `public."My view"`.
pub fn name_parts(name: &str) -> Result<Vec<String>> {
    let mut parser = Parser::new(&PostgreSqlDialect {}).try_with_sql(name)?;
    let parts = parser.parse_multipart_identifier()?;
    Ok(parts.iter().map(identifier).collect())
}

fn format(pattern: &str, values: &[Option<&str>]) -> Result<String> {
    let refuse = |why| Error::new(ErrorKind::InvalidData, why);
    let (mut text, mut values, mut characters) = (String::new(), values.iter(), pattern.chars());
    while let Some(character) = characters.next() {
        let kind = (character == '%').then(|| characters.next().unwrap_or(' '));
        let Some(kind) = kind.filter(|kind| *kind != '%') else {
            text.push(character);
            continue;
        };
        let value = values
            .next()
            .ok_or_else(|| refuse("too few arguments for format()"))?;
        text += &match (kind, *value) {
            ('s', value) => value.unwrap_or_default().to_owned(),
            ('L', value) => value.map_or("NULL".into(), quote_literal),
            ('I', Some(name)) => quote_identifier(name),
            _ => {
                return Err(refuse(
                    "format() takes %s, %L, and %I of a name that is not NULL",
                ));
            }
        };
    }
    Ok(text)
}

/// The same pattern, with a backslash as its escape.
fn like_escape(pattern: &str, escape: &str) -> String {
    let (mut text, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match character {
            _ if escape.starts_with(character) => match characters.next() {
                Some(special @ ('%' | '_' | '\\')) => text.extend(['\\', special]),
                plain => text.extend(plain),
            },
            '\\' => text += "\\\\",
            other => text.push(other),
        }
    }
    text
}

fn similar_to_regex(pattern: &str, escape: &str) -> String {
    let (mut regex, mut characters, mut in_class) = (String::new(), pattern.chars(), false);
    while let Some(character) = characters.next() {
        match character {
            _ if escape.starts_with(character) => {
                regex.extend(['\\'].into_iter().chain(characters.next()))
            }
            '%' if !in_class => regex += ".*",
            '_' if !in_class => regex += ".",
            '.' | '^' | '$' | '\\' if !in_class => regex.extend(['\\', character]),
            other => {
                in_class = other == '[' || in_class && other != ']';
                regex.push(other);
            }
        }
    }
    format!("(?s)^(?:{regex})$")
}

fn pretty_size(mut size: f64) -> String {
    for unit in ["bytes", "kB", "MB", "GB", "TB"] {
        if size.abs().round() < 10240.0 {
            return format!("{} {unit}", size.round());
        }
        size /= 1024.0;
    }
    format!("{} PB", size.round())
}

fn width_bucket(row: Arguments) -> Result<Option<i32>> {
    let [Some(value), Some(low), Some(high), Some(count)] =
        [0, 1, 2, 3].map(|index| row.parsed::<f64>(index))
    else {
        return Ok(None);
    };
    let bucket = (count * (value - low) / (high - low)).floor();
    if low == high || count < 1.0 || bucket.is_nan() {
        let message = "width_bucket needs two different bounds, a positive count and no NaN";
        return Err(Error::new(ErrorKind::InvalidData, message));
    }
    Ok(Some((bucket.clamp(-1.0, count) + 1.0) as i32))
}
