//! Loops, recursion and shapes.

use proptest::prelude::*;
use tine_calls::{Likeness, Repeats, Repetition, Span};

use crate::trace::{children, names, scripts, seeded, thread};

fn run(spans: &[Span], mut repeats: Repeats) -> Repeats {
    let names = names();
    for span in spans {
        repeats.push(span.call, span.parent_id.is_none(), &names);
    }
    repeats.end_thread(&names);
    repeats
}

/// A loop's start, end, depth, count, and its shortest and longest round.
type Found = (i64, i64, usize, i64, i64, i64);

fn loops(found: &[Repetition]) -> Vec<Found> {
    let loops = found.iter().filter(|found| !found.is_recursion);
    let mut loops: Vec<_> = loops
        .map(|r| {
            (
                r.first.ts,
                r.end,
                r.depth,
                r.rounds.count,
                r.rounds.min,
                r.rounds.max,
            )
        })
        .collect();
    loops.sort_unstable();
    loops
}

/// Folds the callees by comparing whole texts at every position, and gives their text.
fn model(
    spans: &[Span],
    parent: Option<i64>,
    depth: usize,
    likeness: Likeness,
    found: &mut Vec<Found>,
) -> String {
    let mut items = Vec::new();
    for Span { call, .. } in children(spans, parent) {
        let callees = model(spans, Some(call.id), depth + 1, likeness, found);
        let callees = if likeness == Likeness::Name {
            ""
        } else {
            &callees
        };
        items.push((format!("{}({callees})", call.name), call.ts, call.end));
    }
    let mut period = 1;
    while 2 * period <= items.len() {
        let (before, mut at) = (items.len(), 0);
        while at + period <= items.len() {
            let texts = |round: &[(String, i64, i64)]| {
                Vec::from_iter(round.iter().map(|item| item.0.clone()))
            };
            let body = texts(&items[at..at + period]);
            let rounds = items[at..]
                .chunks(period)
                .take_while(|round| texts(round) == body);
            let durs: Vec<_> = rounds
                .map(|round| round[period - 1].2 - round[0].1)
                .collect();
            if durs.len() > 1 {
                let (count, end) = (durs.len(), at + durs.len() * period);
                let (ts, last) = (items[at].1, items[end - 1].2);
                let (min, max) = (*durs.iter().min().unwrap(), *durs.iter().max().unwrap());
                found.push((ts, last, depth, count as i64, min, max));
                let text = match likeness {
                    Likeness::Exact => format!("[{}]{count} ", body.concat()),
                    _ => body.concat(),
                };
                items.splice(at..end, [(text, ts, last)]);
            }
            at += 1;
        }
        period = if items.len() < before { 1 } else { period + 1 };
    }
    items.into_iter().map(|item| item.0).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn loops_are_those_that_comparing_every_position_finds(
        script in scripts(),
        likeness in proptest::sample::select(vec![Likeness::Shape, Likeness::Exact, Likeness::Name]),
    ) {
        let (spans, mut expected) = (thread(0, &script), Vec::new());
        model(&spans, None, 0, likeness, &mut expected);
        expected.sort_unstable();
        prop_assert_eq!(loops(&run(&spans, Repeats::new(likeness)).found), expected);
    }

    #[test]
    fn executions_share_a_shape_if_they_share_a_text(script in scripts()) {
        let spans = thread(0, &script);
        let executions = run(&spans, Repeats::new(Likeness::Shape)).executions;
        prop_assert_eq!(executions.len(), children(&spans, None).len());
        let text = |id, name| (name, model(&spans, Some(id), 0, Likeness::Shape, &mut Vec::new()));
        for (a, b) in executions.iter().zip(executions.iter().skip(1)) {
            prop_assert_eq!(a.shape == b.shape, text(a.call.id, a.call.name) == text(b.call.id, b.call.name));
        }
    }

    #[test]
    fn a_loop_is_carried_from_window_to_window(
        inner in proptest::collection::vec(1..5_usize, 2..200), window in 48..80_usize,
    ) {
        let rounds = inner.iter().map(|&count| "a.".to_owned() + &"b.".repeat(count));
        let spans = thread(0, &format!("cc.{}c..", rounds.collect::<String>()));
        let [whole, windowed] = [10_000, window].map(|size| run(&spans, Repeats::with_window(Likeness::Shape, size)));
        prop_assert_eq!(loops(&windowed.found), loops(&whole.found));
        prop_assert_eq!(windowed.executions[0].shape, whole.executions[0].shape);
    }

    #[test]
    fn the_rounds_of_a_recursion_sum_to_its_outermost_call(script in scripts()) {
        for found in run(&thread(0, &script), Repeats::new(Likeness::Shape)).found {
            prop_assert!(found.rounds.count > 1);
            prop_assert!(!found.is_recursion || found.rounds.total == found.first.dur().into());
        }
    }
}

fn patterns(script: &str) -> Vec<(String, i64)> {
    let found = run(&thread(0, script), Repeats::new(Likeness::Shape)).found;
    found
        .into_iter()
        .map(|r| (r.pattern, r.rounds.count))
        .collect()
}

#[test]
fn mutual_recursion_is_found_once() {
    assert_eq!(patterns("cababab"), [("a > b".into(), 3)]);
}

#[test]
fn deep_recursion_overflows_no_stack() {
    assert_eq!(patterns(&"a".repeat(100_000)), [("a".into(), 100_000)]);
}
