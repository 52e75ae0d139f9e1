use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use super::{Running, await_rows};
use crate::support::{Tine, in_checkout};

#[test]
fn each_threads_shares_are_its_own_and_a_blocked_one_shows_where() {
    let tine = Tine::new();
    let mut build = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    // With frame pointers, a blocked thread's stack needs a register that the kernel does not tell.
    build.args([
        "--edition=2024",
        "-Copt-level=1",
        "-Cforce-frame-pointers=yes",
        "-o",
    ]);
    let built = build
        .arg(tine.path("program"))
        .arg(in_checkout("tests/live/program.rs"));
    assert!(built.status().unwrap().success());
    let shares = |thread: &str| {
        let share = |states| {
            format!("100.0 * coalesce(sum(dur) FILTER (WHERE state IN ({states})), 0) / sum(dur)")
        };
        let shares = ["'user', 'system', 'runnable'", "'sleep'", "'lock'"]
            .map(share)
            .join(", ");
        let row = tine
            .rows(&format!(
                "SELECT {shares} FROM states WHERE thread = '{thread}'"
            ))
            .remove(0);
        Vec::from_iter(row.split(',').map(|share| share.parse::<f64>().unwrap()))
    };
    let misses = |told: &str| {
        let (thread, times) = told.split_once(' ').unwrap();
        let times = Vec::from_iter(times.split(' ').map(|time| time.parse::<f64>().unwrap()));
        let own = times
            .iter()
            .map(|time| 100.0 * time / times.iter().sum::<f64>());
        own.zip(shares(thread))
            .any(|(own, found)| (own - found).abs() > 5.0)
    };
    // A recorder that is kept off the CPU for long misses when a state began.
    let mut runs = (0..3).map(|_| tine.ok(&["record", "--replace", "--", "./program"]));
    assert!(runs.any(|told| told.lines().count() == 2 && !told.lines().any(misses)));

    assert_eq!(
        tine.rows("SELECT feed, type_space, live FROM feeds"),
        ["program,linux,false"]
    );
    assert_eq!(
        tine.rows("SELECT min(value) > 1e5 FROM samples WHERE name = 'resident memory'"),
        ["true"]
    );
    let longest = "SELECT ts + dur / 2 FROM states WHERE state = 'lock' ORDER BY dur DESC LIMIT 1";
    let at = format!("stacks_at('program', {})", tine.rows(longest)[0]);
    let frames = tine.rows(&format!("SELECT frames FROM {at} WHERE thread = 'waiter'"));
    let samples = tine.rows("SELECT properties ->> 'sample_period' IS NOT NULL FROM feeds");
    if cfg!(target_arch = "x86_64") {
        assert!(
            frames[0].contains("program::update_ledger")
                && frames[0].contains("program::wait_for_holder"),
            "{frames:?}"
        );
    }
    if samples == ["true"] {
        let spinning = "SELECT DISTINCT thread FROM stacks \
            WHERE kind = 'cpu' AND array_has(frames, 'program::spin') ORDER BY 1";
        assert_eq!(tine.rows(spinning), ["holder", "waiter"]);
    }
}

#[test]
fn a_command_keeps_its_output_its_status_and_its_signals() {
    let tine = Tine::new();
    let failed = tine.run(&["record", "--", "sh", "-c", "echo out; exit 7"]);
    assert_eq!(
        (failed.status.code(), &failed.stdout[..]),
        (Some(7), &b"out\n"[..])
    );
    let killed = tine.run(&["record", "sh", "-c", "kill -USR2 $$"]);
    assert_eq!(killed.status.signal(), Some(12));
    assert!(
        tine.error(&["record", "--", "./absent"])
            .contains("cannot run ./absent")
    );
    assert_eq!(tine.rows("SELECT feed FROM feeds"), ["sh", "sh-2"]);

    let script = "exec 3<&0; trap 'exit 9' TERM; cat <&3 & wait";
    let mut recorder = Running::of(&tine, &["record", "--feed", "family", "sh", "-c", script]);
    let open = "SELECT thread, state FROM states WHERE feed = 'family' AND unfinished ORDER BY 1";
    await_rows(&tine, open, &["cat,io", "sh,sleep"]);
    assert_eq!(recorder.signal("TERM").code(), Some(9));
}

#[test]
fn a_running_process_is_recorded_and_left_running() {
    let tine = Tine::new();
    let mut subject = Running::start(Command::new("sleep").arg("600"));
    let pid = subject.0.id().to_string();
    let mut recorder = Running::of(&tine, &["record", "--pid", &pid]);
    let open = "SELECT feed, state FROM states WHERE unfinished";
    await_rows(&tine, open, &["sleep,sleep"]);
    Command::new("sh")
        .args(["-c", &format!("kill -STOP {pid}")])
        .status()
        .unwrap();
    await_rows(&tine, open, &["sleep,stopped"]);
    assert!(recorder.signal("INT").success());
    assert!(subject.0.try_wait().unwrap().is_none());
    assert_eq!(tine.rows("SELECT live FROM feeds"), ["false"]);
}
