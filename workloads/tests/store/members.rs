use crate::fixture::*;
use std::time::{Duration, Instant};
use system::{Error, GroupId, Role};

/// Takes voters down one at a time, the leader last, since a leader is the one that might carry on.
async fn serves_down_to(voters: u64, observers: u64, quorum: u64) {
    let mut store = Store::start(1, voters, observers, &[1]).await;
    store.client.transfer_leadership(id("g1n1")).await.unwrap();
    let mut down: Vec<_> = (quorum + 1..=voters).map(|number| store.kill(&format!("g1n{number}"))).collect();
    store.fill("x").await;
    store.expect([0], "x").await;

    down.push(store.kill(&format!("g1n{quorum}")));
    let (key, (mut reader, mut writer)) = (key(0, 0), (store.hasty(), store.hasty()));
    let (read, write) = tokio::join!(reader.get(&key), writer.put(&key, "x"));
    assert!(read.is_err() && write.is_err(), "{} of {voters} served: {read:?}, {write:?}", quorum - 1);
    for number in voters + 1..=voters + observers {
        eventually("the observer answers", async || {
            store.status(&format!("g1n{number}")).await.is_some_and(|status| status.role == Role::Observer)
        })
        .await;
    }
    down.pop();
    store.expect([0], "x").await;
}

#[tokio::test]
async fn two_of_three_serve_and_one_with_two_observers_does_not() {
    serves_down_to(3, 2, 2).await;
}

#[tokio::test]
async fn three_of_four_serve_and_two_do_not() {
    serves_down_to(4, 0, 3).await;
}

#[tokio::test]
async fn three_of_five_serve_and_two_do_not() {
    serves_down_to(5, 0, 3).await;
}

#[tokio::test]
async fn a_sole_voter_writes_nothing_while_it_is_only_read() {
    let store = Store::start(1, 1, 0, &[1]).await;
    store.fill("x").await;
    let before = store.status("g1n1").await.unwrap().applied;
    let many_heartbeats_later = Instant::now() + Duration::from_secs(1);
    while Instant::now() < many_heartbeats_later {
        store.expect([0], "x").await;
    }
    assert_eq!(store.status("g1n1").await.unwrap().applied, before);
}

#[tokio::test]
async fn clients_and_groups_find_a_controller_and_a_group_whose_every_node_is_new() {
    let mut store = Store::start(2, 2, 0, &[1]).await;
    store.fill("x").await;
    let mut bystander = store.client_on("bystander");
    // Group 2 sleeps through it all, and is then the only one whose address the bystander has.
    let down = store.kill("g2");
    for (group, prefix) in [(0, "c"), (1, "g1")] {
        for old in store.named(prefix) {
            let new = store.add_observer(group).await;
            store.client.promote(new).await.unwrap();
            store.client.transfer_leadership(id(&old)).await.unwrap();
            store.client.remove(id(&old)).await.unwrap();
            store.processes.retire(&old);
        }
    }
    drop(down);
    assert_eq!(bystander.get(&key(0, 0)).await.unwrap().unwrap(), "x");
    store.client.join(&ids(&[2])).await.unwrap();
    store.client.leave(&ids(&[1])).await.unwrap();
    eventually("group 1 is drained", async || store.client.progress().await.unwrap().drained.contains(&GroupId(1)))
        .await;
    store.expect(0..SHARDS, "x").await;
    let names: Vec<String> = bystander.status().await.iter().map(|(member, _)| member.id.to_string()).collect();
    assert_eq!(names, ["c3", "c4", "g1n3", "g1n4", "g2n1", "g2n2"]);
}

#[tokio::test]
async fn harmful_changes_of_members_are_refused() {
    let mut store = Store::start(1, 1, 1, &[1]).await;
    let refused = |outcome: Result<(), Error>, reason| {
        assert!(matches!(&outcome, Err(Error::Refused(text)) if text.contains(reason)), "{outcome:?}")
    };
    refused(store.client.remove(id("g1n1")).await, "the last voter");
    refused(store.client.remove(id("g1n9")).await, "not a member");
    refused(store.client.transfer_leadership(id("g1n2")).await, "an observer");
    let _down = store.kill("g1n2");
    assert!(store.hasty().promote(id("g1n2")).await.is_err());
    store.fill("still serving").await;

    let store = Store::start(1, 3, 0, &[1]).await;
    store.client.fork().transfer_leadership(id("g1n1")).await.unwrap();
    let _down = store.kill("g1n3");
    assert!(store.hasty().remove(id("g1n2")).await.is_err(), "the voters that would stay have no quorum");
    store.fill("still serving").await;
}

#[tokio::test]
async fn a_group_whose_round_trips_outlast_a_heartbeat_still_serves_reads() {
    let store = Store::start(1, 3, 0, &[1]).await;
    store.fill("x").await;
    let delay = nemesis::Effect { delay: std::time::Duration::from_millis(35), ..Default::default() };
    let _slow = store.disturb(&store.named(""), &store.named(""), delay);
    let mut client = store.client.fork().with_timeout(std::time::Duration::from_secs(10));
    for _ in 0..10 {
        assert_eq!(client.get(&key(0, 0)).await.unwrap().unwrap(), "x");
        client.query(None).await.unwrap();
    }
}
