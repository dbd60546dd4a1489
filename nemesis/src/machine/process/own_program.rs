//! How to start this very program again.

use std::io;
use std::path::{Path, PathBuf};

/// A path to the running program. On Linux it holds even if a rebuild replaces the file.
pub fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        // Not `process::id`, which in a sandbox may differ from the number that /proc knows us by.
        Ok(Path::new("/proc").join(std::fs::read_link("/proc/self")?).join("exe"))
    } else {
        std::env::current_exe()
    }
}
