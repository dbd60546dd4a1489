//! Jepsen's three ways to name nodes.

use anyhow::{Context, Result, ensure};
use std::path::Path;

/// Those of `--nodes-file`, then of `--nodes`, then of each `--node`. Some may be empty.
pub fn merged(from_file: Vec<String>, list: Option<&str>, singles: &[String]) -> Vec<String> {
    let listed = list.into_iter().flat_map(|list| list.trim_end_matches(',').split(','));
    let given = listed.chain(singles.iter().map(String::as_str)).map(|name| name.trim().into());
    from_file.into_iter().chain(given).collect()
}

/// One name a line. A `#` starts a comment.
pub fn read(file: &Path) -> Result<Vec<String>> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read the nodes in {}", file.display()))?;
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
    let names = lines.filter_map(|line| line.split('#').next()).map(str::trim).filter(|name| !name.is_empty());
    let names: Vec<String> = names.map(String::from).collect();
    ensure!(!names.is_empty(), "{} names no node", file.display());
    Ok(names)
}
