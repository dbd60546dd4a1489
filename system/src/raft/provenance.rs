//! Tells from its contents that a data folder with no owner's mark is another group's.

use super::log::Log;
use super::machine::Machine;
use super::state_store::StateStore;
use crate::protocol::Command;
use crate::storage::{DataFolder, Syncing};
use crate::{GroupId, Member};
use anyhow::{Result, bail};
use openraft::{BasicNode, EntryPayload, RaftLogReader};

/// Members of one group have the same contents, so this cannot tell them apart.
pub(crate) async fn check_group(folder: &DataFolder, group: GroupId, known: &[Member]) -> Result<()> {
    let refuse =
        |owner: String| bail!("{} belongs to {owner}, and this node is of {}", folder.path.display(), group.describe());
    let snapshot = StateStore::open(folder.clone(), Machine::new(group, 1), None)?;
    let in_snapshot = snapshot.state().machine.group().map_or(GroupId::CONTROLLER, |state| state.id());
    if in_snapshot != group {
        return refuse(in_snapshot.describe());
    }
    for entry in Log::open(folder, Syncing::BeforeAck)?.try_get_log_entries(..).await? {
        match entry.payload {
            EntryPayload::Membership(members) => {
                if let Some(other) = group_of(&members, known).filter(|&other| other != group) {
                    return refuse(other.describe());
                }
            }
            EntryPayload::Normal(Command::Change(..) | Command::Register(_)) if group != GroupId::CONTROLLER => {
                return refuse(GroupId::CONTROLLER.describe());
            }
            EntryPayload::Normal(Command::Writes(_) | Command::Step(_)) if group == GroupId::CONTROLLER => {
                return refuse("a group that holds shards".into());
            }
            _ => {}
        }
    }
    Ok(())
}

/// The group in which all of these numbers have these addresses.
fn group_of(members: &openraft::Membership<u64, BasicNode>, known: &[Member]) -> Option<GroupId> {
    let mut groups = members.nodes().map(|(&number, node)| {
        let is_same = |member: &&Member| member.id.number == number && member.address.to_string() == node.addr;
        known.iter().find(is_same).map(|member| member.id.group)
    });
    let first = groups.next()??;
    groups.all(|group| group == Some(first)).then_some(first)
}
