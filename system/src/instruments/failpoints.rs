//! Holds a node at a named point for a moment, in which the harness can kill it, cut its power or pause it.
//!
//! The harness writes the failpoints to the node's folder and sends SIGURG, which a process that is not yet
//! listening ignores. Every hold ends by itself, so a harness that has lost interest leaves no node stuck.

use super::points::Point;
use super::trace::{self, TraceEvent};
use serde::{Deserialize, Serialize};
use std::convert::Infallible;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};

const FILE: &str = "failpoints.json";

/// Arms a point for one pass, in place of any earlier arming of it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Failpoint {
    pub point: Point,
    /// It is dropped if the node does not pass the point within this time.
    pub within: Duration,
    pub hold: Duration,
    /// Whether the rest of the node is held too, so that nothing more becomes durable.
    pub freezes: bool,
}

static ARMED: Mutex<Vec<(Failpoint, Instant)>> = Mutex::new(Vec::new());
static FROZEN_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);

static ON_PASS: OnceLock<Box<dyn Fn(Point) + Send + Sync>> = OnceLock::new();

/// Has `on_pass` called at every pass of any point, armed or not.
pub(crate) fn watch(on_pass: impl Fn(Point) + Send + Sync + 'static) {
    let _ = ON_PASS.set(Box::new(on_pass));
}

/// Arms failpoints in the node in this folder, which has this process id.
pub fn arm(node_folder: &Path, process: u32, failpoints: &[Failpoint]) -> anyhow::Result<()> {
    let draft = node_folder.join(FILE).with_added_extension("draft");
    std::fs::write(&draft, serde_json::to_vec(failpoints)?)?;
    std::fs::rename(draft, node_folder.join(FILE))?;
    Ok(nix::sys::signal::kill(nix::unistd::Pid::from_raw(process as i32), nix::sys::signal::SIGURG)?)
}

pub(crate) async fn listen(node_folder: &Path) -> Infallible {
    let mut signals = signal(SignalKind::from_raw(nix::libc::SIGURG)).expect("SIGURG can be handled");
    loop {
        signals.recv().await;
        let bytes = std::fs::read(node_folder.join(FILE)).unwrap_or_default();
        let failpoints: Vec<Failpoint> = serde_json::from_slice(&bytes).unwrap_or_default();
        let now = Instant::now();
        let mut armed = ARMED.lock().unwrap();
        armed.retain(|&(old, expiry)| expiry > now && failpoints.iter().all(|new| new.point != old.point));
        armed.extend(failpoints.into_iter().map(|failpoint| (failpoint, now + failpoint.within)));
    }
}

/// Waits while a failpoint has frozen the node.
pub(crate) fn wait_while_frozen() {
    let until = *FROZEN_UNTIL.lock().unwrap();
    until.into_iter().for_each(|until| std::thread::sleep(until.saturating_duration_since(Instant::now())));
}

impl Point {
    fn fire(self) -> Option<Failpoint> {
        if !trace::is_on() {
            return None;
        }
        ON_PASS.get().inspect(|on_pass| on_pass(self));
        let mut armed = ARMED.lock().unwrap();
        let place = armed.iter().position(|&(failpoint, expiry)| failpoint.point == self && expiry > Instant::now())?;
        let (failpoint, _) = armed.swap_remove(place);
        if failpoint.freezes {
            *FROZEN_UNTIL.lock().unwrap() = Some(Instant::now() + failpoint.hold);
        }
        trace::emit(|| TraceEvent::Held { point: self });
        Some(failpoint)
    }

    /// In code that may block its thread.
    pub(crate) fn pass_blocking(self) {
        if let Some(failpoint) = self.fire() {
            std::thread::sleep(failpoint.hold);
        }
    }

    /// In a task. A mere delay lets the node's other tasks overtake this one.
    pub(crate) async fn pass(self) {
        match self.fire() {
            Some(failpoint) if failpoint.freezes => std::thread::sleep(failpoint.hold),
            Some(failpoint) => tokio::time::sleep(failpoint.hold).await,
            None => {}
        }
    }
}
