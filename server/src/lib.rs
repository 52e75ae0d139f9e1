//! The PostgreSQL protocol over an [`Engine`](tine_engine::Engine).
//!
//! One thread watches all sockets and logs clients in. Each client then gets a thread and a
//! session of its own, and each running statement a set of worker threads that no other is using,
//! so that the operating system shares the processors between heavy and short queries.
//!
//! ```no_run
//! use tine_engine::{Config, Engine};
//! use tine_server::{Options, Passwords, Server, Tls};
//!
//! # tine_engine::runtime()?.block_on(async {
//! let options = Options {
//!     address: "127.0.0.1:5433".parse().unwrap(),
//!     passwords: Passwords::random(),
//!     tls: Tls::OffLoopback,
//!     max_connections: 100,
//! };
//! let server = Server::bind(Engine::open(Config::default())?, options)?;
//! server.run(std::future::pending()).await
//! # })?;
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

mod backend;
mod catalog;
mod connection;
mod copy;
mod cursor;
mod error;
mod explorer;
mod extended;
mod http;
mod lanes;
mod listen;
mod login;
mod passwords;
mod receive;
mod request;
mod settings;
mod tls;
mod transaction;
mod types;
mod wire;

pub use http::{Web, WebOptions};
pub use listen::{Options, Server};
pub use passwords::{Passfile, Passwords};
pub use tls::Tls;

/// The name of the one database, and of the login that may change it.
const OWNER: &str = "tine";
/// The login that may only read.
const READER: &str = "reader";
