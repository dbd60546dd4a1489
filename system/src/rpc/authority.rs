//! A cluster's certificate authority.

use super::credentials::{Credentials, Identity};
use crate::storage::{read_text, write_private};
use anyhow::{Context, Result};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use std::path::Path;

pub(crate) struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

fn ca_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "shardkv cluster CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

impl Authority {
    pub fn generate() -> Result<Authority> {
        let key = KeyPair::generate()?;
        let certificate = ca_params().self_signed(&key)?.pem();
        Ok(Authority { certificate, issuer: Issuer::new(ca_params(), key) })
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        write_private(&folder.join("ca.pem"), self.certificate.as_bytes())?;
        write_private(&folder.join("ca.key"), self.issuer.key().serialize_pem().as_bytes())
    }

    pub fn load(folder: &Path) -> Result<Authority> {
        let read = |name| read_text(&folder.join(name));
        let key = read("ca.key").context("nodes can be made only in the folder that `shardkv init` made")?;
        let key = KeyPair::from_pem(&key).with_context(|| format!("ca.key in {}", folder.display()))?;
        Ok(Authority { certificate: read("ca.pem")?, issuer: Issuer::new(ca_params(), key) })
    }

    /// A certificate's names are its rights: see [`Identity`].
    pub fn issue(&self, identities: &[Identity]) -> Result<Credentials> {
        let names: Vec<String> = identities.iter().map(Identity::to_string).collect();
        let mut params = CertificateParams::new(names.clone())?;
        params.distinguished_name.push(DnType::CommonName, &names[0]);
        let only_dials = identities == [Identity::Client];
        params.extended_key_usages = if only_dials { vec![ClientAuth] } else { vec![ClientAuth, ServerAuth] };
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?.pem();
        Ok(Credentials { ca: self.certificate.clone(), certificate, key: key.serialize_pem() })
    }
}
