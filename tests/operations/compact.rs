//! `tine compact`, beside readers and writers.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::TryStreamExt;
use tine_engine::{Outcome, parse};

use super::{CENSUS, with_runs};
use crate::slt::{Database, in_runtime};
use crate::support::files_in;

#[test]
fn a_dropped_feed_outlasts_its_readers_and_then_goes() {
    in_runtime(async || {
        let tine = with_runs(&[100, 100]);
        tine.write("tine-store/intervals/notes.txt", "not Tine's");
        let nested = ["--store", "tine-store/live"];
        tine.ok(&[&nested[..], &["ingest", "runs"]].concat());
        let mut reader = Database::open(&tine);
        let statement = &parse("SELECT * FROM intervals").unwrap()[0];
        let Ok(Outcome::Rows(rows)) = reader.0.execute(statement, Vec::new()).await else {
            panic!("a query gives rows")
        };
        tine.ok(&["sql", "DROP FEED run0"]);
        let said = tine.ok(&["compact", "--abandon-after", "0"]);
        assert!(
            said.contains("Freed 0 files") && said.contains("Kept 3 files"),
            "{said}"
        );
        let rows: Vec<_> = rows.try_collect().await.unwrap();
        assert_eq!(rows.iter().map(|it| it.num_rows()).sum::<usize>(), 200);

        assert!(
            tine.error(&["compact", "--grace", "10"])
                .contains("needs a unit")
        );
        assert!(
            tine.ok(&["compact", "--grace", "0"])
                .contains("Freed 3 files")
        );
        assert_eq!(
            tine.path("tine-store/intervals")
                .read_dir()
                .unwrap()
                .count(),
            2
        );
        assert_eq!(tine.rows(CENSUS).len(), 1);
        tine.ok(&[&nested[..], &["check"]].concat());
    });
}

#[test]
fn it_merges_and_trims_while_others_write_and_one_that_slept_misses_nothing() {
    const ROWS: usize = 110;
    in_runtime(async || {
        let tine = with_runs(&[10]);
        let mut sleeper = Database::open(&tine);
        sleeper.rows("CREATE TABLE t (n bigint)").await.unwrap();
        let is_done = AtomicBool::new(false);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                while !is_done.load(Relaxed) {
                    tine.ok(&["compact", "--grace", "0"]);
                }
            });
            let inserts =
                String::from_iter((0..ROWS).map(|n| format!("INSERT INTO t VALUES ({n});")));
            let writers = [(); 2].map(|()| tine.command(&["sql", &inserts]));
            let writers = writers.map(|mut it| threads.spawn(move || it.output()));
            let outputs = writers.map(|it| it.join());
            is_done.store(true, Relaxed);
            for output in outputs.map(|it| it.unwrap().unwrap()) {
                assert!(
                    output.status.success(),
                    "{}",
                    String::from_utf8_lossy(&output.stderr)
                );
            }
        });
        tine.ok(&["compact", "--grace", "0"]);
        let count = |folder| files_in(&tine.path("tine-store").join(folder)).len();
        assert_eq!((count("tables"), count("checkpoints")), (1, 2));
        assert!(count("log") < 3 * 64);

        sleeper.rows("INSERT INTO t VALUES (0)").await.unwrap();
        let expected = format!("{},{}", 2 * ROWS + 1, ROWS * (ROWS - 1));
        assert_eq!(tine.rows("SELECT count(n), sum(n) FROM t"), [expected]);
        tine.ok(&["check"]);
    });
}

#[test]
fn a_server_follows_a_store_that_is_removed_and_made_anew() {
    in_runtime(async || {
        let tine = with_runs(&[10, 10]);
        let mut server = Database::open(&tine);
        assert_eq!(server.rows(CENSUS).await.unwrap().unwrap().len(), 2);
        std::fs::remove_dir_all(tine.path("tine-store")).unwrap();
        tine.ok(&["ingest", "runs/run1.json"]);
        server.rows("ALTER FEED run1 RENAME TO new").await.unwrap();
        assert_eq!(tine.rows("SELECT feed FROM feeds"), ["new"]);
    });
}
