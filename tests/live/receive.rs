use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::SinkExt;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Running, await_rows, contents};
use crate::support::Tine;

const LOGIN: &str = "Authorization: Bearer secret\r\n";

struct Server {
    _process: Running,
    pg: String,
    http: String,
}

impl Server {
    fn start(tine: &Tine) -> Self {
        let mut command = tine.command(&["serve", "--pg", "0", "--http", "0"]);
        command
            .env("TINE_PASSWORD", "secret")
            .env("TINE_READER_PASSWORD", "reads");
        let mut process = Running::start(
            command
                .env("XDG_RUNTIME_DIR", tine.path(""))
                .stdout(Stdio::piped()),
        );
        let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let [pg, http] = [(); 2].map(|()| {
            let line = lines.next().unwrap().unwrap();
            let address = &line[line.find("127.0.0.1:").unwrap()..];
            address.split('/').next().unwrap().to_owned()
        });
        Self {
            _process: process,
            pg,
            http,
        }
    }

    fn open(&self, path: &str, headers: &str) -> io::Result<TcpStream> {
        let mut socket = TcpStream::connect(&self.http)?;
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}\r\n"
        );
        socket.write_all(head.as_bytes()).map(|()| socket)
    }

    fn post(&self, path: &str, headers: &str, body: &str) -> io::Result<(u16, String)> {
        let mut socket = self.open(
            path,
            &format!("{headers}Content-Length: {}\r\n", body.len()),
        )?;
        socket.write_all(body.as_bytes())?;
        answer(socket)
    }

    async fn client(&self, user: &str, password: &str) -> tokio_postgres::Client {
        let url = format!("postgresql://{user}:{password}@{}/tine", self.pg);
        let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls)
            .await
            .unwrap();
        tokio::spawn(connection);
        client
    }
}

fn answer(mut socket: TcpStream) -> io::Result<(u16, String)> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let (head, body) = text
        .split_once("\r\n\r\n")
        .ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((head[9..12].parse().unwrap(), body.into()))
}

fn chunk(socket: &mut TcpStream, text: &str) {
    write!(socket, "{:x}\r\n{text}\r\n", text.len()).unwrap();
}

fn span(number: usize) -> String {
    let ids = format!(r#""traceId":"{number:032x}","spanId":"{number:016x}""#);
    let span =
        format!(r#"{{{ids},"name":"s","startTimeUnixNano":"{number}","endTimeUnixNano":"9999"}}"#);
    format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{span}]}}]}}]}}"#)
}

#[test]
fn requests_need_the_owners_password_and_bad_ones_store_nothing() {
    let tine = Tine::new();
    let server = Server::start(&tine);
    let post = |path, headers, body: &str| server.post(path, headers, body).unwrap();
    for path in ["/v1/traces", "/v1/feeds/f", "/v1/feeds/f/close"] {
        assert_eq!(post(path, "", "").0, 401);
    }
    assert_eq!(
        post("/v1/logs", "Authorization: Bearer reads\r\n", "").0,
        401
    );
    let cut = span(1) + "\n" + &span(2)[..90];
    for (path, body, status, why) in [
        ("/v1/traces", &*cut, 400, "not OTLP"),
        ("/v1/traces", "hello", 400, "byte 0"),
        ("/v1/traces?feed=%0A", &span(1), 400, "cannot name a feed"),
        ("/v1/feeds/f", "hello", 400, "not a trace"),
        ("/v1/feeds/f?format=xml", "", 400, "unknown format"),
        ("/v1/feeds/f/close", "", 404, "does not exist"),
    ] {
        let found = post(path, LOGIN, body);
        assert!(
            found.0 == status && found.1.contains(why),
            "{path}: {found:?}"
        );
    }
    assert_eq!(tine.rows("SELECT feed FROM feeds"), [""; 0]);

    let basic = "Authorization: Basic dGluZTpzZWNyZXQ=\r\nContent-Type: application/json\r\n";
    assert_eq!(post("/v1/traces", basic, &span(1)), (200, "{}".into()));
    assert_eq!(tine.rows("SELECT feed, ts FROM intervals"), ["otlp,1"]);
    assert_eq!(post("/v1/feeds/otlp/close", LOGIN, "").0, 200);
    assert_eq!(post("/v1/traces", LOGIN, &span(2)).0, 409);
}

#[test]
fn a_stream_shows_as_it_comes_and_its_repeat_adds_only_the_rest() {
    let tine = Tine::new();
    let server = Server::start(&tine);
    let text = r#"[{"ph":"B","name":"a","ts":1},{"ph":"i","name":"b","ts":2},{"ph":"E","ts":3}]"#;
    let keyed = format!("{LOGIN}Idempotency-Key: run 7\r\n");
    let chunked = format!("{keyed}Transfer-Encoding: chunked\r\n");
    let mut socket = server.open("/v1/feeds/my%20run", &chunked).unwrap();
    chunk(&mut socket, &text[..40]);
    await_rows(
        &tine,
        "SELECT feed, name, unfinished FROM intervals",
        &["my run,a,true"],
    );
    drop((server, socket));

    let server = Server::start(&tine);
    let mut socket = server.open("/v1/feeds/my%20run", &chunked).unwrap();
    for piece in [&text[..50], &text[50..], ""] {
        chunk(&mut socket, piece);
    }
    let (status, body) = answer(socket).unwrap();
    assert_eq!(
        (status, &*body),
        (200, r#"{"feed":"my run","bytes":77,"repeated":30}"#)
    );
    assert_eq!(
        server.post("/v1/feeds/my%20run", &keyed, text).unwrap().0,
        200
    );
    tine.ok(&["sql", r#"ALTER FEED "my run" CLOSE"#]);
    tine.write("file.json", text);
    tine.ok(&["ingest", "file.json"]);
    assert_eq!(contents(&tine, "my run"), contents(&tine, "file"));
}

#[test]
fn kills_lose_nothing_acknowledged_and_retries_double_nothing() {
    let (tine, mut random) = (Tine::new(), StdRng::seed_from_u64(2));
    // How many requests each sender has had acknowledged.
    let senders = [(); 4].map(|()| AtomicUsize::new(0));
    let send_next = |server: &Server, sender: usize| {
        let number = 1 + sender + senders.len() * senders[sender].load(Ordering::Relaxed);
        let (status, _) = server.post("/v1/traces", LOGIN, &span(number))?;
        assert_eq!(status, 200);
        io::Result::Ok(senders[sender].fetch_add(1, Ordering::Relaxed))
    };
    for _ in 0..8 {
        let server = Server::start(&tine);
        std::thread::scope(|scope| {
            for sender in 0..senders.len() {
                let server = &server;
                scope.spawn(move || while send_next(server, sender).is_ok() {});
            }
            std::thread::sleep(Duration::from_millis(random.random_range(50..400)));
            let kill = format!("kill -KILL {}", server._process.0.id());
            std::process::Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap();
        });
    }
    let (server, mut expected) = (Server::start(&tine), Vec::new());
    for sender in 0..senders.len() {
        let last = send_next(&server, sender).unwrap();
        expected.extend((0..=last).map(|turn| 1 + sender + senders.len() * turn));
    }
    drop(server);
    expected.sort_unstable();
    let expected = Vec::from_iter(expected.iter().map(usize::to_string));
    assert_eq!(tine.rows("SELECT ts FROM intervals ORDER BY ts"), expected);
    tine.ok(&["check"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_insert_and_copy_events_of_their_own_types() {
    let tine = Tine::new();
    let server = Server::start(&tine);
    let owner = server.client("tine", "secret").await;
    let insert = "INSERT INTO events (feed, ts, name, args) VALUES ('shop', $1, 'Order', $2)";
    assert_eq!(
        owner
            .execute(insert, &[&5_i64, &r#"{"price": 2.5}"#])
            .await
            .unwrap(),
        1
    );
    let copy = "COPY events (feed, thread, ts, name, args) FROM STDIN (FORMAT csv)";
    for (rows, count) in [
        (
            "shop,till,7,Order,\"{\"\"price\"\": 4}\"\nshop,till,3,Open,\n",
            Some(2),
        ),
        ("shop,till,8,Order,\nshop,till,x,Order,\n", None),
    ] {
        let mut sink = std::pin::pin!(owner.copy_in(copy).await.unwrap());
        sink.send(rows.as_bytes()).await.unwrap();
        assert_eq!(sink.finish().await.ok(), count);
    }
    let reader = server.client("reader", "reads").await;
    assert!(reader.execute(insert, &[&6_i64, &"{}"]).await.is_err());
    drop(server);
    let orders = tine.rows("SELECT thread, ts, price FROM typed_events('Order') ORDER BY ts");
    assert_eq!(orders, ["shop,5,2.5", "till,7,4"]);
}
