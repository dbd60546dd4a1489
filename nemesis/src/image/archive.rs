//! An image in a file or a folder: an OCI layout, or what `docker save` writes.

use super::digest::Digest;
use super::layer::{LARGEST_IMAGE, MOST_ENTRIES, decompressed, is_compressed};
use super::manifest::{Descriptor, Manifest, parse, read_document};
use super::reference::Name;
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::path::{Component, Path, PathBuf};

/// The annotations under which containerd and the OCI layout give an image's name.
const NAME_KEYS: [&str; 2] = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];

pub(super) enum Archive {
    Folder(PathBuf),
    Tar(File, HashMap<PathBuf, Member>),
}

pub(super) enum Member {
    File {
        offset: u64,
        length: u64,
    },
    /// `docker save` writes a layer that occurs twice as a link.
    Link(PathBuf),
}

/// A file in an archive, with its digest if the archive gives one.
pub(super) type Part = (PathBuf, Option<Digest>);

/// An entry of the `manifest.json` that `docker save` writes.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: PathBuf,
    repo_tags: Option<Vec<String>>,
    layers: Vec<PathBuf>,
}

/// Relative to the archive's top, and never above it.
fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => _ = normal.pop(),
            _ => {}
        }
    }
    normal
}

fn blob_path(digest: &Digest) -> PathBuf {
    let (algorithm, digits) = digest.parts();
    ["blobs", algorithm, digits].iter().collect()
}

/// `docker save` names a file after its digest, except for the layers of its old format.
fn named_by_digest(path: PathBuf) -> Part {
    let digest = format!("sha256:{}", path.file_stem().unwrap_or_default().display()).try_into().ok();
    (path, digest)
}

/// The entries that have the wanted name, or all of them if they are one image.
fn choose<T>(entries: Vec<T>, wanted: Option<&str>, names_of: impl Fn(&T) -> Vec<String>) -> Result<Vec<T>> {
    let mut groups: Vec<Vec<String>> = entries.iter().map(&names_of).collect();
    groups.dedup();
    let names = groups.concat().join(", ");
    let Some(wanted) = wanted else {
        ensure!(groups.len() <= 1, "it has several images; add # and one of these names to its path: {names}");
        return Ok(entries);
    };
    let full = Name::parse(wanted).ok();
    let is_wanted = |name: &String| name == wanted || (full.is_some() && Name::parse(name).ok() == full);
    let chosen: Vec<T> = entries.into_iter().filter(|entry| names_of(entry).iter().any(is_wanted)).collect();
    ensure!(!chosen.is_empty(), "it has no image {wanted:?}, but only [{names}]");
    Ok(chosen)
}

impl Archive {
    /// A compressed one is first decompressed into a file with no name, in `scratch`.
    pub fn open(path: &Path, scratch: &Path) -> Result<Archive> {
        if path.is_dir() {
            return Ok(Archive::Folder(path.into()));
        }
        let mut file = File::open(path)?;
        let mut reader = BufReader::new(file.try_clone()?);
        if is_compressed(reader.fill_buf()?) {
            file = tempfile::tempfile_in(scratch)?;
            let length = io::copy(&mut decompressed(reader)?.take(LARGEST_IMAGE), &mut file)?;
            ensure!(length < LARGEST_IMAGE, "it is larger than {} GiB", LARGEST_IMAGE >> 30);
        }
        file.rewind()?;
        // The tar crate's own message quotes the bytes that it took for a name.
        let members = list(&file).ok().context("it is not a tar archive, or has been cut short")?;
        Ok(Archive::Tar(file, members))
    }

    fn has(&self, path: &str) -> bool {
        match self {
            Archive::Folder(folder) => folder.join(path).is_file(),
            Archive::Tar(_, members) => members.contains_key(Path::new(path)),
        }
    }

    /// Only one file of a tar archive can be read at a time.
    pub fn file(&self, path: &Path) -> Result<Take<File>> {
        let path = normalized(path);
        let (file, members) = match self {
            Archive::Tar(file, members) => (file, members),
            Archive::Folder(folder) => {
                let path = folder.join(path);
                ensure!(path.is_file(), "{} is missing", path.display());
                return Ok(File::open(path)?.take(LARGEST_IMAGE));
            }
        };
        let member = match members.get(&path) {
            Some(Member::Link(target)) => members.get(target),
            other => other,
        };
        let Some(&Member::File { offset, length }) = member else { bail!("{} is missing", path.display()) };
        let mut file = file.try_clone()?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(file.take(length))
    }

    pub fn document(&self, (path, digest): &Part) -> Result<Vec<u8>> {
        read_document(self.file(path)?, digest.as_ref()).with_context(|| format!("cannot read {}", path.display()))
    }

    /// The configuration and the layers of the image with this name, or of the only one.
    pub fn image(&self, wanted: Option<&str>) -> Result<(Part, Vec<Part>)> {
        if self.has("index.json") {
            let index: Manifest = parse(&self.document(&("index.json".into(), None))?).context("in index.json")?;
            let names_of = |entry: &Descriptor| {
                NAME_KEYS.iter().filter_map(|&key| entry.annotations.as_ref()?.get(key).cloned()).collect()
            };
            let mut entries = index.manifests.unwrap_or_default();
            ensure!(!entries.is_empty(), "its index.json lists no image");
            // An image that was saved under two tags is listed twice.
            if wanted.is_none() && entries.iter().all(|entry| entry.digest == entries[0].digest) {
                entries.truncate(1);
            }
            let index = Manifest::index_of(choose(entries, wanted, names_of)?);
            let (config, layers) = index.into_image(|digest| self.file(&blob_path(digest)))?;
            let part = |blob: Descriptor| (blob_path(&blob.digest), Some(blob.digest));
            return Ok((part(config), layers.into_iter().map(part).collect()));
        }
        ensure!(self.has("manifest.json"), "it has neither index.json nor manifest.json, as `docker save` writes");
        let saved: Vec<Saved> = parse(&self.document(&("manifest.json".into(), None))?).context("in manifest.json")?;
        let saved = choose(saved, wanted, |image| image.repo_tags.clone().unwrap_or_default())?.pop();
        let saved = saved.context("its manifest.json lists no image")?;
        // Tools differ in what they name a layer after, so only the configuration's own list of digests is relied on.
        Ok((named_by_digest(saved.config), saved.layers.into_iter().map(|layer| (layer, None)).collect()))
    }
}

fn list(file: &File) -> Result<HashMap<PathBuf, Member>> {
    let (mut members, file_length) = (HashMap::new(), file.metadata()?.len());
    for entry in tar::Archive::new(file).entries_with_seek()?.take(MOST_ENTRIES) {
        let entry = entry?;
        let (path, offset, length) = (normalized(&entry.path()?), entry.raw_file_position(), entry.size());
        ensure!(offset.saturating_add(length) <= file_length);
        let member = match entry.link_name()? {
            Some(target) if entry.header().entry_type().is_hard_link() => Member::Link(normalized(&target)),
            Some(target) => Member::Link(normalized(&path.with_file_name(&*target))),
            None => Member::File { offset, length },
        };
        members.insert(path, member);
    }
    Ok(members)
}
