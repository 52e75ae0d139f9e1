//! The scheduler on a clock that the test moves. Each scheduler has its own engine, as a server has.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use tine_engine::{Config, Engine, Folders, Run, Scheduler};

use crate::slt::{Database, in_runtime};
use crate::support::{Tine, files_in};

/// Adds a row, leaves a file to show that it has, and then works until the knob is turned down.
const SLOW: &str = "$$ LET n = (SELECT min(n) FROM knob); INSERT INTO log VALUES (:due);
    COPY (SELECT 1) TO 'begun.csv'; SELECT count(*) FROM generate_series(1, :n) t(n) WHERE n % 7 = 3 $$";

struct World {
    tine: Tine,
    database: Database,
    now: Arc<AtomicI64>,
}

fn in_world(schedules: String, test: impl AsyncFnOnce(&mut World) + Send + 'static) {
    in_runtime(async move || {
        let tine = Tine::new();
        let mut world = World {
            database: Database::open(&tine),
            tine,
            now: Arc::default(),
        };
        world.set_clock("2027-01-01T00:00:00Z");
        world
            .sql("CREATE TABLE log (entry text); CREATE TABLE knob AS SELECT 9000000000000000 AS n")
            .await;
        world.sql(&schedules).await;
        test(&mut world).await;
    });
}

async fn pause() {
    tokio::time::sleep(Duration::from_millis(5)).await;
}

/// Ticks until nothing runs.
async fn settle(scheduler: &mut Scheduler) -> Vec<Run> {
    let mut runs = Vec::new();
    loop {
        runs.extend(scheduler.tick().await.into_iter().map(Result::unwrap));
        if scheduler.is_idle() {
            return runs;
        }
        pause().await;
    }
}

impl World {
    fn server(&self) -> Scheduler {
        let store = Some(self.tine.path("tine-store").display().to_string());
        let engine = Engine::open(Config {
            store,
            ..Config::default()
        });
        let [inputs, out] = ["scores", "out"].map(|name| Some(self.tine.path(name)));
        let now = Arc::clone(&self.now);
        let clock = Arc::new(move || now.load(Ordering::SeqCst));
        Scheduler::with_clock(
            engine.unwrap(),
            Folders {
                inputs,
                out,
                ..Folders::default()
            },
            clock,
        )
    }

    fn set_clock(&self, time: &str) {
        self.now
            .store(string_to_timestamp_nanos(time).unwrap(), Ordering::SeqCst);
    }

    fn wait(&self, seconds: i64) {
        self.now
            .fetch_add(seconds * 1_000_000_000, Ordering::SeqCst);
    }

    /// Each row's cells, joined by spaces.
    async fn sql(&mut self, sql: &str) -> Vec<String> {
        let rows = self
            .database
            .rows(sql)
            .await
            .expect(sql)
            .unwrap_or_default();
        rows.iter().map(|row| row.join(" ")).collect()
    }

    async fn log(&mut self) -> Vec<String> {
        self.sql("SELECT * FROM log").await
    }

    async fn history(&mut self) -> Vec<String> {
        self.sql("SELECT schedule, run, status, attempts, error FROM schedule_runs ORDER BY 1, 2")
            .await
    }

    /// Starts a [`SLOW`] run, and returns once it has staged its row.
    async fn begin(&self, scheduler: &mut Scheduler) {
        let _ = std::fs::remove_dir_all(self.tine.path("out"));
        assert!(scheduler.tick().await.is_empty());
        assert!(!scheduler.is_idle());
        while !files_in(&self.tine.path("out"))
            .iter()
            .any(|file| file.ends_with("begun.csv"))
        {
            pause().await;
        }
    }

    fn ingest(&self, feed: &str, dur: u32, options: &[&str]) {
        self.tine.write(
            "t.json",
            format!(r#"[{{"ph":"X","name":"a","pid":1,"tid":1,"ts":0,"dur":{dur}}}]"#),
        );
        self.tine
            .ok(&[&["ingest", "t.json", "--feed", feed], options].concat());
    }
}

#[test]
fn a_period_keeps_its_step_and_missed_runs_become_one() {
    let schedule = "CREATE SCHEDULE s EVERY '10s' AS INSERT INTO log VALUES (substr(:due, 15, 5))";
    in_world(schedule.into(), async |world| {
        let mut server = world.server();
        for (seconds, runs) in [(0, 0), (9, 0), (3, 1), (8, 1), (605, 1), (4, 0), (1, 1)] {
            world.wait(seconds);
            assert_eq!(settle(&mut server).await.len(), runs);
        }
        assert_eq!(world.log().await, ["00:10", "00:20", "00:30", "10:30"]);

        world.sql("ALTER SCHEDULE s PAUSE").await;
        world.wait(100);
        assert!(settle(&mut server).await.is_empty());
        world.sql("ALTER SCHEDULE s RUN NOW").await;
        assert_eq!(settle(&mut server).await.len(), 1);
        world.sql("ALTER SCHEDULE s RESUME").await;
        assert!(settle(&mut server).await.is_empty());
        world.wait(10);
        assert_eq!(settle(&mut server).await[0].number, 6);
    });
}

#[test]
fn a_time_of_day_comes_once_on_the_days_that_clocks_change() {
    for (start, pattern, expected) in [
        // 02:30 is skipped in spring, and comes twice in autumn.
        ("2027-03-27T22:10:00Z", "30 2 * * *", &["01:00"][..]),
        ("2027-10-30T22:10:00Z", "30 2 * * *", &["00:30"]),
        ("2027-10-30T22:10:00Z", "30 2,3 * * *", &["00:30", "02:30"]),
        (
            "2027-10-30T22:10:00Z",
            "0 * * * *",
            &["23:00", "00:00", "01:00", "02:00", "03:00"],
        ),
    ] {
        let action = "INSERT INTO log VALUES (substr(:due, 12, 5))";
        let schedule =
            format!("CREATE SCHEDULE s CRON '{pattern}' TIME ZONE 'Europe/Berlin' AS {action}");
        in_world(schedule, async move |world| {
            world.set_clock(start);
            let mut server = world.server();
            for _ in 0..32 {
                settle(&mut server).await;
                world.wait(600);
            }
            assert_eq!(world.log().await, expected, "{pattern}");
        });
    }
}

#[test]
fn each_new_feed_gets_one_run_from_one_of_two_servers() {
    in_world("SELECT 1".into(), async |world| {
        world.ingest("before", 1, &[]);
        let action = "INSERT INTO log VALUES (:feed); CREATE OR REPLACE FEED made AS SELECT 1 AS ts, 1 AS dur";
        world
            .sql(&format!("CREATE SCHEDULE s ON INGEST AS $$ {action} $$"))
            .await;
        for feed in ["z", "it's", "007", "z"] {
            world.ingest(feed, 1, &[]);
        }
        let (mut a, mut b) = (world.server(), world.server());
        let (of_a, of_b) = tokio::join!(settle(&mut a), settle(&mut b));
        assert_eq!(of_a.len() + of_b.len(), 3);

        world
            .sql("ALTER FEED z RENAME TO y; ALTER FEED y SET LABEL a = 'b'; ALTER SCHEDULE s PAUSE")
            .await;
        world.ingest("007", 2, &["--replace"]);
        assert!(settle(&mut a).await.is_empty());
        world
            .sql("ALTER SCHEDULE s RESUME; ALTER SCHEDULE s RUN NOW FOR before")
            .await;
        settle(&mut a).await;
        assert_eq!(world.log().await, ["z", "it's", "007", "before", "007"]);
    });
}

#[test]
fn a_run_that_is_killed_takes_effect_once_and_never_overlaps() {
    in_world(
        format!("CREATE SCHEDULE s EVERY '1h' AS {SLOW}; ALTER SCHEDULE s RUN NOW"),
        async |world| {
            let (mut first, mut second) = (world.server(), world.server());
            world.begin(&mut first).await;
            world
                .sql("ALTER SCHEDULE s RUN NOW; INSERT INTO knob VALUES (1)")
                .await;
            for _ in 0..10 {
                world.wait(4);
                first.tick().await;
                assert!(settle(&mut second).await.is_empty());
            }
            drop(first);
            assert!(world.log().await.is_empty() && world.history().await.is_empty());
            world.wait(10);
            settle(&mut second).await;
            assert_eq!(
                world.log().await,
                ["2027-01-01T00:00:00Z", "2027-01-01T00:00:50Z"]
            );
            assert_eq!(world.history().await, ["s 1 ok 2 NULL", "s 2 ok 1 NULL"]);
            assert_eq!(files_in(&world.tine.path("out")).len(), 2);
        },
    );
}

#[test]
fn a_server_that_was_only_slow_lands_nothing() {
    in_world(
        format!("CREATE SCHEDULE s EVERY '1h' TIMEOUT '10s' AS {SLOW}; ALTER SCHEDULE s RUN"),
        async |world| {
            let mut slow = world.server();
            world.begin(&mut slow).await;
            world.sql("INSERT INTO knob VALUES (1)").await;
            world.wait(10);
            settle(&mut world.server()).await;
            assert!(settle(&mut slow).await.is_empty());
            assert_eq!(world.history().await, ["s 1 ok 2 NULL"]);
            assert_eq!(world.log().await.len(), 1);
        },
    );
}

#[test]
fn a_run_that_keeps_killing_its_server_is_given_up_but_a_shutdown_does_not_count() {
    in_world(
        format!("CREATE SCHEDULE s EVERY '1h' AS {SLOW}; ALTER SCHEDULE s RUN"),
        async |world| {
            let mut server = world.server();
            world.begin(&mut server).await;
            server.shut_down().await.unwrap();
            for _ in 0..3 {
                world.begin(&mut world.server()).await;
                world.wait(10);
            }
            settle(&mut world.server()).await;
            assert_eq!(
                world.history().await,
                ["s 1 failed 3 the server stopped during each of 3 attempts"]
            );
        },
    );
}

#[test]
fn a_timeout_or_an_error_lands_no_write_and_stops_no_other_schedule() {
    let schedules = format!(
        "CREATE SCHEDULE slow EVERY '1h' TIMEOUT '2s' AS {SLOW}; ALTER SCHEDULE slow RUN;
         CREATE SCHEDULE broken EVERY '1s' AS $$ INSERT INTO log VALUES ('broken'); SELECT 1 / 0 $$;
         CREATE SCHEDULE gate EVERY '1s' AS $$ ASSERT 2 + 2 < 4 AS 'sums'; INSERT INTO log VALUES ('gate') $$"
    );
    in_world(schedules, async |world| {
        let mut server = world.server();
        world.begin(&mut server).await;
        world.wait(2);
        settle(&mut server).await;
        let expected = [
            "broken 1 failed 1 division by zero",
            "gate 1 failed 1 assertion failed: sums\\n  4 < 4 is false",
            "slow 1 failed 1 timed out after 2 s",
        ];
        assert_eq!(world.history().await, expected);
        assert_eq!(world.log().await, ["gate"]);
    });
}

#[test]
fn runs_that_change_the_same_thing_lose_no_update() {
    let add = "EVERY '1s' AS CREATE OR REPLACE TABLE knob AS SELECT n + 1 AS n FROM knob";
    in_world(
        format!("CREATE SCHEDULE a {add}; CREATE SCHEDULE b {add}; CREATE SCHEDULE c {add}"),
        async |world| {
            let mut server = world.server();
            for _ in 0..5 {
                settle(&mut server).await;
                world.wait(1);
            }
            assert_eq!(world.sql("SELECT n % 100 FROM knob").await, ["12"]);
        },
    );
}

#[test]
fn dropping_a_schedule_stops_its_run() {
    in_world(
        format!("CREATE SCHEDULE s EVERY '1h' AS {SLOW}; ALTER SCHEDULE s RUN"),
        async |world| {
            let mut server = world.server();
            world.begin(&mut server).await;
            world.sql("DROP SCHEDULE s").await;
            world.wait(3);
            assert!(settle(&mut server).await.is_empty());
            assert!(world.log().await.is_empty());
        },
    );
}

#[test]
fn files_stay_under_the_operators_folders() {
    let tine = Tine::new();
    tine.write("secret.csv", "n\n1\n");
    tine.write(
        "scores/team/daily.sql",
        "COPY (SELECT :n AS n) TO 'a/n.csv'; ASSERT (SELECT :n AS n) MATCHES 'n.csv'",
    );
    tine.write("scores/team/n.csv", "n\n7\n");
    let outside = format!(
        "COPY (SELECT 1) TO '{}'",
        tine.path("escaped.csv").display()
    );
    let run = |action: &str, options: &[&str]| {
        tine.ok(&[
            "sql",
            &format!("CREATE OR REPLACE SCHEDULE s EVERY '1h' AS {action}; ALTER SCHEDULE s RUN"),
        ]);
        let output = tine.run(&[&["serve", "--once"], options].concat());
        (
            output.status.success(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    let folders = ["--scores", "scores", "--out", "out"];
    for (action, options, refusal) in [
        (&*outside, &folders[..], "not within the folder"),
        (
            "COPY (SELECT 1) TO '../../../escaped.csv'",
            &folders,
            "not within the folder",
        ),
        (
            "ASSERT (SELECT 2 AS n) MATCHES '../secret.csv'",
            &folders,
            "not within the folder",
        ),
        ("COPY (SELECT 1) TO 'escaped.csv'", &[], "tine serve --out"),
        ("RUN 'secret.csv'", &[], "tine serve --scores"),
        ("DROP SCHEDULE s", &[], "cannot change schedules"),
    ] {
        let (succeeded, said) = run(action, options);
        assert!(!succeeded && said.contains(refusal), "{action}: {said}");
    }
    assert!(!tine.path("escaped.csv").exists() && !tine.path("out").exists());
    assert!(run("RUN 'team/daily.sql' SET n = 7", &folders).0);
    let folder = tine
        .rows("SELECT files FROM schedule_runs WHERE status = 'ok'")
        .remove(0);
    assert_eq!(tine.read(&format!("{folder}/a/n.csv")), "n\n7\n");
}

#[test]
fn two_real_servers_that_are_killed_leave_a_row_for_each_run() {
    let tine = Tine::new();
    let schedule = |name| {
        format!(
            "CREATE SCHEDULE {name} EVERY '100ms' AS $$ INSERT INTO log VALUES ('{name}', :due); INSERT INTO log VALUES ('{name}', :due) $$;"
        )
    };
    tine.ok(&[
        "sql",
        &format!(
            "CREATE TABLE log (schedule text, due timestamptz); {}",
            ["a", "b", "c"].map(schedule).concat()
        ),
    ]);
    let servers = [(); 2].map(|()| {
        let mut command = tine.command(&["serve", "--pg", "127.0.0.1:0"]);
        command
            .env("TMPDIR", tine.path(""))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    });
    let has_run =
        (0..600).any(|_| tine.rows("SELECT count(*) >= 40 FROM schedule_runs") == ["true"]);
    for mut server in servers {
        server.kill().unwrap();
        server.wait().unwrap();
    }
    assert!(has_run);
    let runs = tine.rows("SELECT schedule, due, 2 FROM schedule_runs ORDER BY 1, run");
    assert_eq!(
        tine.rows("SELECT schedule, due, count(*) FROM log GROUP BY 1, 2 ORDER BY 1, 2"),
        runs
    );
}
