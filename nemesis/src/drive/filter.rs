//! The seccomp filter, and the kernel's side of asking us about a call.

use nix::errno::Errno;
use nix::libc::{self, c_long, seccomp_notif, seccomp_notif_resp, sock_filter};
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

/// As `seccomp_data` names the machine's own kind of program.
pub(super) const NATIVE: u32 = if cfg!(target_arch = "aarch64") { 0xc000_00b7 } else { 0xc000_003e };

const ALWAYS: &[c_long] = &[
    libc::SYS_write,
    libc::SYS_pwrite64,
    libc::SYS_writev,
    libc::SYS_pwritev,
    libc::SYS_pwritev2,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    libc::SYS_msync,
    libc::SYS_sync,
    libc::SYS_syncfs,
    libc::SYS_ftruncate,
    libc::SYS_truncate,
    libc::SYS_fallocate,
    libc::SYS_sendfile,
    libc::SYS_splice,
    libc::SYS_copy_file_range,
    libc::SYS_openat2,
    libc::SYS_io_setup,
    libc::SYS_io_uring_setup,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_creat,
];

/// A call that matters only if one of its arguments has a flag, and lacks another.
struct Flagged {
    call: c_long,
    argument: usize,
    flag: i32,
    unless: i32,
}

const FLAGGED: &[Flagged] = &[
    Flagged { call: libc::SYS_openat, argument: 2, flag: libc::O_TRUNC, unless: 0 },
    Flagged { call: libc::SYS_mmap, argument: 3, flag: libc::MAP_SHARED, unless: libc::MAP_ANONYMOUS },
    #[cfg(target_arch = "x86_64")]
    Flagged { call: libc::SYS_open, argument: 1, flag: libc::O_TRUNC, unless: 0 },
];

fn instruction(code: u32, k: u32, skips: [u8; 2]) -> sock_filter {
    sock_filter { code: code as u16, jt: skips[0], jf: skips[1], k }
}

pub(super) fn program() -> Vec<sock_filter> {
    let load = |offset: usize| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, [0, 0]);
    let if_equal = |value: u32, skips| instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, skips);
    let if_set = |flag: i32, skips| instruction(libc::BPF_JMP | libc::BPF_JSET | libc::BPF_K, flag as u32, skips);
    let ask = instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_USER_NOTIF, [0, 0]);
    let allow = instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, [0, 0]);

    let mut program = vec![load(offset_of!(libc::seccomp_data, arch)), if_equal(NATIVE, [1, 0]), ask];
    program.push(load(offset_of!(libc::seccomp_data, nr)));
    program.extend(ALWAYS.iter().flat_map(|&call| [if_equal(call as u32, [0, 1]), ask]));
    for &Flagged { call, argument, flag, unless } in FLAGGED {
        let low_half = offset_of!(libc::seccomp_data, args) + 8 * argument;
        program.extend([
            if_equal(call as u32, [0, 5]),
            load(low_half),
            if_set(unless, [2, 0]),
            if_set(flag, [0, 1]),
            ask,
            allow,
        ]);
    }
    program.push(allow);
    program
}

pub(super) fn is_supported() -> bool {
    let action = libc::SECCOMP_RET_USER_NOTIF;
    // SAFETY: the kernel only reads the number.
    let is_known = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &action) } == 0;
    is_known && cfg!(any(target_arch = "x86_64", target_arch = "aarch64"))
}

/// Puts the calling process under the filter, and sends the listener through `socket`. It allocates
/// nothing, since it runs between fork and exec.
pub(super) fn install(program: &[sock_filter], socket: RawFd) -> io::Result<()> {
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
    send_descriptor(&unsafe { OwnedFd::from_raw_fd(listener as RawFd) }, socket)
}

fn send_descriptor(descriptor: &OwnedFd, socket: RawFd) -> io::Result<()> {
    let mut byte = 0u8;
    let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    let mut control = [0u64; 4];
    // SAFETY: `control` is aligned, has room for one descriptor, and outlives the call, as `data` does.
    unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        message.msg_iov = &raw mut data;
        message.msg_iovlen = 1;
        message.msg_control = control.as_mut_ptr().cast();
        message.msg_controllen = libc::CMSG_SPACE(size_of::<RawFd>() as u32) as _;
        let header = libc::CMSG_FIRSTHDR(&message);
        (*header).cmsg_level = libc::SOL_SOCKET;
        (*header).cmsg_type = libc::SCM_RIGHTS;
        (*header).cmsg_len = libc::CMSG_LEN(size_of::<RawFd>() as u32) as _;
        libc::CMSG_DATA(header).cast::<RawFd>().write_unaligned(descriptor.as_raw_fd());
        Errno::result(libc::sendmsg(socket, &message, 0))?;
    }
    Ok(())
}

/// How a call goes on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Answer {
    /// The kernel carries it out.
    Proceed,
    /// It returns 0, and does nothing.
    Done,
    Fail(Errno),
}

pub(super) struct Listener(pub OwnedFd);

impl Listener {
    /// `None` if the caller has been interrupted or killed meanwhile.
    pub fn receive(&self) -> Option<seccomp_notif> {
        // SAFETY: all zeros is a valid value, and the one that the kernel demands.
        let mut question: seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request fills in just this structure.
        let outcome = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut question) };
        (outcome == 0).then_some(question)
    }

    /// A caller that has been killed needs no answer, so this cannot fail.
    pub fn answer(&self, id: u64, answer: Answer) {
        let error = if let Answer::Fail(errno) = answer { -(errno as i32) } else { 0 };
        let flags = if answer == Answer::Proceed { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let mut response = seccomp_notif_resp { id, val: 0, error, flags };
        // SAFETY: the request reads just this structure.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) };
    }

    pub fn is_waiting(&self, mut id: u64) -> bool {
        // SAFETY: the request reads just this number.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw mut id) == 0 }
    }
}
