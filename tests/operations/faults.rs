//! `kill -9` and a full disk. `store/tests/simulation` goes through far more faults.

use std::process::{Command, Stdio};
use std::time::Duration;

use super::{CENSUS, trace, with_runs};
use crate::support::{Tine, files_in};

const FREE_ALL: [&str; 5] = ["compact", "--grace", "0", "--abandon-after", "0"];

fn file_count(tine: &Tine) -> usize {
    let folders =
        ["intervals", "samples", "manifests", "log"].map(|it| tine.path("tine-store").join(it));
    // Files come and go meanwhile.
    let entries = folders.iter().flat_map(|folder| folder.read_dir().unwrap());
    entries.count()
}

#[test]
fn an_ingest_that_is_killed_leaves_whole_feeds_and_files_that_can_be_freed() {
    let tine = with_runs(&[300]);
    let whole = tine.rows(CENSUS).remove(0).replace("run0", "");
    for copy in 0..30 {
        tine.write(format!("copies/{copy}.json"), trace(0, 300));
    }
    let mut stored = 1;
    for round in 0..8 {
        let before = file_count(&tine);
        let mut ingest = tine.command(&["ingest", "copies"]);
        let mut ingest = ingest
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while file_count(&tine) <= before + round && ingest.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(200));
        }
        ingest.kill().unwrap();
        ingest.wait().unwrap();
        let feeds = tine.rows(CENSUS);
        assert!(
            feeds.len() >= stored && feeds.iter().all(|it| it.ends_with(&whole)),
            "{feeds:?}"
        );
        stored = feeds.len();
    }
    tine.ok(&["ingest", "copies"]);
    tine.ok(&FREE_ALL);
    assert_eq!(tine.rows(CENSUS).len(), 31);
    let count = |folder| files_in(&tine.path(folder)).len();
    assert_eq!(count("tine-store") - count("tine-store/log"), 31 * 3);
    tine.ok(&["check"]);
}

/// No file can grow past `blocks` of 512 bytes.
#[cfg(unix)]
fn with_little_room(tine: &Tine, blocks: usize, arguments: &[&str]) -> std::process::Output {
    let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\"");
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        &script,
        "sh",
        env!("CARGO_BIN_EXE_tine"),
        "--store",
        "tine-store",
    ]);
    shell
        .args(arguments)
        .current_dir(tine.path(""))
        .output()
        .unwrap()
}

#[cfg(unix)]
#[test]
fn a_full_disk_fails_the_write_and_harms_nothing() {
    let tine = with_runs(&[300]);
    tine.write("large.json", trace(1, 5000));
    tine.ok(&["sql", "CREATE TABLE t AS SELECT * FROM intervals; CREATE FEED old AS SELECT * FROM t; DROP FEED old"]);
    let (census, files) = (tine.rows(CENSUS), files_in(&tine.path("tine-store")));
    for (blocks, command) in [
        (0, &["ingest", "large.json"][..]),
        (16, &["ingest", "large.json", "--feed", "run0", "--replace"]),
        (2, &["sql", "INSERT INTO t SELECT * FROM t"]),
        (0, &["sql", "DROP FEED run0"]),
    ] {
        let output = with_little_room(&tine, blocks, command);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && error.contains("make room"),
            "{error}"
        );
        assert_eq!(files_in(&tine.path("tine-store")), files, "{command:?}");
    }
    // Reading and freeing need no room.
    for command in [&["sql", CENSUS][..], &["check"], &FREE_ALL] {
        assert!(
            with_little_room(&tine, 0, command).status.success(),
            "{command:?}"
        );
    }
    assert!(files_in(&tine.path("tine-store")).len() < files.len());
    assert_eq!(tine.rows(CENSUS), census);
    tine.ok(&["ingest", "large.json"]);
}
