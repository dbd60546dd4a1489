//! The seccomp filter: which calls the kernel stops and asks us about.

use crate::machine::requirement::{Requirement, Unmet};
use crate::machine::simulated::{Request, is_simulated};
use nix::errno::Errno;
use nix::libc::{self, c_long, sock_filter};
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// As `seccomp_data` names the machine's own kind of program.
pub(crate) const NATIVE: u32 = if cfg!(target_arch = "aarch64") { 0xc000_00b7 } else { 0xc000_003e };

/// As a rule's call, it stands for every call of a program for another kind of machine.
pub(crate) const FOREIGN: c_long = -1;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;

/// A test of one of a call's arguments, which are counted from 0. Only the low 32 bits count, unless it says otherwise.
#[derive(Clone, Copy)]
pub(crate) enum Condition {
    /// It has at least one of these bits.
    Has(usize, i32),
    /// It has none of these bits.
    Lacks(usize, i32),
    Is(usize, i32),
    /// Of the bits in the first number, it has just those in the second.
    Masked(usize, i32, i32),
    /// Any of its 64 bits is set.
    NotNull(usize),
    UpperHalfIsNot(usize, u32),
}

/// A call that is stopped if all the conditions hold.
pub(crate) struct Rule {
    pub call: c_long,
    pub conditions: Vec<Condition>,
}

impl Rule {
    pub fn new(call: c_long, conditions: &[Condition]) -> Rule {
        Rule { call, conditions: conditions.into() }
    }
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: usize) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32)
}

/// Skips the first number of instructions if the test holds, and the second if not.
fn jump(test: u32, value: u32, [jt, jf]: [u8; 2]) -> sock_filter {
    sock_filter { jt, jf, ..instruction(libc::BPF_JMP | test | libc::BPF_K, value) }
}

impl Condition {
    /// Goes on to the instruction after these if it holds, and otherwise skips `rest` more.
    fn instructions(self, rest: u8) -> Vec<sock_filter> {
        let low = |argument| load(offset_of!(libc::seccomp_data, args) + 8 * argument);
        let upper = |argument| load(offset_of!(libc::seccomp_data, args) + 8 * argument + 4);
        let equals = |value: i32, skips| jump(libc::BPF_JEQ, value as u32, skips);
        match self {
            Condition::Is(argument, value) => vec![low(argument), equals(value, [0, rest])],
            Condition::Masked(argument, mask, value) => {
                let mask = instruction(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, mask as u32);
                vec![low(argument), mask, equals(value, [0, rest])]
            }
            Condition::NotNull(argument) => {
                vec![low(argument), equals(0, [0, 2]), upper(argument), equals(0, [rest, 0])]
            }
            Condition::UpperHalfIsNot(argument, value) => vec![upper(argument), equals(value as i32, [rest, 0])],
            Condition::Has(argument, bits) => vec![low(argument), jump(libc::BPF_JSET, bits as u32, [0, rest])],
            Condition::Lacks(argument, bits) => vec![low(argument), jump(libc::BPF_JSET, bits as u32, [rest, 0])],
        }
    }
}

/// The arguments of a call that no rule names are never looked at, so the kernel can let it pass from a cache.
pub(super) fn program(rules: &[Rule]) -> Vec<sock_filter> {
    // The simulator tells these stops from its own by the number that comes with them.
    program_with(if is_simulated() { libc::SECCOMP_RET_TRACE | 1 } else { libc::SECCOMP_RET_USER_NOTIF }, ALLOW, rules)
}

/// A call that one of the rules names gets the `action`, and any other gets `otherwise`.
pub(crate) fn program_with(action: u32, otherwise: u32, rules: &[Rule]) -> Vec<sock_filter> {
    let [action, otherwise] = [action, otherwise].map(|end| instruction(libc::BPF_RET | libc::BPF_K, end));
    let mut program = vec![load(offset_of!(libc::seccomp_data, arch)), jump(libc::BPF_JEQ, NATIVE, [1, 0])];
    program.push(if rules.iter().any(|rule| rule.call == FOREIGN) { action } else { otherwise });
    for rule in rules.iter().filter(|rule| rule.call != FOREIGN) {
        let mut body = vec![action];
        for condition in rule.conditions.iter().rev() {
            body.splice(..0, condition.instructions(body.len() as u8));
        }
        program.push(load(offset_of!(libc::seccomp_data, nr)));
        program.push(jump(libc::BPF_JEQ, rule.call as u32, [0, body.len() as u8]));
        program.extend(body);
    }
    program.push(otherwise);
    program
}

/// A filter under which some calls succeed and do nothing. It needs no supervisor, and goes together with one that does.
pub(crate) struct Skipped(Vec<sock_filter>);

impl Skipped {
    pub fn new(calls: &[c_long]) -> Skipped {
        let rules: Vec<Rule> = calls.iter().map(|&call| Rule::new(call, &[])).collect();
        // The error number is 0.
        Skipped(program_with(libc::SECCOMP_RET_ERRNO, ALLOW, &rules))
    }

    /// Puts the calling process under it. It allocates nothing.
    pub fn install(&self) -> io::Result<()> {
        install_plain(&self.0)
    }
}

/// Puts the calling process under a filter that has no listener. It allocates nothing.
pub(crate) fn install_plain(program: &[sock_filter]) -> io::Result<()> {
    nix::sys::prctl::set_no_new_privs()?;
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads the program, which outlives the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) })?;
    Ok(())
}

/// Whether this kernel and this processor have user notification at all.
pub(crate) fn check_support() -> Result<(), Unmet> {
    if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        return Err(Requirement::Seccomp.unmet(Errno::EOPNOTSUPP));
    }
    let action = libc::SECCOMP_RET_USER_NOTIF;
    // SAFETY: the kernel only reads the number.
    let answer = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &action) };
    Errno::result(answer).map(drop).map_err(|errno| Requirement::Seccomp.unmet(errno))
}

/// Has a child install a filter, since a sandbox can refuse what the kernel has.
pub(crate) fn check_use() -> Result<(), Unmet> {
    check_support()?;
    let (program, mut child) = (program(&[]), Command::new("true"));
    // SAFETY: both make only system calls.
    unsafe { child.pre_exec(move || install(&program).map(|_| libc::_exit(0))) };
    child.status().map(drop).map_err(|error| Requirement::Seccomp.unmet(error))
}

/// Puts the calling process under the filter, and gives the listener. It allocates nothing, since it runs between fork
/// and exec.
pub(super) fn install(program: &[sock_filter]) -> io::Result<OwnedFd> {
    if is_simulated() {
        let (listener, questions) = io::pipe()?;
        install_plain(program)?;
        return Request::Listen { pipe: questions.as_raw_fd() }.send().map(|_| listener.into());
    }
    nix::sys::prctl::set_no_new_privs()?;
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    let install = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: the kernel only reads the program, which outlives the call.
        Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
    };
    // Without this flag, which came with Linux 5.19, Go's signals restart a sync that we are holding.
    let listener = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
    // SAFETY: it is a new descriptor that nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as RawFd) })
}
