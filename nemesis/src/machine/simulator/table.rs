//! Which system calls the kernel carries out unasked, and what all of them are called.

use crate::machine::seccomp::Condition::{Is, NotNull};
use crate::machine::seccomp::{Rule, program_with};
use nix::libc::{self, sock_filter};

macro_rules! calls {
    ($($name:ident)*) => { &[$((libc::$name, stringify!($name))),*] };
}

/// These never block, and their results follow from what the simulated programs have done.
const HARMLESS: &[(i64, &str)] = calls![
    SYS_mmap SYS_munmap SYS_mprotect SYS_brk SYS_madvise SYS_mremap SYS_mlock SYS_mlock2 SYS_munlock SYS_mlockall
    SYS_munlockall SYS_mincore SYS_msync SYS_membarrier SYS_mbind SYS_get_mempolicy SYS_set_mempolicy SYS_pkey_alloc
    SYS_pkey_free SYS_pkey_mprotect SYS_memfd_create SYS_shmget SYS_shmat SYS_shmdt SYS_shmctl SYS_semget SYS_semctl
    SYS_rt_sigaction SYS_rt_sigprocmask SYS_rt_sigreturn SYS_rt_sigpending SYS_sigaltstack SYS_arch_prctl
    SYS_set_robust_list SYS_get_robust_list SYS_getpid SYS_gettid SYS_getppid SYS_getuid SYS_geteuid SYS_getgid
    SYS_getegid SYS_getgroups SYS_getresuid SYS_getresgid SYS_setuid SYS_setgid SYS_setreuid SYS_setregid SYS_setresuid
    SYS_setresgid SYS_setgroups SYS_setfsuid SYS_setfsgid SYS_capget SYS_capset SYS_getpgrp SYS_getpgid SYS_setpgid
    SYS_getsid SYS_setsid SYS_uname SYS_umask SYS_getrlimit SYS_setrlimit SYS_prlimit64 SYS_getpriority SYS_setpriority
    SYS_ioprio_get SYS_ioprio_set SYS_sched_getparam SYS_sched_setparam SYS_sched_getscheduler SYS_sched_setscheduler
    SYS_sched_get_priority_max SYS_sched_get_priority_min SYS_sched_getattr SYS_sched_setattr SYS_clock_getres
    SYS_close SYS_close_range SYS_dup SYS_dup2 SYS_dup3 SYS_pipe SYS_pipe2 SYS_eventfd SYS_eventfd2 SYS_epoll_create
    SYS_epoll_create1 SYS_epoll_ctl SYS_socketpair SYS_shutdown SYS_pidfd_open SYS_pidfd_getfd SYS_inotify_init
    SYS_inotify_init1 SYS_inotify_add_watch SYS_inotify_rm_watch SYS_lseek SYS_pread64 SYS_preadv SYS_getdents
    SYS_getdents64 SYS_getcwd SYS_chdir SYS_fchdir SYS_access SYS_faccessat SYS_faccessat2 SYS_readlink SYS_readlinkat
    SYS_statfs SYS_fstatfs SYS_fadvise64 SYS_readahead SYS_sync_file_range SYS_chmod SYS_fchmod SYS_fchmodat SYS_chown
    SYS_fchown SYS_lchown SYS_fchownat SYS_utime SYS_utimes SYS_utimensat SYS_getxattr SYS_lgetxattr SYS_fgetxattr
    SYS_setxattr SYS_lsetxattr SYS_fsetxattr SYS_listxattr SYS_llistxattr SYS_flistxattr SYS_removexattr
    SYS_lremovexattr SYS_fremovexattr SYS_mknod SYS_mknodat SYS_unshare SYS_setns SYS_mount SYS_umount2 SYS_chroot
    SYS_pivot_root SYS_sethostname SYS_process_vm_readv SYS_process_vm_writev SYS_kcmp
];

/// These are harmless too, but they change files, so a kill or another thread must be able to come between them.
const FILE_CHANGES: &[(i64, &str)] = calls![
    SYS_rename SYS_renameat SYS_renameat2 SYS_link SYS_linkat SYS_symlink SYS_symlinkat SYS_unlink SYS_unlinkat
    SYS_mkdir SYS_mkdirat SYS_rmdir SYS_truncate SYS_ftruncate SYS_fallocate SYS_copy_file_range SYS_creat
];

const OTHERS: &[(i64, &str)] = calls![
    SYS_read SYS_readv SYS_preadv2 SYS_recvfrom SYS_recvmsg SYS_recvmmsg SYS_write SYS_writev SYS_pwrite64 SYS_pwritev
    SYS_pwritev2 SYS_sendto SYS_sendmsg SYS_sendmmsg SYS_sendfile SYS_splice SYS_tee SYS_vmsplice SYS_poll SYS_ppoll
    SYS_select SYS_pselect6 SYS_epoll_wait SYS_epoll_pwait SYS_epoll_pwait2 SYS_futex SYS_nanosleep SYS_clock_nanosleep
    SYS_sched_yield SYS_clock_gettime SYS_gettimeofday SYS_time SYS_clone SYS_fork SYS_vfork SYS_execve SYS_execveat
    SYS_exit SYS_exit_group SYS_wait4 SYS_waitid SYS_kill SYS_tkill SYS_tgkill SYS_pause SYS_rt_sigsuspend
    SYS_rt_sigtimedwait SYS_open SYS_openat SYS_stat SYS_lstat SYS_fstat SYS_newfstatat SYS_statx SYS_fsync
    SYS_fdatasync SYS_sync SYS_syncfs SYS_flock SYS_fcntl SYS_ioctl SYS_prctl SYS_getrandom SYS_socket SYS_bind
    SYS_listen SYS_connect SYS_accept SYS_accept4 SYS_getsockname SYS_getpeername SYS_setsockopt SYS_getsockopt
    SYS_timerfd_create SYS_timerfd_settime SYS_timerfd_gettime SYS_timer_create SYS_timer_settime SYS_timer_gettime
    SYS_timer_delete SYS_alarm SYS_setitimer SYS_getitimer SYS_semop SYS_semtimedop SYS_msgget SYS_msgsnd SYS_msgrcv
    SYS_msgctl SYS_mq_open SYS_mq_timedsend SYS_mq_timedreceive SYS_ptrace SYS_seccomp SYS_personality SYS_adjtimex
    SYS_clock_adjtime SYS_clock_settime SYS_settimeofday SYS_syslog SYS_fanotify_init SYS_restart_syscall
];

fn has(list: &[(i64, &str)], number: i64) -> bool {
    list.iter().any(|&(known, _)| known == number)
}

/// Another filter may stop such a call all the same.
pub(super) fn is_harmless(number: i64) -> bool {
    has(HARMLESS, number)
}

pub(super) fn changes_files(number: i64) -> bool {
    has(FILE_CHANGES, number)
}

pub(super) fn name(number: i64) -> String {
    let known = [OTHERS, FILE_CHANGES, HARMLESS].into_iter().flatten().find(|&&(known, _)| known == number);
    known.map_or_else(|| format!("system call {number}"), |(_, name)| name["SYS_".len()..].into())
}

/// This program makes these calls only where they cannot block, and depends on none of the file times that `statx`
/// gives. They are half of all the calls in a run of the built-in store.
fn harmless_in_own_program() -> [Rule; 6] {
    [
        Rule::new(libc::SYS_recvmmsg, &[]),
        Rule::new(libc::SYS_sendmsg, &[]),
        Rule::new(libc::SYS_recvfrom, &[NotNull(4)]),
        Rule::new(libc::SYS_sendto, &[NotNull(4)]),
        Rule::new(libc::SYS_epoll_wait, &[Is(3, 0)]),
        Rule::new(libc::SYS_statx, &[]),
    ]
}

/// For every process. It stops all calls but the harmless ones, so that one which nobody has thought of cannot pass unseen.
pub(super) fn first_filter() -> Vec<sock_filter> {
    let flags = [libc::F_GETFD, libc::F_SETFD, libc::F_GETFL, libc::F_SETFL]
        .map(|command| Rule::new(libc::SYS_fcntl, &[Is(1, command)]));
    let others = HARMLESS.iter().map(|&(number, _)| Rule::new(number, &[]));
    let rules: Vec<Rule> = harmless_in_own_program().into_iter().chain(flags).chain(others).collect();
    program_with(libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_TRACE, &rules)
}

/// For any other program than this one.
pub(super) fn second_filter() -> Vec<sock_filter> {
    program_with(libc::SECCOMP_RET_TRACE, libc::SECCOMP_RET_ALLOW, &harmless_in_own_program())
}
