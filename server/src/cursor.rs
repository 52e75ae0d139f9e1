//! A result that is sent as the client asks for it.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, RecordBatch, StringArray};
use bytes::BufMut;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;
use tine_engine::RowStream;

use crate::error::Result;
use crate::types::{Column, Encoder, Formats};
use crate::wire::{Outbox, put_text};

pub struct Cursor {
    pub columns: Vec<Column>,
    /// `None` once it has ended, which frees what the query held.
    batches: Option<RowStream>,
    unsent: Option<RecordBatch>,
    /// How many rows have been taken.
    pub position: u64,
}

impl Cursor {
    pub fn new(batches: RowStream) -> Self {
        Self {
            columns: Column::all_of(&batches.schema()),
            batches: Some(batches),
            unsent: None,
            position: 0,
        }
    }

    pub fn of_batch(batch: RecordBatch) -> Self {
        let batches =
            RecordBatchStreamAdapter::new(batch.schema(), futures::stream::iter([Ok(batch)]));
        Self::new(Box::pin(batches))
    }

    pub fn of_text(columns: Vec<(&str, Vec<&str>)>) -> Result<Self> {
        let columns = columns
            .into_iter()
            .map(|(name, values)| (name, Arc::new(StringArray::from(values)) as ArrayRef));
        Ok(Self::of_batch(RecordBatch::try_from_iter(columns)?))
    }

    /// Between one and `most` rows, or `None` at the end.
    pub async fn take(&mut self, most: u64) -> Result<Option<RecordBatch>> {
        while self.unsent.is_none() && most > 0 {
            let Some(batches) = &mut self.batches else {
                break;
            };
            if self.position > 0 {
                // Lets a cancel request be seen, however readily the rows come.
                tokio::task::yield_now().await;
            }
            match batches.try_next().await? {
                Some(batch) => self.unsent = Some(batch).filter(|batch| batch.num_rows() > 0),
                None => self.batches = None,
            }
        }
        let Some(batch) = self.unsent.take_if(|_| most > 0) else {
            return Ok(None);
        };
        let count = (batch.num_rows() as u64).min(most) as usize;
        self.position += count as u64;
        if count == batch.num_rows() {
            return Ok(Some(batch));
        }
        self.unsent = Some(batch.slice(count, batch.num_rows() - count));
        Ok(Some(batch.slice(0, count)))
    }

    /// Returns how many rows there were to skip.
    pub async fn skip(&mut self, most: u64) -> Result<u64> {
        let start = self.position;
        while self.take(most - (self.position - start)).await?.is_some() {}
        Ok(self.position - start)
    }

    /// Sends a message for each of at most `most` rows, and returns their number. The query
    /// waits while the client does not read.
    pub async fn send(
        &mut self,
        most: u64,
        (formats, zone): (&Formats, Tz),
        out: &mut Outbox,
        mut message: impl FnMut(&mut Outbox, &[Encoder], usize),
    ) -> Result<u64> {
        let start = self.position;
        while let Some(batch) = self.take(most - (self.position - start)).await? {
            let encoders = (self.columns.iter().zip(batch.columns()).enumerate())
                .map(|(index, (column, values))| {
                    Encoder::new(values, &column.ty, formats.is_binary(index), zone)
                })
                .collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                message(out, &encoders, row);
                if out.is_full() {
                    out.flush().await?;
                }
            }
        }
        Ok(self.position - start)
    }
}

/// A count and each value after its length: the body of a data row, and of a binary COPY's row.
#[inline]
pub fn put_row(body: &mut Vec<u8>, encoders: &[Encoder], row: usize) {
    body.put_u16(encoders.len() as u16);
    for encoder in encoders {
        encoder.put_sized(row, body);
    }
}

pub fn data_row(out: &mut Outbox, encoders: &[Encoder], row: usize) {
    out.message(b'D', |body| put_row(body, encoders, row));
}

pub fn describe_rows(columns: Option<&[Column]>, formats: &Formats, out: &mut Outbox) {
    let Some(columns) = columns else {
        return out.signal(b'n');
    };
    out.message(b'T', |body| {
        body.put_u16(columns.len() as u16);
        for (index, column) in columns.iter().enumerate() {
            put_text(body, &column.name);
            // No table, and no column of one.
            body.put_bytes(0, 6);
            body.put_u32(column.ty.oid());
            body.put_i16(crate::types::length(&column.ty));
            body.put_i32(column.modifier);
            body.put_u16(formats.is_binary(index).into());
        }
    });
}
