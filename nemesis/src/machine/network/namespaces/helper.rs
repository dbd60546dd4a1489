//! Makes namespaces for a process that has threads, such as a test binary.
//!
//! Only a process with one thread may enter a user namespace. So the program is started again, and
//! before its `main` becomes a helper, which builds what it is asked for and passes back descriptors.
//! When its caller has gone, however that came about, it ends every process in the namespace.

use super::builder::{Builder, MOST_HANDLES, Made, Order};
use super::sandbox::isolate;
use anyhow::{Context, Result, anyhow};
use nix::sched::CloneFlags;
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{self, AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

const ROLE: &str = "SHARDQUAKE_NETWORK_HELPER";
/// The helper's end of the channel is its standard input.
const CHANNEL: RawFd = 0;
const MESSAGE_BYTES: usize = 4096;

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
        socket::send(self.channel.as_raw_fd(), &serde_json::to_vec(&order)?, MsgFlags::MSG_NOSIGNAL)?;
        self.receive()
    }

    fn receive(&self) -> Result<Made> {
        let mut bytes = [0; MESSAGE_BYTES];
        let mut slices = [IoSliceMut::new(&mut bytes)];
        let mut space = nix::cmsg_space!([RawFd; MOST_HANDLES]);
        let message =
            socket::recvmsg::<()>(self.channel.as_raw_fd(), &mut slices, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
        let handles = message.cmsgs()?.flat_map(|control| match control {
            ControlMessageOwned::ScmRights(handles) => handles,
            _ => Vec::new(),
        });
        // SAFETY: the kernel has just made these descriptors, and nothing else knows of them.
        let handles = handles.map(|raw| unsafe { OwnedFd::from_raw_fd(raw) }).collect();
        let length = message.bytes;
        let reply: Reply = serde_json::from_slice(&bytes[..length]).context("the network's helper has ended")?;
        let port = reply.map_err(|reason| anyhow!(reason))?;
        Ok(Made { handles, port })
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
    let handles: Vec<RawFd> = made.iter().flat_map(|made| &made.handles).map(AsRawFd::as_raw_fd).collect();
    let bytes = serde_json::to_vec(&reply)?;
    let controls = [ControlMessage::ScmRights(&handles)];
    socket::sendmsg::<()>(CHANNEL, &[IoSlice::new(&bytes)], &controls, MsgFlags::MSG_NOSIGNAL, None)?;
    Ok(())
}

fn next_order() -> Option<Order> {
    let mut bytes = [0; MESSAGE_BYTES];
    let length = socket::recv(CHANNEL, &mut bytes, MsgFlags::empty()).ok()?;
    serde_json::from_slice(&bytes[..length]).ok()
}

fn serve() -> Result<()> {
    let mut builder = match isolate(CloneFlags::empty()).and_then(|()| Builder::new()) {
        Ok(builder) => builder,
        Err(refusal) => return reply(Err(refusal)),
    };
    reply(Ok(Made::of(File::open("/proc/self/ns/user")?.into())))?;
    while next_order().is_some_and(|order| reply(builder.make(order)).is_ok()) {}
    kill_members()
}

/// Kills the processes in the user namespace that this helper made, which are those of its run.
fn kill_members() -> Result<()> {
    let ours = fs::read_link("/proc/self/ns/user")?;
    // Some may be forking, and one that has ended shows until it is reaped.
    for _ in 0..20 {
        let member = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
            let is_alive = fs::read_link(entry.path().join("ns/net")).is_ok();
            (is_alive && pid != Pid::this() && fs::read_link(entry.path().join("ns/user")).ok()? == ours).then_some(pid)
        };
        let members: Vec<Pid> = fs::read_dir("/proc")?.flatten().filter_map(member).collect();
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
