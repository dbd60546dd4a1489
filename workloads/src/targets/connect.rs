//! A `ready` command for a node that has no better one.

use anyhow::{Result, bail};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_millis(500);

/// Succeeds if any of these addresses accepts a TCP connection.
pub fn connect(addresses: &[SocketAddr]) -> Result<()> {
    if addresses.iter().any(|address| TcpStream::connect_timeout(address, TIMEOUT).is_ok()) {
        return Ok(());
    }
    bail!("nothing listens on {}", Vec::from_iter(addresses.iter().map(SocketAddr::to_string)).join(" or "))
}
