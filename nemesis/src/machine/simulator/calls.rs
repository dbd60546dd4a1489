//! Hands each stopped call to the part that knows it. What no part knows cannot be simulated.

use super::state::{Action, Cause, Failure, Outcome, Simulator, Wait};
use super::time::{MICROSECOND, MILLISECOND};
use super::{resources, table};
use crate::machine::clock::process::write_if_wanted;
use crate::machine::procfs;
use crate::machine::seccomp::NATIVE;
use crate::machine::simulated::REQUEST_CALL;
use nix::errno::Errno;
use nix::libc::*;
use nix::unistd::Pid;

/// Calls from here on came with Linux 5.1 or later, so programs can do without them.
const RECENT_CALLS: i64 = 424;
/// The old ones that libraries can do without.
const DISPENSABLE: [i64; 6] =
    [SYS_rseq, SYS_io_setup, SYS_perf_event_open, SYS_userfaultfd, SYS_bpf, SYS_name_to_handle_at];

#[expect(non_upper_case_globals, reason = "these are the kernel's names")]
impl Simulator {
    pub fn decide(&mut self, id: Pid) -> Outcome {
        let thread = self.thread(id);
        let (call, is_harness) = (thread.call, thread.is_harness);
        let (args, is_first_look) = (call.args, !std::mem::replace(&mut thread.progress.has_begun, true));
        if call.arch != NATIVE {
            return Err(Failure::Unpinned("as a 32-bit program"));
        }
        let is_sync = matches!(call.number, SYS_fsync | SYS_fdatasync | SYS_sync | SYS_syncfs);
        if is_sync && is_first_look && !is_harness {
            self.hold_up(id, 100 * MICROSECOND, 4);
            return Ok(Action::Later);
        }
        if call.is_watched
            && let Some(wait) = self.ask_harness(id)
        {
            return Ok(Action::Wait(wait));
        }
        match call.number {
            SYS_read | SYS_readv | SYS_preadv2 | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg => self.receive(id, call),
            SYS_write | SYS_writev | SYS_sendto | SYS_sendmsg | SYS_sendmmsg | SYS_sendfile => self.send(id, call),
            SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 => self.send(id, call),
            SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => self.epoll(id, call),
            SYS_poll | SYS_ppoll => self.poll(id, call),
            SYS_select | SYS_pselect6 => self.select(id, call),
            SYS_futex => self.futex(id, args),
            SYS_nanosleep => self.sleep(id, CLOCK_MONOTONIC, 0, args[0]),
            SYS_clock_nanosleep => self.sleep(id, args[0] as i32, args[1] as i32, args[2]),
            SYS_sched_yield => Ok(self.give_way(id)),
            SYS_clock_gettime | SYS_gettimeofday | SYS_time => self.tell_time(id, call),
            SYS_timerfd_create | SYS_timer_create => self.create_timer(id, call),
            SYS_timerfd_settime | SYS_timerfd_gettime | SYS_timer_settime | SYS_timer_gettime | SYS_timer_delete
            | SYS_timer_getoverrun | SYS_alarm | SYS_setitimer | SYS_getitimer => self.use_timer(id, call),
            SYS_socket | SYS_bind | SYS_listen | SYS_connect | SYS_accept | SYS_accept4 | SYS_getsockname
            | SYS_getpeername | SYS_setsockopt | SYS_getsockopt => self.use_socket(id, call),
            SYS_kill | SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo | SYS_pidfd_send_signal => {
                self.kill(id, call)
            }
            SYS_pause | SYS_rt_sigsuspend | SYS_rt_sigtimedwait => self.await_signal(id, call),
            SYS_signalfd | SYS_signalfd4 => {
                self.process(id).has_signal_descriptors = true;
                Ok(Action::Pass)
            }
            SYS_open => self.open(id, call, 0),
            SYS_openat => self.open(id, call, 1),
            SYS_stat | SYS_lstat | SYS_fstat | SYS_newfstatat | SYS_statx => self.stat(id, call),
            SYS_getrandom => self.fill_randomly(id, &[(args[0], args[1] as usize)]),
            SYS_getrusage | SYS_times | SYS_sysinfo | SYS_getcpu | SYS_sched_getaffinity => {
                resources::tell(id, call, self.process(id).processor_time, self.now)
            }
            SYS_sched_setaffinity => Ok(Action::Answer(0)),
            // The files are in memory.
            _ if is_sync => Ok(Action::Answer(0)),
            SYS_wait4 => self.await_child(id, args[3]),
            SYS_waitid => self.await_child(id, args[4]),
            SYS_flock | SYS_semop => self.retry_until_done(id),
            SYS_semtimedop if args[3] == 0 => self.retry_until_done(id),
            SYS_fcntl if matches!(args[1] as i32, F_SETLKW | F_OFD_SETLKW) => self.retry_until_done(id),
            SYS_ioctl if is_harness => self.serve_listener(id, args),
            SYS_prctl => self.control_process(id, args),
            SYS_set_tid_address => {
                self.thread(id).exit_futex = args[0];
                Ok(Action::Pass)
            }
            SYS_clone if args[0] & (CLONE_UNTRACED | CLONE_NEWPID) as u64 != 0 => {
                Err(Failure::Unpinned("for a process that cannot be followed"))
            }
            SYS_clone | SYS_fork | SYS_vfork | SYS_execve | SYS_execveat | SYS_exit | SYS_exit_group | SYS_fcntl
            | SYS_ioctl => Ok(Action::Pass),
            SYS_seccomp if args[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER == 0 => Ok(Action::Pass),
            SYS_personality if args[0] as u32 == u32::MAX => Ok(Action::Pass),
            // Libraries take this to mean that these descriptors need plain reads and writes.
            SYS_splice | SYS_tee => Err(Errno::EINVAL.into()),
            SYS_clock_settime | SYS_settimeofday => Err(Errno::EPERM.into()),
            REQUEST_CALL if is_harness => self.serve_request(id, args),
            number if table::changes_files(number) || table::is_harmless(number) => Ok(Action::Pass),
            number if number >= RECENT_CALLS || DISPENSABLE.contains(&number) => Err(Errno::ENOSYS.into()),
            _ => Err(Failure::Unpinned("")),
        }
    }

    fn await_child(&mut self, id: Pid, usage: u64) -> Outcome {
        match self.attempt(id, None)? {
            None => Ok(Action::Wait(Wait { cause: Cause::Exit, ..Wait::default() })),
            Some(0..) => {
                // The kernel has counted real time, and has checked the address.
                let _ = write_if_wanted(id, usage, &[0i64; size_of::<rusage>() / 8]);
                Ok(Action::Done)
            }
            Some(_) => Ok(Action::Done),
        }
    }

    /// For calls that wait for something of which we are not told, such as a lock on a file.
    pub fn retry_until_done(&mut self, id: Pid) -> Outcome {
        Ok(match self.attempt(id, None)? {
            Some(_) => Action::Done,
            None => Action::Wait(Wait { until: Some(self.after(id, MILLISECOND)), ..Wait::default() }),
        })
    }

    fn control_process(&mut self, id: Pid, args: [u64; 6]) -> Outcome {
        match args[0] as i32 {
            // The kernel would send the signal while the parent is still ending.
            PR_SET_PDEATHSIG => {
                let status = procfs::read(id, "status").unwrap_or_default();
                let parent = procfs::field(&status, "PPid:").and_then(|parent| parent.parse().ok());
                self.process(id).dies_with = parent.map(|parent| (Pid::from_raw(parent), args[1] as i32));
                Ok(Action::Answer(0))
            }
            // We could no longer read its memory.
            PR_SET_DUMPABLE => Ok(Action::Answer(0)),
            PR_SET_TSC => Err(Failure::Unpinned("to read the real time stamp counter")),
            _ => Ok(Action::Pass),
        }
    }
}
