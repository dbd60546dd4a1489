//! One UDP socket that dials and accepts, with a connection kept to each peer.

use super::frame::FrameError;
use super::{Credentials, Identity, PeerMismatch, frame};
use crate::timing::Timing;
use crate::{Member, limits};
use anyhow::{Result, anyhow};
use foldhash::HashMap;
use futures_util::future::{BoxFuture, FutureExt, Shared};
use serde::{Serialize, de::DeserializeOwned};
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// QUIC's probe backoff has no cap, so after a cut a new connection is quicker than an old one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(1);
/// The largest packet, on a path that is found to carry it, such as loopback or one with jumbo frames. A message in
/// one packet needs no acknowledgement but its answer. quinn sends ten packets as one datagram, which holds 64 KiB.
const PACKET_BYTES: u16 = 6500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Peer {
    pub identity: Identity,
    pub address: SocketAddr,
}

impl From<Member> for Peer {
    fn from(member: Member) -> Peer {
        Peer { identity: Identity::Node(member.id), address: member.address }
    }
}

type Dial = Shared<BoxFuture<'static, Result<Arc<Connection>, Arc<anyhow::Error>>>>;

fn has_ended(dial: &Dial) -> bool {
    dial.peek()
        .is_some_and(|dialled| dialled.as_ref().map_or(true, |connection| connection.quic.close_reason().is_some()))
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(super) quic: quinn::Endpoint,
    pub timing: Timing,
    dials: Arc<Mutex<HashMap<Peer, Dial>>>,
}

fn idle_timeout(timing: Timing) -> Duration {
    timing.allow(IDLE_TIMEOUT, 12)
}

fn transport(timing: Timing) -> Arc<quinn::TransportConfig> {
    let mut transport = quinn::TransportConfig::default();
    let mut discovery = quinn::MtuDiscoveryConfig::default();
    discovery.upper_bound(PACKET_BYTES);
    transport
        .mtu_discovery_config(Some(discovery))
        .max_idle_timeout(idle_timeout(timing).try_into().ok())
        .keep_alive_interval(Some(idle_timeout(timing) / 4))
        .initial_rtt(timing.allow(Duration::from_millis(10), 1))
        .max_concurrent_bidi_streams(limits::STREAMS_PER_CONNECTION.into())
        .max_concurrent_uni_streams(0u8.into())
        .receive_window((4 * limits::FRAME_BYTES as u32).into())
        .datagram_receive_buffer_size(None);
    Arc::new(transport)
}

impl Endpoint {
    /// An endpoint that only dials.
    pub fn client(socket: UdpSocket, credentials: &Credentials, timing: Timing) -> Result<Endpoint> {
        Self::new(socket, credentials, timing, quinn::EndpointConfig::default(), None)
    }

    /// An endpoint that also accepts; see [`Endpoint::serve`].
    pub fn server(socket: UdpSocket, credentials: &Credentials, timing: Timing) -> Result<Endpoint> {
        // With the same two keys after a restart, the node can reset its peers' dead connections
        // at once instead of leaving them to time out.
        let reset_key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, credentials.derive_secret("reset").as_ref());
        let id_key = u64::from_le_bytes(credentials.derive_secret("connection ids").as_ref()[..8].try_into()?);
        let mut config = quinn::EndpointConfig::new(Arc::new(reset_key));
        config.cid_generator(move || Box::new(quinn_proto::HashedConnectionIdGenerator::from_key(id_key)));
        let mut server = quinn::ServerConfig::with_crypto(Arc::new(credentials.tls()?.1));
        server.transport_config(transport(timing));
        Self::new(socket, credentials, timing, config, Some(server))
    }

    fn new(
        socket: UdpSocket,
        credentials: &Credentials,
        timing: Timing,
        mut config: quinn::EndpointConfig,
        server: Option<quinn::ServerConfig>,
    ) -> Result<Endpoint> {
        // The kernel caps this silently. The default drops packets whenever the process is busy.
        nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::RcvBuf, &(4 << 20))?;
        config.max_udp_payload_size(PACKET_BYTES)?;
        let mut quic = quinn::Endpoint::new(config, server, socket, Arc::new(quinn::TokioRuntime))?;
        let mut client = quinn::ClientConfig::new(Arc::new(credentials.tls()?.0));
        client.transport_config(transport(timing));
        quic.set_default_client_config(client);
        Ok(Endpoint { quic, timing, dials: Arc::default() })
    }

    /// The connection to `peer`. Until this returns, nothing of a request has been sent.
    pub async fn connect(&self, peer: Peer) -> Result<Arc<Connection>> {
        let dial = {
            let mut dials = self.dials.lock().unwrap();
            match dials.get(&peer).map(|dial| (dial, dial.peek())) {
                Some((_, Some(Ok(connection)))) if connection.is_usable() => return Ok(connection.clone()),
                Some((dial, None)) => dial.clone(),
                _ => {
                    // Nobody dials a node that has left, so its closed connection would stay for ever.
                    dials.retain(|_, dial| !has_ended(dial));
                    dials.entry(peer).insert_entry(self.dial(peer)).get().clone()
                }
            }
        };
        dial.await.map_err(|error| {
            let mismatch = error.downcast_ref().and_then(|error| PeerMismatch::from_tls_alert(error, peer.address));
            mismatch.map_or_else(|| anyhow!("cannot connect to {}: {error}", peer.address), Into::into)
        })
    }

    fn dial(&self, peer: Peer) -> Dial {
        let connecting = self.quic.connect(peer.address, &peer.identity.to_string());
        let timing = self.timing;
        let handshake = async move {
            let handshake = tokio::time::timeout(timing.allow(HANDSHAKE_TIMEOUT, 6), connecting?);
            let quic = handshake.await.map_err(|_| anyhow!("no answer"))??;
            anyhow::Ok(Arc::new(Connection { quic, timing, unanswered_since: Mutex::new(None) }))
        };
        let dial = handshake.map(|result| result.map_err(Arc::new)).boxed().shared();
        // A heartbeat gives up sooner than a handshake may take, so a task of its own finishes it.
        tokio::spawn(dial.clone());
        dial
    }

    /// For calls where it does not matter whether a failed one was sent.
    pub async fn call<R: DeserializeOwned>(
        &self,
        peer: Peer,
        request: &impl Serialize,
        timeout: Duration,
    ) -> Result<R> {
        let call = async {
            let connection = self.connect(peer).await?;
            // In TLS 1.3 a caller's certificate is judged after the caller's handshake has ended.
            let mismatch = || PeerMismatch::from_tls_alert(&connection.quic.close_reason()?, peer.address);
            connection.call(request).await.map_err(|error| mismatch().map_or(error, Into::into))
        };
        tokio::time::timeout(timeout, call).await.map_err(|_| anyhow!("no answer from {}", peer.address))?
    }

    /// Tells peers that we are gone, so that they need not wait for a timeout.
    pub async fn close(&self) {
        self.quic.close(0u8.into(), b"stopping");
        let _ = tokio::time::timeout(Duration::from_millis(200), self.quic.wait_idle()).await;
    }
}

pub(crate) struct Connection {
    pub(super) quic: quinn::Connection,
    pub timing: Timing,
    unanswered_since: Mutex<Option<Instant>>,
}

impl Connection {
    fn is_usable(&self) -> bool {
        let unanswered = *self.unanswered_since.lock().unwrap();
        self.quic.close_reason().is_none() && unanswered.is_none_or(|since| since.elapsed() < idle_timeout(self.timing))
    }

    fn explain(&self, error: FrameError) -> anyhow::Error {
        match error {
            FrameError::Version => PeerMismatch::other_version(self.quic.remote_address()).into(),
            error => error.into(),
        }
    }

    /// If this fails or is dropped, the request may still run.
    pub async fn call<R: DeserializeOwned>(&self, request: &impl Serialize) -> Result<R> {
        self.unanswered_since.lock().unwrap().get_or_insert_with(Instant::now);
        let (mut send, mut receive) = self.quic.open_bi().await?;
        // A receiver that refuses a frame stops the stream, and gives its reason on the other half.
        let _ = send.write_chunk(frame::encode(request)).await;
        drop(send);
        let reply = frame::read(&mut receive).await.map_err(|error| self.explain(error))?;
        *self.unanswered_since.lock().unwrap() = None;
        Ok(reply)
    }
}
