//! Accepts connections, with TLS or without.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

const HANDSHAKE_TIME: Duration = Duration::from_secs(20);

pub(super) struct Sockets {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    /// Each has a task, so that a slow client holds up no other.
    handshakes: JoinSet<io::Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Sockets {
    pub fn new(listener: TcpListener, tls: Option<TlsAcceptor>) -> Self {
        Self {
            listener,
            tls,
            handshakes: JoinSet::new(),
        }
    }
}

impl Listener for Sockets {
    type Io = Either<TcpStream, TlsStream<TcpStream>>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (socket, peer) = Listener::accept(&mut self.listener) => {
                    // It only makes small answers quicker.
                    let _ = socket.set_nodelay(true);
                    let Some(tls) = &self.tls else { return (Either::Left(socket), peer) };
                    let handshake = tokio::time::timeout(HANDSHAKE_TIME, tls.accept(socket));
                    self.handshakes.spawn(async move { Ok((handshake.await??, peer)) });
                }
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Ok((socket, peer))) = done {
                        return (Either::Right(socket), peer);
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
