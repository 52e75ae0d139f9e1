use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Running, await_rows, contents};
use crate::support::{Tine, in_checkout};

/// On each of three threads, a `main` that stays open, and in it `step`s that each hold a `leaf`.
fn steps(range: std::ops::Range<usize>) -> String {
    let step = |step: usize| {
        let (tid, ts) = (step % 3, 10 * step);
        let record = |phase, name, ts| {
            format!(r#"{{"ph":"{phase}","name":"{name}","tid":{tid},"ts":{ts},"dur":2}},"#)
        };
        let main = if step < 3 {
            record("B", "main", ts)
        } else {
            String::new()
        };
        main + &record("B", "step", ts)
            + &record("X", "leaf", ts + 1)
            + &record("E", "step", ts + 5)
            + "\n"
    };
    let start = if range.start == 0 { "[" } else { "" };
    start.to_owned() + &range.map(step).collect::<String>()
}

#[test]
fn kills_at_random_moments_lose_and_double_nothing_of_a_growing_file() {
    let (tine, mut random) = (Tine::new(), StdRng::seed_from_u64(10));
    let text = steps(0..6000);
    let mut file = File::create(tine.path("run.json")).unwrap();
    let follow = || Running::of(&tine, &["ingest", "--follow", "run.json"]);
    let mut follower = follow();
    for piece in text.as_bytes().chunks(text.len() / 60) {
        file.write_all(piece).unwrap();
        std::thread::sleep(Duration::from_millis(random.random_range(0..100)));
        if random.random_bool(0.25) {
            // Killed as it closes, it may leave the feed closing, closed or neither.
            if random.random_bool(0.3) {
                let stop = format!("kill {}", follower.0.id());
                std::process::Command::new("sh")
                    .args(["-c", &stop])
                    .status()
                    .unwrap();
                std::thread::sleep(Duration::from_millis(random.random_range(0..200)));
            }
            drop(follower);
            follower = follow();
        }
    }
    let whole = "SELECT count(*), bool_and(live) FROM intervals JOIN feeds USING (feed)";
    await_rows(&tine, whole, &["12003,true"]);
    assert!(follower.signal("INT").success());
    tine.ok(&["ingest", "run.json", "--feed", "file"]);
    assert_eq!(contents(&tine, "run"), contents(&tine, "file"));
    assert!(
        tine.ok(&["ingest", "run.json"])
            .contains("already has this content")
    );
    tine.ok(&["check"]);
}

#[test]
fn queries_filters_and_figures_give_on_a_live_feed_what_they_give_on_its_file() {
    let tine = Tine::new();
    let mut follower = Running::of(&tine, &["ingest", "--follow", "-", "--feed", "live"]);
    // Each is large enough to be a segment, and ends within a call.
    let text = steps(0..4500);
    let mut pipe = follower.0.stdin.take().unwrap();
    let mut sent = 0;
    for steps in [1500, 3000, 4500] {
        let (end, _) = text.match_indices(r#"{"ph":"E""#).nth(steps - 1).unwrap();
        pipe.write_all(&text.as_bytes()[std::mem::replace(&mut sent, end)..end])
            .unwrap();
        await_rows(
            &tine,
            "SELECT count(*) FROM intervals",
            &[&format!("{}", 2 * steps + 3)],
        );
    }
    tine.write("file.json", &text[..sent]);
    tine.ok(&["ingest", "file.json"]);

    let ordered =
        "SELECT thread, ts, dur, depth, self_dur, unfinished FROM calls ORDER BY feedlet, ts, id";
    let queries = [
        ordered,
        "SELECT ts, name FROM calls ORDER BY ts, id",
        "SELECT count(*), sum(dur) FROM calls WHERE name = 'leaf' AND ts + dur > 20000000",
        "SELECT path, count, dur, self_dur FROM call_tree(calls) ORDER BY path",
        "SELECT count(*) FROM subtree((SELECT * FROM calls WHERE name = 'main' AND thread = 'thread 1'))",
        "SELECT count(*), max(value) FROM concurrency(calls)",
        "SELECT thread, frames FROM stacks_at('FEED', 14991500) ORDER BY thread",
        "SELECT count(*), min(lag) FROM (SELECT ts - lag(ts) OVER (PARTITION BY feedlet ORDER BY ts) AS lag FROM calls)",
        "SELECT replace(svg, 'FEED', '') FROM figure('flamegraph', calls)",
    ];
    let script = |feed: &str, queries: &str| {
        let view = "CREATE TEMP VIEW calls AS SELECT * FROM intervals WHERE feed = 'FEED'";
        tine.ok(&[
            "sql",
            "--format",
            "csv",
            &format!("{view}; {queries}").replace("FEED", feed),
        ])
    };
    assert_eq!(
        script("live", &queries.join(";")),
        script("file", &queries.join(";"))
    );
    let plan = script("live", &format!("EXPLAIN {ordered}"));
    assert!(
        plan.contains("merged") && !plan.contains("SortExec"),
        "{plan}"
    );
    tine.ok(&["export", "live", "-o", "exported.json"]);

    // It keeps its feed through a rename, and what else was altered.
    let alter = "ALTER FEED live RENAME TO later; ALTER FEED later SET LABEL k = 'v'; \
        CREATE SCHEDULE tally ON INGEST AS SELECT 1";
    tine.ok(&["sql", alter]);
    tine.ok(&["serve", "--once"]);
    assert_eq!(tine.rows("SELECT count(*) FROM schedule_runs"), ["0"]);
    drop(pipe);
    assert!(follower.0.wait().unwrap().success());
    assert_eq!(contents(&tine, "later"), contents(&tine, "file"));
    assert_eq!(
        tine.rows("SELECT feed FROM feeds WHERE labels ->> 'k' = 'v'"),
        ["later"]
    );
    tine.ok(&["serve", "--once"]);
    assert_eq!(
        tine.rows("SELECT feed, status FROM schedule_runs"),
        ["later,ok"]
    );
}

#[test]
fn a_tuningfork_socket_and_a_replay_end_as_the_file() {
    let (tine, trace) = (Tine::new(), in_checkout("tests/traces/basic.trace"));
    let (bytes, trace) = (std::fs::read(&trace).unwrap(), trace.to_string_lossy());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("tcp://{}", listener.local_addr().unwrap());
    let program = std::thread::spawn(move || {
        let mut socket = listener.accept().unwrap().0;
        for piece in bytes.chunks(bytes.len() / 10) {
            socket.write_all(piece).unwrap();
            std::thread::sleep(Duration::from_millis(30));
        }
    });
    tine.ok(&["ingest", "--follow", &address, "--feed", "socket"]);
    program.join().unwrap();
    tine.ok(&["ingest", "--replay", "1000", &trace, "--feed", "replayed"]);
    tine.ok(&["ingest", &trace]);
    let file = contents(&tine, "basic");
    assert_eq!(
        (&contents(&tine, "socket"), &contents(&tine, "replayed")),
        (&file, &file)
    );

    let refused = tine.error(&["ingest", "--follow", &address]);
    assert!(refused.contains("cannot connect") && refused.contains("--reconnect"));
    assert_eq!(tine.rows("SELECT count(*) FROM feeds"), ["3"]);
}

#[test]
fn a_replay_holds_back_what_is_still_to_come() {
    let tine = Tine::new();
    tine.write(
        "slow.json",
        steps(0..2) + r#"{"ph":"i","name":"later","ts":9e9}]"#,
    );
    let mut player = Running::of(&tine, &["ingest", "--replay", "1", "slow.json"]);
    await_rows(&tine, "SELECT live, end_ts FROM feeds", &["true,15000"]);
    assert_eq!(
        tine.rows("SELECT name FROM intervals WHERE unfinished"),
        ["main", "main"]
    );
    assert!(player.signal("TERM").success());
    assert_eq!(tine.rows("SELECT live, end_ts FROM feeds"), ["false,15000"]);
}

#[test]
fn a_source_that_is_no_trace_replaces_nothing() {
    let tine = Tine::new();
    tine.write("run.json", steps(0..3));
    tine.ok(&["ingest", "run.json"]);
    assert!(
        tine.error(&["ingest", "--follow", "run.json"])
            .contains("--replace")
    );
    let jfr = in_checkout("examples/traces/bank-g1.jfr");
    let refused = tine.error(&[
        "ingest",
        "--follow",
        &jfr.to_string_lossy(),
        "--feed",
        "run",
        "--replace",
    ]);
    assert!(
        refused.contains("jfr cannot be read as it arrives"),
        "{refused}"
    );
    assert_eq!(
        tine.rows("SELECT count(*) FROM intervals WHERE feed = 'run'"),
        ["9"]
    );
    assert!(
        tine.error(&["ingest", "--follow", "tcp://host"])
            .contains("tcp://HOST:PORT")
    );
    assert!(
        tine.error(&["ingest", "run.json", "--retain-for", "1h"])
            .contains("--follow")
    );
}

#[test]
fn rows_past_their_age_go_even_while_nothing_arrives() {
    let tine = Tine::new();
    let mut follower = Running::of(&tine, &["ingest", "--follow", "-"]);
    let mut pipe = follower.0.stdin.take().unwrap();
    pipe.write_all(steps(0..9).as_bytes()).unwrap();
    await_rows(&tine, "SELECT count(*) FROM intervals", &["21"]);
    tine.ok(&["sql", "ALTER FEED stdin SET RETENTION AGE '1s'"]);
    await_rows(&tine, "SELECT name FROM intervals", &["main"; 3]);
    tine.ok(&["sql", "ALTER FEED stdin SET RETENTION NONE"]);
    pipe.write_all(steps(9..10).as_bytes()).unwrap();
    drop(pipe);
    assert!(follower.0.wait().unwrap().success());
    let kept = tine.rows("SELECT name, depth FROM intervals WHERE feedlet = 0");
    assert_eq!(kept, ["main,0", "step,1", "leaf,2"]);
}
