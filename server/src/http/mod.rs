//! The HTTP side of a server: the explorer, and the routes that receive traces.

mod guard;
mod socket;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use rand::distr::{Alphanumeric, SampleString};
use tine_engine::{Engine, Error, Result};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use self::guard::Guard;
use crate::listen::reachable;
use crate::{Tls, explorer, receive};

const USUAL_PORT: u16 = 7433;
/// How long requests may go on after a shutdown is asked for.
const GRACE: Duration = Duration::from_secs(5);

pub struct WebOptions {
    /// Without one: port 7433 of 127.0.0.1, or any port if that is taken.
    pub address: Option<SocketAddr>,
    /// The owner's, which senders of traces give.
    pub password: String,
    pub tls: Tls,
}

pub struct Web {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    token: String,
    routes: Router,
}

impl Web {
    pub async fn bind(engine: Arc<Engine>, options: WebOptions) -> Result<Self> {
        let wanted = (options.address).unwrap_or((Ipv4Addr::LOCALHOST, USUAL_PORT).into());
        let listener = match TcpListener::bind(wanted).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && options.address.is_none() => {
                TcpListener::bind((wanted.ip(), 0)).await
            }
            bound => bound,
        };
        let listener = listener.map_err(|error| {
            Error::from(error)
                .about(format_args!("cannot listen on {wanted}"))
                .with_help("choose another address with --http")
        })?;
        let address = listener.local_addr()?;
        let tls = (options.tls.load(address, "http/1.1")?).map(|it| it.acceptor);
        let token = Alphanumeric.sample_string(&mut rand::rng(), 32);
        let guard = Arc::new(Guard {
            token: token.clone(),
            loopback: address.ip().to_canonical().is_loopback() && tls.is_none(),
        });
        let routes = explorer::routes(Arc::clone(&engine), &token)
            .fallback(async || axum::http::StatusCode::NOT_FOUND)
            .layer(from_fn_with_state(Arc::clone(&guard), guard::needs_token))
            .merge(receive::routes(engine, &options.password))
            .layer(from_fn_with_state(guard, guard::same_site));
        Ok(Self {
            listener,
            address,
            tls,
            token,
            routes,
        })
    }

    /// Where senders of traces on this machine find the server.
    pub fn origin(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", reachable(self.address))
    }

    /// The explorer's, with its token.
    pub fn url(&self) -> String {
        format!("{}/?token={}", self.origin(), self.token)
    }

    /// Serves until `stop`, then lets running requests finish for a few seconds.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<()> {
        let closing = CancellationToken::new();
        let serving = axum::serve(socket::Sockets::new(self.listener, self.tls), self.routes)
            .with_graceful_shutdown(closing.clone().cancelled_owned());
        tokio::select! {
            served = serving => Ok(served?),
            () = async { stop.await; closing.cancel(); tokio::time::sleep(GRACE).await } => Ok(()),
        }
    }
}
