//! Critical paths.

use proptest::collection::vec;
use proptest::prelude::*;
use tine_calls::{Activity, Cause, Part, Recorded, Span, Stretch};
use tine_schema::State;

use crate::trace::{scripts, seeded, thread};

/// Checks that the parts tile the call, and gives the one that holds each tick.
fn ticks(all: &Activity, span: &Span) -> Vec<(i64, Part)> {
    let mut parts = Vec::new();
    all.critical_path(span.call.id, &mut parts);
    assert!(parts.iter().all(|part| part.ts < part.end));
    let ticks =
        (parts.iter().rev()).flat_map(|&part| (part.ts..part.end).map(move |tick| (tick, part)));
    let ticks: Vec<_> = ticks.collect();
    assert!(
        ticks
            .iter()
            .map(|tick| tick.0)
            .eq(span.call.ts..span.call.end)
    );
    ticks
}

/// Three threads whose states cover all their calls.
fn threads() -> impl Strategy<Value = (Vec<Span>, Vec<Stretch>)> {
    let state = proptest::sample::select(vec![State::Running, State::Lock, State::Sleep]);
    let states = vec((state, 1..12_i64, proptest::option::of(0..3_i64)), 30);
    vec((scripts(), states), 3).prop_map(|threads| {
        let (mut spans, mut stretches) = (Vec::new(), Vec::new());
        for (feedlet, (script, states)) in (0..).zip(threads) {
            spans.extend(thread(feedlet, &script));
            let mut ts = 0;
            for (state, dur, waker) in states.into_iter().chain([(State::Running, 1000, None)]) {
                // Times of two threads never tie, which would leave the order of wake-ups open.
                let end = (ts + dur + 3) / 3 * 3 + feedlet;
                let waker = waker.filter(|_| state == State::Lock);
                stretches.push(Stretch {
                    feedlet,
                    ts,
                    end,
                    state,
                    waker,
                });
                ts = end;
            }
        }
        (spans, stretches)
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_tick_goes_to_the_thread_that_the_wait_came_down_to((spans, stretches) in threads()) {
        let all = Activity::new(Recorded { spans: spans.clone(), stretches: stretches.clone(), flows: Vec::new() });
        for span in spans.iter().filter(|span| span.parent_id.is_none()).take(3) {
            for (tick, part) in ticks(&all, span) {
                let (mut feedlet, mut horizon) = (span.feedlet, span.call.end);
                let (state, id) = loop {
                    let own = spans.iter().filter(|span| span.feedlet == feedlet).map(|span| span.call);
                    let stretch = stretches.iter().find(|s| s.feedlet == feedlet && tick < s.end).unwrap();
                    // A wait is followed only where no call begins or ends before it is over.
                    let is_whole = own.clone().flat_map(|c| [c.ts, c.end]).all(|t| t <= tick || stretch.end <= t);
                    match stretch.waker.filter(|&waker| waker != feedlet && stretch.end <= horizon && is_whole) {
                        Some(waker) => (feedlet, horizon) = (waker, stretch.end),
                        None => break (stretch.state, own.rev().find(|c| (c.ts..c.end).contains(&tick)).map(|c| c.id)),
                    }
                };
                let found = (part.feedlet, part.cause, part.call.map(|call| call.id));
                prop_assert_eq!(found, (feedlet, Cause::Thread(Some(state)), id), "at {}", tick);
            }
        }
    }

    #[test]
    fn parts_sum_to_the_call_whatever_the_links(
        (mut spans, mut stretches) in threads(),
        links in vec((0..100_usize, 0..100_usize, proptest::bool::weighted(0.3)), 0..40),
        kept in 0..90_usize,
    ) {
        prop_assume!(!spans.is_empty());
        stretches.truncate(kept);
        let mut flows = Vec::new();
        for (from, to, is_parent) in links {
            let (from, to) = (spans[from % spans.len()].call.id, to % spans.len());
            if is_parent {
                spans[to].parent_id = Some(from);
            } else {
                flows.push((from, spans[to].call.id));
            }
        }
        let all = Activity::new(Recorded { spans: spans.clone(), stretches, flows });
        for span in &spans {
            prop_assert_eq!(ticks(&all, span).len() as i64, span.call.dur());
        }
    }
}

#[test]
fn deep_recursion_overflows_no_stack() {
    let spans = thread(0, &"a".repeat(100_000));
    let outermost = spans[0];
    let all = Activity::new(Recorded {
        spans,
        ..Recorded::default()
    });
    assert_eq!(ticks(&all, &outermost).len() as i64, outermost.call.dur());
}
