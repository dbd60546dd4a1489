//! Members as openraft keeps them.

use crate::Member;
use openraft::BasicNode;
use std::collections::BTreeMap;
use std::net::SocketAddr;

pub(super) fn address(node: &BasicNode) -> SocketAddr {
    node.addr.parse().expect("only socket addresses are stored")
}

pub(super) fn founding(members: &[Member]) -> openraft::Membership<u64, BasicNode> {
    let voters = members.iter().filter(|member| member.voter).map(|member| member.id.number).collect();
    let nodes: BTreeMap<_, _> =
        members.iter().map(|member| (member.id.number, BasicNode::new(member.address))).collect();
    openraft::Membership::new(vec![voters], nodes).expect("every voter is a node")
}
