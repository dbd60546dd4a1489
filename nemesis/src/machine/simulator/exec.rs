//! Gives each new program the virtual clock and seeded random bytes, before its first instruction.

use super::page;
use super::processor::ARCH_SET_CPUID;
use super::state::{Simulator, TimerId};
use super::tracee::{self, Stop};
use crate::machine::clock::page::BYTES;
use crate::machine::clock::process::write_bytes;
use anyhow::Result;
use nix::libc::{self, user_regs_struct};
use nix::unistd::Pid;
use rand::RngExt;

/// The code segment of a 64-bit program.
const CODE_SEGMENT: u64 = 0x33;

impl Simulator {
    /// Says whether that could be done.
    pub fn set_up_program(&mut self, id: Pid) -> Result<bool> {
        self.timers.retain(|timer, _| !matches!(timer, TimerId::Posix(process, _) if *process == id));
        self.carry_out(id)?;
        let start = tracee::registers(id)?;
        if start.cs != CODE_SEGMENT {
            return Ok(false);
        }
        let vector = std::fs::read(format!("/proc/{id}/auxv"))?;
        let words: Vec<u64> = vector.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
        for &[_, address] in words.as_chunks().0.iter().filter(|[kind, _]| *kind == libc::AT_RANDOM) {
            write_bytes(id, address, &self.thread(id).random.random::<[u8; 16]>())?;
        }

        let mask = tracee::swap_signal_mask(id, u64::MAX)?;
        let rip = self.vdso.syscall_in(id)?;
        let mut inject = |number: i64, [rdi, rsi, rdx, r10, r8, r9]: [u64; 6]| {
            let rax = number as u64;
            tracee::set_registers(id, &user_regs_struct { rip, rax, rdi, rsi, rdx, r10, r8, r9, ..start })?;
            let mut boundaries = 0;
            while boundaries < 2 {
                tracee::step(id)?;
                boundaries += u32::from(self.expect_stop(id)? == Stop::Boundary);
            }
            anyhow::Ok(tracee::registers(id)?.rax)
        };
        let path = start.rsp - 64;
        write_bytes(id, path, &[page::PATH.as_bytes(), b"\0"].concat())?;
        let file = inject(libc::SYS_open, [path, libc::O_RDWR as u64, 0, 0, 0, 0])?;
        let access = (libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) as u64;
        let page = inject(libc::SYS_mmap, [0, BYTES as u64, access, libc::MAP_SHARED as u64, file, 0])?;
        inject(libc::SYS_close, [file, 0, 0, 0, 0, 0])?;
        // Not every processor can forbid `cpuid`. On the others a program may find `rdrand`, and its replay then differs.
        inject(libc::SYS_arch_prctl, [ARCH_SET_CPUID, 0, 0, 0, 0, 0])?;
        tracee::set_registers(id, &start)?;
        tracee::swap_signal_mask(id, mask)?;
        if (page as i64) < 0 {
            return Ok(false);
        }
        self.vdso.patch(id, page)?;
        Ok(true)
    }
}
