//! Draws base streams of a large feed in a time that follows the pixels, not the rows.
//!
//! The query is replaced by just the rows that show: those of the threads in view, from the
//! coarsest summary that is fine enough, or from whole blocks where none is.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, new_null_array};
use arrow::compute::{max, min};
use arrow::datatypes::{Field, Int32Type, Schema, SchemaRef};
use arrow::error::ArrowError;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tine_figures::view::{Steady, ThreadId, is_collector_phase};
use tine_figures::{Batches, Kind, Options, Order, Rows};
use tine_schema::Table;

use super::base::BaseStream;
use super::source::Source;
use crate::Result;
use crate::planning::Planning;

/// Batches that each have some of the columns. A thread's calls are in one, in order.
pub(super) struct Thinned {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl Thinned {
    pub async fn read(
        planning: &Planning,
        streams: &[BaseStream],
        (kind, options): (Kind, &Options),
        steady: &Steady,
    ) -> Result<Self> {
        let has_flows = streams.iter().any(|stream| stream.table == Table::Flows);
        let (mut on_tracks, mut others, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        for stream in streams {
            let source = Source::open(planning, stream, (kind, options), has_flows).await?;
            fields.extend(source.schema()?.fields().iter().cloned());
            match (stream.table, kind) {
                (Table::Samples | Table::Flows, _) | (Table::Events, Kind::Execution) => {
                    others.push(source);
                }
                _ => {
                    source.add_threads_to(steady, planning).await?;
                    on_tracks.push(source);
                }
            }
        }

        let (in_view, at_once) = (
            options.threads_in_view(kind),
            planning.state.config().target_partitions(),
        );
        // Threads are read a few ahead, until their lanes fill the figure.
        let reads = in_view.iter().map(|thread| {
            let own = on_tracks.iter().filter(|source| source.has(thread));
            futures::future::try_join_all(own.map(|source| source.read(thread.clone())))
        });
        let mut reads = futures::stream::iter(reads.collect_vec()).buffered(at_once);
        let (mut batches, mut lanes) = (Vec::new(), Vec::new());
        while !options.is_filled(kind, &lanes)
            && let Some(own) = reads.try_next().await?
        {
            lanes.push(own.iter().filter_map(lanes_of).sum());
            batches.extend(own);
        }
        drop(reads);

        let mut reads = Vec::new();
        // The collector's column shows its phases whichever thread they are on.
        for source in on_tracks.iter().filter(|_| kind == Kind::Execution) {
            let is_unread = |thread: &ThreadId| !in_view.contains(thread);
            let threads = source.threads_with(is_collector_phase).into_iter();
            reads.extend(threads.filter(is_unread).map(|thread| source.read(thread)));
        }
        let mut flows = Vec::new();
        for source in &others {
            match source.table() {
                Table::Flows => flows.push(source.flows_among(&batches).await?),
                _ => reads.extend(source.threads().into_iter().map(|it| source.read(it))),
            }
        }
        let more: Vec<_> = futures::stream::iter(reads)
            .buffered(at_once)
            .try_collect()
            .await?;
        let fields = fields.into_iter().unique_by(|field| field.name().clone());
        Ok(Self {
            schema: Arc::new(Schema::new(fields.collect_vec())),
            batches: [batches, more, flows].concat(),
        })
    }

    /// Those that have the `required` columns, with NULL in any other that they lack.
    fn batches(&self, columns: &[usize], required: &[usize]) -> Result<Batches<'_>, ArrowError> {
        let schema = Arc::new(self.schema.project(columns)?);
        let own = |batch: &RecordBatch, field: &Field| batch.column_by_name(field.name()).cloned();
        let batches = (self.batches.iter()).filter(|batch| {
            (required.iter()).all(|&it| own(batch, self.schema.field(it)).is_some())
        });
        Ok(Box::new(batches.collect_vec().into_iter().map(
            move |batch| {
                let columns = schema.fields().iter().map(|field| {
                    let nulls = || new_null_array(field.data_type(), batch.num_rows());
                    own(batch, field).unwrap_or_else(nulls)
                });
                Ok(RecordBatch::try_new(
                    Arc::clone(&schema),
                    columns.collect(),
                )?)
            },
        )))
    }
}

fn lanes_of(calls: &RecordBatch) -> Option<usize> {
    let depths = calls.column_by_name("depth")?.as_primitive::<Int32Type>();
    Some((max(depths)? - min(depths)?) as usize + 1)
}

impl Rows for Thinned {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn scan(&self, columns: &[usize]) -> Result<Vec<Batches<'_>>, tine_figures::Error> {
        Ok(vec![self.batches(columns, &[])?])
    }

    /// The only order that these figures ask for is that of calls.
    fn scan_in_order(
        &self,
        columns: &[usize],
        order: &Order,
    ) -> Result<Batches<'_>, tine_figures::Error> {
        Ok(self.batches(columns, &order.required)?)
    }
}
