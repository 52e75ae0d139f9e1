//! Stores a file that is dropped on the page. The answer is a line of JSON for each step.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Query;
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tine_engine::{Engine, IngestRequest, Landing};
use tine_ingest::{Options, Progress, Source, without_extensions};
use tokio::io::BufWriter;
use tokio::sync::watch;
use tokio_util::io::StreamReader;

use super::failure::Failure;
use super::{Result, Shared};

#[derive(Deserialize)]
pub(super) struct Upload {
    file: String,
    /// By default, the file's name less its extensions.
    feed: Option<String>,
}

pub(super) async fn receive(
    explorer: Shared,
    Query(upload): Query<Upload>,
    body: Body,
) -> Result<Body> {
    // A browser reads no answer until it has sent everything, and some formats must be sought in.
    let copy = tempfile::NamedTempFile::new()?;
    let mut arriving = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
    let file = tokio::fs::File::from_std(copy.reopen()?);
    let size =
        tokio::io::copy_buf(&mut arriving, &mut BufWriter::with_capacity(1 << 20, file)).await?;
    let (report, reports) = watch::channel(json!({ "share": 0 }));
    let engine = Arc::clone(&explorer.engine);
    tokio::spawn(async move {
        let stored = store(&engine, upload, (copy.path(), size), report.clone()).await;
        report
            .send_replace(stored.unwrap_or_else(|failure| json!({ "failure": failure.to_json() })));
    });
    let lines = futures::stream::unfold(reports, async |mut reports| {
        reports.changed().await.ok()?;
        let line = format!("{}\n", *reports.borrow_and_update());
        Some((Ok::<_, Infallible>(line), reports))
    });
    Ok(Body::from_stream(lines))
}

async fn store(
    engine: &Engine,
    upload: Upload,
    (path, size): (&std::path::Path, u64),
    report: watch::Sender<Value>,
) -> std::result::Result<Value, Failure> {
    let feed = upload
        .feed
        .unwrap_or_else(|| without_extensions(&upload.file).to_owned());
    let request = IngestRequest {
        source: Source::File(path.to_owned()),
        landing: Landing {
            feed,
            source: upload.file,
            ..Landing::default()
        },
        options: Options {
            from_network: true,
            ..Options::default()
        },
    };
    let progress = move |progress| {
        let share = match progress {
            Progress::Read { bytes } => 0.7 * bytes as f64 / size.max(1) as f64,
            Progress::Stored { rows, of } => 0.7 + 0.3 * rows as f64 / of.max(1) as f64,
        };
        // In whole percents, so that there are few lines.
        let step = json!({ "share": (share * 100.0).floor() / 100.0 });
        report.send_if_modified(|last| std::mem::replace(last, step.clone()) != step);
    };
    let stored = engine.ingest(request, progress).await?;
    let oddities: u64 = stored.anomalies.iter().map(|anomaly| anomaly.count).sum();
    Ok(json!({ "feed": stored.feed.name, "oddities": oddities }))
}
