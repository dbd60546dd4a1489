//! The only two calls that make anything durable. Under test they also keep a record of what they
//! have made so, from which [`cut_power`](super::cut_power) rebuilds the folder.
//!
//! A sync counts only once it has returned, and only for what was there when it began.

use super::shadow::{Image, Shadow};
use crate::instruments::{Knob, failpoints};
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

static SHADOW: OnceLock<Shadow> = OnceLock::new();
/// Keeps an older listing from replacing a newer one.
static SYNCING_FOLDER: Mutex<()> = Mutex::new(());
/// Held while the record changes.
static RECORDING: Mutex<()> = Mutex::new(());

pub(crate) fn follow_syncs(node_folder: &Path) -> io::Result<()> {
    let shadow = Shadow::of(node_folder);
    shadow.begin()?;
    let _ = SHADOW.set(shadow);
    Ok(())
}

/// The files that a power cut at this very moment would surely leave. `meanwhile` runs at that moment too.
pub(crate) fn durable_image<T>(meanwhile: impl FnOnce() -> T) -> io::Result<(Image, T)> {
    let shadow = SHADOW.get().ok_or_else(|| io::Error::other("syncs are not being followed"))?;
    let _still = RECORDING.lock().unwrap();
    Ok((shadow.image()?, meanwhile()))
}

fn linger() {
    std::thread::sleep(Knob::SyncDelayMs.time());
    failpoints::wait_for_thaw();
}

/// Makes a file's bytes durable, but not its name.
pub(super) fn sync_file(file: &File, path: &Path) -> io::Result<()> {
    let Some(shadow) = SHADOW.get() else { return file.sync_data() };
    let before = file.metadata()?;
    file.sync_data()?;
    linger();
    let _recording = RECORDING.lock().unwrap();
    shadow.keep_bytes(path, &before)
}

/// Makes the names in a file's folder durable, but no bytes.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    let sync = || File::open(std::path::absolute(path)?.parent().expect("stored files are in a folder"))?.sync_all();
    let Some(shadow) = SHADOW.get() else { return sync() };
    let _one_at_a_time = SYNCING_FOLDER.lock().unwrap();
    let names = shadow.list_data()?;
    sync()?;
    linger();
    let _recording = RECORDING.lock().unwrap();
    shadow.keep_names(&names)
}
