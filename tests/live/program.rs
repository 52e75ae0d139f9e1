//! A program to record, built by the test. Each of its threads prints the nanoseconds that it
//! spent on or wanting a CPU, asleep, and waiting for a lock.

use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

const PHASE: Duration = Duration::from_millis(500);

static LEDGER: Mutex<()> = Mutex::new(());
static HELD: Barrier = Barrier::new(2);

#[inline(never)]
fn spin(time: Duration) {
    let started = Instant::now();
    while started.elapsed() < time {
        (0..10_000).for_each(|step| _ = std::hint::black_box(step));
    }
}

#[inline(never)]
fn update_ledger() {
    drop(LEDGER.lock());
}

/// How long `wait` took, less the time for which the scheduler kept the thread waiting.
fn blocked_in(wait: impl FnOnce()) -> u128 {
    let queued = || {
        let counters = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
        counters.split(' ').nth(1)?.parse::<u128>().ok()
    };
    let (started, before) = (Instant::now(), queued());
    wait();
    let delay = queued().unwrap_or(0) - before.unwrap_or(0);
    started.elapsed().as_nanos().saturating_sub(delay)
}

fn thread(name: &'static str, work: fn() -> (u128, u128)) -> std::thread::JoinHandle<()> {
    let report = move || {
        let started = Instant::now();
        let (asleep, locked) = work();
        let busy = started.elapsed().as_nanos() - asleep - locked;
        println!("{name} {busy} {asleep} {locked}");
    };
    std::thread::Builder::new()
        .name(name.into())
        .spawn(report)
        .unwrap()
}

#[inline(never)]
fn wait_for_holder() -> (u128, u128) {
    HELD.wait();
    let asleep = blocked_in(|| std::thread::sleep(PHASE));
    let locked = blocked_in(update_ledger);
    spin(PHASE);
    (asleep, locked)
}

fn main() {
    std::thread::sleep(PHASE);
    let holder = thread("holder", || {
        let _held = LEDGER.lock();
        HELD.wait();
        spin(PHASE);
        (blocked_in(|| std::thread::sleep(2 * PHASE)), 0)
    });
    let waiter = thread("waiter", wait_for_holder);
    for thread in [holder, waiter] {
        thread.join().unwrap();
    }
}
