//! Damages a file of a stopped node. The node may refuse to start, but must not serve wrong data.

use super::repair::{comes_back, replace};
use crate::{Ability, Act, Fault, Group, Variant};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use std::fs;
use std::path::{Path, PathBuf};

/// One of the files that were written last is hit, since a system may have thousands that it never reads.
const RECENT_FILES: usize = 3;
const LARGEST_FILE: u64 = 256 << 20;
const AGE_OF_OLD_COPY_MILLISECONDS: u64 = 1000;

pub(super) struct Corrupt;

#[async_trait(?Send)]
impl Fault for Corrupt {
    fn name(&self) -> &str {
        "corrupt"
    }

    fn needs(&self) -> &[Ability] {
        &[Ability::Processes, Ability::FaultyDisks]
    }

    fn variants(&self) -> Vec<Variant> {
        ["flip", "cut", "old-copy"].map(|name| Variant::new(name, 2.0, 3.5)).into()
    }

    /// Few systems promise to survive it.
    fn is_part_of_all(&self) -> bool {
        false
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        let disks = act.scene.system.faulty_disks().context("the target's files cannot be damaged")?;
        let _turn = act.take_turn(act.scene.disk_changes()).await?;
        let group = act.replica_group(false).await;
        let node = choose_victim(act, group)?;
        let mut old_copy = None;
        if act.step.variant == "old-copy" {
            let file = choose_file(act, disks.data_files(&node)?)?;
            old_copy = Some((fs::read(&file)?, file));
            act.wait(AGE_OF_OLD_COPY_MILLISECONDS).await;
        }

        let nodes = [node.clone()];
        let _excuse = act.scene.processes.excuse(&node);
        let down = act.scene.processes.kill(&nodes);
        let (old_bytes, file) = old_copy.unzip();
        let file = file.map_or_else(|| choose_file(act, disks.data_files(&node)?), Ok)?;
        let whole = fs::read(&file).with_context(|| format!("{} has gone", name(&file)))?;
        let (damaged, words) = damage(act, &whole, old_bytes)?;
        fs::write(&file, damaged)?;
        disks.note_damage(&node);
        act.announce(format!("{words} {} on {node}", name(&file)), &nodes);
        drop(down);

        let is_back = comes_back(act, &node).await;
        if is_back {
            act.hold().await;
        } else {
            act.announce(format!("{node} refused to start"), &[]);
        }
        match act.scene.system.roster() {
            Some(roster) => replace(act, roster, &node).await,
            None if is_back => Ok(()),
            None => {
                let down = act.scene.processes.kill(&nodes);
                fs::write(&file, whole)?;
                disks.note_damage(&node);
                act.announce(format!("put {} back", name(&file)), &[]);
                drop(down);
                comes_back(act, &node).await;
                Ok(())
            }
        }
    }
}

fn name(file: &Path) -> String {
    file.file_name().unwrap_or_default().display().to_string()
}

/// Damage stays unless the node can be replaced, so then only one and the same minority is ever hit.
fn choose_victim(act: &mut Act, group: Group) -> Result<String> {
    let minority = group.voters - group.majority();
    ensure!(
        minority > 0 || act.step.variant == "flip",
        "with under three nodes, no system could make up for lost data"
    );
    let mut voters = group.nodes[..group.voters].to_vec();
    if act.scene.system.roster().is_none() && act.step.node.is_none() {
        voters.sort_unstable();
        voters.truncate(minority.max(1));
    }
    Ok(act.choose_node(&voters))
}

fn choose_file(act: &mut Act, files: Vec<PathBuf>) -> Result<PathBuf> {
    let with_time = |file: PathBuf| {
        let metadata = file.metadata().ok().filter(|metadata| (1..=LARGEST_FILE).contains(&metadata.len()))?;
        Some((metadata.modified().ok()?, file))
    };
    let mut files: Vec<_> = files.into_iter().filter_map(with_time).collect();
    ensure!(!files.is_empty(), "the node has written no file");
    files.sort_unstable();
    Ok(act.choose(&files[files.len().saturating_sub(RECENT_FILES)..]).1)
}

/// The new contents, and words that the file's name can follow.
fn damage(act: &mut Act, whole: &[u8], old_copy: Option<Vec<u8>>) -> Result<(Vec<u8>, String)> {
    if let Some(old) = old_copy {
        ensure!(old != whole, "the file had not changed");
        return Ok((old, "put in a copy from a second earlier of".into()));
    }
    // Logs are often allocated in advance, and their zeros mean nothing.
    let used = whole.iter().rposition(|&byte| byte != 0).context("the file holds only zeros")? + 1;
    let at = act.draw(0..used as u64) as usize;
    if act.step.variant == "cut" {
        return Ok((whole[..at].into(), format!("left {at} of the {used} bytes of")));
    }
    let mut flipped = whole.to_vec();
    flipped[at] ^= 1 << act.draw(0..8);
    Ok((flipped, format!("flipped a bit in byte {at} of")))
}
