use super::instruments::UnderTest;
use super::run::NodeArgs;
use super::state::Node;
use crate::cluster::{Cluster, Shape};
use crate::controller::{Members, Registration};
use crate::group::Handover;
use crate::protocol::raft::RaftMessage;
use crate::protocol::{Refusal, Reply, Request};
use crate::rpc::{Credentials, Endpoint};
use crate::{ConfigNum, GroupId, ShardId, limits};
use std::net::UdpSocket;
use std::time::Duration;

#[tokio::test]
async fn a_certificate_opens_only_its_own_messages_and_clients_are_limited() {
    let root = tempfile::tempdir().unwrap();
    let members = Shape { groups: 2, replicas: 1, observers: 0, shards: 1 }.on_free_ports().unwrap();
    let cluster = Cluster::create(root.path(), 1, 1 << 20, &members, Default::default()).unwrap();
    let (target, neighbour) = (members[1], members[2]);
    let endpoint = |folder: &std::path::Path, name| {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        Endpoint::client(socket, &Credentials::load(folder, name).unwrap(), Default::default()).unwrap()
    };
    let (client, other_group) = (endpoint(root.path(), "client"), endpoint(&cluster.node_folder(neighbour.id), "node"));
    let ask = async |from: &Endpoint, request| {
        from.call::<Reply>(target.into(), &request, Duration::from_secs(60)).await.unwrap().err()
    };

    let args = NodeArgs { folder: cluster.node_folder(target.id), listen: None, inherit_socket: false };
    let node = Node::start(&args, UnderTest::default()).await.unwrap();

    let checks = async {
        let handover = Handover { config: ConfigNum(1), shard: ShardId(0) };
        let registration =
            Registration { group: GroupId(1), incarnation: 0, members: Members::default(), settled: ConfigNum(0) };
        let register = || Request::Register(registration.clone());
        let vote = || Request::Raft(Box::new(RaftMessage::HighestVote));
        let announce = || Request::Announce(Default::default());
        let forbidden = Some(Refusal::Invalid("this certificate may not send that message".into()));
        let moves = [
            Request::Pull(handover, None),
            Request::CatchUp { handover, after: 0, force_freeze: true },
            Request::Release(handover),
        ];
        for request in [vote(), register(), announce()].into_iter().chain(moves) {
            assert_eq!(ask(&client, request).await, forbidden);
        }
        for request in [vote(), register(), announce()] {
            assert_eq!(ask(&other_group, request).await, forbidden);
        }
        assert_ne!(ask(&other_group, Request::Pull(handover, None)).await, forbidden);

        let too_many = Request::Gets(vec!["k".into(); limits::BATCH_OPERATIONS + 1]);
        assert!(matches!(ask(&client, too_many).await, Some(Refusal::Invalid(reason)) if reason.contains("1 to 128")));

        let _all_taken = node.in_flight.try_acquire_many(limits::REQUESTS_IN_FLIGHT as u32).unwrap();
        assert_eq!(ask(&client, Request::Status).await, Some(Refusal::Busy));
        assert_eq!(ask(&other_group, Request::Status).await, None);
    };
    tokio::select! {
        biased;
        () = node.router.endpoint().serve(node.clone()) => unreachable!(),
        () = checks => {}
    }
}
