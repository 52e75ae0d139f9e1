//! One small scene of each kind. After a change that is meant, run `cargo insta review`.

use crate::svg;
use crate::table::{Table, floats, ints, texts};

/// The SVG less its font.
fn drawing(table: &Table, kind: &str, options: &str) -> String {
    let source = svg::source(
        &table
            .draw(kind, &format!("width=400;height=240;{options}"))
            .unwrap(),
    );
    let lines: Vec<_> = source
        .lines()
        .filter(|line| !line.starts_with("<style>"))
        .collect();
    lines.join("\n")
}

fn pauses() -> Table {
    Table::new([
        ("ts", ints([0, 1000, 2000, 3100, 4000, 5000])),
        ("dur", ints([300, 320, 300, 750, 310, 300])),
        (
            "name",
            texts(["mark", "mark", "sweep", "mark", "mark", "sweep"]),
        ),
    ])
}

#[test]
fn histogram() {
    insta::assert_snapshot!(drawing(&pauses(), "histogram", "log_y;title=Pauses"));
}

#[test]
fn timeseries() {
    let table = Table::new([
        ("ts", ints([0, 4000, 9000, 0, 9000, 3000, 7000])),
        (
            "dur",
            ints([None, None, None, None, None, Some(2000), None]),
        ),
        (
            "value",
            floats([
                Some(1.0),
                Some(0.7),
                Some(1.0),
                Some(2e6),
                Some(8e6),
                None,
                None,
            ]),
        ),
        (
            "name",
            texts(["free", "free", "free", "heap", "heap", "cycle", "alarm"]),
        ),
        (
            "axis",
            texts(["left", "left", "left", "right", "right", "", ""]),
        ),
    ]);
    insta::assert_snapshot!(drawing(
        &table,
        "timeseries",
        "unit=%;right_unit=B;reference=0.8"
    ));
}

#[test]
fn oscilloscope() {
    insta::assert_snapshot!(drawing(
        &pauses(),
        "oscilloscope",
        "period=1us;periods_per_strip=2"
    ));
}

#[test]
fn pie() {
    insta::assert_snapshot!(drawing(&pauses(), "pie", ""));
}

#[test]
fn heatmap() {
    insta::assert_snapshot!(drawing(&pauses(), "heatmap", ""));
}
