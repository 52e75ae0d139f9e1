//! `tine worker`, and the options that give `tine serve` its workers.

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tine_engine::Engine;
use tine_engine::distributed::{ClusterOptions, WorkerOptions, WorkerServer};

use crate::failure::Result;
use crate::global::DEFAULT_STORE;
use crate::signals::stop_signal;
use crate::sources::cannot_read;
use crate::terminal::{Output, say};
use crate::{Global, address, passwords};

#[derive(clap::Args)]
#[command(
    after_help = "$TINE_PASSWORD must be the server's. A worker reads the store where its server \
    does, unless --store says that it is elsewhere on this machine. It never writes to it."
)]
pub struct Worker {
    /// Where to listen for servers: HOST:PORT, or a port of 127.0.0.1
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7533", value_parser = address::parse)]
    listen: SocketAddr,
    /// The PEM certificate chain for TLS, which is required off loopback
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(std::fs::read(path).map_err(|error| cannot_read(path, error))?)
}

impl Worker {
    pub async fn run(self, global: &Global) -> Result<()> {
        let options = WorkerOptions {
            address: self.listen,
            password: passwords::for_workers()?,
            tls: match self.tls_cert.zip(self.tls_key) {
                Some((certificate, key)) => Some((read(&certificate)?, read(&key)?)),
                None => None,
            },
            own_store: global.store != DEFAULT_STORE,
        };
        let server = WorkerServer::bind(&*global.engine(&[], true).await?, options)?;
        let stop = stop_signal()?;
        say("Waiting for tasks from tine serve --workers URL. Ctrl-C stops the worker.");
        writeln!(Output, "{}", server.url())?;
        tokio::select! {
            ended = server.run() => Ok(ended?),
            () = stop(1) => Ok(()),
        }
    }
}

/// The options of `tine serve` that name its workers.
#[derive(clap::Args)]
pub struct Workers {
    /// Spread queries over these `tine worker` processes, which share $TINE_PASSWORD
    #[arg(long, value_name = "URL,…", value_delimiter = ',')]
    workers: Vec<String>,
    /// Trust the workers whose certificates this PEM file holds or signed [default: the system's]
    #[arg(long, value_name = "FILE", requires = "workers")]
    workers_ca: Option<PathBuf>,
}

impl Workers {
    pub async fn attach(&self, engine: &Arc<Engine>) -> Result<()> {
        if self.workers.is_empty() {
            return Ok(());
        }
        let options = ClusterOptions {
            workers: self.workers.clone(),
            password: passwords::for_workers()?,
            authority: self.workers_ca.as_deref().map(read).transpose()?,
        };
        for absent in engine.use_workers(options).await? {
            let absent = absent.message;
            say(format_args!(
                "warning: {absent}; it will be used once it answers"
            ));
        }
        Ok(())
    }
}
