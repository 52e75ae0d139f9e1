//! The columns of the catalog's tables, as `tables.txt` lists them.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use postgres_types::Type;
use serde_json::{Map, Value};

use crate::types::TYPE_KEY;

#[derive(Default)]
pub struct Layout {
    pub is_always_empty: bool,
    fields: Vec<Field>,
    defaults: Map<String, Value>,
}

pub static LAYOUTS: LazyLock<BTreeMap<&str, Layout>> = LazyLock::new(|| {
    let mut layouts = BTreeMap::<_, Layout>::new();
    let mut table = "";
    for line in include_str!("tables.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
    {
        let mut words = line.split(' ');
        if let Some(name) = words.next().filter(|name| !name.is_empty()) {
            table = name.trim_start_matches('!');
            layouts.entry(table).or_default().is_always_empty = name != table;
        }
        for column in words.filter(|word| !word.is_empty()) {
            layouts.entry(table).or_default().add(column);
        }
    }
    layouts
});

impl Layout {
    fn add(&mut self, column: &str) {
        let (column, stated) = column
            .split_once('=')
            .map_or((column, None), |(a, b)| (a, Some(b)));
        let (name, kind) = column.split_once(':').unwrap_or((column, ""));
        let (data_type, default) = match kind {
            "i" => (DataType::Int32, 0.into()),
            "i?" => (DataType::Int32, Value::Null),
            "s" => (DataType::Int16, 0.into()),
            "r" => (DataType::Float32, 0.into()),
            "b" => (DataType::Boolean, false.into()),
            "t" => (DataType::new_list(DataType::Utf8, true), Value::Null),
            "n" => (DataType::new_list(DataType::Int32, true), Value::Null),
            _ => (DataType::Utf8, Value::Null),
        };
        let stated = stated.map(|text| serde_json::from_str(text).unwrap_or(text.into()));
        self.defaults.insert(name.into(), stated.unwrap_or(default));
        let one_byte = (kind == "c").then(|| (TYPE_KEY.into(), Type::CHAR.oid().to_string()));
        let field = Field::new(name, data_type, true);
        self.fields
            .push(field.with_metadata(one_byte.into_iter().collect()));
    }

    /// Each row is an object, which may lack columns and have others.
    pub fn batch(&self, rows: Vec<Value>) -> Result<RecordBatch, ArrowError> {
        let filled = rows.into_iter().map(|row| {
            let mut filled = self.defaults.clone();
            if let Value::Object(cells) = row {
                filled.extend(cells);
            }
            filled
        });
        let schema = Arc::new(Schema::new(self.fields.clone()));
        let mut decoder = ReaderBuilder::new(Arc::clone(&schema)).build_decoder()?;
        decoder.serialize(&filled.collect::<Vec<_>>())?;
        Ok(decoder
            .flush()?
            .unwrap_or_else(|| RecordBatch::new_empty(schema)))
    }
}
