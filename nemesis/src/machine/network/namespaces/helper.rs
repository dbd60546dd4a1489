//! Makes namespaces for a process that has threads, such as a test binary.
//!
//! Only a process with one thread may enter a user namespace. So the program is started again, and
//! before its `main` becomes a helper, which builds what it is asked for and passes back descriptors.
//! When its caller has gone, however that came about, it ends every process in the namespace.

use super::builder::{Builder, Made, Order};
use super::sandbox::isolate;
use crate::machine::{descriptors, procfs};
use anyhow::{Context, Result, anyhow};
use nix::sched::CloneFlags;
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::io::stdin;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

const ROLE: &str = "SHARDQUAKE_NETWORK_HELPER";

/// A port's index, or what went wrong.
type Reply = Result<u32, String>;

ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn become_helper() {
        if std::env::var_os(ROLE).is_some() {
            std::process::exit(i32::from(serve().is_err()));
        }
    }
}

pub(super) struct Helper {
    child: Child,
    /// The helper's end is its standard input.
    channel: OwnedFd,
}

impl Helper {
    /// Also returns the helper's user namespace.
    pub fn start() -> Result<(Helper, File)> {
        let (channel, theirs) =
            socket::socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
        let mut command = Command::new(crate::own_program()?);
        // In a group of its own, it outlives a Ctrl-C and cleans up after it.
        command.env(ROLE, "1").stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let helper = Helper { child: command.spawn().context("cannot start this program again")?, channel };
        drop(command);
        let [users] = helper.receive()?.handles()?;
        Ok((helper, users.into()))
    }

    pub fn make(&self, order: Order) -> Result<Made> {
        descriptors::send(&self.channel, &serde_json::to_vec(&order)?, &[])?;
        self.receive()
    }

    fn receive(&self) -> Result<Made> {
        let (message, handles) = descriptors::receive(&self.channel)?;
        let reply: Reply = serde_json::from_slice(&message).context("the network's helper has ended")?;
        Ok(Made { handles, port: reply.map_err(|reason| anyhow!(reason))? })
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = socket::shutdown(self.channel.as_raw_fd(), socket::Shutdown::Both);
        let _ = self.child.wait();
    }
}

fn reply(made: Result<Made>) -> Result<()> {
    let reply: Reply = made.as_ref().map(|made| made.port).map_err(|error| format!("{error:#}"));
    let handles: Vec<_> = made.iter().flat_map(|made| &made.handles).map(AsFd::as_fd).collect();
    Ok(descriptors::send(stdin(), &serde_json::to_vec(&reply)?, &handles)?)
}

fn serve() -> Result<()> {
    let mut builder = match isolate(CloneFlags::empty()).and_then(|()| Builder::new()) {
        Ok(builder) => builder,
        Err(refusal) => return reply(Err(refusal)),
    };
    reply(Ok(Made::of(File::open("/proc/self/ns/user")?.into())))?;
    let next_order = || serde_json::from_slice(&descriptors::receive(stdin()).ok()?.0).ok();
    while next_order().is_some_and(|order| reply(builder.make(order)).is_ok()) {}
    kill_members()
}

/// Kills the processes in the user namespace that this helper made, which are those of its run.
fn kill_members() -> Result<()> {
    let ours = fs::read_link("/proc/self/ns/user")?;
    let is_member = |id: &Pid| {
        let namespace = |kind| fs::read_link(format!("/proc/{id}/ns/{kind}"));
        let is_alive = namespace("net").is_ok();
        is_alive && *id != Pid::this() && namespace("user").is_ok_and(|users| users == ours)
    };
    // Some may be forking, and one that has ended shows until it is reaped.
    for _ in 0..20 {
        let members: Vec<Pid> = procfs::numbers_in("/proc")?.into_iter().map(Pid::from_raw).filter(is_member).collect();
        if members.is_empty() {
            break;
        }
        for pid in members {
            let _ = kill(pid, Signal::SIGKILL);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
