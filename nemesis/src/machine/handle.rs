//! The one interface through which targets and faults reach the place where a node lives.

use super::calls::{Backend, Call, ClockCall, DriveCall, Equipment, SiteCall};
use super::disk::{Damage, DataFile, DiskError, DriveReport, Filesystem, Keeps, Loss};
use super::local::Local;
use super::network::namespaces::Host;
use super::process::attached::{Streams, run_attached};
use super::process::program::Program;
use super::root::container::Container;
use super::root::files::ImageFiles;
use super::site::{Catch, Site, Trigger, Visits};
use super::ssh::{Remote, SshHost};
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use std::cell::{Cell, RefCell};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::Duration;

/// A file is written in pieces that cross a slow link well within an agent's timeout, and a few are sent at once.
const PIECE_BYTES: usize = 128 << 10;
const PIECES_AT_ONCE: usize = 16;

/// Where one node lives: on this machine, or on a host that is reached over SSH. Clones share everything.
///
/// A relative path is taken from the node's folder. Its processes are started, killed and paused through
/// [`Processes`](crate::Processes), which counts the faults that hold them.
#[derive(Clone)]
pub struct Machine(Rc<Parts>);

struct Parts {
    name: String,
    folder: PathBuf,
    address: Ipv4Addr,
    place: Place,
    equipment: RefCell<Equipment>,
    disk_error: Cell<Option<DiskError>>,
    container: RefCell<Option<Container>>,
}

enum Place {
    Local(Box<Local>),
    Remote(Box<Remote>),
}

impl Machine {
    /// One on this machine. With the default `host` it has no namespaces, and so needs no rights.
    pub fn local(name: &str, folder: impl Into<PathBuf>, host: &Host) -> Machine {
        let local = Local::new(host.clone(), folder.into(), host.address());
        Machine::new(name, local.folder.clone(), local.address, Place::Local(local.into()))
    }

    /// Copies this program to a host, and starts it there as the machine's agent.
    pub async fn connect(name: &str, host: &SshHost) -> Result<Machine> {
        let (remote, folder, address) = Remote::connect(name, host).await?;
        Ok(Machine::new(name, folder, address, Place::Remote(remote.into())))
    }

    fn new(name: &str, folder: PathBuf, address: Ipv4Addr, place: Place) -> Machine {
        let (equipment, disk_error, container) = Default::default();
        Machine(Rc::new(Parts { name: name.into(), folder, address, place, equipment, disk_error, container }))
    }

    /// Its node's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The node's folder, in which all its commands start.
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// Where others reach it.
    pub fn address(&self) -> Ipv4Addr {
        self.0.address
    }

    /// Its namespaces, if it is on this machine.
    pub fn host(&self) -> Option<&Host> {
        if let Place::Local(local) = &self.0.place { Some(&local.host) } else { None }
    }

    /// Its connection, if it is reached over SSH.
    pub fn remote(&self) -> Option<&Remote> {
        if let Place::Remote(remote) = &self.0.place { Some(remote) } else { None }
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        match &self.0.place {
            Place::Local(local) => &**local,
            Place::Remote(remote) => &**remote,
        }
    }

    async fn call<Reply: DeserializeOwned>(&self, call: Call) -> Result<Reply> {
        Ok(serde_json::from_value(self.backend().call(call).await?)?)
    }

    /// Makes the node's folder, and gives it a drive or a clock. Call it before the node starts.
    pub fn provision(&self, equipment: Equipment) -> Result<()> {
        self.backend().call_and_wait(Call::Provision(equipment.clone()))?;
        self.0.equipment.replace(equipment);
        Ok(())
    }

    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "images need Linux"))]
    pub(crate) async fn install_image(&self, files: ImageFiles, container: Container) -> Result<()> {
        self.call::<()>(Call::InstallImage(files)).await?;
        self.0.container.replace(Some(container));
        Ok(())
    }

    /// How the programs of its image are run, if one has been installed. Its folder is then their root, and the paths
    /// of its files are followed as they would follow them.
    pub fn container(&self) -> Option<Container> {
        self.0.container.borrow().clone()
    }

    /// Opens a UDP socket on its address, which the node gets as its standard input at every start.
    pub fn bind_udp(&self) -> Result<SocketAddr> {
        Ok(serde_json::from_value(self.backend().call_and_wait(Call::BindUdp)?)?)
    }
}

/// Commands and files.
impl Machine {
    /// Runs a command beside the node, and fails unless it succeeds within `timeout`. What it leaves in the background
    /// lives until the run ends.
    pub async fn run(&self, program: Program, timeout: Duration) -> Result<()> {
        self.backend().run(program, timeout).await
    }

    /// Runs a user's command beside the node, with these streams. What it has started ends when it does, or when the
    /// future is dropped.
    pub async fn run_attached(&self, program: Program, streams: Streams) -> Result<ExitStatus> {
        let command = match &self.0.place {
            Place::Local(local) => local.command(&program),
            Place::Remote(remote) => remote.login(self.folder(), &program, streams.is_new_terminal)?,
        };
        run_attached(command, program.container, streams).await
    }

    /// Whether it has this file, or a program of this name in its `PATH`.
    pub async fn is_installed(&self, program: &str) -> Result<bool> {
        self.call(Call::IsInstalled(program.into())).await
    }

    /// The contents of a file of at most 16 MiB.
    pub async fn read(&self, path: impl Into<PathBuf>) -> Result<Vec<u8>> {
        Ok(BASE64_STANDARD.decode(self.call::<String>(Call::Read(path.into())).await?)?)
    }

    /// Creates or replaces a file, with any folders above it.
    pub async fn write(&self, path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
        self.write_pieces(path.as_ref(), bytes, 0o644).await
    }

    /// Copies one of the caller's files there, with these permissions.
    pub async fn upload(&self, from: &Path, to: &Path, mode: u32) -> Result<()> {
        let bytes = std::fs::read(from).with_context(|| format!("cannot read {}", from.display()))?;
        self.write_pieces(to, &bytes, mode).await
    }

    async fn write_pieces(&self, path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
        let write = |piece: &[u8], appends| {
            let bytes = BASE64_STANDARD.encode(piece);
            self.call::<()>(Call::Write { path: path.into(), bytes, appends, mode })
        };
        write(&[], false).await?;
        for window in bytes.chunks(PIECE_BYTES * PIECES_AT_ONCE) {
            try_join_all(window.chunks(PIECE_BYTES).map(|piece| write(piece, true))).await?;
        }
        Ok(())
    }

    /// Empties the folder of a node that is down, but for its image.
    pub async fn wipe(&self) -> Result<()> {
        self.call(Call::Wipe).await
    }

    /// The few data files that the node wrote last. The machine keeps copies of them, for [`Damage::OldCopy`].
    pub async fn recent_files(&self) -> Result<Vec<DataFile>> {
        self.call(Call::RecentFiles).await
    }

    /// Those of the copies whose files have changed since.
    pub async fn outdated_copies(&self) -> Result<Vec<DataFile>> {
        self.call(Call::OutdatedCopies).await
    }

    /// Damages a file of a node that is down. The node may then refuse to run, so also call
    /// [`Processes::mark_damaged`](crate::Processes::mark_damaged).
    pub async fn damage(&self, path: &Path, damage: Damage) -> Result<()> {
        self.call(Call::Damage(path.into(), damage)).await
    }

    /// Undoes the latest damage, while the node is down.
    pub async fn mend(&self) -> Result<()> {
        self.call(Call::Mend).await
    }
}

/// Its drive, which it has if some fault needs `Ability::Power` or `Ability::DiskErrors`.
impl Machine {
    /// Whose rules its drive follows in a power cut. `None` if it has no drive that can lose power.
    pub fn filesystem(&self) -> Option<Filesystem> {
        let equipment = self.0.equipment.borrow();
        equipment.filesystem.filter(|_| equipment.has_drive)
    }

    /// Makes all that is in the node's folder durable, as it would be some time after the node was set up.
    pub async fn sync(&self) -> Result<()> {
        self.call(Call::Drive(DriveCall::Sync)).await
    }

    /// What is wrong with its disk now.
    pub fn disk_error(&self) -> Option<DiskError> {
        self.0.disk_error.get()
    }

    /// Gives how many calls the error before this one has hit.
    pub async fn set_disk_error(&self, error: Option<DiskError>) -> Result<u64> {
        // While the call is under way, either of the two may be in force.
        let before = self.0.disk_error.replace(error.or(self.disk_error()));
        let hits = self.call(Call::Drive(DriveCall::SetError(error))).await;
        self.0.disk_error.set(if hits.is_ok() { error } else { before });
        hits
    }

    /// Whether a sync has failed, and the node may be waiting to try it again.
    pub async fn awaits_retry(&self) -> Result<bool> {
        self.call(Call::Drive(DriveCall::AwaitsRetry)).await
    }

    /// Lets no sync return until [`Machine::lose_unsynced`]. What the node acknowledges meanwhile is not durable.
    pub async fn stop_syncing(&self) -> Result<()> {
        self.call(Call::Drive(DriveCall::StopSyncing)).await
    }

    /// Takes from a node that is down what a power cut could, as the seed decides.
    pub async fn lose_unsynced(&self, seed: u64) -> Result<Loss> {
        self.keep_only(None, seed).await
    }

    /// As [`Machine::lose_unsynced`], with this outcome if one is given.
    pub(crate) async fn keep_only(&self, keeps: Option<Keeps>, seed: u64) -> Result<Loss> {
        self.call(Call::Drive(DriveCall::LoseUnsynced { seed, keeps })).await
    }

    /// What its drive has noticed so far.
    pub async fn drive_report(&self) -> Result<DriveReport> {
        let mut report: DriveReport = self.call(Call::Drive(DriveCall::Report)).await?;
        report.remarks.extend(self.remote().into_iter().flat_map(Remote::remarks));
        Ok(report)
    }
}

/// Its node's sites. Each trap has a number of its own.
impl Machine {
    pub(crate) fn has_sites(&self) -> bool {
        self.0.equipment.borrow().has_sites
    }

    /// Where the node has been since the last call.
    pub(crate) async fn take_visits(&self) -> Result<Vec<(Site, Visits)>> {
        self.call(Call::Sites(SiteCall::TakeVisits)).await
    }

    /// Sets a trap, or changes its triggers.
    pub(crate) async fn arm(&self, trap: u64, triggers: Vec<Trigger>) -> Result<()> {
        self.call(Call::Sites(SiteCall::Arm(trap, triggers))).await
    }

    /// Where the trap holds the node, if it does.
    pub(crate) async fn catch(&self, trap: u64) -> Result<Option<Catch>> {
        self.call(Call::Sites(SiteCall::Catch(trap))).await
    }

    /// Has the call before which the trap holds the node fail, and removes the trap.
    pub(crate) async fn fail_held_call(&self, trap: u64) -> Result<()> {
        self.call(Call::Sites(SiteCall::FailHeldCall(trap))).await
    }

    /// Removes a trap, and says whether the node must be resumed.
    pub(crate) fn disarm(&self, trap: u64) -> Result<bool> {
        Ok(serde_json::from_value(self.backend().call_and_wait(Call::Sites(SiteCall::Disarm(trap)))?)?)
    }
}

/// Its node's clock, which it has if some fault needs `Ability::Clocks`. [`Clock`](crate::Clock) has the limits.
impl Machine {
    /// The fraction by which the rate of its monotonic clocks may be off. `None` if the node has no clock of its own.
    pub fn max_clock_drift(&self) -> Option<f64> {
        self.0.equipment.borrow().max_clock_drift
    }

    /// Sets how far ahead the time of day is, and has it run at its true rate. 0 makes it right again.
    pub async fn shift_clock(&self, milliseconds: i64) -> Result<()> {
        self.call(Call::Clock(ClockCall::Shift { milliseconds })).await
    }

    /// Has the time of day go on from where it is at this multiple of its true rate.
    pub async fn set_clock_rate(&self, rate: f64) -> Result<()> {
        self.call(Call::Clock(ClockCall::SetRate(rate))).await
    }

    /// Has the monotonic clocks go on at this multiple of their true rate.
    pub async fn set_monotonic_rate(&self, rate: f64) -> Result<()> {
        self.call(Call::Clock(ClockCall::SetMonotonicRate(rate))).await
    }

    /// Whether the node has read a clock that was shifted or drifting, since the last call.
    pub async fn take_clock_was_read(&self) -> Result<bool> {
        self.call(Call::Clock(ClockCall::TakeWasRead)).await
    }

    /// Fails, with the reason, unless every program that the node has run was given its clock.
    pub async fn check_clock_reach(&self) -> Result<()> {
        self.call(Call::Clock(ClockCall::CheckReach)).await
    }
}
