//! When a schedule next runs.

use chrono::DateTime;
use chrono_tz::Tz;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use tine_schema::format_duration;
use tine_store::{Claim, Schedule, Snapshot, Trigger};
use uuid::Uuid;

use super::SECOND;
use crate::{Error, ErrorKind, Result};

/// Each run costs two commits.
const SHORTEST_PERIOD: i64 = SECOND / 10;

fn cron(pattern: &str, zone: &str) -> Result<(Cron, Tz)> {
    // As in Vixie cron, "30 2,14 * * *" names times of day, each of which comes once a day.
    let parser = CronParser::builder()
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let cron = parser.parse(pattern).map_err(|error| {
        Error::new(
            ErrorKind::InvalidText,
            format!("'{pattern}' is no cron pattern: {error}"),
        )
        .with_help("write minute, hour, day, month and weekday, as in '0 6 * * MON-FRI'")
    })?;
    let zones = chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name());
    let zone = zone
        .parse()
        .map_err(|_| Error::unknown(ErrorKind::InvalidTime, "time zone", zone, zones))?;
    Ok((cron, zone))
}

pub(super) fn check(trigger: &Trigger) -> Result<()> {
    match trigger {
        Trigger::Every(..SHORTEST_PERIOD) => {
            let message = format!(
                "a schedule cannot run more often than every {}",
                format_duration(SHORTEST_PERIOD.into())
            );
            Err(Error::new(ErrorKind::OutOfRange, message)
                .with_help("give the period a unit, as in '10s'"))
        }
        Trigger::Cron { pattern, zone } => {
            cron(pattern, zone)?;
            let never = || {
                Error::new(
                    ErrorKind::InvalidTime,
                    format!("the time '{pattern}' never comes"),
                )
            };
            following(trigger, 0, 0).map(drop).ok_or_else(never)
        }
        _ => Ok(()),
    }
}

/// The first time after `now`. A period keeps in step with `last`, so that it does not drift.
fn following(trigger: &Trigger, last: i64, now: i64) -> Option<i64> {
    match trigger {
        Trigger::Every(period) => ((now - last) / period + 1)
            .checked_mul(*period)?
            .checked_add(last),
        Trigger::Cron { pattern, zone } => {
            let (cron, zone) = cron(pattern, zone).ok()?;
            let now = DateTime::from_timestamp(now.div_euclid(SECOND), 0)?.with_timezone(&zone);
            cron.find_next_occurrence(&now, false)
                .ok()?
                .timestamp_nanos_opt()
        }
        Trigger::Ingest => None,
    }
}

/// The schedule as it should be at `now`, with a claim by `holder` if a run should start.
/// `None` if it should stay as it is.
pub(super) fn advance(
    schedule: &Schedule,
    snapshot: &Snapshot,
    now: i64,
    holder: Uuid,
    expires: i64,
) -> Option<Schedule> {
    let mut progress = schedule.progress.clone();
    let claim = |due, feed| Claim {
        holder,
        expires,
        attempt: 1,
        due,
        feed,
    };
    progress.claim = match (progress.claim.take(), progress.next) {
        (Some(held), _) if held.expires > now => return None,
        (Some(lost), _) => Some(Claim {
            attempt: lost.attempt + 1,
            ..claim(lost.due, lost.feed)
        }),
        _ if !progress.requests.is_empty() => Some(claim(now, progress.requests.remove(0))),
        _ if schedule.paused => return None,
        _ if schedule.trigger == Trigger::Ingest => {
            // A run that makes a feed would otherwise call for another run.
            let new = snapshot
                .feeds
                .values()
                .filter(|feed| feed.arrival > progress.seen && feed.format != "query");
            let feed = new.min_by_key(|feed| feed.arrival)?;
            progress.seen = feed.arrival;
            Some(claim(now, Some(feed.name.clone())))
        }
        (_, Some(next)) if next > now => return None,
        (_, Some(next)) => {
            progress.next = following(&schedule.trigger, next, now);
            Some(claim(next, None))
        }
        (_, None) => {
            progress.next = Some(following(&schedule.trigger, now, now)?);
            None
        }
    };
    Some(Schedule {
        progress,
        ..schedule.clone()
    })
}

/// As it is written in `CREATE SCHEDULE`.
pub(super) fn describe(trigger: &Trigger) -> String {
    match trigger {
        Trigger::Every(period) => format!("EVERY '{}'", format_duration((*period).into())),
        Trigger::Cron { pattern, zone } => format!("CRON '{pattern}' TIME ZONE '{zone}'"),
        Trigger::Ingest => "ON INGEST".into(),
    }
}
