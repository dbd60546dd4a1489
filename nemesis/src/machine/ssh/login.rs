//! The `ssh` command that starts an agent. Host keys, jump hosts and the rest are as the user has configured them.

use crate::machine::process::program::Program;
use crate::machine::process::tree::die_with_us;
use anyhow::Result;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// For copying the program over a slow link.
pub const LONGEST_COPY: Duration = Duration::from_secs(600);
/// In the agent's folder: what the shell runs when the agent has ended, however it ended.
pub const UNDO: &str = "undo.sh";
/// With this variable set, this program is an agent.
pub const AGENT_FOLDER: &str = "SHARDQUAKE_AGENT_FOLDER";

/// A real host, and how to log in to it.
#[derive(Clone, Debug)]
pub struct SshHost {
    /// As `ssh` takes it.
    pub destination: String,
    /// Where its node listens, if that is not where `ssh` reaches it.
    pub address: Option<Ipv4Addr>,
    /// By default it is what `ssh` is configured with.
    pub username: Option<String>,
    /// By default it is what `ssh` is configured with.
    pub private_key: Option<PathBuf>,
}

/// The host's shell reads this many bytes of the program from standard input, and runs it.
fn script(bytes: u64) -> String {
    let steps = [
        r#"d=$(mktemp -d "${TMPDIR:-/var/tmp}/shardquake.XXXXXXXX") || exit"#.into(),
        "trap : HUP INT PIPE TERM".into(),
        r#"p="$d/shardquake""#.into(),
        format!(
            r#"timeout {} head -c {bytes} >"$p" && [ $(wc -c <"$p") = {bytes} ] && chmod 755 "$d" "$p" && {AGENT_FOLDER}="$d" "$p""#,
            LONGEST_COPY.as_secs()
        ),
        "s=$?".into(),
        format!(r#"if [ -e "$d/{UNDO}" ]; then sh "$d/{UNDO}" || s=1; fi"#),
        r#"chmod -R u+rwX "$d""#.into(),
        // If the agent was killed, its node may still be writing for the moment that its subreaper takes to end it.
        r#"rm -rf "$d" 2>/dev/null || { sleep 1; rm -rf "$d"; } || s=1"#.into(),
        "exit $s".into(),
    ];
    // The user's login shell may be of any kind.
    format!("exec sh -c '{}'", steps.join("; "))
}

impl SshHost {
    fn ssh(&self, script: &str, wants_terminal: bool) -> Command {
        let mut command = Command::new("ssh");
        command.arg(if wants_terminal { "-t" } else { "-T" });
        // With nobody to ask, an unknown host key is refused.
        command.args(["-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "-o", "ServerAliveInterval=5"]);
        command.args(self.username.iter().flat_map(|name| ["-l", name]));
        if let Some(key) = &self.private_key {
            command.arg("-i").arg(key);
        }
        command.args(["--", &self.destination, script]);
        command
    }

    pub(super) fn command_in(&self, folder: &Path, program: &Program, wants_terminal: bool) -> Result<Command> {
        let (mut removed, mut assigned) = (Vec::new(), Vec::new());
        for (name, value) in &program.env {
            match value {
                Some(value) => assigned.push(format!("{}={}", name.display(), value.display())),
                None => removed.push(format!("-u{}", name.display())),
            }
        }
        let start = ["exec", "sh", "-c", r#"cd "$0" && exec env "$@""#, &folder.to_string_lossy()].map(String::from);
        let own = program.words.iter().map(|word| word.display().to_string());
        let words: Vec<String> = start.into_iter().chain(removed).chain(assigned).chain(own).collect();
        Ok(self.ssh(&shlex::try_join(words.iter().map(String::as_str))?, wants_terminal))
    }

    pub(super) fn command(&self, program_bytes: u64) -> Command {
        let mut command = self.ssh(&script(program_bytes), false);
        // Ctrl-C is for us, so that we can heal and read first.
        command.process_group(0);
        die_with_us(&mut command);
        command
    }
}

/// For when no agent has answered. `code` is that with which `ssh` ended.
pub fn advice(destination: &str, code: Option<i32>) -> String {
    match code {
        Some(255) => format!("`ssh {destination}` must log in with no question, so the host's key must be known and ours accepted"),
        _ => "The host must run this very program, so it needs Linux on the same kind of processor, a C library that is no older, \
              and room for programs in $TMPDIR or /var/tmp"
            .into(),
    }
}
