//! Lets any user's programs listen on a host's ports below 1024.

use nix::libc;
use nix::sys::statvfs::{FsFlags, statvfs};
use std::fs;

const CAP_NET_BIND_SERVICE: u32 = 10;
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;

/// Frees them in the calling thread's network namespace, if the kernel's settings can be changed.
pub(super) fn free() {
    let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
}

/// A container makes those settings read-only. The capability is only the second choice, since some programs refuse
/// to run with one.
pub(super) fn need_capability() -> bool {
    statvfs("/proc/sys/net").is_ok_and(|settings| settings.flags().contains(FsFlags::ST_RDONLY))
}

/// Has the calling process keep the capability when it runs another program. It allocates nothing.
pub(super) fn keep_capability() {
    keep_capabilities([CAP_NET_BIND_SERVICE]);
}

/// The same for any of those that it has.
pub(crate) fn keep_capabilities(capabilities: impl IntoIterator<Item = u32>) {
    let mut header = [CAPABILITY_VERSION_3, 0];
    // These are the effective, permitted and inheritable sets, for the first 32 capabilities and for the rest.
    let mut sets = [[0u32; 3]; 2];
    // SAFETY: both arrays have the layouts that capget(2) gives. If a call fails, the program only has fewer rights.
    unsafe {
        if libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) != 0 {
            return;
        }
        for capability in capabilities {
            let [_, permitted, inheritable] = &mut sets[capability as usize / 32];
            *inheritable |= *permitted & 1 << (capability % 32);
            libc::syscall(libc::SYS_capset, &raw mut header, &raw const sets);
            let (raise, unused) = (libc::PR_CAP_AMBIENT_RAISE as libc::c_ulong, 0 as libc::c_ulong);
            libc::prctl(libc::PR_CAP_AMBIENT, raise, libc::c_ulong::from(capability), unused, unused);
        }
    }
}
