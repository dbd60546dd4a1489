//! A node's processes, from one start until they end.

use super::logs;
use super::program::{Program, own_program};
use super::stamps::Stamper;
use super::tree::ProcessTree;
use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// This program exits with this code when it stands between the harness and a node, and has itself failed.
/// It is `EX_OSERR` of sysexits.h.
pub const HARNESS_FAILED: i32 = 71;

pub(crate) struct NodeProcess {
    pub tree: ProcessTree,
    log: PathBuf,
    stamper: Option<Stamper>,
    is_own_program: bool,
}

fn runs_own_program(command: &Command) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let own = own_program().ok().and_then(|path| identity(&path));
    own.is_some() && own == identity(command.get_program().as_ref())
}

/// The harness's allocator turns transparent huge pages off for its process, and a child inherits that. A node must
/// have the machine's own setting, as it would in production.
#[cfg(target_os = "linux")]
fn allow_huge_pages(command: &mut Command) {
    let allow = || {
        // A kernel that refuses this has also refused to turn them off.
        let _ = nix::sys::prctl::set_thp_disable(false);
        Ok(())
    };
    // SAFETY: prctl is safe between fork and exec.
    unsafe { command.pre_exec(allow) };
}

impl NodeProcess {
    /// `command` is that of `program`. What `supervise` adds to it applies to the node's own processes, and not to
    /// their subreaper.
    pub fn start(
        mut command: Command,
        program: Program,
        log: &Path,
        supervise: impl FnOnce(&mut Command),
    ) -> Result<NodeProcess> {
        let file = File::options().create(true).append(true).open(log);
        let file = file.with_context(|| format!("cannot open {}", log.display()))?;
        let mut stamper = None;
        if program.needs_timestamps {
            let (started, pipe) =
                Stamper::start(file, program.follower).context("cannot start copying its output to its log")?;
            command.stdout(pipe.try_clone()?).stderr(pipe);
            stamper = Some(started);
        } else {
            command.stdout(file.try_clone()?).stderr(file);
        }
        if let Some((input, output)) = program.pipes {
            command.stdin(input).stdout(output);
        }
        #[cfg(target_os = "linux")]
        allow_huge_pages(&mut command);
        let is_own_program = runs_own_program(&command);
        let tree = if program.may_fork {
            // A group of its own keeps Ctrl-C from it.
            command.process_group(0);
            ProcessTree::spawn(command, supervise)?
        } else {
            supervise(&mut command);
            ProcessTree::spawn_group(command)?
        };
        Ok(NodeProcess { tree, log: log.into(), stamper, is_own_program })
    }

    pub fn kill(&mut self) -> Result<()> {
        // None of its processes may see another die, and act on that.
        self.tree.signal(Signal::SIGSTOP);
        let ended = self.tree.end();
        self.stamper.take().into_iter().for_each(Stamper::catch_up);
        ended
    }

    /// Says how it has ended, given what its tree has reported. An error means that the harness is to blame.
    pub fn describe_exit(mut self, status: Result<ExitStatus>) -> Result<String> {
        // What it has started must not hold its files, its ports or its log.
        let status = self.kill().and(status)?;
        let last_lines = logs::tail(&self.log, 3);
        if self.is_own_program && status.code() == Some(HARNESS_FAILED) {
            bail!(last_lines);
        }
        Ok(format!("{status}; its log ends: {last_lines}"))
    }
}
