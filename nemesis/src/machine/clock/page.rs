//! The memory that a clock shares with every process of its node: a page of code, which stands in for the
//! vDSO's clock functions, and after it a page with the lines that the code applies.

use super::line::{self, BILLION, CLOCKS, Kind, Line};
use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc;
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicU64};

pub(crate) const CODE_BYTES: usize = 4096;
pub(crate) const BYTES: usize = 2 * CODE_BYTES;
const NAME: &str = "shardquake-clock";

/// The functions that the code has, each with its offset.
pub(crate) const FUNCTIONS: [(&str, usize); 3] = [("clock_gettime", 0), ("gettimeofday", 512), ("time", 768)];

#[repr(C)]
struct Entry {
    /// The clock to ask the kernel for.
    source: AtomicI64,
    since: AtomicI64,
    offset: AtomicI64,
    gain: AtomicI64,
    is_faulty: AtomicI64,
}

#[repr(C)]
struct Data {
    /// A sequence lock, which is odd while the entries are changing.
    sequence: AtomicU64,
    /// Not 0 once a faulty clock has been read.
    was_read: AtomicU64,
    entries: [Entry; CLOCKS],
}

// Each function follows the C calling convention, and also expects the kernel's own `clock_gettime` in rax.
// It uses little stack and no vector registers, as callers of the vDSO assume.
std::arch::global_asm!(
    ".pushsection .rodata.shardquake_clock_code, \"a\"",
    ".globl shardquake_clock_code",
    ".hidden shardquake_clock_code",
    "shardquake_clock_code:",
    ".Lclock_gettime:",
    "    cmp edi, {clocks}",
    "    jb .Lfixed_clock",
    "    jmp rax",
    ".Lfixed_clock:",
    "    push rbx; push rbp; push r12; push r13; push r14",
    "    lea rbx, [rip + .Ldata]",
    "    mov r12, rax",
    "    mov r13, rsi",
    "    imul edi, edi, {entry_bytes}",
    "    lea r14, [rbx + rdi + {entries}]",
    ".Lread:",
    "    mov rbp, [rbx + {sequence}]",
    "    test bpl, 1",
    "    jz .Lsteady",
    "    mov eax, {sched_yield}",
    "    syscall",
    "    jmp .Lread",
    ".Lsteady:",
    "    mov edi, [r14 + {source}]",
    "    mov rsi, r13",
    "    call r12",
    // Where the vDSO has to ask the kernel, a signal can interrupt the wait for our supervisor.
    "    cmp eax, -{interrupted}",
    "    je .Lread",
    "    test eax, eax",
    "    jnz .Lreturn",
    // This is `Line::at`.
    "    imul rcx, [r13], {billion}",
    "    add rcx, [r13 + 8]",
    "    mov rax, rcx",
    "    sub rax, [r14 + {since}]",
    "    imul qword ptr [r14 + {gain}]",
    "    shrd rax, rdx, 32",
    "    add rax, rcx",
    "    add rax, [r14 + {offset}]",
    "    mov rcx, [r14 + {is_faulty}]",
    // The true time must have been read before the lock is checked, or a change of rate could take a clock backwards.
    "    lfence",
    "    cmp rbp, [rbx + {sequence}]",
    "    jne .Lread",
    // The flag is written only if it is clear, so that readers do not fight over its cache line.
    "    cmp rcx, [rbx + {was_read}]",
    "    jbe .Lstore",
    "    mov [rbx + {was_read}], rcx",
    ".Lstore:",
    "    xor edx, edx",
    "    mov ecx, {billion}",
    "    div rcx",
    "    mov [r13], rax",
    "    mov [r13 + 8], rdx",
    "    xor eax, eax",
    ".Lreturn:",
    "    pop r14; pop r13; pop r12; pop rbp; pop rbx",
    "    ret",
    //
    ".org shardquake_clock_code + {gettimeofday}",
    "    test rsi, rsi",
    "    jz .Lno_zone",
    "    mov qword ptr [rsi], 0",
    ".Lno_zone:",
    "    test rdi, rdi",
    "    jz .Lno_time",
    "    push rdi",
    "    mov rsi, rdi",
    "    mov edi, {realtime}",
    "    call .Lclock_gettime",
    "    pop rdi",
    "    mov eax, [rdi + 8]",
    "    xor edx, edx",
    "    mov ecx, 1000",
    "    div ecx",
    "    mov [rdi + 8], rax",
    ".Lno_time:",
    "    xor eax, eax",
    "    ret",
    //
    ".org shardquake_clock_code + {time}",
    "    push rdi",
    "    sub rsp, 16",
    "    mov rsi, rsp",
    "    mov edi, {realtime_coarse}",
    "    call .Lclock_gettime",
    "    pop rax; pop rcx; pop rdi",
    "    test rdi, rdi",
    "    jz .Lno_copy",
    "    mov [rdi], rax",
    ".Lno_copy:",
    "    ret",
    //
    ".org shardquake_clock_code + {code_bytes}",
    ".Ldata:",
    ".popsection",
    clocks = const CLOCKS,
    billion = const BILLION,
    code_bytes = const CODE_BYTES,
    gettimeofday = const FUNCTIONS[1].1,
    time = const FUNCTIONS[2].1,
    sched_yield = const libc::SYS_sched_yield,
    interrupted = const libc::EINTR,
    realtime = const libc::CLOCK_REALTIME,
    realtime_coarse = const libc::CLOCK_REALTIME_COARSE,
    sequence = const offset_of!(Data, sequence),
    was_read = const offset_of!(Data, was_read),
    entries = const offset_of!(Data, entries),
    entry_bytes = const size_of::<Entry>(),
    source = const offset_of!(Entry, source),
    since = const offset_of!(Entry, since),
    offset = const offset_of!(Entry, offset),
    gain = const offset_of!(Entry, gain),
    is_faulty = const offset_of!(Entry, is_faulty),
);

unsafe extern "C" {
    #[link_name = "shardquake_clock_code"]
    safe static CODE: [u8; CODE_BYTES];
}

/// It is a file with no name, so nothing is left of it however the run ends.
pub(super) struct Page {
    file: File,
    inode: u64,
    /// The address at which we have mapped the data.
    data: usize,
}

/// Whether a fault is acting on it now. A monotonic clock keeps for good what it has gained or lost.
fn is_faulty(clock: libc::clockid_t, line: Line) -> bool {
    line.gain != 0 || line.offset != 0 && line::kind(clock) == Some(Kind::Wall)
}

impl Page {
    pub fn new() -> Result<Page> {
        let file = File::from(memfd_create(NAME, MFdFlags::MFD_CLOEXEC)?);
        file.set_len(BYTES as u64)?;
        file.write_all_at(&CODE, 0)?;
        let inode = file.metadata()?.ino();
        let (length, access) = (size_of::<Data>(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel picks an address that is not in use.
        let data = unsafe { libc::mmap(0 as _, length, access, libc::MAP_SHARED, file.as_raw_fd(), CODE_BYTES as i64) };
        let data = Errno::result(data).context("cannot map the clock's memory")?.expose_provenance();
        let page = Page { file, inode, data };
        for (clock, entry) in (0..).zip(&page.data().entries) {
            // A coarse reading lags, so it could fall before a change of rate that has happened, and then go backwards.
            let source = if clock == libc::CLOCK_MONOTONIC_COARSE { libc::CLOCK_MONOTONIC } else { clock };
            entry.source.store(source.into(), SeqCst);
        }
        Ok(page)
    }

    fn data(&self) -> &Data {
        // SAFETY: it is mapped until we are dropped, and holds only atomics, for which any bytes are valid.
        unsafe { &*std::ptr::with_exposed_provenance(self.data) }
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Whether a process's `/proc/PID/maps` lists this page. Only the node's processes have its code mapped.
    pub fn is_in(&self, maps: &str) -> bool {
        let inode = format!(" {} ", self.inode);
        maps.lines().any(|line| line.contains(NAME) && line.contains(&inode) && line.contains("r-xs"))
    }

    /// Keeps the node's readers waiting from before `change` is called until its lines are in place.
    pub fn publish(&self, change: impl FnOnce() -> [Line; CLOCKS]) {
        let data = self.data();
        data.sequence.fetch_add(1, SeqCst);
        for ((clock, entry), line) in (0..).zip(&data.entries).zip(change()) {
            entry.since.store(line.since, SeqCst);
            entry.offset.store(line.offset, SeqCst);
            entry.gain.store(line.gain, SeqCst);
            entry.is_faulty.store(is_faulty(clock, line).into(), SeqCst);
        }
        data.sequence.fetch_add(1, SeqCst);
    }

    /// Does for a reading through a system call what the code does for its own.
    pub fn note_reading(&self, clock: libc::clockid_t, line: Line) {
        self.data().was_read.fetch_or(is_faulty(clock, line).into(), SeqCst);
    }

    pub fn take_was_read(&self) -> bool {
        self.data().was_read.swap(0, SeqCst) != 0
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: nothing borrows from the mapping any more.
        unsafe { libc::munmap(self.data as _, size_of::<Data>()) };
    }
}
