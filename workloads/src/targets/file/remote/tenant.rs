//! The one node that an agent runs: its process, its disk and its log.

use super::protocol::{Answer, Event, Needs};
use crate::targets::file::command::on_host;
use anyhow::{Context, Result, bail, ensure};
use nemesis::{Drive, Hold, Host, Listeners, Processes};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const LOG_PIECE: usize = 64 << 10;
/// When more of the log than this has yet to be sent, the link is too slow for it, and that part is given up.
const MOST_UNSENT: u64 = 8 << 20;

pub struct Tenant {
    name: String,
    pub folder: PathBuf,
    processes: Processes,
    pub drive: Option<Drive>,
    pause: Option<Hold>,
    has_started: bool,
    /// The process id that the controller has been told.
    id: Option<u32>,
    /// The host's, before the node first started.
    listeners: Listeners,
    log: PathBuf,
    log_sent: u64,
}

impl Tenant {
    pub fn new(needs: &Needs, agent_folder: &Path) -> Result<Tenant> {
        std::fs::create_dir_all(&needs.folder)?;
        let drive = |filesystem: &String| {
            ensure!(Drive::is_supported(), "power needs Linux 5.5 or later, on x86-64 or 64-bit Arm");
            Drive::new(&needs.folder, &agent_folder.join("durable"), serde_json::from_value(filesystem.clone().into())?)
        };
        let logs = agent_folder.join("logs");
        Ok(Tenant {
            name: needs.node.clone(),
            folder: needs.folder.clone(),
            processes: Processes::new(&logs)?,
            drive: needs.power.as_ref().map(drive).transpose()?,
            pause: None,
            has_started: false,
            id: None,
            listeners: Listeners::now(),
            log: logs.join(format!("{}.log", needs.node)),
            log_sent: 0,
        })
    }

    pub fn start(&mut self, words: Vec<String>) -> Result<Answer> {
        let folder = self.folder.clone();
        let drive = self.drive.clone();
        if !std::mem::replace(&mut self.has_started, true) {
            // For the files that it was given.
            self.make_durable();
        }
        let program = move || {
            let mut command = on_host(&words, &Host::default());
            command.current_dir(&folder);
            Ok(command)
        };
        let supervise = move |command: &mut Command| nemesis::supervise(command, drive.as_ref(), None);
        let started =
            self.processes.start_on(&self.name, &Host::default(), Box::new(program), Some(Box::new(supervise)));
        // The answer says why it has failed.
        started.inspect_err(|_| drop(self.processes.failures()))?;
        self.id = self.processes.id(&self.name);
        Ok(Answer::Started(self.id.context("the node is gone")?))
    }

    pub fn find_server(&self) -> Result<Answer> {
        ensure!(
            !self.listeners.are_new_ones_of_others(&self.processes.ids(&self.name)),
            "the server is not among the processes that its commands started, so kill, pause and power cannot reach it; \
             run the server's own program, and not systemctl, docker or the like"
        );
        Ok(Answer::Nothing)
    }

    pub fn make_durable(&self) {
        self.drive.iter().for_each(Drive::sync);
    }

    pub fn pause(&mut self) {
        self.pause = Some(self.processes.pause(std::slice::from_ref(&self.name)));
    }

    pub fn resume(&mut self) {
        self.pause = None;
    }

    pub fn kill(&mut self) -> Result<()> {
        self.processes.retire(&self.name);
        self.pause = None;
        self.processes.failures().pop().map_or(Ok(()), |failure| bail!("{} {}", failure.node, failure.cause))
    }

    pub fn cut_power(&self, seed: u64) -> Result<Answer> {
        let loss = self.drive.as_ref().context("the node's disk is not being followed")?.cut_power(seed)?;
        Ok(Answer::Lost { bytes: loss.bytes, names: loss.names })
    }

    /// What has become of its processes since the last call.
    pub fn news(&mut self) -> Vec<Event> {
        let mut news: Vec<Event> = self.processes.exits().into_iter().map(|crash| Event::Exited(crash.cause)).collect();
        news.extend(self.processes.failures().into_iter().map(|failure| Event::Failed(failure.cause)));
        let id = self.processes.id(&self.name);
        news.extend(id.filter(|_| std::mem::replace(&mut self.id, id) != id).map(Event::Daemon));
        news
    }

    pub fn more_log(&mut self) -> Option<String> {
        let mut bytes = vec![0; LOG_PIECE];
        let count = File::open(&self.log).ok()?.read_at(&mut bytes, self.log_sent).ok()?;
        self.log_sent += count as u64;
        (count > 0).then(|| String::from_utf8_lossy(&bytes[..count]).into())
    }

    /// Rotates a full log, but waits for it to be sent if that can be done.
    pub fn bound_log(&mut self) {
        let length = || std::fs::metadata(&self.log).map_or(0, |log| log.len());
        let before = length();
        if before <= self.log_sent || before > self.log_sent + MOST_UNSENT {
            self.processes.bound_logs(false);
            if length() < before {
                self.log_sent = 0;
            }
        }
    }
}
