use proptest::prelude::*;

use crate::harness::*;

/// Compares `call` with a model that gets the group's samples and the row.
fn check(
    conditions: &Conditions,
    a: &[Row],
    call: &str,
    tolerance: f64,
    model: impl Fn(&[Row], &Row) -> Option<f64>,
) {
    let partition = if conditions.keyed {
        "PARTITION BY k"
    } else {
        ""
    };
    let sql = format!("SELECT id, {call} OVER ({partition} ORDER BY ts) FROM a");
    let mut expected = Vec::new();
    for (_, rows) in conditions.groups(a) {
        let samples: Vec<_> = rows
            .iter()
            .copied()
            .filter(|r| r.ts.is_some() && r.value.is_some())
            .collect();
        for (position, row) in rows.iter().enumerate() {
            let has_begun = samples
                .first()
                .is_some_and(|first| rows[..=position].iter().any(|r| r.id == first.id));
            let result = has_begun.then(|| model(&samples, row)).flatten();
            expected.push(vec![Some(row.id as f64), result]);
        }
    }
    assert_close(conditions.session(a, &[]).floats(&sql), expected, tolerance);
}

fn value_at(samples: &[Row], time: i64) -> f64 {
    in_force(samples, time).unwrap().value.unwrap()
}

/// The value of the row, or of the sample that it follows.
fn own_value(samples: &[Row], row: &Row) -> Option<f64> {
    samples
        .iter()
        .rfind(|sample| (sample.ts, sample.id) <= (row.ts, row.id))?
        .value
}

/// The mean under `weight`, a function of the time after the row, by the midpoint rule. Every
/// corner of the kernels tested lies on the grid, so this is exact for straight pieces.
fn weighted_mean(samples: &[Row], row: &Row, weight: impl Fn(f64) -> f64) -> Option<f64> {
    const SLICES: i64 = 12;
    let (now, first, last) = (row.ts?, samples[0].ts?, samples.last()?.ts?);
    let (mut area, mut total) = (0.0, 0.0);
    for time in first..last.max(now) {
        let slices = (0..SLICES)
            .map(|slice| weight((time - now) as f64 + (slice as f64 + 0.5) / SLICES as f64));
        let weight: f64 = slices.sum();
        if weight != 0.0 {
            area += weight * value_at(samples, time);
            total += weight;
        }
    }
    if total == 0.0 {
        own_value(samples, row).filter(|_| now == first)
    } else {
        Some(area / total)
    }
}

/// With outliers and NaNs, which must spoil only the windows that hold them.
fn wild_rows() -> impl Strategy<Value = Vec<Row>> {
    rows_with(
        durs(),
        prop_oneof![20 => (0..9).prop_map(f64::from), 1 => Just(1e20), 1 => Just(f64::NAN)],
    )
}

proptest! {
    #![proptest_config(cases(32))]

    #[test]
    fn derivative_is_the_slope_to_the_next_sample_that_holds(a in wild_rows(), conditions in conditions()) {
        check(&conditions, &a, "derivative(value)", 1e-12, |samples, row| {
            let now = row.ts?;
            let next = samples.iter().find(|sample| sample.ts > row.ts)?.ts?;
            let holds = in_force(samples, now)?.id == row.id;
            holds.then_some((value_at(samples, next) - row.value?) / ((next - now) as f64 / 1e9))
        });
    }

    #[test]
    fn integral_adds_up_each_nanosecond(a in wild_rows(), conditions in conditions()) {
        check(&conditions, &a, "1e9 * integral(value)", 1e-12, |samples, row| {
            Some((samples[0].ts?..row.ts?).map(|time| value_at(samples, time)).sum())
        });
    }

    #[test]
    fn weights_apply_to_equal_parts(
        a in wild_rows(), conditions in conditions(), width in 1..30_i64,
        weights in proptest::collection::vec(0..4, 1..5).prop_filter("", |w| w.iter().any(|&w| w > 0)),
    ) {
        let kernel = if weights == [1] { "'box'".to_owned() } else { format!("ARRAY{weights:?}") };
        check(&conditions, &a, &format!("convolve(value, {width}, {kernel})"), 1e-9, |samples, row| {
            weighted_mean(samples, row, |after| {
                let part = (after / width as f64 + 1.0) * weights.len() as f64;
                if part < 0.0 { 0.0 } else { weights.get(part as usize).map_or(0.0, |&w| f64::from(w)) }
            })
        });
    }

    #[test]
    fn triangle_is_centred(a in wild_rows(), conditions in conditions(), width in 1..30_i64) {
        check(&conditions, &a, &format!("convolve(value, {width}, 'triangle')"), 1e-9, |samples, row| {
            weighted_mean(samples, row, |after| (width as f64 / 2.0 - after.abs()).max(0.0))
        });
    }

    #[test]
    fn gaussian_is_within_a_percent(a in wild_rows(), conditions in conditions(), width in 6..40_i64) {
        check(&conditions, &a, &format!("convolve(value, {width}, 'gaussian')"), 0.01, |samples, row| {
            weighted_mean(samples, row, |after| {
                let deviations = after / (width as f64 / 6.0);
                if deviations.abs() < 3.0 { (-deviations * deviations / 2.0).exp() } else { 0.0 }
            })
        });
    }

    #[test]
    fn exponential_restarts_after_a_nan(a in wild_rows(), conditions in conditions(), width in 1..30_i64) {
        let a: Vec<_> = a.into_iter().filter(|row| row.value.is_some()).collect();
        check(&conditions, &a, &format!("convolve(value, {width}, 'exponential')"), 1e-9, |samples, row| {
            let now = row.ts?;
            let spoilt = (samples[0].ts?..now).rfind(|&time| value_at(samples, time).is_nan());
            let since = spoilt.map_or(f64::NEG_INFINITY, |time| (time + 1 - now) as f64);
            if since == 0.0 {
                return Some(f64::NAN);
            }
            weighted_mean(samples, row, |after| if since < after && after < 0.0 { (after / width as f64).exp() } else { 0.0 })
        });
    }

    #[test]
    fn mean_and_sum_count_samples(a in wild_rows(), conditions in conditions(), width in 1..30_i64, mean: bool) {
        let call = format!("convolve(value, {width}, '{}')", if mean { "mean" } else { "sum" });
        check(&conditions, &a, &call, 1e-12, |samples, row| {
            let window = row.ts? - width + 1..=row.ts?;
            let values: Vec<_> = samples.iter().filter(|s| window.contains(&s.ts.unwrap())).flat_map(|s| s.value).collect();
            let divisor = if mean { values.len() as f64 } else { 1.0 };
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / divisor)
        });
    }
}

#[test]
fn integral_undoes_derivative_over_many_batches_at_todays_epoch() {
    let found = Session::with_views(&[]).floats(
        "WITH s AS (SELECT 1790000000000000000 + value * 3 + value % 2 AS ts, value % 1000 AS value
                    FROM generate_series(0, 20000)),
         rate AS (SELECT ts, value AS original, derivative(value) OVER (ORDER BY ts) AS value FROM s),
         back AS (SELECT original, integral(value) OVER (ORDER BY ts) AS value FROM rate)
         SELECT count(value), max(abs(value - original)) FROM back",
    );
    assert_close(found, vec![vec![Some(20001.0), Some(0.0)]], 1e-6);
}

#[test]
fn ties_go_by_order_by_then_seq() {
    let session =
        Session::with_views(&["s(ts, value, seq) AS VALUES (0, 0, 0), (1, 7, 2), (1, 3, 1)"]);
    let first = |order| {
        session
            .lines(&format!(
                "SELECT derivative(value) OVER (ORDER BY {order}) / 1e9 FROM s"
            ))
            .remove(0)
    };
    assert_eq!(first("ts"), "7.0");
    assert_eq!(first("ts, value DESC"), "3.0");
}

#[test]
fn windows_stack_and_stand_beside_built_in_ones() {
    let session = Session::with_views(&["s(ts, value) AS VALUES (2, 4), (0, 0), (1, 2)"]);
    let sql = "SELECT row_number() OVER w, convolve(value, 2, 'sum') OVER w, convolve(value * 2, 2, 'mean') OVER w
               FROM s WINDOW w AS (ORDER BY ts) ORDER BY ts";
    assert_eq!(session.lines(sql), ["1 0.0 0.0", "2 2.0 2.0", "3 6.0 6.0"]);
    assert_eq!(session.explain(sql).matches("sorted here").count(), 1);
}
