use crate::fixture::*;
use futures_util::future::join_all;
use nemesis::Effect;
use std::time::Duration;
use system::{Bytes, Error, GroupId, Shape, ShardState, Timing};

#[tokio::test]
async fn with_one_group_down_exactly_the_others_shards_serve() {
    let store = Store::start(2, 3, 0, &[1, 2]).await;
    store.fill("x").await;
    let owners = store.hasty().with_timeout(PATIENT).query(None).await.unwrap().owners;
    let (up, down): (Vec<u32>, Vec<u32>) = (0..SHARDS).partition(|&shard| owners[shard as usize] == Some(GroupId(1)));
    let _down = store.kill("g2");
    store.expect(up, "x").await;
    for outcome in join_all(down.iter().map(async |&shard| store.hasty().get(&key(shard, 0)).await)).await {
        assert!(matches!(outcome, Err(Error::NotDone(_))), "{outcome:?}");
    }
    eventually("group 1's leader refuses group 2's shard", async || {
        let answers = join_all(
            store.named("g1").iter().map(async |node| store.client.get_at(store.member(node), &key(down[0], 0)).await),
        )
        .await;
        answers.into_iter().any(|answer| answer.unwrap_err().to_string().contains("does not own"))
    })
    .await;
}

#[tokio::test]
async fn data_follows_joins_and_leaves_and_survives_a_restart_of_everything() {
    let mut store = Store::start(3, 3, 0, &[1]).await;
    store.fill("x").await;
    store.client.join(&ids(&[2])).await.unwrap();
    store.client.leave(&ids(&[1])).await.unwrap();
    eventually("group 1 is drained", async || store.client.progress().await.unwrap().drained.contains(&GroupId(1)))
        .await;
    store.named("g1").iter().for_each(|node| store.processes.retire(node));
    store.expect(0..SHARDS, "x").await;

    store.client.leave(&ids(&[2])).await.unwrap();
    store.until_shard_is("g2n1", 0, ShardState::Parked).await;
    assert!(store.hasty().get(&key(0, 0)).await.is_err());
    drop(store.kill(""));
    store.client.join(&ids(&[3])).await.unwrap();
    store.expect(0..SHARDS, "x").await;
}

#[tokio::test]
async fn replicas_and_whole_groups_catch_up_on_missed_configurations() {
    let mut store = Store::start(3, 3, 0, &[1, 2]).await;
    store.fill("old").await;
    let down = (store.kill("g1n3"), store.kill("g3"));
    for shard in 0..SHARDS {
        store.give(&[(shard, 2), ((shard + 1) % SHARDS, 1)]).await;
    }
    store.settle().await;
    store.fill("new").await;
    let newest = store.client.join(&ids(&[3])).await.unwrap().num;
    drop(down);
    store.settle().await;
    for node in ["g1n3", "g3n1", "g3n2", "g3n3"] {
        eventually(&format!("{node} has caught up"), async || {
            store.status(node).await.is_some_and(|status| status.config == newest)
        })
        .await;
    }
    let _down = store.kill("g1n1");
    store.expect(0..SHARDS, "new").await;
}

#[tokio::test]
async fn a_stuck_move_holds_up_only_its_own_shard() {
    let store = Store::start(3, 1, 0, &[1, 2, 3]).await;
    store.give(&[(0, 1), (1, 1), (2, 2), (3, 2), (4, 3), (5, 3)]).await;
    store.settle().await;
    store.fill("x").await;
    let down = store.kill("g1");
    store.give(&[(0, 3), (2, 3)]).await;
    store.until_shard_is("g3n1", 2, ShardState::Normal).await;
    store.until_shard_is("g3n1", 0, ShardState::MoveIn(GroupId(1))).await;
    store.expect(2..SHARDS, "x").await;
    assert!(store.hasty().get(&key(0, 0)).await.unwrap_err().to_string().contains("still arriving"));
    drop(down);
    store.expect(0..SHARDS, "x").await;
}

#[tokio::test]
async fn the_old_owner_serves_until_the_new_one_has_caught_up_whatever_is_decided_meanwhile() {
    let store = Store::start(3, 1, 0, &[1, 2, 3]).await;
    store.give(&[(0, 1)]).await;
    store.settle().await;
    let mut client = store.client.fork();
    client.put(&key(0, 1), "deleted on the way").await.unwrap();
    let down = store.kill("g2");
    store.give(&[(0, 2)]).await;
    store.until_shard_is("g1n1", 0, ShardState::CopyOut(GroupId(2))).await;
    store.client_on("newcomer").append(&key(0, 0), "a").await.unwrap();
    assert!(client.delete(&key(0, 1)).await.unwrap());

    store.give(&[(0, 3)]).await;
    store.until_shard_is("g3n1", 0, ShardState::MoveIn(GroupId(2))).await;
    store.client_on("latecomer").append(&key(0, 0), "b").await.unwrap();
    drop(store.kill("g1"));
    client.append(&key(0, 0), "c").await.unwrap();
    drop(down);
    store.settle().await;
    let _down = (store.kill("g1"), store.kill("g2"));
    store.expect([0], "abc").await;
    assert_eq!(client.get(&key(0, 1)).await.unwrap(), None);
}

#[tokio::test]
async fn a_cluster_made_for_slow_links_elects_serves_and_moves_at_300_ms() {
    let shape = Shape { groups: 2, replicas: 3, observers: 0, shards: SHARDS };
    let store = Store::start_timed(shape, &[1, 2], Timing::try_from(300).unwrap()).await;
    store.give(&[(0, 1)]).await;
    store.settle().await;
    let everyone = [store.named(""), vec!["admin".into()]].concat();
    let _far = store.disturb(&everyone, &everyone, Effect { delay: Duration::from_millis(150), ..Effect::default() });
    store.client.fork().put(&key(0, 0), "x").await.unwrap();
    drop(store.kill("g1"));
    store.give(&[(0, 2)]).await;
    store.settle().await;
    store.expect([0], "x").await;
}

/// Both sides are restarted during the move, and a follower must take the result as a snapshot.
#[tokio::test]
async fn a_100_mb_shard_moves_through_restarts_and_leaves_no_bytes_behind() {
    let store = Store::start(2, 3, 0, &[1, 2]).await;
    store.give(&[(0, 1), (1, 1), (2, 2)]).await;
    store.settle().await;
    store.fill("x").await;
    let (count, value) = (2000, |number: usize| Bytes::from(vec![number as u8 | 1; 50_000]));
    for number in 1..=count {
        store.client.fork().put(&key(0, number), value(number)).await.unwrap();
    }
    let follower = store.kill("g2n3");
    store.give(&[(0, 2)]).await;
    let pulled = async || {
        store
            .status("g2n1")
            .await?
            .shards
            .iter()
            .find(|held| held.shard.0 == 0 && !held.state.serves())
            .map(|held| held.keys)
    };
    eventually("the pull is under way", async || pulled().await > Some(0)).await;
    store.expect([0, 1, 2], "x").await;
    assert!(pulled().await.is_some(), "this shard and the others answered before the move ended");
    drop(store.kill("g1"));
    drop((store.kill("g2n1"), store.kill("g2n2")));
    store.settle().await;
    for node in ["g2n1", "g2n2"] {
        store.client.compact(store.member(node), PATIENT).await.unwrap();
    }
    drop(follower);
    eventually("the snapshot is on its way", async || {
        store.processes.log_tail("g2n3", 100).contains("receiving a snapshot")
    })
    .await;
    drop(store.kill("g2n3"));
    store.until_shard_is("g2n3", 0, ShardState::Normal).await;

    let _down = store.kill("g2n1");
    for number in 1..=count {
        assert!(store.client.fork().get(&key(0, number)).await.unwrap() == Some(value(number)), "key {number}");
    }
    let size = 100_000_000;
    for node in store.named("g1") {
        eventually(&format!("{node} has freed the shard"), async || store.bytes_on_disk(&node) < 50_000).await;
    }
    for node in store.named("g2") {
        eventually(&format!("{node} holds one copy"), async || {
            (size..size * 11 / 10).contains(&store.bytes_on_disk(&node))
        })
        .await;
    }
}
