//! What a machine is to run.

use super::follower::Follower;
use crate::machine::root::container::Container;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::{PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A command in a form that can be sent to another host. Start from [`Program::new`], and set what differs.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct Program {
    /// The program's path or name, and then its arguments.
    pub words: Vec<OsString>,
    /// What `ps` calls it, if not the first word.
    pub arg0: Option<OsString>,
    /// Changes to the machine's environment. `None` removes a variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    /// With this it is one of an image's programs, and sees only the container's files and variables.
    pub container: Option<Container>,
    /// Clear this for a node whose processes all stay in its process group, which then starts sooner.
    pub may_fork: bool,
    /// Clear this for a node that puts the time in front of its log's lines itself.
    pub needs_timestamps: bool,
    /// A node's standard input and output, whose other ends the caller holds. Only its standard error is then logged.
    #[serde(skip)]
    pub pipes: Option<(PipeReader, PipeWriter)>,
    /// Gets the lines of a node that `needs_timestamps`.
    #[serde(skip)]
    pub(crate) follower: Option<Follower>,
}

impl Program {
    /// The first word names the program.
    pub fn new(words: impl IntoIterator<Item = impl Into<OsString>>) -> Program {
        let words = words.into_iter().map(Into::into).collect();
        Program {
            words,
            arg0: None,
            env: Vec::new(),
            container: None,
            may_fork: true,
            needs_timestamps: true,
            pipes: None,
            follower: None,
        }
    }

    /// The same as a command of this process, with no standard input. It is not yet in its [`Container`].
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.words.first().cloned().unwrap_or_default());
        command.args(self.words.iter().skip(1)).stdin(Stdio::null());
        if let Some(name) = &self.arg0 {
            command.arg0(name);
        }
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

/// A path to the running program. On Linux it holds even if a rebuild replaces the file.
pub fn own_program() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        // Not `process::id`, which in a sandbox may differ from the number that /proc knows us by.
        Ok(Path::new("/proc").join(std::fs::read_link("/proc/self")?).join("exe"))
    } else {
        std::env::current_exe()
    }
}
