//! `kafka`: logs that clients send to, poll, and commit their places in.
//!
//! | `f` | `value` | Result |
//! |---|---|---|
//! | `send` | `[key, message]` | The offset |
//! | `poll` | Each key's first offset | [`Polled`] |
//! | `list` | Keys | Each key's committed offset |
//! | `drain` | Each key's highest known offset | [`Polled`], from the start |
//! | `tail` | The same | [`Polled`], from there |
//!
//! A final `list` has each key's highest polled offset as its value.

use crate::api::{Client, Generator, Load};
use crate::targets::maelstrom::link::{Failure, Field, Link};
use crate::targets::maelstrom::options::Options;
use crate::workloads::key_pool::KeyPool;
use async_trait::async_trait;
use checker::Polled;
use checker::events::{Outcome, Request};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

const SHARE_OF_ASSIGNS: f64 = 1.0 / 64.0;
const FINAL_LISTS: usize = 24;
const KEYS_PER_ASSIGN: usize = 4;
/// A drain ends when nothing new has come for this long.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);

/// By key.
type Offsets = BTreeMap<String, i64>;

pub(super) fn load(options: &Options) -> Load {
    let keys = options.key_pool();
    Load::Clients(Box::new(Requests {
        keys,
        places: HashMap::new(),
        highest: Offsets::new(),
        highest_polled: Offsets::new(),
    }))
}

struct Requests {
    keys: KeyPool,
    /// For each client, its keys and the next offset of each.
    places: HashMap<usize, Offsets>,
    highest: Offsets,
    highest_polled: Offsets,
}

fn raise(offsets: &mut Offsets, key: &str, to: i64) {
    let offset = offsets.entry(key.into()).or_insert(to);
    *offset = to.max(*offset);
}

impl Requests {
    /// Some live keys, and some whose last messages nobody has polled.
    fn assign(&mut self, client: &mut Client) -> Request {
        let live = (0..KEYS_PER_ASSIGN).map(|_| self.keys.key(self.keys.exponential_slot(client)).to_string());
        let unseen = self.highest.iter().filter(|&(key, offset)| self.highest_polled.get(key) < Some(offset));
        let keys: BTreeSet<String> = unseen.map(|(key, _)| key.clone()).take(KEYS_PER_ASSIGN).chain(live).collect();
        let before = self.places.remove(&client.number).unwrap_or_default();
        let places = keys.iter().map(|key| (key.clone(), before.get(key).copied().unwrap_or(0))).collect();
        self.places.insert(client.number, places);
        Request::new("list", json!(keys))
    }

    fn advance(&mut self, client: &Client) {
        let Some((_, Outcome::Ok(result))) = client.last.as_ref().filter(|(request, _)| request.f == "poll") else {
            return;
        };
        let highest = Polled::deserialize(result).unwrap_or_default().highest();
        for (key, place) in self.places.entry(client.number).or_default() {
            *place = highest.get(key).map_or(*place, |offset| offset.saturating_add(1).max(*place));
        }
    }
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> anyhow::Result<Request> {
        self.advance(client);
        if client.issued == 0 || client.chance(SHARE_OF_ASSIGNS) {
            return Ok(self.assign(client));
        }
        if client.chance(0.5) {
            return Ok(Request::new("poll", json!(self.places[&client.number])));
        }
        let (key, value) = self.keys.write(self.keys.exponential_slot(client));
        Ok(Request::new("send", json!([key.to_string(), value])))
    }

    async fn final_reads(&mut self) -> anyhow::Result<Vec<Request>> {
        let reads = [("drain", &self.highest), ("tail", &self.highest), ("list", &self.highest_polled)];
        Ok(reads.map(|(f, offsets)| Request::new(f, json!(offsets))).into())
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        if let Some((key, offset)) = request.value[0].as_str().zip(result.as_i64()) {
            raise(&mut self.highest, key, offset);
        } else if request.f == "poll" {
            for (key, offset) in Polled::deserialize(&result).unwrap_or_default().highest() {
                raise(&mut self.highest, &key, offset);
                raise(&mut self.highest_polled, &key, offset);
            }
        }
        Ok(result)
    }
}

/// Go writes an empty map or list as null.
type Messages = Option<BTreeMap<String, Option<Vec<(i64, Value)>>>>;

async fn poll(link: &mut Link, offsets: &Offsets) -> Result<Polled, Failure> {
    let shape = "a map from each key to a list of [offset, message]";
    let field = Field { name: "msgs", shape, fits: |msgs| Messages::deserialize(msgs).is_ok() };
    let msgs = link.call(json!({"type": "poll", "offsets": offsets}), Some(field)).await?;
    let lists = Messages::deserialize(msgs).unwrap_or_default().into_iter().flatten();
    let msgs = lists.filter_map(|(key, list)| Some((key, list.filter(|list| !list.is_empty())?))).collect();
    Ok(Polled { msgs, committed: Some(false) })
}

async fn poll_and_commit(link: &mut Link, offsets: &Offsets) -> Result<Polled, Failure> {
    let mut polled = poll(link, offsets).await?;
    if !polled.msgs.is_empty() {
        let commit = json!({"type": "commit_offsets", "offsets": polled.highest()});
        polled.committed = match link.call_uncounted(commit, None).await {
            Ok(_) => Some(true),
            Err(failure @ Failure::Malformed(_)) => return Err(failure),
            Err(Failure::Down) => Some(false),
            // One that is refused may have been done for some of its keys.
            Err(_) => None,
        };
    }
    Ok(polled)
}

/// Polls from these places until each key's goal has been seen.
async fn drain(link: &mut Link, mut places: Offsets, goals: &Offsets, patience: Duration) -> Result<Polled, Failure> {
    let mut all = Polled { committed: Some(false), ..Polled::default() };
    let mut last_news = Instant::now();
    while !places.is_empty() && last_news.elapsed() < patience {
        let polled = poll(link, &places).await?;
        let before = places.clone();
        for (key, offset) in polled.highest() {
            let Some(place) = places.get_mut(&key) else { continue };
            // A key that does not advance has shown its fault, and would only show it again.
            let is_done = offset >= goals[&key] || offset < *place;
            *place = offset.saturating_add(1);
            all.msgs.entry(key.clone()).or_default().extend_from_slice(&polled.msgs[&key]);
            if is_done {
                places.remove(&key);
            }
        }
        if places == before { tokio::time::sleep(Duration::from_millis(200)).await } else { last_news = Instant::now() }
    }
    Ok(all)
}

async fn list(link: &mut Link, keys: Value) -> Result<Value, Failure> {
    let shape = "a map from keys to integers";
    let field = Field { name: "offsets", shape, fits: |offsets| Option::<Offsets>::deserialize(offsets).is_ok() };
    link.call(json!({"type": "list_committed_offsets", "keys": keys}), Some(field)).await
}

/// Asks again while a committed key is left out: a node that reads `seq-kv` catches up by asking, and not with time.
async fn final_list(link: &mut Link, goals: &Offsets) -> Result<Value, Failure> {
    let mut listed = Value::Null;
    for _ in 0..FINAL_LISTS {
        listed = list(link, goals.keys().cloned().collect()).await?;
        if goals.iter().all(|(key, &goal)| goal <= 0 || listed.get(key).is_some()) {
            break;
        }
    }
    Ok(listed)
}

pub(super) async fn perform(link: &mut Link, request: &Request, recovery: Duration) -> Result<Value, Failure> {
    let Request { f, value, .. } = request;
    let offsets = || Offsets::deserialize(value).unwrap_or_default();
    match &**f {
        "send" => {
            let field = Field { name: "offset", shape: "an integer", fits: Value::is_i64 };
            link.call(json!({"type": "send", "key": value[0], "msg": value[1]}), Some(field)).await
        }
        "poll" => Ok(json!(poll_and_commit(link, &offsets()).await?)),
        "drain" | "tail" => {
            let start = |(key, offset)| (key, if f == "tail" { offset } else { 0 });
            let patience = DRAIN_PATIENCE.min(recovery);
            Ok(json!(drain(link, offsets().into_iter().map(start).collect(), &offsets(), patience).await?))
        }
        _ if value.is_array() => list(link, value.clone()).await,
        _ => final_list(link, &offsets()).await,
    }
}
