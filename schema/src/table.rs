//! The tables that hold a feed's rows, as they are stored and as SQL sees them.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Table {
    Intervals,
    Samples,
    Events,
    States,
    Stacks,
    Flows,
}

/// The type of stored text that has few distinct values, such as names.
fn interned_text() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}

impl Table {
    pub const ALL: [Self; 6] = [
        Self::Intervals,
        Self::Samples,
        Self::Events,
        Self::States,
        Self::Stacks,
        Self::Flows,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Intervals => "intervals",
            Self::Samples => "samples",
            Self::Events => "events",
            Self::States => "states",
            Self::Stacks => "stacks",
            Self::Flows => "flows",
        }
    }

    /// Whether rows have a `feedlet` and a `ts`, and are stored in that order.
    pub fn is_timed(self) -> bool {
        self != Self::Flows
    }

    /// The column that orders a feedlet's rows of equal `ts`.
    pub fn tie_break(self) -> Option<&'static str> {
        match self {
            Self::Intervals => Some("id"),
            Self::Samples | Self::Events => Some("seq"),
            Self::States | Self::Stacks | Self::Flows => None,
        }
    }

    /// The columns that a reader produces and a file holds. `ts` is the recorded time.
    pub fn stored_schema(self) -> SchemaRef {
        static SCHEMAS: LazyLock<[SchemaRef; 6]> =
            LazyLock::new(|| Table::ALL.map(|table| Arc::new(Schema::new(table.stored_fields()))));
        Arc::clone(&SCHEMAS[self as usize])
    }

    /// The columns of the SQL table: `feed`, the stored ones, then `thread` and `time`.
    pub fn schema(self) -> SchemaRef {
        static SCHEMAS: LazyLock<[SchemaRef; 6]> =
            LazyLock::new(|| Table::ALL.map(|table| Arc::new(Schema::new(table.sql_fields()))));
        Arc::clone(&SCHEMAS[self as usize])
    }

    fn sql_fields(self) -> Vec<Field> {
        let mut fields = vec![Field::new("feed", DataType::Utf8View, false)];
        fields.extend(self.stored_fields().into_iter().map(|field| {
            if *field.data_type() == interned_text() {
                field.with_data_type(DataType::Utf8View)
            } else {
                field
            }
        }));
        if self.is_timed() {
            let utc = DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()));
            fields.push(Field::new("thread", DataType::Utf8View, false));
            fields.push(Field::new("time", utc, false));
        }
        fields
    }

    fn stored_fields(self) -> Vec<Field> {
        let bigint = |name| Field::new(name, DataType::Int64, false);
        let text = |name| Field::new(name, interned_text(), false);
        let optional = |field: Field| field.with_nullable(true);
        let unfinished = || Field::new("unfinished", DataType::Boolean, false);
        let args = || Field::new("args", DataType::Utf8View, true);
        let own = match self {
            Self::Intervals => vec![
                bigint("dur"),
                text("name"),
                optional(text("category")),
                bigint("id"),
                optional(bigint("parent_id")),
                Field::new("depth", DataType::Int32, false),
                bigint("self_dur"),
                unfinished(),
                args(),
            ],
            Self::Samples => vec![
                text("name"),
                Field::new("value", DataType::Float64, false),
                bigint("seq"),
            ],
            Self::Events => vec![
                text("name"),
                optional(text("category")),
                args(),
                bigint("seq"),
            ],
            Self::States => vec![
                bigint("dur"),
                text("state"),
                text("state_group"),
                Field::new("cpu", DataType::Int32, true),
                optional(bigint("waker")),
                unfinished(),
            ],
            Self::Stacks => vec![
                Field::new_list("frames", Field::new_list_field(DataType::Utf8, true), false),
                optional(text("leaf")),
                bigint("weight"),
                text("kind"),
            ],
            Self::Flows => return vec![bigint("from_id"), bigint("to_id"), text("name")],
        };
        [vec![bigint("feedlet"), bigint("ts")], own].concat()
    }
}
