//! Hands each line of a node's output to a reader as it is written, so that no rotation of the log can hide one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Reads a node's output, on a thread other than the run's. A slow reader slows the node down.
pub trait LogReader: Send + Sync {
    /// Takes one line, without its time and its line break. `may_exit` says whether a fault has given the node a good
    /// reason to stop itself.
    fn read(&self, line: &str, may_exit: bool);
}

/// A node's reader, with what it is to be told of the node. Clones share everything.
#[derive(Clone)]
pub(crate) struct Follower {
    reader: Arc<dyn LogReader>,
    may_exit: Arc<AtomicBool>,
}

impl Follower {
    pub fn new(reader: Arc<dyn LogReader>) -> Follower {
        Follower { reader, may_exit: Arc::default() }
    }

    pub fn set_may_exit(&self, may_exit: bool) {
        self.may_exit.store(may_exit, Ordering::SeqCst);
    }

    /// Takes whole lines as the log has them, each after its time and a space.
    pub fn take(&self, stamped: &str) {
        for (_, line) in stamped.lines().filter_map(|line| line.split_once(' ')) {
            self.reader.read(line, self.may_exit.load(Ordering::SeqCst));
        }
    }
}
