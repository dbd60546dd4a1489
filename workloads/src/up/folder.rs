//! The folder that holds a cluster's control socket and, by default, its data and logs.
//!
//! Only its owner may enter it. It is locked for as long as anything of the cluster is left, and a shell that outlives
//! the cluster deletes it, so that not even SIGKILL leaves it behind.

use crate::support::terminal;
use anyhow::{Context, Result, bail, ensure};
use nix::unistd::geteuid;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

const DEFAULT_NAME: &str = "default";
const SOCKET: &str = "control";
/// How long the last cluster of the same name may take to go.
const LONGEST_CLEAN_UP: Duration = Duration::from_secs(60);

/// Without a line on its input the cluster was killed, and its nodes may be writing for a moment longer.
const CLEAN_UP: &str = r#"trap '' HUP INT PIPE TERM; read -r _ || sleep 1
rm -rf "$0" 2>/dev/null || { chmod -R u+rwX "$0"; rm -rf "$0"; }"#;

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Name {
    /// Tells this cluster from others that are up
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAME, global = true, value_parser = plain_name)]
    name: String,
}

fn plain_name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_plain && (1..=32).contains(&text.len()) {
        Ok(text.into())
    } else {
        Err("expected up to 32 letters, digits, - and _")
    }
}

impl Name {
    /// How a command that acts on this cluster begins.
    pub fn command(&self) -> String {
        let flag = if self.name == DEFAULT_NAME { String::new() } else { format!(" --name={}", self.name) };
        format!("{} cluster{flag}", terminal::program_name())
    }

    fn path(&self) -> io::Result<PathBuf> {
        std::path::absolute(std::env::temp_dir().join(format!("shardquake-up-{}-{}", geteuid(), self.name)))
    }

    /// `None` if there is no folder. Anyone can make one of this name, so whose it is must be checked.
    fn open(&self) -> Result<Option<File>> {
        let path = self.path()?;
        let found = path.symlink_metadata().and_then(|about| {
            let is_private = about.is_dir() && about.uid() == geteuid().as_raw() && about.mode() & 0o077 == 0;
            is_private.then(|| File::open(&path)).transpose()
        });
        match found {
            Ok(Some(folder)) => Ok(Some(folder)),
            Ok(None) => {
                bail!("{} is not a folder that only you can enter; remove it, or use another --name", path.display())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot open {}", path.display())),
        }
    }

    /// Also gives the folder, whose lock is free once the cluster has gone.
    pub fn connect(&self) -> Result<(UnixStream, File)> {
        let connect = |folder| Some((UnixStream::connect(self.path().ok()?.join(SOCKET)).ok()?, folder));
        self.open()?.and_then(connect).with_context(|| {
            format!("no cluster named {} is up; start one with `{} up`", self.name, terminal::program_name())
        })
    }

    /// Makes the folder or takes over a stale one, and locks it.
    fn lock(&self, path: &Path) -> Result<File> {
        let deadline = Instant::now() + LONGEST_CLEAN_UP;
        loop {
            match DirBuilder::new().mode(0o700).create(path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.with_context(|| format!("cannot create {}", path.display()))?,
            }
            // The lock's last holder may have deleted the folder since it was opened.
            let is_current = |folder: &File| folder.metadata().is_ok_and(|about| about.nlink() > 0);
            if let Some(folder) = self.open()?.filter(|folder| folder.try_lock().is_ok() && is_current(folder)) {
                return Ok(folder);
            }
            ensure!(
                self.connect().is_err() && Instant::now() < deadline,
                "a cluster named {} is up already; end it with `{} down`, or give this one another --name",
                self.name,
                self.command()
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

/// It is deleted when this is dropped, or when the process ends in any way.
pub struct Folder {
    pub path: PathBuf,
    _lock: File,
    to_cleaner: PipeWriter,
    from_cleaner: PipeReader,
}

impl Folder {
    /// Call it before entering the sandbox, which the cleaner must outlive.
    pub fn claim(name: &Name) -> Result<(Folder, UnixListener)> {
        let path = name.path()?;
        let lock = name.lock(&path)?;
        let ((its_input, to_cleaner), (from_cleaner, its_errors)) = (io::pipe()?, io::pipe()?);
        let mut cleaner = Command::new("sh");
        // Through its output the cleaner shares the lock.
        cleaner.args(["-c", CLEAN_UP]).arg(&path).stdin(its_input).stdout(lock.try_clone()?).stderr(its_errors);
        cleaner.process_group(0).spawn().context("cannot run sh")?;
        drop(cleaner);
        let folder = Folder { path, _lock: lock, to_cleaner, from_cleaner };

        // A power cut, or a kill that hit the cleaner too, leaves these.
        for stale in fs::read_dir(&folder.path)? {
            let stale = stale?.path();
            fs::remove_file(&stale)
                .or_else(|_| fs::remove_dir_all(&stale))
                .with_context(|| format!("cannot delete {}", stale.display()))?;
        }
        let socket = folder.path.join(SOCKET);
        let listener = UnixListener::bind(&socket);
        let listener =
            listener.with_context(|| format!("cannot listen at {}; try a shorter TMPDIR", socket.display()))?;
        fs::set_permissions(socket, Permissions::from_mode(0o600))?;
        Ok((folder, listener))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let mut errors = String::new();
        let outcome = writeln!(self.to_cleaner).and_then(|()| self.from_cleaner.read_to_string(&mut errors));
        if outcome.is_err() || !errors.is_empty() {
            terminal::tell(format_args!("warning: could not delete {}\n{errors}", self.path.display()));
        }
    }
}
