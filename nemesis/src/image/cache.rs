//! The folder in which unpacked images are kept between runs.
//!
//! `images/ID` appears by a rename once it is whole, and never changes. Until then it is `pulls/ID`, which one process
//! at a time works on. `names/HASH` says which image a tag or an archive stood for when it was first fetched.

use super::digest::Digest;
use crate::machine::root::paths::remove;
use anyhow::{Context, Result};
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub(super) struct Cache {
    pub folder: PathBuf,
}

impl Cache {
    pub fn open(folder: &Path) -> Result<Cache> {
        // An image may be private, and has folders such as /tmp in which any user could leave files.
        let create_part = |part| DirBuilder::new().recursive(true).mode(0o700).create(folder.join(part));
        let create = || ["images", "pulls", "names"].into_iter().try_for_each(create_part);
        let folder = create().and_then(|()| folder.canonicalize()).with_context(|| {
            format!("cannot create the cache {}; name another folder in SHARDQUAKE_CACHE", folder.display())
        })?;
        Ok(Cache { folder })
    }

    /// `id` is the digest of the image's configuration, which has those of its layers in it.
    pub fn image(&self, id: &Digest) -> PathBuf {
        self.folder.join("images").join(id.parts().1)
    }

    fn name_file(&self, name: &str) -> PathBuf {
        self.folder.join("names").join(Digest::of(name.as_bytes()).parts().1)
    }

    /// The image that has been fetched under this name, if it is still there.
    pub fn look_up(&self, name: &str) -> Option<Digest> {
        let id = fs::read_to_string(self.name_file(name)).ok()?.try_into().ok()?;
        self.image(&id).is_dir().then_some(id)
    }

    pub fn remember(&self, name: &str, id: &Digest) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(self.folder.join("names"))?;
        write!(file, "{id}")?;
        file.persist(self.name_file(name))?;
        Ok(())
    }

    /// Has `build` fill an empty folder, unless the image is there already. Its second argument is a folder for
    /// downloads, which keeps them until the image is whole, so that a pull that is cut short goes on where it was.
    pub fn add(&self, id: &Digest, build: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<()> {
        let (finished, pull) = (self.image(id), self.folder.join("pulls").join(id.parts().1));
        let lock = File::create(pull.with_extension("lock"))?;
        lock.lock()?;
        if finished.is_dir() {
            return Ok(());
        }
        let (image, downloads) = (pull.join("image"), pull.join("downloads"));
        remove(&image)?;
        [&image, &downloads].into_iter().try_for_each(fs::create_dir_all)?;
        build(&image, &downloads).inspect_err(|_| _ = remove(&image))?;
        remove(&downloads)?;
        // After a crash of this machine, an image must not be there with some of its files empty.
        rustix::fs::syncfs(&lock)?;
        fs::rename(image, finished)?;
        Ok(remove(&pull)?)
    }
}
