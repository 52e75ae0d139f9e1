//! `tine serve`.

use std::env;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use tine_server::{Options, Passfile, Passwords, Server, Tls, Web, WebOptions};

use crate::Global;
use crate::failure::{Failure, Result};
use crate::schedules::Schedules;

#[derive(clap::Args)]
#[command(
    after_help = "The user tine may change the store, and the user reader may only read it. \
    $TINE_PASSWORD and $TINE_READER_PASSWORD set their passwords. Without them, random ones are \
    kept in a file that only you can read."
)]
pub struct Serve {
    /// Serve just these files, in place of the store
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Where to listen for Postgres clients: HOST:PORT, or a port of 127.0.0.1 [default: 127.0.0.1:5433; with TRACE, a free port if that is taken]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pg: Option<SocketAddr>,
    /// Where to serve the explorer and receive traces [default: 127.0.0.1:7433, or a free port]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    http: Option<SocketAddr>,
    /// Require TLS, with this PEM certificate chain [default: off loopback, a self-signed one]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Send queries and results unencrypted, even off loopback
    #[arg(long, conflicts_with = "tls_cert")]
    no_tls: bool,
    /// The most clients at once
    #[arg(long, value_name = "N", default_value = "100")]
    max_connections: NonZeroUsize,
    #[command(flatten)]
    schedules: Schedules,
    #[command(flatten, next_help_heading = "Workers")]
    workers: crate::worker::Workers,
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text
        .to_socket_addrs()
        .map(|all| all.min_by_key(SocketAddr::is_ipv6));
    found
        .ok()
        .flatten()
        .ok_or_else(|| "write HOST:PORT, such as 127.0.0.1:5433".into())
}

/// Dashboards expect a store at one port. Files are often looked at several at a time.
fn usual_address(may_move: bool) -> SocketAddr {
    let usual = SocketAddr::from((Ipv4Addr::LOCALHOST, 5433));
    match may_move && std::net::TcpListener::bind(usual).is_err() {
        true => (usual.ip(), 0).into(),
        false => usual,
    }
}

impl Serve {
    pub async fn run(self, global: &Global) -> Result<()> {
        let engine = crate::interruptible(global.engine(&self.traces, true)).await?;
        self.workers.attach(&engine).await?;
        let scheduler = self.schedules.scheduler(&engine)?;
        if self.schedules.once {
            return self
                .schedules
                .run(scheduler, &global.store, stop_signal()?(1))
                .await;
        }
        let pg = self
            .pg
            .unwrap_or_else(|| usual_address(!self.traces.is_empty()));
        let (passwords, passfile) = passwords(pg.port())?;
        let tls = match self.tls_cert.zip(self.tls_key) {
            Some((certificate, key)) => Tls::Files { certificate, key },
            None if self.no_tls => Tls::Never,
            None => Tls::OffLoopback,
        };
        let web = WebOptions {
            address: self.http,
            password: passwords.owner.clone(),
            tls: tls.clone(),
        };
        let options = Options {
            address: pg,
            passwords,
            tls,
            max_connections: self.max_connections.get(),
        };
        let server = Server::bind(engine.clone(), options)?;
        let web = Web::bind(engine, web).await?;
        let (stop, close) = (stop_signal()?, stop_signal()?);
        let (pause, hurry) = (stop_signal()?, stop_signal()?);
        let encryption = if server.is_encrypted() {
            "with"
        } else {
            "without"
        };
        eprintln!(
            "Listening on {}, {encryption} TLS. Ctrl-C stops the server.",
            server.address()
        );
        eprintln!(
            "The passwords of the users tine and reader are in {}",
            passfile.path().display()
        );
        // Whoever started the server may have stopped reading.
        let (psql, explorer) = (server.url(passfile.path()), web.url());
        let _ = writeln!(std::io::stdout(), "psql '{psql}'\n{explorer}");
        let all = futures::future::try_join3(
            async { Ok(server.run(stop(1)).await?) },
            async { Ok(web.run(close(1)).await?) },
            self.schedules.run(scheduler, &global.store, pause(1)),
        );
        tokio::select! {
        stopped = all => stopped.map(drop),
                () = hurry(2) => Err(Failure::Interrupted),
            }
    }
}

/// Random passwords are kept for each port, so that dashboards still log in after a restart.
fn passwords(port: u16) -> Result<(Passwords, Passfile)> {
    let given = |name: &str| match env::var(name) {
        Err(env::VarError::NotPresent) => Ok(None),
        Ok(password) if !password.is_empty() && !password.contains(['\n', '\r']) => {
            Ok(Some(password))
        }
        _ => Err(Failure::usage(
            format!("${name} is not one line of text"),
            "set it to a password, or unset it to get a random one",
        )),
    };
    let (owner, reader) = (given("TINE_PASSWORD")?, given("TINE_READER_PASSWORD")?);
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let state = state.filter(|folder| folder.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    let fallback = match state.filter(|_| owner.is_none() && port != 0) {
        Some(state) => match Passwords::kept_in(&state.join(format!("tine/{port}.pgpass")))? {
            kept if reader.is_none() => return Ok(kept),
            (kept, _) => kept,
        },
        None => Passwords::random(),
    };
    let passwords = Passwords {
        owner: owner.unwrap_or(fallback.owner),
        reader: reader.unwrap_or(fallback.reader),
    };
    let passfile = passwords.temporary_passfile()?;
    Ok((passwords, passfile))
}

/// Listens from now on. The function returns once that many signals to stop have come.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl AsyncFnOnce(usize)> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move |count| {
        for _ in 0..count {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        }
    })
}

#[cfg(windows)]
pub fn stop_signal() -> Result<impl AsyncFnOnce(usize)> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move |count| {
        for _ in 0..count {
            interrupt.recv().await;
        }
    })
}
