//! Turns blocks into Parquet row groups, and row groups into a file with checksums.

mod bits;
mod chunk;
pub(crate) mod summary;
#[cfg(test)]
mod tests;
mod values;

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::compute::{max, min};

use bytes::Bytes;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;
use tine_schema::Table;

use crate::document::checksum;

/// The footer's key for the checksums of all column chunks, row group by row group.
pub(crate) const CHECKSUMS_KEY: &str = "tine.checksums";

fn properties() -> WriterProperties {
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .build()
}

enum EncodedColumn {
    Flat(chunk::Chunk),
    Nested(ArrowColumnChunk),
}

pub(crate) struct EncodedBlock(Vec<EncodedColumn>);

/// Encodes one table's blocks, on any number of threads at once.
pub(crate) struct BlockEncoder {
    /// Every stored column has one leaf.
    leaves: Vec<ColumnDescPtr>,
    writers: ArrowRowGroupWriterFactory,
}

impl BlockEncoder {
    pub fn new(table: Table) -> Result<Self> {
        let file = FileEncoder::new(table)?;
        Ok(Self {
            leaves: file.0.schema_descr().columns().to_vec(),
            writers: ArrowRowGroupWriterFactory::new(&file.0, table.stored_schema()),
        })
    }

    pub fn encode(&self, rows: &RecordBatch) -> Result<EncodedBlock> {
        let columns = rows.schema_ref().fields().iter().zip(rows.columns());
        let encoded = columns.enumerate().map(|(index, (field, column))| {
            let Some(values) = values::encode(field, column) else {
                let mut writer = self.writers.create_column_writers(0)?.swap_remove(index);
                for leaf in compute_leaves(field, column)? {
                    writer.write(&leaf)?;
                }
                return writer.close().map(EncodedColumn::Nested);
            };
            let mut metadata = ColumnChunkMetaData::builder(Arc::clone(&self.leaves[index]));
            // Tine prunes by its manifests; these statistics serve other readers of the files.
            if matches!(field.name().as_str(), "feedlet" | "ts") {
                let (least, greatest) = range(column.as_primitive()).unzip();
                metadata = metadata.set_statistics(Statistics::int64(
                    least,
                    greatest,
                    None,
                    Some(0),
                    false,
                ));
            }
            chunk::frame(values, column.len(), metadata).map(EncodedColumn::Flat)
        });
        encoded.collect::<Result<_>>().map(EncodedBlock)
    }
}

/// The least and the greatest of a column with no NULLs. Order is usual, and quicker to see.
pub(crate) fn range(column: &Int64Array) -> Option<(i64, i64)> {
    match &column.values()[..] {
        values @ &[first, .., last] if values.is_sorted() => Some((first, last)),
        _ => min(column).zip(max(column)),
    }
}

pub(crate) struct FileEncoder(SerializedFileWriter<Vec<u8>>);

impl FileEncoder {
    pub fn new(table: Table) -> Result<Self> {
        let schema = ArrowSchemaConverter::new().convert(&table.stored_schema())?;
        let properties = Arc::new(properties());
        SerializedFileWriter::new(Vec::new(), schema.root_schema_ptr(), properties).map(Self)
    }

    /// Returns the block's row group.
    pub fn append(&mut self, block: EncodedBlock) -> Result<usize> {
        let row_group = self.0.flushed_row_groups().len();
        let mut writer = self.0.next_row_group()?;
        for column in block.0 {
            match column {
                EncodedColumn::Flat(chunk) => writer.append_column(&chunk.bytes, chunk.close)?,
                EncodedColumn::Nested(chunk) => chunk.append_to_row_group(&mut writer)?,
            }
        }
        writer.close()?;
        Ok(row_group)
    }

    pub fn size(&self) -> usize {
        self.0.bytes_written()
    }

    /// Returns the file and where its footer starts.
    pub fn finish(mut self) -> Result<(Bytes, usize)> {
        self.0.flush()?;
        let body = self.0.inner();
        let footer_start = body.len();
        let chunks = self
            .0
            .flushed_row_groups()
            .iter()
            .flat_map(|group| group.columns());
        let checksums: String = chunks
            .map(|chunk| {
                let (start, length) = chunk.byte_range();
                checksum(&body[start as usize..][..length as usize])
            })
            .collect();
        self.0
            .append_key_value_metadata(KeyValue::new(CHECKSUMS_KEY.into(), checksums));
        Ok((self.0.into_inner()?.into(), footer_start))
    }
}
