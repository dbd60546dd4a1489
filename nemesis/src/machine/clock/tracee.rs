//! Makes a thread of a node run system calls of our choosing, which a seccomp listener alone cannot do.
//!
//! A thread is traced only for as long as one task takes. At all other times its signals cost nothing, and debuggers
//! and LeakSanitizer can attach to it. Each task has a thread of its own here, since only the thread that
//! attached may give orders, and since the kernel cleans up after a tracee that was killed when that thread ends.

use super::process::{self, Plain};
use super::timekeeper::{Timekeeper, lock};
use super::vdso::SYSCALL;
use crate::machine::seccomp::{Condition, Question};
use nix::errno::Errno;
use nix::libc::{self, c_int, c_long, c_uint, seccomp_data, user_regs_struct};
use nix::unistd::Pid;
use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};

/// Our own calls carry this in the upper half of their sixth argument, which the kernel ignores in every call that
/// the clock stops. That is how the filter lets them pass.
const MARK: u32 = 0x7c10_c4ed;
pub(super) const UNMARKED: Condition = Condition::UpperHalfIsNot(5, MARK);

pub(super) fn is_marked(call: &seccomp_data) -> bool {
    call.args[5] >> 32 == u64::from(MARK)
}

pub(super) fn marked(mut arguments: [u64; 6]) -> [u64; 6] {
    arguments[5] = u64::from(MARK) << 32 | arguments[5] & u64::from(u32::MAX);
    arguments
}

/// How a call goes on after a signal. These are the kernel's own error numbers, which no program ever sees.
#[derive(Clone, Copy)]
pub(super) enum Restart {
    /// `ERESTARTSYS`: it starts again, unless a handler without `SA_RESTART` has run.
    IfAsked = -512,
    /// `ERESTARTNOINTR`.
    Always = -513,
    /// `ERESTARTNOHAND`: it starts again, unless any handler has run.
    IfUnhandled = -514,
}

/// With `ERESTART_RESTARTBLOCK`, by which the kernel goes on from its own copy of a deadline.
fn is_restart(result: i64) -> bool {
    matches!(result, -514..=-512 | -516)
}

/// The calls that can fail with `EINTR` merely because their thread was stopped, as signal(7) explains. A program
/// with no signal handlers does not expect that, so we have them start again.
const ENDED_BY_A_STOP: &[c_long] = &[
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_io_getevents,
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_recvmmsg,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
];

/// The threads that we are tracing now.
static TRACED: Mutex<BTreeSet<Pid>> = Mutex::new(BTreeSet::new());

/// Runs a task on a thread of its own. If it fails, the node has missed its clock in what it was `doing`.
pub(super) fn in_background(
    time: &Arc<Timekeeper>,
    thread: Pid,
    doing: &'static str,
    task: impl FnOnce() -> io::Result<()> + Send + 'static,
) {
    let shared = time.clone();
    let run = move || task().unwrap_or_else(|error| shared.note_miss(thread, doing, &error));
    if let Err(error) = std::thread::Builder::new().name("clock".into()).spawn(run) {
        time.note_miss(thread, doing, &error);
    }
}

fn ptrace(request: c_uint, thread: Pid, address: usize, data: usize) -> nix::Result<()> {
    // SAFETY: each caller passes what its request takes, and any pointer is to a local of the right size.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, thread.as_raw(), address, data) }).map(drop)
}

const PTRACE_GETSIGMASK: c_uint = 0x420a;
const PTRACE_SETSIGMASK: c_uint = 0x420b;

enum Stop {
    /// At the entry to a call, or at the exit from it.
    Call,
    Exec,
    /// For a signal, for a pause, or because we asked.
    Interrupted,
}

/// A stopped thread. When this is dropped it goes on with `registers`.
pub(super) struct Tracee {
    /// Its id when it was seized. A thread that execs takes over that of its process.
    seized_as: Pid,
    pub thread: Pid,
    pub registers: user_regs_struct,
    /// The signal that it was about to get when it last stopped, or 0.
    signal: c_int,
    /// Whether it has a signal to handle or has been paused, so that it should be let go.
    is_interrupted: bool,
}

impl Tracee {
    /// Stops a thread wherever it is. The call that it has asked about, if any, is made again afterwards, unless it is
    /// given a result. On an error that call proceeds untouched. `None` if another task has the thread.
    pub fn seize(thread: Pid, question: Option<Question>) -> io::Result<Option<Tracee>> {
        let mut traced = lock(&TRACED);
        let is_new = !traced.contains(&thread);
        if is_new {
            let options = libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXEC;
            let seized = ptrace(libc::PTRACE_SEIZE as _, thread, 0, options as usize);
            // A thread that is exiting refuses with the same error as one that has another tracer.
            let is_gone = || process::vdso(thread).is_err_and(|error| process::has_ended(&error));
            seized.map_err(|errno| if is_gone() { Errno::ESRCH } else { errno })?;
            ptrace(libc::PTRACE_INTERRUPT as _, thread, 0, 0)?;
            traced.insert(thread);
        }
        // An interrupt is on its way, ours or the other task's, so the kernel will act on this number and not return it.
        question.into_iter().for_each(|question| question.answer(Ok(Restart::Always as i64)));
        drop(traced);
        if !is_new {
            return Ok(None);
        }
        // SAFETY: all zeros is a valid value.
        let registers = unsafe { std::mem::zeroed() };
        let mut tracee = Tracee { seized_as: thread, thread, registers, signal: 0, is_interrupted: false };
        tracee.wait()?;
        tracee.registers = tracee.current_registers()?;
        let user_regs_struct { orig_rax, rax, .. } = tracee.registers;
        if ENDED_BY_A_STOP.contains(&(orig_rax as c_long)) && rax as i64 == -i64::from(libc::EINTR) {
            tracee.finish(Restart::IfUnhandled as i64);
        }
        Ok(Some(tracee))
    }

    fn wait(&mut self) -> io::Result<Stop> {
        // SAFETY: all zeros is a valid value.
        let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
        let mut wait = |options| loop {
            let options = options | libc::WSTOPPED | libc::__WALL | libc::__WNOTHREAD;
            // SAFETY: it fills in just this structure, and with it the fields that are read.
            match Errno::result(unsafe { libc::waitid(libc::P_ALL, 0, &raw mut info, options) }) {
                Err(Errno::EINTR) => {}
                // SAFETY: as above.
                outcome => return outcome.map(|_| unsafe { (info.si_code, info.si_pid(), info.si_status()) }),
            }
        };
        // An exit is only looked at, since its status belongs to the process's parent.
        let (code, thread, status) = wait(libc::WEXITED | libc::WNOWAIT)?;
        if code != libc::CLD_TRAPPED {
            return Err(Errno::ESRCH.into());
        }
        wait(libc::WNOHANG)?;
        self.thread = Pid::from_raw(thread);
        let (event, signal) = (status >> 8, status & 0xff);
        if event == libc::PTRACE_EVENT_EXEC {
            return Ok(Stop::Exec);
        } else if signal == libc::SIGTRAP | 0x80 {
            return Ok(Stop::Call);
        }
        self.signal = if event == 0 { signal } else { 0 };
        self.is_interrupted |= event == 0 || signal != libc::SIGTRAP;
        Ok(Stop::Interrupted)
    }

    fn current_registers(&self) -> nix::Result<user_regs_struct> {
        let mut registers = self.registers;
        ptrace(libc::PTRACE_GETREGS as _, self.thread, 0, (&raw mut registers).expose_provenance())?;
        Ok(registers)
    }

    fn set_registers(&self, registers: &user_regs_struct) -> nix::Result<()> {
        ptrace(libc::PTRACE_SETREGS as _, self.thread, 0, std::ptr::from_ref(registers).expose_provenance())
    }

    /// Whether it was stopped in the middle of this call.
    pub fn is_in(&self, call: &seccomp_data) -> bool {
        let user_regs_struct { rdi, rsi, rdx, r10, r8, r9, rip, rax, orig_rax, .. } = self.registers;
        [call.nr.into(), libc::SYS_restart_syscall].contains(&(orig_rax as c_long))
            && is_restart(rax as i64)
            && (rip, [rdi, rsi, rdx, r10, r8, r9]) == (call.instruction_pointer, call.args)
    }

    /// Runs one call from the instruction at `address`. `None` if it was interrupted before it was done.
    fn run(&mut self, address: u64, call: c_long, arguments: [u64; 6]) -> io::Result<Option<i64>> {
        let [rdi, rsi, rdx, r10, r8, r9] = arguments;
        // Without a call in `orig_rax`, the kernel does not try to restart the one that it was stopped in.
        let (rip, rax, orig_rax) = (address, call as u64, u64::MAX);
        self.set_registers(&user_regs_struct { rdi, rsi, rdx, r10, r8, r9, rip, rax, orig_rax, ..self.registers })?;
        let mut has_entered = false;
        let mut has_execed = false;
        loop {
            ptrace(libc::PTRACE_SYSCALL as _, self.thread, 0, std::mem::take(&mut self.signal) as usize)?;
            match self.wait()? {
                Stop::Call if has_entered => break,
                Stop::Call => has_entered = true,
                Stop::Exec => has_execed = true,
                Stop::Interrupted => return Ok(None),
            }
        }
        let registers = self.current_registers()?;
        if has_execed {
            self.registers = registers;
        }
        Ok(Some(registers.rax as i64).filter(|&result| !is_restart(result)))
    }

    /// Runs the call that it [is in](Tracee::is_in), with these arguments. `None` if a signal or a pause came first.
    pub fn rerun(&mut self, call: &seccomp_data, arguments: [u64; 6]) -> io::Result<Option<i64>> {
        if self.is_interrupted {
            return Ok(None);
        }
        self.run(call.instruction_pointer - SYSCALL.len() as u64, call.nr.into(), marked(arguments))
    }

    /// Has the call that it is in return this.
    pub fn finish(&mut self, result: i64) {
        self.registers.rax = result as u64;
    }

    /// Has it make the call again from the start, so that we are asked again.
    pub fn restart(&mut self, call: &seccomp_data, restart: Restart) {
        self.registers.orig_rax = call.nr as u64;
        self.finish(restart as i64);
    }

    /// Runs a call that does not block, from the instruction at `address`. Signals wait until the thread is let go.
    pub fn inject(&mut self, address: u64, call: c_long, arguments: [u64; 6]) -> io::Result<u64> {
        let (mut own, all) = (0u64, u64::MAX);
        ptrace(PTRACE_GETSIGMASK, self.thread, 8, (&raw mut own).expose_provenance())?;
        ptrace(PTRACE_SETSIGMASK, self.thread, 8, (&raw const all).expose_provenance())?;
        // Only SIGSTOP can still interrupt. It is passed on, and the kernel stops the thread again when we detach.
        let result = loop {
            if let Some(result) = self.run(address, call, arguments)? {
                break result;
            }
        };
        ptrace(PTRACE_SETSIGMASK, self.thread, 8, (&raw const own).expose_provenance())?;
        if result < 0 { Err(io::Error::from_raw_os_error(-result as i32)) } else { Ok(result as u64) }
    }

    /// Puts a value where a signal handler's frame would go, below the 128 bytes that a function may use under its
    /// stack pointer. No handler runs while the thread is ours. Gives the value's address.
    pub fn push<T: Plain>(&self, value: &T) -> io::Result<u64> {
        let address = self.registers.rsp.wrapping_sub(128 + size_of::<T>() as u64) & !7;
        process::write(self.thread, address, value)?;
        Ok(address)
    }
}

impl Drop for Tracee {
    /// Detaching sends the thread through the kernel's signal handling, which is where a [`Restart`] takes effect.
    fn drop(&mut self) {
        let mut traced = lock(&TRACED);
        // These fail only if it has been killed.
        let _ = self.set_registers(&self.registers);
        let _ = ptrace(libc::PTRACE_DETACH as _, self.thread, 0, self.signal as usize);
        traced.remove(&self.seized_as);
    }
}
