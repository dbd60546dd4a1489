//! Records what each sync has made durable, from which [`cut_power`](super::cut_power) rebuilds the folder.
//!
//! A sync counts only once it has returned, and only for what was there when it began.

use super::shadow::{Image, Shadow};
use super::{Knob, failpoints};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

static SHADOW: OnceLock<Shadow> = OnceLock::new();
/// Keeps an older listing from replacing a newer one.
static SYNCING_FOLDER: Mutex<()> = Mutex::new(());
/// Held while the record changes.
static RECORDING: Mutex<()> = Mutex::new(());

pub(crate) fn start(node_folder: &Path) -> io::Result<()> {
    let shadow = Shadow::of(node_folder);
    shadow.begin()?;
    let _ = SHADOW.set(shadow);
    Ok(())
}

/// The files that a power cut at this very moment would surely leave. `meanwhile` runs at that moment too.
pub(crate) fn durable_image<T>(meanwhile: impl FnOnce() -> T) -> io::Result<(Image, T)> {
    let shadow = SHADOW.get().ok_or_else(|| io::Error::other("syncs are not being recorded"))?;
    let _recording = RECORDING.lock().unwrap();
    Ok((shadow.image()?, meanwhile()))
}

fn delay() {
    std::thread::sleep(Knob::SyncDelayMs.time());
    failpoints::wait_while_frozen();
}

/// Takes as long as a disk of the knob's speed would to write these bytes. All of a node's files share that disk.
pub(crate) fn pace(bytes: u64) {
    static DISK: Mutex<()> = Mutex::new(());
    if let Some(microseconds) = (1000 * bytes).checked_div(Knob::DiskKilobytesPerSecond.value()) {
        let _busy = DISK.lock().unwrap();
        std::thread::sleep(Duration::from_micros(microseconds));
    }
}

/// Runs `sync`, which makes the file's bytes durable. `length` is where they end, if zeros may follow them.
pub(crate) fn record_file(
    file: &File,
    path: &Path,
    length: Option<u64>,
    sync: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let Some(shadow) = SHADOW.get() else { return sync() };
    let before = file.metadata()?;
    sync()?;
    delay();
    let _recording = RECORDING.lock().unwrap();
    shadow.keep_bytes(path, before.ino(), length.unwrap_or(before.len()))
}

/// Runs `sync`, which makes the names in the data folder durable.
pub(crate) fn record_folder(sync: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let Some(shadow) = SHADOW.get() else { return sync() };
    let _one_at_a_time = SYNCING_FOLDER.lock().unwrap();
    let names = shadow.list_data()?;
    sync()?;
    delay();
    let _recording = RECORDING.lock().unwrap();
    shadow.keep_names(&names)
}
