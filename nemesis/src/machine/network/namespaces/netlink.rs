//! The requests to the kernel that set up a host's network, in the calling thread's namespace.

use super::addresses::{Addresses, BROADCAST, IPV4_PREFIX, IPV6_PREFIX};
use anyhow::Result;
use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage};
use netlink_packet_route::link::{InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage};
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteProtocol, RouteScope, RouteType,
};
use nix::errno::Errno;
use nix::libc;
use nix::net::if_::if_nametoindex;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};
use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;

const ETHTOOL_STXCSUM: u32 = 0x17;

fn link(name: &str, flags: LinkFlags) -> LinkMessage {
    let mut link = LinkMessage::default();
    link.header.flags = flags;
    link.header.change_mask = flags;
    link.attributes.push(LinkAttribute::IfName(name.into()));
    link
}

fn request(request: RouteNetlinkMessage, flags: u16) -> Result<()> {
    let mut message = NetlinkMessage::from(request);
    message.header.flags = flags | NLM_F_REQUEST | NLM_F_ACK;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);

    let kernel = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;
    send(kernel.as_raw_fd(), &bytes, MsgFlags::empty())?;
    let mut reply = [0; 4096];
    let length = recv(kernel.as_raw_fd(), &mut reply, MsgFlags::empty())?;
    match NetlinkMessage::<RouteNetlinkMessage>::deserialize(&reply[..length])?.payload {
        NetlinkPayload::Error(refusal) if refusal.code.is_some() => Err(refusal.to_io().into()),
        _ => Ok(()),
    }
}

/// Returns the interface's index.
pub(super) fn bring_up(name: &str) -> Result<u32> {
    request(RouteNetlinkMessage::NewLink(link(name, LinkFlags::Up)), 0)?;
    Ok(if_nametoindex(name)?)
}

/// Gives this namespace an `eth0` whose other end is `port` in the hub.
pub(super) fn plug_in(addresses: Addresses, port: &str, hub: &File) -> Result<()> {
    let mut peer = link(port, LinkFlags::empty());
    peer.attributes.push(LinkAttribute::NetNsFd(hub.as_raw_fd()));
    let veth = vec![LinkInfo::Kind(InfoKind::Veth), LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer)))];
    let mut eth0 = link("eth0", LinkFlags::Noarp);
    eth0.attributes.extend([LinkAttribute::Address(addresses.mac.into()), LinkAttribute::LinkInfo(veth)]);
    request(RouteNetlinkMessage::NewLink(eth0), NLM_F_CREATE)?;
    compute_checksums()?;
    bring_up("lo")?;

    let eth0 = bring_up("eth0")?;
    add_address(eth0, addresses.ipv4.into())?;
    // There is no default route, so that a program which calls the outside world fails at once.
    add_route(eth0, Ipv4Addr::new(224, 0, 0, 0), 4)?;
    add_route(eth0, Ipv4Addr::BROADCAST, 32)?;
    // The kernel would add the link-local address itself, but only a moment later.
    for address in [addresses.link_local, addresses.ipv6] {
        let Err(error) = add_address(eth0, address.into()) else { continue };
        let errno = error.downcast_ref::<std::io::Error>().and_then(|error| error.raw_os_error());
        // The last two mean that this kernel has no IPv6, or has it switched off.
        if !matches!(errno, Some(libc::EEXIST | libc::EOPNOTSUPP | libc::EACCES)) {
            return Err(error);
        }
    }
    Ok(())
}

fn add_address(interface: u32, address: IpAddr) -> Result<()> {
    let mut message = AddressMessage::default();
    message.header.index = interface;
    message.attributes.push(AddressAttribute::Local(address));
    if address.is_ipv4() {
        message.header.family = netlink_packet_route::AddressFamily::Inet;
        message.header.prefix_len = IPV4_PREFIX;
        message.attributes.push(AddressAttribute::Broadcast(BROADCAST));
    } else {
        message.header.family = netlink_packet_route::AddressFamily::Inet6;
        message.header.prefix_len = IPV6_PREFIX;
        message.header.flags = AddressHeaderFlags::Nodad;
    }
    request(RouteNetlinkMessage::NewAddress(message), NLM_F_CREATE)
}

fn add_route(interface: u32, destination: Ipv4Addr, prefix: u8) -> Result<()> {
    let mut route = RouteMessage::default();
    route.header.address_family = netlink_packet_route::AddressFamily::Inet;
    route.header.destination_prefix_length = prefix;
    route.header.table = RouteHeader::RT_TABLE_MAIN;
    route.header.protocol = RouteProtocol::Boot;
    route.header.scope = RouteScope::Link;
    route.header.kind = RouteType::Unicast;
    route
        .attributes
        .extend([RouteAttribute::Destination(RouteAddress::Inet(destination)), RouteAttribute::Oif(interface)]);
    request(RouteNetlinkMessage::NewRoute(route), NLM_F_CREATE)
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
