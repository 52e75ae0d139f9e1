//! Accepts clients, counts them, and ends them at shutdown.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tine_engine::{Engine, Error, STACK_BYTES};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::connection::Connection;
use crate::error::{self, code};
use crate::lanes::{Lanes, ShutDownOnDrop};
use crate::login::{self, Client, Verifiers};
use crate::tls::Encryption;
use crate::{OWNER, Passwords, Tls};

const LOGIN_TIME: Duration = Duration::from_secs(20);
/// Past this many clients that have not logged in, the one that has waited longest is dropped.
const MOST_LOGGING_IN: usize = 512;
/// How long running statements may go on after a shutdown is asked for.
const GRACE: Duration = Duration::from_secs(5);

pub struct Options {
    pub address: SocketAddr,
    pub passwords: Passwords,
    pub tls: Tls,
    pub max_connections: usize,
}

pub struct Server {
    listener: std::net::TcpListener,
    address: SocketAddr,
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub engine: Arc<Engine>,
    pub verifiers: Verifiers,
    pub encryption: Option<Encryption>,
    pub lanes: Lanes,
    pub max_connections: usize,
    /// No more statements are started.
    pub closing: CancellationToken,
    /// Running statements end too.
    pub closed: CancellationToken,
    /// By process number: the secret key, and where a cancel request goes.
    clients: Mutex<HashMap<i32, (i32, watch::Sender<()>)>>,
    threads: TaskTracker,
}

/// One of the server's connections. Dropping it frees the place.
pub(crate) struct Seat {
    pub shared: Arc<Shared>,
    pub process: i32,
    pub key: i32,
    pub cancels: watch::Receiver<()>,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.shared.clients.lock().remove(&self.process);
    }
}

impl Shared {
    pub fn take_seat(self: &Arc<Self>) -> error::Result<Seat> {
        let mut clients = self.clients.lock();
        if clients.len() >= self.max_connections {
            let limit = self.max_connections;
            return Err(error::Error::new(
                code::TOO_MANY_CONNECTIONS,
                "sorry, too many clients already",
            )
            .hint(format!(
                "the limit is {limit}; raise it with tine serve --max-connections"
            )));
        }
        let process = loop {
            let process = rand::random_range(1..i32::MAX);
            if !clients.contains_key(&process) {
                break process;
            }
        };
        let (key, (sender, cancels)) = (rand::random(), watch::channel(()));
        clients.insert(process, (key, sender));
        Ok(Seat {
            shared: Arc::clone(self),
            process,
            key,
            cancels,
        })
    }

    pub fn cancel(&self, process: i32, key: i32) {
        if let Some((_, sender)) = self.clients.lock().get(&process).filter(|it| it.0 == key) {
            sender.send_replace(());
        }
    }
}

impl Server {
    pub fn bind(engine: Arc<Engine>, options: Options) -> tine_engine::Result<Self> {
        let encryption = options.tls.load(options.address, "postgresql")?;
        let listener = std::net::TcpListener::bind(options.address).map_err(|error| {
            Error::from(error)
                .about(format_args!("cannot listen on {}", options.address))
                .with_help("choose another address with --pg")
        })?;
        listener.set_nonblocking(true)?;
        SockRef::from(&listener).listen(1024)?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            shared: Arc::new(Shared {
                engine,
                verifiers: Verifiers::new(&options.passwords),
                encryption,
                lanes: Lanes::default(),
                max_connections: options.max_connections,
                closing: CancellationToken::new(),
                closed: CancellationToken::new(),
                clients: Mutex::default(),
                threads: TaskTracker::new(),
            }),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn is_encrypted(&self) -> bool {
        self.shared.encryption.is_some()
    }

    /// A libpq URL for the owner on this machine. It holds nothing special to a shell's `'…'`.
    pub fn url(&self, passfile: &Path) -> String {
        let address = reachable(self.address);
        let path = passfile.as_os_str().as_encoded_bytes().iter();
        let path: String = path
            .map(
                |&byte| match byte.is_ascii_alphanumeric() || b"/.-_".contains(&byte) {
                    true => char::from(byte).into(),
                    false => format!("%{byte:02X}"),
                },
            )
            .collect();
        let tls = match &self.shared.encryption {
            Some(tls) if tls.bound_login.is_some() => "&sslmode=require&channel_binding=require",
            Some(_) => "&sslmode=require",
            None => "",
        };
        format!("postgresql://{OWNER}@{address}/{OWNER}?passfile={path}{tls}")
    }

    /// Serves until `stop`, then lets running statements finish for a few seconds.
    pub async fn run(self, stop: impl Future<Output = ()>) -> tine_engine::Result<()> {
        let Self {
            listener, shared, ..
        } = self;
        // No query runs here, so that logins and cancel requests are answered under any load.
        let sockets = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let mut accepting = sockets.spawn(accept(listener, Arc::clone(&shared)));
        let sockets = ShutDownOnDrop(Some(sockets));
        tokio::select! {
            failed = &mut accepting => return Ok(failed??),
            () = stop => accepting.abort(),
        }
        shared.closing.cancel();
        shared.threads.close();
        let _ = timeout(GRACE, shared.threads.wait()).await;
        shared.closed.cancel();
        let _ = timeout(Duration::from_secs(1), shared.threads.wait()).await;
        drop(sockets);
        Ok(())
    }
}

/// Where a client on this machine finds a listener.
pub(crate) fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}

async fn accept(listener: std::net::TcpListener, shared: Arc<Shared>) -> std::io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let mut logins = JoinSet::new();
    let mut waiting = Vec::<AbortHandle>::new();
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                while logins.try_join_next().is_some() {}
                waiting.retain(|login| !login.is_finished());
                if waiting.len() >= MOST_LOGGING_IN {
                    waiting.remove(0).abort();
                }
                waiting
                    .push(logins.spawn(timeout(LOGIN_TIME, welcome(socket, Arc::clone(&shared)))));
            }
            // Out of file descriptors, most likely; some will be closed.
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn welcome(socket: TcpStream, shared: Arc<Shared>) -> error::Result<()> {
    socket.set_nodelay(true)?;
    // Finds out clients whose machine or network has gone.
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(30))
        .with_interval(Duration::from_secs(5));
    SockRef::from(&socket).set_tcp_keepalive(&probes)?;
    if let Some(client) = login::admit(socket, &shared).await? {
        serve_on_own_thread(client, &shared)?;
    }
    Ok(())
}

/// Not `async`, which would have the whole protocol compiled in the crate that runs the server.
fn serve_on_own_thread(client: Client, shared: &Shared) -> std::io::Result<()> {
    let (sockets, alive) = (Handle::current(), shared.threads.token());
    std::thread::Builder::new()
        .name("connection".into())
        .stack_size(STACK_BYTES)
        .spawn(move || {
            sockets.block_on(Connection::serve(client));
            drop(alive);
        })?;
    Ok(())
}
