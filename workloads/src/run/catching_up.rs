//! Lets the clients of the load catch up in their own sessions, after the last healing.

use super::worker::{Worker, Workers};
use crate::api::{Client, Run};
use checker::events::{DoubtKind, Outcome, Request};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// The pause before a client asks the same again.
const PAUSE: Duration = Duration::from_millis(100);

/// Says what the system would not answer, if no client could catch up for that reason.
pub(super) async fn catch_up(
    run: &Run<'_>,
    workers: &Workers,
    clients: Vec<(Client, Worker)>,
    timeout: Duration,
) -> Option<String> {
    let all = clients.len();
    let each = clients.into_iter().map(|(client, worker)| unanswered(run, workers, client, worker, timeout));
    let stuck: Vec<Request> = join_all(each).await.into_iter().flatten().collect();
    let f = &stuck.first()?.f;
    let problem = format!("{} of the {all} clients could not catch up, since their {f} did not succeed", stuck.len());
    // Where others were served, the cause may be one node that serves no such request, or one client.
    if stuck.len() < all || !workers.has_served(f, None) {
        run.site.doubt(DoubtKind::Incomplete, problem);
        return None;
    }
    Some(problem)
}

/// Returns the client's last request if time ran out and that did not succeed. If it did, the checker judges it.
async fn unanswered(
    run: &Run<'_>,
    workers: &Workers,
    mut client: Client,
    mut worker: Worker,
    timeout: Duration,
) -> Option<Request> {
    let mut last_progress = Instant::now();
    loop {
        let request = workers.generator.lock().await.catch_up(&mut client)?;
        match client.last.as_ref().filter(|(last, _)| last.value == request.value) {
            None => last_progress = Instant::now(),
            Some((last, outcome)) if last_progress.elapsed() >= timeout => {
                return (!matches!(outcome, Outcome::Ok(_))).then(|| last.clone());
            }
            Some(_) => sleep(PAUSE).await,
        }
        worker.get_ready().await;
        let outcome = worker.call(run, &request).await.outcome;
        client.issued += 1;
        client.last = Some((request, outcome));
    }
}
