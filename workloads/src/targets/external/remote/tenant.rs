//! The one node that an agent runs: its process, its disk and its log.

use super::protocol::{Answer, Needs};
use crate::targets::external::command::on_host;
use anyhow::{Context, Result, ensure};
use nemesis::{Drive, Hold, Host, Processes};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const LOG_PIECE: usize = 64 << 10;

pub struct Tenant {
    name: String,
    pub folder: PathBuf,
    processes: Processes,
    pub drive: Option<Drive>,
    pause: Option<Hold>,
    has_started: bool,
    group_file: PathBuf,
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
            group_file: agent_folder.join(super::ssh::GROUP),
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
            drive.iter().for_each(|drive| drive.attach(&mut command));
            Ok(command)
        };
        self.processes.start_stamped(&self.name, Box::new(program))?;
        let id = self.processes.id(&self.name).context("the node is gone")?;
        std::fs::write(&self.group_file, id.to_string())?;
        Ok(Answer::Started(id))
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

    pub fn kill(&mut self) {
        self.processes.retire(&self.name);
        let _ = std::fs::remove_file(&self.group_file);
        self.pause = None;
    }

    pub fn cut_power(&self, seed: u64) -> Result<Answer> {
        let loss = self.drive.as_ref().context("the node's disk is not being followed")?.cut_power(seed)?;
        Ok(Answer::Lost { bytes: loss.bytes, names: loss.names })
    }

    /// How it has ended unasked, since the last call.
    pub fn exits(&self) -> Vec<String> {
        self.processes.exits().into_iter().map(|crash| crash.cause).collect()
    }

    pub fn more_log(&mut self) -> Option<String> {
        let log = File::open(&self.log).ok()?;
        if log.metadata().ok()?.len() < self.log_sent {
            self.log_sent = 0;
        }
        let mut bytes = vec![0; LOG_PIECE];
        let count = log.read_at(&mut bytes, self.log_sent).ok()?;
        self.log_sent += count as u64;
        if count == 0 {
            // Only now, so that a full log is not emptied before it has been sent.
            self.processes.bound_logs(false);
        }
        (count > 0).then(|| String::from_utf8_lossy(&bytes[..count]).into())
    }
}
