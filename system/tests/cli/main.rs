//! `shardkv` on its own, used as a user would.

mod identity;
mod mapreduce;
mod store;

use nix::sys::signal::{Signal, kill};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const SHARDKV: &str = env!("CARGO_BIN_EXE_shardkv");

#[track_caller]
fn eventually(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting");
        std::thread::sleep(Duration::from_millis(20));
    }
}

struct Shell(tempfile::TempDir);

/// Stops its process with SIGTERM when it is dropped.
struct Running(Child);

impl Running {
    fn stop(&mut self) -> Option<i32> {
        if self.0.try_wait().unwrap().is_none() {
            kill(nix::unistd::Pid::from_raw(self.0.id() as i32), Signal::SIGTERM).unwrap();
        }
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shell {
    fn new() -> Shell {
        Shell(tempfile::tempdir().unwrap())
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(SHARDKV);
        command.current_dir(self.0.path()).args(line.split(' ')).env_remove("SHARDKV_CLUSTER");
        command.args((!line.contains("--timeout")).then_some("--timeout=60s"));
        command
    }

    /// The exit code, and all that was printed.
    fn run(&self, line: &str) -> (i32, String) {
        let output = self.command(line).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    #[track_caller]
    fn expect(&self, line: &str, code: i32, text: &str) {
        let (found, printed) = self.run(line);
        assert!(found == code && printed.contains(text), "{line} gave {found}: {printed}");
    }

    #[track_caller]
    fn until(&self, line: &str, text: &str) {
        eventually(|| self.run(line).1.contains(text));
    }

    fn node(&self, name: &str) -> Running {
        Running(self.command(&format!("node cluster/nodes/{name}")).stderr(Stdio::null()).spawn().unwrap())
    }

    fn local(&self, flags: &str) -> Running {
        let mut local =
            Running(self.command(&format!("local --port 0 {flags}")).stdout(Stdio::piped()).spawn().unwrap());
        let first_line = BufReader::new(local.0.stdout.take().unwrap()).lines().next();
        assert!(first_line.unwrap().unwrap().starts_with("ready"));
        local
    }
}
