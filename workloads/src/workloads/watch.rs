//! Each client updates a key or a prefix, and watches it together with a few others.

use super::standard::Standard;
use crate::api::{Client, Generator, Setup};
use anyhow::Result;
use async_trait::async_trait;
use checker::events::{Outcome, Request};
use checker::{Builtin, WatchResponse};
use serde_json::{Map, Value};

/// Neighbouring clients talk to different nodes, so the watchers of one key compare several copies.
const WATCHERS_PER_KEY: usize = 3;
const KEYS_PER_PREFIX: u64 = 4;
/// The chances that a watcher opens a new watch where it stands, and that it goes back first.
const RESUME: f64 = 0.02;
const REPLAY: f64 = 0.02;
/// How many revisions a replay goes back at most. One in five goes far, often past what has been compacted.
const NEAR: u64 = 30;
const FAR: u64 = 2000;
const COMPACT: f64 = 0.003;

pub(super) const WATCH: Standard = Standard {
    name: "watch",
    model: Builtin::Watch,
    functions: &["update", "update-all", "watch", "next"],
    optional: &["update-all", "next"],
    generator: |setup| Ok(Box::new(Requests::new(setup))),
};

#[derive(Clone, Default)]
struct Watcher {
    /// The place of what it watches in `Requests::watched`.
    watches: usize,
    /// The revision up to which it has all the events.
    position: u64,
    is_open: bool,
    /// Its last stream ended in a compaction, and it has yet to resume behind that.
    was_refused: bool,
    /// Its last poll brought no event.
    is_idle: bool,
    is_catching_up: bool,
}

struct Watched {
    name: String,
    /// The highest revision that was acknowledged or delivered.
    newest: u64,
}

struct Requests {
    watched: Vec<Watched>,
    watchers: Vec<Watcher>,
    /// A system that updates several keys at once is taken to watch prefixes.
    has_prefixes: bool,
    has_streams: bool,
    compacts: bool,
}

impl Requests {
    fn new(setup: &Setup) -> Requests {
        let (clients, has_prefixes) = (setup.settings.concurrency, setup.supports("update-all"));
        let keys = (clients / WATCHERS_PER_KEY).max(1);
        // The readers come last, and a key that had only them would never change.
        let writers = clients - Client::readers_among(clients);
        let key_of = |client: usize| if client < writers { client * keys / writers } else { client % keys };
        let name = |number| format!("watch/{number}{}", if has_prefixes { "/" } else { "" });
        Requests {
            watched: (0..keys).map(|number| Watched { name: name(number), newest: 0 }).collect(),
            watchers: (0..clients).map(|client| Watcher { watches: key_of(client), ..Watcher::default() }).collect(),
            has_prefixes,
            has_streams: setup.supports("next"),
            compacts: setup.supports("compact"),
        }
    }

    /// Moves the client's watcher on by the outcome of its last request.
    fn follow(&mut self, client: &Client) {
        let watcher = &mut self.watchers[client.number];
        match &client.last {
            Some((request, Outcome::Ok(result))) if request.is_read() => {
                let responses = WatchResponse::list(result).unwrap_or_default();
                watcher.position = responses.iter().map(WatchResponse::revision).fold(watcher.position, u64::max);
                watcher.was_refused = matches!(responses.last(), Some(WatchResponse::Compacted(_)));
                watcher.is_open = !watcher.was_refused;
                watcher.is_idle = !responses.iter().any(|response| matches!(response, WatchResponse::Events(_)));
            }
            Some((request, Outcome::Fail(_))) if request.is_read() => watcher.is_open = false,
            // The client goes on as another process, and perhaps with another connection.
            Some((_, Outcome::Info(_))) => watcher.is_open = false,
            _ => {}
        }
    }

    fn poll(&self, client: &Client) -> Request {
        let watcher = &self.watchers[client.number];
        let f = if watcher.is_open && self.has_streams { "next" } else { "watch" };
        Request::new(f, watcher.position).on(&self.watched[watcher.watches].name)
    }

    fn update(&self, client: &mut Client) -> Request {
        let name = &self.watched[self.watchers[client.number].watches].name;
        if !self.has_prefixes {
            return Request::new("update", client.unique()).on(name);
        }
        let first = client.draw(0..KEYS_PER_PREFIX);
        let key = |offset: u64| format!("{name}{}", (first + offset) % KEYS_PER_PREFIX);
        if client.chance(0.7) {
            return Request::new("update", client.unique()).on(key(0));
        }
        let changes: Map<_, _> = (0..client.draw(2..4)).map(|offset| (key(offset), client.unique().into())).collect();
        Request::new("update-all", changes)
    }

    fn raise(&mut self, key: &str, revision: u64) {
        let covers =
            |watched: &&mut Watched| key == watched.name || (self.has_prefixes && key.starts_with(&watched.name));
        self.watched.iter_mut().filter(covers).for_each(|watched| watched.newest = watched.newest.max(revision));
    }
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        self.follow(client);
        let watcher = &mut self.watchers[client.number];
        if !client.is_reader && client.chance(0.6) {
            let up_to = watcher.position - (watcher.position / 4).min(FAR / 2);
            let compacts = client.chance(COMPACT) && self.compacts && up_to < watcher.position;
            return Ok(if compacts { Request::new("compact", up_to) } else { self.update(client) });
        }
        // A node that is cut off sends nothing, and what it sends once it has caught up shows only on a stream that has
        // stayed open all along. A client that updates loses its stream at the first timeout.
        if client.is_reader && watcher.is_idle {
            return Ok(self.poll(client));
        }
        if client.chance(REPLAY) {
            let furthest = if client.chance(0.2) { FAR } else { NEAR };
            watcher.position = watcher.position.saturating_sub(client.draw(0..furthest));
            watcher.is_open = false;
        }
        watcher.is_open &= !client.chance(RESUME);
        Ok(self.poll(client))
    }

    fn keeps_sessions(&self) -> bool {
        true
    }

    fn catch_up(&mut self, client: &mut Client) -> Option<Request> {
        self.follow(client);
        let watcher = &mut self.watchers[client.number];
        // Each watcher asks at least once, so that the history shows where it ended.
        let has_asked = std::mem::replace(&mut watcher.is_catching_up, true);
        let is_behind = watcher.was_refused || watcher.position < self.watched[watcher.watches].newest;
        (!has_asked || is_behind).then(|| self.poll(client))
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        if request.f == "compact" {
            return Ok(request.value.clone());
        }
        if request.is_read() {
            let responses = WatchResponse::list(&result)?;
            let events = responses.iter().filter(|response| matches!(response, WatchResponse::Events(_)));
            let newest = events.map(WatchResponse::revision).max().unwrap_or(0);
            self.raise(request.key.as_deref().unwrap_or_default(), newest);
            return Ok(result);
        }
        let revision = result.as_u64().ok_or("the value of an update that is ok must be its revision, an integer")?;
        let keys = request.value.as_object().into_iter().flat_map(Map::keys);
        keys.chain(&request.key).for_each(|key| self.raise(key, revision));
        Ok(result)
    }
}
