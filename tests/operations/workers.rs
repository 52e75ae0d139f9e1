//! Workers that refuse, die, return and are cancelled.

use std::time::Duration;

use futures::TryStreamExt;
use tine_engine::distributed::{ClusterOptions, WorkerOptions, WorkerServer};
use tine_engine::{Config, Engine, ErrorKind, Outcome, parse};
use tokio_postgres::NoTls;

use super::{CENSUS, PASSWORD, Running, cluster, with_runs};
use crate::slt::{Database, in_runtime};
use crate::support::{Tine, files_in};

/// Too many rows to finish, on every worker.
const ENDLESS: &str =
    "resample((SELECT feed, ts * 1000000000000 AS ts, value FROM samples), 1, by => feed)";

async fn on(tine: &Tine, cluster: ClusterOptions) -> Database {
    Database::on_workers(&tine.path("tine-store").to_string_lossy(), cluster).await
}

/// A test that waits for ever has failed.
async fn until(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..2400 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("it never happened");
}

/// A worker in this process: its URL, how many tasks it runs, and a runtime to shut down.
fn worker_here() -> (String, impl Fn() -> usize, tokio::runtime::Runtime) {
    let runtime = tine_engine::runtime().unwrap();
    let options = WorkerOptions {
        address: "127.0.0.1:0".parse().unwrap(),
        password: PASSWORD.into(),
        tls: None,
        own_store: false,
    };
    let entered = runtime.enter();
    let server = WorkerServer::bind(&Engine::open(Config::default()).unwrap(), options).unwrap();
    drop(entered);
    let (url, tasks) = (server.url().to_owned(), server.task_counter());
    runtime.spawn(server.run());
    (url, tasks, runtime)
}

#[test]
fn a_lost_worker_means_a_retry_or_an_error_and_one_that_returns_is_used() {
    in_runtime(async || {
        let tine = with_runs(&[100; 4]);
        let mut workers = [(); 2].map(|()| Running::worker(&tine));
        let mut database = on(&tine, cluster(&workers)).await;
        let expected = database.rows(CENSUS).await.unwrap();
        let astray =
            Running::start(&mut tine.command(&["worker", "--listen", "0", "--store", "elsewhere"]));
        let rows = on(&tine, cluster([&astray, &workers[0]]))
            .await
            .rows(CENSUS)
            .await;
        assert_eq!(rows.unwrap(), expected);
        workers[0].kill();
        assert_eq!(database.rows(CENSUS).await.unwrap(), expected);

        // This one dies after some of its rows were passed on.
        let statement = &parse(&format!("SELECT * FROM {ENDLESS}")).unwrap()[0];
        let Ok(Outcome::Rows(mut rows)) = database.0.execute(statement, Vec::new()).await else {
            panic!("a query gives rows")
        };
        rows.try_next().await.unwrap();
        workers[1].kill();
        let error = rows.try_for_each(async |_| Ok(())).await.unwrap_err();
        assert!(error.to_string().contains("incomplete"), "{error}");

        let error = database.rows(CENSUS).await.unwrap_err();
        assert!(
            workers
                .iter()
                .all(|it| error.message.contains(&it.greeting)),
            "{error}"
        );
        let local = format!("SET workers.spread = false; {CENSUS}");
        assert_eq!(database.rows(&local).await.unwrap(), expected);

        database.rows("RESET workers.spread").await.unwrap();
        let address = workers[0].greeting.replace("http://", "");
        workers[0] = Running::start(&mut tine.command(&["worker", "--listen", &address]));
        assert_eq!(database.rows(CENSUS).await.unwrap(), expected);

        std::fs::remove_file(&files_in(&tine.path("tine-store/samples"))[0]).unwrap();
        let error = database
            .rows("SELECT sum(value) FROM samples")
            .await
            .unwrap_err();
        assert!(
            error.kind == ErrorKind::Damaged && error.message.contains("feed \"run"),
            "{error}"
        );
    });
}

#[test]
fn a_running_task_moves_to_another_worker_and_a_cancel_stops_it_there() {
    in_runtime(async || {
        let tine = with_runs(&[100; 2]);
        let [first, second] = [(); 2].map(|()| worker_here());
        let workers = [&*first.0, &*second.0].join(",");
        let mut serve = tine.command(&["serve", "--pg", "0", "--http", "0", "--workers", &workers]);
        let server = Running::start(serve.env("TMPDIR", tine.path("")));
        let port = server
            .greeting
            .split("127.0.0.1:")
            .nth(1)
            .and_then(|it| it.split('/').next());
        let mut config = tokio_postgres::Config::new();
        config
            .host("127.0.0.1")
            .port(port.unwrap().parse().unwrap());
        let login = config.user("tine").password(PASSWORD).connect(NoTls);
        let (client, connection) = login.await.unwrap();
        tokio::spawn(connection);

        let token = client.cancel_token();
        let sql = format!("SELECT max(value) FROM {ENDLESS}");
        let query = tokio::spawn(async move { client.simple_query(&sql).await.map(drop) });
        until(async || (first.1(), second.1()) == (1, 1)).await;
        first.2.shutdown_background();
        until(async || second.1() == 2).await;
        token.cancel_query(NoTls).await.unwrap();
        assert_eq!(
            query.await.unwrap().unwrap_err().code().unwrap().code(),
            "57014"
        );
        until(async || second.1() == 0).await;
        second.2.shutdown_background();
    });
}

#[test]
fn workers_need_the_password_and_off_loopback_tls() {
    in_runtime(async || {
        let tine = with_runs(&[100; 2]);
        assert!(tine.error(&["worker"]).contains("TINE_PASSWORD"));
        let refusal = |password: &str, arguments: &[&str]| {
            let output = tine
                .command(arguments)
                .env("TINE_PASSWORD", password)
                .output()
                .unwrap();
            assert_eq!(output.status.code(), Some(2));
            String::from_utf8(output.stderr).unwrap()
        };
        assert!(refusal(PASSWORD, &["worker", "--listen", "0.0.0.0:0"]).contains("needs TLS"));

        for name in ["ours", "other"] {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
            tine.write(format!("{name}.crt"), made.cert.pem());
            tine.write(format!("{name}.key"), made.signing_key.serialize_pem());
        }
        let with_tls = [
            "worker",
            "--listen",
            "0",
            "--tls-cert",
            "ours.crt",
            "--tls-key",
            "ours.key",
        ];
        let worker = Running::start(&mut tine.command(&with_tls));
        let serve = |authority| {
            [
                "serve",
                "--once",
                "--workers",
                &worker.greeting,
                "--workers-ca",
                authority,
            ]
        };
        assert!(refusal("wrong", &serve("ours.crt")).contains("refused the password"));
        assert!(refusal(PASSWORD, &serve("other.crt")).contains("certificate"));

        let options = ClusterOptions {
            authority: Some(std::fs::read(tine.path("ours.crt")).unwrap()),
            ..cluster([&worker])
        };
        let rows = on(&tine, options).await.rows(CENSUS).await;
        assert_eq!(rows.unwrap().unwrap().len(), 2);
    });
}
