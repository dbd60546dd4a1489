//! Gives the clock to each new program, before its first instruction. A forked process inherits it.

use super::page::{BYTES, CODE_BYTES, Page};
use super::tracee::{self, Restart, Tracee, UNMARKED};
use super::vdso::Vdso;
use crate::machine::seccomp::{Question, Rule};
use nix::errno::Errno;
use nix::libc::{self, seccomp_data};
use std::io;

/// The code segment of a 64-bit program.
const CODE_SEGMENT: u64 = 0x33;

pub(super) fn rules() -> [Rule; 2] {
    [libc::SYS_execve, libc::SYS_execveat].map(|call| Rule::new(call, &[UNMARKED]))
}

/// Carries out the exec that the thread is in, and says whether a new program has started.
pub(super) fn follow(tracee: &mut Tracee, call: &seccomp_data, vdso: &Vdso) -> io::Result<bool> {
    match tracee.rerun(call, call.args)? {
        Some(0) => return install(tracee, vdso).map(|()| true),
        Some(error) => tracee.finish(error),
        None => tracee.restart(call, Restart::Always),
    }
    Ok(false)
}

fn install(tracee: &mut Tracee, vdso: &Vdso) -> io::Result<()> {
    if tracee.registers.cs != CODE_SEGMENT {
        return Err(io::Error::other("it is a 32-bit program"));
    }
    let syscall = vdso.syscall_in(tracee.thread)?;
    let file = tracee.inject(syscall, libc::SYS_time, tracee::marked([0; 6]))?;
    let [data, code] = [libc::PROT_WRITE, libc::PROT_EXEC].map(|access| (libc::PROT_READ | access) as u64);
    let page = tracee.inject(syscall, libc::SYS_mmap, [0, BYTES as u64, data, libc::MAP_SHARED as u64, file, 0]);
    tracee.inject(syscall, libc::SYS_close, [file, 0, 0, 0, 0, 0])?;
    let page = page?;
    tracee.inject(syscall, libc::SYS_mprotect, [page, CODE_BYTES as u64, code, 0, 0, 0])?;
    vdso.patch(tracee.thread, page)
}

/// A descriptor can be put into a process only in answer to a stopped call, so `install` asks with a marked `time`.
pub(super) fn asks_for_page(call: &seccomp_data) -> bool {
    libc::SYS_time == i64::from(call.nr) && tracee::is_marked(call)
}

pub(super) fn give_page(question: Question, page: &Page) {
    // A signal to our own process can interrupt the handing over.
    let outcome = std::iter::repeat_with(|| question.give(page.descriptor())).find(|given| *given != Err(Errno::EINTR));
    question.answer(outcome.expect("the attempts never end").map(i64::from));
}
