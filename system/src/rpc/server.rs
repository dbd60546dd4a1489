//! Accepts connections and answers each stream.

use super::frame::FrameError;
use super::mismatch::TLS_ALERTS;
use super::{Endpoint, PeerCertificate, PeerMismatch, frame};
use rustls::pki_types::CertificateDer;
use serde::{Serialize, de::DeserializeOwned};
use std::sync::Arc;

pub(crate) trait Service: Send + Sync + 'static {
    type Request: DeserializeOwned + Send;
    type Reply: Serialize + Send;
    /// What a connection is allowed to do, worked out once from its certificate.
    type Caller: Send + Sync;

    fn identify(&self, certificate: PeerCertificate) -> Self::Caller;

    fn answer(&self, caller: &Self::Caller, request: Self::Request) -> impl Future<Output = Self::Reply> + Send;
}

impl Endpoint {
    /// Runs until the endpoint is closed.
    pub async fn serve<S: Service>(&self, service: Arc<S>) {
        while let Some(incoming) = self.quic.accept().await {
            let service = service.clone();
            tokio::spawn(async move {
                let from = incoming.remote_address();
                match incoming.await {
                    Ok(connection) => serve_connection(connection, service).await,
                    // Errors other than TLS alerts come from lost and late packets.
                    Err(quinn::ConnectionError::TransportError(error)) if TLS_ALERTS.contains(&error.code.into()) => {
                        tracing::warn!(%from, %error, "turned away");
                    }
                    Err(_) => {}
                }
            });
        }
    }
}

async fn serve_connection<S: Service>(connection: quinn::Connection, service: Arc<S>) {
    let chain = connection.peer_identity().and_then(|identity| identity.downcast::<Vec<CertificateDer>>().ok());
    let Some(certificate) = chain.and_then(|chain| chain.into_iter().next()) else { return };
    let caller = Arc::new(service.identify(PeerCertificate(certificate)));
    let from = connection.remote_address();
    while let Ok((mut send, mut receive)) = connection.accept_bi().await {
        let (service, caller) = (service.clone(), caller.clone());
        tokio::spawn(async move {
            // Errors in answering mean that the caller has gone, which is the caller's business.
            match frame::read(&mut receive).await {
                Ok(request) => {
                    let reply = frame::encode(&service.answer(&caller, request).await);
                    let _ = send.write_chunk(reply).await;
                }
                Err(error) => {
                    if let FrameError::Version = error {
                        PeerMismatch::other_version(from);
                    }
                    let _ = send.reset(error.code());
                }
            }
        });
    }
}
