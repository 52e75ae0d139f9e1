//! The companion of a large data file: its rows [thinned](tine_schema::thin) at several levels,
//! each a row group, so that drawing a long time reads few rows.

use arrow::array::{AsArray, RecordBatch, new_null_array};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use parquet::errors::Result;
use tine_schema::{BLOCK_ROWS, BlockPlace, thin, thinning_columns};

use super::{BlockEncoder, FileEncoder};
use crate::manifest::Level;

/// The finest level has at most one row in this many. Fewer would make zooming in read fewer
/// whole blocks, and the store larger.
const SHRINKAGE: usize = 16;
/// Each level's cells are `2^STEP` times as wide as those of the one before.
const STEP: u32 = 2;
/// A smaller file is read whole about as quickly.
const LEAST_ROWS: usize = 4 * BLOCK_ROWS;
/// A level with fewer rows is the last.
const FEW_ROWS: usize = 1024;
const COARSEST: u32 = 62;

/// One block, thinned.
pub(crate) struct Digest {
    place: BlockPlace,
    whole_rows: usize,
    level: u32,
    rows: RecordBatch,
}

fn times(rows: &RecordBatch) -> &[i64] {
    rows["ts"].as_primitive::<Int64Type>().values()
}

/// Whether no higher level has fewer cells.
fn is_one_cell(rows: &RecordBatch, level: u32) -> bool {
    let ts = times(rows);
    level >= COARSEST || ts.iter().all(|other| other.abs_diff(ts[0]) >> level == 0)
}

/// `None` for a table that is not thinned.
pub(crate) fn digest(place: BlockPlace, whole: &RecordBatch) -> Result<Option<Digest>> {
    if thinning_columns(place.table).is_none() {
        return Ok(None);
    }

    // The typical time of some rows, which a few long gaps do not change.
    let stretches = times(whole).chunks(8 * SHRINKAGE);
    let mut spans: Vec<_> = stretches
        .map(|ts| ts[ts.len() - 1].abs_diff(ts[0]))
        .collect();
    spans.sort_unstable();
    let mut level = spans[spans.len() / 2].max(1).ilog2().min(COARSEST);
    let mut rows = thin(place.table, whole, level)?;
    while rows.num_rows() > BLOCK_ROWS / SHRINKAGE && !is_one_cell(&rows, level) {
        level += 1;
        rows = thin(place.table, &rows, level)?;
    }
    let (schema, mut columns, count) = rows.into_parts();
    if let Ok(args) = schema.index_of("args") {
        columns[args] = new_null_array(columns[args].data_type(), count);
    }
    let (rows, whole_rows) = (RecordBatch::try_new(schema, columns)?, whole.num_rows());
    Ok(Some(Digest {
        place,
        whole_rows,
        level,
        rows,
    }))
}

/// Given the digests of a file's blocks. `None` where a summary would save little.
pub(crate) fn encode_summary(
    mut digests: Vec<Digest>,
) -> Result<Option<(FileEncoder, Vec<Level>)>> {
    let whole_rows: usize = digests.iter().map(|digest| digest.whole_rows).sum();
    let finest = digests.iter().map(|digest| digest.level).max();
    let Some(mut level) = finest.filter(|_| whole_rows >= LEAST_ROWS) else {
        return Ok(None);
    };
    digests.sort_unstable_by_key(|digest| digest.place);
    let table = digests[0].place.table;
    let all = concat_batches(&table.stored_schema(), digests.iter().map(|it| &it.rows))?;
    let mut rows = thin(table, &all, level)?;
    if 4 * rows.num_rows() > whole_rows {
        return Ok(None);
    }
    let (encoder, mut file) = (BlockEncoder::new(table)?, FileEncoder::new(table)?);
    let mut levels = Vec::<Level>::new();
    loop {
        if levels
            .last()
            .is_none_or(|finer| 3 * rows.num_rows() < 2 * finer.rows)
        {
            file.append(encoder.encode(&rows)?)?;
            levels.push(Level {
                level,
                rows: rows.num_rows(),
            });
        }
        if rows.num_rows() < FEW_ROWS || is_one_cell(&rows, level) {
            return Ok(Some((file, levels)));
        }
        level = (level + STEP).min(COARSEST);
        rows = thin(table, &rows, level)?;
    }
}
