//! The kernel's interface for tracing one thread.

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc::{self, c_uint, user_regs_struct};
use nix::unistd::Pid;
use std::mem::offset_of;

const GET_SIGNAL_MASK: c_uint = 0x420a;
const SET_SIGNAL_MASK: c_uint = 0x420b;
/// The length of the `syscall` instruction.
const SYSCALL_BYTES: u64 = 2;

/// A system call at which a thread is stopped.
#[derive(Clone, Copy, Default)]
pub(super) struct Call {
    pub number: i64,
    pub args: [u64; 6],
    pub arch: u32,
    pub instruction_pointer: u64,
    /// A filter of the harness's wants to be asked about it.
    pub is_watched: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stop {
    /// A filter has stopped a call before it has done anything.
    Call,
    /// The entry to a call, or the exit from it, for a thread that was told to [`step`].
    Boundary,
    /// It has made a thread or a process.
    Clone {
        is_vfork: bool,
    },
    Exec,
    /// It is new, or was told to [`interrupt`].
    Interrupt,
    Signal(i32),
    /// It has ended, with this wait status.
    Gone(i32),
}

fn request(request: c_uint, thread: Pid, address: usize, data: usize) -> Result<()> {
    // SAFETY: each caller gives what its request takes.
    let outcome = Errno::result(unsafe { libc::ptrace(request as _, thread.as_raw(), address, data) });
    outcome.map(drop).with_context(|| format!("cannot trace thread {thread}"))
}

/// `T` must be made of integers, and be what the request fills in.
fn fetch<T>(what: c_uint, thread: Pid, address: usize) -> Result<T> {
    // SAFETY: all zeros is a valid value of it.
    let mut value: T = unsafe { std::mem::zeroed() };
    request(what, thread, address, (&raw mut value).expose_provenance()).map(|()| value)
}

pub(super) fn seize(thread: Pid) -> Result<()> {
    let options = libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_EXITKILL;
    request(libc::PTRACE_SEIZE as _, thread, 0, options as usize)
}

/// `signal` is 0 for none.
pub(super) fn resume(thread: Pid, signal: i32) -> Result<()> {
    request(libc::PTRACE_CONT as _, thread, 0, signal as usize)
}

pub(super) fn detach(thread: Pid) -> Result<()> {
    request(libc::PTRACE_DETACH as _, thread, 0, 0)
}

pub(super) fn step(thread: Pid) -> Result<()> {
    request(libc::PTRACE_SYSCALL as _, thread, 0, 0)
}

/// For a thread that is stopped at a call, this acts like a pending signal, so the call cannot block.
pub(super) fn interrupt(thread: Pid) -> Result<()> {
    request(libc::PTRACE_INTERRUPT as _, thread, 0, 0)
}

/// Waits for this thread, or for any. It fails with `EINTR` when a signal comes, and with `EAGAIN` under `WNOHANG`.
pub(super) fn wait(thread: Option<Pid>, flags: i32) -> nix::Result<(Pid, Stop)> {
    let mut status = 0;
    // SAFETY: the kernel only writes the status.
    let id =
        Errno::result(unsafe { libc::waitpid(thread.map_or(-1, Pid::as_raw), &raw mut status, libc::__WALL | flags) })?;
    let stop = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if id == 0 => return Err(Errno::EAGAIN),
        _ if !libc::WIFSTOPPED(status) => Stop::Gone(status),
        (libc::PTRACE_EVENT_SECCOMP, _) => Stop::Call,
        (libc::PTRACE_EVENT_CLONE | libc::PTRACE_EVENT_FORK, _) => Stop::Clone { is_vfork: false },
        (libc::PTRACE_EVENT_VFORK, _) => Stop::Clone { is_vfork: true },
        (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::Boundary,
        (0, signal) => Stop::Signal(signal),
        _ => Stop::Interrupt,
    };
    Ok((Pid::from_raw(id), stop))
}

/// The `ptrace_syscall_info` of a stop by a filter.
#[repr(C)]
struct CallInfo {
    _kind: u32,
    arch: u32,
    instruction_pointer: u64,
    _stack_pointer: u64,
    number: i64,
    args: [u64; 6],
    filter_data: u32,
}

pub(super) fn call(thread: Pid) -> Result<Call> {
    let CallInfo { arch, instruction_pointer, number, args, filter_data, .. } =
        fetch(libc::PTRACE_GET_SYSCALL_INFO as _, thread, size_of::<CallInfo>())?;
    Ok(Call { number, args, arch, instruction_pointer, is_watched: filter_data != 0 })
}

/// The new thread after a clone, or the caller's former id after an exec.
pub(super) fn other_thread(thread: Pid) -> Result<Pid> {
    Ok(Pid::from_raw(fetch::<u64>(libc::PTRACE_GETEVENTMSG as _, thread, 0)? as i32))
}

/// Whether the signal at which it is stopped comes from an instruction that it may not use.
pub(super) fn is_at_forbidden_instruction(thread: Pid) -> Result<bool> {
    let signal: libc::siginfo_t = fetch(libc::PTRACE_GETSIGINFO as _, thread, 0)?;
    Ok(signal.si_signo == libc::SIGSEGV && signal.si_code == libc::SI_KERNEL)
}

pub(super) fn registers(thread: Pid) -> Result<user_regs_struct> {
    fetch(libc::PTRACE_GETREGS as _, thread, 0)
}

pub(super) fn set_registers(thread: Pid, registers: &user_regs_struct) -> Result<()> {
    request(libc::PTRACE_SETREGS as _, thread, 0, std::ptr::from_ref(registers).expose_provenance())
}

/// Sets the number and the arguments of a call that has been stopped, or puts them back when it is over.
pub(super) fn set_call(thread: Pid, number: i64, args: [u64; 6]) -> Result<()> {
    let [rdi, rsi, rdx, r10, r8, r9] = args;
    set_registers(
        thread,
        &user_regs_struct { orig_rax: number as u64, rdi, rsi, rdx, r10, r8, r9, ..registers(thread)? },
    )
}

/// Has a call return this. If it has not been carried out, it never is.
pub(super) fn answer(thread: Pid, value: i64) -> Result<()> {
    request(libc::PTRACE_POKEUSER as _, thread, offset_of!(user_regs_struct, orig_rax), usize::MAX)?;
    request(libc::PTRACE_POKEUSER as _, thread, offset_of!(user_regs_struct, rax), value as usize)
}

/// Has a thread whose call is over make it again.
pub(super) fn rewind(thread: Pid, call: &Call) -> Result<()> {
    let (rax, rip) = (call.number as u64, call.instruction_pointer - SYSCALL_BYTES);
    set_registers(thread, &user_regs_struct { rax, rip, orig_rax: u64::MAX, ..registers(thread)? })
}

/// Gives the mask that it had.
pub(super) fn swap_signal_mask(thread: Pid, mask: u64) -> Result<u64> {
    let old = fetch(GET_SIGNAL_MASK, thread, size_of::<u64>())?;
    request(SET_SIGNAL_MASK, thread, size_of::<u64>(), (&raw const mask).expose_provenance()).map(|()| old)
}
