//! `up`, and `cluster` from another process.

#![cfg(target_os = "linux")]

use crate::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};

/// A cluster, with a temporary folder that is its alone.
pub struct Up {
    process: Child,
    root: PathBuf,
}

impl Up {
    pub fn start(root: &Path, flags: &str) -> Up {
        fs::create_dir_all(root.join("tmp")).unwrap();
        let printed = fs::File::create(root.join("printed")).unwrap();
        let process = Up::command(root, &format!("up {flags}")).stdout(printed).stderr(Stdio::null()).spawn().unwrap();
        let mut up = Up { process, root: root.into() };
        eventually("it is up", || {
            assert!(up.process.try_wait().unwrap().is_none());
            up.printed().contains("cluster down")
        });
        up
    }

    fn command(root: &Path, line: &str) -> Command {
        let mut command = shardquake(root, line);
        command.env("TMPDIR", root.join("tmp")).env("SHARDQUAKE_CACHE", root.join("cache")).env("MARK_OF_TEST", root);
        command
    }

    fn printed(&self) -> String {
        fs::read_to_string(self.root.join("printed")).unwrap()
    }

    fn cluster(&self, line: &str) -> Command {
        Up::command(&self.root, &format!("cluster {line}"))
    }

    /// All that the command printed.
    #[track_caller]
    pub fn ask(&self, code: i32, line: &str) -> String {
        let (stdout, stderr) = exits(code, self.cluster(line).output().unwrap());
        stdout + &stderr
    }

    #[track_caller]
    pub fn shell(&self, code: i32, node: &str, script: &str) -> String {
        exits(code, self.cluster(&format!("shell {node} sh -c")).arg(script).output().unwrap()).0
    }

    /// Repeats an operation until it succeeds, and gives its value.
    fn op(&self, line: &str) -> Value {
        let mut answer = Value::Null;
        eventually(line, || {
            answer = serde_json::from_slice(&self.cluster(&format!("op {line}")).output().unwrap().stdout).unwrap();
            answer["type"] == "ok"
        });
        answer["value"].take()
    }

    /// The command lines of all that has inherited the cluster's environment.
    fn processes(&self) -> Vec<String> {
        let text = |path: PathBuf| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).replace('\0', " ");
        let mark = format!("MARK_OF_TEST={} ", self.root.display());
        let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        all.filter(|path| text(path.join("environ")).contains(&mark)).map(|path| text(path.join("cmdline"))).collect()
    }

    fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.root.join("tmp")).unwrap().flatten().map(|entry| entry.path()).collect()
    }

    /// Kills it in the middle of a fault, and of a command that has started a daemon.
    fn assert_a_kill_leaves_nothing(mut self, node: &str) {
        self.ask(0, &format!("fault pause --node {node}"));
        let script = "mkdir -p locked/in; chmod 0 locked; setsid sleep 1001 & sleep 1002";
        let mut shell = self.cluster(&format!("shell {node} sh -c")).arg(script).stderr(Stdio::null()).spawn().unwrap();
        eventually("the command runs", || {
            self.processes().iter().filter(|line| line.starts_with("sleep 100")).count() == 2
        });
        self.process.kill().unwrap();
        assert_eq!(shell.wait().unwrap().code(), Some(254));
        eventually("nothing is left", || self.processes().is_empty() && self.files().is_empty());
        assert!(self.ask(254, "status").contains("no cluster named default is up"));
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn the_store_takes_operations_and_faults_and_a_kill_leaves_nothing() {
    let root = tempfile::tempdir().unwrap();
    let up = Up::start(root.path(), "--groups 1 --replicas 1 --nemesis kill,pause");
    up.op("write -7 --key k");
    assert!(up.ask(0, "fault kill --node g1n1").contains("killed g1n1"));
    assert!(up.ask(0, "status").lines().any(|line| line.starts_with("g1n1") && line.contains(" down ")));
    assert!(up.ask(0, "heal kill").contains("fault 1, kill: is over"));
    assert_eq!(up.op("read --key k"), -7);

    for (line, reason) in [
        ("fault power", "takes no fault \"power\", only kill, pause"),
        ("fault kill sideways", "only node, leader"),
        ("fault kill --node z", "there is no node \"z\""),
        ("heal 1", "no fault 1 is in force"),
        ("shell g1n1 no-such-program", "cannot run no-such-program"),
        ("status --name other", "no cluster named other"),
        ("status --name ../x", "letters, digits"),
    ] {
        let printed = up.ask(254, line);
        assert!(printed.contains(reason), "{line}: {printed}");
    }
    assert!(exits(254, Up::command(root.path(), "up").output().unwrap()).1.contains("is up already"));
    up.assert_a_kill_leaves_nothing("g1n1");
}

#[test]
fn a_folder_that_others_can_enter_is_neither_used_nor_deleted() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join(format!("tmp/shardquake-up-{}-default", nix::unistd::geteuid()));
    fs::create_dir_all(&folder).unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    for line in ["up", "cluster status"] {
        assert!(exits(254, Up::command(root.path(), line).output().unwrap()).1.contains("only you can enter"));
    }
    assert!(folder.exists());
}

#[test]
#[ignore = "needs python3, user namespaces and ptrace"]
fn faults_on_a_target_file_last_until_they_are_healed_and_down_leaves_nothing() {
    let root = copy_of("tests/toys");
    let keys = "base = 'target.toml'\nnodes = ['a', 'b']\nenv.OWN = '{{ name }}!'\n\
        faults.mark = { start = ['touch', '{{ here }}/mark'], heal = ['rm', '{{ here }}/mark'] }";
    fs::write(root.path().join("two.toml"), keys).unwrap();
    let mut up = Up::start(root.path(), "--target two.toml --set storage=log");
    assert!(up.printed().contains("10.77.0.2"));
    let [folder] = &up.files()[..] else { panic!("{:?}", up.files()) };
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(up.shell(3, "b", "echo $OWN $(uname -n) ${PWD##*/}; sleep 1000 & exit 3"), "b! b b\n");

    up.op("put 1; --key k");
    assert_eq!(up.op("get --key k --node b"), "1;");
    up.ask(0, "fault partition --node a");
    assert!(!up.cluster("op get --key other --node b").output().unwrap().status.success());
    assert_eq!(up.op("get --key k --node a"), "1;");
    assert!(up.ask(0, "status").contains("In force:\n  fault 1, partition: isolated a"));
    up.ask(0, "heal 1");
    assert_eq!(up.op("get --key k --node b"), "1;");

    assert!(up.ask(0, "fault power --node b").contains("cut the power to b, "));
    up.ask(0, "heal");
    for fault in ["packet loss", "clock jump --node a", "disk full --node b", "power all", "mark"] {
        assert!(up.ask(0, &format!("fault {fault}")).starts_with("fault "));
    }
    assert_eq!(up.ask(0, "status").matches(" down ").count(), 2);
    assert!(root.path().join("mark").exists());
    up.ask(0, "down");
    assert!(up.files().is_empty() && !root.path().join("mark").exists());
    assert_eq!(up.process.wait().unwrap().code(), Some(0));
    eventually("nothing is left", || up.processes().is_empty());
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_shell_has_a_terminal_of_its_own_and_a_kill_leaves_nothing() {
    let root = copy_of("tests/toys");
    let up = Up::start(root.path(), "--target target.toml --nemesis pause");
    // Only a process with a controlling terminal can open /dev/tty.
    let words = [env!("CARGO_BIN_EXE_shardquake"), "cluster", "shell", "a", "sh", "-c", "uname -n >/dev/tty; exit 5"];
    let in_terminal = "import os, pty, sys\npid, master = pty.fork()\nif not pid: os.execv(sys.argv[1], sys.argv[1:])\n\
        screen = os.fdopen(master)\nprint(screen.readline().strip(), os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))";
    let mut python = Command::new("python3");
    python.args(["-c", in_terminal]).args(words).env("TMPDIR", root.path().join("tmp"));
    assert_eq!(exits(0, python.output().unwrap()).0, "a 5\n");
    up.assert_a_kill_leaves_nothing("a");
}
