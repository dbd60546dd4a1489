use crate::fixture::*;
use system::{Bytes, Watch};

async fn next(watch: &mut Watch) -> (u64, Option<Bytes>) {
    let event = watch.next().await.unwrap();
    (event.revision, event.value)
}

#[tokio::test]
async fn a_watch_survives_moves_snapshots_and_restarts() {
    let store = Store::start(2, 3, 0, &[1, 2]).await;
    // A group that has served a watch keeps events.
    for shard in 0..SHARDS {
        store.client.watch(&key(shard, 0)).await.unwrap();
    }
    let (watched, mut client, mut written) = (key(0, 0), store.client.fork(), Vec::new());
    client.put(&watched, "before").await.unwrap();
    let mut live = client.watch(&watched).await.unwrap();
    let mut late = client.watch_after(&watched, live.revision());

    for (round, group) in [(1, 2), (2, 1)] {
        store.give(&[(0, group)]).await;
        for number in 0..10 {
            let value = Bytes::from(format!("{round}.{number}"));
            written.push((client.put_with_revision(&watched, value.clone()).await.unwrap(), Some(value)));
            client.put(&key(0, 1), "unwatched").await.unwrap();
            assert_eq!(Some(&next(&mut live).await), written.last());
        }
        store.settle().await;
        for node in store.named(&format!("g{group}")) {
            eventually("it has a snapshot", async || client.compact(store.member(&node), PATIENT).await.is_ok()).await;
        }
        drop(store.kill(&format!("g{group}")));
    }
    client.delete(&watched).await.unwrap();
    for expected in written {
        assert_eq!(next(&mut late).await, expected);
    }
    let deleted = next(&mut live).await;
    assert!(deleted.1.is_none() && deleted == next(&mut late).await);
}
