//! The `member` fault for a system whose nodes are a fixed list.

use super::repair::replace;
use crate::{Ability, Act, Fault};
use anyhow::Result;
use async_trait::async_trait;

/// A `member` fault that removes one node, and has it rejoin with an empty disk.
pub struct Rejoin;

#[async_trait(?Send)]
impl Fault for Rejoin {
    fn name(&self) -> &str {
        "member"
    }

    fn needs(&self) -> &[Ability] {
        &[Ability::Processes, Ability::Rejoin]
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        let _turn = act.take_turn(&act.scene.member_changes).await?;
        let node = act.victim().await;
        replace(act, &node).await
    }
}
