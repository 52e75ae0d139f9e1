//! Input that nobody would choose still gives a tidy figure or a message with a remedy.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use tine_figures::{Kind, OPTIONS};
use tine_schema::State;

use crate::aligned::OF_RUNS;
use crate::svg::{self, assert_labels};
use crate::table::{Table, floats, ints, texts};
use crate::threads::OF_THREADS;

const SETTINGS: [&str; 24] = [
    "log_x",
    "log_y",
    "width=320",
    "height=160",
    "unit=%",
    "unit=B/s",
    "reference=0.7",
    "y_min=2",
    "y_max=3",
    "style=points",
    "bins=2",
    "percentiles=1,25,50,75,90,99,99.9,99.99",
    "period=3ns",
    "strips=3",
    "start_ts=10",
    "end_ts=40",
    "sort=start",
    "coloring=full",
    "color_by=name",
    "full_names",
    "same=name",
    "inverted",
    "y_label=A caption that is a good deal longer than any axis of a small figure",
    "title=A title that is so long that it cannot fit on one line of a narrow figure, or on two",
];

fn times() -> impl Strategy<Value = i64> {
    let epoch = 1_790_000_000_000_000_000;
    prop_oneof![
        12 => 0..50_i64,
        3 => 0..1_000_000_000_000_i64,
        1 => select(vec![i64::MIN, -1, epoch, i64::MAX]),
    ]
}

fn values() -> impl Strategy<Value = f64> {
    let odd = [
        f64::NAN,
        f64::INFINITY,
        f64::MIN,
        0.0,
        5e-324,
        1e-200,
        -9e299,
        9e299,
        1e15 + 1.0,
    ];
    prop_oneof![4 => -5.0..100.0, 2 => Just(7.0), 1 => select(odd.to_vec())]
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 400, ..Config::default()
    })]

    #[test]
    fn no_label_collides_and_nothing_panics(
        kind in select(Kind::ALL.to_vec()),
        rows in vec((option::weighted(0.95, times()), option::of(times()), option::weighted(0.8, values()), 0..12_usize), 0..14),
        columns in subsequence(vec!["dur", "value", "name", "panel", "axis"], 1..=4),
        is_table in proptest::bool::weighted(0.2),
        settings in subsequence(SETTINGS.to_vec(), 0..6),
    ) {
        let name = |n: usize| format!("{}{n}", "Wide name ".repeat(n % 4 * n));
        let all = [
            ("ts", ints(rows.iter().map(|row| row.0))),
            ("dur", ints(rows.iter().map(|row| row.1.map(i64::saturating_abs)))),
            ("value", floats(rows.iter().map(|row| row.2))),
            ("name", texts(rows.iter().map(|row| name(row.3)))),
            ("panel", texts(rows.iter().map(|row| name(row.3 % 3)))),
            ("axis", texts(rows.iter().map(|row| ["left", "right"][row.3 % 2]))),
            ("x", texts(rows.iter().map(|row| name(row.3)))),
            ("y", texts(rows.iter().map(|row| name(row.3 / 2)))),
        ];
        let of_threads = [
            ("thread", texts(rows.iter().map(|row| name(row.3 % 4)))),
            ("state", texts(rows.iter().map(|row| State::ALL[row.3].name()))),
        ];
        let all = all.into_iter().chain(of_threads.into_iter().filter(|_| OF_THREADS.contains(&kind)));
        let is_kept = |name| ["ts", "thread", "state"].contains(&name) || columns.contains(&name) || (is_table && name.len() == 1);
        let table = Table::new(all.filter(|column| is_kept(column.0)));
        let applies = |setting: &&str| OPTIONS.iter().any(|option| {
            setting.split('=').next() == Some(option.name) && option.kinds.contains(&kind)
        });
        let settings: Vec<_> = settings.into_iter().filter(applies).collect();
        match table.draw(&kind.to_string(), &settings.join(";")) {
            Err(error) => prop_assert!(error.to_string().contains("\n  help: ")),
            Ok(scene) => {
                let source = svg::source(&scene);
                let mut shapes = source.lines().filter(|line| line.starts_with("<path"));
                prop_assert_eq!(shapes.find(|line| line.contains("NaN") || line.contains("inf")), None);
                prop_assert_eq!(svg::collision(&scene), None);
            }
        }
    }
}

#[test]
fn no_rows_give_a_figure_that_says_so() {
    let table = Table::new([
        ("ts", ints(0..0)),
        ("dur", ints(0..0)),
        ("name", texts([""; 0])),
        ("state", texts([""; 0])),
    ]);
    for kind in Kind::ALL {
        let scene = table.draw(&kind.to_string(), "").unwrap();
        assert!(scene.is_blank());
        assert_labels(&scene, &["No rows to draw"]);
    }
}

#[test]
fn rows_that_are_not_drawn_are_counted() {
    let values = [
        Some(1.0),
        Some(f64::NAN),
        Some(f64::INFINITY),
        Some(0.0),
        None,
    ];
    let table = Table::new([("value", floats(values))]);
    let note = "Not drawn: 2 rows with NaN or infinity; \
                1 row at or below zero on a logarithmic axis; 1 row with NULL.";
    assert_labels(&table.draw("histogram", "log_x").unwrap(), &[note]);
}

#[test]
fn names_stay_text() {
    let names = ["<img src=x>&amp;", "垃圾回收", "a\u{0}\u{202e}\tb"];
    let table = Table::new([
        ("ts", ints([0, 10, 20])),
        ("dur", ints([5, 5, 5])),
        ("name", texts(names)),
        ("thread", texts(names)),
        ("state", texts(["sleep"; 3])),
    ]);
    for kind in Kind::ALL.into_iter().filter(|kind| !OF_RUNS.contains(kind)) {
        let scene = table
            .draw(&kind.to_string(), "title=</title><img>")
            .unwrap();
        let labels = svg::labels(&scene).join("\n");
        for name in [
            "<img src=x>&amp;",
            "垃圾回收",
            "a\u{fffd}\u{fffd} b",
            "</title><img>",
        ] {
            assert!(labels.contains(name), "{kind}: {labels}");
        }
        let page = svg::page(&scene);
        assert!(
            !page.contains("<img") && page.contains(r#"<path class="tip""#),
            "{kind}"
        );
    }
}

#[test]
fn mistakes_are_named_with_their_remedy() {
    let table = Table::new([
        ("ts", ints([1, 2])),
        ("dur", ints([1, -1])),
        ("value", texts(["a", "b"])),
    ]);
    let names = Table::new([
        ("name", texts(["a"])),
        ("n", ints([1])),
        ("total", ints([1])),
    ]);
    for (table, kind, options, expected) in [
        (&table, "histgram", "", "help: did you mean histogram?"),
        (&table, "pie", "titel=x", "help: did you mean title?"),
        (
            &table,
            "pie",
            "width=5",
            "help: give a whole number from 320 to 4000",
        ),
        (
            &table,
            "pie",
            "title",
            "the figure option title needs a value",
        ),
        (
            &table,
            "pie",
            "period=1ms",
            "the pie figure has no option period",
        ),
        (
            &table,
            "histogram",
            "",
            "needs numbers in value, which holds text",
        ),
        (
            &table,
            "oscilloscope",
            "",
            "an interval has the negative dur -1",
        ),
        (
            &names,
            "oscilloscope",
            "",
            "named ts\n  The columns are: name, n, total.",
        ),
        (&names, "pie", "", "as in SELECT n AS value"),
    ] {
        let message = table.draw(kind, options).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
