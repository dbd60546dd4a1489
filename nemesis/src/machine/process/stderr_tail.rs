//! Keeps the end of a program's standard error, to quote if it fails. The rest is thrown away as it comes.

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

const KEPT_BYTES: usize = 1000;
/// As much as a pipe holds.
const PIPE_BYTES: usize = 64 << 10;

/// The last 1,000 bytes of what has been written to a pipe.
#[derive(Clone)]
pub struct StderrTail(Arc<Capture>);

struct Capture {
    pipe: PipeReader,
    end: Mutex<Vec<u8>>,
}

impl StderrTail {
    /// The pipe is read for as long as any process has it, so that none is blocked or gets SIGPIPE.
    pub fn capture() -> io::Result<(StderrTail, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let tail = StderrTail(Arc::new(Capture { pipe, end: Mutex::default() }));
        let reader = tail.clone();
        std::thread::Builder::new().name("stderr".into()).spawn(move || {
            while reader.read_more() {
                let _ = poll(&mut [PollFd::new(reader.0.pipe.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
            }
        })?;
        Ok((tail, writer))
    }

    /// Takes in what the pipe holds, and says whether more may come.
    fn read_more(&self) -> bool {
        let mut end = self.0.end.lock().expect("no holder panics");
        let mut bytes = [0; PIPE_BYTES];
        let Ok(length) = (&self.0.pipe).read(&mut bytes) else { return true };
        end.extend(&bytes[length.saturating_sub(KEPT_BYTES)..length]);
        let excess = end.len().saturating_sub(KEPT_BYTES);
        end.drain(..excess);
        length > 0
    }

    fn text(&self) -> String {
        self.read_more();
        String::from_utf8_lossy(&self.0.end.lock().expect("no holder panics")).trim().into()
    }

    /// The last line so far.
    pub fn last_line(&self) -> String {
        self.text().lines().last().unwrap_or_default().into()
    }

    /// All of it as a clause, to follow an error's message.
    pub fn clause(&self) -> String {
        match &*self.text() {
            "" => String::new(),
            tail => format!("; its standard error ends:\n{tail}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn only_the_end_is_kept_and_it_is_there_while_the_pipe_is_still_open() {
        let (tail, mut pipe) = StderrTail::capture().unwrap();
        pipe.write_all(&vec![b'x'; 50 * PIPE_BYTES]).unwrap();
        pipe.write_all(b"\nout of luck\n").unwrap();
        assert_eq!(tail.last_line(), "out of luck");
        assert_eq!(tail.0.end.lock().unwrap().len(), KEPT_BYTES);
    }
}
