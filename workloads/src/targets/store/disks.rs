//! Failing and damaged disks. The store keeps its own record for power cuts, so its drives only ail.

use super::running::RunningStore;
use anyhow::{Context, Result};
use nemesis::{Ability, Ailment, Drive, Excuse, FaultyDisks};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(super) struct Drives {
    /// By node, in a run with a fault that makes disks fail.
    pub all: BTreeMap<String, Drive>,
    pub ailing: BTreeSet<String>,
    /// A node whose files were damaged may stop itself at any later time.
    pub damaged: BTreeMap<String, Excuse>,
}

impl RunningStore {
    fn data_folder(&self, node: &str) -> Result<PathBuf> {
        Ok(self.folder.borrow().node_folder(node.parse().map_err(anyhow::Error::msg)?).join("data"))
    }

    pub fn add_drive(&self, node: &str) -> Result<()> {
        if self.site.needs(Ability::FaultyDisks) {
            self.drives.borrow_mut().all.insert(node.into(), Drive::without_power_loss(&self.data_folder(node)?)?);
        }
        Ok(())
    }
}

impl FaultyDisks for RunningStore {
    fn set_ailment(&self, node: &str, ailment: Option<Ailment>) -> Result<u64> {
        let drives = &mut *self.drives.borrow_mut();
        drives.ailing.remove(node);
        let drive = drives.all.get(node).context("the node has been removed")?;
        drives.ailing.extend(ailment.map(|_| node.into()));
        Ok(drive.set_ailment(ailment))
    }

    fn data_files(&self, node: &str) -> Result<Vec<PathBuf>> {
        Ok(std::fs::read_dir(self.data_folder(node)?)?.flatten().map(|entry| entry.path()).collect())
    }

    fn note_damage(&self, node: &str, _: &Path) {
        self.drives.borrow_mut().damaged.insert(node.into(), self.site.processes.excuse(node));
    }
}
