//! Frees a large deleted file a little at a time. Freeing it at once holds up every sync on the same
//! file system, for about 50 ms per 100 MB where blocks are discarded.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::sync::mpsc::{self, SyncSender};
use std::time::Instant;
use std::{io, thread};

const STEP_BYTES: u64 = 1 << 20;
/// More files than this are freed at once, so that deleted ones cannot fill the disk.
const MOST_WAITING: usize = 64;

static RECLAIMER: LazyLock<SyncSender<File>> = LazyLock::new(|| {
    let (sender, files) = mpsc::sync_channel::<File>(MOST_WAITING);
    // Without the thread, or after an error, closing the file frees the rest.
    let _ =
        thread::Builder::new().name("reclaim".into()).spawn(|| files.into_iter().for_each(|file| drop(shrink(&file))));
    sender
});

fn shrink(file: &File) -> io::Result<()> {
    for step in (0..file.metadata()?.len() / STEP_BYTES).rev() {
        let began = Instant::now();
        file.set_len(step * STEP_BYTES)?;
        thread::sleep(3 * began.elapsed());
    }
    Ok(())
}

/// Takes a file that is open for writing. The loss of its name must be durable, and nothing may still read it.
pub(super) fn gradually(file: File) {
    if file.metadata().is_ok_and(|about| about.nlink() == 0 && about.len() > STEP_BYTES) {
        let _ = RECLAIMER.try_send(file);
    }
}
