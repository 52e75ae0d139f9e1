//! The figures of threads and calls.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, StringBuilder};
use tine_figures::view::View;
use tine_figures::{Kind, Scene};

use crate::svg::{self, assert_labels, page};
use crate::table::{Table, floats, ints, noise, texts};

pub const OF_THREADS: [Kind; 4] = [
    Kind::Timeline,
    Kind::Threadmap,
    Kind::Execution,
    Kind::Flamegraph,
];

/// A row's thread, start, duration, and name or state.
type Row<'a> = (&'a str, i64, i64, &'a str);

fn table_with<'a>(rows: &[Row], more: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Table {
    let columns = [
        ("thread", texts(rows.iter().map(|row| row.0))),
        ("ts", ints(rows.iter().map(|row| row.1))),
        (
            "dur",
            ints(rows.iter().map(|row| (row.2 >= 0).then_some(row.2))),
        ),
        ("name", texts(rows.iter().map(|row| row.3))),
        ("state", texts(rows.iter().map(|row| row.3))),
    ];
    Table::new(columns.into_iter().chain(more))
}

fn draw(rows: &[Row], kind: &str, options: &str) -> Scene {
    let scene = table_with(rows, []).draw(kind, options).unwrap();
    assert_eq!(svg::collision(&scene), None);
    scene
}

fn labels_among(scene: &Scene, wanted: &[&str]) -> Vec<String> {
    let mut labels = svg::labels(scene);
    labels.retain(|label| wanted.contains(&label.as_str()));
    labels
}

const STATES: [Row; 6] = [
    ("worker 10", 0, 25, "user"),
    ("worker 10", 25, 75, "lock"),
    ("worker 2", 0, 50, "io"),
    ("worker 2", 50, 50, "system"),
    ("main", 0, 90, "sleep"),
    ("main", 90, 10, "semaphore"),
];

#[test]
fn a_thread_map_filters_and_sorts() {
    for (options, expected) in [
        ("", &["main", "worker 2", "worker 10"][..]),
        ("sort=blocked", &["worker 10", "main", "worker 2"]),
        ("sort=user", &["worker 10", "main", "worker 2"]),
        ("sort=running", &["worker 2", "worker 10", "main"]),
        ("threads=W*0,ma?n", &["main", "worker 10"]),
        ("only_running", &["worker 2", "worker 10"]),
        ("only_running;start_ts=30", &["worker 2"]),
    ] {
        let scene = draw(&STATES, "threadmap", options);
        assert_eq!(
            labels_among(&scene, &["main", "worker 2", "worker 10"]),
            expected,
            "{options}"
        );
    }
}

#[test]
fn a_thread_map_gives_shares_of_groups_or_of_states() {
    let short = draw(&STATES, "threadmap", "");
    assert_labels(
        &short,
        &["waiting", "blocked", "sleeping", "0.0%", "50.0%", "25.0%"],
    );
    assert!(page(&short).contains("worker 10\nrunning 25%, 25 ns\nblocked 75%, 75 ns"));
    let full = draw(&STATES, "threadmap", "coloring=full;summary=lock;end_ts=50");
    assert_labels(&full, &["user", "io", "lock", "sleep", "50.0%"]);
}

#[test]
fn one_short_block_among_a_million_nanoseconds_shows() {
    let rows = [
        ("t", 0, 500_000, "running"),
        ("t", 500_000, 1, "lock"),
        ("t", 500_001, 499_999, "running"),
    ];
    let source = svg::source(&draw(&rows, "threadmap", ""));
    let red = source
        .lines()
        .rfind(|line| line.contains("#b2182b"))
        .unwrap();
    assert_eq!(
        red.matches('M').count(),
        2,
        "once in time and once in the summary"
    );
}

/// Forty rounds of `read` and `Item.<init>`, where each `read` makes five calls of `byte`.
fn rounds() -> Vec<Row<'static>> {
    let mut rows = vec![("main", 0, 4000, "Shop.run")];
    for ts in (0..4000).step_by(100) {
        rows.extend([
            ("main", ts, 60, "File.read"),
            ("main", ts + 60, 30 + ts % 7, "Item.<init>"),
        ]);
        rows.extend((0..5).map(|byte| ("main", ts + 10 * byte, 8, "File.byte")));
    }
    rows
}

#[test]
fn loops_fold_into_boxes_that_show_the_first_round() {
    let folded = draw(&rounds(), "execution", "");
    assert_labels(
        &folded,
        &[
            "40 × File.read, Item.<init>",
            "5 × File.byte",
            "Shop",
            "File",
            "Item",
        ],
    );
    assert_eq!(labels_among(&folded, &["File.read", "File.byte"]).len(), 2);
    assert!(svg::source(&folded).contains(r##"fill="#d7301f">Item.&lt;init&gt;<"##));
    let unfolded = draw(&rounds(), "execution", "fold=false");
    assert!(!svg::source(&unfolded).contains('×'));
    assert!(labels_among(&unfolded, &["File.read"]).len() > 10);
}

#[test]
fn no_loop_runs_from_one_box_into_the_next() {
    let starts = [0, 10, 20, 50, 60, 70, 80];
    let rows = starts.map(|ts| ("t", ts, 9, "a"));
    let scene = draw(&[&rows[..], &[("t", 30, 9, "b")]].concat(), "execution", "");
    let boxes = svg::labels(&scene)
        .into_iter()
        .filter(|label| label.contains('×'));
    assert_eq!(boxes.collect::<Vec<_>>(), ["3 × a", "4 × a"]);
}

#[test]
fn zooming_out_drops_labels_and_then_lines() {
    let drawn = [100, 600, 2000].map(|count| {
        let calls =
            (0..count).flat_map(|n| [("t", 10 * n, 9, "outer"), ("t", 10 * n + 1, 5, "inner")]);
        let source = svg::source(&draw(&calls.collect::<Vec<_>>(), "execution", "fold=false"));
        (
            source.matches(">outer<").count() > 1,
            source.contains(r#"stroke-opacity="0.55""#),
        )
    });
    assert_eq!(drawn, [(true, true), (false, true), (false, false)]);
}

#[test]
fn collections_get_a_column_and_their_objects_an_outline() {
    let rows = [
        ("t", 0, 40, "use"),
        ("t", 40, 40, "keep"),
        ("t", 80, 20, "MajorGC"),
        ("t", 90, -1, "collected"),
    ];
    let more = [
        ("class", texts(["Cart"; 4])),
        ("object", texts(["1", "2", "", "1"])),
        ("slice", texts(["early", "late", "", ""])),
    ];
    let table = table_with(&rows, more);
    let scene = table.draw("execution", "outlines;color_by=class").unwrap();
    assert_eq!(
        labels_among(&scene, &["GC", "Cart", "MajorGC", "early"]),
        ["Cart", "GC"]
    );
    let page = page(&scene);
    assert!(
        page.contains("collected\n1 object Cart")
            && page.contains("keep\nthread t\nclass Cart\nobject 2")
    );
    let hollow = page
        .lines()
        .find(|line| line.contains(r##"fill="#ffffff""##))
        .unwrap();
    assert_eq!(hollow.matches('M').count(), 1);
    assert_labels(&table.draw("execution", "").unwrap(), &["early", "late"]);
}

#[test]
fn a_timeline_has_an_arrow_for_each_flow_whose_ends_it_shows() {
    let table = Table::new([
        ("thread", texts(["a", "b", "", ""])),
        ("ts", ints([Some(0), Some(20), None, None])),
        ("dur", ints([Some(10), Some(10), None, None])),
        ("name", texts(["send", "receive", "", ""])),
        ("id", ints([Some(1), Some(2), None, None])),
        ("from_id", ints([None, None, Some(1), Some(1)])),
        ("to_id", ints([None, None, Some(2), Some(9)])),
    ]);
    let scene = table.draw("timeline", "").unwrap();
    assert_labels(
        &scene,
        &["a", "b", "send", "receive", "Arrows show 1 of 2 flows."],
    );
    assert!(svg::source(&scene).contains(r#"stroke-opacity="0.55""#));
}

#[test]
fn stacks_and_calls_give_the_same_flames() {
    let frames = [
        &["main"][..],
        &["a", "main"],
        &["leaf", "a", "main"],
        &["leaf", "main"],
    ];
    let stacks = Table::new([("frames", stacks(frames)), ("dur", ints([30, 30, 20, 20]))]);
    let calls = [
        ("t", 0, 100, "main"),
        ("t", 0, 50, "a"),
        ("t", 10, 20, "leaf"),
        ("t", 60, 20, "leaf"),
    ];
    for (options, leaf) in [("", "leaf\n20 ns, 20%"), ("inverted", "leaf\n40 ns, 40%")] {
        let drawn = page(&draw(&calls, "flamegraph", options));
        assert_eq!(drawn, page(&stacks.draw("flamegraph", options).unwrap()));
        assert!(drawn.contains(leaf));
    }
}

#[test]
fn a_differential_flame_graph_colours_only_what_is_no_noise() {
    let table = Table::new([
        ("path", texts(["main", "main > new", "main > gone"])),
        ("self_dur_a", ints([100, 0, 20])),
        ("self_dur_b", ints([103, 40, 0])),
        ("verdict", texts(["noise", "appeared", "vanished"])),
    ]);
    let scene = table.draw("flamegraph", "").unwrap();
    assert_labels(&scene, &["all: +23 ns", "new", "gone"]);
    let page = page(&scene);
    assert!(page.contains("163 ns, 100%\nits own time: +3 ns, which may be noise"));
    assert!(page.contains("#c21f1f") && page.contains("its own time: −20 ns<"));
}

fn stacks<'a>(stacks: impl IntoIterator<Item = &'a [&'a str]>) -> ArrayRef {
    let mut frames = ListBuilder::new(StringBuilder::new());
    for stack in stacks {
        frames.append_value(stack.iter().map(Some));
    }
    Arc::new(frames.finish())
}

#[test]
fn a_flame_graph_keeps_the_fractions_of_its_weights() {
    let table = Table::new([
        ("frames", stacks([&["a"][..], &["b"], &["b"]])),
        ("value", floats([0.25, 1.75, f64::NAN])),
    ]);
    let page = page(&table.draw("flamegraph", "").unwrap());
    assert!(page.contains("a\n0.25, 12.5%") && page.contains("b\n1.75, 87.5%"));
}

#[test]
fn a_call_keeps_its_time_among_very_many_paths() {
    let names: Vec<_> = (0..70_000).map(|n| n.to_string()).collect();
    let leaves = (0..).zip(&names).map(|(n, name)| ("t", 2 * n, 1, &**name));
    let callers = [("t", 0, 400_000, "main"), ("t", 0, 200_000, "loop")];
    let rows: Vec<_> = callers
        .into_iter()
        .chain(leaves)
        .chain([("t", 150_000, 40_000, "last")])
        .collect();
    let page = page(&draw(&rows, "flamegraph", ""));
    for tip in [
        "main\n400 µs, 100%",
        "loop\n200 µs, 50%",
        "last\n40 µs, 10%",
    ] {
        assert!(page.contains(tip), "{tip}");
    }
}

#[test]
fn args_give_a_call_its_class_and_object() {
    let args = [
        r#"{"n":{"class":"no"},"class":"A\"b","object":7}"#,
        r#"["x","y"]"#,
    ];
    let table = table_with(
        &[("t", 0, 5, "f"), ("t", 5, 5, "g")],
        [("args", texts(args))],
    );
    for kind in ["timeline", "execution"] {
        let scene = table.draw(kind, "color_by=object").unwrap();
        assert_labels(&scene, &["7"]);
        let page = page(&scene);
        assert!(
            page.contains("f\nthread t\nclass A\"b\nobject 7\n")
                && page.contains("g\nthread t\n5 ns")
        );
    }
}

#[test]
fn a_view_sorts_its_threads_as_asked() {
    let rows = [
        ("a", 5, 1, "f"),
        ("b", 7, 1, "f"),
        ("b", 8, 1, "f"),
        ("c", 0, 1, "f"),
    ];
    for kind in ["timeline", "execution"] {
        for (sort, expected) in [("name", "abc"), ("start", "cab"), ("calls", "bac")] {
            let options = format!("sort={sort}");
            let scene = table_with(&rows, []).draw_in(Some(&View::default()), kind, &options);
            assert_eq!(
                labels_among(&scene.unwrap(), &["a", "b", "c"]).concat(),
                expected
            );
        }
    }
}

#[test]
fn a_renamed_thread_keeps_one_row_of_a_view() {
    let view = View::default();
    let shown = ["old", "new", "new"].map(|name| {
        let table = table_with(&[(name, 0, 9, "sleep")], [("feedlet", ints([1]))]);
        labels_among(
            &table.draw_in(Some(&view), "threadmap", "").unwrap(),
            &["old", "new"],
        )
    });
    assert_eq!(shown[2], ["new"]);
}

/// Threads of short rows in a scrambled order, each in a row that is twice as long.
fn busy(rows: i64, threads: i64, stride: i64) -> Table {
    let order = (0..rows).map(|n| n * stride % rows);
    let word = |n| ["running", "lock", "sleep", "io"][(noise(n) * 4.0) as usize];
    let mut table = Table::new([
        ("feedlet", ints(order.clone().map(|n| n / 2 % threads))),
        (
            "ts",
            ints(order.clone().map(|n| n / 2 / threads * 10 + n % 2)),
        ),
        ("dur", ints(order.clone().map(|n| 8 - n % 2 * 4))),
        ("name", texts(order.clone().map(word))),
        ("state", texts(order.map(word))),
    ]);
    table.partitions = 3;
    table
}

#[test]
fn neither_order_nor_more_rows_or_threads_make_a_figure_larger() {
    for kind in OF_THREADS.map(|kind| kind.to_string()) {
        let source = |rows, threads, stride| {
            svg::source(
                &busy(rows, threads, stride)
                    .draw(&kind, "width=320;height=200")
                    .unwrap(),
            )
        };
        let few = source(4000, 4, 1);
        assert!(few == source(4000, 4, 2003), "{kind}");
        for many in [source(40_000, 4, 1), source(40_000, 1000, 1)] {
            assert!(many.len() < few.len() * 3 / 2, "{kind}");
        }
    }
}

#[test]
fn deep_recursion_is_cut_with_a_note() {
    let rows: Vec<_> = (0..100_000)
        .map(|n| ("t", n, 2 * (100_000 - n), "f"))
        .collect();
    assert_labels(&draw(&rows, "execution", ""), &["100,000 × f, recursively"]);
    for (kind, options) in [("execution", "fold=false"), ("timeline", "")] {
        assert_labels(
            &draw(&rows, kind, options),
            &["Not drawn: 99,936 calls more than 64 deep."],
        );
    }
    assert_labels(
        &draw(&rows, "flamegraph", "height=250"),
        &["Paths are cut after 10 frames."],
    );
}

#[test]
fn feeds_are_kept_apart() {
    let table = table_with(
        &[("t", 0, 9, "sleep"); 2],
        [("feed", texts(["old", "new"]))],
    );
    for kind in OF_THREADS {
        let labels = if kind == Kind::Flamegraph {
            ["old", "new"]
        } else {
            ["t (old)", "t (new)"]
        };
        assert_labels(&table.draw(&kind.to_string(), "").unwrap(), &labels);
    }
}

#[test]
fn mistakes_are_named_with_their_remedy() {
    for (kind, options, expected) in [
        ("threadmap", "sort=bloked", "did you mean blocked?"),
        ("threadmap", "coloring=all", "give short or full"),
        (
            "timeline",
            "start_ts=9;end_ts=2",
            "give the earlier time as start_ts",
        ),
        ("execution", "color_by=team", "needs a column named team"),
        ("execution", "sort=lock", "use one of name, start, calls"),
    ] {
        let message = table_with(&STATES, [])
            .draw(kind, options)
            .unwrap_err()
            .to_string();
        assert!(message.contains(expected), "{message}");
    }
}
