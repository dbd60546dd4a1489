//! The three requests to the kernel that set up a host, in the calling thread's namespace.

use anyhow::Result;
use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage};
use nix::errno::Errno;
use nix::libc;
use nix::net::if_::if_nametoindex;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};
use std::fs::File;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;

/// With one address for all and no ARP, a frame needs no rewriting on its way.
const MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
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
pub(super) fn plug_in(address: Ipv4Addr, port: &str, hub: &File) -> Result<()> {
    let mut peer = link(port, LinkFlags::empty());
    peer.attributes.push(LinkAttribute::NetNsFd(hub.as_raw_fd()));
    let veth = vec![LinkInfo::Kind(InfoKind::Veth), LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer)))];
    let mut eth0 = link("eth0", LinkFlags::Noarp);
    eth0.attributes.extend([LinkAttribute::Address(MAC.into()), LinkAttribute::LinkInfo(veth)]);
    request(RouteNetlinkMessage::NewLink(eth0), NLM_F_CREATE)?;
    compute_checksums()?;
    bring_up("lo")?;

    let mut on_eth0 = AddressMessage::default();
    on_eth0.header.family = netlink_packet_route::AddressFamily::Inet;
    on_eth0.header.prefix_len = 24;
    on_eth0.header.index = bring_up("eth0")?;
    on_eth0.attributes.push(AddressAttribute::Local(address.into()));
    request(RouteNetlinkMessage::NewAddress(on_eth0), NLM_F_CREATE)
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
