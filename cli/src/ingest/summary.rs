//! What the user is told of a feed that was stored.

use std::time::Instant;

use indicatif::HumanCount;
use itertools::Itertools;
use tine_engine::Ingested;
use tine_engine::output::printable;
use tine_schema::format_duration;

use crate::words::{self, counted};

pub fn summary(ingested: &Ingested, started: Instant) -> String {
    let feed = &ingested.feed;
    let name = printable(&feed.name);
    if ingested.already_there {
        return format!("Feed \"{name}\" already has this content.");
    }
    let took = format_duration(started.elapsed().as_nanos() as i128);
    let mut lines = vec![format!(
        "Stored feed \"{name}\" ({}) in {took}",
        feed.format
    )];
    if let Some((start, end)) = feed.shifted_span() {
        let rows = words::rows(&feed.rows);
        let feedlets = counted(ingested.feedlets as u64, "feedlets");
        let span = format_duration(i128::from(end) - i128::from(start));
        lines.push(format!("rows:      {rows} on {feedlets}"));
        lines.push(format!("time span: {span}, ts {start} to {end}"));
    } else {
        lines.push("rows:      none".into());
    }
    let property = |key| ingested.properties.get(key)?.as_str().map(printable);
    if let Some((column, format)) = property("time_column").zip(property("time_format")) {
        lines.push(format!("times:     column \"{column}\", read as {format}"));
    }
    let anomalies = ingested.anomalies.iter().map(|anomaly| {
        let (count, explanation) = (HumanCount(anomaly.count), printable(&anomaly.explanation));
        format!("{count} {}: {explanation}", anomaly.kind)
    });
    let anomalies = anomalies
        .pad_using(1, |_| "none".into())
        .join("\n             ");
    lines.push(format!("anomalies: {anomalies}"));
    lines.join("\n  ")
}
