//! How filters are called, which columns they give, and what they refuse.

use datafusion::common::ScalarValue;

use crate::harness::*;

fn session() -> Session {
    Session::with_views(&[
        "feeds(feed, start_ts, end_ts) AS VALUES ('x', 0, 100), ('y', 0, 10)",
        "calls(feed, ts, dur, name, self_dur) AS VALUES ('x', 0, 30, 'f', 1), ('x', 40, 10, 'g', 1)",
        "pauses(feed, ts, dur, name) AS VALUES ('x', 10, 5, 'gc'), ('y', 0, 2, 'gc')",
        "gc AS SELECT * FROM pauses WHERE feed = 'x'",
        "counters(feed, name, ts, value) AS VALUES ('x', 'heap', 0, 1), ('x', 'heap', 20, 3), ('x', 'load', 5, 9)",
        "heap AS SELECT * FROM counters WHERE name = 'heap'",
    ])
}

#[test]
fn results_have_the_documented_columns() {
    let session = session();
    for (call, columns) in [
        ("interval_join(calls, gc)", "ts dur feed name feed_b name_b"),
        (
            "interval_join(interval_join(calls, calls, feed), heap, feed)",
            "ts dur feed name name_b name_b2 value",
        ),
        ("snip(snip(calls, gc), gc)", "feed ts dur name real_ts"),
        ("snip(heap, gc)", "feed name ts value real_ts"),
        ("interval_subtract(calls, gc)", "feed ts dur name"),
        ("interval_union(calls, by => name)", "ts dur name feed"),
        (
            "asof_join(calls, heap, by => feed)",
            "feed ts dur name self_dur name_b ts_b value",
        ),
        ("to_intervals(heap)", "feed name ts dur value"),
        ("resample(heap, 5)", "ts value min max feed name"),
        ("mmu(gc, 5)", "width value ts"),
        (
            "periods(calls, 5)",
            "feed ts dur name self_dur lateness overrun missed",
        ),
    ] {
        let plan = RUNTIME
            .block_on(session.plan(&format!("SELECT * FROM {call}")))
            .unwrap();
        let names: Vec<_> = plan
            .schema()
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect();
        assert_eq!(names.join(" "), columns, "{call}");
        assert!(
            !session.lines(&format!("SELECT * FROM {call}")).is_empty(),
            "{call}"
        );
    }
}

#[test]
fn durations_come_in_every_form() {
    let session = session();
    for width in [
        "20",
        "20.0",
        "'20ns'",
        "'0.02 us'",
        "INTERVAL '20 nanoseconds'",
        "4 * 5",
        "(SELECT max(ts) FROM heap)",
    ] {
        assert_eq!(
            session.lines(&format!("SELECT width, value FROM mmu(gc, {width})")),
            ["20 0.75"],
            "{width}"
        );
    }
    for widths in [
        "ARRAY['5ns', '1s']",
        "'{5, 1s}'",
        "ARRAY[INTERVAL '5 nanoseconds', INTERVAL '1 second']",
    ] {
        assert_eq!(
            session.lines(&format!("SELECT * FROM mmu(gc, {widths})")),
            ["5 0.0 10", "1000000000 NULL NULL"]
        );
    }
    for parameter in [ScalarValue::Int16(Some(30)), ScalarValue::from("30ns")] {
        for sql in [
            "SELECT max(value) FROM resample(heap, step => $1)",
            "SELECT convolve(value, $1) OVER (ORDER BY ts) FROM heap LIMIT 1",
        ] {
            let batches = session.run(sql, vec![parameter.clone()]).unwrap();
            assert_eq!(
                ScalarValue::try_from_array(batches[0].column(0), 0).unwrap(),
                1.0.into()
            );
        }
    }
}

#[test]
fn times_come_in_any_integer_type_and_at_any_size() {
    let session = Session::with_views(&[
        "mixed AS SELECT 1::smallint AS ts, 4::numeric(38, 0) AS dur, 7::int AS k",
        "other AS SELECT 3::numeric(20, 0) AS ts, 9::int AS dur, 7::bigint AS k",
        "far(ts, dur, value) AS VALUES (-9223372036854775807 - 1, 9223372036854775807, 1), (0, 9223372036854775806, 1),
            (9223372036854775807, 0, 2)",
    ]);
    assert_eq!(
        session.lines("SELECT * FROM interval_join(mixed, other, k, 'full') ORDER BY ts"),
        ["1 2 7", "3 2 7", "5 7 7"]
    );
    assert_eq!(
        session.lines("SELECT count(*) FROM interval_join(far, far)"),
        ["3"]
    );
    assert_eq!(
        session.lines("SELECT ts FROM snip(far, far)"),
        ["-9223372036854775806"]
    );
    assert_eq!(
        session.lines("SELECT round(integral(value) OVER (ORDER BY ts)) FROM far")[2],
        "18446744074.0"
    );
    assert_eq!(
        session.lines(
            "SELECT convolve(value, 9223372036854775807, 'triangle') OVER (ORDER BY ts) FROM far"
        ),
        ["1.0"; 3]
    );
    assert!(
        session
            .error("SELECT * FROM to_intervals(far)")
            .contains("overflows a bigint")
    );
}

#[test]
fn feeds_and_series_mix_only_on_purpose() {
    let session = session();
    session.lines("CREATE TABLE samples AS SELECT * FROM counters");
    for (sql, expected) in [
        ("SELECT ts FROM interval_union(pauses)", "mixes several feeds, such as 'x' and 'y'\n  help: add feed to by"),
        ("SELECT count(*) FROM interval_join(pauses, (SELECT * FROM gc WHERE ts < 0), by => name)", "several feeds"),
        ("SELECT ts FROM snip(heap, pauses)", "\"cuts\" of snip mixes several feeds"),
        ("SELECT ts FROM asof_join(calls, counters, by => feed)", "several names"),
        ("SELECT integral(dur) OVER (ORDER BY ts) FROM pauses", "add feed to PARTITION BY"),
        ("SELECT derivative(value) OVER (PARTITION BY feed ORDER BY ts) FROM samples", "several names"),
        ("SELECT derivative(v) OVER (ORDER BY t) FROM (SELECT ts AS t, value AS v FROM samples WHERE ts < 9) s", "several names"),
        (
            "SELECT integral(d) OVER (ORDER BY ts)
             FROM (SELECT ts, derivative(value) OVER (PARTITION BY name ORDER BY ts) AS d FROM samples)",
            "several names",
        ),
    ] {
        assert!(session.error(sql).contains(expected), "{sql}: {}", session.error(sql));
    }
    for (sql, rows) in [
        ("interval_union(pauses, by => NULL)", 2),
        (
            "interval_join(calls, (SELECT * FROM pauses WHERE feed = 'y'))",
            1,
        ),
        (
            "interval_union(interval_join(gc, calls, kind => 'full'))",
            2,
        ),
        ("resample(counters, 100, by => name)", 2),
        (
            "(SELECT derivative(value) OVER (PARTITION BY NULL ORDER BY ts) FROM samples)",
            3,
        ),
    ] {
        assert_eq!(
            session.lines(&format!("SELECT * FROM {sql}")).len(),
            rows,
            "{sql}"
        );
    }
}

#[test]
fn bounds_come_from_each_feed_unless_given() {
    let session = session();
    assert_eq!(
        session.lines("SELECT feed, value FROM mmu(pauses, 20, by => feed)"),
        ["x 0.75", "y NULL"]
    );
    assert_eq!(
        session.lines("SELECT value, ts FROM mmu(gc, 20, start_ts => 13)"),
        ["0.9 13"]
    );
}

#[test]
fn mistakes_are_explained() {
    let session = session();
    for (from, expected) in [
        (
            "interval_union(heap)",
            "no column \"dur\"; its columns are feed, name, ts, value",
        ),
        (
            "interval_join(calls, (SELECT ts, dur AS length FROM gc))",
            "\"b\" of interval_join has no column \"dur\"",
        ),
        ("snip(heap, gc, by => cpu)", "no column \"cpu\""),
        ("snip(heap, gc, by => ts + 1)", "takes column names"),
        ("snip(heap)", "needs the argument \"cuts\""),
        ("snip(heap, 3)", "must be a table"),
        ("snip(heap, nowhere)", "not found"),
        ("snip(heap, gc, feed, 1)", "too many arguments"),
        ("snip(heap, gc, cuts => gc)", "twice"),
        (
            "interval_join(calls, gc, knid => 'left')",
            "did you mean kind?",
        ),
        (
            "interval_join(calls, gc, kind => 'outer')",
            "inner, left, full",
        ),
        (
            "interval_join(calls, (SELECT ts, dur, 1 AS name FROM gc), by => name)",
            "cannot match \"name\"",
        ),
        (
            "interval_union((SELECT 5 AS ts, -1 AS dur))",
            "negative duration, -1, at ts 5",
        ),
        (
            "interval_union((SELECT 9223372036854775807 AS ts, 1 AS dur))",
            "overflows a bigint",
        ),
        (
            "interval_union((SELECT 1.5 AS ts, 1 AS dur))",
            "times are whole nanoseconds",
        ),
        ("interval_union(gc, by => dur)", "a column of its result"),
        (
            "to_intervals((SELECT 1 AS ts, 'x' AS value))",
            "not a number",
        ),
        ("resample(heap, 0)", "must be positive"),
        ("resample(heap, '5 parsecs')", "is not a duration"),
        ("resample(heap, NULL)", "cannot be NULL"),
        ("resample(heap, INTERVAL '1 month')", "whose length varies"),
        (
            "mmu((SELECT ts, dur FROM gc), 5)",
            "give start_ts and end_ts",
        ),
        (
            "mmu((SELECT ts, dur, 'z' AS feed FROM gc), 5)",
            "no feed 'z'",
        ),
        (
            "(SELECT derivative(value) OVER () FROM heap)",
            "takes the time from its ORDER BY",
        ),
        (
            "(SELECT derivative(value) OVER (ORDER BY ts DESC) FROM heap)",
            "must be ascending",
        ),
        (
            "(SELECT convolve(value) OVER (ORDER BY ts) FROM heap)",
            "wrong number of arguments",
        ),
        (
            "(SELECT convolve(value, ts) OVER (ORDER BY ts) FROM heap)",
            "same for every row",
        ),
        (
            "(SELECT convolve(value, 5) OVER (ORDER BY ts ROWS 2 PRECEDING) FROM heap)",
            "no ROWS or RANGE",
        ),
        (
            "(SELECT convolve(value, 5, 'gausian') OVER (ORDER BY ts) FROM heap)",
            "did you mean gaussian?",
        ),
        (
            "(SELECT convolve(value, 5, ARRAY[1, -1]) OVER (ORDER BY ts) FROM heap)",
            "add up to 0",
        ),
    ] {
        let error = session.error(&format!("SELECT * FROM {from}"));
        assert!(error.contains(expected), "{from}: {error}");
    }
}

#[test]
fn the_manual_has_an_example_of_every_filter() {
    let page = concat!(
        include_str!("../../../docs/filters.md"),
        include_str!("../../../docs/threads.md"),
        include_str!("../../../docs/compare.md")
    );
    let built_in = tine_udfs::catalog().iter().filter(|f| f.name != "delayed");
    for heading in built_in.map(|filter| format!("## {}\n", filter.name)) {
        let (_, rest) = page.split_once(&heading).expect(&heading);
        let entry = rest.split("\n##").next().unwrap();
        assert!(entry.contains("```\n```text\n"), "{heading} has no example");
    }
}
