//! Restarts a node twice in quick succession, as a flapping supervisor would.

use shardquake::{Ability, Act, Fault, Result, async_trait};

pub struct Flap;

#[async_trait(?Send)]
impl Fault for Flap {
    fn name(&self) -> &str {
        "flap"
    }

    fn needs(&self) -> &[Ability] {
        &[Ability::Processes]
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        let victim = [act.victim().await];
        for round in ["restarted", "and again"] {
            // The node starts again when the hold is dropped.
            drop(act.kill(&victim));
            act.announce(format!("{round} {}", victim[0]), &victim);
            act.wait(100).await;
        }
        Ok(())
    }
}
