//! `doctor`, and the advice of a run, on a machine that really lacks something.

#![cfg(target_os = "linux")]

use crate::*;
use nix::libc::{self, c_long, sock_filter};
use std::os::unix::process::CommandExt;

const RUN: &str = "--target target.toml --rate 50 --concurrency 2 --time-limit 2";

/// Has the kernel refuse one system call, as a container's profile does.
fn without(call: c_long, mut command: Command) -> Output {
    let instruction = |code: u32, k: u32, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call as u32, 1),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let install = move || {
        nix::sys::prctl::set_no_new_privs()?;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: the kernel only reads the program.
        let answer = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) };
        Ok(nix::errno::Errno::result(answer).map(drop)?)
    };
    // SAFETY: it makes only system calls.
    unsafe { command.pre_exec(install) }.output().unwrap()
}

/// The requirements that were tried and failed, and the first one's remedy.
fn diagnosis(output: Output) -> (Vec<String>, String) {
    let rows: Vec<Value> = serde_json::from_str(&exits(1, output).0).unwrap();
    let missing: Vec<&Value> = rows.iter().filter(|row| row["unmet"]["requirement"] == row["requirement"]).collect();
    let names = missing.iter().map(|row| row["requirement"].as_str().unwrap().into()).collect();
    (names, missing[0]["unmet"]["remedy"].as_str().unwrap().into())
}

#[test]
#[ignore = "needs python3, user namespaces and ptrace"]
fn each_forbidden_call_is_found_and_a_run_gives_the_same_advice() {
    let root = copy_of("tests/toys");
    let (printed, _) = exits(0, shardquake(root.path(), "doctor").output().unwrap());
    assert!(printed.lines().all(|line| line.starts_with("ok ")), "{printed}");
    std::fs::write(
        root.path().join("plan.json"),
        r#"{"steps": [{"at": 0, "lasts": 1, "fault": "clock", "variant": "jump"}]}"#,
    )
    .unwrap();
    for (call, missing, flags, code) in [
        (libc::SYS_unshare, &["user-namespaces"][..], "", 254),
        (libc::SYS_mount, &["hosts", "containers", "own-proc"], "", 254),
        (libc::SYS_seccomp, &["containers", "seccomp"], "--nemesis power", 254),
        (libc::SYS_ptrace, &["ptrace"], "--plan plan.json", 2),
    ] {
        let (found, remedy) = diagnosis(without(call, shardquake(root.path(), "doctor --json")));
        assert!(found == missing && remedy.contains("seccomp=unconfined"), "{found:?}: {remedy}");
        let (stdout, stderr) = exits(code, without(call, shardquake(root.path(), &format!("{RUN} {flags}"))));
        assert!(stdout.contains(&remedy) || stderr.contains(&remedy), "{stdout}{stderr}");
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_limit_of_no_namespaces_is_named() {
    let root = copy_of("tests/toys");
    let limited = |line: &str| {
        // The limit is that of the new namespace alone.
        let script = format!("echo 0 >/proc/sys/user/max_user_namespaces && exec \"$0\" {line}");
        let words = ["--user", "--map-root-user", "sh", "-c", &script, env!("CARGO_BIN_EXE_shardquake")];
        Command::new("unshare").args(words).current_dir(root.path()).output().unwrap()
    };
    let remedy = "run `sudo sysctl user.max_user_namespaces=10000`";
    let (printed, _) = exits(1, limited("doctor"));
    for words in ["MISSING  user namespaces", "rules out: presets", remedy, "untried  a /proc", "ok       ptrace"] {
        assert!(printed.contains(words), "{printed}");
    }
    assert!(exits(254, limited(RUN)).1.contains(remedy));
}
