//! What every long-running process of the store does alike: logs, signals and its socket.

use anyhow::{Context, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

/// Logs go to standard error as a UTC time, a level, a message and `key=value` fields.
pub fn start_logging() {
    // The libraries report every lost packet and unreachable peer, which is routine here.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(lines).with(ours).init();
    // Otherwise a panic would end one task and leave a process that looks alive.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{panic}");
        std::process::exit(101);
    }));
}

/// Runs a process's work on this thread, since more threads cost more in wake-ups than they gain. Blocking work that
/// is still under way at the end, such as an interrupted worker's task, is not waited for.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// Resolves on SIGTERM or SIGINT.
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// A socket on any free port, for a process that only dials.
pub(crate) fn any_socket(ipv6: bool) -> std::io::Result<UdpSocket> {
    let any: IpAddr = if ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    UdpSocket::bind((any, 0))
}

/// A socket at `address`, or the one that a supervisor has put on standard input.
pub fn socket(address: SocketAddr, inherited: bool) -> Result<UdpSocket> {
    if !inherited {
        return UdpSocket::bind(address).with_context(|| format!("cannot listen on {address}"));
    }
    let socket = UdpSocket::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    socket.local_addr().context("standard input is not a socket")?;
    socket.set_nonblocking(true)?;
    // What arrived while no process was here is lost, as it would be at a closed port.
    for _ in 0..100_000 {
        if socket.recv(&mut [0]).is_err() {
            break;
        }
    }
    Ok(socket)
}
