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
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{ChunkReader, Length};

use super::cells::Decimal;
use super::infer::{self, Column};
use super::sniff::MOST_COLUMNS;
use super::{directory_of, read_all};
use crate::Options;
use crate::builder::{FeedBuilder, Legend};
use crate::error::{Error, Result, check_size};
use crate::input::{Input, check_growth};
use crate::wire::varint;

pub const MAGIC: &[u8] = b"PAR1";

const DEPTH: usize = 64;
const BATCH_CELLS: usize = 32 << 10;

pub fn read(
    input: &mut Input,
    builder: &FeedBuilder,
    options: &Options,
) -> Result<Box<dyn Legend>> {
    let file = input.seekable()?;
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
        check_size("the text of a few rows takes", size, limit, 0)?;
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
    // The library recurses over a schema, first to parse it and then, more deeply, to convert it.
    let too_large = || {
        ParquetError::General("its footer is damaged, or its schema is too large or deep".into())
    };
    count_schema_elements(file)
        .filter(|&count| count <= 3 * MOST_COLUMNS as u64)
        .ok_or_else(too_large)?;
    let metadata = ParquetMetaDataReader::new().parse_and_finish(file)?;
    let leaves = metadata.file_metadata().schema_descr().columns();
    if leaves.iter().any(|leaf| leaf.path().parts().len() > DEPTH) {
        return Err(too_large());
    }
    let plain = ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new())?;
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

/// A footer starts with its version, and then the list of them, in Thrift's compact form.
fn count_schema_elements(file: &File) -> Option<u64> {
    let end = file.len().checked_sub(8)?;
    let size = u32::from_le_bytes(*file.get_bytes(end, 4).ok()?.first_chunk()?);
    let start = file
        .get_bytes(end.checked_sub(size.into())?, size.min(16) as usize)
        .ok()?;
    match start[..] {
        [0x15, _, 0x19, 0xfc, ref count @ ..] => varint(&mut &count[..]),
        [0x15, _, 0x19, short, ..] => Some(u64::from(short >> 4)),
        _ => None,
    }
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
