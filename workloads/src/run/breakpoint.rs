//! A replay that stops part of the way, with its nodes frozen for a debugger.

use super::replay::Divergence;
use crate::support::terminal;
use anyhow::{Context, Result, ensure};
use nemesis::{FrozenProcess, Simulation};
use reports::RunFolder;
use std::path::PathBuf;
use std::time::Duration;

const POLL: Duration = Duration::from_millis(50);

pub struct Breakpoint {
    /// On the history's clock.
    pub time: Duration,
    original: PathBuf,
}

impl Breakpoint {
    pub fn at_time(original: &RunFolder, time: Duration) -> Result<Breakpoint> {
        let mut end = Duration::ZERO;
        for event in original.events()? {
            end = Duration::from_nanos(event?.time);
        }
        ensure!(time <= end, "the run ended at {:.3} s, before it came to that time", end.as_secs_f64());
        Ok(Breakpoint { time, original: original.path.clone() })
    }

    pub fn at_event(original: &RunFolder, index: u64) -> Result<Breakpoint> {
        let event = original.events()?.find(|event| event.as_ref().map_or(true, |event| event.index == index));
        let event = event.with_context(|| format!("the history has no #{index}"))??;
        Ok(Breakpoint { time: Duration::from_nanos(event.time), original: original.path.clone() })
    }

    /// Waits until the replay in this folder has stopped, and says how to look at its processes.
    pub(super) async fn explain_when_reached(&self, replay: &RunFolder) -> Result<()> {
        while !replay.path.join(Simulation::FROZEN).exists() {
            tokio::time::sleep(POLL).await;
        }
        let processes: Vec<FrozenProcess> = replay.read_json(Simulation::FROZEN)?;
        let seconds = self.time.as_secs_f64();
        match Divergence::so_far(&RunFolder::open(&self.original)?, replay)? {
            None => terminal::tell(format_args!("The replay is frozen at {seconds:.6} s, and was exact up to here.")),
            Some(divergence) => {
                terminal::tell(format_args!("The replay is frozen at {seconds:.6} s, but was NOT exact: {divergence}"));
            }
        }
        for FrozenProcess { node, id, name, .. } in &processes {
            let owner = node.as_deref().unwrap_or("client");
            terminal::tell(format_args!("  {owner:<12} pid {id:<8} {}", name.escape_debug()));
        }
        let first_node = processes.iter().find(|process| process.node.is_some());
        if let Some(FrozenProcess { id, .. }) = first_node {
            terminal::tell(format_args!(
                "Look at one from another terminal:\n  gdb -p {id}\n  gcore {id}\n  ls /proc/{id}/cwd/"
            ));
        }
        terminal::tell("They cannot go on from here. Press Ctrl-C to end them, and replay again for a later moment.");
        Ok(())
    }
}
