//! Feeds a stream from a file or a pipe, which another thread reads meanwhile.

use super::driver::Stream;
use crate::format::PIECE_BYTES;
use crate::history::Result;
use std::io::{self, ErrorKind, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const SMALL_FILE_BYTES: usize = 512 << 10;
/// The reads grow from this, so that a short input does not pay for a large buffer.
const FIRST_READ_BYTES: usize = SMALL_FILE_BYTES;
/// A pipe gives 64 KiB at a time.
const READS_AHEAD: usize = 32;
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

impl Stream<'_> {
    /// Feeds all of an input that is complete. `watch` is called after each piece.
    pub fn read(&mut self, mut input: impl Read + Send + 'static, mut watch: impl FnMut(&mut Self)) -> Result<()> {
        // A small file is read in less time than a thread takes to start.
        let mut start = Vec::with_capacity(SMALL_FILE_BYTES);
        let is_small = input.by_ref().take(SMALL_FILE_BYTES as u64).read_to_end(&mut start)? < SMALL_FILE_BYTES;
        if is_small {
            return self.feed(&start).map(|()| watch(self));
        }
        self.expect_many();
        let input = io::Cursor::new(start).chain(input);
        let (recycle, spent) = mpsc::channel();
        for piece in read_ahead(input, 1, spent) {
            let piece = piece?;
            self.feed(&piece)?;
            if piece.len() == PIECE_BYTES {
                let _ = recycle.send(piece);
            }
            watch(self);
        }
        Ok(())
    }

    /// Feeds an input that is still being written, and looks five times a second. `watch` is called after each piece.
    pub fn follow(&mut self, input: impl Read + Send + 'static, mut watch: impl FnMut(&mut Self)) -> Result<()> {
        let pieces = read_ahead(input, READS_AHEAD, mpsc::channel().1);
        let mut next_look = Instant::now() + BETWEEN_LOOKS;
        loop {
            match pieces.recv_timeout(next_look.saturating_duration_since(Instant::now())) {
                Ok(first) => self.feed(&with_those_waiting(first?, &pieces)?)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            if Instant::now() >= next_look {
                self.look()?;
                next_look = Instant::now() + BETWEEN_LOOKS;
            }
            watch(self);
        }
    }
}

/// Full buffers can come back through `spent`. The thread is not joined, since after an error it may wait on a pipe for
/// ever.
fn read_ahead(
    mut input: impl Read + Send + 'static,
    reads: usize,
    spent: Receiver<Vec<u8>>,
) -> Receiver<io::Result<Vec<u8>>> {
    let (sender, pieces) = mpsc::sync_channel(reads);
    std::thread::spawn(move || {
        let mut buffer = vec![0; FIRST_READ_BYTES];
        loop {
            let piece = match input.read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                // A file fills the buffer, which is then cheaper to replace than to copy.
                Ok(length) if length == buffer.len() => {
                    let next = spent.try_recv().unwrap_or_else(|_| vec![0; PIECE_BYTES.min(2 * length)]);
                    Ok(std::mem::replace(&mut buffer, next))
                }
                read => read.map(|length| buffer[..length].to_vec()),
            };
            let has_failed = piece.is_err();
            if sender.send(piece).is_err() || has_failed {
                return;
            }
        }
    });
    pieces
}

/// A pipe gives too little at a time to share among threads.
fn with_those_waiting(mut piece: Vec<u8>, pieces: &Receiver<io::Result<Vec<u8>>>) -> io::Result<Vec<u8>> {
    while piece.len() < PIECE_BYTES
        && let Ok(next) = pieces.try_recv()
    {
        piece.extend(next?);
    }
    Ok(piece)
}
