//! `tine diff`, through the real program.

use itertools::Itertools;

use crate::support::{Tine, in_checkout};

/// Chrome JSON in which `main` makes 40 steps. `extra_us` is added to `solve` in the last ten, and
/// with any, the 31st step also retries.
fn run(seed: u64, extra_us: u64, line: u32) -> String {
    let (mut events, mut now) = (Vec::new(), 0);
    let mut call = |name: &str, ts: u64, end: u64| {
        let dur = end - ts;
        events.push(format!(
            r#"{{"ph":"X","pid":1,"tid":1,"name":"{name} (app.py:{line})","ts":{ts},"dur":{dur}}}"#
        ));
    };
    for step in 0..40 {
        let start = now;
        let late = if step >= 30 { extra_us } else { 0 };
        let retry = (step == 30 && extra_us > 0).then_some(("<b>retry", 50));
        for (index, (name, dur)) in (0..).zip(
            [("load", 2000), ("solve", 1000 + late)]
                .into_iter()
                .chain(retry),
        ) {
            let noise = (seed * 80 + step * 2 + index)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(17)
                % 21;
            call(name, now, now + dur + noise);
            now += dur + noise;
        }
        now += 4;
        call("step", start, now);
    }
    call("main", 0, now + 5);
    format!("[{}]", events.join(","))
}

fn with_runs() -> Tine {
    let tine = Tine::new();
    for seed in 0..8 {
        tine.write(format!("before/old-{seed}.json"), run(seed, 0, 10));
        tine.write(format!("after/new-{seed}.json"), run(seed + 8, 100, 12));
    }
    tine
}

#[test]
fn the_slower_call_comes_first_with_its_rounds() {
    let tine = with_runs();
    let printed = tine.ok(&["diff", "before", "after", "-o", "diff.html"]);
    let first = printed
        .lines()
        .find(|line| line.starts_with("   1  "))
        .unwrap();
    for part in ["slower", "+10% in step 31-40 of 40", "main > step > solve"] {
        assert!(first.contains(part), "{printed}");
    }
    assert!(
        printed.contains("Of 5 paths: 1 slower, 1 appeared."),
        "{printed}"
    );
    assert!(
        printed.contains(": b calls <b>retry where a goes on to step."),
        "{printed}"
    );
    let page = std::fs::read_to_string(tine.path("diff.html")).unwrap();
    assert!(page.contains("slower, or new") && page.contains("&lt;b&gt;retry"));
    assert!(
        !page.contains("<b>") && !page.contains("could not be made"),
        "{page}"
    );
    assert!(!tine.path("tine-store").exists());
}

#[test]
fn feeds_are_chosen_by_name_wildcard_or_label() {
    let tine = with_runs();
    tine.ok(&["ingest", "before"]);
    tine.ok(&["ingest", "after", "--label", "build=2"]);
    let status = |a, b| {
        tine.run(&["diff", a, b, "--fail-on-regression"])
            .status
            .code()
    };
    assert_eq!(
        [status("old-*", "build=2"), status("new-*", "old-*")],
        [Some(1), Some(0)]
    );
    let halves = tine.ok(&[
        "diff",
        "old-0, old-1, old-2, old-3",
        "old-4, old-5, old-6, old-7",
    ]);
    assert!(
        halves.ends_with("No change beyond the noise in 4 paths.\n"),
        "{halves}"
    );
    tine.write("old-0/notes.txt", "A folder does not hide a feed.");
    tine.write("new-0/notes.txt", "");
    let rows = tine.ok(&["diff", "old-0", "new-0", "--format", "csv", "--limit", "1"]);
    assert!(
        rows.lines()
            .skip(1)
            .exactly_one()
            .unwrap()
            .contains("solve"),
        "{rows}"
    );

    assert!(tine.error(&["diff", "old-0", "nwe-0"]).contains("new-0"));
    assert!(
        tine.error(&["diff", "old-0", "new-0", "--stacks"])
            .contains("has no stacks")
    );
    assert!(
        tine.error(&["diff", "old-1", "after/new-0.json"])
            .contains("is a trace file")
    );
}

#[test]
fn the_recorded_runs_give_the_answer_in_the_manual() {
    let (tine, page) = (Tine::new(), in_checkout("docs/compare.md"));
    let page = std::fs::read_to_string(page).unwrap();
    tine.ingest_named_in(&page);
    let printed = tine.ok(&["diff", "before-*", "after-*"]);
    assert!(
        page.contains(&format!("'after-*'\n{printed}```")),
        "{printed}"
    );
}
