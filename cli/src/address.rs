//! An address to listen on, as an option gives it.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

pub fn parse(text: &str) -> Result<SocketAddr, String> {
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
