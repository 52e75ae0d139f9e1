//! Call trees and descendants.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use tine_calls::{CallTree, Descendants, Forest, IdSet, Link, Room, Span, Totals};

use crate::trace::{children, names, scripts, seeded, thread};

pub fn tree(spans: &[Span], link: impl Fn(&Span) -> Link) -> BTreeMap<String, Totals> {
    tree_in(Room::FIRST, spans, link)
}

fn tree_in(room: Room, spans: &[Span], link: impl Fn(&Span) -> Link) -> BTreeMap<String, Totals> {
    let mut tree = CallTree::new(room);
    loop {
        for thread in spans.chunk_by(|a, b| a.feedlet == b.feedlet) {
            tree.start_thread(0, 0);
            thread
                .iter()
                .for_each(|span| tree.push(span.call, link(span), None));
        }
        if !tree.restart() {
            break;
        }
    }
    let (mut forests, names, mut found) = (vec![tree.into_forest()], names(), BTreeMap::new());
    while let Some(mut forest) = forests.pop() {
        forest.spill().unwrap();
        let (mut rows, rest) = forest.into_rows();
        while let Some((row, path)) = rows.next(&names) {
            assert_eq!(found.insert(path.to_owned(), row.totals), None);
        }
        forests.extend(
            rest.into_iter()
                .map(|calls| calls.grow(room, Forest::spill).unwrap()),
        );
    }
    found
}

pub fn stated(span: &Span) -> Link {
    span.parent_id.map_or(Link::Outermost, Link::Parent)
}

/// The span, then its callers.
pub fn lineage<'a>(spans: &'a [Span], span: &'a Span) -> impl Iterator<Item = &'a Span> {
    std::iter::successors(Some(span), |span| {
        spans
            .iter()
            .find(|other| Some(other.call.id) == span.parent_id)
    })
}

/// Two threads. The outermost calls of the first were made by calls of the second.
pub fn linked() -> impl Strategy<Value = Vec<Span>> {
    (scripts(), scripts(), vec(0..40_usize, 30)).prop_map(|(first, second, picks)| {
        let (mut first, second) = (thread(0, &first), thread(1, &second));
        let outermost = first.iter_mut().filter(|span| span.parent_id.is_none());
        for (span, pick) in outermost.zip(picks) {
            span.parent_id = second.get(pick).map(|parent| parent.call.id);
        }
        [first, second].concat()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn totals_are_those_of_each_calls_own_path(spans in linked()) {
        let (names, mut expected) = (names(), BTreeMap::<String, Totals>::new());
        for span in &spans {
            let mut path: Vec<_> = lineage(&spans, span).map(|span| &names[span.call.name]).collect();
            path.reverse();
            let inside = children(&spans, Some(span.call.id)).into_iter().filter(|c| c.feedlet == span.feedlet);
            let self_dur = span.call.dur() - inside.map(|child| child.call.dur()).sum::<i64>();
            expected.entry(path.join(" > ")).or_default().add(Totals { count: 1, dur: span.call.dur(), self_dur });
        }
        prop_assert_eq!(tree(&spans, stated), expected);
    }

    #[test]
    fn a_call_whose_parent_is_left_out_hangs_under_what_contains_it(script in scripts()) {
        let mut spans = thread(0, &script);
        spans.retain(|span| span.call.name != 2);
        prop_assert_eq!(tree(&spans, stated), tree(&spans, |_| Link::Unstated));
    }

    #[test]
    fn calls_set_aside_make_up_the_whole(script in scripts(), paths in 1..6_usize, shift in 0..40) {
        let mut spans = thread(0, &script);
        for span in &mut spans {
            (span.call.ts, span.call.end) = (span.call.ts << shift, span.call.end << shift);
            // It is inside other calls, and yet hangs under none.
            span.parent_id = span.parent_id.filter(|_| span.call.name != 3);
        }
        prop_assert_eq!(tree_in(Room { paths, buckets: 2 }, &spans, stated), tree(&spans, stated));
    }

    #[test]
    fn descendants_have_a_root_in_their_lineage(spans in linked(), every in 2..9_i64) {
        let is_root = |span: &Span| span.call.id % every == 1;
        let mut roots = IdSet::default();
        spans.iter().filter(|span| is_root(span)).for_each(|span| roots.insert(span.call.id));
        let mut descendants = Descendants::of(roots);
        let possible: Vec<_> = spans.iter().map(|span| descendants.push(span.call.id, span.parent_id)).collect();
        let found = descendants.finish();
        for (span, is_possible) in spans.iter().zip(possible) {
            let expected = lineage(&spans, span).any(is_root);
            prop_assert_eq!(found.contains(span.call.id), expected);
            prop_assert!(is_possible || !expected);
        }
    }
}

#[test]
fn calls_that_are_their_own_ancestors_are_counted_once() {
    let mut spans = thread(0, "a.b.");
    (spans[0].parent_id, spans[1].parent_id) = (Some(1), Some(0));
    let counts = tree(&spans, stated)
        .into_values()
        .map(|totals| totals.count);
    assert_eq!(counts.collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn spilled_calls_come_back() {
    let step = |n: u32| ["a", "b", ".", "c.", "."][(n.wrapping_mul(n) / 7 % 5) as usize];
    let spans = thread(0, &String::from_iter((0..20_000).map(step)));
    let room = Room {
        paths: 20,
        buckets: 2,
    };
    assert_eq!(tree_in(room, &spans, stated), tree(&spans, stated));
}

#[test]
fn deep_paths_are_short_and_distinct() {
    let [first, second] = ["b", "c"].map(|odd| "a".repeat(100) + odd + &"a".repeat(200));
    let found = tree(&[thread(0, &first), thread(1, &second)].concat(), stated);
    assert_eq!(found.len(), 100 + 2 * 201);
    assert!(found.keys().all(|path| path.len() < 560));
}

#[test]
fn a_large_feed_is_counted_once_among_many_small_ones() {
    let bytes = |sizes: &[usize]| {
        let mut tree = CallTree::new(Room::FIRST);
        for (scope, &calls) in sizes.iter().enumerate() {
            tree.start_thread(0, scope);
            for span in thread(0, &"a.".repeat(calls)) {
                tree.push(span.call, Link::Unstated, None);
            }
        }
        tree.bytes()
    };
    let (large, small) = (&[50_000][..], &[1; 100][..]);
    let (first, last) = ([large, small].concat(), [small, large].concat());
    assert_eq!(bytes(&first), bytes(&last));
}
