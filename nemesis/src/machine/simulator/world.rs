//! The surroundings of the simulated programs, which must be the same in every run: their files, variables and core.

use super::trace::CALLS_VARIABLE;
use crate::machine::network::namespaces::temporary::{TemporaryFolder, bind, path_of};
use anyhow::{Context, Result};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::{Pid, pivot_root};
use rustix::fs::{SeekFrom, seek};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

const NOTHING: Option<&str> = None;

/// These variables differ from one shell, login or CI job to the next, and would move every address on a program's
/// stack. A name that ends with a star stands for all that start like it.
const PASSING_VARIABLES: &str = "_ PWD OLDPWD SHLVL TERM TERM_* COLORTERM COLUMNS LINES LS_COLORS DISPLAY WAYLAND_* WINDOW \
    WINDOWID SSH_* TMUX* STY XDG_SESSION_* XAUTHORITY DBUS_* GPG_* GNOME_* KONSOLE_* KITTY_* VSCODE_* VTE_* WT_* \
    WSL_INTEROP SESSION_MANAGER SYSTEMD_EXEC_PID INVOCATION_ID JOURNAL_STREAM GITHUB_* RUNNER_* ACTIONS_* CI_* TMPDIR \
    CARGO CARGO_* RUSTUP_* RUST_RECURSION_COUNT SSL_CERT_*";

pub(super) fn environment() -> BTreeMap<OsString, OsString> {
    let is_passing = |name: &str| {
        let matches =
            |pattern: &str| pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start));
        name == CALLS_VARIABLE || PASSING_VARIABLES.split_whitespace().any(matches)
    };
    let mut variables: BTreeMap<_, _> =
        std::env::vars_os().filter(|(name, _)| !is_passing(&name.to_string_lossy())).collect();
    // A first run would otherwise compile what the next one only reads.
    variables.insert("PYTHONDONTWRITEBYTECODE".into(), "1".into());
    variables
}

/// Keeps this process and all that it starts to one core, on which handing over from one to another is quickest, and
/// packets arrive in order. The socket's name tells other simulations that the core is taken.
pub(super) fn take_core() -> Result<Option<UnixDatagram>> {
    let (allowed, current) = (sched_getaffinity(Pid::this())?, sched_getcpu()?);
    let claim = |core| {
        let name = SocketAddr::from_abstract_name(format!("shardquake-core-{core}")).ok()?;
        Some((core, Some(UnixDatagram::bind_addr(&name).ok()?)))
    };
    let mut cores = (current..CpuSet::count()).chain(0..current).filter(|&core| allowed.is_set(core) == Ok(true));
    let (core, claim) = cores.find_map(claim).unwrap_or((current, None));
    let mut only = CpuSet::new();
    only.set(core)?;
    sched_setaffinity(Pid::this(), &only)?;
    Ok(claim)
}

fn mount_memory(path: &Path) -> Result<()> {
    mount(Some("tmpfs"), path, Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some("mode=755"))
        .with_context(|| format!("cannot mount over {}", path.display()))
}

/// Moves to a root that has all of this machine's files, and `folder` as `seen_folder`. `stage` is an empty folder.
pub(super) fn enter(folder: &Path, seen_folder: &Path, stage: &Path) -> Result<()> {
    let (before, within) = (std::env::current_dir()?, |path: &Path| stage.join(path.strip_prefix("/").unwrap_or(path)));
    mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_SLAVE, NOTHING)?;
    mount_memory(stage)?;
    // The new root is below one of the folders that it gets.
    mount(NOTHING, stage, NOTHING, MsFlags::MS_UNBINDABLE, NOTHING)?;
    let own = seen_folder.parent().context("the folder needs a parent")?;
    for entry in fs::read_dir("/")? {
        let path = entry?.path();
        if path.is_symlink() {
            symlink(fs::read_link(&path)?, within(&path))?;
        } else if path != own {
            if path.is_dir() { fs::create_dir(within(&path)) } else { File::create_new(within(&path)).map(drop) }?;
            // What is closed to us would be closed to the programs too.
            let _ = bind(&path, &within(&path));
        }
    }
    fs::create_dir(within(own))?;
    mount_memory(&within(own))?;
    fs::create_dir(within(seen_folder))?;
    bind(folder, &within(seen_folder))?;
    std::env::set_current_dir(stage)?;
    pivot_root(".", ".").context("cannot change the root")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    mount(NOTHING, "/", NOTHING, MsFlags::MS_PRIVATE, NOTHING)?;

    // Programs size themselves by their control group, whose figures keep changing.
    mount_memory("/sys/fs/cgroup".as_ref())?;
    cover_temporary_folders(&own.join("temporary"))?;
    std::env::set_current_dir(&before).with_context(|| format!("cannot return to {}", before.display()))
}

/// Runs of one seed choose the same names for their temporary files, and must not find each other's.
fn cover_temporary_folders(store: &Path) -> Result<()> {
    fs::create_dir(store)?;
    mount_memory(store)?;
    for (number, path) in ["/tmp", "/var/tmp", "/dev/shm"].map(Path::new).into_iter().enumerate() {
        if path.is_dir() && !path.is_symlink() {
            let shared = File::open(path)?;
            let java_folders: Vec<_> = fs::read_dir(path_of(&shared))?
                .flatten()
                .map(|entry| entry.file_name())
                .filter(|name| name.as_encoded_bytes().starts_with(b"hsperfdata_"))
                .collect();
            let mut own = TemporaryFolder::mount(path.into(), shared, &store.join(number.to_string()), false)?;
            // Each JVM looks through the files that all the others keep there.
            own.withhold(java_folders);
            own.share()?;
        }
    }
    Ok(())
}

/// Logs are often given their full size long before they are filled.
fn copy_sparsely(from: &Path, to: &Path) -> io::Result<()> {
    let (mut original, mut copy) = (File::open(from)?, File::create_new(to)?);
    let mut end = 0;
    while let Ok(start) = seek(&original, SeekFrom::Data(end)) {
        end = seek(&original, SeekFrom::Hole(start))?;
        [&original, &copy].into_iter().try_for_each(|file| seek(file, SeekFrom::Start(start)).map(drop))?;
        io::copy(&mut (&mut original).take(end - start), &mut copy)?;
    }
    let about = original.metadata()?;
    copy.set_len(about.len())?;
    copy.set_permissions(about.permissions())
}

/// Copies what can be copied. A node may have left sockets, and files that it has closed to itself.
pub(super) fn copy_out(from: &Path, to: &Path) {
    let _ = fs::create_dir_all(to);
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => copy_out(&from, &to),
            Ok(kind) if kind.is_file() => _ = copy_sparsely(&from, &to),
            _ => _ = fs::read_link(from).and_then(|target| symlink(target, to)),
        }
    }
}
