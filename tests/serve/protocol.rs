use std::time::{Duration, SystemTime};

use tokio_postgres::error::ErrorPosition;
use tokio_postgres::types::Type;

use super::{Server, refusal, sqlstate, value};

#[tokio::test]
async fn parameters_are_typed_by_their_use_and_rows_come_in_binary() {
    let server = Server::start(&[]);
    let client = server.client().await;
    let sql = "SELECT ts, ts, depth, name, unfinished, time, dur / 2.0, row_number() OVER (ORDER BY ts), ARRAY[name]
        FROM intervals WHERE feed = $1 AND name = ANY($2) AND dur > $3 AND time > $4 ORDER BY 1 LIMIT $5";
    let statement = client.prepare(sql).await.unwrap();
    assert_eq!(
        statement.params(),
        [
            Type::TEXT,
            Type::TEXT_ARRAY,
            Type::INT8,
            Type::TIMESTAMPTZ,
            Type::INT8
        ]
    );
    let epoch = SystemTime::UNIX_EPOCH;
    let row = (client.query_one(
        &statement,
        &[&"metronome", &vec!["Beat"], &0_i64, &epoch, &1_i64],
    ))
    .await
    .unwrap();
    assert_eq!(
        (row.get(0), row.get(1), row.get(7)),
        (1_275_790_176_i64, 1_275_790_176_i64, 1_i64)
    );
    assert!(row.get::<_, i32>(2) >= 0 && !row.get::<_, bool>(4) && row.get::<_, f64>(6) > 0.0);
    assert_eq!(
        row.get::<_, SystemTime>(5),
        epoch + Duration::from_micros(1_275_790)
    );
    assert_eq!(row.get::<_, Vec<&str>>(8), [row.get::<_, &str>(3)]);
}

#[tokio::test]
async fn errors_have_a_code_a_place_and_a_hint() {
    let server = Server::start(&[]);
    let client = server.client().await;
    for (sql, code) in [
        ("SELEC 1", "42601"),
        ("SELECT * FROM nothing", "42P01"),
        ("SELECT nothing()", "42883"),
        ("SELECT ts FROM intervals, samples", "42702"),
        ("SELECT name, count(*) FROM intervals", "42803"),
        ("SELECT 1 / 0", "22012"),
        ("SELECT 9223372036854775807 + 1", "22003"),
        ("SELECT 'x'::bigint", "22P02"),
        ("SET nothing = 1", "42704"),
        ("FETCH nothing", "34000"),
        ("DELETE FROM intervals", "0A000"),
    ] {
        assert_eq!(sqlstate(&client, sql).await, code, "{sql}");
    }
    let error = refusal(&client, "SELECT 'é';\nSELECT durr FROM intervals").await;
    assert_eq!(error.position(), Some(&ErrorPosition::Original(20)));
    assert_eq!(error.hint(), Some("did you mean \"dur\"?"));
}

#[tokio::test]
async fn command_tags_are_postgresqls() {
    let server = Server::start(&[]);
    let mut socket = server.bare().await;
    let sql = "CREATE TEMP TABLE t AS SELECT 1 a; INSERT INTO t VALUES (2), (3); BEGIN;
        DECLARE c CURSOR FOR SELECT * FROM t; MOVE 1 c; FETCH ALL c; CLOSE c; COMMIT;
        SET timezone = 'UTC'; RESET ALL; CREATE VIEW v AS SELECT 1; DROP VIEW v; DROP TABLE t\0";
    socket.send(b'Q', sql.as_bytes()).await;
    let tags = socket
        .answer()
        .await
        .into_iter()
        .filter(|(tag, _)| *tag == 'C');
    assert_eq!(
        tags.map(|(_, text)| text.replace('\0', ";"))
            .collect::<String>(),
        "SELECT 1;INSERT 0 2;BEGIN;DECLARE CURSOR;MOVE 1;FETCH 2;CLOSE CURSOR;COMMIT;\
         SET;RESET;CREATE VIEW;DROP VIEW;DROP TABLE;"
    );
}

#[tokio::test]
async fn each_connection_has_its_own_state() {
    let server = Server::start(&[]);
    let (one, other) = (server.client().await, server.client().await);
    let changes =
        "SET TIME ZONE 'Asia/Tokyo'; PREPARE p AS SELECT 7; CREATE TEMP VIEW v AS SELECT 8;
        SELECT set_config('application_name', 'one', false)";
    one.batch_execute(changes).await.unwrap();
    let hour = "SELECT extract(hour FROM min(time)) FROM samples WHERE feed = 'metronome'";
    assert_eq!(value(&one, hour).await, "9");
    assert_eq!(value(&one, "EXECUTE p").await, "7");
    assert_eq!(
        value(&one, "SELECT current_setting('application_name')").await,
        "one"
    );
    one.batch_execute("DISCARD ALL").await.unwrap();
    one.batch_execute(changes).await.unwrap();
    other.batch_execute("SELECT 1").await.unwrap();
    for client in [&other, &one] {
        assert_eq!(value(client, hour).await, "0");
        assert_eq!(value(client, "SHOW application_name").await, "");
        assert_eq!(sqlstate(client, "EXECUTE p").await, "26000");
        assert_eq!(sqlstate(client, "SELECT * FROM v").await, "42P01");
        one.batch_execute("DISCARD ALL").await.unwrap();
    }
}

#[tokio::test]
async fn a_transaction_reads_one_snapshot_and_rolls_back_all_that_it_may_do() {
    let server = Server::start(&[]);
    let client = server.client().await;
    let feeds = "SELECT count(DISTINCT feed) FROM intervals";
    client.batch_execute("BEGIN").await.unwrap();
    assert_eq!(value(&client, feeds).await, "4");
    server.tine.ok(&["sql", "DROP FEED basic"]);
    assert_eq!(value(&client, feeds).await, "4");
    let writes = "CREATE TEMP TABLE t AS SELECT 1 a; SAVEPOINT s; INSERT INTO t VALUES (2)";
    client.batch_execute(writes).await.unwrap();
    assert_eq!(sqlstate(&client, "DROP FEED audio").await, "25001");
    assert_eq!(sqlstate(&client, feeds).await, "25P02");
    assert_eq!(
        value(&client, "ROLLBACK TO s; SELECT count(*) FROM t").await,
        "1"
    );
    assert_eq!(
        sqlstate(&client, "ROLLBACK; SELECT * FROM t").await,
        "42P01"
    );
    assert_eq!(value(&client, feeds).await, "3");
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_its_query_back() {
    let server = Server::start(&[]);
    let mut socket = server.bare().await;
    socket
        .send(
            b'Q',
            b"SELECT n, n FROM generate_series(1, 1000000000000) t(n)\0",
        )
        .await;
    super::pause(200).await;
    server.comes_to_rest().await;
    assert_eq!(value(&server.client().await, "SELECT 1").await, "1");
}

#[tokio::test]
async fn the_engines_settings_reach_it_and_a_clients_own_do_not() {
    let server = Server::start(&[]);
    let client = server.client().await;
    let sweeps = async || {
        let join = "EXPLAIN SELECT a.id FROM intervals a JOIN events b ON b.ts BETWEEN a.ts AND a.ts + a.dur";
        let plan = client.query_one(join, &[]).await.unwrap();
        !plan.get::<_, &str>(1).contains("NestedLoopJoin")
    };
    assert!(sweeps().await);
    let off = "SET filters.sweep_joins = false; SET app.tenant = 7";
    client.batch_execute(off).await.unwrap();
    assert!(!sweeps().await);
    client.batch_execute("RESET ALL").await.unwrap();
    assert!(sweeps().await);
    assert_eq!(
        sqlstate(&client, "SET workers.sprad = false").await,
        "42704"
    );
}

#[tokio::test]
async fn a_feed_that_does_not_exist_earns_a_warning() {
    let server = Server::start(&[]);
    let mut client = server.bare().await;
    for (feed, is_slip) in [("metronom", true), ("metronome", false)] {
        let query = format!("SELECT count(*) FROM intervals i WHERE i.feed = '{feed}'\0");
        client.send(b'Q', query.as_bytes()).await;
        let answer = client.answer().await;
        let warns = |(tag, text): &(char, String)| {
            *tag == 'N' && text.contains("did you mean \"metronome\"")
        };
        assert_eq!(answer.iter().any(warns), is_slip, "{answer:?}");
    }
}
