//! Gives each new program the virtual clock and seeded random bytes, before its first instruction.

use super::processor::ARCH_SET_CPUID;
use super::state::{Simulator, TimerId};
use super::tracee::{self, Stop};
use super::{page, table};
use crate::machine::clock::page::BYTES;
use crate::machine::clock::process::write_bytes;
use anyhow::Result;
use nix::libc::{self, user_regs_struct};
use nix::unistd::Pid;
use rand::RngExt;
use std::os::unix::fs::MetadataExt;

/// The code segment of a 64-bit program.
const CODE_SEGMENT: u64 = 0x33;

fn runs_own_program(id: Pid) -> bool {
    let identity = |path: &str| std::fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity("/proc/self/exe").is_some_and(|own| identity(&format!("/proc/{id}/exe")) == Some(own))
}

/// Puts the second filter below `top` in the thread's memory, and gives the address of its `sock_fprog`.
fn place_second_filter(id: Pid, top: u64) -> Result<u64> {
    let filter = table::second_filter();
    let word = |step: &libc::sock_filter| {
        u64::from(step.code) | u64::from(step.jt) << 16 | u64::from(step.jf) << 24 | u64::from(step.k) << 32
    };
    let address = top - 8 * (filter.len() as u64 + 2);
    let words = [filter.len() as u64, address + 16].into_iter().chain(filter.iter().map(word));
    write_bytes(id, address, &words.flat_map(u64::to_ne_bytes).collect::<Vec<u8>>())?;
    Ok(address)
}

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

        // On a network of hosts even this program's datagrams must be seen, since none may cross it.
        let is_trusted = runs_own_program(id) && self.wires.switch.is_none();
        let needs_filter = !is_trusted && !std::mem::replace(&mut self.process(id).has_second_filter, true);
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
        let mut filtered = 0;
        if needs_filter {
            let filter = place_second_filter(id, path)?;
            filtered = inject(libc::SYS_seccomp, [libc::SECCOMP_SET_MODE_FILTER.into(), 0, filter, 0, 0, 0])?;
        }
        tracee::set_registers(id, &start)?;
        tracee::swap_signal_mask(id, mask)?;
        if (page as i64) < 0 || filtered != 0 {
            return Ok(false);
        }
        self.vdso.patch(id, page)?;
        Ok(true)
    }
}
