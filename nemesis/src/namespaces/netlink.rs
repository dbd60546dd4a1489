//! The three requests to the kernel that set up a host, in the calling thread's namespace.

use anyhow::Result;
use nix::errno::Errno;
use nix::libc::{self, IFLA_ADDRESS, IFLA_IFNAME, IFLA_INFO_DATA, IFLA_INFO_KIND, IFLA_LINKINFO, IFLA_NET_NS_FD};
use nix::net::if_::if_nametoindex;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};
use std::fs::File;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;

/// With one address for all and no ARP, a frame needs no rewriting on its way.
const MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const VETH_INFO_PEER: u16 = 1;
const ETHTOOL_STXCSUM: u32 = 0x17;

fn attribute(kind: u16, payload: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + payload.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), payload].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// An `ifinfomsg` that sets `flags` on an interface, and the interface's name.
fn link(name: &str, flags: i32) -> Vec<u8> {
    [&[0; 8][..], &flags.to_ne_bytes(), &flags.to_ne_bytes(), &attribute(IFLA_IFNAME, format!("{name}\0").as_bytes())]
        .concat()
}

fn request(kind: u16, flags: i32, body: &[u8]) -> Result<()> {
    let kernel = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;
    let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let message =
        [&(16 + body.len() as u32).to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body]
            .concat();
    send(kernel.as_raw_fd(), &message, MsgFlags::empty())?;
    let mut reply = [0; 1024];
    recv(kernel.as_raw_fd(), &mut reply, MsgFlags::empty())?;
    match i32::from_ne_bytes(reply[16..20].try_into()?) {
        0 => Ok(()),
        error => Err(Errno::from_raw(-error).into()),
    }
}

/// Returns the interface's index.
pub(super) fn bring_up(name: &str) -> Result<u32> {
    request(libc::RTM_NEWLINK, 0, &link(name, libc::IFF_UP))?;
    Ok(if_nametoindex(name)?)
}

/// Gives this namespace an `eth0` whose other end is `port` in the hub.
pub(super) fn plug_in(address: Ipv4Addr, port: &str, hub: &File) -> Result<()> {
    let peer = [link(port, 0), attribute(IFLA_NET_NS_FD, &hub.as_raw_fd().to_ne_bytes())].concat();
    let kind =
        [attribute(IFLA_INFO_KIND, b"veth"), attribute(IFLA_INFO_DATA, &attribute(VETH_INFO_PEER, &peer))].concat();
    let pair = [link("eth0", libc::IFF_NOARP), attribute(IFLA_ADDRESS, &MAC), attribute(IFLA_LINKINFO, &kind)].concat();
    request(libc::RTM_NEWLINK, libc::NLM_F_CREATE, &pair)?;
    compute_checksums()?;
    bring_up("lo")?;
    let on_eth0 = [
        &[libc::AF_INET as u8, 24, 0, 0][..],
        &bring_up("eth0")?.to_ne_bytes(),
        &attribute(libc::IFA_LOCAL, &address.octets()),
    ]
    .concat();
    request(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &on_eth0)
}

/// A veth leaves checksums to hardware that is not there, and the receiver would drop every packet.
fn compute_checksums() -> Result<()> {
    let (any_socket, mut offload_off) = (UdpSocket::bind("0.0.0.0:0")?, [ETHTOOL_STXCSUM, 0]);
    let ifr_name = std::array::from_fn(|at| b"eth0".get(at).map_or(0, |&byte| byte as _));
    let request =
        libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_data: offload_off.as_mut_ptr().cast() } };
    // SAFETY: the request and the `ethtool_value` that it points to outlive the call.
    Errno::result(unsafe { libc::ioctl(any_socket.as_raw_fd(), libc::SIOCETHTOOL as _, &request) })?;
    Ok(())
}
