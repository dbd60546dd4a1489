//! What the switch needs to know of an Ethernet frame.

use super::addresses::{BROADCAST, Mac};
use etherparse::{IpNumber, NetSlice, SlicedPacket, TransportSlice};
use std::net::IpAddr;
use std::ops::RangeInclusive;

/// The ICMPv6 types of multicast listener discovery and neighbour discovery, and of the former's second version.
const DISCOVERY: [RangeInclusive<u8>; 2] = [130..=137, 143..=143];

pub(super) struct Frame {
    pub destination: IpAddr,
    /// How many bytes of a program's data it carries.
    pub payload: usize,
}

impl Frame {
    /// `None` for what is not IP, and for the kernel's own housekeeping. No host needs that, since the switch
    /// knows every address and sends multicast to all.
    pub fn parse(bytes: &[u8]) -> Option<Frame> {
        let packet = SlicedPacket::from_ethernet(bytes).ok()?;
        let (destination, inner) = match packet.net.as_ref()? {
            NetSlice::Ipv4(ip) => (ip.header().destination_addr().into(), ip.payload()),
            NetSlice::Ipv6(ip) => (ip.header().destination_addr().into(), ip.payload()),
            NetSlice::Arp(_) => return None,
        };
        let payload = match &packet.transport {
            Some(TransportSlice::Tcp(tcp)) => tcp.payload().len(),
            Some(TransportSlice::Udp(udp)) => udp.payload().len(),
            Some(TransportSlice::Icmpv6(icmp)) if DISCOVERY.iter().any(|types| types.contains(&icmp.type_u8())) => {
                return None;
            }
            _ if inner.ip_number == IpNumber::IGMP => return None,
            // This is a fragment of a large datagram.
            None if inner.ip_number == IpNumber::UDP => inner.payload.len(),
            _ => 0,
        };
        Some(Frame { destination, payload })
    }

    /// The destination's MAC address, if it is a broadcast or multicast address (RFC 1112 and RFC 2464).
    pub fn group_mac(&self) -> Option<Mac> {
        match self.destination {
            IpAddr::V4(all) if all.is_broadcast() || all == BROADCAST => Some([0xff; 6]),
            IpAddr::V4(group) if group.is_multicast() => {
                let [_, b, c, d] = group.octets();
                Some([0x01, 0x00, 0x5e, b & 0x7f, c, d])
            }
            IpAddr::V6(group) if group.is_multicast() => {
                let [.., a, b, c, d] = group.octets();
                Some([0x33, 0x33, a, b, c, d])
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::network::namespaces::addresses::Addresses;
    use etherparse::PacketBuilder;

    const HOPS: u8 = 64;

    #[test]
    fn only_a_programs_data_is_payload_and_housekeeping_is_nothing() {
        let (from, to) = (Addresses::of(1), Addresses::of(2));
        let ipv4 = || PacketBuilder::ethernet2(from.mac, from.mac).ipv4(from.ipv4.octets(), to.ipv4.octets(), HOPS);
        let ipv6 = || PacketBuilder::ethernet2(from.mac, from.mac).ipv6(from.ipv6.octets(), to.ipv6.octets(), HOPS);
        let mut frames: [Vec<u8>; 6] = Default::default();
        ipv4().tcp(1, 2, 3, 4).syn().write(&mut frames[0], b"").unwrap();
        ipv6().tcp(1, 2, 3, 4).write(&mut frames[1], b"abc").unwrap();
        ipv4().udp(1, 2).write(&mut frames[2], b"abcde").unwrap();
        ipv4().icmpv4_echo_request(1, 2).write(&mut frames[3], b"ping").unwrap();
        ipv6().icmpv6_raw(133, 0, [0; 4]).write(&mut frames[4], b"").unwrap();
        ipv6().icmpv6_raw(143, 0, [0; 4]).write(&mut frames[5], b"").unwrap();
        let payloads = frames.map(|frame| Frame::parse(&frame).map(|frame| frame.payload));
        assert_eq!(payloads, [Some(0), Some(3), Some(5), Some(0), None, None]);
    }
}
