//! Runs the store's own code over a disk or a bucket that fails, from a seed.
//!
//! `SEEDS=0..10000` runs more seeds, and `SEEDS=77..78` replays one.

mod bucket;
mod disk;
mod live;
mod model;
mod run;
mod runtime;
mod world;
mod writes;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use crate::disk::SyncOf;
use crate::run::simulate;

#[test]
fn no_fault_breaks_a_promise() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..40".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is like 0..100");
    let mut totals = BTreeMap::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let Ok(events) = catch_unwind(|| simulate(seed, None)) else {
            panic!("replay it with SEEDS={seed}..{}", seed + 1);
        };
        for (event, count) in events {
            *totals.entry(event).or_insert(0) += count;
        }
    }
    println!("seeds {seeds}: {totals:?}");
    if std::env::var("SEEDS").is_err() {
        use world::Event::*;
        for event in [
            FailedAfter,
            Full,
            Killed,
            Acknowledged,
            LiveClosed,
            Abandoned,
            Trimmed,
        ] {
            assert!(totals.contains_key(&event), "{event:?} never happened");
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..2 {
        assert_eq!(simulate(seed, None), simulate(seed, None));
    }
}

#[test]
fn leaving_out_any_kind_of_sync_is_caught() {
    use SyncOf::*;
    for ignored in [Contents, CommitName, DataName, FolderName] {
        let caught = (0..10).find(|&seed| catch_unwind(|| simulate(seed, Some(ignored))).is_err());
        assert!(caught.is_some(), "{ignored:?}");
    }
}
