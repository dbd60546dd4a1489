//! A connection that TLS refused, or a peer of another version, which no retry will mend.

use quinn::ConnectionError;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const LOG_GAP: Duration = Duration::from_secs(10);

/// QUIC's error codes for TLS alerts (RFC 9000, section 20.1).
const TLS_ALERTS: std::ops::RangeInclusive<u64> = 0x100..=0x1ff;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Distrust {
    #[error("the certificate at {address} belongs to another node or another cluster ({reason})")]
    OfPeer { address: SocketAddr, reason: String },
    #[error("{address} turned our certificate away, so it belongs to another cluster")]
    OfUs { address: SocketAddr },
    #[error(
        "{address} runs another version of shardkv, and does not speak our protocol {}; upgrade every node and client together",
        super::frame::VERSION
    )]
    OtherVersion { address: SocketAddr },
}

impl Distrust {
    /// Also says so in the log, now and then, since a node that cannot work with its peers is otherwise just silent.
    pub(super) fn other_version(address: SocketAddr) -> Distrust {
        static LAST_LOGGED: Mutex<Option<Instant>> = Mutex::new(None);
        let distrust = Distrust::OtherVersion { address };
        let mut last = LAST_LOGGED.lock().unwrap();
        if last.is_none_or(|last| last.elapsed() >= LOG_GAP) {
            *last = Some(Instant::now());
            tracing::error!("{distrust}");
        }
        distrust
    }

    pub(super) fn behind(error: &ConnectionError, address: SocketAddr) -> Option<Distrust> {
        match error {
            ConnectionError::TransportError(ours) if TLS_ALERTS.contains(&ours.code.into()) => {
                Some(Distrust::OfPeer { address, reason: ours.reason.clone() })
            }
            ConnectionError::ConnectionClosed(theirs) if TLS_ALERTS.contains(&theirs.error_code.into()) => {
                Some(Distrust::OfUs { address })
            }
            _ => None,
        }
    }
}
