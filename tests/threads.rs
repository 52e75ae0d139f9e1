//! The functions of threads against models that go through time a nanosecond at a time.

use std::collections::BTreeMap;
use std::fmt::Write;

use itertools::Itertools;

use crate::support::Tine;

const START: i64 = 1_000_000_000;
const LENGTH: i64 = 120;
const THREADS: i64 = 25;

/// `perf script` of threads that switch, block and are sampled at random, often at one moment.
fn recording() -> String {
    let (mut text, mut seed) = (String::new(), 7_u64);
    let mut random = |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % below
    };
    let mut is_running = [false; THREADS as usize];
    for (now, thread) in (0..LENGTH).cartesian_product(0..THREADS as usize) {
        let (tid, mut lines) = (100 + thread, Vec::new());
        let stack = |event: &str| format!("{event}\n\t1000 at{now}+0x1 (/app)\n");
        match (is_running[thread], random(14)) {
            (false, 0 | 1) => lines.push("PERF_RECORD_SWITCH IN".to_owned()),
            (true, 0) => lines.push("PERF_RECORD_SWITCH OUT preempt".to_owned()),
            (true, 1) => lines.extend([
                stack(&format!(
                    "sched:sched_switch: prev_comm=t{tid} prev_pid={tid} prev_prio=120 prev_state=S \
                     ==> next_comm=swapper next_pid=0 next_prio=120"
                )),
                "PERF_RECORD_SWITCH OUT".to_owned(),
            ]),
            (true, 2) => lines.push(stack("1000 cpu-clock:")),
            (true, 3) => lines.push(stack("1 page-faults:")),
            _ => {}
        }
        for line in lines {
            is_running[thread] ^= line.starts_with("PERF_RECORD_SWITCH");
            writeln!(text, "t{tid} {tid} [{thread:03}] 1.{now:09}: {line}").unwrap();
        }
    }
    text
}

struct State {
    ts: i64,
    end: i64,
    name: String,
    group: String,
    is_unfinished: bool,
}

#[derive(Default)]
struct Thread {
    states: Vec<State>,
    /// The time and the kind.
    stacks: Vec<(i64, String)>,
}

impl Thread {
    fn state_at(&self, now: i64) -> Option<&State> {
        let mut states = self
            .states
            .iter()
            .filter(|state| state.ts <= now && now < state.end);
        let state = states.next();
        assert!(states.next().is_none(), "states overlap at {now}");
        state
    }

    /// The stack that `stacks_at` should choose, and whether it explains the state.
    fn stack_at(&self, now: i64, state: &State) -> Option<(i64, bool)> {
        let is_running = |ts| {
            self.state_at(ts)
                .is_some_and(|state| state.group == "running")
        };
        let stopped = (START..now)
            .rev()
            .find(|&ts| is_running(ts))
            .map_or(i64::MIN, |ts| ts + 1);
        let is_within = |ts: i64| (state.ts..state.end).contains(&ts);
        type Rule<'a> = &'a dyn Fn(i64, &str) -> bool;
        let rules: [Rule; 3] = [
            &|ts, kind| match is_running(now) {
                true => kind == "cpu" && is_within(ts),
                false => kind == "wait" && (stopped..=now).contains(&ts),
            },
            &|ts, _| is_within(ts),
            &|ts, _| ts <= now,
        ];
        rules.iter().enumerate().find_map(|(rule, fits)| {
            let times = self
                .stacks
                .iter()
                .filter(|(ts, kind)| fits(*ts, kind))
                .map(|stack| stack.0);
            Some((times.min_by_key(|ts| ((ts - now).abs(), *ts))?, rule < 2))
        })
    }
}

fn load() -> (Tine, BTreeMap<i64, Thread>) {
    let (tine, mut threads) = (Tine::new(), BTreeMap::<i64, Thread>::new());
    tine.write("random.txt", recording());
    tine.ok(&["ingest", "random.txt", "--feed", "f"]);
    let number = |text: &str| text.parse::<i64>().unwrap();
    for row in tine.rows("SELECT feedlet, ts, ts + dur, state, state_group, unfinished::int FROM states WHERE dur > 0") {
        let [feedlet, ts, end, name, group, unfinished] = row.split(',').collect_array().unwrap();
        threads.entry(number(feedlet)).or_default().states.push(State {
            ts: number(ts),
            end: number(end),
            name: name.into(),
            group: group.into(),
            is_unfinished: unfinished == "1",
        });
    }
    for row in tine.rows("SELECT feedlet, ts, kind FROM stacks") {
        let [feedlet, ts, kind] = row.split(',').collect_array().unwrap();
        (threads.entry(number(feedlet)).or_default().stacks).push((number(ts), kind.into()));
    }
    let kinds = threads
        .values()
        .flat_map(|thread| &thread.stacks)
        .map(|stack| &stack.1);
    assert_eq!(kinds.unique().count(), 3);
    (tine, threads)
}

#[track_caller]
fn assert_rows(tine: &Tine, sql: &str, expected: impl IntoIterator<Item = String>) {
    let expected = expected.into_iter().sorted().collect_vec();
    assert!(!expected.is_empty());
    assert_eq!(
        tine.rows(sql).into_iter().sorted().collect_vec(),
        expected,
        "{sql}"
    );
}

/// Each distinct key, with how many nanoseconds have it.
fn tallied(keys: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
    (keys.counts().into_iter()).map(|(key, count)| format!("{key},{count}"))
}

#[test]
fn time_is_shared_out_as_the_model_does() {
    let (tine, threads) = load();
    let moments = || {
        threads
            .iter()
            .cartesian_product(START - 5..START + LENGTH + 5)
    };
    let known = || {
        moments().filter_map(|((feedlet, thread), now)| {
            Some((feedlet, now, &thread.state_at(now)?.name))
        })
    };
    let totals = tallied(known().map(|(feedlet, _, state)| format!("{feedlet},{state}")));
    assert_rows(
        &tine,
        "SELECT feedlet, state, dur FROM thread_summary('f')",
        totals,
    );
    let steps =
        tallied(known().map(|(feedlet, now, state)| format!("{feedlet},{},{state}", now / 7 * 7)));
    assert_rows(
        &tine,
        "SELECT feedlet, ts, state, dur FROM state_shares('f', 7)",
        steps,
    );

    let parts = moments().map(|((feedlet, thread), now)| match now - START {
        20..45 | 90..91 => format!("{feedlet},paused"),
        _ => format!(
            "{feedlet},{}",
            thread.state_at(now).map_or("unknown", |state| &state.group)
        ),
    });
    let sql = format!(
        "SELECT feedlet, state_group, sum(dur) FROM split_by_state(
           (SELECT DISTINCT feed, feedlet, {START} - 5 AS ts, {LENGTH} + 10 AS dur FROM states WHERE dur > 0),
           (SELECT 'f' AS feed, {START} + ts AS ts, dur FROM (VALUES (20, 15), (30, 15), (90, 1)) p(ts, dur)))
         GROUP BY 1, 2"
    );
    assert_rows(&tine, &sql, tallied(parts));
}

#[test]
fn stacks_are_chosen_as_the_model_does() {
    let (tine, threads) = load();
    let shown = |ts: Option<i64>| ts.map(|ts| ts.to_string()).unwrap_or_default();
    for now in [9, 50, 83, LENGTH - 3].map(|since| START + since) {
        let chosen = threads.iter().filter_map(|(feedlet, thread)| {
            let state = thread.state_at(now)?;
            let (ts, explains) = thread.stack_at(now, state).unzip();
            let top = ts.map(|ts| format!("at{}", ts - START)).unwrap_or_default();
            Some(format!(
                "{feedlet},{},{},{top},{}",
                state.name,
                shown(ts),
                shown(explains.map(i64::from))
            ))
        });
        let sql = format!(
            "SELECT feedlet, state, stack_ts, frames[1], explains::int FROM stacks_at('f', {now})"
        );
        assert_rows(&tine, &sql, chosen);

        let around = threads.iter().filter_map(|(feedlet, thread)| {
            let ends = thread
                .states
                .iter()
                .filter(|state| !state.is_unfinished)
                .map(|state| state.end);
            let changes = thread.states.iter().map(|state| state.ts).chain(ends);
            let change = changes.min_by_key(|ts| ((ts - now).abs(), *ts))?;
            let [before, after] =
                [change - 1, change].map(|ts| thread.state_at(ts).map_or("", |state| &state.name));
            let times = || thread.stacks.iter().map(|stack| stack.0);
            let last = shown(times().filter(|&ts| ts < change).max());
            let first = shown(times().filter(|&ts| ts >= change).min());
            Some(format!(
                "{feedlet},{change},{before},{after},{last},{first}"
            ))
        });
        let sql = format!(
            "SELECT feedlet, change_ts, state_before, state_after, ts_before, ts_after FROM stacks_around('f', {now})"
        );
        assert_rows(&tine, &sql, around);
    }
}
