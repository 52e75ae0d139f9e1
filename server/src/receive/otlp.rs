//! OpenTelemetry's protocol over HTTP, as protobuf or JSON. A request is stored whole or not at all.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Deserialize;
use tine_engine::Error;
use tine_engine::live::{Delivery, Origin};
use tine_ingest::Options;
use tine_ingest::live::{Following, Gathered, Update, follow};

use super::{Receiver, Refusal, check_encoding, text, turn};

const DEFAULT_FEED: &str = "otlp";
/// Of a body as it is sent, and of its records once they are unpacked.
const BODY_BYTES: usize = 32 << 20;
const RECORD_BYTES: usize = 64 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
pub(super) struct Parameters {
    feed: Option<String>,
}

pub(super) async fn receive(
    State(receiver): State<Arc<Receiver>>,
    Query(parameters): Query<Parameters>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let feed = parameters.feed.as_deref().or(text(&headers, "tine-feed"));
    let stored = store(&receiver, feed.unwrap_or(DEFAULT_FEED), &headers, body).await;
    let is_json = text(&headers, "content-type").is_some_and(|it| it.contains("json"));
    let kind = if is_json {
        "application/json"
    } else {
        "application/x-protobuf"
    };
    let kind = [(header::CONTENT_TYPE, kind)];
    match (stored, is_json) {
        (Ok(()), _) => (kind, if is_json { "{}" } else { "" }).into_response(),
        (Err(why), true) => {
            why.with_body((kind, serde_json::json!({"message": why.1}).to_string()))
        }
        (Err(why), false) => why.with_body((kind, status_message(&why.1))),
    }
}

/// A `google.rpc.Status` with only its field 2, whose length takes two bytes here.
fn status_message(message: &str) -> Vec<u8> {
    let text = &message.as_bytes()[..message.floor_char_boundary((1 << 14) - 1)];
    [
        &[2 << 3 | 2, text.len() as u8 | 0x80, (text.len() >> 7) as u8],
        text,
    ]
    .concat()
}

async fn store(
    receiver: &Receiver,
    feed: &str,
    headers: &HeaderMap,
    body: Body,
) -> Result<(), Refusal> {
    check_encoding(headers)?;
    let _turn = turn(&receiver.requests).await?;
    let body = match tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, BODY_BYTES)).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => {
            let why =
                format!("the body is cut short, or over {BODY_BYTES} bytes; send smaller batches");
            return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
        Err(_) => {
            return Err(Refusal(
                StatusCode::REQUEST_TIMEOUT,
                "the body took too long".into(),
            ));
        }
    };
    let options = Options {
        format: "otlp".parse().ok(),
        ..receiver.engine.receiving_options()
    };
    // An exporter that hears no answer sends the same bytes again.
    let read = move || Ok::<_, Error>((Origin::key(&body), read(body, &options)?));
    let (key, updates) = tokio::task::spawn_blocking(read)
        .await
        .map_err(Error::from)??;
    if updates.iter().all(|update| update.parcel.records() == 0) {
        return Ok(());
    }
    let (line, origin) = (receiver.engine.line(feed, "OTLP")?, Origin::Request(key));
    line.send(Delivery { updates, origin })
        .await
        .map_err(Error::from)?;
    Ok(line.flush().await.map_err(Error::from)?)
}

fn read(body: Bytes, options: &Options) -> tine_ingest::Result<Vec<Update>> {
    let (gathered, body) = (Gathered::up_to(RECORD_BYTES), Box::new(Cursor::new(body)));
    follow(body, options, &Following::default(), gathered.sender())?;
    let updates = gathered.take();
    let mut anomalies = updates.iter().flat_map(|update| update.parcel.anomalies());
    match anomalies.find(|anomaly| anomaly.is_damage()) {
        Some(damage) => Err(tine_ingest::Error::invalid(
            format!(
                "byte {}: the request is not OTLP ({})",
                damage.position.unwrap_or(0),
                damage.kind
            ),
            "send OTLP's protobuf or JSON here, and other traces to /v1/feeds/NAME",
        )),
        None => Ok(updates),
    }
}
