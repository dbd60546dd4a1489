//! What a node's tasks share.

use super::instruments::Replay;
use super::throttle::Throttle;
use crate::instruments::Bug;
use crate::instruments::buggify::Replays;
use crate::raft::Replica;
use crate::router::Router;
use crate::{NodeId, ShardId};
use tokio::sync::Semaphore;

pub(super) struct Node {
    pub id: NodeId,
    pub replica: Replica,
    pub router: Router,
    pub in_flight: Semaphore,
    pub watches: Semaphore,
    pub throttle: Throttle,
    pub replays: Replays<ShardId, Replay>,
    pub bug: Option<Bug>,
}
