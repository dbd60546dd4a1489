//! The names of images.

use super::digest::Digest;
use anyhow::{Context, Result, ensure};
use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use ureq::http::uri::Authority;

pub(super) const DOCKER_HUB: &str = "docker.io";
const ARCHIVE_ENDINGS: [&str; 4] = [".tar", ".tar.gz", ".tgz", ".tar.zst"];

/// Where an image is: in a registry, as Docker names it, or in a file or folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference(pub(super) Location);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Location {
    Registry(Name),
    /// With the name of one of the images in it.
    Archive(PathBuf, Option<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Name {
    /// A host, and perhaps a port.
    pub registry: String,
    pub is_plain_http: bool,
    pub repository: String,
    pub tag: String,
    /// It overrides the tag.
    pub digest: Option<Digest>,
}

impl Reference {
    /// A path starts with `/` or `.`, or ends as an archive's name does. A relative one is taken from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Reference> {
        let is_path =
            |path: &str| path.starts_with(['/', '.']) || ARCHIVE_ENDINGS.iter().any(|end| path.ends_with(end));
        Ok(Reference(match text.rsplit_once('#').filter(|_| !folder.join(text).exists()) {
            Some((path, name)) if is_path(path) => Location::Archive(folder.join(path), Some(name.into())),
            _ if is_path(text) => Location::Archive(folder.join(text), None),
            _ => Location::Registry(Name::parse(text)?),
        }))
    }
}

/// Whether a URL's host is this machine.
pub(super) fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

impl Name {
    pub fn parse(text: &str) -> Result<Name> {
        ensure!(!text.is_empty() && text.len() <= 512, "an image's name must have from 1 to 512 characters");
        let (has_scheme, rest) = text.strip_prefix("https://").map_or((false, text), |rest| (true, rest));
        ensure!(!rest.contains("://"), "an image's name has no scheme, as in ghcr.io/owner/name:tag");
        let (rest, digest) = rest.split_once('@').map_or((rest, None), |(rest, digest)| (rest, Some(digest)));
        let (registry, rest) = match rest.split_once('/') {
            Some(("index.docker.io" | "registry-1.docker.io", rest)) => (DOCKER_HUB, rest),
            Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest),
            _ => (DOCKER_HUB, rest),
        };
        let (repository, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        let is_part = |part: &str| {
            part.starts_with(|letter: char| letter.is_ascii_alphanumeric())
                && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-'))
        };
        ensure!(
            repository.split('/').all(is_part),
            "{repository:?} is no repository's name, which has lower-case letters, digits, and . _ - / between them"
        );
        let is_tag = tag.starts_with(|letter: char| letter.is_ascii_alphanumeric() || letter == '_')
            && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        ensure!(is_tag, "{tag:?} is no tag, which has letters, digits, and . _ - after the first");
        // The parser takes any text for a port, and then gives none.
        let is_whole = |authority: &Authority| authority.host() == registry || authority.port().is_some();
        let authority = registry.parse().ok().filter(is_whole);
        let authority = authority.with_context(|| format!("{registry:?} is no host's name, with or without a port"))?;
        let is_official = registry == DOCKER_HUB && !repository.contains('/');
        Ok(Name {
            registry: registry.into(),
            is_plain_http: !has_scheme && is_loopback(authority.host()),
            repository: if is_official { format!("library/{repository}") } else { repository.into() },
            tag: tag.into(),
            digest: digest.map(|digest| digest.to_owned().try_into()).transpose()?,
        })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.digest {
            Some(digest) => write!(f, "{}/{}@{digest}", self.registry, self.repository),
            None => write!(f, "{}/{}:{}", self.registry, self.repository, self.tag),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_mean_what_they_do_to_docker() {
        let digest = format!("sha256:{}", "ab".repeat(32));
        for (text, full, is_plain_http) in [
            ("redis", "docker.io/library/redis:latest", false),
            ("index.docker.io/bitnami/etcd:3.5", "docker.io/bitnami/etcd:3.5", false),
            ("quay.io/coreos/etcd:v3.5.0", "quay.io/coreos/etcd:v3.5.0", false),
            ("localhost/a/b", "localhost/a/b:latest", true),
            ("[::1]:5000/a", "[::1]:5000/a:latest", true),
            ("https://127.0.0.1:5000/a:1", "127.0.0.1:5000/a:1", false),
            ("127.0.0.1.example.com/a", "127.0.0.1.example.com/a:latest", false),
            (&format!("redis:7@{digest}"), &format!("docker.io/library/redis@{digest}"), false),
        ] {
            let name = Name::parse(text).unwrap();
            assert_eq!((&*name.to_string(), name.is_plain_http), (full, is_plain_http));
        }
        for text in
            ["", "Redis", "redis:", "redis:a/b", "a/../b", "redis@sha256:12", "http://a.io/b", "a b", "a.io/b?c"]
        {
            assert!(Name::parse(text).is_err(), "{text}");
        }
    }
}
