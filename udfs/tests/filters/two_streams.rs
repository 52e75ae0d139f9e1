use itertools::{Itertools, iproduct};
use proptest::prelude::*;
use proptest::sample::select;

use crate::harness::*;

/// An instant meets the intervals that contain it, and instants at the same time.
fn meet((a, a_end): (i64, i64), (b, b_end): (i64, i64)) -> bool {
    a == b || (a..a_end).contains(&b) || (b..b_end).contains(&a)
}

fn peers(c: &Conditions, row: &Row, others: &[Row]) -> Vec<Row> {
    let peers = others
        .iter()
        .copied()
        .filter(|other| c.key_of(other) == c.key_of(row));
    peers.sorted_by_key(|other| other.ts).collect()
}

/// The parts of `rows` that `others` leave uncovered, as the row, `ts` and `dur`.
fn uncovered(c: &Conditions, rows: &[Row], others: &[Row]) -> Vec<(Row, i64, i64)> {
    let mut parts = Vec::new();
    for row in rows {
        let (Some((ts, end)), others) = (row.span(), peers(c, row, others)) else {
            continue;
        };
        if ts == end
            && !others
                .iter()
                .filter_map(Row::span)
                .any(|other| meet((ts, end), other))
        {
            parts.push((*row, ts, 0));
        }
        parts.extend(
            stretches(ts..end, |time| !covers(&others, time))
                .into_iter()
                .map(|(ts, dur)| (*row, ts, dur)),
        );
    }
    parts
}

proptest! {
    #![proptest_config(cases(48))]

    #[test]
    fn interval_join_finds_what_a_nested_loop_finds(
        a in rows(), b in rows(), c in conditions(), kind in select(vec!["inner", "left", "full"]),
    ) {
        let mut expected = Vec::new();
        for (x, y) in iproduct!(&a, &b).filter(|(x, y)| c.key_of(x) == c.key_of(y)) {
            if let (Some(p), Some(q)) = (x.span(), y.span()) && meet(p, q) {
                let ts = p.0.max(q.0);
                expected.push(vec![c.key_of(x), Some(x.id), Some(y.id), Some(ts), Some(p.1.min(q.1) - ts)]);
            }
        }
        for (row, ts, dur) in uncovered(&c, &a, &b).into_iter().filter(|_| kind != "inner") {
            expected.push(vec![c.key_of(&row), Some(row.id), None, Some(ts), Some(dur)]);
        }
        for (row, ts, dur) in uncovered(&c, &b, &a).into_iter().filter(|_| kind == "full") {
            expected.push(vec![c.key_of(&row), None, Some(row.id), Some(ts), Some(dur)]);
        }
        let sql = format!("SELECT {}, id, id_b, ts, dur FROM interval_join(a, b, kind => '{kind}'{})", c.key(), c.by());
        prop_assert_eq!(c.session(&a, &b).integers(&sql), sorted(expected));
    }

    #[test]
    fn subtract_leaves_the_uncovered_parts(a in rows(), b in rows(), c in conditions()) {
        let expected = uncovered(&c, &a, &b).into_iter().map(|(row, ts, dur)| [row.id, ts, dur].map(Some).to_vec());
        let sql = format!("SELECT id, ts, dur FROM interval_subtract(a, b{})", c.by());
        prop_assert_eq!(c.session(&a, &b).integers(&sql), sorted(expected));
    }

    #[test]
    fn snip_counts_only_uncut_time(a in rows(), b in rows(), c in conditions(), as_samples: bool) {
        let mut expected = Vec::new();
        for row in &a {
            let span = if as_samples { row.ts.map(|ts| (ts, ts)) } else { row.span() };
            let (Some((ts, end)), cuts) = (span, peers(&c, row, &b)) else { continue };
            let snipped = |time| time - (ALL_TIME.start..time).filter(|&t| covers(&cuts, t)).count() as i64;
            if (ts..end.max(ts + 1)).any(|time| !covers(&cuts, time)) {
                expected.push([row.id, ts, snipped(ts), snipped(end) - snipped(ts)].map(Some).to_vec());
            }
        }
        let (stream, dur) = if as_samples { ("(SELECT id, k, ts, value FROM a)", "0") } else { ("a", "dur") };
        let sql = format!("SELECT id, real_ts, ts, {dur} FROM snip({stream}, b{})", c.by());
        prop_assert_eq!(c.session(&a, &b).integers(&sql), sorted(expected));
    }

    #[test]
    fn asof_join_finds_the_sample_in_force(a in rows(), b in rows(), c in conditions()) {
        let expected = a.iter().map(|row| {
            vec![Some(row.id), row.ts.and_then(|ts| Some(in_force(&peers(&c, row, &b), ts)?.id))]
        });
        let sql = format!("SELECT id, id_b FROM asof_join(a, b{})", c.by());
        prop_assert_eq!(c.session(&a, &b).integers(&sql), sorted(expected));
    }

    #[test]
    fn pair_replays_the_events(a in rows(), b in rows(), c in conditions(), fifo: bool) {
        let mut expected = Vec::new();
        for (_, begins) in c.groups(&a) {
            let (ends, mut open) = (peers(&c, &begins[0], &b), Vec::new());
            for time in ALL_TIME {
                let mut starting = begins.iter().filter(|begin| begin.ts == Some(time));
                for end in ends.iter().filter(|end| end.ts == Some(time)) {
                    if open.is_empty() {
                        open.extend(starting.next());
                    }
                    if !open.is_empty() {
                        let begin: &Row = open.remove(if fifo { 0 } else { open.len() - 1 });
                        expected.push(vec![Some(begin.id), Some(end.id), begin.ts.map(|ts| time - ts)]);
                    }
                }
                open.extend(starting);
            }
            expected.extend(open.iter().map(|begin| vec![Some(begin.id), None, None]));
        }
        let kind = if fifo { "fifo" } else { "nested" };
        let sql = format!("SELECT id, id_b, dur FROM pair(a, b, kind => '{kind}'{})", c.by());
        prop_assert_eq!(c.session(&a, &b).integers(&sql), sorted(expected));
    }
}

#[test]
fn pair_orders_simultaneous_events_by_seq() {
    let session = Session::with_views(&[
        "b(ts, seq) AS VALUES (0, 0), (5, 1)",
        "e(ts, seq) AS VALUES (5, 2), (9, 3)",
    ]);
    assert_eq!(
        session.lines("SELECT ts, dur FROM pair(b, e)"),
        ["0 9", "5 0"]
    );
}

#[test]
fn long_intervals_among_many_short_ones_are_all_found() {
    let session = Session::with_views(&[
        "calls AS SELECT value * 10 AS ts, CASE WHEN value % 1000 = 0 THEN 1000000 ELSE 5 END AS dur FROM range(5000)",
        "points AS SELECT value * 7919 % 5000 * 10 + 7 AS ts, 0 AS dur FROM range(5000)",
    ]);
    let sql = "SELECT count(*) FROM interval_join(points, calls, kind => 'left')";
    assert_eq!(
        session.lines(sql),
        [(1..=5).map(|open| open * 1000).sum::<i32>().to_string()]
    );
}
