//! Stores in a bucket. `tests/operations/run` starts MinIO and runs the ignored tests here.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};

use super::{CENSUS, Running, cluster, trace, with_runs};
use crate::slt::{Database, in_runtime, run_suite};
use crate::support::{Tine, files_in, in_checkout};

/// The script's server, which must be this machine's.
fn endpoint() -> String {
    let url = std::env::var("AWS_ENDPOINT_URL").expect("run tests/operations/run");
    assert!(url.starts_with("http://127.0.0.1:") && std::env::var("AWS_ACCESS_KEY_ID").is_ok());
    url.replace("http://", "")
}

fn bucket() -> AmazonS3 {
    endpoint();
    let builder = AmazonS3Builder::from_env().with_allow_http(true);
    builder.with_bucket_name("tine").build().unwrap()
}

fn prefix_of(tine: &Tine) -> String {
    let folder = tine.path("");
    format!("teams/a b{}", folder.file_name().unwrap().to_str().unwrap())
}

/// Copies the local store to the bucket, as a restore would, and returns its URL.
async fn upload(tine: &Tine) -> String {
    let (root, bucket) = (tine.path("tine-store"), bucket());
    for file in files_in(&root) {
        let name = Path::new(&prefix_of(tine)).join(file.strip_prefix(&root).unwrap());
        let (name, bytes) = (name.to_str().unwrap().into(), std::fs::read(file).unwrap());
        bucket.put(&name, bytes.into()).await.unwrap();
    }
    format!("s3://tine/{}", prefix_of(tine))
}

fn on_s3(tine: &Tine, arguments: &[&str]) -> Command {
    endpoint();
    let mut command = tine.command(arguments);
    command.env("TINE_STORE", format!("s3://tine/{}", prefix_of(tine)));
    command.env("TINE_CACHE", tine.path("cache"));
    command
}

#[track_caller]
fn said(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let [out, errors] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    assert_eq!(output.status.code(), Some(status), "{command:?}: {errors}");
    if status == 0 { out } else { errors }
}

/// Passes requests on to MinIO, and keeps the first line of each.
fn counting_proxy() -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, seen) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::<Mutex<Vec<_>>>::default(),
    );
    let (url, requests) = (
        format!("http://{}", listener.local_addr().unwrap()),
        Arc::clone(&seen),
    );
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, seen) = (TcpStream::connect(endpoint()).unwrap(), Arc::clone(&seen));
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            std::thread::spawn(move || {
                let mut buffer = [0; 1 << 16];
                while let Ok(read @ 1..) = client.read(&mut buffer) {
                    let text = String::from_utf8_lossy(&buffer[..read]);
                    let first = text.lines().next().filter(|it| it.ends_with(" HTTP/1.1"));
                    seen.lock().unwrap().extend(first.map(str::to_owned));
                    let _ = server.write_all(&buffer[..read]);
                }
                server.shutdown(Shutdown::Both)
            });
        }
    });
    (url, requests)
}

/// Every address here is a port of this test's own.
#[test]
fn without_credentials_nothing_is_asked_for_them() {
    let (tine, listener) = (Tine::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let own = format!("http://{}", listener.local_addr().unwrap());
    let mut command = tine.command(&["--store", "s3://tine/x", "sql", "SELECT 1"]);
    command
        .env_clear()
        .envs([("AWS_ENDPOINT_URL", &own), ("AWS_METADATA_ENDPOINT", &own)]);
    assert!(said(&mut command, 2).contains("AWS_ACCESS_KEY_ID"));
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
#[ignore = "needs MinIO"]
fn every_command_works() {
    let tine = Tine::new();
    let ok = |arguments: &[&str]| said(&mut on_s3(&tine, arguments), 0);
    let basic = in_checkout("tests/traces/basic.trace");
    tine.write("a.json", trace(0, 200));
    tine.write("b.json", trace(1, 200));
    tine.write(
        "score.sql",
        "ASSERT (SELECT count(args) FROM intervals WHERE feed = 'a') = 200 AS 'whole'",
    );
    ok(&["demo"]);
    ok(&["ingest", "a.json", "b.json", basic.to_str().unwrap()]);
    ok(&[
        "plot",
        "histogram",
        "SELECT dur FROM intervals WHERE feed = 'a'",
        "-o",
        "a.svg",
    ]);
    ok(&["export", "a", "-o", "exported.json"]);
    ok(&["run", "score.sql"]);
    ok(&["report", "basic", "-o", "report.html"]);
    ok(&[
        "sql",
        "CREATE TABLE t (n bigint); CREATE FEED c AS SELECT * FROM intervals WHERE feed = 'a';
        CREATE SCHEDULE s ON INGEST AS INSERT INTO t VALUES (1); DROP FEED audio",
    ]);
    ok(&["ingest", "b.json", "--feed", "d"]);
    ok(&["serve", "--once"]);
    ok(&["diff", "a", "b"]);
    assert_eq!(ok(&["sql", "--format", "csv", "SELECT n FROM t"]), "n\n1\n");
    let mut follow = on_s3(&tine, &["ingest", "--follow", "-", "--feed", "followed"]);
    said(
        follow.stdin(std::fs::File::open(tine.path("a.json")).unwrap()),
        0,
    );
    ok(&[
        "sql",
        "INSERT INTO events (feed, ts, name) VALUES ('open', 1, 'x')",
    ]);
    if cfg!(target_os = "linux") {
        ok(&["record", "--", "sleep", "0.3"]);
    }
    assert!(!ok(&["compact", "--grace", "0"]).contains("Freed 0"));
    assert!(ok(&["check"]).contains("no damage"));
    assert!(!tine.path("tine-store").exists());

    let mut wrong_key = on_s3(&tine, &["check"]);
    assert!(said(wrong_key.env("AWS_SECRET_ACCESS_KEY", "wrong"), 2).contains("signature"));
    let mut no_bucket = on_s3(
        &tine,
        &["--store", "s3://absent", "sql", "SELECT * FROM feeds"],
    );
    assert!(said(&mut no_bucket, 2).contains("bucket does not exist"));
}

#[test]
#[ignore = "needs MinIO"]
fn writers_share_a_bucket_with_a_compactor() {
    let tine = Tine::new();
    let ok = |arguments: &[&str]| said(&mut on_s3(&tine, arguments), 0);
    ok(&["sql", "CREATE TABLE t (n bigint)"]);
    std::thread::scope(|threads| {
        for writer in 0..4 {
            let (tine, ok) = (&tine, &ok);
            threads.spawn(move || {
                tine.write(format!("{writer}.json"), trace(0, 100));
                ok(&["ingest", &format!("{writer}.json")]);
                ok(&[
                    "sql",
                    &format!("INSERT INTO t VALUES ({writer});").repeat(50),
                ]);
            });
        }
        (0..4).for_each(|_| drop(ok(&["compact", "--grace", "0"])));
    });
    ok(&["compact", "--grace", "0"]);
    let sql = "SELECT count(n) || ' ' || sum(n) || ' ' || (SELECT count(args) FROM intervals) AS x FROM t";
    assert_eq!(ok(&["sql", "--format", "csv", sql]), "x\n200 300 400\n");
    ok(&["check"]);
}

#[test]
#[ignore = "needs MinIO"]
fn a_query_makes_few_requests_and_the_cache_never_hides_or_causes_damage() {
    in_runtime(async || {
        let tine = with_runs(&[150_000, 100]);
        upload(&tine).await;
        let (proxy, requests) = counting_proxy();
        // The requests for the log, for manifests and for data.
        let cost = |sql: &str| {
            let mut query = on_s3(&tine, &["sql", sql]);
            assert_eq!(
                said(query.env("AWS_ENDPOINT_URL", &proxy), 0),
                tine.ok(&["sql", sql])
            );
            let seen = std::mem::take(&mut *requests.lock().unwrap());
            let count = |word| seen.iter().filter(|line| line.contains(word)).count();
            let (manifests, data) = (count("manifests"), count(".parquet"));
            [seen.len() - manifests - data, manifests, data]
        };
        let files = files_in(&tine.path("tine-store/intervals"));
        let pages = files
            .iter()
            .map(|it| it.metadata().unwrap().len().div_ceil(1 << 20));
        let pages = pages.sum::<u64>() as usize;
        let window =
            "SELECT * FROM intervals WHERE feed = 'run0' AND name = 'pause' AND ts < 900000";
        assert_eq!(cost(window), [5, 1, 1]);
        assert_eq!(cost(CENSUS), [5, 1, pages - 1]);
        assert_eq!(cost(CENSUS), [5, 0, 0]);

        for page in files_in(&tine.path("cache")) {
            std::fs::write(page, "torn").unwrap();
        }
        assert!(cost(CENSUS)[2] >= pages);
        cost(CENSUS);
        assert_eq!(cost(CENSUS), [5, 0, 0]);

        let (bucket, folder) = (bucket(), format!("{}/intervals", prefix_of(&tine)));
        let mut listed = bucket.list(Some(&folder.into()));
        let victim = futures::StreamExt::next(&mut listed)
            .await
            .unwrap()
            .unwrap()
            .location;
        bucket.put(&victim, "short".into()).await.unwrap();
        assert!(said(&mut on_s3(&tine, &["check"]), 2).contains(victim.as_ref()));
        let error = said(
            on_s3(&tine, &["sql", CENSUS]).env("TINE_CACHE_SIZE", "0"),
            2,
        );
        assert!(
            error.contains(victim.as_ref()) && error.contains("shorter"),
            "{error}"
        );
    });
}

#[test]
#[ignore = "needs MinIO"]
fn the_sql_logic_suite_passes_on_three_workers() {
    in_runtime(async || {
        let home = Tine::new();
        let workers = [(); 3].map(|()| Running::worker(&home));
        let open =
            async |tine: &Tine| Database::on_workers(&upload(tine).await, cluster(&workers)).await;
        let plan = open(&Tine::with_feeds())
            .await
            .rows(&format!("EXPLAIN {CENSUS}"))
            .await;
        assert!(format!("{plan:?}").contains("workers=3"), "{plan:?}");
        run_suite(open).await;
    });
}
