//! A connection that TLS refused, or a peer of another version, so that retrying is of no use.

use quinn::ConnectionError;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const LOG_GAP: Duration = Duration::from_secs(10);

/// QUIC's error codes for TLS alerts (RFC 9000, section 20.1).
pub(super) const TLS_ALERTS: std::ops::RangeInclusive<u64> = 0x100..=0x1ff;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum PeerMismatch {
    #[error("the certificate at {address} belongs to another node or another cluster ({reason})")]
    TheirCertificate { address: SocketAddr, reason: String },
    #[error("{address} turned our certificate away, so it belongs to another cluster")]
    OurCertificate { address: SocketAddr },
    #[error(
        "{address} runs another version of shardkv, and does not speak our protocol {}; upgrade every node and client together",
        super::frame::VERSION
    )]
    OtherVersion { address: SocketAddr },
}

impl PeerMismatch {
    /// Also says so in the log, now and then, since a node that cannot work with its peers is otherwise just silent.
    pub(super) fn other_version(address: SocketAddr) -> PeerMismatch {
        static LAST_LOGGED: Mutex<Option<Instant>> = Mutex::new(None);
        let mismatch = PeerMismatch::OtherVersion { address };
        let mut last = LAST_LOGGED.lock().unwrap();
        if last.is_none_or(|last| last.elapsed() >= LOG_GAP) {
            *last = Some(Instant::now());
            tracing::error!("{mismatch}");
        }
        mismatch
    }

    pub(super) fn from_tls_alert(error: &ConnectionError, address: SocketAddr) -> Option<PeerMismatch> {
        match error {
            ConnectionError::TransportError(ours) if TLS_ALERTS.contains(&ours.code.into()) => {
                Some(PeerMismatch::TheirCertificate { address, reason: ours.reason.clone() })
            }
            ConnectionError::ConnectionClosed(theirs) if TLS_ALERTS.contains(&theirs.error_code.into()) => {
                Some(PeerMismatch::OurCertificate { address })
            }
            _ => None,
        }
    }
}
