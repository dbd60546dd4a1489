//! The memory through which simulated programs read the time without a system call: a page of code that stands in for
//! the vDSO's clock functions, and after it the time. One serves all, since only one thread runs at once.

use super::time::Clocks;
use crate::machine::clock::line::{BILLION, Kind};
use crate::machine::clock::page::{BYTES, CODE_BYTES, FUNCTIONS};
use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc;
use std::fs::File;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

/// That folder is the simulator's own, and is in reach from inside a container too.
pub(super) const PATH: &str = "/sys/fs/cgroup/.clock";

const WALL_CLOCKS: u32 = 1 << libc::CLOCK_REALTIME
    | 1 << libc::CLOCK_REALTIME_COARSE
    | 1 << libc::CLOCK_REALTIME_ALARM
    | 1 << libc::CLOCK_TAI;
const MONOTONIC_CLOCKS: u32 = 1 << libc::CLOCK_MONOTONIC
    | 1 << libc::CLOCK_MONOTONIC_RAW
    | 1 << libc::CLOCK_MONOTONIC_COARSE
    | 1 << libc::CLOCK_BOOTTIME
    | 1 << libc::CLOCK_BOOTTIME_ALARM;

#[repr(C)]
struct Entry {
    time: AtomicI64,
    /// What each reading of any clock adds, or else a loop that waits for a time would never end.
    step: AtomicI64,
    was_read: AtomicI64,
}

#[repr(C)]
struct Data {
    /// When none is left the code makes the system call, at which other threads get their turn.
    readings_left: AtomicI64,
    wall: Entry,
    monotonic: Entry,
}

std::arch::global_asm!(
    ".pushsection .rodata.shardquake_virtual_clock, \"a\"",
    ".globl shardquake_virtual_clock",
    ".hidden shardquake_virtual_clock",
    "shardquake_virtual_clock:",
    ".Lvirtual_gettime:",
    "    lea r8, [rip + .Lvirtual_data]",
    "    cmp edi, 32",
    "    jae .Lvirtual_ask",
    "    cmp qword ptr [r8 + {readings_left}], 0",
    "    jle .Lvirtual_ask",
    "    lea rcx, [r8 + {wall}]",
    "    mov eax, {wall_clocks}",
    "    bt eax, edi",
    "    jc .Lvirtual_read",
    "    lea rcx, [r8 + {monotonic}]",
    "    mov eax, {monotonic_clocks}",
    "    bt eax, edi",
    "    jc .Lvirtual_read",
    ".Lvirtual_ask:",
    "    mov eax, {clock_gettime}",
    "    syscall",
    "    ret",
    ".Lvirtual_read:",
    "    dec qword ptr [r8 + {readings_left}]",
    "    mov rax, [r8 + {wall} + {step}]",
    "    add [r8 + {wall} + {time_field}], rax",
    "    mov rax, [r8 + {monotonic} + {step}]",
    "    add [r8 + {monotonic} + {time_field}], rax",
    "    mov qword ptr [rcx + {was_read}], 1",
    "    mov rax, [rcx + {time_field}]",
    "    xor edx, edx",
    "    mov ecx, {billion}",
    "    div rcx",
    "    mov [rsi], rax",
    "    mov [rsi + 8], rdx",
    "    xor eax, eax",
    "    ret",
    //
    ".org shardquake_virtual_clock + {gettimeofday}",
    "    test rsi, rsi",
    "    jz .Lvirtual_no_zone",
    "    mov qword ptr [rsi], 0",
    ".Lvirtual_no_zone:",
    "    test rdi, rdi",
    "    jz .Lvirtual_no_time",
    "    mov rsi, rdi",
    "    mov edi, {realtime}",
    "    call .Lvirtual_gettime",
    "    mov eax, [rsi + 8]",
    "    xor edx, edx",
    "    mov ecx, 1000",
    "    div ecx",
    "    mov [rsi + 8], rax",
    ".Lvirtual_no_time:",
    "    xor eax, eax",
    "    ret",
    //
    ".org shardquake_virtual_clock + {time}",
    "    push rdi",
    "    sub rsp, 16",
    "    mov rsi, rsp",
    "    mov edi, {realtime}",
    "    call .Lvirtual_gettime",
    "    pop rax; pop rcx; pop rdi",
    "    test rdi, rdi",
    "    jz .Lvirtual_no_copy",
    "    mov [rdi], rax",
    ".Lvirtual_no_copy:",
    "    ret",
    //
    ".org shardquake_virtual_clock + {code_bytes}",
    ".Lvirtual_data:",
    ".popsection",
    billion = const BILLION,
    code_bytes = const CODE_BYTES,
    gettimeofday = const FUNCTIONS[1].1,
    time = const FUNCTIONS[2].1,
    clock_gettime = const libc::SYS_clock_gettime,
    realtime = const libc::CLOCK_REALTIME,
    wall_clocks = const WALL_CLOCKS,
    monotonic_clocks = const MONOTONIC_CLOCKS,
    readings_left = const offset_of!(Data, readings_left),
    wall = const offset_of!(Data, wall),
    monotonic = const offset_of!(Data, monotonic),
    time_field = const offset_of!(Entry, time),
    step = const offset_of!(Entry, step),
    was_read = const offset_of!(Entry, was_read),
);

unsafe extern "C" {
    #[link_name = "shardquake_virtual_clock"]
    safe static CODE: [u8; CODE_BYTES];
}

/// How a thread's readings count.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub readings: i64,
    /// The time that each takes.
    pub step: i64,
}

pub(super) struct Page(&'static Data);

impl Page {
    /// It stays mapped for as long as this process lives.
    pub fn create() -> Result<Page> {
        let file = File::create_new(PATH)?;
        file.set_len(BYTES as u64)?;
        file.write_all_at(&CODE, 0)?;
        let (length, access) = (size_of::<Data>(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel picks an address that is not in use.
        let data = unsafe { libc::mmap(0 as _, length, access, libc::MAP_SHARED, file.as_raw_fd(), CODE_BYTES as i64) };
        let data = Errno::result(data).context("cannot map the clock's memory")?;
        // SAFETY: it holds only atomics, for which any bytes are valid.
        Ok(Page(unsafe { &*data.cast() }))
    }

    fn entries(&self) -> [(Kind, &Entry); 2] {
        [(Kind::Wall, &self.0.wall), (Kind::Monotonic, &self.0.monotonic)]
    }

    /// Call it before a thread runs.
    pub fn publish(&self, clocks: &Clocks, now: i64, allowance: Allowance) {
        self.0.readings_left.store(allowance.readings, Relaxed);
        for (clock, entry) in self.entries() {
            entry.time.store(clocks.show(clock, now), Relaxed);
            entry.step.store(clocks.advance(clock, allowance.step), Relaxed);
            entry.was_read.store(0, Relaxed);
        }
    }

    /// Call it when the thread has stopped. It gives the time that its readings have taken.
    pub fn collect(&self, clocks: &mut Clocks, allowance: Allowance) -> i64 {
        for (clock, entry) in self.entries() {
            if entry.was_read.load(Relaxed) != 0 {
                clocks.note_reading(clock);
            }
        }
        (allowance.readings - self.0.readings_left.load(Relaxed).clamp(0, allowance.readings)) * allowance.step
    }

    pub fn is_used_up(&self) -> bool {
        self.0.readings_left.load(Relaxed) <= 0
    }
}
