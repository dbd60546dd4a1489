//! A connection that TLS refused, which no retry will mend.

use quinn::ConnectionError;
use std::net::SocketAddr;

/// QUIC's error codes for TLS alerts (RFC 9000, section 20.1).
const TLS_ALERTS: std::ops::RangeInclusive<u64> = 0x100..=0x1ff;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Distrust {
    #[error("the certificate at {address} belongs to another node or another cluster ({reason})")]
    OfPeer { address: SocketAddr, reason: String },
    #[error("{address} turned our certificate away, so it belongs to another cluster")]
    OfUs { address: SocketAddr },
}

impl Distrust {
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
