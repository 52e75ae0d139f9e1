//! Compresses a column's values and frames them as a Parquet column chunk.

use std::cell::RefCell;
use std::io;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaDataBuilder;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective;
use zstd::zstd_safe::{self, CCtx, CParameter, InBuffer, OutBuffer, ResetDirective};

use super::values::Values;

/// Higher levels shrink a trace by a few percent, and take longer than all the rest of encoding.
const ZSTD_LEVEL: i32 = 1;

/// A chunk that shrinks by less than one part in this many stays uncompressed, and reads faster.
const LEAST_GAIN: usize = 40;

pub struct Chunk {
    pub bytes: Bytes,
    pub close: ColumnCloseResult,
}

pub fn frame(values: Values, rows: usize, metadata: ColumnChunkMetaDataBuilder) -> Result<Chunk> {
    let Values {
        dictionary,
        encoding,
        data,
        breaks,
    } = values;
    let (entries, plain) = dictionary.unwrap_or_default();
    let sizes = (plain.len(), data.len());
    let small = (
        if entries > 0 {
            compress(&plain, &[])?
        } else {
            Vec::new()
        },
        compress(&data, &breaks)?,
    );
    let size = sizes.0 + sizes.1;
    let (compression, (plain, data)) = if small.0.len() + small.1.len() < size - size / LEAST_GAIN {
        (Compression::ZSTD(Default::default()), small)
    } else {
        (Compression::UNCOMPRESSED, (plain, data))
    };

    let mut sink = TrackedWrite::new(Vec::with_capacity(plain.len() + data.len() + 128));
    let mut writer = SerializedPageWriter::new(&mut sink);
    let mut encodings = vec![Encoding::RLE, encoding];
    let mut uncompressed_size = 0;
    if entries > 0 {
        let page = Page::DictionaryPage {
            buf: plain.into(),
            num_values: entries as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        uncompressed_size = writer
            .write_page(CompressedPage::new(page, sizes.0))?
            .uncompressed_size;
        encodings.push(Encoding::PLAIN);
    }
    let page = Page::DataPage {
        buf: data.into(),
        num_values: rows as u32,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let written = writer.write_page(CompressedPage::new(page, sizes.1))?;
    let bytes = Bytes::from(sink.into_inner()?);
    let metadata = metadata
        .set_compression(compression)
        .set_encodings(encodings)
        .set_num_values(rows as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size((uncompressed_size + written.uncompressed_size) as i64)
        .set_dictionary_page_offset((entries > 0).then_some(0))
        .set_data_page_offset(written.offset as i64)
        .build()?;
    let close = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: rows as u64,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok(Chunk { bytes, close })
}

/// One zstd frame, which starts a block with statistics of its own at each of the `breaks`.
fn compress(data: &[u8], breaks: &[usize]) -> io::Result<Vec<u8>> {
    thread_local! {
        static CONTEXT: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    }
    let mut compressed =
        Vec::with_capacity(zstd_safe::compress_bound(data.len()) + 16 * breaks.len());
    let outcome = CONTEXT.with_borrow_mut(|context| {
        context.reset(ResetDirective::SessionOnly)?;
        context.set_parameter(CParameter::CompressionLevel(ZSTD_LEVEL))?;
        context.set_pledged_src_size(Some(data.len() as u64))?;
        let mut output = OutBuffer::around(&mut compressed);
        let flushes = breaks
            .iter()
            .filter(|&&end| end < data.len())
            .map(|&end| (end, ZSTD_EndDirective::ZSTD_e_flush));
        let (mut start, mut unwritten) = (0, 0);
        for (end, directive) in flushes.chain([(data.len(), ZSTD_EndDirective::ZSTD_e_end)]) {
            unwritten += context.compress_stream2(
                &mut output,
                &mut InBuffer::around(&data[start..end]),
                directive,
            )?;
            start = end;
        }
        Ok(unwritten)
    });
    match outcome {
        Ok(0) => Ok(compressed),
        Ok(_) => Err(io::Error::other("zstd needs more room than its own bound")),
        Err(code) => Err(io::Error::other(zstd_safe::get_error_name(code))),
    }
}
