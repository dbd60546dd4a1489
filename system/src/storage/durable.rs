//! The only two calls that make anything durable.

use crate::instruments::syncs;
use std::fs::File;
use std::io;
use std::path::Path;

/// Makes a file's bytes durable, but not its name.
pub(super) fn sync_file(file: &File, path: &Path) -> io::Result<()> {
    syncs::record_file(file, path, || file.sync_data())
}

/// Makes the names in a file's folder durable, but no bytes.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    let sync = || File::open(std::path::absolute(path)?.parent().expect("stored files are in a folder"))?.sync_all();
    syncs::record_folder(sync)
}
