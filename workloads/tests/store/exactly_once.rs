use crate::fixture::*;
use checker::{Limits, Model, Recorder, Verdict};
use futures_util::future::join_all;
use nemesis::Effect;
use rand::{RngExt, SeedableRng};
use std::cell::Cell;
use system::{Bytes, Client, Error, GroupId};

/// Moves every shard to and fro and restarts each group, letting the clients get on in between.
async fn churn(store: &Store, done: &Cell<usize>, step: usize) {
    for round in 0..4 {
        let goal = done.get() + step;
        store.give(&(0..SHARDS).map(|shard| (shard, 1 + (shard + round) % 2)).collect::<Vec<_>>()).await;
        drop(store.kill(["g1", "g2n1", "c", "g2"][round as usize]));
        store.settle().await;
        eventually("the clients get on", async || done.get() >= goal).await;
    }
}

#[tokio::test]
async fn concurrent_appends_apply_once_through_moves_restarts_and_packet_loss() {
    let store = Store::start(2, 3, 0, &[1, 2]).await;
    let (client, everyone) = (store.client_on("clients"), [store.named(""), vec!["clients".into()]].concat());
    let loss = store.disturb(&everyone, &everyone, Effect { loss: 0.1, ..Effect::default() });
    let (done, over) = (Cell::new(0), Cell::new(false));
    let writer = async |number: u32| {
        let (mut client, mut sent) = (client.fork(), Vec::new());
        while !over.get() {
            sent.push(format!("{number}.{}", sent.len()));
            client.append(&key(number % SHARDS, 0), format!("{};", sent[sent.len() - 1])).await.unwrap();
            done.set(done.get() + 1);
        }
        sent
    };
    let (sent, ()) = tokio::join!(join_all((0..12).map(writer)), async {
        churn(&store, &done, 40).await;
        over.set(true);
    });
    drop(loss);
    for (number, sent) in (0..).zip(sent) {
        let value = store.client.fork().get(&key(number % SHARDS, 0)).await.unwrap().unwrap();
        let own: Vec<&str> = str::from_utf8(&value)
            .unwrap()
            .split(';')
            .filter(|piece| piece.starts_with(&format!("{number}.")))
            .collect();
        assert_eq!(own, sent);
    }
}

/// Has `write` take effect with its reply lost, and heals only when its connection has given up.
async fn with_reply_lost<T>(
    store: &Store,
    write: impl AsyncFnOnce(&mut Client) -> T,
    meanwhile: impl AsyncFnOnce(),
) -> (T, Client) {
    let mut client = store.client_on("deaf");
    client.put(&key(0, 0), "before").await.unwrap();
    let cut = store.disturb(&store.named(""), &["deaf".into()], Effect::CUT);
    let (outcome, ()) = tokio::join!(write(&mut client), async {
        eventually("the write is applied", async || {
            store.client.fork().get(&key(0, 0)).await.unwrap().unwrap() != "before"
        })
        .await;
        meanwhile().await;
        // A restart ends the connection, so that the first reply cannot be sent again.
        drop(store.kill("g"));
        drop(cut);
    });
    (outcome, client)
}

#[tokio::test]
async fn a_retried_cas_returns_its_first_result_after_a_move() {
    let store = Store::start(2, 1, 0, &[1, 2]).await;
    store.give(&[(0, 1)]).await;
    store.settle().await;
    let swap = async |client: &mut Client| client.cas(&key(0, 0), Some("before".into()), "after").await;
    let (swapped, client) = with_reply_lost(&store, swap, async || {
        store.give(&[(0, 2)]).await;
        store.settle().await;
    })
    .await;
    assert_eq!(swapped, Ok(true));
    let trace = client.attempts();
    assert!(trace.repeat && trace.groups[0] == GroupId(1) && trace.groups.ends_with(&[GroupId(2)]), "{trace:?}");
}

#[tokio::test]
async fn a_retry_whose_entry_was_evicted_is_not_applied_again() {
    let store = Store::start(1, 1, 0, &[1]).await;
    let append = async |client: &mut Client| client.append(&key(0, 0), "+once").await;
    let (outcome, mut client) = with_reply_lost(&store, append, async || {
        let other = key(0, 1);
        for _ in 0..42 {
            join_all((0..100).map(async |_| store.client.fork().put(&other, "").await.unwrap())).await;
        }
    })
    .await;
    assert!(matches!(&outcome, Err(Error::Unknown(reason)) if reason.contains("no longer remembers")), "{outcome:?}");
    client.append(&key(0, 0), "+next").await.unwrap();
    store.expect([0], "before+once+next").await;
}

#[derive(Debug)]
enum Op {
    Get,
    Put(Bytes),
    Append(Bytes),
    Cas(Option<Bytes>, Bytes),
    Delete,
}

/// The output is what a `get` found, and whether a `cas` or a `delete` changed anything.
struct OneKey;

impl Model for OneKey {
    type State = Option<Bytes>;
    type Input = Op;
    type Output = (Option<Bytes>, bool);

    fn initial(&self) -> Option<Bytes> {
        None
    }

    fn step(
        &self,
        value: &Option<Bytes>,
        op: &Op,
        output: Option<&Self::Output>,
    ) -> impl IntoIterator<Item = Option<Bytes>> {
        let (next, expected) = match op {
            Op::Get => (value.clone(), (value.clone(), false)),
            Op::Put(new) => (Some(new.clone()), (None, false)),
            Op::Append(more) => (Some([value.as_deref().unwrap_or_default(), more].concat().into()), (None, false)),
            Op::Cas(old, new) if old == value => (Some(new.clone()), (None, true)),
            Op::Cas(..) => (value.clone(), (None, false)),
            Op::Delete => (None, (None, value.is_some())),
        };
        output.is_none_or(|output| *output == expected).then_some(next)
    }
}

#[tokio::test]
async fn delete_is_linearizable_with_the_other_operations() {
    let store = Store::start(2, 3, 0, &[1, 2]).await;
    let (recorder, done, over, deleted) = (Recorder::new(), Cell::new(0), Cell::new(false), Cell::new(0));
    let client = async |process: i64| {
        let (mut client, key, mut rng) =
            (store.client.fork(), key(0, 0), rand_chacha::ChaCha8Rng::seed_from_u64(process as u64));
        while !over.get() {
            let (new, old) =
                (Bytes::from(rng.random_range(0..3).to_string()), rng.random_bool(0.5).then(|| Bytes::from("0")));
            let invoke = |op| recorder.invoke(process, op);
            match rng.random_range(0..5) {
                0 => invoke(Op::Get).ok((client.get(&key).await.unwrap(), false)),
                1 => invoke(Op::Put(new.clone())).ok(client.put(&key, new).await.map(|()| (None, false)).unwrap()),
                2 => {
                    invoke(Op::Append(new.clone())).ok(client.append(&key, new).await.map(|()| (None, false)).unwrap())
                }
                3 => invoke(Op::Cas(old.clone(), new.clone())).ok((None, client.cas(&key, old, new).await.unwrap())),
                _ => invoke(Op::Delete).ok((
                    None,
                    client.delete(&key).await.inspect(|&had| deleted.set(deleted.get() + u32::from(had))).unwrap(),
                )),
            }
            done.set(done.get() + 1);
        }
    };
    tokio::join!(join_all((0..4).map(client)), async {
        churn(&store, &done, 100).await;
        over.set(true);
    });
    let report = checker::check_model(&recorder.finish(), &OneKey, &Limits::default()).unwrap();
    assert!(report.verdict == Verdict::Valid && deleted.get() > 10, "{report}");
}

#[tokio::test]
async fn sessions_that_share_requests_each_get_their_own_answer() {
    let store = Store::start(2, 1, 0, &[1, 2]).await;
    // More sessions than one request holds, and more bytes than one answer does.
    let value = |number: usize| format!("{number:04}").repeat(if number.is_multiple_of(25) { 200_000 } else { 1 });
    let sessions = || (0..400).map(|number| (number, key(number as u32 % SHARDS, number), store.client.fork()));
    join_all(sessions().map(async |(number, key, mut client)| client.append(&key, value(number)).await.unwrap())).await;
    let found = join_all(sessions().map(async |(_, key, mut client)| client.get(&key).await.unwrap().unwrap())).await;
    assert!(found.iter().enumerate().all(|(number, found)| *found == value(number)));
}
