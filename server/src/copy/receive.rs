//! `COPY … FROM STDIN`: all of the rows are added, or none.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use arrow::datatypes::SchemaRef;
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::channel::mpsc::{self, Sender};
use futures::{SinkExt, StreamExt};
use tine_engine::{Copy, CopyTarget};

use super::records::{Record, Records, malformed};
use super::{Format, Layout, announce};
use crate::backend::Backend;
use crate::error::{Error, Result, code};
use crate::types::{self, Column};
use crate::wire::{Inbox, MOST_MESSAGE_BYTES};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

pub struct CopyIn {
    table: String,
    schema: SchemaRef,
    columns: Vec<Column>,
    layout: Layout,
    zone: Tz,
}

impl CopyIn {
    pub fn new(copy: &Copy, schema: SchemaRef, zone: Tz) -> Result<Self> {
        let (CopyTarget::FromStdin { table }, Some(layout)) = (&copy.target, Layout::of(copy)?)
        else {
            return Err(Error::unsupported(
                "COPY FROM STDIN reads only the formats text, csv and binary",
            ));
        };
        Ok(Self {
            table: table.clone(),
            columns: Column::all_of(&schema),
            schema,
            layout,
            zone,
        })
    }

    pub async fn receive(self, inbox: &mut Inbox, backend: &mut Backend) -> Result<()> {
        announce(
            b'G',
            self.layout.format == Format::Binary,
            self.columns.len(),
            &mut backend.out,
        );
        backend.out.flush().await?;
        let (mut sender, batches) = mpsc::channel(0);
        // Only the `None` that follows the last batch ends the rows well.
        let batches = batches
            .map(Ok)
            .chain(futures::stream::once(async {
                Err(exec_datafusion_err!("COPY was cut short"))
            }))
            .take_while(|batch| std::future::ready(!matches!(batch, Ok(None))))
            .filter_map(|batch| std::future::ready(batch.transpose()));
        let rows = RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches);
        let inserting = async { Ok(backend.session.insert(&self.table, Box::pin(rows)).await?) };
        let ((), count) = futures::try_join!(self.read(inbox, &mut sender), inserting)?;
        backend.out.command_complete(&format!("COPY {count}"));
        Ok(())
    }

    async fn read(
        &self,
        inbox: &mut Inbox,
        sender: &mut Sender<Option<RecordBatch>>,
    ) -> Result<()> {
        let mut records = Records::new(self.layout.clone());
        let mut values = vec![Vec::new(); self.columns.len()];
        let (mut line, mut bytes, mut is_last) = (0, 0, false);
        while !is_last {
            match inbox.next(MOST_MESSAGE_BYTES).await? {
                (b'd', body) => records.push(&body.0)?,
                (b'c', _) => is_last = true,
                (b'f', mut body) => {
                    return Err(Error::new(
                        code::CANCELLED,
                        format!("COPY from stdin failed: {}", body.text()?),
                    ));
                }
                (b'H' | b'S', _) => {}
                (tag, _) => {
                    return Err(Error::protocol(format!(
                        "unexpected message type {tag} during COPY from stdin"
                    ))
                    .fatal());
                }
            }
            while let Some(record) = records.next(is_last).transpose() {
                line += 1;
                let added = record.and_then(|record| match self.layout.header && line == 1 {
                    true => Ok(0),
                    false => self.add(record, &mut values),
                });
                bytes += added.map_err(|error| {
                    error.about(format_args!("COPY {}, line {line}", self.table))
                })?;
                if line % BATCH_ROWS == 0 || bytes > BATCH_BYTES {
                    bytes = 0;
                    // If no one is listening, the insert has failed and will say why.
                    let _ = sender.send(Some(self.batch(&mut values)?)).await;
                }
            }
        }
        let _ = sender.send(Some(self.batch(&mut values)?)).await;
        let _ = sender.send(None).await;
        Ok(())
    }

    /// Returns about how many bytes the record takes.
    fn add(&self, record: Record, values: &mut [Vec<ScalarValue>]) -> Result<usize> {
        if let Some(missing) = self.columns.get(record.len()) {
            return Err(malformed(format!(
                "missing data for column \"{}\"",
                missing.name
            )));
        } else if record.len() > self.columns.len() {
            return Err(malformed("extra data after last expected column"));
        }
        let bytes = record
            .iter()
            .flatten()
            .map(|field| field.len() + size_of::<ScalarValue>())
            .sum();
        let binary = self.layout.format == Format::Binary;
        for (index, (field, column)) in record.into_iter().zip(&self.columns).enumerate() {
            let wanted = self.schema.field(index).data_type();
            let value = types::decode(field, &column.ty, binary, self.zone).and_then(|value| {
                Ok(match value {
                    // Text is cast a batch at a time.
                    ScalarValue::Utf8(_) => value,
                    _ if value.data_type() == *wanted => value,
                    _ => value.cast_to(wanted)?,
                })
            });
            values[index]
                .push(value.map_err(|error| error.about(format_args!("column {}", column.name)))?);
        }
        Ok(bytes)
    }

    fn batch(&self, values: &mut [Vec<ScalarValue>]) -> Result<RecordBatch> {
        if values.iter().all(Vec::is_empty) {
            return Ok(RecordBatch::new_empty(Arc::clone(&self.schema)));
        }
        let columns = values
            .iter_mut()
            .zip(self.schema.fields())
            .map(|(values, field)| {
                types::cast(
                    &ScalarValue::iter_to_array(values.drain(..))?,
                    field.data_type(),
                )
            });
        Ok(RecordBatch::try_new(
            Arc::clone(&self.schema),
            columns.collect::<Result<_>>()?,
        )?)
    }
}
