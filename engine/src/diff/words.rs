//! The answer of `tine diff`, for people.

use std::io::Write;

use itertools::Itertools;

use super::{Diff, MOST_PATHS};
use crate::Result;
use crate::output::{RowFormat, printable, write_rows};

pub const RANKED: &str = include_str!("ranked.sql");

const LENGTHS: &str = "
    SELECT format_duration(a::bigint), format_duration(b::bigint), round(100 * (b - a) / nullif(a, 0), 1)
    FROM (SELECT avg(end_ts - start_ts) FILTER (WHERE feed IN (:a))::double precision AS a,
                 avg(end_ts - start_ts) FILTER (WHERE feed IN (:b))::double precision AS b FROM feeds)";

const COUNTS: &str = "
    SELECT count(*) FILTER (WHERE verdict = 'slower') AS slower, count(*) FILTER (WHERE verdict = 'faster') AS faster,
           count(*) FILTER (WHERE verdict = 'appeared') AS appeared, count(*) FILTER (WHERE verdict = 'vanished') AS vanished,
           count(*) AS paths, count(*) FILTER (WHERE verdict = 'unknown') AS unknown,
           round(100 * max(general_growth) FILTER (WHERE verdict = 'general'), 1) AS general
    FROM differences";

/// The time counts from the start of the first run of a side that makes a call there.
const PARTING: &str = "
    SELECT parting, format_duration(coalesce(
             parting_ts_b - (SELECT start_ts FROM feeds WHERE feed = :b0),
             parting_ts_a - (SELECT start_ts FROM feeds WHERE feed = :a0)))
    FROM differences WHERE parting IS NOT NULL";

fn signed(percent: &str) -> String {
    let percent = if percent == "-0" { "0" } else { percent };
    format!(
        "{}{percent}%",
        if percent.starts_with('-') { "" } else { "+" }
    )
}

impl Diff {
    pub(super) fn name_of(&self, side: usize) -> String {
        match &self.sides[side][..] {
            [first, _, _, ..] => format!("{first} and {} more", self.sides[side].len() - 1),
            few => few.join(" and "),
        }
    }

    /// A few sentences.
    pub(super) async fn summary(&mut self) -> Result<Vec<String>> {
        let [a, b, percent] = self.first_row(LENGTHS).await?;
        let (name_a, name_b) = (self.name_of(0), self.name_of(1));
        // A profile may have no times.
        let mut lines = match &*percent {
            "" => vec![format!("a: {name_a}."), format!("b: {name_b}.")],
            percent => vec![
                format!("a: {name_a}, {a} a run."),
                format!("b: {name_b}, {b} a run ({}).", signed(percent)),
            ],
        };
        let [counts @ .., paths, unknown, general] = self.first_row::<7>(COUNTS).await?;
        let counts = counts
            .iter()
            .zip(["slower", "faster", "appeared", "vanished"]);
        let counts = counts.filter(|(count, _)| *count != "0");
        let counts = counts
            .map(|(count, what)| format!("{count} {what}"))
            .join(", ");
        let paths = match paths.parse() {
            Ok(1) => "1 path".to_owned(),
            Ok(MOST_PATHS..) => format!("the first {MOST_PATHS} paths"),
            _ => format!("{paths} paths"),
        };
        lines.push(match &*counts {
            "" if unknown != "0" => format!("Of {paths}, none surely changed."),
            "" if general.is_empty() => format!("No change beyond the noise in {paths}."),
            "" => format!("Of {paths}, none stands out."),
            counts => format!("Of {paths}: {counts}."),
        });
        if !general.is_empty() {
            lines.push(format!(
                "Nearly all paths changed by about {}, as they would on another or a busier machine.",
                signed(&general)
            ));
        }
        if unknown != "0" {
            lines.push(format!(
                "{unknown} may have changed; three runs a side or more would tell."
            ));
        }
        let [parting, time] = self.first_row(PARTING).await?;
        if !parting.is_empty() {
            lines.push(format!("The runs first part after {time}: {parting}."));
        }
        Ok(lines)
    }

    pub async fn write(&mut self, out: &mut (dyn Write + Send)) -> Result<()> {
        for line in self.summary().await? {
            writeln!(out, "{}", printable(&line))?;
        }
        let mut table = Vec::new();
        if write_rows(&RowFormat::Table, self.query(RANKED).await?, &mut table).await? > 0 {
            out.write_all(&[b"\n", &table[..]].concat())?;
        }
        Ok(out.flush()?)
    }
}
