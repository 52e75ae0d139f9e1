//! Says DataFusion's and the parser's commonest errors in the user's terms. They come only as
//! text, so one that is not recognised passes as it is.

use datafusion::common::{SchemaError, Span};
use datafusion::sql::sqlparser::parser::ParserError;
use itertools::Itertools;

use super::{Error, ErrorKind};

/// Each comes before any that is a part of it.
const TYPE_NAMES: [(&str, &str); 10] = [
    ("Utf8View", "text"),
    ("Utf8", "text"),
    ("UInt64", "bigint"),
    ("Int64", "bigint"),
    ("Int32", "integer"),
    ("Float64", "double precision"),
    ("Boolean", "boolean"),
    ("Date32", "date"),
    ("Timestamp(ns, \"UTC\")", "timestamptz"),
    ("Timestamp(ns)", "timestamp"),
];

const MOST_SIGNATURES: usize = 4;

fn in_sql_types(text: &str) -> String {
    (TYPE_NAMES.iter()).fold(text.to_owned(), |text, (arrow, sql)| {
        text.replace(arrow, sql)
    })
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

pub fn syntax(error: &ParserError) -> Error {
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
        return Error::new(ErrorKind::TooComplex, "the statement is nested too deeply")
            .with_help("name its parts with WITH");
    };
    let place = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, (line.parse().ok()?, column.parse().ok()?)))
    });
    let message = place
        .map_or(text.as_str(), |(message, _)| message)
        .replacen("Expected: ", "expected ", 1)
        .replacen("found: EOF", "found the end of the statement", 1)
        .replacen("found: ", "found ", 1);
    Error {
        position: place.map(|(_, position)| position),
        ..Error::new(ErrorKind::Syntax, format!("syntax error: {message}"))
    }
}

/// `span` is where the column is written.
pub fn column(error: &SchemaError, span: Option<Span>) -> Error {
    let (field, known) = match error {
        SchemaError::FieldNotFound {
            field,
            valid_fields,
        } => (field, valid_fields.iter().map(|it| it.name()).unique()),
        SchemaError::AmbiguousReference { field } => {
            let message = format!("column \"{}\" is ambiguous", field.name);
            return Error::new(ErrorKind::AmbiguousColumn, message)
                .with_help("write its table's name or alias before it");
        }
        other => return Error::new(ErrorKind::AmbiguousColumn, other),
    };
    let (name, kind) = (field.name(), ErrorKind::UndefinedColumn);
    if known.clone().any(|known| known == name) {
        return Error::new(kind, format!("column {field} does not exist"))
            .with_help("check the table name before it");
    }
    let error = Error::unknown(kind, "column", name, known);
    let is_near = (error.help.as_ref()).is_some_and(|help| help.starts_with("did you mean"));
    let quoted_width = name.chars().count() as u64 + 2;
    let is_quoted = field.relation.is_none()
        && span.is_some_and(|span| span.end.column == span.start.column + quoted_width);
    match is_quoted && !is_near {
        true => error.with_help(format!(
            "double quotes name a column; text is written '{name}'"
        )),
        false => error,
    }
}

pub fn planning(text: &str) -> Error {
    let invalid = |message: &str| Error::new(ErrorKind::InvalidQuery, message);
    if text.starts_with("Invalid function") || text.starts_with("table function") {
        Error::new(ErrorKind::UndefinedFunction, text)
    } else if text.starts_with("table '") {
        Error::new(ErrorKind::UndefinedTable, text)
    } else if let Some(column) = between(text, "column \"", "\" must appear in the GROUP BY") {
        let message = format!("column \"{column}\" must be in GROUP BY or inside an aggregate");
        Error::new(ErrorKind::Ungrouped, message)
            .with_help("add it to GROUP BY, or write GROUP BY ALL")
    } else if text.contains("must appear in the GROUP BY") {
        Error::new(ErrorKind::Ungrouped, text)
    } else if let Some(call) = between(text, "given name and argument types '", "'.")
        && let Some((function, types)) = call.split_once('(')
    {
        let signatures = text
            .lines()
            .skip_while(|line| !line.contains("Candidate functions"));
        let mut signatures = signatures
            .skip(1)
            .map(|line| in_sql_types(line.trim()))
            .unique()
            .take(MOST_SIGNATURES);
        let help = match between(text, "coercion failed with: ", ". No function matches") {
            Some(own) => own.trim_start_matches("Execution error: ").to_owned(),
            None => format!("call it as {}", signatures.join(" or ")),
        };
        invalid(&format!("{function} cannot take ({}", in_sql_types(types))).with_help(help)
    } else if let Some(operation) = between(
        text,
        "Cannot coerce arithmetic expression ",
        " to valid types",
    )
    .or(text.strip_prefix("Cannot infer common argument type for comparison operation "))
    {
        invalid(&format!("there is no operator {}", in_sql_types(operation)))
            .with_help("cast one side, as in x::bigint or x::text")
    } else if text.starts_with("Too many columns!") {
        invalid("a subquery must give only one column here")
    } else if text.starts_with("Correlated scalar subquery must be aggregated") {
        invalid("a subquery that refers to the outer query must aggregate")
            .with_help("select max(x), or first_value(x ORDER BY y), in place of x")
    } else {
        invalid(text)
    }
}

pub fn execution(text: &str) -> Error {
    match text.starts_with("Cannot access field at argument 1: type Utf8") {
        true => Error::new(
            ErrorKind::InvalidQuery,
            "text has no fields to name with a dot",
        )
        .with_help("read JSON with ->>, as in args ->> 'key'"),
        false => Error::new(ErrorKind::InvalidData, text),
    }
}

pub fn unsupported(text: &str) -> Error {
    let correlated = [
        "OuterReferenceColumn",
        "ScalarSubquery",
        "InSubquery",
        "Exists",
    ];
    let expression = text.strip_prefix("Physical plan does not support logical expression ");
    if expression.is_some_and(|it| correlated.iter().any(|kind| it.starts_with(kind))) {
        return Error::new(
            ErrorKind::Unsupported,
            "this reference to an outer query is not supported",
        )
        .with_help("write it as a join; for the first rows of each group, filter on row_number()");
    }
    Error::new(ErrorKind::Unsupported, format!("not supported: {text}"))
}

pub fn bad_text(text: &str) -> Error {
    let message = match text.rsplit_once(" to value of ") {
        Some((start, to)) => format!("{start} to {}", in_sql_types(to.trim_end_matches(" type"))),
        None => text.into(),
    };
    Error::new(ErrorKind::InvalidText, message)
}
