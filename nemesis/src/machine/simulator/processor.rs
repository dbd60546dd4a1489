//! The instructions whose results differ from run to run, which simulated programs are forbidden and we carry out.

use super::tracee;
use crate::machine::clock::process::read_bytes;
use anyhow::Result;
use nix::unistd::Pid;
use std::arch::x86_64::{__cpuid_count, CpuidResult};

const RDRAND: u32 = 1 << 30;
const RDSEED: u32 = 1 << 18;
/// Hardware transactions abort when they please.
const TRANSACTIONS: u32 = 1 << 4 | 1 << 11;
const RDPID: u32 = 1 << 22;

/// The processor as it is, but for its sources of randomness and the number of its core.
fn identify(leaf: u32, subleaf: u32) -> CpuidResult {
    let real = __cpuid_count(leaf, subleaf);
    match (leaf, subleaf) {
        (1, _) => CpuidResult { ebx: real.ebx & 0x00ff_ffff, ecx: real.ecx & !RDRAND, ..real },
        (7, 0) => CpuidResult { ebx: real.ebx & !(RDSEED | TRANSACTIONS), ecx: real.ecx & !RDPID, ..real },
        (0xb | 0x1f | 0x8000_0026, _) => CpuidResult { edx: 0, ..real },
        (0x8000_001e, _) => CpuidResult { eax: 0, ebx: real.ebx & !0xff, ecx: real.ecx & !0xff, ..real },
        _ => real,
    }
}

/// Says whether such an instruction is why the thread has had a SIGSEGV. Its time stamp counter is to show `cycles`.
pub(super) fn emulate(thread: Pid, cycles: i64) -> Result<bool> {
    if !tracee::is_at_forbidden_instruction(thread)? {
        return Ok(false);
    }
    let mut registers = tracee::registers(thread)?;
    let mut code = [0; 3];
    // An instruction of two bytes may be the last that is mapped.
    let _ = read_bytes(thread, registers.rip, &mut code).or_else(|_| read_bytes(thread, registers.rip, &mut code[..2]));
    let counter = (cycles as u64 & 0xffff_ffff, cycles as u64 >> 32);
    registers.rip += match code {
        [0x0f, 0x31, _] => {
            (registers.rax, registers.rdx) = counter;
            2
        }
        [0x0f, 0x01, 0xf9] => {
            ((registers.rax, registers.rdx), registers.rcx) = (counter, 0);
            3
        }
        [0x0f, 0xa2, _] => {
            let CpuidResult { eax, ebx, ecx, edx } = identify(registers.rax as u32, registers.rcx as u32);
            [registers.rax, registers.rbx, registers.rcx, registers.rdx] = [eax, ebx, ecx, edx].map(u64::from);
            2
        }
        _ => return Ok(false),
    };
    tracee::set_registers(thread, &registers).map(|()| true)
}
