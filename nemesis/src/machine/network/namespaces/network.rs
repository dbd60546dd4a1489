//! The network and its hosts, as callers see them.

use super::addresses::Addresses;
use super::builder::{Builder, Made, Order};
use super::helper::Helper;
use super::low_ports;
use super::sandbox::is_in_sandbox;
use super::switch::Switch;
use crate::Links;
use anyhow::{Context, Result, ensure};
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sched::{CloneFlags, setns};
use nix::sys::stat::Mode;
use nix::unistd::fchdir;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use tokio::net::{TcpSocket, TcpStream};

const MOST_HOSTS: u8 = 250;
/// The kernel's limit on a host name, in bytes.
const LONGEST_NAME: usize = 64;

/// Whoever has the rights to make namespaces.
enum Maker {
    Ourselves(Mutex<Builder>),
    Helper { helper: Mutex<Helper>, users: File },
}

impl Maker {
    fn make(&self, order: Order) -> Result<Made> {
        match self {
            Maker::Ourselves(builder) => builder.lock().unwrap().make(order),
            Maker::Helper { helper, .. } => helper.lock().unwrap().make(order),
        }
    }
}

/// The network, which lasts as long as this or any of its hosts. Every process that was placed on it ends, at the latest, when this program does.
pub struct Namespaces {
    maker: Arc<Maker>,
    switch: Arc<Switch>,
    hosts: u8,
}

/// One machine on it. The default is the caller's own.
#[derive(Clone, Default)]
pub struct Host {
    place: Option<Arc<Place>>,
    /// The host whose files its commands see, if not its own.
    files: Option<Arc<Place>>,
}

struct Place {
    number: u8,
    name: String,
    /// `Host::boot` replaces them.
    handles: Mutex<Arc<Handles>>,
    maker: Arc<Maker>,
    switch: Arc<Switch>,
}

/// A host's network, UTS, IPC and mount namespaces.
type Handles = [OwnedFd; 4];

impl Place {
    fn handles(&self) -> Arc<Handles> {
        self.handles.lock().unwrap().clone()
    }
}

fn host_name(name: &str) -> &str {
    &name[..name.floor_char_boundary(LONGEST_NAME)]
}

impl Namespaces {
    /// Makes a hub, and starts a switch there that obeys `links`. After [`enter_sandbox`](crate::enter_sandbox)
    /// the calling thread moves into the hub. Otherwise it stays, and a helper process holds the namespaces.
    pub fn start(links: Links) -> Result<Namespaces> {
        let maker = if is_in_sandbox() {
            Maker::Ourselves(Mutex::new(Builder::new()?))
        } else {
            let (helper, users) = Helper::start()?;
            Maker::Helper { helper: Mutex::new(helper), users }
        };
        let [socket] = maker.make(Order::Switch)?.handles()?;
        let switch = Switch::start(links, socket)?;
        Ok(Namespaces { maker: Arc::new(maker), switch, hosts: 0 })
    }

    /// Adds a host, which has `name` as its host name. The first gets the address 10.77.0.1, and so on.
    pub fn add_host(&mut self, name: &str) -> Result<Host> {
        ensure!(self.hosts < MOST_HOSTS, "there can be at most {MOST_HOSTS} hosts");
        let number = self.hosts + 1;
        let made = self.maker.make(Order::Host(number, host_name(name).into()));
        let made = made.with_context(|| format!("cannot make a machine for {name}"))?;
        self.hosts = number;
        self.switch.connect(name, number, made.port);
        let (maker, switch) = (self.maker.clone(), self.switch.clone());
        let place = Place { number, name: name.into(), handles: Mutex::new(Arc::new(made.handles()?)), maker, switch };
        Ok(Host { place: Some(Arc::new(place)), files: None })
    }

    /// Packets that the switch was too slow for, since the last call. They are losses that no fault asked for.
    pub fn overflows(&self) -> u32 {
        self.switch.overflows()
    }
}

impl Host {
    /// Where other hosts reach it.
    pub fn address(&self) -> Ipv4Addr {
        self.place.as_ref().map_or(Ipv4Addr::LOCALHOST, |place| Addresses::of(place.number).ipv4)
    }

    /// Has every host's `/etc/hosts` list this one under another name too.
    pub fn add_alias(&self, name: &str) -> Result<()> {
        self.place.iter().try_for_each(|place| place.maker.make(Order::Alias(place.number, name.into())).map(drop))
    }

    /// Moves the calling thread to this host, for the sockets that it makes from now on. This works
    /// only after [`enter_sandbox`](crate::enter_sandbox), and [`Host::connect`] everywhere.
    pub fn enter(&self) -> io::Result<()> {
        Ok(self.place.iter().try_for_each(|place| setns(&place.handles()[0], CloneFlags::CLONE_NEWNET))?)
    }

    /// Opens a TCP connection from this host.
    pub async fn connect(&self, to: impl Into<SocketAddr>) -> io::Result<TcpStream> {
        let to = to.into();
        let Some(place) = &self.place else { return TcpStream::connect(to).await };
        let made = place.maker.make(Order::Socket { host: place.number, is_ipv6: to.is_ipv6() });
        let [socket] = made.and_then(Made::handles).map_err(io::Error::other)?;
        TcpSocket::from_std_stream(socket.into()).connect(to).await
    }

    /// This host, with the files and the shared memory of another. Its commands then reach a node through the
    /// network from here, and also through a Unix socket in the node's own `/tmp`.
    pub fn with_files_of(&self, other: &Host) -> Host {
        Host { place: self.place.clone(), files: other.place.clone() }
    }

    /// Makes a command run on this host.
    pub fn place(&self, command: &mut Command) {
        let Some(place) = self.place.clone() else { return };
        let is_ready = self.files.is_some() || place.maker.make(Order::Share(place.number)).is_ok();
        for (name, value) in [("HOSTNAME", host_name(&place.name)), ("TMPDIR", "/tmp")] {
            if std::env::var_os(name).is_some() && command.get_envs().all(|(given, _)| given != name) {
                command.env(name, value);
            }
        }
        let (own, files) = (place.handles(), self.files.as_ref().unwrap_or(&place).handles());
        let needs_capability = low_ports::need_capability();
        let enter = move || {
            if !is_ready {
                return Err(io::Error::from_raw_os_error(libc::EHOSTDOWN));
            }
            if let Maker::Helper { users, .. } = &*place.maker {
                setns(users, CloneFlags::CLONE_NEWUSER)?;
            }
            let ([network, host_name, ..], [.., ipc, mounts]) = (&*own, &*files);
            setns(network, CloneFlags::CLONE_NEWNET)?;
            setns(host_name, CloneFlags::CLONE_NEWUTS)?;
            setns(ipc, CloneFlags::CLONE_NEWIPC)?;
            if needs_capability {
                low_ports::keep_capability();
            }
            enter_mounts(mounts)
        };
        // SAFETY: it makes only system calls.
        unsafe {
            command.pre_exec(enter);
        }
    }

    /// Silences the host until it boots.
    pub(crate) fn cut_power(&self) {
        self.place.iter().for_each(|place| place.switch.disconnect(place.number));
    }

    /// Brings the host back if its power has been cut. It has a new network stack, which knows none of the old
    /// connections, and so answers their next segments with a reset.
    pub(crate) fn boot(&self) -> Result<()> {
        let Some(place) = self.place.as_ref().filter(|place| !place.switch.is_connected(place.number)) else {
            return Ok(());
        };
        let made = place.maker.make(Order::Boot(place.number))?;
        let port = made.port;
        *place.handles.lock().unwrap() = Arc::new(made.handles()?);
        place.switch.connect(&place.name, place.number, port);
        Ok(())
    }
}

/// Entering a mount namespace leaves the working directory, so this goes back there. It allocates nothing.
fn enter_mounts(mounts: &OwnedFd) -> io::Result<()> {
    let before = open(c".", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty());
    let mut path = [0; libc::PATH_MAX as usize];
    // SAFETY: the kernel writes at most that many bytes.
    let has_path = !unsafe { libc::getcwd(path.as_mut_ptr(), path.len()) }.is_null();
    setns(mounts, CloneFlags::CLONE_NEWNS)?;
    // SAFETY: the path ends with a zero.
    let is_back = has_path && unsafe { libc::chdir(path.as_ptr()) } == 0;
    // No path leads to a directory that has been deleted, or that is below one which this user may not search.
    if !is_back && let Ok(before) = before {
        fchdir(before)?;
    }
    Ok(())
}
