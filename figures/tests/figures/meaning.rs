//! Figures say what is true of their rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, DictionaryArray, TimestampMillisecondArray};
use arrow::datatypes::Int32Type;
use tine_figures::{Format, Scene};

use crate::svg::{self, assert_labels};
use crate::table::{Table, floats, ints, texts};

#[test]
fn percentiles_are_right_to_the_digits_shown() {
    let table = Table::new([("dur", ints((1..=2000).map(|n| n * 1003)))]);
    let expected = [
        "p50 = 1 ms",
        "p99 = 1.99 ms",
        "p99.9 = 2 ms",
        "max = 2.01 ms",
    ];
    assert_labels(&table.draw("histogram", "").unwrap(), &expected);

    let close_together = Table::new([("value", ints(1_000_001..=1_000_050))]);
    let expected = ["p50 = 1.000025M", "max = 1.00005M"];
    assert_labels(&close_together.draw("histogram", "").unwrap(), &expected);
}

#[test]
fn nanoseconds_stay_apart_at_the_epoch() {
    let draw = |origin: i64| {
        let table = Table::new([
            ("ts", ints([0, 3, 10].map(|ts| origin + ts))),
            ("value", ints([1, 3, 2])),
        ]);
        table.draw("timeseries", "").unwrap()
    };
    let paths = |scene| {
        let source = svg::source(&scene);
        source
            .lines()
            .filter(|line| line.starts_with("<path"))
            .collect::<String>()
    };
    let epoch = 1_790_000_000_000_000_001;
    assert_labels(
        &draw(epoch),
        &["10 ns", "time since 2026-09-21 14:13:20.000000001 UTC"],
    );
    assert_eq!(paths(draw(epoch)), paths(draw(0)));
}

#[test]
fn columns_of_other_names_and_types_do_the_obvious() {
    let times: ArrayRef = Arc::new(TimestampMillisecondArray::from(vec![
        1_790_000_000_000,
        1_790_000_002_000,
    ]));
    let sums = Decimal128Array::from(vec![1_500_000, 500_000])
        .with_precision_and_scale(38, 0)
        .unwrap();
    let states: DictionaryArray<Int32Type> = ["running", "blocked"].into_iter().collect();
    let table = Table::new([
        ("at", times),
        ("sum(s.dur)", Arc::new(sums)),
        ("state", Arc::new(states)),
    ]);
    assert_labels(
        &table.draw("pie", "").unwrap(),
        &["running", "1.5 ms", "75.0%", "2 ms"],
    );
    assert_labels(
        &table.draw("timeseries", "").unwrap(),
        &["2 s", "time since 2026-09-21 14:13:20 UTC"],
    );
}

#[test]
fn several_columns_of_numbers_are_several_series() {
    let wide = Table::new([
        ("min", ints([1, 2])),
        ("ts", ints([0, 5])),
        ("max", floats([4.0, 6.0])),
    ]);
    let long = Table::new([
        ("ts", ints([0, 5, 0, 5])),
        ("value", ints([1, 2, 4, 6])),
        ("name", texts(["min", "min", "max", "max"])),
    ]);
    let [wide, long] =
        [wide, long].map(|table| svg::source(&table.draw("timeseries", "").unwrap()));
    assert_eq!(wide, long);
}

#[test]
fn feeds_are_kept_apart() {
    let table = Table::new([
        ("ts", ints([0, 10, 0, 10])),
        ("dur", ints([1, 2, 3, 4])),
        ("name", texts(["gc"; 4])),
        ("feed", texts(["old", "old", "new", "new"])),
    ]);
    for kind in tine_figures::Kind::ALL
        .into_iter()
        .filter(|kind| !crate::threads::OF_THREADS.contains(kind))
        .filter(|kind| !crate::aligned::OF_RUNS.contains(kind))
    {
        assert_labels(
            &table.draw(&kind.to_string(), "").unwrap(),
            &["gc (old)", "gc (new)"],
        );
    }
}

#[test]
fn a_name_keeps_its_colour_in_other_company() {
    let color_of_sweep = |names: &[&str]| {
        let table = Table::new([
            ("value", ints(names.iter().map(|_| 1))),
            ("name", texts(names)),
        ]);
        let source = svg::source(&table.draw("histogram", "").unwrap());
        let lines: Vec<_> = source.lines().collect();
        let swatch = lines[lines
            .iter()
            .position(|line| line.ends_with(">Sweep</text>"))
            .unwrap()
            - 1];
        swatch[swatch.find("fill").unwrap()..].to_owned()
    };
    assert_eq!(
        color_of_sweep(&["Sweep"]),
        color_of_sweep(&["Mark", "Root Scan", "Sweep"])
    );
}

#[test]
fn widths_are_plotted_as_durations() {
    let table = Table::new([
        ("width", ints([1_000_000, 10_000_000, 1_000_000_000])),
        ("value", floats([0.3, 0.7, 0.9])),
        ("ts", ints([7, 7, 7])),
    ]);
    assert_labels(
        &table.draw("timeseries", "log_x;unit=%").unwrap(),
        &["1 ms", "100 ms", "1 s", "70%"],
    );
}

#[test]
fn strips_are_overlaid_only_when_they_do_not_fit() {
    let note = |runs: i64| {
        let starts = (0..runs).map(|n| n * 1_000_000_000 / 22_050);
        let table = Table::new([
            ("ts", ints(starts)),
            ("dur", ints((0..runs).map(|_| 20_000))),
        ]);
        svg::labels(&table.draw("oscilloscope", "").unwrap())
            .pop()
            .unwrap()
    };
    assert_eq!(
        note(400),
        "100 strips of 181 µs, each 4 periods of 45.351 µs (detected)."
    );
    assert!(note(4000).ends_with("15 to a row; darker is busier."));
}

#[test]
fn scenes_stand_side_by_side_in_every_format() {
    let table = Table::new([("dur", ints([1, 2])), ("name", texts(["a", "b"]))]);
    let scenes = ["histogram", "pie"].map(|kind| table.draw(kind, "width=320;height=200").unwrap());
    let scene = Scene::beside(scenes.into());
    assert_eq!(svg::collision(&scene), None);
    let png = scene.render(Format::Png).unwrap();
    assert_eq!(
        png[16..24],
        *[1280_u32.to_be_bytes(), 400_u32.to_be_bytes()].as_flattened()
    );
    let pdf = scene.render(Format::Pdf).unwrap();
    assert!(pdf.starts_with(b"%PDF") && String::from_utf8_lossy(&pdf).contains("FontFile2"));
}

#[test]
fn a_bar_that_dwarfs_the_tail_makes_the_count_logarithmic() {
    let table = Table::new([("dur", ints((0..5000).map(|n| if n == 0 { 900 } else { 1 })))]);
    let has_ten =
        |options| svg::labels(&table.draw("histogram", options).unwrap()).contains(&"10".into());
    assert!(has_ten("") && !has_ten("log_y=false"));
}
