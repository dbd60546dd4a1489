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
        &[Ability::Processes, Ability::DataFiles]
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
        let mut old_copies = None;
        if act.step.variant == "old-copy" {
            old_copies = Some(recent_files(disks.data_files(&node)?));
            act.wait(AGE_OF_OLD_COPY_MILLISECONDS).await;
        }

        let nodes = [node.clone()];
        let excuse = act.scene.processes.excuse(&node);
        let down = act.scene.processes.kill(&nodes);
        let Damage { file, damaged, words } = match old_copies {
            Some(copies) => outdated(act, copies)?,
            None => broken(act, recent_files(disks.data_files(&node)?))?,
        };
        let whole = fs::read(&file)?;
        fs::write(&file, &damaged)?;
        disks.note_damage(&node, &file);
        act.announce(format!("{words} {} on {node}", name(&file)), &nodes);
        drop(down);

        if comes_back(act, &node).await {
            act.hold().await;
        }
        let has_stopped = excuse.exits() > 0;
        if has_stopped {
            act.announce(format!("{node} stopped itself"), &[]);
        }
        match act.scene.system.roster() {
            Some(roster) => replace(act, roster, &node).await,
            None if !has_stopped => Ok(()),
            None => {
                let down = act.scene.processes.kill(&nodes);
                mend(&file, &whole, &damaged, act.step.variant == "flip")?;
                disks.note_damage(&node, &file);
                act.announce(format!("mended {}", name(&file)), &[]);
                drop(down);
                comes_back(act, &node).await;
                Ok(())
            }
        }
    }
}

/// The node may have written more since, which a flipped bit's repair must keep.
fn mend(file: &Path, whole: &[u8], damaged: &[u8], was_flipped: bool) -> Result<()> {
    let Ok(mut bytes) = fs::read(file) else { return Ok(()) };
    if !was_flipped {
        return Ok(fs::write(file, whole)?);
    }
    let flipped = whole.iter().zip(damaged).position(|(good, bad)| good != bad);
    if let Some(at) = flipped.filter(|&at| bytes.starts_with(&damaged[..=at])) {
        bytes[at] = whole[at];
    }
    Ok(fs::write(file, bytes)?)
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

/// A file with what it held when it was read.
struct Contents {
    file: PathBuf,
    bytes: Vec<u8>,
}

struct Damage {
    file: PathBuf,
    damaged: Vec<u8>,
    /// The file's name can follow them.
    words: String,
}

/// Logs are often allocated in advance, and their zeros mean nothing.
fn used(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
}

fn recent_files(files: Vec<PathBuf>) -> Vec<Contents> {
    let with_time = |file: PathBuf| {
        Some((file.metadata().ok().filter(|metadata| metadata.len() <= LARGEST_FILE)?.modified().ok()?, file))
    };
    let mut files: Vec<_> = files.into_iter().filter_map(with_time).collect();
    files.sort_unstable();
    let copies = files.into_iter().rev().filter_map(|(_, file)| Some(Contents { bytes: fs::read(&file).ok()?, file }));
    copies.take(RECENT_FILES).filter(|copy| used(&copy.bytes) > 0).collect()
}

fn one_of(act: &mut Act, mut copies: Vec<Contents>) -> Result<Contents> {
    ensure!(!copies.is_empty(), "the node has not been writing");
    Ok(copies.swap_remove(act.draw(0..copies.len() as u64) as usize))
}

fn outdated(act: &mut Act, mut copies: Vec<Contents>) -> Result<Damage> {
    copies.retain(|copy| fs::read(&copy.file).is_ok_and(|now| now != copy.bytes));
    let Contents { file, bytes } = one_of(act, copies)?;
    Ok(Damage { file, damaged: bytes, words: "put in a copy from a second earlier of".into() })
}

fn broken(act: &mut Act, copies: Vec<Contents>) -> Result<Damage> {
    let Contents { file, mut bytes } = one_of(act, copies)?;
    let used = used(&bytes);
    let at = act.draw(0..used as u64) as usize;
    let words = if act.step.variant == "cut" {
        bytes.truncate(at);
        format!("left {at} of the {used} bytes of")
    } else {
        bytes[at] ^= 1 << act.draw(0..8);
        format!("flipped a bit in byte {at} of")
    };
    Ok(Damage { file, damaged: bytes, words })
}
