//! Requests and replies over QUIC with mutual TLS. Each call is one stream with one frame each way.

mod authority;
mod credentials;
mod endpoint;
mod frame;
mod mismatch;
mod server;
#[cfg(test)]
mod tests;

pub(crate) use authority::Authority;
pub(crate) use credentials::{Credentials, Identity, PeerCertificate};
pub(crate) use endpoint::{Connection, Endpoint, Peer};
pub(crate) use frame::is_malformed;
pub(crate) use mismatch::PeerMismatch;
pub(crate) use server::Service;
