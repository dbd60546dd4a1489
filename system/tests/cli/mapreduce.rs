use crate::*;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

const FILES: [(&str, &str); 4] = [
    ("in/a", "\u{feff}the cat\r\nthe naïve dog\r\nthe end"),
    ("in/b", "dog über\nüber dog\n\ncat\nщука\n"),
    ("in/empty", ""),
    ("in/c", "the\n"),
];
const MAP: &str = "tr ' ' '\\n' | grep . | sed 's/$/\\t1/'; true";
const REDUCE: &str = "cut -f1 | uniq -c | awk '{print $2 \"\\t\" $1}'";

fn with_input() -> Shell {
    let shell = Shell::new();
    fs::create_dir(shell.path("in")).unwrap();
    FILES.iter().for_each(|(name, text)| fs::write(shell.path(name), text).unwrap());
    shell
}

/// Each word's lines from a sequential run: its count, and its files.
fn expected() -> (BTreeSet<String>, BTreeSet<String>) {
    let mut words = BTreeMap::<&str, Vec<&str>>::new();
    for (name, text) in FILES {
        text.trim_start_matches('\u{feff}')
            .split_whitespace()
            .for_each(|word| words.entry(word).or_default().push(name));
    }
    let files = |names: &[&str]| Vec::from_iter(BTreeSet::from_iter(names.iter().copied())).join("\t");
    words.iter().map(|(word, names)| (format!("{word}\t{}", names.len()), format!("{word}\t{}", files(names)))).unzip()
}

fn output(shell: &Shell, folder: &str) -> BTreeSet<String> {
    let parts = fs::read_dir(shell.path(folder)).unwrap().map(|part| fs::read_to_string(part.unwrap().path()).unwrap());
    parts.collect::<String>().lines().map(String::from).collect()
}

/// Word count by commands that first note their attempt and run `prelude`.
fn job(shell: &Shell, line: &str, prelude: &str) -> Command {
    let mut command = shell.command(&format!("mapreduce {line} in -o out --split-bytes 8 --reduces 3"));
    let script = |main| {
        format!(
            "echo $MAPREDUCE_TASK $MAPREDUCE_ATTEMPT >> attempts; wait_for() {{ for i in $(seq 600); do eval \"$1\" && return; sleep 0.05; done; exit 1; }}; {prelude}\n{main}"
        )
    };
    command.args(["--map", &script(MAP), "--reduce", &script(REDUCE)]);
    command
}

fn attempts(shell: &Shell) -> Vec<String> {
    fs::read_to_string(shell.path("attempts")).unwrap_or_default().lines().map(String::from).collect()
}

#[test]
fn both_built_in_jobs_match_a_sequential_run_and_nothing_is_overwritten() {
    let shell = with_input();
    shell.expect("mapreduce local in -o counts --split-bytes 8", 0, "7 map tasks and 4 reduce tasks");
    shell.expect("mapreduce local in -o index --job inverted-index", 0, "3 map tasks");
    shell.expect("mapreduce local in/a -o counts", 2, "counts is not empty");
    shell.expect("mapreduce local missing -o other", 2, "cannot use the input missing");
    assert_eq!((output(&shell, "counts"), output(&shell, "index")), expected());
    shell.expect("mapreduce local in/empty -o nothing", 0, "0 map tasks");
    assert!(output(&shell, "nothing").is_empty() && !shell.path("other").exists());
}

#[test]
fn without_faults_tasks_run_in_parallel_and_once_each() {
    let shell = with_input();
    // No task can finish until a second one of its kind has started.
    let prelude = "wait_for '[ $(grep -c ${MAPREDUCE_TASK%-*} attempts) -ge 2 ]'";
    assert!(job(&shell, "local --workers 2 --task-timeout 10m --max-failures 1", prelude).status().unwrap().success());
    assert_eq!(output(&shell, "out"), expected().0);
    assert!(attempts(&shell).len() == 10 && attempts(&shell).iter().all(|line| line.ends_with(" 1")));
}

#[test]
fn the_output_is_right_when_a_third_of_the_attempts_crash_and_a_third_stall() {
    let shell = with_input();
    let stall = "wait_for 'grep -q \"$MAPREDUCE_TASK $((MAPREDUCE_ATTEMPT + 1))\" attempts'";
    let prelude = format!(
        "case $(( (${{MAPREDUCE_TASK#*-}} + MAPREDUCE_ATTEMPT) % 3 )) in 0) echo half; kill -9 $PPID; exit;; 1) {stall};; esac"
    );
    assert!(job(&shell, "local --workers 8 --task-timeout 500ms", &prelude).status().unwrap().success());
    assert_eq!(output(&shell, "out"), expected().0);
    assert!(attempts(&shell).len() >= 16);
}

#[test]
fn a_task_that_keeps_failing_fails_the_job_with_its_error_output() {
    let shell = with_input();
    let ended = job(&shell, "local", "[ $MAPREDUCE_TASK != map-2 ] || { echo out of $((6 * 7)) >&2; exit 3; }")
        .output()
        .unwrap();
    let said = String::from_utf8(ended.stderr).unwrap();
    assert!(
        ended.status.code() == Some(2) && said.contains("map-2 failed 4 times") && said.contains("out of 42"),
        "{said}"
    );
}

#[test]
fn a_restarted_coordinator_carries_on_and_takes_a_late_completion_once() {
    let shell = with_input();
    let _store = shell.local("--groups 1 --replicas 1");
    let address = std::net::UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let coordinator = |log: &str| {
        let mut command = job(
            &shell,
            &format!("coordinator --listen {address} --task-timeout 300ms"),
            "[ $MAPREDUCE_TASK != map-3 ] || wait_for '[ -e go ]'",
        );
        Running(command.stderr(fs::File::create(shell.path(log)).unwrap()).spawn().unwrap())
    };
    let log = |name| fs::read_to_string(shell.path(name)).unwrap();
    let worker = |patience| {
        Running(
            shell
                .command(&format!("mapreduce worker --coordinator {address} --patience {patience}"))
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    };
    assert_eq!(worker("1s").0.wait().unwrap().code(), Some(2), "a worker does not wait for ever");

    let (mut first, mut only_worker) = (coordinator("first"), worker("60s"));
    eventually(|| attempts(&shell).contains(&"map-3 1".into()));
    first.0.kill().unwrap();
    first.0.wait().unwrap();
    let mut second = coordinator("second");
    eventually(|| log("second").contains("timed out task=map-3"));
    fs::write(shell.path("go"), "").unwrap();
    assert!(only_worker.0.wait().unwrap().success());
    assert_eq!(output(&shell, "out"), expected().0, "the output is final when the first process exits");
    assert!(second.0.wait().unwrap().success());
    assert_eq!((attempts(&shell).len(), log("second").matches("done task=map-3").count()), (10, 1));

    fs::remove_dir_all(shell.path("out")).unwrap();
    shell.expect("mapreduce local in -o out --job inverted-index", 0, "");
    assert_eq!(
        coordinator("third").0.wait().unwrap().code(),
        Some(2),
        "another job's output does not pass for this one's"
    );
}
