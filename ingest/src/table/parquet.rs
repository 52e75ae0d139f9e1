//! Reads a Parquet file as a table.

use std::cell::Cell;
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Schema};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;

use super::cells::Decimal;
use super::infer::{self, Column};
use super::sniff::MOST_COLUMNS;
use super::{directory_of, read_all};
use crate::Options;
use crate::builder::{FeedBuilder, Legend};
use crate::error::{Error, Result};
use crate::input::{Input, check_growth};

pub const MAGIC: &[u8] = b"PAR1";

const BATCH_CELLS: usize = 32 << 10;

pub fn read(
    input: &mut Input,
    builder: &FeedBuilder,
    options: &Options,
) -> Result<Box<dyn Legend>> {
    let file = input.seekable(&options.spill_dir)?;
    let limit = builder.budget().record;
    let metadata = guarded(|| open(&file))?;
    let schema = Arc::clone(metadata.schema());
    let width = schema.fields().len();
    if !(1..=MOST_COLUMNS).contains(&width) {
        return Err(Error::invalid(
            format!("it has {width} columns"),
            format!("write a table of 1 to {MOST_COLUMNS}"),
        ));
    }
    let chunks = || {
        metadata
            .metadata()
            .row_groups()
            .iter()
            .flat_map(|group| group.columns())
    };
    let is_outside = |start: i64, size: i64| {
        start < 0 || size < 0 || start as u64 + size as u64 > input.position()
    };
    if chunks().any(|chunk| {
        is_outside(
            chunk
                .dictionary_page_offset()
                .unwrap_or(chunk.data_page_offset()),
            chunk.compressed_size(),
        )
    }) {
        return Err(Error::damaged(
            input.position(),
            "its footer places a column outside the file",
        ));
    }
    let stated = chunks().map(|chunk| {
        chunk
            .num_values()
            .max(chunk.uncompressed_size())
            .unsigned_abs()
    });
    check_growth(stated.fold(0, u64::saturating_add), input.position(), 0)?;

    let mut reader = guarded(|| {
        ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
            .with_batch_size(BATCH_CELLS / width + 1)
            .build()
    })?;
    let (file_size, mut decoded) = (input.position(), 0);
    let mut next = || {
        let Some(batch) = guarded(|| Ok(reader.next().transpose()?))? else {
            return Ok(None);
        };
        let size = text_bytes(&batch);
        if size > limit {
            return Err(Error::TooLarge {
                position: 0,
                what: "the text of a few rows takes",
                limit,
            });
        }
        decoded += (size / 16 + batch.num_rows() * width) as u64;
        check_growth(decoded, file_size, 0).map(|()| Some(batch))
    };
    let first = next()?.unwrap_or_else(|| RecordBatch::new_empty(Arc::clone(&schema)));
    let columns = schema
        .fields()
        .iter()
        .zip(first.columns())
        .map(|(field, cells)| Column::new(field.name().clone(), cells));
    let layout = infer::layout(
        &columns.collect::<Result<Vec<_>>>()?,
        &options.table,
        options.table.decimal.unwrap_or(Decimal::Point),
    )?;
    let mut first = Some(first);
    Ok(Box::new(read_all(
        builder,
        directory_of(&layout),
        &layout,
        || first.take().map(Ok).or_else(|| next().transpose()),
    )?))
}

/// Text is read as views, so that a long value in a dictionary is not copied for each row.
fn open(file: &File) -> Result<ArrowReaderMetadata, ParquetError> {
    let plain = ArrowReaderMetadata::load(file, ArrowReaderOptions::new())?;
    let viewed = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 => {
            Arc::new((**field).clone().with_data_type(DataType::Utf8View))
        }
        DataType::Binary | DataType::LargeBinary => {
            Arc::new((**field).clone().with_data_type(DataType::BinaryView))
        }
        _ => Arc::clone(field),
    };
    let schema = Schema::new(
        plain
            .schema()
            .fields()
            .iter()
            .map(viewed)
            .collect::<Vec<_>>(),
    );
    ArrowReaderMetadata::try_new(
        Arc::clone(plain.metadata()),
        ArrowReaderOptions::new().with_schema(Arc::new(schema)),
    )
}

fn text_bytes(batch: &RecordBatch) -> usize {
    let views = batch.columns().iter().filter_map(|column| {
        let text = column.as_string_view_opt().map(|text| text.views());
        text.or(column.as_binary_view_opt().map(|bytes| bytes.views()))
    });
    views.flatten().map(|&view| view as u32 as usize).sum()
}

/// The library panics on some damaged files. That is an error like any other, and is not printed.
fn guarded<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                report(panic);
            }
        }));
    });
    IS_GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_GUARDED.set(false);
    let unreadable = |cause: String| {
        Error::invalid(
            format!("it cannot be read as Parquet: {cause}"),
            "if it is cut short or damaged, copy or write it again",
        )
    };
    outcome
        .map_err(|_| unreadable("its data is inconsistent".into()))?
        .map_err(|error| unreadable(error.to_string()))
}
