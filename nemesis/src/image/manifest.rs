//! The JSON documents of the OCI image format, which Docker's own format shares, and the way from one to an image.

use super::digest::Digest;
use anyhow::{Context, Result, bail, ensure};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::Read;

const LARGEST_DOCUMENT: u64 = 4 << 20;
const MOST_NESTED_INDEXES: usize = 4;
/// As Go names this kind of processor.
pub(super) const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") {
    "arm64"
} else if cfg!(target_arch = "x86_64") {
    "amd64"
} else {
    std::env::consts::ARCH
};

/// Points to a manifest or a blob.
#[derive(Clone, Deserialize)]
pub(super) struct Descriptor {
    pub digest: Digest,
    pub size: u64,
    platform: Option<Platform>,
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Deserialize)]
struct Platform {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    variant: Option<String>,
}

/// An image's manifest, or an index of several.
#[derive(Deserialize)]
pub(super) struct Manifest {
    pub manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
pub(super) struct Config {
    #[serde(flatten)]
    platform: Platform,
    pub config: Option<Defaults>,
    pub rootfs: RootFs,
}

#[derive(Deserialize)]
pub(super) struct RootFs {
    /// The digest of each layer once it is decompressed.
    pub diff_ids: Vec<Digest>,
}

/// How an image is meant to be run. Go writes `null` for whatever is empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Defaults {
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    pub env: Option<Vec<String>>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
    pub volumes: Option<BTreeMap<String, serde_json::Value>>,
    pub exposed_ports: Option<BTreeMap<String, serde_json::Value>>,
    pub healthcheck: Option<Healthcheck>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Healthcheck {
    pub test: Option<Vec<String>>,
}

impl Platform {
    fn is_ours(&self) -> bool {
        self.os == "linux" && self.architecture == ARCHITECTURE
    }

    fn name(&self) -> String {
        format!("{}/{}", self.os, self.architecture)
    }
}

impl Config {
    pub fn parse(bytes: &[u8]) -> Result<Config> {
        let config: Config = parse(bytes).context("its configuration is not that of a container image")?;
        let platform = &config.platform;
        ensure!(platform.is_ours(), "it is for {}, and this machine is linux/{ARCHITECTURE}", platform.name());
        Ok(config)
    }
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice::<IgnoredAny>(bytes).context("it is not JSON")?;
    Ok(serde_json::from_slice(bytes)?)
}

/// All of a document, which is verified if its digest is known.
pub(super) fn read_document(source: impl Read, digest: Option<&Digest>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(LARGEST_DOCUMENT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_DOCUMENT, "it is larger than {} MiB", LARGEST_DOCUMENT >> 20);
    digest.map_or(Ok(()), |digest| digest.verify(&*bytes))?;
    Ok(bytes)
}

/// The first that suits this machine. A variant such as `v3` needs a newer processor, so it is the last choice.
fn for_this_machine(entries: &[Descriptor]) -> Result<&Descriptor> {
    let rank = |entry: &Descriptor| match &entry.platform {
        Some(platform) if !platform.is_ours() => None,
        Some(platform) if matches!(platform.variant.as_deref(), None | Some("" | "v1" | "v8")) => Some(0),
        Some(_) => Some(1),
        None => Some(2),
    };
    entries.iter().filter(|entry| rank(entry).is_some()).min_by_key(|entry| rank(entry)).with_context(|| {
        let platforms = entries.iter().filter_map(|entry| entry.platform.as_ref());
        let names: Vec<String> = platforms.filter(|platform| platform.os != "unknown").map(Platform::name).collect();
        format!("it has no build for linux/{ARCHITECTURE}, but only for [{}]", names.join(", "))
    })
}

impl Manifest {
    pub fn index_of(entries: Vec<Descriptor>) -> Manifest {
        Manifest { manifests: Some(entries), config: None, layers: None }
    }

    /// Goes down through any indexes to this machine's image, and gives its configuration and its layers.
    pub fn into_image<R: Read>(
        mut self,
        mut open: impl FnMut(&Digest) -> Result<R>,
    ) -> Result<(Descriptor, Vec<Descriptor>)> {
        for _ in 0..=MOST_NESTED_INDEXES {
            let Some(entries) = self.manifests else {
                let image = self.config.zip(self.layers);
                return image.context("its manifest has no config and layers; Docker's old schema 1 is not supported");
            };
            let digest = &for_this_machine(&entries)?.digest;
            let mut read = || parse(&read_document(open(digest)?, Some(digest))?);
            self = read().with_context(|| format!("cannot read the manifest {digest}"))?;
        }
        bail!("its indexes are nested more than {MOST_NESTED_INDEXES} deep")
    }
}
