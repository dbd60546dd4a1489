//! A host's addresses, which all follow from its number. Hosts are numbered from 1.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub(super) const IPV4_PREFIX: u8 = 24;
pub(super) const IPV6_PREFIX: u8 = 64;
pub(super) const BROADCAST: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 255);

pub(super) type Mac = [u8; 6];

#[derive(Clone, Copy)]
pub(crate) struct Addresses {
    pub mac: Mac,
    pub ipv4: Ipv4Addr,
    pub ipv6: Ipv6Addr,
    pub link_local: Ipv6Addr,
}

impl Addresses {
    pub fn of(host: u8) -> Addresses {
        let number = u16::from(host);
        // The twelfth host is fd77::12, so that a template can write the address.
        let decimal_digits = (number / 100) << 8 | (number / 10 % 10) << 4 | (number % 10);
        Addresses {
            mac: [2, 0, 10, 77, 0, host],
            ipv4: Ipv4Addr::new(10, 77, 0, host),
            ipv6: Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, decimal_digits),
            // The kernel derives this one from the MAC address, as RFC 4291 says.
            link_local: Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0x0aff, 0xfe4d, number),
        }
    }

    pub fn has(&self, address: IpAddr) -> bool {
        address == self.ipv4 || address == self.ipv6 || address == self.link_local
    }
}
