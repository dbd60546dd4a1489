//! The `member` fault for a system whose nodes are a fixed list.

use super::repair::replace;
use crate::{Act, Fault};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use std::sync::Arc;

/// A `member` fault that removes one node and adds it again, through the system's [`Roster`](crate::Roster).
pub fn member_by_roster() -> Arc<dyn Fault> {
    Arc::new(Rejoin)
}

struct Rejoin;

#[async_trait(?Send)]
impl Fault for Rejoin {
    fn name(&self) -> &str {
        "member"
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        let roster = act.scene.system.roster().context("the target's members cannot be changed")?;
        ensure!(act.nodes(|_| true).len() > 1, "the target has only one node");
        let _turn = act.take_turn(&act.scene.member_changes).await?;
        let node = act.victim().await;
        replace(act, roster, &node).await
    }
}
