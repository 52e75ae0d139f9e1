//! Reads a client's messages in turn, and stops the work on one when there is cause.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;
use futures::FutureExt;
use tokio::time::{sleep, timeout};

use crate::backend::Backend;
use crate::copy::CopyIn;
use crate::error::{Error, Result, Severity, code};
use crate::extended::Portal;
use crate::listen::Seat;
use crate::login::Client;
use crate::request::{self, Request};
use crate::settings::REPORTED;
use crate::wire::{Body, Inbox, MOST_MESSAGE_BYTES, put_text};

pub struct Connection {
    backend: Backend,
    inbox: Inbox,
    seat: Seat,
    /// What the client was last told of each of [`REPORTED`].
    reported: [Option<String>; REPORTED.len()],
    /// After an error in the extended protocol, messages are dropped until Sync.
    skipping: bool,
}

fn shutting_down() -> Error {
    Error::new(
        code::SHUTDOWN,
        "terminating connection due to administrator command",
    )
    .fatal()
}

async fn after(wait: Option<Duration>) {
    match wait {
        Some(wait) => sleep(wait).await,
        None => std::future::pending().await,
    }
}

/// Runs `work` until it ends or panics, or is cancelled, or `gone` returns. Dropping a query's
/// stream aborts its tasks.
async fn watched<T>(
    seat: &mut Seat,
    limit: Option<Duration>,
    gone: impl Future<Output = Error>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let cancelled = |cause| {
        Error::new(
            code::CANCELLED,
            format!("canceling statement due to {cause}"),
        )
    };
    let work = AssertUnwindSafe(seat.shared.lanes.run(work)).catch_unwind();
    // The work comes last, as it may use up the turn's budget and leave the others unchecked.
    tokio::select! {
        biased;
        _ = seat.cancels.changed() => Err(cancelled("user request")),
        () = after(limit) => Err(cancelled("statement timeout")),
        () = seat.shared.closed.cancelled() => Err(shutting_down()),
        error = gone => Err(error),
        done = work => done.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            Err(Error::new(code::INTERNAL, format!("internal error: {text}"))
                .hint("this is a fault in Tine; the connection can still be used"))
        }),
    }
}

impl Connection {
    pub async fn serve(client: Client) {
        let mut connection = Self {
            backend: Backend::new(&client.seat, client.access, client.out),
            inbox: client.inbox,
            seat: client.seat,
            reported: Default::default(),
            skipping: false,
        };
        let ended = match connection.backend.adopt(client.settings) {
            Ok(()) => connection.converse().await,
            Err(error) => Err(error),
        };
        let Self { backend, seat, .. } = connection;
        let Backend { mut out, .. } = { backend };
        drop(seat);
        if let Err(error) = ended {
            error.fatal().send("", &mut out);
        }
        let _ = timeout(Duration::from_secs(1), out.close()).await;
    }

    async fn converse(&mut self) -> Result<()> {
        self.report_settings();
        self.backend.out.message(b'K', |body| {
            body.put_i32(self.seat.process);
            body.put_i32(self.seat.key);
        });
        self.ready().await?;
        loop {
            let (tag, body) = self.next_message().await?;
            match tag {
                b'X' => return Ok(()),
                b'S' => {
                    self.skipping = false;
                    self.ready().await?;
                }
                b'H' => self.backend.out.flush().await?,
                // What the client had sent of a COPY that failed.
                b'd' | b'c' | b'f' => {}
                b'Q' | b'F' | b'P' | b'B' | b'D' | b'E' | b'C' if self.skipping => {}
                b'Q' | b'F' => {
                    let done = match tag {
                        b'Q' => self.simple_query(body).await,
                        _ => Err(Error::unsupported(
                            "fast-path function calls are not supported",
                        )),
                    };
                    done.or_else(|error| self.fail(error))?;
                    self.ready().await?;
                }
                b'P' | b'B' | b'D' | b'E' | b'C' => {
                    if let Err(error) = self.extended_message(tag, body).await {
                        self.fail(error)?;
                        self.skipping = true;
                    }
                    if self.skipping || self.backend.out.is_full() {
                        self.backend.out.flush().await?;
                    }
                }
                _ => {
                    return Err(Error::protocol(format!(
                        "invalid frontend message type {tag}"
                    )));
                }
            }
        }
    }

    async fn next_message(&mut self) -> Result<(u8, Body)> {
        let was_idle = self.inbox.is_empty();
        let in_transaction = self.backend.in_transaction();
        let patience = self
            .backend
            .settings
            .timeout("idle_in_transaction_session_timeout");
        // Statements sent together are finished together.
        let shutdown = match self.backend.transaction.is_some() && !was_idle {
            true => &self.seat.shared.closed,
            false => &self.seat.shared.closing,
        };
        let message = tokio::select! {
            biased;
            () = shutdown.cancelled() => Err(shutting_down()),
            message = self.inbox.next(MOST_MESSAGE_BYTES) => message,
            () = after(patience.filter(|_| in_transaction)) => Err(Error::new(
                code::IDLE_IN_TRANSACTION,
                "terminating connection due to idle-in-transaction timeout",
            )),
        };
        if was_idle {
            // A request to cancel came too late for the last statement, and is not for this one.
            self.seat.cancels.mark_unchanged();
        }
        message
    }

    fn fail(&mut self, error: Error) -> Result<()> {
        if error.severity == Severity::Fatal {
            return Err(error);
        }
        error.send(&self.backend.sql, &mut self.backend.out);
        self.backend.fail_transaction()
    }

    fn report_settings(&mut self) {
        for (name, reported) in REPORTED.iter().zip(&mut self.reported) {
            let value = self.backend.settings.get(name).unwrap_or_default();
            if reported.as_deref() != Some(value) {
                *reported = Some(value.to_owned());
                self.backend.out.message(b'S', |body| {
                    put_text(body, name);
                    put_text(body, value);
                });
            }
        }
    }

    async fn ready(&mut self) -> Result<()> {
        if !self.backend.in_transaction() {
            self.backend.end_transaction(true)?;
        }
        self.backend.sql = Arc::default();
        self.report_settings();
        let status = self.backend.status();
        self.backend.out.message(b'Z', |body| body.push(status));
        self.backend.out.flush().await
    }

    fn time_limit(&self) -> Option<Duration> {
        self.backend.settings.timeout("statement_timeout")
    }

    async fn simple_query(&mut self, mut body: Body) -> Result<()> {
        let sql = Arc::<str>::from(body.text()?);
        body.end()?;
        self.backend.statements.remove("");
        self.backend.portals.remove("");
        let _memory = self.backend.reserve_for(&sql, false)?;
        self.backend.sql = Arc::clone(&sql);
        let parsing = async { request::parse(&sql) };
        let mut requests = watched(&mut self.seat, None, self.inbox.closed(), parsing).await?;
        if requests.is_empty() {
            requests.push(Request::Empty);
        }
        for request in requests {
            self.backend.sql = Arc::clone(&sql);
            let (mut portal, limit) = (Portal::of_request(request), self.time_limit());
            let work = self.backend.run(&mut portal, u64::MAX, true);
            let copy = watched(&mut self.seat, limit, self.inbox.closed(), work).await?;
            self.copy_in(copy).await?;
            if self.backend.out.is_full() {
                self.backend.out.flush().await?;
            }
        }
        Ok(())
    }

    async fn extended_message(&mut self, tag: u8, body: Body) -> Result<()> {
        let limit = self.time_limit();
        let work = self.backend.on_message(tag, body);
        let copy = watched(&mut self.seat, limit, self.inbox.closed(), work).await?;
        self.copy_in(copy).await
    }

    async fn copy_in(&mut self, copy: Option<CopyIn>) -> Result<()> {
        let Some(copy) = copy else { return Ok(()) };
        let limit = self.time_limit();
        let work = copy.receive(&mut self.inbox, &mut self.backend);
        watched(&mut self.seat, limit, std::future::pending(), work).await
    }
}

#[cfg(test)]
mod tests {
    use tine_engine::{Config, Engine};

    use super::*;
    use crate::{Options, Passwords, Server, Tls};

    #[tokio::test]
    async fn a_panic_fails_only_its_statement() {
        let options = Options {
            address: ([127, 0, 0, 1], 0).into(),
            passwords: Passwords::random(),
            tls: Tls::OffLoopback,
            max_connections: 1,
        };
        let server = Server::bind(Engine::open(Config::default()).unwrap(), options).unwrap();
        let (mut seat, stays) = (server.shared.take_seat().unwrap(), std::future::pending);
        let failed = watched::<()>(&mut seat, None, stays(), async { panic!("a fault") }).await;
        let error = failed.unwrap_err();
        assert_eq!(
            (error.code, error.severity),
            (code::INTERNAL, Severity::Error)
        );
        assert!(
            watched(&mut seat, None, stays(), async { Ok(()) })
                .await
                .is_ok()
        );
    }
}
