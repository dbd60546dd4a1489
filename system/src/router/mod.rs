//! Gets a request to the right leader, and tries again until a deadline. Clients use it, and so
//! do nodes when they call other groups.

mod batches;
mod error;
mod routes;

pub use error::Error;
pub(crate) use routes::Destination;

use crate::controller::Directory;
use crate::group::NotServing;
use crate::protocol::{Answer, Refusal, Reply, Request};
use crate::rpc::Endpoint;
use crate::{GroupId, Member};
use batches::Batches;
use futures_util::future::BoxFuture;
use routes::Routes;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long one group is sought for a shard, before another is.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(40);

/// What one operation's attempts came to.
#[derive(Clone, Debug, Default)]
pub struct Attempts {
    /// The node that was tried last.
    pub node: Option<Member>,
    /// The group of each attempt that was sent and not refused.
    pub groups: Vec<GroupId>,
    /// Whether some attempt may have taken effect without our hearing of it.
    pub unknown: bool,
    /// Whether the answer came from the duplicate table.
    pub repeat: bool,
}

struct Shared {
    endpoint: Endpoint,
    batches: Batches,
    routes: Mutex<Routes>,
    /// Fires when a leader or the configuration changes.
    changed: Notify,
}

#[derive(Clone)]
pub(crate) struct Router(Arc<Shared>);

impl Router {
    pub fn new(endpoint: Endpoint, directory: Directory) -> Router {
        let routes = Mutex::new(Routes::new(directory));
        Router(Arc::new(Shared { endpoint, batches: Batches::default(), routes, changed: Notify::new() }))
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    pub fn routes(&self) -> MutexGuard<'_, Routes> {
        self.0.routes.lock().unwrap()
    }

    /// Asks a group's members, or with `None` every node, who leads and what has changed.
    pub fn probe(&self, group: Option<GroupId>) {
        for member in self.routes().due_for_probe(group) {
            let router = self.clone();
            tokio::spawn(async move {
                let timeout = router.endpoint().timing.allow(PROBE_TIMEOUT, 6);
                let reply = router.endpoint().call::<Reply>(member.into(), &Request::Locate, timeout).await;
                router.routes().note_mismatch(member.id, reply.as_ref().err().and_then(|error| error.downcast_ref()));
                let location = if let Ok(Ok(Answer::Located(location))) = reply { Some(location) } else { None };
                if router.routes().probed(member, location) {
                    router.0.changed.notify_waiters();
                }
            });
        }
    }

    fn probe_around(&self, to: Destination) {
        let group = self.routes().group(to);
        if group.is_some() {
            self.probe(group);
        }
        self.probe(Some(GroupId::CONTROLLER));
    }

    /// An error says only that the request was refused or the deadline passed. `attempts` says if it may have taken effect.
    ///
    /// An `async fn` would be compiled in each crate that awaits it, and only as well as that crate is optimised.
    #[inline(never)]
    pub fn call<'a>(
        &'a self,
        to: Destination<'a>,
        request: &'a Request,
        deadline: Instant,
        attempts: &'a mut Attempts,
    ) -> BoxFuture<'a, Result<Answer, Error>> {
        Box::pin(self.keep_trying(to, request, deadline, attempts))
    }

    async fn keep_trying(
        &self,
        to: Destination<'_>,
        request: &Request,
        deadline: Instant,
        attempts: &mut Attempts,
    ) -> Result<Answer, Error> {
        let mut last_error = String::new();
        let began = Instant::now();
        let retries = async {
            for round in 0u32.. {
                let mut is_misrouted = false;
                let leader = self.routes().leader(to);
                match leader {
                    Ok(leader) => match self.attempt(to, leader, request, attempts, &mut last_error).await {
                        Some(Ok(answer)) => return Ok(answer),
                        Some(Err(Refusal::Invalid(reason))) => return Err(Error::Refused(reason)),
                        Some(Err(refusal)) => {
                            // A group that was only a guess says nothing of what is in the way.
                            let is_not_owner = matches!(refusal, Refusal::NotServing(NotServing::NotOwner(_)));
                            if began.elapsed() < SEARCH_TIMEOUT || !is_not_owner {
                                last_error = format!("{}: {refusal}", leader.id);
                            }
                            is_misrouted = matches!(refusal, Refusal::NotServing(_));
                            self.learn_from(&refusal, to, leader);
                            if round == 0 && self.routes().leader(to).is_ok_and(|now| now != leader) {
                                continue;
                            }
                        }
                        None if self.routes().leader(to).is_ok_and(|now| now != leader) => continue,
                        None => self.routes().forget_leader(leader),
                    },
                    Err(reason) if last_error.is_empty() || attempts.node.is_none() => last_error = reason,
                    Err(_) => {}
                }
                let limit = self.endpoint().timing.allow(SEARCH_TIMEOUT, 5);
                if began.elapsed() >= limit && (is_misrouted || self.routes().leader(to).is_err()) {
                    self.routes().guess(to, limit);
                }
                let changed = self.0.changed.notified();
                if self.routes().leader(to).is_err() {
                    self.probe_around(to);
                    if round % 16 == 15 {
                        // Every member that we know of may have been replaced.
                        self.probe(None);
                    }
                }
                let _ = timeout(LONGEST_PAUSE.min(Duration::from_millis(2) * (round + 1)), changed).await;
            }
            unreachable!("the deadline comes first")
        };
        let outcome = timeout_at(deadline, retries).await;
        outcome.unwrap_or_else(|_| {
            Err(Error::NotDone(if last_error.is_empty() { "no node answered".into() } else { last_error }))
        })
    }

    fn learn_from(&self, refusal: &Refusal, to: Destination, leader: Member) {
        match refusal {
            Refusal::NotLeader | Refusal::Unknown => self.routes().forget_leader(leader),
            Refusal::NotServing(reason) => {
                self.routes().follow(to, reason.hint());
                if let NotServing::NotOwner(_) = reason {
                    self.probe_around(to);
                }
            }
            _ => {}
        }
    }

    /// One try at one node. `None` means that no reply came.
    async fn attempt(
        &self,
        to: Destination<'_>,
        leader: Member,
        request: &Request,
        attempts: &mut Attempts,
        last_error: &mut String,
    ) -> Option<Reply> {
        attempts.node = Some(leader);
        let unknown_before = attempts.unknown;
        let exchange = async {
            let connection = self.endpoint().connect(leader.into()).await?;
            // Noted first, because the deadline can end this future at any moment.
            attempts.unknown = true;
            attempts.groups.push(leader.id.group);
            self.0.batches.call(leader.into(), connection, request).await
        };
        let reply = tokio::select! {
            biased;
            reply = exchange => reply,
            () = self.until_overdue(to, leader, request.expected_time()) => Err(anyhow::anyhow!("no answer")),
        };
        match &reply {
            Ok(Ok(_)) => attempts.unknown = unknown_before,
            Ok(Err(Refusal::Unknown)) => {}
            Ok(Err(_)) => {
                attempts.unknown = unknown_before;
                attempts.groups.pop();
            }
            Err(error) => *last_error = format!("{}: {error}", leader.id),
        }
        reply.ok()
    }

    /// Returns when an answer is overdue, or another node has become the one to ask.
    async fn until_overdue(&self, to: Destination<'_>, leader: Member, limit: Duration) {
        let timing = self.endpoint().timing;
        sleep(timing.allow(limit, 3)).await;
        let give_up = Instant::now() + timing.allow(ATTEMPT_TIMEOUT, 8);
        while Instant::now() < give_up {
            let changed = self.0.changed.notified();
            if self.routes().leader(to).is_ok_and(|now| now != leader) {
                return;
            }
            self.probe_around(to);
            let _ = timeout(LONGEST_PAUSE, changed).await;
        }
    }
}
