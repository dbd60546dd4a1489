//! A record, beside a node's data folder, of what in it would survive a power cut.
//!
//! Files are only ever appended to, or written over the zeros at their end, so a file's durable bytes are a length.
//! The exception is the small note of a synced length, of which the newest version is taken. Each file is held by
//! a hard link, so that it can come back after an unsynced delete and its inode is not used again.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// The inode behind each name.
pub(super) type Names = BTreeMap<String, u64>;

/// Each durable name, with the durable part of its file.
pub(crate) struct Image(Vec<(String, Contents)>);

/// Its limit is the length that it had in the image.
type Contents = io::Take<Box<dyn Read + Send>>;

/// Files up to this size go into an image at once, and others when it is copied.
const SMALL_BYTES: u64 = 64;

impl Image {
    /// It fails if a file has been deleted and freed meanwhile.
    pub fn copy_to(self, folder: &Path) -> io::Result<()> {
        for (name, mut contents) in self.0 {
            io::copy(&mut contents, &mut File::create_new(folder.join(name))?)?;
            if contents.limit() > 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }
}

pub(super) struct Shadow {
    pub data: PathBuf,
    pub folder: PathBuf,
}

impl Shadow {
    pub fn of(node_folder: &Path) -> Shadow {
        Shadow { data: node_folder.join("data"), folder: node_folder.join("durable") }
    }

    pub fn held(&self, inode: u64) -> PathBuf {
        self.folder.join(inode.to_string())
    }

    /// With no record yet, all that there is counts as durable. After a mere kill the record goes on.
    pub fn begin(&self) -> io::Result<()> {
        if self.durable_names().is_some() {
            return Ok(());
        }
        fs::create_dir_all(&self.folder)?;
        let names = self.list_data()?;
        for path in names.keys().map(|name| self.data.join(name)) {
            self.keep_whole(&path)?;
        }
        self.keep_names(&names)
    }

    pub fn durable_names(&self) -> Option<Names> {
        serde_json::from_slice(&fs::read(self.folder.join("names.json")).ok()?).ok()
    }

    pub fn durable_length(&self, inode: u64) -> u64 {
        let bytes = fs::read(self.held(inode).with_extension("length")).unwrap_or_default();
        bytes.try_into().map_or(0, u64::from_le_bytes)
    }

    pub fn image(&self) -> io::Result<Image> {
        let open = |(name, inode)| Ok((name, self.durable_bytes(inode)?));
        self.durable_names().unwrap_or_default().into_iter().map(open).collect::<io::Result<_>>().map(Image)
    }

    fn durable_bytes(&self, inode: u64) -> io::Result<Contents> {
        let file = File::open(self.held(inode))?;
        let length = self.durable_length(inode).min(file.metadata()?.len());
        let reader: Box<dyn Read + Send> = if length > SMALL_BYTES {
            Box::new(file)
        } else {
            // Read later, a note would speak of syncs that the image does not have.
            let mut bytes = Vec::new();
            file.take(length).read_to_end(&mut bytes)?;
            Box::new(io::Cursor::new(bytes))
        };
        Ok(reader.take(length))
    }

    /// Links a file into the record, and gives its inode, unless another thread has just removed it.
    fn hold(&self, path: &Path) -> io::Result<Option<u64>> {
        let hold = || {
            let inode = path.metadata()?.ino();
            if self.held(inode).exists() {
                return Ok(inode);
            }
            // The name may lead to another file by now, so it is the link that is asked.
            let draft = self.folder.join(format!("{:x}.draft", rand::random::<u64>()));
            fs::hard_link(path, &draft)?;
            let inode = draft.metadata()?.ino();
            fs::rename(draft, self.held(inode))?;
            io::Result::Ok(inode)
        };
        hold().map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
    }

    pub fn list_data(&self) -> io::Result<Names> {
        let mut names = Names::new();
        for entry in fs::read_dir(&self.data)?.collect::<io::Result<Vec<_>>>()? {
            names.extend(self.hold(&entry.path())?.map(|inode| (entry.file_name().to_string_lossy().into(), inode)));
        }
        Ok(names)
    }

    pub fn keep_whole(&self, path: &Path) -> io::Result<()> {
        path.metadata().and_then(|file| self.keep_bytes(path, file.ino(), file.len()))
    }

    pub fn keep_bytes(&self, path: &Path, inode: u64, length: u64) -> io::Result<()> {
        if self.hold(path)? != Some(inode) {
            return Ok(());
        }
        let path = self.held(inode).with_extension("length");
        let note = File::options().write(true).create(true).truncate(false).open(path)?;
        note.write_all_at(&length.to_le_bytes(), 0)
    }

    /// Also lets go of the files that are now gone for good.
    pub fn keep_names(&self, names: &Names) -> io::Result<()> {
        let draft = self.folder.join("names.draft");
        fs::write(&draft, serde_json::to_vec(names)?)?;
        fs::rename(draft, self.folder.join("names.json"))?;
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let Ok(inode) = entry.file_name().to_string_lossy().parse::<u64>() else { continue };
            if !names.values().any(|&named| named == inode) && entry.metadata()?.nlink() == 1 {
                let _ = fs::remove_file(entry.path().with_extension("length"));
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_has_nothing_that_was_written_after_it_was_taken() {
        let root = tempfile::tempdir().unwrap();
        let shadow = Shadow::of(root.path());
        let write = |log: usize, note: &str| {
            fs::write(shadow.data.join("log"), "x".repeat(log)).unwrap();
            fs::write(shadow.data.join("note"), note).unwrap();
        };
        fs::create_dir(&shadow.data).unwrap();
        write(100, "100");
        shadow.begin().unwrap();
        let image = shadow.image().unwrap();
        write(200, "200");
        image.copy_to(root.path()).unwrap();
        let copied = |name| fs::read_to_string(root.path().join(name)).unwrap();
        assert_eq!((copied("log").len(), &*copied("note")), (100, "100"));
    }
}
