//! Pairing, nesting and self time against a model that tries every pair and every moment.

use proptest::prelude::*;
use tine_schema::Table;

use super::{Feed, Fields, cramped, seeded, try_load};
use crate::Options;
use crate::builder::Budget;

#[derive(Clone, Debug)]
struct Mark {
    phase: char,
    /// The thread, or for an async phase the id.
    scope: u8,
    name: &'static str,
    ts: i64,
    dur: i64,
}

#[derive(Debug)]
struct Span {
    /// The index of the record that begins it.
    record: usize,
    scope: (bool, u8),
    ts: i64,
    end: i64,
    is_unfinished: bool,
}

/// The range is tiny so that ties, touching ends, crossings and empty intervals are common.
fn marks() -> impl Strategy<Value = Vec<Mark>> {
    let phase = prop::sample::select(&['X', 'X', 'B', 'E', 'b', 'e'][..]);
    let name = prop::sample::select(&["", "a", "b"][..]);
    let mark = (phase, 0..3_u8, name, -4..14_i64, 0..9_i64);
    prop::collection::vec(
        mark.prop_map(|(phase, scope, name, ts, dur)| Mark {
            phase,
            scope,
            name,
            ts,
            dur,
        }),
        1..70,
    )
}

/// Some arguments look like records, so that chunks are cut in the wrong places.
fn json(marks: &[Mark]) -> String {
    let decoys = [
        r#"0"#,
        r#""},{\"ph\":\"X\"},{""#,
        r#"[{"ph":"X","ts":1,"dur":1},{"ph":"B","name":"z","ts":99}]"#,
    ];
    let records = marks.iter().enumerate().map(|(index, Mark { phase, scope, name, ts, dur })| {
        let key = if "Ee".contains(*phase) { "end" } else { "record" };
        let (decoy, ts) = (decoys[index % 3], *ts as f64 / 1000.0);
        format!(r#"{{"ph":"{phase}","name":"{name}","tid":{scope},"id":{scope},"ts":{ts},"dur":0.00{dur},"args":{{"{key}":{index},"decoy":{decoy}}}}}"#)
    });
    format!(
        r#"{{"traceEvents":[{}]}}"#,
        records.collect::<Vec<_>>().join(",\n")
    )
}

fn pair(marks: &[Mark]) -> Vec<Span> {
    let reach = |mark: &Mark| mark.ts + if mark.phase == 'X' { mark.dur } else { 0 };
    let last_moment = marks.iter().map(reach).max().unwrap();
    let mut in_time_order: Vec<_> = marks.iter().enumerate().collect();
    in_time_order.sort_by_key(|(_, mark)| mark.ts);
    let mut spans: Vec<Span> = Vec::new();
    for (record, mark) in in_time_order {
        let scope = (mark.phase.is_lowercase(), mark.scope);
        if "Ee".contains(mark.phase) {
            let is_named =
                |span: &Span| mark.name.is_empty() || mark.name == marks[span.record].name;
            if let Some(span) = spans
                .iter_mut()
                .rfind(|span| span.is_unfinished && span.scope == scope && is_named(span))
            {
                (span.end, span.is_unfinished) = (mark.ts, false);
            }
        } else {
            let is_unfinished = mark.phase != 'X';
            let end = if is_unfinished {
                last_moment
            } else {
                reach(mark)
            };
            spans.push(Span {
                record,
                scope,
                ts: mark.ts,
                end,
                is_unfinished,
            });
        }
    }
    spans.sort_by_key(|span| (span.ts, -span.end, span.record));
    spans
}

/// For each interval: record, ts, dur, unfinished, parent's record, depth and self time.
fn expected(marks: &[Mark]) -> Vec<String> {
    let spans = pair(marks);
    let parent = |index: usize| {
        let inner = &spans[index];
        spans[..index].iter().rposition(|outer| {
            outer.scope == inner.scope && inner.ts < outer.end && inner.end <= outer.end
        })
    };
    let describe = |(index, span): (usize, &Span)| {
        let depth = std::iter::successors(parent(index), |&above| parent(above)).count();
        let children: Vec<_> = (0..spans.len())
            .filter(|&other| parent(other) == Some(index))
            .map(|child| spans[child].ts..spans[child].end)
            .collect();
        let self_dur = (span.ts..span.end)
            .filter(|ts| !children.iter().any(|child| child.contains(ts)))
            .count();
        let above = parent(index).map(|above| spans[above].record as u64);
        let Span {
            record,
            ts,
            end,
            is_unfinished,
            ..
        } = span;
        format!(
            "{record} {ts} {} {is_unfinished} {above:?} {depth} {self_dur}",
            end - ts
        )
    };
    spans.iter().enumerate().map(describe).collect()
}

fn found(feed: &Feed) -> Vec<String> {
    let rows = feed.rows(Table::Intervals);
    let record = |row: &Fields| {
        serde_json::from_str::<serde_json::Value>(&row["args"]).unwrap()["record"]
            .as_u64()
            .unwrap()
    };
    let lines = feed.select(Table::Intervals, "ts dur unfinished");
    let describe = |(row, line): (&Fields, String)| {
        let above = rows
            .iter()
            .find(|other| other["id"] == row["parent_id"])
            .map(record);
        format!(
            "{} {line} {above:?} {} {}",
            record(row),
            row["depth"],
            row["self_dur"]
        )
    };
    rows.iter().zip(lines).map(describe).collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn intervals_are_those_of_the_model(marks in marks(), budget in cramped(), lanes in 0..4_u32) {
        let feed = try_load(json(&marks).as_bytes(), Budget { lanes, ..budget }, &Options::default()).unwrap();
        let (mut found, mut expected) = (found(&feed), expected(&marks));
        found.sort();
        expected.sort();
        prop_assert_eq!(found, expected);
        prop_assert!(feed.description.feedlets.len() <= 3 + lanes as usize + 1);
    }
}
