//! The requests to the kernel that set up a host's network, in the calling thread's namespace. netlink(7) and
//! rtnetlink(7) give their layouts.

use super::addresses::{Addresses, BROADCAST, IPV4_PREFIX, IPV6_PREFIX};
use anyhow::Result;
use nix::errno::Errno;
use nix::libc::{self, NLM_F_CREATE, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWROUTE};
use nix::net::if_::if_nametoindex;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};
use std::fs::File;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;

const ETHTOOL_STXCSUM: u32 = 0x17;
const VETH_INFO_PEER: u16 = 1;
const HEADER_BYTES: usize = size_of::<libc::nlmsghdr>();

/// An `rtattr` with its value and its padding.
fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// An `ifinfomsg` that sets these flags and leaves the others, with the interface's name.
fn link(name: &str, flags: i32) -> Vec<u8> {
    let name = attribute(libc::IFLA_IFNAME, format!("{name}\0").as_bytes());
    [&[0; 8][..], &flags.to_ne_bytes(), &flags.to_ne_bytes(), &name].concat()
}

fn request(kind: u16, flags: i32, parts: &[&[u8]]) -> nix::Result<()> {
    let (body, flags) = (parts.concat(), (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16);
    let length = (HEADER_BYTES + body.len()) as u32;
    let message = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat();
    let kernel = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;
    send(kernel.as_raw_fd(), &message, MsgFlags::empty())?;
    // The reply's header is followed by a negated error number, and then by what is of no interest.
    let mut reply = [0; HEADER_BYTES + 4];
    recv(kernel.as_raw_fd(), &mut reply, MsgFlags::empty())?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(Errno::from_raw(-error)),
    }
}

/// Returns the interface's index.
pub(super) fn bring_up(name: &str) -> Result<u32> {
    request(RTM_NEWLINK, 0, &[&link(name, libc::IFF_UP)])?;
    Ok(if_nametoindex(name)?)
}

/// Gives this namespace an `eth0` whose other end is `port` in the hub.
pub(super) fn plug_in(addresses: Addresses, port: &str, hub: &File) -> Result<()> {
    let peer = [link(port, 0), attribute(libc::IFLA_NET_NS_FD, &hub.as_raw_fd().to_ne_bytes())].concat();
    let peer = attribute(libc::IFLA_INFO_DATA, &attribute(VETH_INFO_PEER, &peer));
    let veth = attribute(libc::IFLA_LINKINFO, &[attribute(libc::IFLA_INFO_KIND, b"veth\0"), peer].concat());
    let mac = attribute(libc::IFLA_ADDRESS, &addresses.mac);
    request(RTM_NEWLINK, NLM_F_CREATE, &[&link("eth0", libc::IFF_NOARP), &mac, &veth])?;
    compute_checksums()?;
    bring_up("lo")?;

    let eth0 = bring_up("eth0")?.to_ne_bytes();
    // An `ifaddrmsg` has the family, the length of the prefix, flags, a scope and the interface.
    let add_address = |family: i32, prefix: u8, flags: u32, address: &[u8], more: &[u8]| {
        let address = attribute(libc::IFA_LOCAL, address);
        request(RTM_NEWADDR, NLM_F_CREATE, &[&[family as u8, prefix, flags as u8, 0], &eth0, &address, more])
    };
    let broadcast = attribute(libc::IFA_BROADCAST, &BROADCAST.octets());
    add_address(libc::AF_INET, IPV4_PREFIX, 0, &addresses.ipv4.octets(), &broadcast)?;
    // There is no default route, so that a program which calls the outside world fails at once.
    for (destination, prefix) in [(Ipv4Addr::new(224, 0, 0, 0), 4), (Ipv4Addr::BROADCAST, 32)] {
        // An `rtmsg` has the family, the lengths of two prefixes, a type of service, the route's kind, and flags.
        let kind = [libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RT_SCOPE_LINK, libc::RTN_UNICAST];
        let (to, through) = (attribute(libc::RTA_DST, &destination.octets()), attribute(libc::RTA_OIF, &eth0));
        request(RTM_NEWROUTE, NLM_F_CREATE, &[&[libc::AF_INET as u8, prefix, 0, 0], &kind, &[0; 4], &to, &through])?;
    }
    // The kernel would add the link-local address itself, but only a moment later.
    for address in [addresses.link_local, addresses.ipv6] {
        match add_address(libc::AF_INET6, IPV6_PREFIX, libc::IFA_F_NODAD, &address.octets(), &[]) {
            // The last two mean that this kernel has no IPv6, or has it switched off.
            Err(Errno::EEXIST | Errno::EOPNOTSUPP | Errno::EACCES) => {}
            other => other?,
        }
    }
    Ok(())
}

/// A veth leaves checksums to hardware that is not there, and the receiver would drop every packet.
fn compute_checksums() -> Result<()> {
    let any_socket = UdpSocket::bind("0.0.0.0:0")?;
    let mut offload_off = [ETHTOOL_STXCSUM, 0];
    let ifr_name = std::array::from_fn(|at| b"eth0".get(at).map_or(0, |&byte| byte as _));
    let request =
        libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_data: offload_off.as_mut_ptr().cast() } };
    // SAFETY: the request and the `ethtool_value` that it points to outlive the call.
    Errno::result(unsafe { libc::ioctl(any_socket.as_raw_fd(), libc::SIOCETHTOOL as _, &request) })?;
    Ok(())
}
