//! Puts the time in front of a process's output, so that its log lines up with the history.

use super::follower::Follower;
use super::logs;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeWriter, Read};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, SystemTime};

/// A longer line is split.
const LINE_BYTES: u64 = 64 << 10;

/// How long a dead process's last output may take to be copied, even on a busy machine.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

/// Copies from a pipe to a log, until every writer has gone.
pub(crate) struct Stamper(Receiver<()>);

impl Stamper {
    pub fn start(log: File, follower: Option<Follower>) -> io::Result<(Stamper, PipeWriter)> {
        let ((reader, writer), (copying, finished)) = (io::pipe()?, mpsc::channel());
        std::thread::Builder::new().name("stamps".into()).spawn(move || {
            let (_copying, mut reader, mut line) = (copying, BufReader::new(reader), Vec::new());
            while (&mut reader).take(LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|bytes| bytes > 0) {
                let stamp = format!("{} ", humantime::format_rfc3339_micros(SystemTime::now()));
                let stamped = [stamp.as_bytes(), line.trim_ascii_end(), b"\n"].concat();
                // Reading goes on even if the disk is full, or the process would block on its output.
                let _ = logs::append(&log, &stamped);
                follower.iter().for_each(|follower| follower.take(&String::from_utf8_lossy(&stamped)));
                line.clear();
            }
        })?;
        Ok((Stamper(finished), writer))
    }

    /// Lets a dead process's last output reach the log. A child of its may keep the pipe open for ever.
    pub fn catch_up(self) {
        let _ = self.0.recv_timeout(LAST_OUTPUT);
    }
}
