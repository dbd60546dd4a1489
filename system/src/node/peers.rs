//! Keeps the node's copy of the directory fresh and on disk, so that after a restart it finds the
//! controller even if every node that it was first told of has been replaced.

use super::state::Node;
use crate::controller::Directory;
use crate::protocol::{Reply, Request};
use crate::router::Destination;
use crate::storage::replace_file;
use crate::{GroupId, Member};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) fn recall(path: &Path, seeds: &[Member]) -> Directory {
    let mut directory = Directory::seeded(seeds);
    match std::fs::read(path).map(|bytes| serde_json::from_slice(&bytes)) {
        Ok(Ok(saved)) => directory.merge(saved),
        Ok(Err(error)) => tracing::warn!(file = %path.display(), %error, "ignoring the saved addresses"),
        Err(_) => {}
    }
    directory
}

impl Node {
    /// All that this node knows, from its own state and from others.
    pub(super) fn directory(&self) -> Directory {
        let registered = self.replica.read_state(|machine| machine.controller().map(|state| state.directory().clone()));
        let members = self.replica.members();
        let directory = &mut self.router.routes().directory;
        directory.merge(registered.unwrap_or_default());
        directory.learn(self.id.group, members);
        directory.clone()
    }

    /// A node that was down while all the nodes it knew were replaced has nobody left to ask.
    fn announce(&self, directory: &Directory) {
        for member in directory.nodes().filter(|member| member.id.group != GroupId::CONTROLLER) {
            let (router, request) = (self.router.clone(), Request::Announce(directory.clone()));
            tokio::spawn(async move {
                let timeout = router.endpoint().timing.allow(Duration::from_millis(500), 4);
                let _ = router.endpoint().call::<Reply>(member.into(), &request, timeout).await;
            });
        }
    }

    /// Returns only if the file cannot be written.
    pub(super) async fn remember_peers(&self, path: PathBuf) -> anyhow::Error {
        let mut saved = self.router.routes().directory.clone();
        loop {
            self.router.probe(Some(GroupId::CONTROLLER));
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.router.routes().leader(Destination::Leader(GroupId::CONTROLLER)).is_err() {
                self.router.probe(None);
            }
            let directory = self.directory();
            if self.id.group == GroupId::CONTROLLER && self.replica.leads() {
                self.announce(&directory);
            }
            if directory != saved {
                let (path, json) = (path.clone(), serde_json::to_vec(&directory).expect("plain data"));
                if let Ok(Err(error)) = tokio::task::spawn_blocking(move || replace_file(&path, &json)).await {
                    return error;
                }
                saved = directory;
            }
        }
    }
}
