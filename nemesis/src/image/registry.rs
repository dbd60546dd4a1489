//! A client of the OCI distribution protocol, for one repository.
//!
//! It starts no thread, since an image is fetched before the sandbox is entered, which takes a process with only one.

use super::credentials::{self, Credentials};
use super::digest::Digest;
use super::manifest::{parse, read_document};
use super::reference::{DOCKER_HUB, Name, is_loopback};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;
use ureq::http::{Response, StatusCode, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
const MOST_REDIRECTS: usize = 10;
/// For how long a server may be silent.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Registry {
    name: Name,
    /// The scheme, the host and the port.
    origin: String,
    is_local: bool,
    agent: Agent,
    /// The value of the `Authorization` header, once the registry has asked for one.
    authorization: Option<String>,
    has_login: bool,
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

fn origin_of(url: &Uri) -> String {
    format!("{}://{}", url.scheme_str().unwrap_or_default(), url.authority().map_or("", |host| host.as_str()))
}

fn header_of(response: &Response<Body>, name: header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// A parameter of a challenge such as `Bearer realm="https://a/token",service="a"`.
fn parameter<'a>(parameters: &'a str, wanted: &str) -> Option<&'a str> {
    let mut rest = parameters;
    loop {
        let (name, after) = rest.split_once('=')?;
        let (value, after) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_once(',').unwrap_or((after, "")),
        };
        if name.trim_matches([',', ' ']).eq_ignore_ascii_case(wanted) {
            return Some(value);
        }
        rest = after;
    }
}

impl Registry {
    pub fn new(name: &Name) -> Result<Registry> {
        let host = if name.registry == DOCKER_HUB { "registry-1.docker.io" } else { &name.registry };
        let origin = format!("{}://{host}", if name.is_plain_http { "http" } else { "https" });
        let is_local = origin.parse::<Uri>()?.host().is_some_and(is_loopback);
        let authorities = rustls_native_certs::load_native_certs().certs;
        let authorities = authorities.iter().map(|authority| Certificate::from_der(authority).to_owned());
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, but needs only a C compiler to build")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::Specific(Arc::new(authorities.collect())))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            // Each redirect is checked before it is followed.
            .max_redirects(0)
            .timeout_connect(Some(PATIENCE))
            .timeout_per_read(Some(PATIENCE))
            .user_agent(concat!("shardquake/", env!("CARGO_PKG_VERSION")));
        let agent = if is_local { config.proxy(None) } else { config }.build().new_agent();
        Ok(Registry { name: name.clone(), origin, is_local, agent, authorization: None, has_login: false })
    }

    /// `version` is a tag or a digest.
    pub fn manifest(&mut self, version: &str) -> Result<impl Read + use<>> {
        self.open(&format!("manifests/{version}"))
    }

    pub fn blob(&mut self, digest: &Digest) -> Result<impl Read + use<>> {
        self.open(&format!("blobs/{digest}"))
    }

    fn open(&mut self, path: &str) -> Result<impl Read + use<>> {
        let url = format!("{}/v2/{}/{path}", self.origin, self.name.repository);
        let (mut response, is_from_registry) = self.get(&url)?;
        // A token lasts only minutes, so any request may be the one that needs a new one.
        if response.status() == StatusCode::UNAUTHORIZED && is_from_registry {
            let challenge = header_of(&response, header::WWW_AUTHENTICATE).unwrap_or_default();
            self.authorization = self.answer(challenge)?;
            response = self.get(&url)?.0;
        }
        Ok(self.successful(response)?.into_reader())
    }

    /// Only a registry on this machine may use plain HTTP, and only to this machine.
    fn checked(&self, url: &str) -> Result<Uri> {
        let url: Uri = url.parse().context("the registry points to something that is no URL")?;
        let may_be_plain = self.is_local && url.host().is_some_and(is_loopback);
        ensure!(
            url.scheme_str() == Some("https") || (url.scheme_str() == Some("http") && may_be_plain),
            "the registry points to {}, and only a registry on loopback may do without HTTPS",
            origin_of(&url)
        );
        Ok(url)
    }

    /// Also says whether the answer is the registry's own, and not that of a server that it has redirected to.
    fn get(&self, url: &str) -> Result<(Response<Body>, bool)> {
        let mut url = self.checked(url)?;
        for _ in 0..=MOST_REDIRECTS {
            let origin = origin_of(&url);
            let mut request = self.agent.get(&url).header(header::ACCEPT, MANIFEST_TYPES);
            if let Some(authorization) = self.authorization.as_ref().filter(|_| origin == self.origin) {
                request = request.header(header::AUTHORIZATION, authorization);
            }
            let response = request.call().with_context(|| format!("cannot reach {origin}"))?;
            let folder = url.path().rsplit_once('/').unwrap_or_default().0;
            url = self.checked(&match header_of(&response, header::LOCATION) {
                Some(_) | None if !response.status().is_redirection() => return Ok((response, origin == self.origin)),
                None => bail!("{origin} redirects, and does not say where to"),
                Some(next) if next.starts_with("//") => format!("{}:{next}", url.scheme_str().unwrap_or_default()),
                Some(next) if next.starts_with('/') => format!("{origin}{next}"),
                Some(next) if next.contains("://") => next.into(),
                Some(next) => format!("{origin}{folder}/{next}"),
            })?;
        }
        bail!("the registry redirects more than {MOST_REDIRECTS} times")
    }

    /// The authorization that a `WWW-Authenticate` header asks for.
    fn answer(&mut self, challenge: &str) -> Result<Option<String>> {
        let credentials = credentials::find(&self.name.registry)?;
        self.has_login = credentials.is_some();
        let (scheme, parameters) = challenge.split_once(' ').unwrap_or((challenge, ""));
        if !scheme.eq_ignore_ascii_case("bearer") {
            return Ok(if let Some(Credentials::Basic(login)) = credentials { Some(login) } else { None });
        }
        let realm = self.checked(parameter(parameters, "realm").context("the registry names no server for tokens")?)?;
        let scope = format!("repository:{}:pull", self.name.repository);
        let mut fields = vec![("scope", &*scope)];
        fields.extend(parameter(parameters, "service").map(|service| ("service", service)));
        let response = match &credentials {
            Some(Credentials::IdentityToken(token)) => {
                fields.extend([("grant_type", "refresh_token"), ("client_id", "shardquake"), ("refresh_token", token)]);
                self.agent.post(&realm).send_form(fields)
            }
            Some(Credentials::Basic(login)) => {
                self.agent.get(&realm).query_pairs(fields).header(header::AUTHORIZATION, login).call()
            }
            None => self.agent.get(&realm).query_pairs(fields).call(),
        };
        let body = self.successful(response.with_context(|| format!("cannot reach {}", origin_of(&realm)))?)?;
        let grant = read_document(body.into_reader(), None).and_then(|bytes| parse::<Grant>(&bytes));
        let token = grant.and_then(|grant| grant.token.or(grant.access_token).context("it has none"));
        Ok(Some(format!("Bearer {}", token.context("cannot read the token in the registry's answer")?)))
    }

    fn successful(&self, response: Response<Body>) -> Result<Body> {
        let (status, registry) = (response.status(), &self.name.registry);
        if status.is_success() {
            return Ok(response.into_body());
        }
        let errors = read_document(response.into_body().into_reader(), None).and_then(|bytes| parse(&bytes));
        let errors: serde_json::Value = errors.unwrap_or_default();
        let message = errors["errors"][0]["message"].as_str().map(|text| format!(" ({text:?})")).unwrap_or_default();
        let advice = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if self.has_login => {
                "; there is no such repository, or your login may not read it".into()
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                format!("; there is no such repository, or it needs `docker login {registry}`")
            }
            _ => String::new(),
        };
        Err(anyhow!("{registry} answered {status}{message}{advice}"))
    }
}
