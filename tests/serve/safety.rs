use tokio::io::AsyncWriteExt;

use super::{ENDLESS, PASSWORD, Server, pause, refusal, sqlstate, value};

#[tokio::test]
async fn only_the_right_password_logs_in() {
    let server = Server::start(&[]);
    for (user, password) in [("tine", "wrong"), ("tine", ""), ("postgres", PASSWORD)] {
        let error = server.log_in(user, password).await.expect_err(user);
        assert_eq!(error.code().unwrap().code(), "28P01");
    }
}

#[tokio::test]
async fn the_reader_changes_nothing() {
    let server = Server::start(&[]);
    server.tine.ok(&["sql", "CREATE VIEW kept AS SELECT 1"]);
    let reader = server.log_in("reader", PASSWORD).await.unwrap();
    for sql in [
        "DROP FEED basic",
        "ALTER FEED basic SHIFT 1",
        "CREATE FEED f AS SELECT 1 AS ts, 1 AS dur",
        "CREATE VIEW v AS SELECT 1",
        "DROP VIEW kept",
        "SET default_transaction_read_only = off; DROP FEED basic",
        "PREPARE p AS DROP VIEW kept; EXECUTE p",
    ] {
        assert_eq!(sqlstate(&reader, sql).await, "42501", "{sql}");
    }
    // Dropping a temporary view must not cascade into the store.
    server
        .tine
        .ok(&["sql", "CREATE VIEW built_on AS SELECT * FROM kept"]);
    let shadow = "CREATE TEMP VIEW kept AS SELECT 2; DROP VIEW kept CASCADE";
    reader.batch_execute(shadow).await.unwrap();
    assert_eq!(value(&reader, "SELECT * FROM built_on").await, "1");
}

#[tokio::test]
async fn the_network_cannot_touch_files() {
    let server = Server::start(&[]);
    server.tine.write("secret.csv", "a\n1\n");
    let client = server.client().await;
    for sql in [
        "COPY (SELECT 1) TO 'out.csv'",
        "COPY (SELECT 1 AS dur) TO 'out.csv' (FIGURE histogram, FORMAT svg)",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'out.csv'",
        "PREPARE p AS COPY (SELECT 1) TO 'out.csv'; EXECUTE p",
        "CREATE TEMP TABLE t (a text); COPY t FROM 'secret.csv'",
        "CREATE EXTERNAL TABLE e STORED AS CSV LOCATION 'secret.csv'",
        "SELECT * FROM 'secret.csv'",
        "SELECT * FROM read_csv('secret.csv')",
        "SET datafusion.runtime.temp_directory = 'out.csv'",
        "SELECT set_config('datafusion.execution.batch_size', '1', false)",
    ] {
        refusal(&client, sql).await;
    }
    assert!(!server.tine.path("out.csv").exists());
}

#[tokio::test]
async fn cancelling_a_timeout_and_leaving_each_stop_the_work() {
    let server = Server::start(&[]);
    let client = server.client().await;
    let cancel = async {
        loop {
            pause(200).await;
            server.cancel(&client).await;
        }
    };
    tokio::select! {
        code = sqlstate(&client, ENDLESS) => assert_eq!(code, "57014"),
        () = cancel => {}
    }
    server.comes_to_rest().await;

    let many = "(SELECT n AS ts, 1000000 AS dur FROM generate_series(1, 1000000) t(n))";
    for endless in [
        ENDLESS,
        &format!("SELECT sum(dur) FROM interval_join({many}, {many})"),
    ] {
        let timed = format!("SET statement_timeout = 1000; {endless}");
        assert!(refusal(&client, &timed).await.message().contains("timeout"));
        server.comes_to_rest().await;
    }

    let mut leaving = server.bare().await;
    leaving.send(b'Q', format!("{ENDLESS}\0").as_bytes()).await;
    pause(300).await;
    drop(leaving);
    server.comes_to_rest().await;
}

#[tokio::test]
async fn limits_are_stated_when_they_are_met() {
    let server = Server::start(&["--max-connections", "2"]);
    let (client, mut socket) = (server.client().await, server.bare().await);
    let third = server.log_in("tine", PASSWORD).await.expect_err("a third");
    assert_eq!(third.code().unwrap().code(), "53300");
    for sql in [
        format!("SELECT 1{}", "+1".repeat(100_000)),
        format!("SELECT {}1{}", "(".repeat(500), ")".repeat(500)),
        format!("SELECT '{}'", "x".repeat(17 << 20)),
    ] {
        let error = client.simple_query(&sql).await.err().unwrap();
        assert_eq!(error.code().unwrap().code(), "54001");
    }
    let nested = |call: &str| format!("SELECT {}1{}", call.repeat(50), ")".repeat(50));
    assert_eq!(value(&client, &nested("abs(")).await, "1");
    refusal(&client, &nested("cast(")).await;
    socket.0.write_all(b"Q\x7f\xff\xff\xff").await.unwrap();
    assert!(socket.answer().await[0].1.contains("FATAL"));
    assert_eq!(
        value(&client, &format!("SELECT 1{}", "+1".repeat(300))).await,
        "301"
    );
}

#[tokio::test]
async fn a_query_that_cannot_fit_fails_alone() {
    let server = Server::start(&["--memory", "64MB"]);
    let client = server.client().await;
    let hoard = "SELECT cardinality(array_agg(n)) FROM generate_series(1, 100000000) t(n)";
    assert_eq!(sqlstate(&client, hoard).await, "53200");
    assert_eq!(value(&client, "SELECT count(*) FROM feeds").await, "4");
}

#[cfg(unix)]
#[tokio::test]
async fn shutdown_tells_every_client_and_exits_cleanly() {
    let mut server = Server::start(&[]);
    let (mut idle, mut busy) = (server.bare().await, server.bare().await);
    busy.send(b'Q', format!("{ENDLESS}\0").as_bytes()).await;
    let id = server.process.id().to_string();
    let sent = std::process::Command::new("sh")
        .args(["-c", "kill $0", &id])
        .status();
    assert!(sent.unwrap().success());
    for socket in [&mut idle, &mut busy] {
        assert!(socket.answer().await.last().unwrap().1.contains("57P01"));
    }
    assert!(server.process.wait().unwrap().success());
}
