//! `COPY … TO STDOUT`. Each function returns the command tag.

use std::io::Write;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::timezone::Tz;
use bytes::BufMut;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use parking_lot::Mutex;
use tine_engine::output::{RowFormat, write_rows};
use tine_engine::{Copy, RowStream};

use super::{Format, Layout, SIGNATURE, announce};
use crate::cursor::{Cursor, put_row};
use crate::error::Result;
use crate::types::{Encoder, Formats};
use crate::wire::Outbox;

pub async fn send_rows(copy: &Copy, rows: RowStream, zone: Tz, out: &mut Outbox) -> Result<String> {
    let count = match Layout::of(copy)? {
        Some(layout) => send_postgres(&layout, Cursor::new(rows), zone, out).await?,
        None => send_encoded(&RowFormat::for_copy(copy)?, rows, out).await?,
    };
    out.signal(b'c');
    Ok(format!("COPY {count}"))
}

/// A figure.
pub async fn send_file(bytes: &[u8], out: &mut Outbox) -> Result<String> {
    announce(b'H', str::from_utf8(bytes).is_err(), 1, out);
    send_bytes(bytes, out).await?;
    out.signal(b'c');
    Ok("COPY 1".into())
}

async fn send_bytes(bytes: &[u8], out: &mut Outbox) -> Result<()> {
    // Text is cut between lines, as clients decode each message alone.
    let mut rest = bytes;
    while !rest.is_empty() {
        let least = rest.len().min(64 << 10);
        let line_end = rest[least..]
            .iter()
            .take(16 << 20)
            .position(|&byte| byte == b'\n');
        let (chunk, after) =
            rest.split_at(line_end.map_or(rest.len().min(16 << 20), |at| least + at + 1));
        out.message(b'd', |body| body.extend_from_slice(chunk));
        out.flush().await?;
        rest = after;
    }
    Ok(())
}

/// Drivers expect a message for each row, with the binary header inside the first.
async fn send_postgres(
    layout: &Layout,
    mut cursor: Cursor,
    zone: Tz,
    out: &mut Outbox,
) -> Result<u64> {
    let binary = layout.format == Format::Binary;
    announce(b'H', binary, cursor.columns.len(), out);
    let style = (&Formats::all(binary), zone);
    if binary {
        let mut header = [SIGNATURE, &[0; 8]].concat();
        let count = cursor
            .send(u64::MAX, style, out, |out, encoders, row| {
                out.message(b'd', |body| {
                    if !header.is_empty() {
                        body.append(&mut header);
                    }
                    put_row(body, encoders, row);
                });
            })
            .await?;
        header.put_i16(-1);
        out.message(b'd', |body| body.append(&mut header));
        return Ok(count);
    }
    if layout.header {
        out.message(b'd', |line| {
            for (index, column) in cursor.columns.iter().enumerate() {
                line.extend((index > 0).then_some(layout.delimiter));
                layout.put_field(false, line, |line| line.extend(column.name.bytes()));
            }
            line.push(b'\n');
        });
    }
    let is_forced = |name: &String| layout.force_quote.iter().any(|it| it == name || it == "*");
    let forced: Vec<_> = cursor
        .columns
        .iter()
        .map(|column| is_forced(&column.name))
        .collect();
    let send_line = |out: &mut Outbox, encoders: &[Encoder], row| {
        out.message(b'd', |line| {
            for (index, encoder) in encoders.iter().enumerate() {
                line.extend((index > 0).then_some(layout.delimiter));
                match encoder.is_null(row) {
                    true => line.extend_from_slice(layout.null.as_bytes()),
                    false => layout.put_field(forced[index], line, |line| encoder.put(row, line)),
                }
            }
            line.push(b'\n');
        });
    };
    cursor.send(u64::MAX, style, out, send_line).await
}

impl Layout {
    /// Quotes or escapes what `put` writes, where it must.
    fn put_field(&self, forced: bool, line: &mut Vec<u8>, put: impl FnOnce(&mut Vec<u8>)) {
        let start = line.len();
        put(line);
        let is_csv = self.format == Format::Csv;
        let mark = if is_csv { self.quote } else { b'\\' };
        let is_special = |&byte: &u8| {
            byte == self.delimiter
                || byte == mark
                || matches!(byte, b'\n' | b'\r')
                || !is_csv && (8..=12).contains(&byte)
        };
        let text = &line[start..];
        let is_mistakable = is_csv && (text == self.null.as_bytes() || text == b"\\.");
        if !(forced || is_mistakable || text.iter().any(is_special)) {
            return;
        }
        let text = line.split_off(start);
        line.extend(is_csv.then_some(self.quote));
        for byte in text {
            match byte {
                _ if is_csv && (byte == self.quote || byte == self.escape) => {
                    line.extend([self.escape, byte])
                }
                8..=13 if !is_csv => line.extend([b'\\', b"btnvfr"[usize::from(byte - 8)]]),
                _ if !is_csv && is_special(&byte) => line.extend([b'\\', byte]),
                _ => line.push(byte),
            }
        }
        line.extend(is_csv.then_some(self.quote));
    }
}

#[derive(Clone, Default)]
struct Written(Arc<Mutex<Vec<u8>>>);

impl Write for Written {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// JSON, Parquet or Arrow. Their writers cannot wait, so the rows pause after each batch while
/// what was written is sent.
async fn send_encoded(format: &RowFormat, rows: RowStream, out: &mut Outbox) -> Result<u64> {
    announce(
        b'H',
        matches!(format, RowFormat::Parquet | RowFormat::Arrow),
        1,
        out,
    );
    let schema = rows.schema();
    let paced = rows.then(|batch| async {
        tokio::task::yield_now().await;
        batch
    });
    let written = Written::default();
    let mut writer = written.clone();
    let mut writing = pin!(write_rows(
        format,
        Box::pin(RecordBatchStreamAdapter::new(schema, paced)),
        &mut writer
    ));
    loop {
        let count = std::future::poll_fn(|context| match writing.as_mut().poll(context) {
            Poll::Pending if written.0.lock().is_empty() => Poll::Pending,
            Poll::Pending => Poll::Ready(None),
            Poll::Ready(count) => Poll::Ready(Some(count)),
        });
        let count = count.await.transpose()?;
        let bytes = std::mem::take(&mut *written.0.lock());
        send_bytes(&bytes, out).await?;
        if let Some(count) = count {
            return Ok(count);
        }
    }
}
