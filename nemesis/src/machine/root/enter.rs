//! Moves a command into its container, between fork and exec.
//!
//! Without root, a user namespace can have only one user. So that user owns every file, and the calls that change a
//! file's owner or a process's user succeed and do nothing.
//!
//! The root is changed with `chroot`, and not with `pivot_root`. `/proc` then shows the harness each open file under
//! its path in the node's folder, which is how the drive knows it.

use super::container::{Container, MOUNTED_FILES, MOUNTED_FOLDERS, mount_points};
use crate::machine::requirement::{Requirement, Unmet};
use crate::machine::seccomp::Skipped;
use nix::fcntl::{OFlag, open};
use nix::libc::{self, c_long};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::Mode;
use nix::unistd::{chdir, chroot, getegid, geteuid, write};
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

const CHANGES_OF_USER: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setuid,
    libc::SYS_setgid,
    libc::SYS_setreuid,
    libc::SYS_setregid,
    libc::SYS_setresuid,
    libc::SYS_setresgid,
    libc::SYS_setgroups,
];

/// All that the new process needs, made beforehand since it may not allocate.
struct Steps {
    /// Files of `/proc`, each with what is written there.
    maps: [(&'static CStr, String); 3],
    /// Each source, with its target.
    mounts: Vec<(CString, CString)>,
    root: CString,
    working_dir: CString,
    skipped: Skipped,
}

fn c_path(path: impl AsRef<Path>) -> io::Result<CString> {
    Ok(CString::new(path.as_ref().as_os_str().as_bytes())?)
}

impl Steps {
    fn of(container: &Container) -> io::Result<Steps> {
        let root = container.root.canonicalize()?;
        // The root is made a mount of its own, since the JVM looks for each file's filesystem among the mounts.
        let mut mounts = vec![(c_path(&root)?, c_path(&root)?)];
        for (source, target) in mount_points(&root).filter(|(source, _)| Path::new(source).exists()) {
            mounts.push((c_path(source)?, c_path(target)?));
        }
        let maps = [
            (c"/proc/self/setgroups", "deny".into()),
            (c"/proc/self/uid_map", format!("{} {} 1", container.uid, geteuid())),
            (c"/proc/self/gid_map", format!("{} {} 1", container.gid, getegid())),
        ];
        let (root, working_dir) = (c_path(root)?, c_path(Path::new("/").join(&container.working_dir))?);
        Ok(Steps { maps, mounts, root, working_dir, skipped: Skipped::new(CHANGES_OF_USER) })
    }

    fn take(&self) -> io::Result<()> {
        const NOTHING: Option<&CStr> = None;
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        for (file, text) in &self.maps {
            write(open(*file, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?, text.as_bytes())?;
        }
        for (source, target) in &self.mounts {
            mount(Some(&**source), &**target, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING)?;
        }
        chroot(&*self.root)?;
        chdir(&*self.working_dir)?;
        self.skipped.install()
    }
}

impl Container {
    /// Has a child enter an empty container.
    pub(crate) fn check_support() -> Result<(), Unmet> {
        let attempt = || {
            let folder = tempfile::tempdir()?;
            for name in MOUNTED_FOLDERS.into_iter().chain(["/etc"]) {
                fs::create_dir(folder.path().join(&name[1..]))?;
            }
            MOUNTED_FILES.into_iter().try_for_each(|name| fs::write(folder.path().join(&name[1..]), ""))?;
            let root = folder.path().into();
            let mut child = Command::new("true");
            Container { root, uid: 0, gid: 0, working_dir: "/".into(), env: Default::default() }.enter(&mut child);
            // SAFETY: it is one system call.
            unsafe { child.pre_exec(|| libc::_exit(0)) }.status()
        };
        attempt().map(drop).map_err(|error| Requirement::Containers.unmet(error))
    }

    /// Makes a command run in the container, with the variables that it has been given on top of the container's.
    /// Call it after [`Host::place`](crate::Host::place). If the container cannot be entered, the command fails to spawn.
    pub fn enter(&self, command: &mut Command) {
        let given: Vec<_> =
            command.get_envs().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))).collect();
        command.env_clear().envs(&self.env).envs(given);
        let steps = Steps::of(self).map_err(|error| error.raw_os_error().unwrap_or(libc::EINVAL));
        // SAFETY: `take` makes only system calls.
        unsafe {
            command.pre_exec(move || steps.as_ref().map_err(|&code| io::Error::from_raw_os_error(code))?.take());
        }
    }
}
