//! Small random threads of calls.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tine_calls::{Call, Span, Texts};

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        cases: 400,
        ..Config::default()
    }
}

/// `a` is 1, `b` is 2, and so on.
pub fn names() -> Texts {
    let mut names = Texts::default();
    for name in ["a", "b", "c", "d", "e"] {
        names.number(name);
    }
    names
}

/// A letter begins a call, and any other sign ends one. Each takes a tick or a few.
pub fn thread(feedlet: i64, script: &str) -> Vec<Span> {
    let (mut spans, mut open, mut now) = (Vec::<Span>::new(), Vec::<usize>::new(), 0);
    for (index, sign) in script
        .bytes()
        .chain(script.bytes().map(|_| b'.'))
        .enumerate()
    {
        if sign.is_ascii_lowercase() {
            let id = 1_000_000 * feedlet + spans.len() as i64;
            let call = Call {
                ts: now,
                end: now,
                name: u32::from(sign - b'a') + 1,
                id,
            };
            let parent_id = open.last().map(|&caller| spans[caller].call.id);
            open.push(spans.len());
            spans.push(Span {
                call,
                feedlet,
                parent_id,
            });
            now += 1 + index as i64 % 3;
        } else if let Some(ended) = open.pop() {
            spans[ended].call.end = now;
            now += index as i64 % 2;
        }
    }
    spans
}

pub fn scripts() -> impl Strategy<Value = String> {
    let pieces = vec![
        "a.", "b.", "a.b.", "c.", "a", "b", ".", "..", "ca.a..", "d.e.",
    ];
    vec(proptest::sample::select(pieces), 0..30).prop_map(|pieces| pieces.concat())
}

pub fn children(spans: &[Span], parent: Option<i64>) -> Vec<Span> {
    let children = spans.iter().filter(|span| span.parent_id == parent);
    children.copied().collect()
}
