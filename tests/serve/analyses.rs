//! Stored functions, tables and assertions over the network.

use futures::SinkExt;

use super::*;

#[tokio::test]
async fn stored_analyses_serve_every_client_and_only_the_owner_changes_them() {
    let server = Server::start(&[]);
    let (owner, reader) = (
        server.client().await,
        server.log_in("reader", PASSWORD).await.unwrap(),
    );
    let function = "CREATE FUNCTION calls(run text, over bigint) RETURNS TABLE AS $$
        -- Counts long calls
        SELECT count(*) FROM intervals WHERE feed = run AND name = 'Beat' AND dur > over $$";
    owner
        .batch_execute(&format!("{function}; CREATE TABLE t (n int)"))
        .await
        .unwrap();
    let row = reader
        .query_one("SELECT * FROM calls($1, $2)", &[&"metronome", &670_000_i64])
        .await;
    assert_eq!(row.unwrap().get::<_, i64>(0), 1);
    let listed = "SELECT obj_description(oid, 'pg_proc') FROM pg_proc WHERE proname = 'calls'";
    assert_eq!(value(&reader, listed).await, "Counts long calls");

    // As psql's \sf asks.
    for name in [
        "'calls'::regproc",
        "'calls(text, bigint)'::pg_catalog.regprocedure",
    ] {
        let shown = format!("SELECT pg_get_functiondef({name}::pg_catalog.oid)");
        assert_eq!(value(&reader, &shown).await, function);
    }

    let mut copy = std::pin::pin!(owner.copy_in("COPY t FROM STDIN").await.unwrap());
    copy.send(&b"1\n2\n"[..]).await.unwrap();
    assert_eq!(copy.finish().await.unwrap(), 2);
    assert_eq!(server.tine.rows("SELECT sum(n) FROM t"), ["3"]);

    for write in [
        "CREATE FUNCTION f() RETURNS TABLE AS $$ SELECT 1 $$",
        "DROP FUNCTION calls",
        "CREATE TABLE u AS SELECT 1",
        "INSERT INTO t VALUES (1)",
        "COPY t FROM STDIN",
        "DROP TABLE t",
        "CREATE SCHEDULE s EVERY '1s' AS SELECT 1",
    ] {
        assert_eq!(sqlstate(&reader, write).await, "42501", "{write}");
        assert_eq!(
            sqlstate(&owner, &format!("BEGIN; {write}")).await,
            "25001",
            "{write}"
        );
        owner.batch_execute("ROLLBACK").await.unwrap();
    }

    let assertion = "ASSERT (SELECT * FROM calls($1, 0)) = 670";
    reader.execute(assertion, &[&"metronome"]).await.unwrap();
    assert_eq!(sqlstate(&reader, "ASSERT 1 > 2").await, "P0004");
    server.tine.write("secret.csv", "n\n1\n");
    assert_eq!(
        sqlstate(&owner, "ASSERT (SELECT 2 AS n) MATCHES 'secret.csv'").await,
        "42501"
    );
}
