//! Turns blocks into Parquet row groups, and row groups into a file with checksums.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use tine_schema::{BLOCK_ROWS, Table, interned_text};

use crate::document::checksum;

/// The footer's key for the checksums of all column chunks, row group by row group.
pub(crate) const CHECKSUMS_KEY: &str = "tine.checksums";

fn properties(table: Table) -> WriterProperties {
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_write_batch_size(BLOCK_ROWS)
        .set_data_page_row_count_limit(BLOCK_ROWS);
    for field in table.stored_schema().fields() {
        let column = || field.name().as_str().into();
        builder = match field.name().as_str() {
            // Tine prunes by its manifests; these statistics serve other readers of the files.
            "feedlet" | "ts" => builder
                .set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED)
                .set_column_statistics_enabled(column(), EnabledStatistics::Chunk),
            "id" | "parent_id" | "seq" | "from_id" | "to_id" | "depth" => {
                builder.set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED)
            }
            "dur" | "self_dur" => {
                builder.set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED)
            }
            _ if *field.data_type() == interned_text() => {
                builder.set_column_dictionary_enabled(column(), true)
            }
            _ => builder,
        };
    }
    builder.build()
}

pub(crate) struct EncodedBlock(Vec<ArrowColumnChunk>);

/// Encodes one table's blocks, on any number of threads at once.
pub(crate) struct BlockEncoder(ArrowRowGroupWriterFactory);

impl BlockEncoder {
    pub fn new(table: Table) -> Result<Self> {
        let file = FileEncoder::new(table)?;
        Ok(Self(ArrowRowGroupWriterFactory::new(
            &file.0,
            table.stored_schema(),
        )))
    }

    pub fn encode(&self, rows: &RecordBatch) -> Result<EncodedBlock> {
        let mut chunks = Vec::new();
        let columns = rows.schema_ref().fields().iter().zip(rows.columns());
        // Every stored column has one leaf.
        for (mut writer, (field, column)) in
            self.0.create_column_writers(0)?.into_iter().zip(columns)
        {
            for leaf in compute_leaves(field, column)? {
                writer.write(&leaf)?;
            }
            chunks.push(writer.close()?);
        }
        Ok(EncodedBlock(chunks))
    }
}

pub(crate) struct FileEncoder(SerializedFileWriter<Vec<u8>>);

impl FileEncoder {
    pub fn new(table: Table) -> Result<Self> {
        let schema = ArrowSchemaConverter::new().convert(&table.stored_schema())?;
        let properties = Arc::new(properties(table));
        SerializedFileWriter::new(Vec::new(), schema.root_schema_ptr(), properties).map(Self)
    }

    /// Returns the block's row group.
    pub fn append(&mut self, block: EncodedBlock) -> Result<usize> {
        let row_group = self.0.flushed_row_groups().len();
        let mut writer = self.0.next_row_group()?;
        for chunk in block.0 {
            chunk.append_to_row_group(&mut writer)?;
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
