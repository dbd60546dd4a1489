//! One node's folder, disk and clock.

use super::command::on_host;
use super::spec::{Peer, Spec};
use super::templates::Templates;
use crate::Site;
use anyhow::{Context, Result};
use nemesis::{Ability, Clock, Drive, Excuse, Filesystem, Host};
use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

pub struct Machine {
    pub host: Host,
    /// These two are there only if some fault needs them, since they cost speed.
    pub drive: Option<Drive>,
    pub clock: Option<Clock>,
    /// While it is damaged it may stop itself at any time.
    pub damage: RefCell<Option<Excuse>>,
    /// What its next start runs.
    words: Rc<RefCell<Vec<String>>>,
}

impl Machine {
    pub fn new(spec: &Spec, node: &Peer, host: Host, filesystem: Filesystem, site: &Site) -> Result<Machine> {
        fs::create_dir_all(&node.folder)?;
        // No node's name has a dot.
        let drive = || Drive::new(&node.folder, &node.folder.with_extension("durable"), filesystem);
        Ok(Machine {
            host,
            drive: (site.needs(Ability::Disks) || site.needs(Ability::FaultyDisks)).then(drive).transpose()?,
            clock: site.needs(Ability::Clocks).then(|| Clock::new(spec.max_clock_drift)).transpose()?,
            damage: RefCell::default(),
            words: Rc::default(),
        })
    }

    /// Writes its files, and settles its command.
    pub fn install(&self, spec: &Spec, node: &Peer, templates: Templates) -> Result<()> {
        for (path, template) in &spec.files {
            let path = node.folder.join(path);
            fs::create_dir_all(path.parent().context("a file needs a name")?)?;
            fs::write(path, templates.render(template)?)?;
        }
        self.drive.iter().for_each(Drive::sync);
        self.words.replace(node_command(spec, templates)?);
        Ok(())
    }

    pub fn start(&self, node: &Peer, site: &Site) -> Result<()> {
        let folder = node.folder.clone();
        let host = self.host.clone();
        let words = self.words.clone();
        let drive = self.drive.clone();
        let clock = self.clock.clone();
        let program = move || {
            let mut command = on_host(&words.borrow(), &host);
            command.current_dir(&folder);
            Ok(command)
        };
        let supervise = move |command: &mut Command| nemesis::supervise(command, drive.as_ref(), clock.as_ref());
        site.processes.start_on(&node.name, &self.host, Box::new(program), Some(Box::new(supervise)))
    }
}

/// All of a node's commands as one.
pub fn node_command(spec: &Spec, templates: Templates) -> Result<Vec<String>> {
    let mut lines = spec.commands.iter().map(|line| templates.words(line)).collect::<Result<Vec<_>>>()?;
    Ok(match lines.len() {
        1 => lines.remove(0),
        _ => vec![templates.render("{{ shardquake }}")?, "together".into(), serde_json::to_string(&lines)?],
    })
}

/// Those in the folder and below it.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let within = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_in(&entry.path()),
        Ok(kind) if kind.is_file() => vec![entry.path()],
        _ => Vec::new(),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(within).collect()
}

/// The folder itself stays, since the drive follows it.
pub fn empty(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) }?;
    }
    Ok(())
}
