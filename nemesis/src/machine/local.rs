//! A machine whose node is a child of this very process, be that the harness or an agent.

use super::calls::{Backend, Call, ClockCall, Control, Down, DriveCall, Equipment};
use super::clock::Clock;
use super::damage::{Damaged, Snapshot};
use super::disk::DriveReport;
use super::drive::Drive;
use super::network::namespaces::Host;
use super::process::command::{ProcessGroup, is_installed, run_and_keep};
use super::process::node::NodeProcess;
use super::process::program::Program;
use super::root::files::ImageFiles;
use super::root::paths::resolve;
use super::simulated::{Request, is_simulated};
use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::Signal;
use serde_json::{Value, to_value};
use std::cell::RefCell;
use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const LARGEST_READ: u64 = 16 << 20;

/// A simulator knows each machine by a number. Its own is 0.
static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(1);

pub(crate) struct Local {
    pub host: Host,
    pub folder: PathBuf,
    pub address: Ipv4Addr,
    number: usize,
    /// `None` while the node is down.
    node: RefCell<Option<NodeProcess>>,
    /// What commands have left running, such as a program that fills the memory until it is healed.
    background: RefCell<Vec<ProcessGroup>>,
    devices: RefCell<Devices>,
}

#[derive(Default)]
struct Devices {
    equipment: Equipment,
    image: Option<ImageFiles>,
    drive: Option<Drive>,
    clock: Option<Clock>,
    /// It is kept here, so that the node's port stays its own across restarts.
    socket: Option<UdpSocket>,
    old_copies: Vec<Snapshot>,
    damaged: Option<Damaged>,
}

impl Local {
    pub fn new(host: Host, folder: PathBuf, address: Ipv4Addr) -> Local {
        let (node, background, devices) = Default::default();
        Local { host, folder, address, number: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed), node, background, devices }
    }

    pub fn command(&self, program: &Program) -> Command {
        let mut command = program.command();
        self.host.place(command.current_dir(&self.folder));
        command
    }

    /// The work of a call that copies an image's files, which can take seconds.
    fn slow_work(&self, call: &Call) -> Option<Box<dyn FnOnce() -> Result<()> + Send>> {
        let (devices, folder) = (&mut *self.devices.borrow_mut(), self.folder.clone());
        match call {
            Call::InstallImage(image) => {
                devices.drive.iter().for_each(Drive::leave_out_mount_points);
                let (image, old) = (image.clone(), devices.image.replace(image.clone()));
                Some(Box::new(move || image.install(&folder, old.as_ref()).context("cannot copy its image's files")))
            }
            Call::Wipe => {
                let image = devices.image.clone()?;
                Some(Box::new(move || image.reset(&folder).context("cannot restore its image's files")))
            }
            _ => None,
        }
    }
}

impl Drop for Local {
    /// The folder of a run that is kept then holds just what the node wrote.
    fn drop(&mut self) {
        self.node.take();
        self.background.take();
        // The run may have deleted the folder already, and a file that stays only takes room.
        self.devices.get_mut().image.iter().for_each(|image| _ = image.remove_from(&self.folder));
    }
}

impl Devices {
    fn provision(&mut self, folder: &Path, equipment: Equipment) -> Result<()> {
        let data = folder.join(&equipment.data);
        fs::create_dir_all(&data)?;
        let covered = if equipment.filesystem.is_some() { folder } else { &data };
        self.drive = equipment.has_drive.then(|| Drive::new(covered, equipment.filesystem)).transpose()?;
        if equipment.has_sites {
            // Without a supervisor the node has no sites, and faults come at their times.
            self.drive = self.drive.take().or_else(|| Drive::harmless(covered).ok());
            self.drive.iter().for_each(Drive::watch_sites);
        }
        self.clock = equipment.max_clock_drift.filter(|_| !is_simulated()).map(Clock::new).transpose()?;
        self.equipment = equipment;
        Ok(())
    }

    /// The links in an image must not lead to this machine's own files.
    fn locate(&self, folder: &Path, path: &Path) -> Result<PathBuf> {
        Ok(if self.image.is_some() {
            resolve(folder, path.strip_prefix(folder).unwrap_or(path))?
        } else {
            folder.join(path)
        })
    }

    fn ask_drive(&self, call: DriveCall) -> Result<Value> {
        match (self.drive.as_ref().filter(|_| self.equipment.has_drive), call) {
            (Some(drive), call) => drive.answer(call),
            (None, DriveCall::Sync | DriveCall::KeepAsItIs(_)) => Ok(Value::Null),
            (None, DriveCall::Report) => Ok(to_value(DriveReport::default())?),
            (None, _) => bail!("the node has no drive, since no fault lists one in its needs"),
        }
    }
}

#[async_trait(?Send)]
impl Backend for Local {
    fn call_and_wait(&self, call: Call) -> Result<Value> {
        let (devices, folder) = (&mut *self.devices.borrow_mut(), &self.folder);
        let describe = |files: &[Snapshot]| to_value(files.iter().map(Snapshot::describe).collect::<Vec<_>>());
        Ok(match call {
            Call::Provision(equipment) => devices.provision(folder, equipment)?.into(),
            Call::InstallImage(_) => bail!("an image can be run only on this machine"),
            Call::BindUdp => to_value(devices.socket.insert(UdpSocket::bind((self.address, 0))?).local_addr()?)?,
            Call::IsInstalled(program) => is_installed(&program).into(),
            Call::Read(path) => read(&devices.locate(folder, &path)?)?.into(),
            Call::Write { path, bytes, appends, mode } => {
                let path = devices.locate(folder, &path)?;
                write(&path, &bytes, appends, mode).with_context(|| format!("cannot write {}", path.display()))?.into()
            }
            Call::Wipe => empty(folder)?.into(),
            Call::RecentFiles => {
                let Equipment { data, configuration, .. } = &devices.equipment;
                let mut files = files_in(&folder.join(data));
                let given = Vec::from_iter(configuration.iter().filter_map(|path| devices.locate(folder, path).ok()));
                files.retain(|file| !given.contains(file));
                devices.image.iter().for_each(|image| image.retain_data(folder, &mut files));
                devices.old_copies = Snapshot::of_recent(files);
                describe(&devices.old_copies)?
            }
            Call::OutdatedCopies => {
                devices.old_copies.retain(Snapshot::is_outdated);
                describe(&devices.old_copies)?
            }
            // A power cut must not undo what these two do to the file.
            Call::Damage(path, damage) => {
                let (path, old_copies) = (devices.locate(folder, &path)?, std::mem::take(&mut devices.old_copies));
                devices.damaged = Some(Damaged::inflict(&path, damage, &old_copies)?);
                devices.ask_drive(DriveCall::KeepAsItIs(path))?
            }
            Call::Mend => {
                let damaged = devices.damaged.as_ref().context("no file has been damaged")?;
                damaged.mend()?;
                devices.ask_drive(DriveCall::KeepAsItIs(damaged.path.clone()))?
            }
            Call::Drive(call) => devices.ask_drive(call)?,
            Call::Sites(call) => devices.drive.as_ref().context("the node has no supervisor")?.answer_on_sites(call)?,
            Call::Clock(call) if is_simulated() => {
                let drift_bound = devices.equipment.max_clock_drift.context("the node has no clock of its own")?;
                let gives_answer = matches!(call, ClockCall::TakeWasRead);
                let answer = Request::Clock { machine: self.number, drift_bound, call }.send();
                let answer = answer.context("its clock cannot be moved so")?;
                gives_answer.then_some(answer != 0).into()
            }
            Call::Clock(call) => devices.clock.as_ref().context("the node has no clock of its own")?.answer(call)?,
        })
    }

    async fn call(&self, call: Call) -> Result<Value> {
        let Some(work) = self.slow_work(&call) else { return self.call_and_wait(call) };
        tokio::task::spawn_blocking(work).await?.map(|()| Value::Null)
    }

    async fn run(&self, program: Program, timeout: Duration) -> Result<()> {
        let mut command = self.command(&program);
        #[cfg(target_os = "linux")]
        program.container.iter().for_each(|container| container.enter(&mut command));
        let group = run_and_keep(command, timeout).await?;
        self.background.borrow_mut().push(group);
        Ok(())
    }

    fn start(&self, program: Program, log: &Path) -> Result<()> {
        self.host.boot().context("cannot boot its machine")?;
        let devices = self.devices.borrow();
        devices.drive.iter().for_each(Drive::note_start);
        let mut command = self.command(&program);
        if let Some(socket) = &devices.socket {
            command.stdin(OwnedFd::from(socket.try_clone()?));
        }
        if is_simulated() {
            let name = log.file_stem().unwrap_or_default().to_string_lossy().into();
            let request = Request::Enter { machine: self.number, name };
            // SAFETY: it makes only a system call.
            unsafe { command.pre_exec(move || request.send().map(drop)) };
        }
        // A clock's tracing shows to a parent as exits, so it takes a subreaper in between.
        let program = Program { may_fork: program.may_fork || devices.clock.is_some(), ..program };
        #[cfg(target_os = "linux")]
        let container = program.container.clone();
        #[cfg(target_os = "linux")]
        let supervise = |command: &mut Command| {
            container.iter().for_each(|container| container.enter(command));
            supervise(command, devices.drive.as_ref(), devices.clock.as_ref())
        };
        #[cfg(not(target_os = "linux"))]
        let supervise = |_: &mut Command| {};
        self.node.replace(Some(NodeProcess::start(command, program, log, supervise)?));
        Ok(())
    }

    fn control(&self, control: Control) {
        let signal = match control {
            Control::Pause => Signal::SIGSTOP,
            Control::Resume => Signal::SIGCONT,
            Control::Terminate => Signal::SIGTERM,
            Control::Disconnect => return self.host.cut_power(),
        };
        self.node.borrow().iter().for_each(|node| node.tree.signal(signal));
    }

    fn kill(&self) -> Result<()> {
        self.node.take().map_or(Ok(()), |mut node| node.kill())
    }

    fn id(&self) -> Option<u32> {
        self.node.borrow().as_ref().map(|node| node.tree.id())
    }

    fn ids(&self) -> Vec<u32> {
        self.node.borrow().iter().flat_map(|node| node.tree.ids()).collect()
    }

    fn exit(&self) -> Option<Down> {
        // The number of a group that has ended may be given to another, which is not ours to kill.
        self.background.borrow_mut().extract_if(.., |group| !group.has_members()).for_each(ProcessGroup::disown);
        let status = self.node.borrow_mut().as_mut()?.tree.try_wait().transpose()?;
        let node = self.node.take()?;
        let (code, signal) = status.as_ref().map_or((None, None), |status| (status.code(), status.signal()));
        Some(match node.describe_exit(status) {
            Ok(cause) => Down::Exited { code, signal, cause },
            Err(error) => Down::Harness(format!("{error:#}")),
        })
    }
}

/// Has the command and all that it starts use this drive and this clock. A process can have only one supervisor, so
/// call it once, after anything else that acts between fork and exec, and spawn the command once.
///
/// A clock traces the command's threads for moments at a time, and Linux shows those stops to a parent in this process
/// as if they were exits. So start it as a [`ProcessTree`](crate::ProcessTree), or read the command's output to the
/// end before waiting for it.
#[cfg(target_os = "linux")]
pub fn supervise(command: &mut Command, drive: Option<&Drive>, clock: Option<&Clock>) {
    let handlers = drive.map(Drive::handler).into_iter().chain(clock.map(Clock::handler));
    super::seccomp::attach(command, handlers.collect());
}

/// The files in a folder and below it.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let within = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_in(&entry.path()),
        Ok(kind) if kind.is_file() => vec![entry.path()],
        _ => Vec::new(),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(within).collect()
}

fn read(path: &Path) -> Result<String> {
    let bytes = || {
        ensure!(path.metadata()?.len() <= LARGEST_READ, "it is over {} MiB", LARGEST_READ >> 20);
        Ok(fs::read(path)?)
    };
    Ok(BASE64_STANDARD.encode(bytes().with_context(|| format!("cannot read {}", path.display()))?))
}

fn write(path: &Path, bytes: &str, appends: bool, mode: u32) -> Result<()> {
    fs::create_dir_all(path.parent().context("a file needs a name")?)?;
    let mut options = File::options();
    options.create(true).write(true).append(appends).truncate(!appends).mode(mode);
    Ok(options.open(path)?.write_all(&BASE64_STANDARD.decode(bytes)?)?)
}

/// The folder itself stays, since the drive follows it.
fn empty(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) }?;
    }
    Ok(())
}
