//! What programs see of a clock of their own. Deadlines that must not be waited for are an hour away, so a wait
//! that is late shows as a probe that never answers, and no test depends on speed.

#![cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]

mod probe;

use nemesis::{Clock, Drive};
use nix::libc::{self, CLOCK_MONOTONIC, CLOCK_REALTIME};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use probe::{BILLION, ON_ANY_CLOCK, ON_WALL_CLOCK, now};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

const HOUR: i64 = 3_600_000;
const WAYS: usize = ON_ANY_CLOCK.len() + ON_WALL_CLOCK.len();

fn probe(order: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env("CLOCK_PROBE", order);
    command
}

struct Program {
    child: Child,
    lines: Receiver<String>,
}

impl Program {
    fn start(command: &mut Command, drive: Option<&Drive>, clock: &Clock) -> Program {
        nemesis::die_with_us(command);
        nemesis::supervise(command, drive, Some(clock));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
        Program { child, lines }
    }

    fn probe(order: &str, clock: &Clock) -> Program {
        Program::start(&mut probe(order), None, clock)
    }

    /// Returns once the probe is blocked in each way of waiting.
    fn waiting(id: libc::clockid_t, milliseconds: i64, clock: &Clock) -> Program {
        let program = Program::probe(&format!("wait {id} {milliseconds}"), clock);
        assert_eq!(program.line().unwrap(), "waiting");
        program
    }

    /// `None` at the end of its output.
    #[track_caller]
    fn line(&self) -> Option<String> {
        let line = self.lines.recv_timeout(Duration::from_secs(60));
        assert_ne!(line, Err(RecvTimeoutError::Timeout));
        line.ok()
    }

    #[track_caller]
    fn rest(mut self) -> Vec<String> {
        drop(self.child.stdin.take());
        let lines = std::iter::from_fn(|| self.line()).collect();
        assert!(self.child.wait().unwrap().success(), "{lines:?}");
        lines
    }

    /// How many hours ahead of ours each time is that it prints.
    #[track_caller]
    fn leads(self) -> Vec<i64> {
        let lead =
            |told: &String| (told.parse::<i64>().unwrap() - now(CLOCK_REALTIME) / BILLION + 1800).div_euclid(3600);
        self.rest().iter().map(lead).collect()
    }
}

fn shifted(milliseconds: i64) -> Clock {
    let clock = Clock::new(0.0).unwrap();
    clock.shift(milliseconds).unwrap();
    clock
}

#[test]
fn every_way_of_reading_the_time_gives_the_nodes_own() {
    let clock = shifted(0);
    assert_eq!((Program::probe("read", &clock).leads(), clock.take_was_read()), (vec![0; 11], false));
    clock.shift(-5 * HOUR).unwrap();
    assert_eq!((Program::probe("read", &clock).leads(), clock.take_was_read()), (vec![-5; 11], true));
    assert_eq!(Program::probe("read", &shifted(2 * HOUR)).leads(), [2; 11]);
    clock.check_reach().unwrap();
}

#[test]
fn the_clock_passes_through_shells_and_empty_environments_beside_a_drive() {
    let folder = tempfile::tempdir().unwrap();
    let drive = Drive::new(folder.path(), None).unwrap();
    drive.set_error(Some(nemesis::DiskError::FailingWrites));
    let script = "/no/such/program; env -i sh -c 'date +%s'; (date +%s &); echo > file || exec date +%s";
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).current_dir(&folder).stderr(Stdio::null());
    assert_eq!(Program::start(&mut shell, Some(&drive), &shifted(3 * HOUR)).leads(), [3; 3]);
}

#[test]
fn deadlines_are_met_on_a_clock_that_is_ahead_behind_or_slow() {
    let slow = shifted(0);
    slow.set_rate(0.5).unwrap();
    for clock in [shifted(HOUR), shifted(-HOUR), slow] {
        assert_eq!(Program::waiting(CLOCK_REALTIME, 200, &clock).rest(), ["ok"; WAYS]);
        clock.check_reach().unwrap();
    }
}

#[test]
fn a_jump_past_a_deadline_ends_the_wait() {
    for before in [0, -HOUR] {
        let clock = shifted(before);
        let program = Program::waiting(CLOCK_REALTIME, HOUR, &clock);
        clock.shift(before + HOUR).unwrap();
        assert_eq!(program.rest(), ["ok"; WAYS]);
    }
}

#[test]
fn a_jump_back_lengthens_the_wait() {
    for before in [0, HOUR] {
        let clock = shifted(before);
        let program = Program::waiting(CLOCK_REALTIME, 800, &clock);
        clock.shift(before - 500).unwrap();
        assert_eq!(program.rest(), ["ok"; WAYS]);
    }
}

#[test]
fn waits_outlast_a_strobe_and_pauses() {
    let clock = shifted(0);
    let mut probe = probe(&format!("wait {CLOCK_REALTIME} {HOUR}"));
    let program = Program::start(probe.env("CLOCK_PAUSES", "1"), None, &clock);
    assert_eq!(program.line().unwrap(), "waiting");
    for turn in 0..60 {
        let signal = if turn % 5 < 2 { Signal::SIGSTOP } else { Signal::SIGCONT };
        kill(Pid::from_raw(program.child.id() as i32), signal).unwrap();
        clock.shift([HOUR / 2, 0, -HOUR][turn % 3]).unwrap();
        std::thread::sleep(Duration::from_millis(turn as u64 % 13));
    }
    clock.shift(HOUR).unwrap();
    assert_eq!(program.rest(), ["ok"; WAYS]);
    clock.check_reach().unwrap();
}

#[test]
fn a_process_that_is_killed_while_it_waits_is_reaped_by_its_parent() {
    let clock = shifted(-HOUR);
    let mut program = Program::waiting(CLOCK_REALTIME, HOUR, &clock);
    clock.shift(HOUR / -2).unwrap();
    program.child.kill().unwrap();
    assert_eq!(program.line(), None);
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&program.child.wait().unwrap()), Some(libc::SIGKILL));
    clock.check_reach().unwrap();
}

#[test]
fn a_wait_on_a_shifted_clock_still_ends_by_a_post_a_signal_or_an_error() {
    assert_eq!(Program::probe("wake", &shifted(HOUR)).rest(), [format!("0 {} {}", libc::EINTR, libc::EFAULT)]);
}

#[test]
fn a_timer_that_a_daemon_has_inherited_follows_the_clock() {
    // As in a run, the orphan stays our descendant, which Yama demands of a user who looks into it.
    nix::sys::prctl::set_child_subreaper(true).unwrap();
    let clock = shifted(0);
    let program = Program::probe("daemon", &clock);
    assert_eq!(program.line().unwrap(), "waiting");
    clock.shift(HOUR).unwrap();
    assert_eq!(program.rest(), ["1"]);
}

#[test]
fn the_monotonic_clock_drifts_within_its_bound_and_never_goes_back() {
    assert!(shifted(0).set_monotonic_rate(1.01).is_err());
    let clock = Clock::new(0.5).unwrap();
    let mut program = Program::probe("watch", &clock);
    // Its reading, between two of ours.
    let mut read = || {
        let before = now(CLOCK_MONOTONIC);
        writeln!(program.child.stdin.as_mut().unwrap()).unwrap();
        (before, program.line().unwrap().parse::<i64>().unwrap(), now(CLOCK_MONOTONIC))
    };
    for rate in [0.5, 1.5, 1.0] {
        for turn in 0..100 {
            clock.set_monotonic_rate([0.5, 1.5][turn % 2]).unwrap();
            clock.shift([HOUR, -HOUR][turn % 2]).unwrap();
            std::thread::sleep(Duration::from_micros(100));
        }
        clock.set_monotonic_rate(rate).unwrap();
        let first = read();
        std::thread::sleep(Duration::from_millis(200));
        let last = read();
        let elapsed = ((last.1 - first.1) as f64 / rate) as i64;
        assert!((last.0 - first.2..=last.2 - first.0).contains(&elapsed), "{rate}: {first:?} {last:?}");
    }
    assert!(program.rest().is_empty());
}

#[test]
fn monotonic_deadlines_follow_the_drift() {
    let clock = Clock::new(0.5).unwrap();
    for rate in [0.5, 1.5] {
        let program = Program::waiting(CLOCK_MONOTONIC, 500, &clock);
        clock.set_monotonic_rate(rate).unwrap();
        assert_eq!(program.rest(), ["ok"; ON_ANY_CLOCK.len()]);
    }
}

#[test]
fn a_clock_that_no_program_has_is_out_of_reach() {
    assert!(shifted(HOUR).check_reach().unwrap_err().to_string().contains("no program"));
}

fn compiled(folder: &Path, source: &str, flags: &str) -> Command {
    std::fs::write(folder.join("main.c"), source).unwrap();
    let mut compiler = Command::new("cc");
    assert!(
        compiler.args(["main.c", "-o", "main"]).args(flags.split(' ')).current_dir(folder).status().unwrap().success()
    );
    Command::new(folder.join("main"))
}

#[test]
#[ignore = "needs a C compiler with its sanitizers"]
fn static_and_sanitized_programs_have_the_clock() {
    let source = r#"
        #include <pthread.h>
        #include <stdio.h>
        #include <time.h>
        #include <unistd.h>
        static void *run_date(void *unused) { execlp("date", "date", "+%s", NULL); return unused; }
        int main(int count, char **arguments) {
            struct timespec now;
            clock_gettime(CLOCK_REALTIME, &now);
            printf("%ld\n%ld\n", now.tv_sec, time(NULL));
            fflush(stdout);
            pthread_t thread;
            if (count > 1 && !pthread_create(&thread, NULL, run_date, NULL)) pthread_join(thread, NULL);
            return clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &now, NULL);
        }"#;
    let (folder, clock) = (tempfile::tempdir().unwrap(), shifted(4 * HOUR));
    for flags in ["-static", "-fsanitize=address"] {
        assert_eq!(Program::start(&mut compiled(folder.path(), source, flags), None, &clock).leads(), [4; 2]);
    }
    let mut execs_in_a_thread = compiled(folder.path(), source, "-pthread");
    assert_eq!(Program::start(execs_in_a_thread.arg("exec"), None, &clock).leads(), [4; 3]);
    clock.check_reach().unwrap();
}

#[test]
#[ignore = "needs a C compiler, and a kernel that runs 32-bit programs"]
fn a_32_bit_program_runs_and_is_out_of_reach() {
    let source = r#"void _start(void) { __asm__("mov $1, %eax; xor %ebx, %ebx; int $0x80"); }"#;
    let (folder, clock) = (tempfile::tempdir().unwrap(), shifted(HOUR));
    let mut command = compiled(folder.path(), source, "-m32 -static -nostdlib");
    assert!(Program::start(&mut command, None, &clock).rest().is_empty());
    // The miss is recorded just after the program has been let go.
    while !clock.check_reach().unwrap_err().to_string().contains("32-bit") {
        std::thread::yield_now();
    }
}
