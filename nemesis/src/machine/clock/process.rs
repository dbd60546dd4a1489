//! Looks into a process of a node from outside. The id of any of its threads will do.

use crate::machine::procfs;
use nix::errno::Errno;
use nix::libc;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::ops::Range;

/// A structure of the kernel's interface.
///
/// # Safety
/// Any bytes must be a valid value of it.
pub(crate) unsafe trait Plain: Copy {}

// SAFETY: each of these is made of integers.
unsafe impl Plain for i64 {}
unsafe impl Plain for u32 {}
unsafe impl Plain for libc::itimerval {}
unsafe impl Plain for libc::timespec {}
unsafe impl Plain for libc::timeval {}
unsafe impl Plain for libc::itimerspec {}
unsafe impl Plain for libc::Elf64_Ehdr {}
unsafe impl Plain for libc::Elf64_Phdr {}
unsafe impl Plain for libc::Elf64_Shdr {}
unsafe impl Plain for libc::Elf64_Sym {}
unsafe impl<const N: usize> Plain for [i64; N] {}

fn whole(length: usize, copied: usize) -> nix::Result<()> {
    if copied == length { Ok(()) } else { Err(Errno::EFAULT) }
}

pub(crate) fn read_bytes(thread: Pid, address: u64, bytes: &mut [u8]) -> nix::Result<()> {
    let place = RemoteIoVec { base: address as usize, len: bytes.len() };
    whole(place.len, process_vm_readv(thread, &mut [IoSliceMut::new(bytes)], &[place])?)
}

pub(crate) fn read<T: Plain>(thread: Pid, address: u64) -> nix::Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the slice covers just the value, whose bytes are initialised.
    read_bytes(thread, address, unsafe { std::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>()) })?;
    // SAFETY: it is `Plain`.
    Ok(unsafe { value.assume_init() })
}

/// Like the kernel, it fails with `EFAULT` where the process may not write.
pub(crate) fn write<T: Plain>(thread: Pid, address: u64, value: &T) -> nix::Result<()> {
    // SAFETY: the slice covers just the value, and no `Plain` type has padding.
    let bytes = unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), size_of::<T>()) };
    write_bytes(thread, address, bytes)
}

pub(crate) fn write_bytes(thread: Pid, address: u64, bytes: &[u8]) -> nix::Result<()> {
    let place = RemoteIoVec { base: address as usize, len: bytes.len() };
    whole(place.len, process_vm_writev(thread, &[IoSlice::new(bytes)], &[place])?)
}

/// Does nothing for a null pointer, with which a call says that it does not want the value.
pub(crate) fn write_if_wanted<T: Plain>(thread: Pid, address: u64, value: &T) -> nix::Result<()> {
    if address == 0 { Ok(()) } else { write(thread, address, value) }
}

/// Where it has the vDSO.
pub(crate) fn vdso(thread: Pid) -> io::Result<Range<u64>> {
    let maps = procfs::read(thread, "maps")?;
    // A process that has ended has no mappings at all.
    let missing = || if maps.is_empty() { Errno::ESRCH.into() } else { io::Error::other("it has no vDSO") };
    maps.lines().find(|line| line.ends_with("[vdso]")).and_then(procfs::addresses).ok_or_else(missing)
}

/// Whether the error says only that the process has ended.
pub(crate) fn has_ended(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENOENT | libc::ECHILD))
}
