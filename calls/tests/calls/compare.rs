//! Comparisons of runs: totals against a model, and findings against planted changes.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use tine_calls::{Call, Comparison, Difference, Link, Span, Strictness, Verdict};

use crate::trace::{children, names, scripts, seeded, thread};
use crate::trees::{lineage, linked, stated, tree};

type Run = Vec<Span>;

/// The paths by rank, and where the sides part.
fn compare(sides: [&[Run]; 2]) -> (Vec<(String, Difference)>, Option<String>) {
    let (mut comparison, names) = (Comparison::default(), names());
    loop {
        for (side, runs) in sides.into_iter().enumerate() {
            for run in runs {
                comparison.start_run(side);
                comparison.learn(&names);
                for thread in run.chunk_by(|a, b| a.feedlet == b.feedlet) {
                    comparison.start_thread();
                    for span in thread {
                        let link = if span.feedlet < 0 {
                            Link::Unstated
                        } else {
                            stated(span)
                        };
                        comparison.push_call(span.call, link, None);
                    }
                }
            }
        }
        if !comparison.restart() {
            break;
        }
    }
    let strictness = Strictness {
        confidence: 0.99,
        tolerance: 0.01,
    };
    let differences = comparison.into_differences(&names, strictness);
    let ranked = || differences.ranked(&names);
    let paths = ranked()
        .map(|row| (row.path, row.difference.clone()))
        .collect();
    let parting = ranked().find_map(|row| Some(row.parted?.description.clone()));
    (paths, parting)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, ..seeded() })]

    #[test]
    fn means_are_those_of_each_calls_own_path(a in vec(linked(), 1..3), b in vec(linked(), 1..3)) {
        let (names, mut expected) = (names(), BTreeMap::<String, [[f64; 2]; 2]>::new());
        for (side, runs) in [&a, &b].into_iter().enumerate() {
            for (run, span) in runs.iter().flat_map(|run| run.iter().map(move |span| (run, span))) {
                let mut path: Vec<_> = lineage(run, span).map(|span| &names[span.call.name]).collect();
                path.reverse();
                let inside = children(run, Some(span.call.id)).into_iter().filter(|c| c.feedlet == span.feedlet);
                let self_dur = span.call.dur() - inside.map(|child| child.call.dur()).sum::<i64>();
                let [counts, self_durs] = expected.entry(path.join(" > ")).or_default();
                counts[side] += 1.0 / runs.len() as f64;
                self_durs[side] += self_dur as f64 / runs.len() as f64;
            }
        }
        let found = compare([&a, &b]).0;
        for (_, path) in &found {
            prop_assert_eq!(path.change, path.self_durs[1] - path.self_durs[0]);
        }
        let found = found.into_iter().map(|(path, found)| (path, [found.counts, found.self_durs]));
        prop_assert_eq!(BTreeMap::from_iter(found), expected);
    }

    #[test]
    fn two_runs_part_unless_their_calls_are_the_same(a in scripts(), b in scripts(), same in any::<bool>()) {
        let [a, b] = [&a, if same { &a } else { &b }].map(|script| thread(0, script));
        let shape = |run: &Run| Vec::from_iter(run.iter().map(|span| (span.call.name, lineage(run, span).count())));
        let are_alike = shape(&a) == shape(&b);
        prop_assert_eq!(compare([&[a], &[b]]).1.is_none(), are_alike);
    }
}

#[test]
fn the_sides_part_only_where_all_their_runs_agree() {
    let parting = |a: [&str; 2], b: [&str; 2]| {
        let [a, b] = [a, b].map(|side| side.map(|script| thread(0, script)));
        compare([&a, &b]).1
    };
    let (plain, more, other) = ("ab.c..", "ab.d.c..", "ab.e.c..");
    assert_eq!(
        parting([plain; 2], [more; 2]).unwrap(),
        "b calls d where a goes on to c"
    );
    assert_eq!(
        parting([more; 2], [plain; 2]).unwrap(),
        "a calls d where b goes on to c"
    );
    assert_eq!(parting([plain, more], [more; 2]), None);
    assert_eq!(parting([plain; 2], [more, other]), None);
}

/// Runs in which `a` goes round 5 times, and calls `b`, `c`, `d` and `e` 12 times in each round.
/// Runs vary by 10%, calls by 6%, and one of those in a hundred is interrupted for ten calls' time.
fn noisy_runs(seed: u64, count: usize, slowness: impl Fn(u32, usize) -> f64) -> Vec<Run> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut random = move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 11) as f64 / (1_u64 << 53) as f64
    };
    let run = |_| {
        let (speed, mut now, mut run) = (0.95 + 0.1 * random(), 0, Run::new());
        for phase in 0..5 {
            let caller = run.len();
            for name in [1].into_iter().chain((2..6).cycle().take(48)) {
                let pause = if name > 1 && random() < 0.01 {
                    10.0
                } else {
                    0.0
                };
                let dur = 1e5 * (speed * slowness(name, phase) * (0.97 + 0.06 * random()) + pause);
                let call = Call {
                    ts: now,
                    end: now + dur as i64,
                    name,
                    id: 0,
                };
                run.push(Span {
                    call,
                    feedlet: -1,
                    parent_id: None,
                });
                now = call.end;
            }
            run[caller].call.end = now;
        }
        run
    };
    (0..count).map(run).collect()
}

fn changed(a: &[Run], b: &[Run]) -> Vec<(String, Difference)> {
    let paths = compare([a, b]).0.into_iter();
    paths
        .filter(|(_, path)| !matches!(path.verdict, Verdict::Noise | Verdict::Unknown))
        .collect()
}

#[test]
fn noise_is_seldom_called_a_change() {
    for (in_a, in_b) in [(1, 1), (2, 2), (3, 3), (10, 1), (3, 10), (5, 9), (10, 10)] {
        let has_finding = |&seed: &u64| {
            let runs = noisy_runs(seed, in_a + in_b, |_, _| 1.0);
            !changed(&runs[..in_a], &runs[in_a..]).is_empty()
        };
        let false_findings = (1..=60).filter(has_finding).count();
        assert!(
            false_findings <= 2,
            "{false_findings} of {in_a} against {in_b}"
        );
    }
}

#[test]
fn a_tenth_more_in_one_phase_is_found_and_placed() {
    for seed in 1..=10 {
        let a = noisy_runs(seed, 20, |_, _| 1.0);
        let b = noisy_runs(seed + 100, 20, |name, phase| {
            if (name, phase) == (3, 2) { 1.1 } else { 1.0 }
        });
        let [(path, found)] = &changed(&a, &b)[..] else {
            panic!("{:?}", changed(&a, &b));
        };
        assert_eq!((&**path, found.verdict), ("a > c", Verdict::Slower));
        assert_eq!(found.rounds.as_deref(), Some("a 3 of 5"));
        let (low, high) = found.interval.unwrap();
        assert!(low < 120_000.0 && 120_000.0 < high, "{found:?}");
    }
}

#[test]
fn a_slower_machine_is_told_from_a_slower_path() {
    let a = noisy_runs(1, 12, |_, _| 1.0);
    let b = noisy_runs(2, 12, |name, _| if name == 4 { 1.5 } else { 1.2 });
    for (rank, (path, found)) in changed(&a, &b).into_iter().enumerate() {
        let expected = if path == "a > d" {
            Verdict::Slower
        } else {
            Verdict::General
        };
        assert_eq!(
            (found.verdict, rank == 0),
            (expected, path == "a > d"),
            "{path}"
        );
    }
}

#[test]
fn deep_paths_are_spelt_as_in_a_call_tree() {
    let run = thread(0, &"abc".repeat(50));
    let expected = Vec::from_iter(tree(&run, stated).into_keys());
    let found = BTreeMap::from_iter(compare([&[run], &[]]).0);
    assert_eq!(Vec::from_iter(found.into_keys()), expected);
}
