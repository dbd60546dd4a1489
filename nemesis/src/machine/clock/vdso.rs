//! The vDSO is the small library through which every program, static ones and Go's too, reads the clock without a
//! system call. This points its clock functions at the code of a `page`.
//!
//! Only the symbols are changed, before the program has looked any up, so the kernel's own code stays there to be called.
//! Some programs insist that a symbol lies within the library, so each leads to a jump in its last, unused bytes.

use super::page::FUNCTIONS;
use super::process;
use anyhow::{Context, Result, ensure};
use nix::libc::{self, Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};
use nix::unistd::Pid;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

pub(crate) const SYSCALL: [u8; 2] = [0x0f, 0x05];
const SHT_DYNSYM: u32 = 11;
const JUMP_BYTES: usize = 20;

/// The same for all 64-bit processes, so it is worked out once from our own.
pub(crate) struct Vdso {
    /// With the symbols changed, and without the jumps.
    image: Vec<u8>,
    /// Offsets in the image.
    jumps: usize,
    clock_gettime: usize,
    syscall: usize,
}

impl Vdso {
    pub fn new() -> Result<Vdso> {
        let us = Pid::this();
        let place = process::vdso(us)?;
        let mut image = vec![0; (place.end - place.start) as usize];
        process::read_bytes(us, place.start, &mut image)?;
        let length = image.len();
        let jumps = length - FUNCTIONS.len() * JUMP_BYTES;
        let syscall = image.windows(2).position(|bytes| bytes == SYSCALL).context("it has no system call")?;
        let original = image.clone();
        let mut set = |at: u64, field: usize, value: usize| {
            image[at as usize + field..][..8].copy_from_slice(&value.to_ne_bytes());
        };

        let header: Elf64_Ehdr = process::read(us, place.start)?;
        let segment: Elf64_Phdr = process::read(us, place.start + header.e_phoff)?;
        let is_usual = segment.p_type == libc::PT_LOAD && segment.p_vaddr == 0 && segment.p_memsz <= jumps as u64;
        ensure!(is_usual, "its layout leaves no room for a patch");
        set(header.e_phoff, offset_of!(Elf64_Phdr, p_filesz), length);
        set(header.e_phoff, offset_of!(Elf64_Phdr, p_memsz), length);

        let section = |index| place.start + header.e_shoff + index * size_of::<Elf64_Shdr>() as u64;
        let sections = (0..header.e_shnum.into()).map(|index| process::read(us, section(index)));
        let sections: Vec<Elf64_Shdr> = sections.collect::<nix::Result<_>>()?;
        let symbols = sections.iter().find(|section| section.sh_type == SHT_DYNSYM).context("it has no symbols")?;
        let names = &original[sections[symbols.sh_link as usize].sh_offset as usize..];
        let mut clock_gettime = None;
        for at in (symbols.sh_offset..symbols.sh_offset + symbols.sh_size).step_by(size_of::<Elf64_Sym>()) {
            let symbol: Elf64_Sym = process::read(us, place.start + at)?;
            let name = CStr::from_bytes_until_nul(&names[symbol.st_name as usize..])?.to_str()?;
            let name = name.trim_start_matches("__vdso_");
            if let Some(index) = FUNCTIONS.iter().position(|&(function, _)| function == name) {
                set(at, offset_of!(Elf64_Sym, st_value), jumps + index * JUMP_BYTES);
                set(at, offset_of!(Elf64_Sym, st_size), JUMP_BYTES);
            }
            if name == "clock_gettime" {
                clock_gettime = Some(symbol.st_value as usize);
            }
        }
        Ok(Vdso { image, jumps, clock_gettime: clock_gettime.context("it has no clock_gettime")?, syscall })
    }

    /// Spoils these functions' names, so that programs make the system calls instead.
    pub fn without(mut self, functions: &[&str]) -> Vdso {
        for name in functions.iter().map(|name| [name.as_bytes(), b"\0"].concat()) {
            while let Some(start) = self.image.windows(name.len()).position(|bytes| bytes == name) {
                self.image[start] = b'_';
            }
        }
        self
    }

    /// `page` is where the process has mapped the clock's code.
    pub fn patch(&self, process: Pid, page: u64) -> io::Result<()> {
        let mut image = self.image[..self.jumps].to_vec();
        for (_, offset) in FUNCTIONS {
            // lea rax, [rip + to the kernel's clock_gettime]
            image.extend([0x48, 0x8d, 0x05]);
            image.extend((self.clock_gettime as i32 - (image.len() as i32 + 4)).to_le_bytes());
            // movabs r11, the function in the page
            image.extend([0x49, 0xbb]);
            image.extend((page + offset as u64).to_le_bytes());
            // jmp r11
            image.extend([0x41, 0xff, 0xe3]);
        }
        // A write through this file ignores that the pages are read-only, and gives the process copies of its own.
        let memory = File::options().write(true).open(format!("/proc/{process}/mem"))?;
        memory.write_all_at(&image, process::vdso(process)?.start)
    }

    /// The address of a system call instruction in the thread's process.
    pub fn syscall_in(&self, thread: Pid) -> io::Result<u64> {
        Ok(process::vdso(thread)?.start + self.syscall as u64)
    }

    /// Whether a call that returns to `address` was made by the kernel's code in the vDSO, which does so
    /// for clocks that it cannot read by itself.
    pub fn has_called(&self, thread: Pid, address: u64) -> bool {
        // The offset within the page rules out most calls, and is much cheaper than the process's mappings.
        let mut ends = (address as usize % 4096..self.image.len()).step_by(4096);
        ends.any(|end| self.image[..end].ends_with(&SYSCALL))
            && process::vdso(thread).is_ok_and(|place| place.contains(&address))
    }
}
