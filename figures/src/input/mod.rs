//! Where rows come from, and which column plays which part.

mod chunk;
mod fields;
mod keys;
mod objects;
mod wide;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};

pub(crate) use chunk::{Chunk, Run, Sorter};
pub(crate) use fields::{Fields, Unnumbered, optional, scan};
pub(crate) use keys::{Key, Keys};
pub(crate) use objects::Objects;
pub(crate) use wide::Unpivoted;

use crate::{Error, Kind};

pub type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch, Error>> + Send + 'a>;

/// The result of a query.
pub trait Rows: Sync {
    fn schema(&self) -> SchemaRef;

    /// Runs the query, again if it has run before: one blocking iterator for each partition.
    /// They are drained concurrently. The batches hold just `columns`, in that order.
    fn scan(&self, columns: &[usize]) -> Result<Vec<Batches<'_>>, Error>;

    /// Likewise, as one partition in an order. Unless overridden, it sorts all rows in memory.
    fn scan_in_order(&self, columns: &[usize], order: &Order) -> Result<Batches<'_>, Error> {
        fields::sort_in_memory(self, columns, order)
    }
}

#[derive(Default)]
pub struct Order {
    /// Columns, and whether each is descending. NULL comes last.
    pub keys: Vec<(usize, bool)>,
    /// Rows with a NULL in one of these columns are left out.
    pub required: Vec<usize>,
}

/// The position of the column that plays each part.
#[derive(Clone, Copy, Default)]
pub(crate) struct Roles {
    pub ts: Option<usize>,
    pub dur: Option<usize>,
    pub value: Option<usize>,
    pub seq: Option<usize>,
    pub panel: Option<usize>,
    pub axis: Option<usize>,
    pub unit: Option<usize>,
    pub feed: Option<usize>,
    pub name: Option<usize>,
}

impl Roles {
    /// The columns to scan, and the roles as positions among those.
    pub fn project(mut self) -> (Vec<usize>, Self) {
        let Self {
            ts,
            dur,
            value,
            seq,
            panel,
            axis,
            unit,
            feed,
            name,
        } = &mut self;
        let roles = [ts, dur, value, seq, panel, axis, unit, feed, name];
        let mut columns: Vec<usize> = roles.iter().filter_map(|role| **role).collect();
        columns.sort_unstable();
        columns.dedup();
        for column in roles.into_iter().flatten() {
            *column = columns.partition_point(|other| other < column);
        }
        (columns, self)
    }
}

/// Numbers that identify or place a row, and so are never the obvious thing to draw.
const NOT_MEASURES: [&str; 11] = [
    "ts",
    "dur",
    "time",
    "real_ts",
    "seq",
    "feedlet",
    "id",
    "parent_id",
    "name",
    "panel",
    "feed",
];

/// Finds a figure's columns in the schema of its query.
pub(crate) struct Columns {
    kind: Kind,
    schema: SchemaRef,
}

impl Columns {
    pub fn new(kind: Kind, rows: &dyn Rows) -> Self {
        let schema = rows.schema();
        Self { kind, schema }
    }

    pub fn named(&self, name: &str) -> Option<usize> {
        self.schema.index_of(name).ok()
    }

    pub fn name(&self, column: usize) -> &str {
        self.schema.field(column).name()
    }

    pub fn data_type(&self, column: usize) -> &DataType {
        self.schema.field(column).data_type()
    }

    /// The column with this name, which must hold numbers or times.
    pub fn number(&self, name: &str) -> Result<Option<usize>, Error> {
        let Some(column) = self.named(name) else {
            return Ok(None);
        };
        let found = self.data_type(column);
        if is_number(found) || is_time(found) || matches!(found, DataType::Null | DataType::Boolean)
        {
            return Ok(Some(column));
        }
        let found = if is_text(found) {
            "text".into()
        } else {
            found.to_string()
        };
        let cast = if name == "value" {
            "double precision"
        } else {
            "bigint"
        };
        Err(Error::invalid(
            format!(
                "the {} figure needs numbers in {name}, which holds {found}",
                self.kind
            ),
            format!("cast it: {name}::{cast} AS {name}"),
        ))
    }

    /// `ts`, else the only timestamp.
    pub fn ts(&self) -> Result<Option<usize>, Error> {
        Ok(self
            .number("ts")?
            .or(self.only(|column| is_time(self.data_type(column)))))
    }

    /// The columns of numbers that could stand in for `value`, if it and `dur` are missing.
    pub fn spare_numbers(&self, besides: &[Option<usize>]) -> Vec<usize> {
        let is_wanted = self.named("value").or(self.named("dur")).is_none();
        let is_spare = |&column: &usize| {
            is_number(self.data_type(column))
                && !NOT_MEASURES.contains(&self.name(column))
                && !besides.contains(&Some(column))
        };
        (0..self.schema.fields().len())
            .filter(|column| is_wanted && is_spare(column))
            .collect()
    }

    /// `value`, or the one column that stands in for it.
    pub fn value(&self, besides: &[Option<usize>]) -> Result<Option<usize>, Error> {
        match self.spare_numbers(besides)[..] {
            [] => self.number("value"),
            [only] => Ok(Some(only)),
            [first, ..] => {
                Err(self.missing("value", &format!("SELECT {} AS value", self.name(first))))
            }
        }
    }

    /// The roles that tell series apart: `feed`, and `name` or else the only other text.
    pub fn series(&self) -> Roles {
        let spare = self.only(|column| {
            is_text(self.data_type(column))
                && !["feed", "panel", "axis", "unit", "args"].contains(&self.name(column))
        });
        Roles {
            feed: self.named("feed"),
            name: self.named("name").or(spare),
            ..Roles::default()
        }
    }

    fn only(&self, fits: impl Fn(usize) -> bool) -> Option<usize> {
        let mut fitting = (0..self.schema.fields().len()).filter(|&column| fits(column));
        fitting.next().filter(|_| fitting.next().is_none())
    }

    /// Whether the type or the name of the column says that it holds nanoseconds.
    pub fn is_duration(&self, column: usize) -> bool {
        // A column that the query did not name is called `max(intervals.dur)` or the like.
        let name = self.name(column);
        let last_word = name.trim_end_matches(')').rsplit(['_', '.', '(']).next();
        is_span(self.data_type(column))
            || (matches!(last_word, Some("dur" | "ns" | "lateness" | "overrun"))
                && !name.starts_with("count(")
                && !name.contains('/'))
    }

    pub fn is_timestamp(&self, column: usize) -> bool {
        is_time(self.data_type(column))
    }

    /// The error for a query that lacks the column `wanted`.
    pub fn missing(&self, wanted: &str, example: &str) -> Error {
        let names: Vec<_> = self
            .schema
            .fields()
            .iter()
            .map(|f| f.name().as_str())
            .collect();
        Error::invalid(
            format!(
                "the {} figure needs a column named {wanted}\n  The columns are: {}.",
                self.kind,
                names.join(", ")
            ),
            format!("name one with AS, as in {example}"),
        )
    }
}

fn is_number(data_type: &DataType) -> bool {
    data_type.is_numeric() || is_span(data_type)
}

fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => values.is_string(),
        plain => plain.is_string(),
    }
}

fn is_span(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Duration(_) | DataType::Interval(_))
}

fn is_time(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64
    )
}
