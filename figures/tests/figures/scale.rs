//! Many rows and many names.

use std::sync::atomic::Ordering::Relaxed;

use tine_figures::Kind;

use crate::svg::{self, assert_labels};
use crate::table::{Table, ints, noise, texts};

/// Periodic rows of a few microseconds, one of which takes 9 ms.
fn runs(order: impl Iterator<Item = i64> + Clone, measure: &str, names: i64) -> Table {
    let size = |n| {
        if n == 4321 {
            9_000_000
        } else {
            1000 + (noise(n) * 4000.0) as i64
        }
    };
    Table::new([
        ("ts", ints(order.clone().map(|n| n * 10_000))),
        (measure, ints(order.clone().map(size))),
        (
            "name",
            texts(order.map(|n| format!("a name that is not inlined {}", n % names))),
        ),
    ])
}

#[test]
fn neither_order_nor_partitions_change_a_figure() {
    for measure in ["dur", "value"] {
        let sorted = runs(0..5000, measure, 12);
        let mut shuffled = runs((0..5000).map(|n| n * 2003 % 5000), measure, 12);
        shuffled.partitions = 3;
        for kind in Kind::ALL
            .into_iter()
            .filter(|kind| !crate::threads::OF_THREADS.contains(kind))
            .filter(|kind| !crate::aligned::OF_RUNS.contains(kind))
        {
            let draw = |table: &Table| svg::source(&table.draw(&kind.to_string(), "").unwrap());
            assert!(draw(&sorted) == draw(&shuffled), "{kind} of {measure}");
        }
    }
}

#[test]
fn more_rows_give_no_larger_a_figure_and_hide_no_outlier() {
    let tables = [10_000, 100_000].map(|rows| runs(0..rows, "value", 1));
    for (kind, worst) in [
        ("histogram", "max = 9 ms"),
        ("timeseries", "10 ms"),
        ("heatmap", "8 ms"),
    ] {
        let [few, many] = [0, 1].map(|index| tables[index].draw(kind, "unit=ns").unwrap());
        assert_labels(&many, &[worst]);
        assert!(
            svg::source(&many).len() < svg::source(&few).len() * 11 / 10,
            "{kind}"
        );
    }
    assert_eq!(tables[1].scans.load(Relaxed), 3, "one pass for each figure");
}

#[test]
fn lesser_names_become_other_but_never_the_worst() {
    for (names, other, scans) in [(1000, "other (992)", 1), (5000, "other (4,992)", 2)] {
        let mut table = runs(0..10_000, "dur", names);
        table.partitions = 1;
        let worst = format!("a name that is not inlined {}", 4321 % names);
        let labels = svg::labels(&table.draw("histogram", "width=1000").unwrap());
        assert!(
            labels.contains(&worst) && labels.contains(&other.into()),
            "{labels:?}"
        );
        assert_eq!(table.scans.load(Relaxed), scans);
    }
}

#[test]
fn too_many_names_are_refused() {
    let table = Table::new([("name", texts((0..=250_000).map(|n| n.to_string())))]);
    let table = Table {
        partitions: 1,
        ..table
    };
    let message = table.draw("pie", "").unwrap_err().to_string();
    assert!(message.starts_with("the rows have more than 250000 different names"));
}
