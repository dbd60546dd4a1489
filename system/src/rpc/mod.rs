//! Requests and replies over QUIC with mutual TLS. Each call is one stream with one frame each way.

mod authority;
mod credentials;
mod distrust;
mod endpoint;
mod frame;
mod server;
#[cfg(test)]
mod tests;

pub(crate) use authority::Authority;
pub(crate) use credentials::{Credentials, Identity, PeerCertificate};
pub(crate) use distrust::Distrust;
pub(crate) use endpoint::{Connection, Endpoint, Peer};
pub(crate) use server::Service;
