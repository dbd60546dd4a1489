use super::instruments::UnderTest;
use super::run::NodeArgs;
use super::state::Node;
use super::throttle::Throttle;
use crate::cluster::{Cluster, Shape};
use crate::controller::{Change, Members, Registration};
use crate::duplicates::WriteId;
use crate::group::{Handover, KeyWrite, MigrationStep, Write};
use crate::protocol::raft::RaftMessage;
use crate::protocol::{Answer, Command, Refusal, Reply, Request};
use crate::rpc::{Credentials, Endpoint};
use crate::{Config, ConfigNum, GroupId, ShardId, limits};
use futures_util::future::join_all;
use std::net::UdpSocket;
use std::sync::Arc;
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
            Request::CatchUp { handover, after: 0, is_stalled: true },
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

/// The test is the new owner, and between two of its rounds clients offer twice as much as a round takes.
#[tokio::test]
async fn a_shard_whose_writers_outrun_its_move_serves_until_one_answer_holds_the_rest() {
    let root = tempfile::tempdir().unwrap();
    let members = Shape { groups: 1, replicas: 1, observers: 0, shards: 1 }.on_free_ports().unwrap();
    let cluster = Cluster::create(root.path(), 1, 1 << 30, &members, Default::default()).unwrap();
    let listen = Some(([127, 0, 0, 1], 0).into());
    let args = NodeArgs { folder: cluster.node_folder(members[1].id), listen, inherit_socket: false };
    let mut node = Node::start(&args, UnderTest::default()).await.unwrap();
    Arc::get_mut(&mut node).unwrap().throttle = Throttle::new(Duration::from_secs(3600));

    let (handover, mut config) = (Handover { config: ConfigNum(3), shard: ShardId(0) }, Config::empty(1));
    for change in [Change::Join(vec![GroupId(1)]), Change::Join(vec![GroupId(2)]), Change::Leave(vec![GroupId(1)])] {
        config = config.after(&change).unwrap();
        while node.replica.propose(Command::Step(MigrationStep::Adopt(config.clone().into()))).await.is_err() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
    let mut clients = 0..;
    let mut offer = async || {
        let put = |client: u64| KeyWrite {
            id: WriteId { client, sequence: 1, seen: 0 },
            key: client.to_string().into(),
            change: Write::Put(vec![1; 32 << 10].into()),
        };
        let replies = join_all(clients.by_ref().take(16).map(|client| node.write(put(client), false))).await;
        replies.iter().filter(|reply| !matches!(reply, Err(Refusal::NotYet(_)))).count()
    };
    let mut after = 0;
    let mut take = async |is_stalled| {
        let Ok(Answer::Changes(changes)) = node.give_changes(handover, after, None, is_stalled).await else { panic!() };
        after = changes.upto;
        let serves = node.group(|group| group.serving("any key").is_ok()).unwrap();
        assert_eq!(serves, changes.duplicates.is_none(), "only the last answer finds the shard frozen");
        changes.behind
    };

    let mut behind = Vec::new();
    for _ in 0..3 {
        assert_eq!(offer().await, 16);
        behind.push(take(false).await);
    }
    assert_eq!(behind, [8, 16, 24]);
    behind.clear();
    while let left @ 1.. = take(true).await {
        behind.push(left);
        assert_eq!(offer().await, 3);
    }
    assert_eq!(behind, [16, 11, 6, 1]);
}
