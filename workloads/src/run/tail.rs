//! Reads a file that is still being written.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(25);

/// Until this is dropped, its readers wait at the end of the file.
#[derive(Default)]
pub struct OpenForWriting(Arc<()>);

pub struct Tail {
    file: File,
    writing: Weak<()>,
}

impl OpenForWriting {
    pub fn follow(&self, path: &Path) -> io::Result<Tail> {
        Ok(Tail { file: File::open(path)?, writing: Arc::downgrade(&self.0) })
    }
}

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // Asked first, or the last lines could come between the read and the question.
            let is_complete = self.writing.upgrade().is_none();
            match self.file.read(buffer)? {
                0 if !is_complete => std::thread::sleep(POLL),
                length => return Ok(length),
            }
        }
    }
}
