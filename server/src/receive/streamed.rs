//! A trace in the body of a POST, whose rows join a live feed as they arrive.

use std::io::{self, Read};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, BodyDataStream};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use bytes::{Buf, Bytes};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tine_engine::Error;
use tine_engine::live::Origin;
use tine_ingest::live::{Early, Following, follow};
use tine_ingest::{Options, TableOptions};
use tokio::runtime::Handle;

use super::{Receiver, Refusal, check_encoding, text, turn};

/// A sender that is silent for this long is taken to have gone.
const SILENCE: Duration = Duration::from_hours(1);

/// As the flags of `tine ingest`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Parameters {
    format: Option<String>,
    time_column: Option<String>,
    time_unit: Option<String>,
    time_format: Option<String>,
    duration_column: Option<String>,
    duration_unit: Option<String>,
    decimal: Option<String>,
}

fn parsed<T: FromStr<Err: ToString>>(text: Option<String>) -> Result<Option<T>, Refusal> {
    let refused = |why: T::Err| Refusal(StatusCode::BAD_REQUEST, why.to_string());
    text.map(|text| text.parse().map_err(refused)).transpose()
}

impl Parameters {
    fn into_options(self, usual: Options) -> Result<Options, Refusal> {
        let table = TableOptions {
            time_column: self.time_column,
            time_unit: parsed(self.time_unit)?,
            time_format: self.time_format,
            duration_column: self.duration_column,
            duration_unit: parsed(self.duration_unit)?,
            decimal: parsed(self.decimal)?,
            delimiter: None,
        };
        Ok(Options {
            format: parsed(self.format)?,
            table,
            ..usual
        })
    }
}

/// Reads a body from a thread. While nothing reads it, its sender is held back.
struct Upload {
    runtime: Handle,
    chunks: BodyDataStream,
    held: Bytes,
}

impl Read for Upload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.held.is_empty() {
            let next = async { tokio::time::timeout(SILENCE, self.chunks.next()).await };
            match self.runtime.block_on(next)? {
                Some(chunk) => self.held = chunk.map_err(io::Error::other)?,
                None => return Ok(0),
            }
        }
        (&mut self.held).reader().read(buffer)
    }
}

pub(super) async fn receive(
    State(receiver): State<Arc<Receiver>>,
    Path(feed): Path<String>,
    Query(parameters): Query<Parameters>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    check_encoding(&headers)?;
    let engine = &receiver.engine;
    let options = parameters.into_options(engine.receiving_options())?;
    let turn = turn(&receiver.streams).await?;
    let key = text(&headers, "idempotency-key").map(|key| Origin::key(key.as_bytes()));
    let how = Following {
        early: match headers.contains_key(header::CONTENT_LENGTH) {
            true => Early::Wait,
            false => Early::Settle,
        },
        resume_at: match key {
            Some(key) => engine.received_of(&feed, key).await?,
            None => 0,
        },
        salt: key.unwrap_or_else(rand::random),
        ..Following::default()
    };
    let (line, repeated) = (engine.line(&feed, "HTTP")?, how.resume_at);
    let send = line.sender(key.map_or(Origin::Anonymous, Origin::Request));
    let upload = Box::new(Upload {
        runtime: Handle::current(),
        chunks: body.into_data_stream(),
        held: Bytes::new(),
    });
    let read = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        follow(upload, &options, &how, send)
    });
    let read = read.await.map_err(Error::from)?;
    line.flush().await.map_err(Error::from)?;
    let bytes = read.map_err(Error::from)?.bytes;
    Ok(Json(
        json!({"feed": feed, "bytes": bytes, "repeated": repeated.min(bytes)}),
    ))
}

pub(super) async fn close(
    State(receiver): State<Arc<Receiver>>,
    Path(feed): Path<String>,
) -> Result<Json<Value>, Refusal> {
    let answer = Json(json!({"feed": feed, "live": false}));
    // It goes on if the client gives up, rather than leave the feed half closed.
    let closing = tokio::spawn(async move { receiver.engine.close_feed(&feed).await });
    closing.await.map_err(Error::from)??;
    Ok(answer)
}
