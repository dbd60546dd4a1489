//! Internet addresses, as calls take and give them, and the hosts that they belong to.

use super::state::Outcome;
use crate::machine::clock::process::{read, read_bytes, write, write_bytes};
use crate::machine::network::namespaces::addresses::Addresses;
use nix::libc;
use nix::unistd::Pid;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};

/// `None` for an address of another family than the Internet's.
pub(super) fn read_address(id: Pid, address: u64, length: u64) -> Outcome<Option<SocketAddr>> {
    let mut bytes = [0; size_of::<libc::sockaddr_in6>()];
    let length = (length as u32 as usize).min(bytes.len());
    read_bytes(id, address, &mut bytes[..length])?;
    let [low, high, port_high, port_low, a, b, c, d, ipv6 @ .., _, _, _, _] = bytes;
    let port = u16::from_be_bytes([port_high, port_low]);
    Ok(match i32::from(u16::from_ne_bytes([low, high])) {
        libc::AF_INET => Some((Ipv4Addr::new(a, b, c, d), port).into()),
        libc::AF_INET6 => Some((Ipv6Addr::from(ipv6), port).into()),
        _ => None,
    })
}

/// Fills in a buffer as far as its length allows, and then sets that length. A null pointer gets nothing.
pub(super) fn write_sized(id: Pid, [buffer, length]: [u64; 2], bytes: &[u8]) -> Outcome<()> {
    if buffer != 0 {
        write_bytes(id, buffer, &bytes[..bytes.len().min(read::<u32>(id, length)? as usize)])?;
        write(id, length, &(bytes.len() as u32))?;
    }
    Ok(())
}

pub(super) fn write_address(id: Pid, place: [u64; 2], address: SocketAddr, is_ipv6: bool) -> Outcome<()> {
    let start = |family: i32| [(family as u16).to_ne_bytes(), address.port().to_be_bytes()].concat();
    let long = |ip: Ipv6Addr| [&start(libc::AF_INET6)[..], &[0; 4], &ip.octets(), &[0; 4]].concat();
    let bytes = match address.ip() {
        IpAddr::V4(ip) if is_ipv6 => long(ip.to_ipv6_mapped()),
        IpAddr::V4(ip) => [&start(libc::AF_INET)[..], &ip.octets(), &[0; 8]].concat(),
        IpAddr::V6(ip) => long(ip),
    };
    write_sized(id, place, &bytes)
}

/// The host on whose network the socket was made, or 0 for none.
pub(super) fn host_of(socket: &OwnedFd) -> u8 {
    // An `ifreq` is a name, and then an address after its family.
    let mut request = [0; size_of::<libc::ifreq>()];
    request[..4].copy_from_slice(b"eth0");
    // SAFETY: the kernel stays within the structure.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFHWADDR as _, request.as_mut_ptr()) };
    let mac = &request[libc::IFNAMSIZ + 2..][..6];
    if mac == Addresses::of(mac[5]).mac { mac[5] } else { 0 }
}

/// The host that has this address, as seen from `from`.
pub(super) fn host_at(address: IpAddr, from: u8) -> Option<u8> {
    let address = address.to_canonical();
    if address.is_loopback() || address.is_unspecified() {
        return Some(from);
    }
    (1..u8::MAX).find(|&host| from != 0 && Addresses::of(host).has(address))
}

/// The address from which a host reaches `to`.
pub(super) fn source(host: u8, to: IpAddr) -> IpAddr {
    match (to, to.is_loopback() || to.is_unspecified()) {
        (IpAddr::V4(_), true) => Ipv4Addr::LOCALHOST.into(),
        (IpAddr::V6(_), true) => Ipv6Addr::LOCALHOST.into(),
        (IpAddr::V4(_), false) => Addresses::of(host).ipv4.into(),
        (IpAddr::V6(_), false) => Addresses::of(host).ipv6.into(),
    }
}
