//! Builds images, from made-up files or from those that are installed on this machine.

use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use tar::{EntryType, Header};

pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub fn digest(bytes: &[u8]) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    format!("sha256:{}", String::from_iter(hash.as_ref().iter().map(|byte| format!("{byte:02x}"))))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A tar archive. Its paths are written as they are given, even those that a careful tool would refuse.
pub struct Tar(tar::Builder<Vec<u8>>);

impl Tar {
    pub fn new() -> Tar {
        Tar(tar::Builder::new(Vec::new()))
    }

    pub fn entry(mut self, kind: EntryType, path: &str, link: &str, bytes: &[u8], [mode, owner]: [u32; 2]) -> Tar {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(kind);
        header.set_size(bytes.len() as u64);
        header.set_mode(mode);
        header.set_uid(owner.into());
        header.set_gid(owner.into());
        header.set_cksum();
        self.0.append(&header, bytes).unwrap();
        self
    }

    pub fn file(self, path: &str, bytes: impl AsRef<[u8]>) -> Tar {
        self.entry(EntryType::Regular, path, "", bytes.as_ref(), [0o755, 0])
    }

    pub fn folder(self, path: &str, owner: u32) -> Tar {
        self.entry(EntryType::Directory, path, "", &[], [0o555, owner])
    }

    pub fn symlink(self, path: &str, target: &str) -> Tar {
        self.entry(EntryType::Symlink, path, target, &[], [0o777, 0])
    }

    pub fn hard_link(self, path: &str, target: &str) -> Tar {
        self.entry(EntryType::Link, path, target, &[], [0o755, 0])
    }

    /// Adds one of this machine's programs under another name, with the libraries that it needs.
    pub fn program(self, name: &str, path: &str) -> Tar {
        let found = Command::new("sh")
            .args(["-c", "PATH=$PATH:/usr/sbin; command -v $0 && ldd $(command -v $0)", name])
            .output();
        let found = String::from_utf8(found.unwrap().stdout).unwrap();
        let mut files = found.split_whitespace().filter(|word| word.starts_with('/'));
        let tar = self.file(path, fs::read(files.next().unwrap_or_else(|| panic!("{name} is not installed"))).unwrap());
        files.fold(tar, |tar, library| tar.file(library, fs::read(library).unwrap()))
    }

    /// A shell and the usual commands, as hard links to one program.
    pub fn busybox() -> Tar {
        let names = "sh cat chown echo env grep hostname id ls mkdir mv pwd sleep test touch true";
        let tar = Tar::new().program("busybox", "bin/busybox");
        names.split(' ').fold(tar, |tar, name| tar.hard_link(&format!("bin/{name}"), "bin/busybox"))
    }

    pub fn bytes(self) -> Vec<u8> {
        self.0.into_inner().unwrap()
    }
}

#[derive(Clone)]
pub struct Image {
    /// By digest. Its manifests are among them.
    pub blobs: BTreeMap<String, Vec<u8>>,
    /// The digest of its manifest, or of its index.
    pub top: String,
    pub config: String,
    pub layers: Vec<String>,
}

impl Image {
    /// Its first layer is plain, its second compressed with gzip, its third with zstd, and so on.
    pub fn new(defaults: Value, layers: impl IntoIterator<Item = Tar>) -> Image {
        Image::edited(defaults, layers, |_| {})
    }

    pub fn edited(defaults: Value, layers: impl IntoIterator<Item = Tar>, edit: impl FnOnce(&mut Value)) -> Image {
        let plain = Vec::from_iter(layers.into_iter().map(Tar::bytes));
        let rootfs = json!({"type": "layers", "diff_ids": Vec::from_iter(plain.iter().map(|layer| digest(layer)))});
        let mut config = json!({"os": "linux", "architecture": ARCHITECTURE, "config": defaults, "rootfs": rootfs});
        edit(&mut config);
        let mut image = Image { blobs: BTreeMap::new(), top: String::new(), config: String::new(), layers: Vec::new() };
        for (number, layer) in plain.into_iter().enumerate() {
            let stored = image.add(match number % 3 {
                0 => layer,
                1 => gzip(&layer),
                _ => zstd::encode_all(&*layer, 1).unwrap(),
            });
            image.layers.push(stored);
        }
        image.config = image.add(config.to_string().into());
        let layers = Vec::from_iter(image.layers.iter().map(|layer| image.descriptor(layer)));
        let manifest = json!({"schemaVersion": 2, "config": image.descriptor(&image.config), "layers": layers});
        image.top = image.add(manifest.to_string().into());
        image
    }

    fn add(&mut self, blob: Vec<u8>) -> String {
        let name = digest(&blob);
        self.blobs.insert(name.clone(), blob);
        name
    }

    fn descriptor(&self, digest: &str) -> Value {
        json!({"digest": digest, "size": self.blobs[digest].len()})
    }

    /// Puts it in an index as the build for `architecture`, behind others whose manifests are missing.
    pub fn in_index(mut self, architecture: &str) -> Image {
        let other = |os, architecture| json!({"digest": digest(b"missing"), "size": 7, "platform": {"os": os, "architecture": architecture}});
        let mut own = self.descriptor(&self.top);
        own["platform"] = json!({"os": "linux", "architecture": architecture});
        let manifests = [other("linux", "s390x"), other("windows", ARCHITECTURE), other("unknown", "unknown"), own];
        self.top = self.add(json!({"schemaVersion": 2, "manifests": manifests}).to_string().into());
        self
    }

    /// The files of an OCI layout with these images, each under its name.
    pub fn layout(images: &[(&str, &Image)]) -> BTreeMap<String, Vec<u8>> {
        let blobs = images.iter().flat_map(|(_, image)| image.blobs.clone());
        let mut files: BTreeMap<_, _> =
            blobs.map(|(name, blob)| (format!("blobs/{}", name.replace(':', "/")), blob)).collect();
        let entry = |(name, image): &(&str, &Image)| {
            let mut entry = image.descriptor(&image.top);
            entry["annotations"] = json!({"io.containerd.image.name": name});
            entry
        };
        let index = json!({"schemaVersion": 2, "manifests": Vec::from_iter(images.iter().map(entry))});
        files.insert("index.json".into(), index.to_string().into());
        files.insert("oci-layout".into(), br#"{"imageLayoutVersion":"1.0.0"}"#.into());
        files
    }

    /// As `docker save` writes it since version 25.
    pub fn saved(images: &[(&str, &Image)]) -> Vec<u8> {
        Image::layout(images).iter().fold(Tar::new(), |tar, (path, bytes)| tar.file(path, bytes)).bytes()
    }

    /// As `docker save` wrote it before, with each layer reached through a link.
    pub fn saved_in_old_format(&self) -> Vec<u8> {
        let config = format!("{}.json", &self.config[7..]);
        let mut tar = Tar::new().file(&config, &self.blobs[&self.config]);
        for (number, layer) in self.layers.iter().enumerate() {
            tar = tar.file(&format!("./first{number}/layer.tar"), &self.blobs[layer]);
            tar = tar.symlink(&format!("{number}/layer.tar"), &format!("../first{number}/layer.tar"));
        }
        let layers = Vec::from_iter((0..self.layers.len()).map(|number| format!("{number}/layer.tar")));
        tar.file("manifest.json", json!([{"Config": config, "RepoTags": ["app:1"], "Layers": layers}]).to_string())
            .bytes()
    }

    pub fn write_layout(&self, folder: &Path) {
        for (path, bytes) in Image::layout(&[("app", self)]) {
            fs::create_dir_all(folder.join(&path).parent().unwrap()).unwrap();
            fs::write(folder.join(path), bytes).unwrap();
        }
    }
}
