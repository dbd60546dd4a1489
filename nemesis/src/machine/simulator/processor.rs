//! The instructions whose results differ from run to run, which simulated programs are forbidden and we carry out.

use super::tracee;
use crate::machine::clock::process::read_bytes;
use anyhow::Result;
use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::Pid;
use std::arch::x86_64::{__cpuid_count, CpuidResult};

pub(super) const ARCH_SET_CPUID: u64 = 0x1012;

const RDRAND: u32 = 1 << 30;
const RDSEED: u32 = 1 << 18;
/// Hardware transactions abort when they please.
const TRANSACTIONS: u32 = 1 << 4 | 1 << 11;
const RDPID: u32 = 1 << 22;

fn allow_cpuid(is_allowed: bool) {
    // SAFETY: it takes only numbers. It fails on a processor that cannot forbid the instruction.
    unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_SET_CPUID, u64::from(is_allowed)) };
}

/// The processor as it is, but for its sources of randomness and the number of its core.
fn identify(leaf: u32, subleaf: u32) -> CpuidResult {
    allow_cpuid(true);
    let real = __cpuid_count(leaf, subleaf);
    allow_cpuid(false);
    match (leaf, subleaf) {
        (1, _) => CpuidResult { ebx: real.ebx & 0x00ff_ffff, ecx: real.ecx & !RDRAND, ..real },
        (7, 0) => CpuidResult { ebx: real.ebx & !(RDSEED | TRANSACTIONS), ecx: real.ecx & !RDPID, ..real },
        (0xb | 0x1f | 0x8000_0026, _) => CpuidResult { edx: 0, ..real },
        (0x8000_001e, _) => CpuidResult { eax: 0, ebx: real.ebx & !0xff, ecx: real.ecx & !0xff, ..real },
        _ => real,
    }
}

/// Carries out the instruction that `code` starts with, if it is one of them. The registers are rip, and rax to rdx.
fn execute(code: [u8; 3], [rip, rax, rbx, rcx, _]: [u64; 5], cycles: u64) -> Option<[u64; 5]> {
    let (low, high) = (cycles & 0xffff_ffff, cycles >> 32);
    match code {
        [0x0f, 0x31, _] => Some([rip + 2, low, rbx, rcx, high]),
        [0x0f, 0x01, 0xf9] => Some([rip + 3, low, rbx, 0, high]),
        [0x0f, 0xa2, _] => {
            let CpuidResult { eax, ebx, ecx, edx } = identify(rax as u32, rcx as u32);
            Some([rip + 2, eax.into(), ebx.into(), ecx.into(), edx.into()])
        }
        _ => None,
    }
}

fn code_at(thread: Pid, address: u64) -> [u8; 3] {
    let mut code = [0; 3];
    // An instruction of two bytes may be the last that is mapped.
    let _ = read_bytes(thread, address, &mut code).or_else(|_| read_bytes(thread, address, &mut code[..2]));
    code
}

/// Says whether such an instruction is why the thread has had a SIGSEGV. Its time stamp counter is to show `cycles`.
pub(super) fn emulate(thread: Pid, cycles: i64) -> Result<bool> {
    if !tracee::is_at_forbidden_instruction(thread)? {
        return Ok(false);
    }
    let mut all = tracee::registers(thread)?;
    let before = [all.rip, all.rax, all.rbx, all.rcx, all.rdx];
    let Some(after) = execute(code_at(thread, all.rip), before, cycles as u64) else { return Ok(false) };
    [all.rip, all.rax, all.rbx, all.rcx, all.rdx] = after;
    tracee::set_registers(thread, &all).map(|()| true)
}

/// The kernel would otherwise reprogram the processor at each change between us and a thread, which in a virtual machine
/// costs more than all else together. Our own clock then stands still between ticks.
pub(super) fn forbid_them_here_too() -> Result<()> {
    extern "C" fn emulate_here(signal: i32, _: *mut libc::siginfo_t, context: *mut libc::c_void) {
        // SAFETY: this is what the kernel gives a handler.
        let all = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
        let places =
            [libc::REG_RIP, libc::REG_RAX, libc::REG_RBX, libc::REG_RCX, libc::REG_RDX].map(|place| place as usize);
        let before = places.map(|place| all[place] as u64);
        match execute(code_at(Pid::this(), before[0]), before, 0) {
            Some(after) => places.into_iter().zip(after).for_each(|(place, value)| all[place] = value as i64),
            // SAFETY: the fault then comes again, and ends us.
            None => _ = unsafe { libc::signal(signal, libc::SIG_DFL) },
        }
    }
    // SAFETY: the handler makes only system calls, and prctl takes only numbers.
    unsafe {
        sigaction(
            Signal::SIGSEGV,
            &SigAction::new(SigHandler::SigAction(emulate_here), SaFlags::empty(), SigSet::empty()),
        )?;
        libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV);
    }
    allow_cpuid(false);
    Ok(())
}
