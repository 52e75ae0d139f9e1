//! `tine serve`, through tokio-postgres and through bare sockets.

mod analyses;
mod crowd;
mod protocol;
mod safety;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_postgres::error::DbError;
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage};

use crate::support::Tine;

const PASSWORD: &str = "correct horse";

/// Too many rows to finish, from an operator of ours that reads almost nothing.
const ENDLESS: &str = "SELECT count(*) FROM resample((SELECT * FROM (VALUES (0, 1.0), (9000000000000000000, 2.0)) t(ts, value)), 1)";

struct Server {
    process: Child,
    port: u16,
    tine: Tine,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Server {
    fn start(options: &[&str]) -> Self {
        let tine = Tine::with_feeds();
        let mut process = (tine.command(&[&["serve", "--pg", "127.0.0.1:0"], options].concat()))
            .env("TINE_PASSWORD", PASSWORD)
            .env("TINE_READER_PASSWORD", PASSWORD)
            .env("TMPDIR", tine.path(""))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap())
            .read_line(&mut line)
            .unwrap();
        let (_, after_host) = line.split_once("127.0.0.1:").unwrap();
        let port = after_host.split('/').next().unwrap().parse().unwrap();
        Self {
            process,
            port,
            tine,
        }
    }

    async fn socket(&self) -> TcpStream {
        TcpStream::connect(("127.0.0.1", self.port)).await.unwrap()
    }

    async fn log_in(&self, user: &str, password: &str) -> Result<Client, tokio_postgres::Error> {
        let mut config = Config::new();
        config.user(user).password(password).dbname("tine");
        let (client, connection) = config.connect_raw(self.socket().await, NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    async fn client(&self) -> Client {
        self.log_in("tine", PASSWORD).await.unwrap()
    }

    /// A socket that has logged in, and on which the test writes what it likes.
    async fn bare(&self) -> Bare {
        let socket = self.socket().await.into_std().unwrap();
        let lent = TcpStream::from_std(socket.try_clone().unwrap()).unwrap();
        let mut config = Config::new();
        config.user("tine").password(PASSWORD);
        drop(config.connect_raw(lent, NoTls).await.unwrap());
        Bare(TcpStream::from_std(socket).unwrap())
    }

    async fn cancel(&self, client: &Client) {
        let token = client.cancel_token();
        token
            .cancel_query_raw(self.socket().await, NoTls)
            .await
            .unwrap();
    }

    /// A field of the process's `/proc` file, by the words before it.
    #[cfg(target_os = "linux")]
    fn status(&self, name: &str) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Returns once the server uses no processor time. A test that waits forever has failed.
    async fn comes_to_rest(&self) {
        let ticks = || {
            let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.process.id()));
            stat.unwrap_or_default()
                .split(' ')
                .skip(13)
                .take(2)
                .collect::<String>()
        };
        for _ in 0..200 {
            let before = ticks();
            pause(300).await;
            if ticks() == before {
                return;
            }
        }
        panic!("the server is still working");
    }
}

async fn pause(milliseconds: u64) {
    tokio::time::sleep(std::time::Duration::from_millis(milliseconds)).await;
}

struct Bare(TcpStream);

impl Bare {
    async fn send(&mut self, tag: u8, body: &[u8]) {
        let length = (body.len() as u32 + 4).to_be_bytes();
        let _ = self
            .0
            .write_all(&[&[tag], &length[..], body].concat())
            .await;
    }

    /// What the server says until it is ready or hangs up.
    async fn answer(&mut self) -> Vec<(char, String)> {
        let mut messages = Vec::new();
        while let Ok(tag) = self.0.read_u8().await {
            let mut body = vec![0; self.0.read_u32().await.unwrap() as usize - 4];
            self.0.read_exact(&mut body).await.unwrap();
            messages.push((char::from(tag), String::from_utf8_lossy(&body).into_owned()));
            if tag == b'Z' {
                break;
            }
        }
        messages
    }
}

/// The first cell of the last row.
async fn value(client: &Client, sql: &str) -> String {
    let messages = client.simple_query(sql).await.unwrap();
    let mut cells = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or("NULL")),
        _ => None,
    });
    cells.next_back().unwrap_or_default().to_owned()
}

async fn refusal(client: &Client, sql: &str) -> DbError {
    let error = client.simple_query(sql).await.expect_err(sql);
    error.as_db_error().expect(sql).clone()
}

async fn sqlstate(client: &Client, sql: &str) -> String {
    refusal(client, sql).await.code().code().to_owned()
}
