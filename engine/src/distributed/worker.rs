//! The server that runs tasks.

use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion_distributed::{DistributedExt, Worker, WorkerQueryContext, WorkerSessionBuilder};
use subtle::ConstantTimeEq;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic::{Request, Status};

use super::cluster::SILENCE;
use super::codec::Codec;
use super::task::Ending;
use super::{PASSWORD_HEADER, VERSION_HEADER, ZONE_HEADER, credential, version};
use crate::{Engine, Error, ErrorKind, Result};

pub(super) const REFUSAL: &str = "it refused the password";

pub struct WorkerOptions {
    pub address: SocketAddr,
    pub password: String,
    /// A PEM certificate chain and its key. Required off loopback.
    pub tls: Option<(Vec<u8>, Vec<u8>)>,
    /// Whether to read the engine's store, wherever a server says that its own is.
    pub own_store: bool,
}

pub struct WorkerServer {
    server: Server,
    incoming: TcpIncoming,
    worker: Worker,
    credential: String,
    url: String,
    running: Arc<()>,
}

struct Sessions(Codec);

#[async_trait]
impl WorkerSessionBuilder for Sessions {
    async fn build_session_state(
        &self,
        mut task: WorkerQueryContext,
    ) -> datafusion::common::Result<SessionState> {
        if (task.headers.get(VERSION_HEADER)).is_none_or(|theirs| *theirs != *version()) {
            return Err(Ending::Lost(format!("it is {}", version())).write());
        }
        let mut config = task.builder.config().take().unwrap_or_default();
        let options = config.options_mut();
        options.execution = self.0.state.config_options().execution.clone();
        let zone = task.headers.get(ZONE_HEADER);
        options.execution.time_zone = zone.and_then(|zone| Some(zone.to_str().ok()?.to_owned()));
        let state = SessionStateBuilder::new_from_existing(SessionState::clone(&self.0.state));
        let mut state = state.with_config(config).build();
        let codec = Codec {
            state: Arc::new(state.clone()),
            ..self.0.clone()
        };
        state.config_mut().set_distributed_user_codec(codec);
        Ok(state)
    }
}

fn explained(error: tonic::transport::Error) -> String {
    std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
}

impl WorkerServer {
    /// Call it inside a runtime of several threads.
    pub fn bind(engine: &Engine, options: WorkerOptions) -> Result<Self> {
        let WorkerOptions { address, tls, .. } = options;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mut server = Server::builder()
            .http2_keepalive_interval(Some(SILENCE))
            .http2_keepalive_timeout(Some(SILENCE))
            .max_concurrent_streams(None)
            // Cancelling a query resets all its calls at once.
            .http2_max_pending_accept_reset_streams(Some(4096));
        if let Some((certificate, key)) = tls {
            let tls = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key));
            server = server.tls_config(tls.timeout(SILENCE)).map_err(|error| {
                let message = format!("cannot use the TLS certificate: {}", explained(error));
                Error::new(ErrorKind::InvalidData, message)
                    .with_help("give a PEM certificate chain and its unencrypted PEM key")
            })?;
        } else if !address.ip().to_canonical().is_loopback() {
            let message = format!("{address} is off loopback, so a worker there needs TLS");
            let error = Error::new(ErrorKind::Denied, message);
            return Err(error.with_help("give --tls-cert and --tls-key"));
        }
        let incoming = TcpIncoming::bind(address).map_err(|error| {
            let error = Error::from(error).about(format_args!("cannot listen on {address}"));
            error.with_help("choose another address with --listen")
        })?;
        let running = Arc::new(());
        let codec = Codec {
            follows_plan: !options.own_store,
            running: Arc::downgrade(&running),
            ..Codec::new(engine)?
        };
        Ok(Self {
            server,
            url: format!("{scheme}://{}", incoming.local_addr()?),
            incoming: incoming.with_nodelay(Some(true)),
            worker: Worker::from_session_builder(Sessions(codec)).with_version(format!(
                "{}, threads: {}",
                version(),
                engine.threads
            )),
            credential: credential(&options.password),
            running,
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Tells, from now on, how many tasks are running.
    pub fn task_counter(&self) -> impl Fn() -> usize + use<> {
        let running = Arc::downgrade(&self.running);
        move || running.strong_count().saturating_sub(1)
    }

    /// Until it is dropped. Servers then repeat its tasks on other workers.
    pub async fn run(self) -> Result<()> {
        let (credential, _running) = (self.credential, self.running);
        let admit = move |request: Request<()>| {
            let given = request.metadata().get(PASSWORD_HEADER);
            match given.is_some_and(|given| given.as_bytes().ct_eq(credential.as_bytes()).into()) {
                true => Ok(request),
                false => Err(Status::unauthenticated(REFUSAL)),
            }
        };
        let service = InterceptedService::new(self.worker.into_worker_server(), admit);
        let served = self
            .server
            .serve_with_incoming(service, self.incoming)
            .await;
        served.map_err(|error| Error::new(ErrorKind::Io, explained(error)))
    }
}
