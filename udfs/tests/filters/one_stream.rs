use itertools::Itertools;
use proptest::prelude::*;

use crate::harness::*;

fn float(number: i64) -> Option<f64> {
    Some(number as f64)
}

/// The unpaused share of the window that ends at `end`.
fn share(pauses: &[Row], end: i64, width: i64) -> f64 {
    (end - width..end)
        .filter(|&time| !covers(pauses, time))
        .count() as f64
        / width as f64
}

/// Without keys there is always one group; with them, one for each key that has a pause.
fn pause_groups(conditions: &Conditions, a: &[Row]) -> Vec<(Option<i64>, Vec<Row>)> {
    if !conditions.keyed {
        return vec![(None, a.to_vec())];
    }
    let mut groups = conditions.groups(a);
    groups.retain(|(_, pauses)| ALL_TIME.into_iter().any(|time| covers(pauses, time)));
    groups
}

proptest! {
    #![proptest_config(cases(32))]

    #[test]
    fn union_and_gaps_are_what_is_and_is_not_covered(a in rows(), c in conditions()) {
        let (mut union, mut gaps) = (Vec::new(), Vec::new());
        for (key, rows) in c.groups(&a) {
            let covered = stretches(ALL_TIME, |time| covers(&rows, time));
            let hull = covered.first().map_or(0, |first| first.0)..covered.last().map_or(0, |last| last.0);
            let row = |(ts, dur)| vec![key, Some(ts), Some(dur)];
            gaps.extend(stretches(hull, |time| !covers(&rows, time)).into_iter().map(row));
            union.extend(covered.into_iter().map(row));
        }
        let session = c.session(&a, &[]);
        let found = |filter| session.integers(&format!("SELECT {}, ts, dur FROM {filter}(a{})", c.key(), c.by()));
        prop_assert_eq!(found("interval_union"), sorted(union));
        prop_assert_eq!(found("interval_gaps"), sorted(gaps));
    }

    #[test]
    fn concurrency_has_a_row_for_each_change(a in rows(), c in conditions()) {
        let mut expected = Vec::new();
        for (key, rows) in c.groups(&a) {
            let open = |time| rows.iter().filter(|row| covers(&[**row], time)).count() as i64;
            let changes = ALL_TIME.filter(|&time| open(time) != open(time - 1));
            expected.extend(changes.map(|time| vec![key, Some(time), Some(open(time))]));
        }
        let sql = format!("SELECT {}, ts, value FROM concurrency(a{})", c.key(), c.by());
        prop_assert_eq!(c.session(&a, &[]).integers(&sql), sorted(expected));
    }

    #[test]
    fn to_intervals_gives_each_sample_that_holds_its_span(a in rows(), c in conditions()) {
        let mut expected = Vec::new();
        for (_, rows) in c.groups(&a) {
            let last = in_force(&rows, i64::MAX).and_then(|row| row.ts).unwrap_or(i64::MIN);
            let holders = ALL_TIME.filter(|&time| time <= last).filter_map(|time| in_force(&rows, time));
            let spans = holders.map(|row| (row.id, row.ts)).dedup_with_count();
            expected.extend(spans.map(|(dur, (id, ts))| vec![Some(id), ts, Some(dur as i64 - i64::from(ts == Some(last)))]));
        }
        let sql = format!("SELECT id, ts, dur FROM to_intervals(a{})", c.by());
        prop_assert_eq!(c.session(&a, &[]).integers(&sql), sorted(expected));
    }

    #[test]
    fn resample_summarises_each_step(a in rows(), c in conditions(), step in 1..12_i64) {
        let mut expected = Vec::new();
        for (key, rows) in c.groups(&a) {
            let Some(last) = in_force(&rows, i64::MAX).and_then(|row| row.ts) else { continue };
            let held = (ALL_TIME.start..=last).filter_map(|time| Some((time, in_force(&rows, time)?.value?)));
            for (cell, held) in held.into_group_map_by(|(time, _)| time.div_euclid(step)) {
                let (min, max) = held.iter().map(|h| h.1).minmax().into_option().unwrap();
                let lasting = held.iter().filter(|h| h.0 < last).map(|h| h.1).collect_vec();
                let mean = if lasting.is_empty() { max } else { lasting.iter().sum::<f64>() / lasting.len() as f64 };
                expected.push(vec![key.and_then(float), float(cell * step), Some(mean), Some(min), Some(max)]);
            }
        }
        let sql = format!("SELECT {}, ts, value, min, max FROM resample(a, {step}{})", c.key(), c.by());
        assert_close(c.session(&a, &[]).floats(&sql), expected, 1e-12);
    }

    #[test]
    fn utilization_is_straight_between_its_rows(
        a in rows(), c in conditions(), width in 1..20_i64, step in 1..5_usize, start in -25..0_i64, end in -5..40_i64,
    ) {
        let session = c.session(&a, &[]);
        let query = |step: &str| {
            let call = format!("utilization(a, {width}, {step}, {start}, {end}{})", c.by());
            session.floats(&format!("SELECT {}, ts, value FROM {call}", c.key()))
        };
        let curve = |step| {
            pause_groups(&c, &a).into_iter().flat_map(move |(key, pauses)| {
                let ends = (start + width..=end).step_by(step);
                ends.map(move |t| vec![key.and_then(float), float(t), Some(share(&pauses, t, width))])
            })
        };
        assert_close(query(&step.to_string()), curve(step).collect(), 1e-12);
        let corners = query("NULL");
        let mut interpolated = corners.clone();
        for (from, to) in corners.iter().tuple_windows().filter(|(from, to)| from[0] == to[0]) {
            let [t0, v0, t1, v1] = [from[1], from[2], to[1], to[2]].map(Option::unwrap);
            let between = (t0 as i64 + 1..t1 as i64).map(|t| t as f64);
            interpolated.extend(between.map(|t| vec![from[0], Some(t), Some(v0 + (v1 - v0) * (t - t0) / (t1 - t0))]));
        }
        assert_close(interpolated, curve(1).collect(), 1e-12);
    }

    #[test]
    fn mmu_finds_the_earliest_worst_window(a in rows(), c in conditions(), start in -25..0_i64, end in -5..40_i64) {
        let widths = [7, 1, 30, 3, 12];
        let mut expected = Vec::new();
        for ((key, pauses), width) in pause_groups(&c, &a).iter().cartesian_product(widths) {
            let windows = (start..=end - width).map(|ts| (share(pauses, ts + width, width), ts));
            let worst = windows.min_by(|a, b| a.0.total_cmp(&b.0));
            expected.push(vec![key.and_then(float), float(width), worst.map(|w| w.0), worst.and_then(|w| float(w.1))]);
        }
        let sql = format!("SELECT {}, width, value, ts FROM mmu(a, ARRAY{widths:?}, {start}, {end}{})", c.key(), c.by());
        assert_close(c.session(&a, &[]).floats(&sql), expected, 0.0);
    }

    #[test]
    fn periods_sets_each_run_against_the_period_it_serves(a in rows(), c in conditions(), tenths in 10..90_i64) {
        let mut expected = Vec::new();
        for (_, rows) in c.groups(&a) {
            let runs = rows.iter().filter_map(|row| Some((row.id, row.span()?))).collect_vec();
            let Some(&(_, (origin, _))) = runs.first() else { continue };
            let release = |period: i64| origin + (period * tenths + 5).div_euclid(10);
            let mut served = -1;
            for (id, (ts, end)) in runs {
                let current = (0..).find(|&period| release(period + 1) > ts).unwrap();
                let nearest = [served, served + 1].into_iter().min_by_key(|&p| (release(p) - ts).abs()).unwrap();
                let period = if current > served { current } else { nearest };
                let (overrun, missed) = ((end - release(period + 1)).max(0), (served + 1..period).count() as i64);
                expected.push([id, ts - release(period), overrun, missed].map(Some).to_vec());
                served = period;
            }
        }
        let sql = format!("SELECT id, lateness, overrun, missed FROM periods(a, '{}ns'{})", tenths as f64 / 10.0, c.by());
        prop_assert_eq!(c.session(&a, &[]).integers(&sql), sorted(expected));
    }
}
