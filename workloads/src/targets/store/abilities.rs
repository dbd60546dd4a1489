//! What the nemesis may do to the store.

use super::running::{RunningStore, Watched, machines};
use anyhow::{Context, Result};
use async_trait::async_trait;
use clap::ValueEnum;
use nemesis::{
    Arming, Failpoints, Load, Loss, Members, Node, Reconfiguration, ShardMap, Shards, Stop, System, Versions,
};
use std::time::Duration;
use system::instruments::{self, Failpoint, Point};
use system::{GroupId, NodeId, ShardId};

fn id(node: &str) -> Result<NodeId> {
    node.parse().map_err(anyhow::Error::msg)
}

#[async_trait(?Send)]
impl System for RunningStore {
    fn nodes(&self) -> Vec<Node> {
        let node = |Watched { member, .. }: &Watched| {
            let voter = self.furthest(member.id.group).map_or(member.voter, |status| {
                status.members.iter().any(|listed| listed.id == member.id && listed.voter)
            });
            Node { name: member.id.to_string(), group: member.id.group.0, voter }
        };
        let guest = |name: &String| Node { name: name.clone(), group: Node::GUESTS, voter: true };
        self.nodes.borrow().values().map(node).chain(self.guests.borrow().iter().map(guest)).collect()
    }

    async fn leader(&self, group: u32) -> Option<String> {
        match group {
            Node::GUESTS => self.guests.borrow().first().cloned(),
            group => self.last_leader(GroupId(group)).map(|claim| claim.node.to_string()),
        }
    }

    async fn add_load(&self, load: Load, until: &Stop) {
        let number = self.loads_added.replace(self.loads_added.get() + 1);
        match load {
            Load::Reads(group) if self.hosts.is_empty() => self.read_everywhere(GroupId(group), number, until).await,
            Load::Writes(shard) => self.flood(ShardId(shard), number, until).await,
            _ => {}
        }
    }

    fn shards(&self) -> Result<&dyn Shards> {
        Ok(self)
    }

    fn members(&self) -> Result<&dyn Members> {
        Ok(self)
    }

    fn failpoints(&self) -> Result<&dyn Failpoints> {
        Ok(self)
    }

    fn versions(&self) -> Result<&dyn Versions> {
        Ok(&self.versions)
    }

    /// On this machine the store keeps its own record of its syncs, which is quicker than a drive.
    fn lose_unsynced(&self, node: &str, seed: u64) -> Result<Loss> {
        // Guests keep no record of their syncs.
        let Ok(node) = id(node) else { return Ok(Loss::default()) };
        let lost = instruments::cut_power(&self.folder.borrow().node_folder(node), seed)?;
        Ok(Loss { bytes: lost.bytes, names: lost.names })
    }

    async fn compact(&self, node: &str) -> Result<()> {
        let member = self.nodes.borrow().get(&id(node)?).context("the node has been removed")?.member;
        Ok(self.admin.compact(member, Duration::from_millis(600)).await?)
    }

    /// One that has been removed need not be waited for.
    async fn is_ready(&self, node: &str) -> bool {
        let member = id(node).ok().and_then(|id| Some(self.nodes.borrow().get(&id)?.member));
        let Some(member) = member else { return true };
        self.admin.status_of(member, Duration::from_millis(200)).await.is_some()
    }
}

#[async_trait(?Send)]
impl Shards for RunningStore {
    fn owning(&self) -> Vec<u32> {
        let serves = |group: &GroupId| {
            self.furthest(*group).is_some_and(|status| status.shards.iter().any(|held| held.state.serves()))
        };
        self.groups().into_iter().filter(serves).map(|group| group.0).collect()
    }

    async fn map(&self) -> Result<ShardMap> {
        let system::Progress { config, moving, .. } = self.admin(1).progress().await?;
        let joined = config.groups.iter().map(|group| group.0).collect();
        let owners = config.owners.iter().map(|owner| owner.map(|group| group.0)).collect();
        Ok(ShardMap { groups: (1..=self.shape.groups).collect(), joined, owners, settled: moving.is_empty() })
    }

    async fn change(&self, change: Reconfiguration) -> Result<()> {
        let mut admin = self.admin(2);
        let ids = |groups: Vec<u32>| groups.into_iter().map(GroupId).collect::<Vec<_>>();
        match change {
            Reconfiguration::Join(groups) => admin.join(&ids(groups)).await?,
            Reconfiguration::Leave(groups) => admin.leave(&ids(groups)).await?,
            Reconfiguration::Move(moves) => {
                let moves: Vec<_> = moves.into_iter().map(|(shard, group)| (ShardId(shard), GroupId(group))).collect();
                admin.move_shards(&moves).await?
            }
        };
        Ok(())
    }
}

/// A node whose addition or removal has an unknown outcome keeps running, since it may be a member.
#[async_trait(?Send)]
impl Members for RunningStore {
    async fn add(&self, group: u32) -> Result<String> {
        let id = self.folder.borrow().next_id(GroupId(group))?;
        let machine = machines(&self.site, &self.hosts, &[id]).await?.remove(0);
        let address = self.network.add_machine(&machine)?;
        let member = self.folder.borrow_mut().add_node(GroupId(group), address)?;
        self.start_node(member, &machine).await?;
        self.admin(5).add_observer(member.id, address).await?;
        Ok(id.to_string())
    }

    async fn promote(&self, node: &str) -> Result<()> {
        Ok(self.admin(5).promote(id(node)?).await?)
    }

    async fn remove(&self, node: &str) -> Result<()> {
        if !self.dismissed.borrow_mut().remove(&id(node)?) {
            self.admin(5).remove(id(node)?).await?;
        }
        self.retire_node(id(node)?)
    }

    async fn dismiss(&self, node: &str) -> Result<()> {
        self.admin(5).remove(id(node)?).await?;
        self.dismissed.borrow_mut().insert(id(node)?);
        Ok(())
    }

    async fn transfer(&self, node: &str) -> Result<()> {
        Ok(self.admin(5).transfer_leadership(id(node)?).await?)
    }
}

fn points_named(names: &[String]) -> impl Iterator<Item = Point> {
    Point::value_variants().iter().copied().filter(|point| names.contains(&point.to_string()))
}

impl RunningStore {
    fn send_failpoints(&self, node: &str, failpoints: impl Iterator<Item = Failpoint>) -> Result<()> {
        let process = self.site.processes.id(node).context("the node is down")?;
        instruments::arm(&self.folder.borrow().node_folder(id(node)?), process, &Vec::from_iter(failpoints))
    }
}

impl Failpoints for RunningStore {
    fn points(&self, area: &str) -> Vec<String> {
        Point::value_variants().iter().filter(|point| point.area() == area).map(Point::to_string).collect()
    }

    fn arm(&self, node: &str, points: &[String], Arming { within, hold, freezes, .. }: Arming) -> Result<()> {
        while self.take_hold(node, points).is_some() {}
        self.send_failpoints(node, points_named(points).map(|point| Failpoint { point, within, hold, freezes }))
    }

    fn disarm(&self, node: &str, points: &[String]) {
        let expired = |point| Failpoint { point, within: Duration::ZERO, hold: Duration::ZERO, freezes: false };
        // A node that is down has forgotten them.
        let _ = self.send_failpoints(node, points_named(points).map(expired));
    }

    fn take_hold(&self, node: &str, points: &[String]) -> Option<String> {
        let node = id(node).ok()?;
        let mut audit = self.audit.borrow_mut();
        audit.catch_up(node, &self.site);
        points_named(points).find(|&point| audit.holds.remove(&(node, point))).map(|point| point.to_string())
    }
}
