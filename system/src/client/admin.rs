//! Configurations, members and status.

use super::Client;
use crate::controller::Change;
use crate::protocol::{Answer, MemberChange, Request};
use crate::router::Destination;
use crate::{Config, ConfigNum, Error, GroupId, Member, NodeId, NodeStatus, Progress, ShardId};
use futures_util::future::join_all;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

const CONTROLLER: Destination = Destination::Leader(GroupId::CONTROLLER);

impl Client {
    /// Adds running groups and rebalances. The shards move after this returns: see [`Client::progress`].
    pub async fn join(&mut self, groups: &[GroupId]) -> Result<Config, Error> {
        self.change(Change::Join(groups.into())).await
    }

    /// Joins the groups of a new cluster as soon as they have started, and waits until they serve.
    pub async fn join_when_ready(&self, groups: &[GroupId]) -> anyhow::Result<()> {
        let mut client = self.fork();
        let mut last_error = String::from("the groups did not take their shards");
        let joining = async {
            loop {
                match client.progress().await {
                    Ok(progress) if progress.config.num == ConfigNum(0) && !groups.is_empty() => {
                        let Err(error) = client.join(groups).await else { continue };
                        last_error = error.reason();
                    }
                    Ok(progress) if progress.config.num > ConfigNum(1) || progress.moving.is_empty() => return,
                    Ok(_) => {}
                    Err(error) => last_error = error.to_string(),
                }
                tokio::time::sleep(Duration::from_millis(25)).await;
            }
        };
        let outcome = tokio::time::timeout(Duration::from_secs(60), joining).await;
        outcome.map_err(|_| anyhow::anyhow!("the cluster did not start within 60 s: {last_error}"))
    }

    /// Removes groups and rebalances. A group must keep running until it is [drained](Progress::drained).
    pub async fn leave(&mut self, groups: &[GroupId]) -> Result<Config, Error> {
        self.change(Change::Leave(groups.into())).await
    }

    /// Gives each shard to a joined group, all in one configuration.
    pub async fn move_shards(&mut self, moves: &[(ShardId, GroupId)]) -> Result<Config, Error> {
        self.change(Change::Move(moves.into())).await
    }

    async fn change(&mut self, change: Change) -> Result<Config, Error> {
        let receipt = |answer| if let Answer::Changed(receipt) = answer { Some(receipt) } else { None };
        let config = self.once(CONTROLLER, |write_id| Request::Change(write_id, change.clone()), receipt).await?;
        let config = config.map_err(Error::Refused)?;
        self.router.routes().learn_config(&config);
        Ok(Config::clone(&config))
    }

    /// The configuration with this number, or with `None` the newest.
    pub async fn query(&mut self, num: Option<ConfigNum>) -> Result<Config, Error> {
        match self.read(CONTROLLER, &Request::Query(num)).await? {
            Answer::Config(config) => Ok(Config::clone(&config)),
            _ => Err(Error::mismatch()),
        }
    }

    /// Which groups are still moving shards, and which may be shut down.
    pub async fn progress(&mut self) -> Result<Progress, Error> {
        match self.read(CONTROLLER, &Request::Progress).await? {
            Answer::Progress(progress) => Ok(progress),
            _ => Err(Error::mismatch()),
        }
    }

    /// Every member of the cluster, with its own report if it answers within a second.
    pub async fn status(&self) -> Vec<(Member, Option<NodeStatus>)> {
        let timeout = self.router.endpoint().timing.allow(Duration::from_secs(1), 6);
        let ask = async |member: Member| {
            let answers = tokio::join!(self.ask(member, &Request::Locate, timeout), self.status_of(member, timeout));
            let (Ok(Answer::Located(location)), status) = answers else { return (member.id, None) };
            self.router.routes().directory.merge(location.directory);
            (member.id, status)
        };
        let mut reports = BTreeMap::new();
        // Answers can name members that we had not heard of, and theirs can name more.
        for _ in 0..4 {
            let unasked = self.members().into_iter().filter(|member| !reports.contains_key(&member.id));
            let answers = join_all(unasked.map(&ask)).await;
            reports.extend(answers);
        }
        self.members().into_iter().map(|member| (member, reports.remove(&member.id).flatten())).collect()
    }

    fn members(&self) -> Vec<Member> {
        self.router.routes().directory.nodes().collect()
    }

    /// Adds a node to its group as an observer. Its folder comes from `shardkv member add`.
    pub async fn add_observer(&mut self, node: NodeId, address: SocketAddr) -> Result<(), Error> {
        self.change_members(node, MemberChange::AddObserver(node, address)).await.map(drop)
    }

    /// Makes an observer a voter, once it has caught up.
    pub async fn promote(&mut self, node: NodeId) -> Result<(), Error> {
        self.change_members(node, MemberChange::Promote(node)).await.map(drop)
    }

    /// Removes a voter or an observer for good. A leader hands over first.
    pub async fn remove(&mut self, node: NodeId) -> Result<(), Error> {
        let was_member = self.remove_if_member(node).await?;
        was_member.then_some(()).ok_or_else(|| Error::Refused(node.not_a_member()))
    }

    /// Returns false if the node certainly was no member.
    pub(crate) async fn remove_if_member(&mut self, node: NodeId) -> Result<bool, Error> {
        let answer = self.change_members(node, MemberChange::Remove(node)).await?;
        Ok(!matches!(answer, Answer::Removed(false)) || self.attempts.unknown)
    }

    /// Makes a voter its group's leader.
    pub async fn transfer_leadership(&mut self, node: NodeId) -> Result<(), Error> {
        self.change_members(node, MemberChange::Transfer(node)).await.map(drop)
    }

    async fn change_members(&mut self, node: NodeId, change: MemberChange) -> Result<Answer, Error> {
        let (leader, deadline) = (Destination::Leader(node.group), self.begin());
        let answer = self.router.call(leader, &Request::Member(change), deadline, &mut self.attempts).await;
        answer.map_err(|error| self.classify(error))
    }
}
