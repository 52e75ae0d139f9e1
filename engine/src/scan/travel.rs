//! What it takes to run a scan elsewhere, on a share of its blocks.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::{Expr, lit};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion_proto::bytes::Serializeable;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tine_schema::Table;
use tine_store::{FeedEntry, Store};

use super::exec::{TraceScanExec, merge_budget, properties};
use super::merge::TimeOrder;
use super::read::{BlockReader, FeedScan, Predicate, ScanBlock};
use super::top::Top;
use crate::error::in_feed;

/// What is known of a block without reading it.
#[derive(Clone, Copy)]
pub(crate) struct BlockFacts<'a> {
    pub feed: &'a str,
    pub feedlets: (i64, i64),
    pub rows: usize,
}

/// The blocks are named by their place in their feed's manifest, which the receiver reads itself.
#[derive(Serialize, Deserialize)]
pub(crate) struct PackedScan {
    table: Table,
    columns: Vec<usize>,
    filters: Vec<Vec<u8>>,
    feeds: Vec<(Arc<FeedEntry>, Vec<PackedBlock>)>,
    fixed: Vec<(String, Vec<u8>)>,
    /// Each column, whether it descends, and whether NULLs come first.
    order: Vec<(usize, bool, bool)>,
    partitions: usize,
    merge: Option<TimeOrder>,
    top: Option<Top>,
}

#[derive(Serialize, Deserialize)]
struct PackedBlock(usize, u64, (i128, i128));

impl TraceScanExec {
    pub fn block_facts(&self) -> impl Iterator<Item = BlockFacts<'_>> {
        self.blocks.iter().map(|block| BlockFacts {
            feed: &block.feed.entry.name,
            feedlets: block.block().feedlet,
            rows: block.block().rows,
        })
    }

    pub fn filters(&self) -> impl Iterator<Item = &Expr> {
        self.reader.predicates.iter().map(|it| &it.filter)
    }

    /// Whether its rows leave in the order of its blocks, or in none that a plan may rely on.
    pub fn follows_its_blocks(&self) -> bool {
        self.merge.is_none()
    }

    /// The same scan of the blocks that `keep` picks, given each one's place.
    pub fn keeping(&self, keep: impl Fn(usize, BlockFacts) -> bool) -> Self {
        let all = self.blocks.iter().zip(self.block_facts()).enumerate();
        let kept = all.filter(|(place, (_, facts))| keep(*place, *facts));
        Self {
            blocks: kept.map(|(_, (block, _))| block.clone()).collect(),
            ..self.clone()
        }
    }

    pub fn in_one_partition(&self) -> Self {
        Self {
            properties: properties(&self.reader, &self.fixed, self.order(), 1),
            ..self.clone()
        }
    }

    fn order(&self) -> Vec<PhysicalSortExpr> {
        let order = self.properties.output_ordering();
        order.map_or(Vec::new(), |order| order.to_vec())
    }

    pub fn pack(&self) -> Result<PackedScan> {
        let bytes = |expr: &Expr| expr.to_bytes().map(Vec::from);
        let feeds = self.blocks.chunk_by(|a, b| Arc::ptr_eq(&a.feed, &b.feed));
        let block = |it: &ScanBlock| PackedBlock(it.index, it.undecided, it.window);
        let fixed = self.fixed.iter().cloned();
        let sort = |sort: PhysicalSortExpr| {
            let column = sort.expr.downcast_ref::<Column>();
            let column = column.ok_or_else(|| internal_datafusion_err!("{sort} is no column"))?;
            Ok((
                column.index(),
                sort.options.descending,
                sort.options.nulls_first,
            ))
        };
        Ok(PackedScan {
            table: self.reader.table,
            columns: self.reader.columns.clone(),
            filters: self.filters().map(bytes).try_collect()?,
            feeds: feeds
                .map(|own| {
                    (
                        Arc::clone(&own[0].feed.entry),
                        own.iter().map(block).collect(),
                    )
                })
                .collect(),
            fixed: fixed
                .map(|(name, value)| Ok((name, bytes(&lit(value))?)))
                .collect::<Result<_>>()?,
            order: self.order().into_iter().map(sort).collect::<Result<_>>()?,
            partitions: self.partitions(),
            merge: self.merge,
            top: self.top,
        })
    }

    /// `schema` says which text stays interned.
    pub async fn unpack(
        packed: PackedScan,
        schema: SchemaRef,
        store: Arc<Store>,
        session: &dyn Session,
    ) -> Result<Self> {
        let (table, context) = (packed.table, session.task_ctx());
        let expr = |bytes: &[u8]| Expr::from_bytes_with_ctx(bytes, &context);
        let load = async |(entry, blocks): (Arc<FeedEntry>, Vec<PackedBlock>)| -> Result<Vec<_>> {
            let manifest = store.manifest(&entry).await;
            let manifest = manifest.map_err(|error| in_feed(&entry.name, error))?;
            let feed = FeedScan::new(entry, manifest, table).map(Arc::new);
            let block = |PackedBlock(index, undecided, window)| {
                let feed = feed.clone().filter(|feed| index < feed.stored.blocks.len());
                Ok(ScanBlock {
                    feed: feed.ok_or_else(|| internal_datafusion_err!("no block {index}"))?,
                    index,
                    undecided,
                    window,
                })
            };
            blocks.into_iter().map(block).collect()
        };
        let blocks = stream::iter(packed.feeds).map(load).buffered(32);
        let blocks = blocks.try_concat().await?;

        let predicate = |bytes: &Vec<u8>| Predicate::new(&expr(bytes)?, &table.schema(), session);
        let predicates = packed.filters.iter().map(predicate).try_collect()?;
        let mut reader = BlockReader::new(store, table, predicates, packed.columns)?;
        reader.schema = schema;
        let mut fixed = Vec::new();
        for (name, value) in packed.fixed {
            fixed.extend(
                expr(&value)?
                    .as_literal()
                    .map(|value| (name, value.clone())),
            );
        }
        let order = packed
            .order
            .into_iter()
            .map(|(index, descending, nulls_first)| {
                let column = Column::new(reader.schema.field(index).name(), index);
                PhysicalSortExpr::new(Arc::new(column), SortOptions::new(descending, nulls_first))
            });
        Ok(Self {
            properties: properties(&reader, &fixed, order.collect(), packed.partitions),
            reader: Arc::new(reader),
            stored_blocks: blocks.len(),
            blocks: blocks.into(),
            fixed,
            merge: packed.merge,
            top: packed.top,
            merge_budget: merge_budget(session),
            threads: session.config().target_partitions(),
            metrics: Default::default(),
        })
    }
}
