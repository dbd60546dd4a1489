//! Runs a node's several commands as one process group, which ends when any of them does.

use anyhow::{Context, Result, bail};
use futures_util::future::select_all;
use tokio::process::Command;

pub fn together(lines: &str) -> Result<()> {
    let lines: Vec<Vec<String>> = serde_json::from_str(lines)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let start = |words: &Vec<String>| {
            Command::new(&words[0])
                .args(&words[1..])
                .kill_on_drop(true)
                .spawn()
                .with_context(|| format!("cannot run {}", words[0]))
        };
        let mut children = lines.iter().map(start).collect::<Result<Vec<_>>>()?;
        let (status, which, _) = select_all(children.iter_mut().map(|child| Box::pin(child.wait()))).await;
        bail!("{} ended with {}", lines[which].join(" "), status?)
    })
}
