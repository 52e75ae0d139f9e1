//! The figures of aligned runs.

use tine_figures::Kind;
use tine_figures::view::{Exact, Subject, View};

use crate::svg::{self, assert_labels, page};
use crate::table::{Table, floats, ints, noise, texts};

pub const OF_RUNS: [Kind; 2] = [Kind::Alignment, Kind::Runs];

/// A sample each millisecond.
fn runs(runs: &[(&str, &[f64])]) -> Table {
    let rows = || {
        let runs = runs.iter();
        runs.flat_map(|(feed, values)| (0..).zip(*values).map(move |(n, value)| (feed, n, *value)))
    };
    Table::new([
        ("feed", texts(rows().map(|row| row.0))),
        ("ts", ints(rows().map(|row| row.1 * 1_000_000))),
        ("value", floats(rows().map(|row| row.2))),
    ])
}

const EARLY: (&str, &[f64]) = ("early", &[0.0, 5.0, 0.0, 0.0]);
const LATE: (&str, &[f64]) = ("late <b>", &[0.0, 0.0, 0.0, 5.0, 5.0, 0.0]);

#[test]
fn a_highlight_in_either_run_marks_its_match() {
    for option in ["highlight=1ms..2ms", "highlight_b=3ms..5ms"] {
        let options = format!("normalize=false;{option}");
        let scene = runs(&[EARLY, LATE]).draw("alignment", &options).unwrap();
        let notes = svg::labels(&scene).join(" ");
        assert!(notes.contains("The path costs 0."), "{notes}");
        assert!(
            notes.contains("1 ms to 2 ms along the top, and 3 ms to 5 ms down"),
            "{notes}"
        );
        assert_eq!(svg::collision(&scene), None);
    }
}

#[test]
fn a_cell_tells_its_samples_and_cost() {
    let scene = runs(&[EARLY, LATE]).draw("alignment", "normalize=false");
    let tip =
        "early: sample 1 at 1 ms, 5\nlate &lt;b&gt;: sample 1 at 1 ms, 0\ncumulative cost 25<";
    assert!(page(&scene.unwrap()).contains(tip));
}

#[test]
fn an_interval_is_found_in_each_run() {
    let table = runs(&[EARLY, LATE, ("middle", &[0.0, 0.0, 5.0, 0.0])]);
    let scene = table.draw("runs", "run=middle;highlight=2ms..3ms").unwrap();
    assert_labels(
        &scene,
        &["2 ms to 3 ms", "1 ms to 2 ms", "3 ms to 5 ms", "late <b>"],
    );
    assert_eq!(svg::collision(&scene), None);
    let error = table.draw("alignment", "").unwrap_err().to_string();
    assert!(
        error.contains("takes two runs, and the rows have 3"),
        "{error}"
    );
}

#[test]
fn a_path_alone_is_drawn() {
    let table = Table::new([("ts_a", ints([0, 0, 10])), ("ts_b", ints([0, 5, 9]))]);
    assert!(page(&table.draw("alignment", "").unwrap()).contains("step 2 of the path"));
}

#[test]
fn a_larger_matrix_gives_no_larger_a_figure() {
    let size = |samples: i64| {
        let wave = |bend: f64| {
            let at = |n| (9.0 * (n as f64 / samples as f64).powf(bend)).sin() + noise(n) / 9.0;
            Vec::from_iter((0..samples).map(at))
        };
        let table = runs(&[("a", &wave(1.0)), ("b", &wave(1.5))]);
        svg::source(&table.draw("alignment", "width=400").unwrap()).len()
    };
    assert!(size(1600) < size(400) * 3 / 2);
}

#[test]
fn a_time_selected_in_any_run_is_found_in_the_others() {
    let view = View {
        selection: vec![Subject::Time {
            run: LATE.0.into(),
            ts: Exact(3_000_000),
            dur: Exact(2_000_000),
        }],
        ..View::default()
    };
    let table = runs(&[EARLY, LATE, ("middle", &[0.0, 0.0, 5.0, 0.0])]);
    let scene = table.draw_in(Some(&view), "runs", "").unwrap();
    assert_labels(&scene, &["1 ms to 2 ms", "3 ms to 5 ms", "2 ms to 3 ms"]);
    let scene = runs(&[EARLY, LATE]).draw_in(Some(&view), "alignment", "");
    let notes = svg::labels(&scene.unwrap()).join(" ");
    assert!(notes.contains("1 ms to 2 ms along the top, and 3 ms to 5 ms down"));
}
