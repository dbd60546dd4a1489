//! Puts clients' writes into the log. One entry holds every write that arrived while the last
//! entry was being committed, since Raft's cost is mostly per entry.

use super::proposal::propose;
use super::state_store::Raft;
use crate::duplicates::Receipt;
use crate::group::{KeyWrite, WriteResult};
use crate::instruments::{Knob, Mark};
use crate::protocol::{Applied, Command, Refusal};
use crate::timing::Timing;
use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

/// More than a write's id and framing take.
const OVERHEAD_BYTES: usize = 64;

type Outcome = Result<Receipt<WriteResult>, Refusal>;
type Waiting = (KeyWrite, oneshot::Sender<Outcome>);

/// The queue is bounded by the node's limit on requests in flight.
pub(crate) struct WriteQueue(mpsc::UnboundedSender<Waiting>);

impl WriteQueue {
    pub(super) fn start(raft: Raft, timing: Timing) -> WriteQueue {
        let (sender, mut queue) = mpsc::unbounded_channel::<Waiting>();
        tokio::spawn(async move {
            while let Some(first) = queue.recv().await {
                let (writes, writers): (Vec<_>, Vec<_>) = batch(first, &mut queue).into_iter().unzip();
                let outcomes = match propose(&raft, Command::Writes(writes.into()), timing).await {
                    Ok(Applied::Wrote(receipts)) => {
                        receipts.into_iter().map(|receipt| receipt.map_err(Refusal::NotServing)).collect()
                    }
                    Ok(_) => unreachable!("writes apply as writes"),
                    Err(refusal) => vec![Err(refusal); writers.len()],
                };
                for (writer, outcome) in writers.into_iter().zip(outcomes) {
                    let _ = writer.send(outcome);
                }
            }
        });
        WriteQueue(sender)
    }

    pub async fn write(&self, write: KeyWrite) -> Outcome {
        let (writer, outcome) = oneshot::channel();
        let _ = self.0.send((write, writer));
        outcome.await.unwrap_or(Err(Refusal::Unknown))
    }
}

fn batch(first: Waiting, queue: &mut mpsc::UnboundedReceiver<Waiting>) -> Vec<Waiting> {
    let size =
        |(write, _): &Waiting| OVERHEAD_BYTES + write.key.len() + write.change.values().map(Bytes::len).sum::<usize>();
    let (mut bytes, mut batch) = (size(&first), vec![first]);
    while bytes < Knob::WriteBatchBytes.size()
        && let Ok(next) = queue.try_recv()
    {
        bytes += size(&next);
        batch.push(next);
    }
    Mark::WriteBatchFull.reach_if(!queue.is_empty());
    batch
}
