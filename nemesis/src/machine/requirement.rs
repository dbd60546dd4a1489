//! What machines need of the kernel, and the advice that a user gets when it refuses.

use nix::errno::Errno;
use serde::{Deserialize, Serialize};
use std::{fmt, fs, io};

/// Docker's default seccomp profile refuses `unshare`, and its default AppArmor profile refuses `mount`.
const DOCKER: &str = "in Docker, add `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`";
const NAMESPACE_KINDS: [&str; 6] = ["user", "net", "mnt", "pid", "uts", "ipc"];

/// Something that the kernel must allow for some features to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Requirement {
    /// A user namespace, with the rights that it gives.
    UserNamespaces,
    /// Further namespaces, veth pairs, a packet socket and mounts inside the user namespace.
    Hosts,
    /// A second user namespace inside the first, with a root and a seccomp filter of its own.
    Containers,
    /// A `/proc` that numbers processes as the run's own PID namespace does.
    OwnProc,
    /// A seccomp filter that hands system calls to the harness.
    Seccomp,
    /// Tracing a node's processes.
    Ptrace,
}

/// The error for a [`Requirement`] that this machine does not meet.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unmet {
    /// What is missing.
    pub requirement: Requirement,
    /// What went wrong when it was tried.
    pub cause: String,
    /// One line that says what to change.
    pub remedy: String,
}

impl fmt::Display for Unmet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Unmet { requirement, cause, remedy } = self;
        let (name, features) = (requirement.name(), requirement.features());
        write!(f, "this machine does not allow {name} ({cause}), which rules out {features}. To fix that, {remedy}")
    }
}

impl std::error::Error for Unmet {}

impl Requirement {
    /// Each comes after those that it builds on.
    pub const ALL: [Requirement; 6] = [
        Requirement::UserNamespaces,
        Requirement::Hosts,
        Requirement::Containers,
        Requirement::OwnProc,
        Requirement::Seccomp,
        Requirement::Ptrace,
    ];

    /// What it is called in messages.
    pub fn name(self) -> &'static str {
        match self {
            Requirement::UserNamespaces => "user namespaces",
            Requirement::Hosts => "networks and mounts in a user namespace",
            Requirement::Containers => "containers in a user namespace",
            Requirement::OwnProc => "a /proc of the test's own",
            Requirement::Seccomp => "seccomp user notification",
            Requirement::Ptrace => "ptrace",
        }
    }

    /// What cannot be had without it.
    pub fn features(self) -> &'static str {
        match self {
            Requirement::UserNamespaces | Requirement::Hosts => {
                "presets and target files, unless they run on real hosts"
            }
            Requirement::Containers => "container images",
            Requirement::OwnProc => "the faults power, disk and clock on presets and target files",
            Requirement::Seccomp => "the faults disk and clock, and power on all but the built-in store",
            Requirement::Ptrace => "the fault clock",
        }
    }

    /// The error for an attempt that has failed in this way.
    pub(crate) fn unmet(self, cause: impl Into<anyhow::Error>) -> Unmet {
        let cause = cause.into();
        let errno = cause.chain().find_map(|error| {
            let raw = error.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error);
            raw.map(Errno::from_raw).or(error.downcast_ref().copied())
        });
        let remedy = self.remedy(errno, &Restrictions::current());
        Unmet { requirement: self, cause: format!("{cause:#}"), remedy }
    }

    fn remedy(self, errno: Option<Errno>, restrictions: &Restrictions) -> String {
        use Requirement::{Containers, Hosts, OwnProc, Ptrace, Seccomp, UserNamespaces};
        let sysctl = |settings: &str| format!("run `sudo sysctl {settings}`");
        match (self, errno) {
            _ if !cfg!(target_os = "linux") => "use Linux".into(),
            (UserNamespaces | Hosts | Containers, Some(Errno::ENOSPC)) if restrictions.zero_limits.is_empty() => {
                "raise the limits that `sysctl user` lists, outside any container".into()
            }
            (UserNamespaces | Hosts | Containers, Some(Errno::ENOSPC)) => {
                let raised = |kind| format!("user.max_{kind}_namespaces=10000");
                sysctl(&restrictions.zero_limits.iter().map(raised).collect::<Vec<_>>().join(" "))
            }
            (UserNamespaces, Some(Errno::EINVAL)) => "use a kernel that is built with CONFIG_USER_NS".into(),
            (Hosts, Some(Errno::EOPNOTSUPP | Errno::EAFNOSUPPORT)) => "run `sudo modprobe -a veth af_packet`".into(),
            (UserNamespaces | Hosts | Containers, _) if restrictions.is_confined => DOCKER.into(),
            (UserNamespaces | Hosts | Containers, _) if restrictions.has_ubuntu_rule => {
                sysctl("kernel.apparmor_restrict_unprivileged_userns=0")
            }
            (UserNamespaces, _) if restrictions.has_debian_rule => sysctl("kernel.unprivileged_userns_clone=1"),
            (UserNamespaces | Hosts | Containers, _) => format!("leave any chroot or sandbox; {DOCKER}"),
            (OwnProc, _) => "in Docker, add `--security-opt systempaths=unconfined`".into(),
            (Seccomp, Some(Errno::EBUSY)) => {
                "leave the sandbox that uses it already, since a process can have only one listener".into()
            }
            (Ptrace, _) if !cfg!(target_arch = "x86_64") => "use an x86-64 machine".into(),
            (Ptrace, Some(Errno::EPERM)) if restrictions.ptrace_scope == 2 => sysctl("kernel.yama.ptrace_scope=1"),
            (Ptrace, Some(Errno::EPERM)) if restrictions.ptrace_scope == 3 => {
                "set `kernel.yama.ptrace_scope=1` in /etc/sysctl.d and reboot; its present value hinders power too"
                    .into()
            }
            (Seccomp | Ptrace, Some(Errno::EPERM | Errno::ENOSYS)) if restrictions.is_confined => DOCKER.into(),
            (Ptrace, Some(Errno::EPERM)) => {
                "run the node under no debugger, and not from a setuid or unreadable file".into()
            }
            (Seccomp | Ptrace, _) => "use Linux 5.9 or later, on x86-64 or, for all but clock, on 64-bit Arm".into(),
        }
    }
}

/// The settings that can be behind a refusal. Most give the same error number.
#[derive(Default)]
struct Restrictions {
    /// The kinds of namespace of which none may be made.
    zero_limits: Vec<&'static str>,
    /// This process is under a seccomp filter or Docker's AppArmor profile.
    is_confined: bool,
    has_ubuntu_rule: bool,
    has_debian_rule: bool,
    ptrace_scope: u32,
}

impl Restrictions {
    fn current() -> Restrictions {
        let text = |path: &str| fs::read_to_string(format!("/proc/{path}")).unwrap_or_default();
        let sysctl = |path: &str| text(&format!("sys/{path}")).trim().parse::<u32>().ok();
        let is_zero = |kind: &&str| sysctl(&format!("user/max_{kind}_namespaces")) == Some(0);
        Restrictions {
            zero_limits: NAMESPACE_KINDS.into_iter().filter(is_zero).collect(),
            is_confined: text("self/status").contains("Seccomp:\t2")
                || text("self/attr/current").starts_with("docker-default"),
            has_ubuntu_rule: sysctl("kernel/apparmor_restrict_unprivileged_userns") == Some(1),
            has_debian_rule: sysctl("kernel/unprivileged_userns_clone") == Some(0),
            ptrace_scope: sysctl("kernel/yama/ptrace_scope").unwrap_or(0),
        }
    }
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_names_the_setting_that_is_in_the_way() {
        let none = Restrictions::default;
        for (requirement, errno, restrictions, words) in [
            (Requirement::UserNamespaces, Errno::EPERM, Restrictions { has_ubuntu_rule: true, ..none() }, "apparmor_r"),
            (Requirement::Hosts, Errno::EACCES, Restrictions { has_ubuntu_rule: true, ..none() }, "apparmor_r"),
            (Requirement::UserNamespaces, Errno::EPERM, Restrictions { has_debian_rule: true, ..none() }, "_clone=1"),
            (
                Requirement::UserNamespaces,
                Errno::EPERM,
                Restrictions { has_ubuntu_rule: true, is_confined: true, ..none() },
                "seccomp=unconfined",
            ),
            (Requirement::Hosts, Errno::EOPNOTSUPP, Restrictions { is_confined: true, ..none() }, "modprobe"),
            (Requirement::Ptrace, Errno::EPERM, Restrictions { ptrace_scope: 2, ..none() }, "sudo sysctl kernel.yama"),
            (Requirement::Ptrace, Errno::EPERM, Restrictions { ptrace_scope: 3, ..none() }, "reboot"),
        ] {
            let remedy = requirement.remedy(Some(errno), &restrictions);
            assert!(remedy.contains(words), "{requirement:?}, {errno}: {remedy}");
        }
    }
}
