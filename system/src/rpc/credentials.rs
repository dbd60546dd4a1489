//! Certificates, what they entitle their holders to, and the TLS settings made from them.

use crate::storage::{read_text, write_private};
use crate::{GroupId, NodeId};
use anyhow::{Context, Result, ensure};
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use std::{fs, os::unix::fs::PermissionsExt, path::Path, sync::Arc};

/// A name in a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub(crate) enum Identity {
    #[display("client.shardkv")]
    Client,
    /// Callers dial this name, so a new node on an old node's address is never taken for it.
    #[display("{_0}.shardkv")]
    Node(NodeId),
    /// May send Raft messages within the group, and speak for it to the controller.
    #[display("group{_0}.shardkv")]
    MemberOf(GroupId),
    /// Workers run the commands that the holder sends them.
    #[display("coordinator.shardkv")]
    Coordinator,
    /// May send migration messages.
    #[display("node.shardkv")]
    AnyNode,
}

/// A caller's certificate, already verified against the cluster's CA.
pub(crate) struct PeerCertificate(pub(super) CertificateDer<'static>);

impl PeerCertificate {
    pub fn is(&self, identity: Identity) -> bool {
        let Ok(name) = ServerName::try_from(identity.to_string()) else { return false };
        let Ok(parsed) = ParsedCertificate::try_from(&self.0) else { return false };
        rustls::client::verify_server_name(&parsed, &name).is_ok()
    }
}

/// The PEM texts that one party needs.
#[derive(Clone)]
pub(crate) struct Credentials {
    pub(super) ca: String,
    pub(super) certificate: String,
    pub(super) key: String,
}

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    // Deprecated for its lack of post-quantum key exchange. ring needs only a C compiler to build.
    #[allow(deprecated)]
    Arc::new(rustls::crypto::ring::default_provider())
}

impl Credentials {
    /// Writes `ca.pem`, `<name>.pem` and `<name>.key`.
    pub fn save(&self, folder: &Path, name: &str) -> Result<()> {
        write_private(&folder.join("ca.pem"), self.ca.as_bytes())?;
        write_private(&folder.join(format!("{name}.pem")), self.certificate.as_bytes())?;
        write_private(&folder.join(format!("{name}.key")), self.key.as_bytes())
    }

    pub fn load(folder: &Path, name: &str) -> Result<Credentials> {
        let (ca, certificate) = (read_text(&folder.join("ca.pem"))?, read_text(&folder.join(format!("{name}.pem")))?);
        let key_path = folder.join(format!("{name}.key"));
        let credentials = Credentials { ca, certificate, key: read_text(&key_path)? };
        let others = fs::metadata(&key_path)?.permissions().mode() & 0o077;
        ensure!(others == 0, "{} is open to other users; run chmod 600 on it", key_path.display());
        credentials.tls().with_context(|| format!("cannot use the certificates in {}", folder.display()))?;
        Ok(credentials)
    }

    /// A fingerprint of the cluster's CA.
    pub fn cluster(&self) -> Result<String> {
        let digest = ring::digest::digest(&ring::digest::SHA256, &CertificateDer::from_pem_slice(self.ca.as_bytes())?);
        Ok(digest.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// Holds the certificate to what every caller of this node will demand.
    pub fn check_holder(&self, node: NodeId) -> Result<()> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        let verifier = WebPkiClientVerifier::builder_with_provider(self.roots()?, provider()).build()?;
        let trusted = verifier.verify_client_cert(&certificate, &[], UnixTime::now());
        trusted.context("the certificate belongs to another cluster than ca.pem does")?;
        let is_ours = PeerCertificate(certificate).is(Identity::Node(node));
        ensure!(is_ours, "the certificate belongs to another node than {node}");
        Ok(())
    }

    fn roots(&self) -> Result<Arc<rustls::RootCertStore>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.ca.as_bytes()).context("the CA certificate")?)?;
        Ok(Arc::new(roots))
    }

    /// Both directions verify the other side against the cluster's CA and nothing else.
    pub(super) fn tls(&self) -> Result<(QuicClientConfig, QuicServerConfig)> {
        let roots = self.roots()?;
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes()).context("the certificate")?];
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).context("the private key")?;
        let provider = provider();

        let client = rustls::ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots.clone())
            .with_client_auth_cert(chain.clone(), key.clone_key())?;
        let server = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots, provider).build()?)
            .with_single_cert(chain, key)?;
        Ok((client.try_into()?, server.try_into()?))
    }

    /// A secret that is the same after a restart and that nobody else can compute.
    pub(super) fn derive_secret(&self, purpose: &str) -> ring::hmac::Tag {
        ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, self.key.as_bytes()), purpose.as_bytes())
    }
}
