//! Reads one feedlet's rows within a window, thinned to a level.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::kernels::cmp;
use arrow::compute::{
    SortColumn, SortOptions, concat_batches, filter_record_batch, lexsort_to_indices,
    take_record_batch,
};
use arrow::datatypes::{Int64Type, SchemaRef};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tine_schema::{Table, thin};
use tine_store::{Block, DataFile, Manifest, NameSet, Store, StoredTable};
use tokio_util::task::AbortOnDropHandle;

use crate::Result;

/// How many blocks of a feedlet are read at once.
const READS_AT_ONCE: usize = 8;

pub(super) struct Reader {
    store: Arc<Store>,
    table: Table,
    stored: Arc<StoredTable>,
    columns: Vec<usize>,
    schema: SchemaRef,
    /// Of the only counter that is wanted.
    name: Option<String>,
    /// In recorded time.
    window: (i64, i64),
    level: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Piece {
    Block(usize),
    /// A file, and a level of its summary.
    Summary(usize, usize),
}

impl Reader {
    pub fn new(
        store: Arc<Store>,
        manifest: Arc<Manifest>,
        table: Table,
        columns: &[String],
        name: Option<String>,
        window: (i64, i64),
        level: u32,
    ) -> Result<Self> {
        let all = table.stored_schema();
        let mut columns: Vec<_> = columns
            .iter()
            .map(|name| all.index_of(name))
            .try_collect()?;
        columns.sort_unstable();
        Ok(Self {
            stored: manifest.tables.get(&table).cloned().unwrap_or_default(),
            schema: Arc::new(all.project(&columns)?),
            store,
            table,
            columns,
            name,
            window,
            level,
        })
    }

    pub fn no_rows(&self) -> RecordBatch {
        RecordBatch::new_empty(Arc::clone(&self.schema))
    }

    fn may_have_name(&self) -> impl Fn(&Block) -> bool {
        let listed = |name| self.stored.names.iter().position(|other| other == name);
        let wanted =
            (self.name.as_ref()).map(|name| NameSet::of([listed(name).unwrap_or(NameSet::LISTED)]));
        move |block| {
            wanted
                .as_ref()
                .is_none_or(|wanted| wanted.intersects(&block.names))
        }
    }

    /// Those with rows at any time. Between the first and the last of a block, some may have none.
    pub fn feedlets(&self) -> Vec<i64> {
        let may_have_name = self.may_have_name();
        let blocks = self
            .stored
            .blocks
            .iter()
            .filter(|block| may_have_name(block));
        let ranges = blocks.map(|block| block.feedlet).dedup();
        ranges
            .flat_map(|(first, last)| first..=last)
            .sorted()
            .dedup()
            .collect()
    }

    fn pieces(&self, feedlet: i64) -> Vec<Piece> {
        let (blocks, (start, end), may_have_name) =
            (&self.stored.blocks, self.window, self.may_have_name());
        let holds = |block: &Block| {
            (block.feedlet.0..=block.feedlet.1).contains(&feedlet) && may_have_name(block)
        };
        // A live feed's blocks are in no order.
        let own = blocks
            .iter()
            .positions(holds)
            .sorted_by_key(|&index| blocks[index].ts.0);
        let is_samples = self.table == Table::Samples;
        let is_before = |&index: &usize| {
            start
                > if is_samples {
                    blocks[index].ts.1
                } else {
                    blocks[index].end.1
                }
        };
        let is_after = |&index: &usize| blocks[index].ts.0 > end;
        let mut wanted: Vec<_> = own
            .clone()
            .filter(|it| !is_before(it) && !is_after(it))
            .collect();
        if is_samples {
            wanted.extend(self.nearest_of_each_name(own.clone().rev().filter(is_before)));
            wanted.extend(self.nearest_of_each_name(own.filter(is_after)));
            wanted.sort_unstable();
        }
        let piece = |index: usize| {
            let file = blocks[index].file;
            let summary = self.stored.files[file]
                .summary
                .iter()
                .filter(|_| !blocks[index].is_open);
            let levels = summary.flat_map(|it| &it.levels);
            let fine_enough = levels.take_while(|it| it.level <= self.level).count();
            fine_enough
                .checked_sub(1)
                .map_or(Piece::Block(index), |level| Piece::Summary(file, level))
        };
        wanted.into_iter().map(piece).unique().collect()
    }

    /// Of some blocks, those in which a name first comes up. A curve starts and ends in them.
    fn nearest_of_each_name(&self, blocks: impl Iterator<Item = usize>) -> Vec<usize> {
        let (mut seen, mut nearest) = (NameSet::default(), Vec::new());
        for index in blocks {
            let Block { names, feedlet, .. } = &self.stored.blocks[index];
            // In a shared block the name may be another feedlet's, and an unlisted one any.
            let is_vague = feedlet.0 != feedlet.1 || names.others;
            if is_vague || !names.is_subset(&seen) {
                nearest.push(index);
            }
            if !is_vague {
                seen.listed
                    .resize(seen.listed.len().max(names.listed.len()), 0);
                (seen.listed.iter_mut().zip(&names.listed)).for_each(|(seen, more)| *seen |= more);
            }
        }
        nearest
    }

    async fn decode(&self, file: &DataFile, block: &Block) -> Result<RecordBatch> {
        let columns = self
            .store
            .read_block(self.table, file, block, &self.columns)
            .await?;
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }

    async fn read_piece(&self, piece: Piece, feedlet: i64) -> Result<RecordBatch> {
        let StoredTable { files, blocks, .. } = &*self.stored;
        let rows = match piece {
            Piece::Block(index) => {
                self.decode(&files[blocks[index].file], &blocks[index])
                    .await?
            }
            Piece::Summary(file, level) => {
                let summary = files[file]
                    .summary
                    .as_ref()
                    .expect("the piece is of a summary");
                let (_, block) = summary
                    .blocks()
                    .nth(level)
                    .expect("the piece is of a level");
                self.decode(&summary.file, &block).await?
            }
        };
        let feedlets = bigints(&rows, "feedlet");
        let (first, past) = (
            feedlets.partition_point(|&it| it < feedlet),
            feedlets.partition_point(|&it| it <= feedlet),
        );
        let mut rows = rows.slice(first, past - first);
        if let Some(name) = &self.name {
            rows = filter_record_batch(
                &rows,
                &cmp::eq(&rows["name"], &StringArray::new_scalar(name))?,
            )?;
        }
        let (start, end) = self.window;
        let times = bigints(&rows, "ts");
        let (first, past) = (
            times.partition_point(|&ts| ts < start),
            times.partition_point(|&ts| ts <= end),
        );
        let (before, after) = (rows.slice(0, first), rows.slice(past, times.len() - past));
        let inside = thin(self.table, &rows.slice(first, past - first), self.level)?;
        let parts = match self.table {
            // The first and the last of each name are among these.
            Table::Samples => vec![
                thin(self.table, &before, 62)?,
                inside,
                thin(self.table, &after, 62)?,
            ],
            _ => {
                let spans = bigints(&before, "ts").iter().zip(bigints(&before, "dur"));
                let reach: BooleanArray = spans
                    .map(|(ts, &dur)| ts.saturating_add(dur) > start)
                    .collect::<Vec<_>>()
                    .into();
                vec![filter_record_batch(&before, &reach)?, inside]
            }
        };
        Ok(concat_batches(&self.schema, &parts)?)
    }

    /// In the stored order.
    pub async fn read(self: Arc<Self>, feedlet: i64) -> Result<RecordBatch> {
        let read = |piece| {
            let reader = Arc::clone(&self);
            let task = tokio::spawn(async move { reader.read_piece(piece, feedlet).await });
            async move { AbortOnDropHandle::new(task).await? }
        };
        let pieces = futures::stream::iter(self.pieces(feedlet))
            .map(read)
            .buffered(READS_AT_ONCE);
        let rows = concat_batches(&self.schema, &pieces.try_collect::<Vec<_>>().await?)?;
        if bigints(&rows, "ts").is_sorted() {
            return Ok(rows);
        }
        // Blocks that were encoded at once may have gone to neighbouring files, and a live feed's overlap.
        let keys = [
            ("ts", false),
            ("dur", true),
            ("depth", false),
            ("seq", false),
        ]
        .map(|(name, descending)| {
            let values = Arc::clone(rows.column_by_name(name)?);
            Some(SortColumn {
                values,
                options: Some(SortOptions::new(descending, false)),
            })
        });
        let keys = keys.into_iter().flatten();
        Ok(take_record_batch(
            &rows,
            &lexsort_to_indices(&keys.collect_vec(), None)?,
        )?)
    }
}

fn bigints<'a>(rows: &'a RecordBatch, name: &str) -> &'a [i64] {
    rows[name].as_primitive::<Int64Type>().values()
}
