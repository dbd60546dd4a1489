//! Brings an image into the cache, from a registry or an archive.

use super::archive::Archive;
use super::cache::Cache;
use super::digest::Digest;
use super::handle::Image;
use super::layer::{LARGEST_IMAGE, Tree};
use super::manifest::{Config, Descriptor, Manifest, parse, read_document};
use super::reference::{Location, Name, Reference};
use super::registry::Registry;
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The names of an image's files and of its description, in its folder in the cache.
const TREE: &str = "root";
const DESCRIPTION: &str = "image.json";
const MOST_LAYERS: usize = 256;

impl Image {
    /// Takes it from the cache in this folder, or else pulls it there. `progress` is told of each slow step.
    pub fn fetch(reference: &Reference, cache: &Path, progress: &dyn Fn(&str)) -> Result<Image> {
        let cache = &Cache::open(cache)?;
        let id = match &reference.0 {
            Location::Registry(name) => once(cache, &name.to_string(), || pull(name, cache, progress))?,
            Location::Archive(path, wanted) => {
                let load = || load(path, wanted.as_deref(), cache, progress);
                let file = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
                let version = (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec());
                // A folder's own times do not show a change to the files in it.
                if file.is_dir() { load() } else { once(cache, &format!("{version:?} {wanted:?}"), load) }?
            }
        };
        let folder = cache.image(&id);
        let image = fs::read(folder.join(DESCRIPTION)).map_err(Into::into).and_then(|bytes| parse(&bytes));
        let image = image.with_context(|| format!("its copy in the cache is damaged; delete {}", folder.display()))?;
        Ok(Image { tree: folder.join(TREE), ..image })
    }
}

fn once(cache: &Cache, name: &str, fetch: impl FnOnce() -> Result<Digest>) -> Result<Digest> {
    if let Some(id) = cache.look_up(name) {
        return Ok(id);
    }
    let id = fetch()?;
    cache.remember(name, &id)?;
    Ok(id)
}

fn pull(name: &Name, cache: &Cache, progress: &dyn Fn(&str)) -> Result<Digest> {
    let mut registry = Registry::new(name)?;
    let version = name.digest.as_ref().map_or_else(|| name.tag.clone(), Digest::to_string);
    let manifest = read_document(registry.manifest(&version)?, name.digest.as_ref());
    let manifest: Manifest = manifest.and_then(|bytes| parse(&bytes)).context("cannot read its manifest")?;
    let (config, layers) = manifest.into_image(|digest| registry.manifest(&digest.to_string()))?;
    let bytes = layers.iter().fold(0, |bytes, layer| layer.size.saturating_add(bytes));
    ensure!(bytes <= LARGEST_IMAGE, "its layers are over {} GiB", LARGEST_IMAGE >> 30);
    let config = read_document(registry.blob(&config.digest)?, Some(&config.digest));
    unpack(cache, &config.context("cannot read its configuration")?, layers.len(), |number, downloads| {
        let layer = &layers[number];
        progress(&format!(
            "Pulling {name}: layer {} of {}, {} MB",
            number + 1,
            layers.len(),
            layer.size.div_ceil(1_000_000)
        ));
        download(&mut registry, layer, downloads)
    })
}

/// Nothing is unpacked before it has been verified.
fn download(registry: &mut Registry, layer: &Descriptor, downloads: &Path) -> Result<File> {
    let path = downloads.join(layer.digest.parts().1);
    let verify = || layer.digest.verify(File::open(&path)?);
    if verify().is_err() {
        let mut blob = registry.blob(&layer.digest)?.take(layer.size);
        io::copy(&mut blob, &mut File::create(&path)?).context("its download was cut short")?;
        verify()?;
    }
    Ok(File::open(path)?)
}

fn load(path: &Path, wanted: Option<&str>, cache: &Cache, progress: &dyn Fn(&str)) -> Result<Digest> {
    let archive = Archive::open(path, &cache.folder)?;
    let (config, layers) = archive.image(wanted)?;
    unpack(cache, &archive.document(&config)?, layers.len(), |number, _| {
        progress(&format!("Unpacking {}: layer {} of {}", path.display(), number + 1, layers.len()));
        let (file, digest) = &layers[number];
        if let Some(digest) = digest {
            digest.verify(archive.file(file)?)?;
        }
        archive.file(file)
    })
}

/// `open` gives the layer with this number, and is told where it may keep downloads.
fn unpack<R: Read>(
    cache: &Cache,
    config: &[u8],
    layers: usize,
    mut open: impl FnMut(usize, &Path) -> Result<R>,
) -> Result<Digest> {
    let id = Digest::of(config);
    let Config { config: defaults, rootfs, .. } = Config::parse(config)?;
    let (defaults, listed) = (defaults.unwrap_or_default(), rootfs.diff_ids.len());
    ensure!(layers == listed, "its manifest has {layers} layers, and its configuration {listed}");
    ensure!(layers <= MOST_LAYERS, "it has over {MOST_LAYERS} layers");
    cache.add(&id, |folder, downloads| {
        let mut tree = Tree::new(folder.join(TREE))?;
        for (number, diff_id) in rootfs.diff_ids.iter().enumerate() {
            let applied = open(number, downloads).and_then(|layer| tree.apply(layer, diff_id));
            applied.with_context(|| format!("in layer {} of {layers}", number + 1))?;
        }
        tree.add_mount_points().context("cannot make its /dev, /proc, /sys and /etc")?;
        let volumes = defaults.volumes.iter().flat_map(|volumes| volumes.keys());
        let data_owner = volumes.chain(&defaults.working_dir).find_map(|folder| tree.owner_of(folder));
        let image = Image { id: id.clone(), defaults, data_owner, tree: folder.join(TREE) };
        Ok(fs::write(folder.join(DESCRIPTION), serde_json::to_vec(&image)?)?)
    })?;
    Ok(id)
}
